//! The objects that a client holds: endpoints, segments and teams.

mod endpoint;
mod remote;
mod segment;
mod team;

pub(crate) use endpoint::Endpoints;
pub use endpoint::{Endpoint, HandlerEntry, MAX_ENDPOINTS};
pub use remote::RemoteSegment;
pub(crate) use remote::RemoteSegments;
pub use segment::Segment;
pub use team::{Target, Team};
