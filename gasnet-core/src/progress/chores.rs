//! Work that could not finish where it began, such as a send from a handler that found no room.

use std::sync::Mutex;

use crate::Caller;
use crate::conduit::SharedMemory;

type Chore<S> = Box<dyn FnMut(&Caller<S>) -> bool + Send>;

pub struct Chores<S: SharedMemory>(Mutex<Vec<Chore<S>>>);

impl<S: SharedMemory> Default for Chores<S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S: SharedMemory> Caller<S> {
    /// Runs `chore` in later polls, on any thread and outside any handler, until it returns true. It may do what
    /// a request's handler may.
    pub fn defer(&self, chore: impl FnMut(&Self) -> bool + Send + 'static) {
        let mut chores = self.job.chores.0.lock().unwrap();
        chores.push(Box::new(chore));
        self.job.waiting.set_has_chores(true);
    }

    /// Returns whether any finished.
    pub(super) fn run_chores(&self) -> bool {
        let job = self.job;
        let Some(Ok(mut listed)) = job.waiting.has_chores().then(|| job.chores.0.try_lock()) else { return false };
        let mut chores = std::mem::take(&mut *listed);
        drop(listed);
        let before = chores.len();
        chores.retain_mut(|chore| !chore(self));
        let some_finished = chores.len() < before;
        let mut listed = job.chores.0.lock().unwrap();
        chores.append(&mut listed);
        job.waiting.set_has_chores(!chores.is_empty());
        *listed = chores;
        some_finished
    }
}
