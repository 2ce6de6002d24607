//! A job, from its description to its end.

use std::any::type_name;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use gasnet_base::{PAGE, Rank, fatal, report};
use gasnet_core::protocol::am;

use crate::error::{panic_message, refuse};
use crate::handlers::Handlers;
use crate::messages::{Reply, Request, Token, decode};
use crate::process::{self, job};
use crate::thread::{catching, with_context, with_context_detached};
use crate::{Error, Message, Result, Team, segment, testing};

const USUAL_SEGMENT_BYTES: usize = 32 << 20;

/// A parallel job that has yet to run. Its handlers may borrow for `'env`.
///
/// The order of calls: [`new`](Self::new); any of [`segment_bytes`](Self::segment_bytes),
/// [`on_reply`](Self::on_reply) and [`on_request`](Self::on_request); and [`run`](Self::run) or [`test`](Self::test).
#[must_use = "a job does nothing until it is run"]
pub struct Job<'env> {
    ranks: Rank,
    segment_bytes: Option<usize>,
    handlers: Handlers<'env>,
}

impl<'env> Job<'env> {
    /// A job of `ranks` ranks on this host, unless a launcher or `GASNET_PSHM_NODES` says otherwise.
    pub fn new(ranks: Rank) -> Self {
        Self { ranks, segment_bytes: None, handlers: Handlers::default() }
    }

    /// Sets how much memory this rank has for all its [`Segment`](crate::Segment)s, each of which takes a multiple of
    /// 64 bytes. The default is 32 MiB, or the host's limit if that is less. RDMA networks pin all of it.
    pub fn segment_bytes(self, bytes: usize) -> Self {
        Self { segment_bytes: Some(bytes), ..self }
    }

    /// Registers the handler of a request, which [`Team::request`] sends. It may reply once, through its token.
    ///
    /// Every rank registers the same names and types in the same order, 256 at most. Handlers run on any thread that is
    /// in a call of the library, and on several at once. They cannot communicate otherwise, and should not wait.
    /// An error or a panic in one ends the job.
    pub fn on_request<M: Message + ?Sized>(
        &mut self,
        name: &str,
        handler: impl Fn(Token<'_>, &M) -> Result<()> + Sync + 'env,
    ) -> Request<M> {
        let code = move |token: &am::Token<'_>| handler(Token::new(token), decode(token)?);
        Request::new(self.handlers.add(describe::<M>("request", name), Box::new(code)))
    }

    /// Registers the handler of a reply, which [`Token::reply`] sends. It gets the sender's rank in the world, and has
    /// the rules of [`on_request`](Self::on_request).
    pub fn on_reply<M: Message + ?Sized>(
        &mut self,
        name: &str,
        handler: impl Fn(Rank, &M) -> Result<()> + Sync + 'env,
    ) -> Reply<M> {
        let code = move |token: &am::Token<'_>| handler(token.origin().peer, decode(token)?);
        Reply::new(self.handlers.add(describe::<M>("reply", name), Box::new(code)))
    }

    /// Starts the job, and calls `body` on every rank with the *world*, the team of all ranks.
    ///
    /// It is called once, before the process has a second thread. Without a launcher, the process forks the ranks and
    /// stays to supervise them, so `run` returns only in the ranks.
    ///
    /// When `body` succeeds, the rank serves the others until theirs have too. The handlers are then dropped, with any
    /// message that is still on its way, and `main` goes on as usual. When `body` fails or panics, `run` does so at
    /// once, and this rank's exit ends the job with a failure.
    pub fn run<R, E: From<Error>>(self, body: impl FnOnce(&Team<'_>) -> Result<R, E>) -> Result<R, E> {
        process::start(self.ranks)?;
        let outcome = catch_unwind(AssertUnwindSafe(|| self.run_as_rank(body)));
        if !matches!(outcome, Ok(Ok(_))) {
            process::forbid_success();
        }
        outcome.unwrap_or_else(|payload| {
            report::say("FATAL ERROR", format_args!("panicked: {}", panic_message(&*payload)));
            resume_unwind(payload)
        })
    }

    /// Like [`run`](Self::run), for the thread of a `#[test]`. It panics with the job's messages if any rank fails.
    ///
    /// Each rank is a new process, which runs the test from its start to the end of this call. So assert inside `body`:
    /// what follows the call runs only in the harness's own process, where no handler has run.
    ///
    /// ```
    /// #[test]
    /// fn ranks_add_up() {
    ///     gasnet_rs::Job::new(3).test(|world| {
    ///         assert_eq!(world.reduce(world.rank(), |a, b| a + b), 3);
    ///         Ok(())
    ///     });
    /// }
    /// ```
    #[track_caller]
    #[expect(clippy::test_attr_in_doctest, reason = "it shows a test")]
    pub fn test(self, body: impl FnOnce(&Team<'_>) -> Result<(), Box<dyn std::error::Error>>) {
        testing::run(self.ranks, || match catching(|| self.run_as_rank(body)) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => match error.downcast_ref::<Error>() {
                Some(own) => fatal!("{}", own.cause()),
                None => fatal!("{error}"),
            },
            Err(message) => fatal!("panicked: {message}"),
        });
    }

    fn run_as_rank<R, E: From<Error>>(self, body: impl FnOnce(&Team<'_>) -> Result<R, E>) -> Result<R, E> {
        let work = || {
            let world = open_world(self.segment_bytes, &self.handlers)?;
            body(&world).inspect(|_| world.await_end())
        };
        // SAFETY: `body` works for any lifetime, so it cannot keep the world or a team made from it.
        unsafe { self.handlers.serve(work) }?
    }
}

fn describe<M: ?Sized>(class: &str, name: &str) -> String {
    format!("the {class} {name:?} ({})", type_name::<M>())
}

fn open_world<'job>(segment_bytes: Option<usize>, handlers: &Handlers<'_>) -> Result<Team<'job>> {
    let limit = &job().engine.memory.limit;
    let bytes = segment_bytes.unwrap_or(USUAL_SEGMENT_BYTES.min(limit.local));
    if bytes > limit.local {
        refuse!("`Job::segment_bytes` asks for {bytes}, over the limit of {} set by {}", limit.local, limit.origin);
    }
    let world = Team::world(with_context(|cx| segment::attach(cx, bytes.next_multiple_of(PAGE)))?);
    handlers.compare(&world)?;
    for mask in crate::progress_threads().map_err(Error::of)? {
        crate::spawn_progress_thread(move || with_context_detached(|cx| cx.make_progress(mask))).map_err(Error::of)?;
    }
    Ok(world)
}
