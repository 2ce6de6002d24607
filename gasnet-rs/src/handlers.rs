//! The table of handlers: its comparison across ranks, and the time for which handlers may run.
//!
//! Handlers borrow from the caller of `Job::run`, but core keeps them for good. A poll through a `Team` is within the
//! run, since no team outlives it. Any other poll has withheld its context, and its handlers pass a gate.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use gasnet_base::{Rank, fatal};
use gasnet_core::protocol::am::{Handler, Token};

use crate::error::refuse;
use crate::gate::Gate;
use crate::process::job;
use crate::thread::{Withheld, catching};
use crate::{Error, Result, Team};

const MOST_HANDLERS: usize = 256;

static HAS_SERVED: AtomicBool = AtomicBool::new(false);
static GATE: LazyLock<Gate> = LazyLock::new(Gate::default);

pub(crate) type HandlerFn<'env> = dyn Fn(&Token<'_>) -> Result<()> + Sync + 'env;

/// Each handler's description, and its code.
#[derive(Default)]
pub(crate) struct Handlers<'env>(Vec<(String, Box<HandlerFn<'env>>)>);

impl<'env> Handlers<'env> {
    /// Returns its index. `serve` refuses a table whose indices have wrapped.
    pub(crate) fn add(&mut self, description: String, handler: Box<HandlerFn<'env>>) -> u8 {
        self.0.push((description, handler));
        (self.0.len() - 1) as u8
    }

    /// Lets the handlers run during `work`, and never afterwards.
    ///
    /// # Safety
    /// No `Team` outlives `work`.
    pub(crate) unsafe fn serve<R>(&self, work: impl FnOnce() -> R) -> Result<R> {
        if self.0.len() > MOST_HANDLERS {
            refuse!("the job has {} handlers, but the most is {MOST_HANDLERS}; combine some", self.0.len());
        }
        // The first job's teams would run these handlers without passing the gate.
        if HAS_SERVED.swap(true, SeqCst) {
            refuse!("this process has run a job already; call `Job::test` only on the thread of the #[test]");
        }
        let _closes_at_the_end = GateCloser;
        for (index, (description, code)) in self.0.iter().enumerate() {
            // SAFETY: only the lifetime changes, and the pointer is not used once the gate is closed.
            let code = unsafe { std::mem::transmute::<*const HandlerFn<'env>, *const HandlerFn<'static>>(&**code) };
            let entry = Box::leak(Box::new(Entry { description: description.clone(), code }));
            job().am.register(0, index as u8, entry).map_err(Error::of)?;
        }
        Ok(work())
    }

    /// Collective. Every rank gets the same verdict.
    pub(crate) fn compare(&self, world: &Team<'_>) -> Result<()> {
        let mine = Vec::from_iter(self.0.iter().map(|handler| handler.0.as_str())).join("\n");
        let first = text_of(world, 0, &mine)?;
        let dissenter = world.reduce(if mine == first { Rank::MAX } else { world.rank() }, Rank::min);
        if dissenter == Rank::MAX {
            return Ok(());
        }
        let other = text_of(world, dissenter, &mine)?;
        let line = |text, index| str::lines(text).nth(index).unwrap_or("missing");
        let index = (0..MOST_HANDLERS).find(|&index| line(&first, index) != line(&other, index)).unwrap_or(0);
        let name = |rank| job().engine.topology.name(rank);
        refuse!(
            "handler {index} is {} for {}, but {} for {}; register the same handlers in the same order on every rank",
            line(&first, index),
            name(0),
            line(&other, index),
            name(dissenter)
        )
    }
}

fn text_of(world: &Team<'_>, root: Rank, mine: &str) -> Result<String> {
    let (mut len, mut bytes) = ([mine.len()], mine.as_bytes().to_vec());
    world.broadcast(root, &mut len)?;
    bytes.resize(len[0], 0);
    world.broadcast(root, &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

struct GateCloser;

impl Drop for GateCloser {
    fn drop(&mut self) {
        GATE.close();
    }
}

struct Entry {
    description: String,
    code: *const HandlerFn<'static>,
}

// SAFETY: the code is `Sync`.
unsafe impl Sync for Entry {}

impl Entry {
    /// # Safety
    /// The gate stays open meanwhile.
    #[inline(always)]
    unsafe fn call(&self, token: &Token<'_>) {
        // SAFETY: the handlers outlive the gate.
        match catching(|| unsafe { (*self.code)(token) }) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.fail(token, "failed", error.cause()),
            Err(message) => self.fail(token, "panicked", &message),
        }
    }

    #[cold]
    #[inline(never)]
    fn fail(&self, token: &Token<'_>, verb: &str, cause: &str) -> ! {
        let source = token.cx.engine.topology.name(token.origin().peer);
        fatal!("the handler of {} {verb} on a message from {source}: {cause}", self.description)
    }

    #[inline(never)]
    fn run_behind_gate(&self, token: &Token<'_>) {
        // SAFETY: closing it waits for this.
        GATE.run(|| unsafe { self.call(token) });
    }
}

impl Handler for Entry {
    fn run(&self, token: &Token<'_>) {
        let withheld = Withheld::new();
        // SAFETY: a poll whose context was available is a team's.
        if withheld.is_outermost() { unsafe { self.call(token) } } else { self.run_behind_gate(token) }
    }
}
