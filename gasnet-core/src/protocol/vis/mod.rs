//! Vector, indexed and strided transfers.
//!
//! Each side of a transfer is a stream of bytes scattered over memory. Memory that this process has mapped is copied
//! directly. Otherwise long pieces go by contiguous put and get, and short ones are packed into messages.

mod copy;
mod fragment;
mod lists;
mod offered;
mod peer_completion;
mod shape;
mod steps;
mod strided;
#[cfg(test)]
mod tests;
mod transfer;
mod window;
mod wire;

use fragment::Fragment;
pub use fragment::Memvec;
pub(crate) use offered::on_offered_scatter;
pub use peer_completion::PeerCompletion;
pub(crate) use peer_completion::on_peer_completion;
pub use shape::{Shape, ShapeError, Side};
use steps::VisStep;
pub use strided::Loops;
pub use transfer::{Vis, copy_if_mapped};
pub(crate) use transfer::{on_gather, on_gathered, on_scatter};
pub use window::Window;
