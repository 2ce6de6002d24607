//! Progress threads. They serve shared memory and the network alike.

use super::{Awaited, Patience, WaitMode};
use crate::conduit::{Intake, SharedMemory};
use crate::settings::general::{RCV_THREAD, SND_THREAD, THREAD_STACK_MIN, THREAD_STACK_PAD};
use crate::{Caller, Error, Job, Result, system};

/// Handlers run on this stack, so it is as large as a client's threads usually have.
const USUAL_STACK: usize = 8 << 20;

/// `GEX_THREAD_ROLE_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Runs handlers.
    Receive = 1,
    /// Only completes transfers.
    Send = 2,
}

impl Role {
    /// The threads that the settings ask for.
    pub fn wanted() -> Result<Vec<Self>> {
        let roles = [(Self::Receive, RCV_THREAD.read()?), (Self::Send, SND_THREAD.read()?)];
        Ok(roles.into_iter().filter_map(|(role, is_wanted)| is_wanted.then_some(role)).collect())
    }
}

impl<S: SharedMemory> Job<S> {
    /// `own_caller` gives the new thread the caller that its handlers' calls will find too.
    pub fn start_progress_thread(&self, role: Role, own_caller: fn() -> &'static Caller<S>) -> Result<()> {
        let stack = THREAD_STACK_MIN.read()?.0.max(USUAL_STACK + THREAD_STACK_PAD.read()?.0);
        let thread = std::thread::Builder::new().name("gasnet-progress".into()).stack_size(stack);
        system::spawn(thread, move || own_caller().make_progress(role)).map(drop).map_err(|cause| {
            Error::failed(format!("cannot start a progress thread with a {stack}-byte stack: {cause}; see `ulimit -u`"))
        })
    }
}

impl<S: SharedMemory> Caller<S> {
    /// The body of a progress thread. It ends with the process.
    pub fn make_progress(&self, role: Role) -> ! {
        let intake = if role == Role::Receive { Intake::Everything } else { Intake::Nothing };
        let mut patience = Patience::default();
        loop {
            self.wait_step_in(Some(WaitMode::Block), intake, Awaited::Work, &mut patience);
        }
    }
}
