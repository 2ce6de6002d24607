//! One rank's part in a running job.

mod attach;
mod caller;
mod segment_limit;
mod start;

use std::sync::atomic::AtomicPtr;
use std::sync::{Mutex, OnceLock};

pub use caller::Caller;
pub use segment_limit::SegmentLimit;
pub use start::{Config, ProbeOnce, SegmentMode};

use crate::am::Inbound;
use crate::conduit::SharedMemory;
use crate::event::Spares;
use crate::object::{Endpoint, Endpoints, RemoteSegments, Team};
use crate::progress::{Chores, FlusherThread, Notices, Waiting};
use crate::team::Desks;
use crate::topology::Topology;
use crate::transport::NetworkTransport;

/// What all of a rank's threads share. It lives as long as the process.
pub struct Job<S: SharedMemory> {
    pub(crate) shared: S,
    /// The way to ranks outside the neighbourhood, if there are any.
    pub link: Option<NetworkTransport>,
    pub(crate) flusher: FlusherThread,
    pub topology: Topology,
    pub world: &'static Team,
    /// The endpoint that init makes.
    pub primary: &'static Endpoint,
    /// The largest payload of one message, to any peer.
    pub max_medium: usize,
    /// `GASNET_VIS_MAXCHUNK`.
    pub(crate) longest_packed: usize,
    pub segment_mode: SegmentMode,
    pub segment_limit: SegmentLimit,
    pub waiting: Waiting,
    pub client_data: AtomicPtr<()>,
    pub(crate) endpoints: Endpoints,
    pub(crate) remote_segments: RemoteSegments,
    pub(crate) attached: OnceLock<()>,
    pub(crate) inbound: Inbound,
    pub(crate) desks: Desks,
    pub(crate) chores: Chores<S>,
    pub(crate) notices: Notices,
    pub(crate) spares: Spares,
    callers: Mutex<caller::Roster<S>>,
}
