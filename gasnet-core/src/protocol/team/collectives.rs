//! Connects each team's executor to the job's transport and events.

use std::fmt;
use std::sync::atomic::{Ordering, fence};

use gasnet_base::{Error, Rank, report};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Team;
use super::slots::{CollState, Handle, Member, MemberList, TeamSlot, Teams};
use crate::completion::{Event, SoleRef};
use crate::memory::Span;
use crate::progress::{ApiNames, Context, Engine, SendFlags, WaitReason, abort_on_unwind};
use crate::protocol::coll::{CollHeader, CollKind, CollTransport, Collective, CollectiveError, Executor, SyncFlags};
use crate::protocol::message::{Kind, Message};

/// A neighbor works on one piece while the next is being written.
const SHARED_PIECE: usize = 32 << 10;
const NETWORK_PIECE: usize = 64 << 10;
/// A loan spares a copy, but its sender must wait for the receiver.
const LEAST_LOAN: usize = 32 << 10;

/// A checked build spends a round on comparing calls. Any build compares those whose messages meet.
const CHECKS: SyncFlags = SyncFlags { compare: cfg!(feature = "debug"), on_entry: false, on_exit: false };

/// An encoded [`CollHeader`]. Its payload is a piece of the data.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct CollMessage([u64; CollHeader::WORDS]);

impl Message for CollMessage {
    const KIND: Kind = Kind::Collective;
}

struct TeamTransport<'a> {
    cx: &'a Context,
    members: &'a MemberList,
    has_sent: bool,
    would_block: bool,
}

impl CollTransport for TeamTransport<'_> {
    type Event = SoleRef;

    fn payload_limit(&self, member: Rank) -> usize {
        let engine = self.cx.engine;
        match engine.topology.neighbor(self.members.get(member).job_rank) {
            Some(_) => SHARED_PIECE,
            None => NETWORK_PIECE.min(engine.transport.max_medium() / 8 * 8),
        }
    }

    #[inline(always)]
    fn try_send(&mut self, member: Rank, header: CollHeader, payload: &[u8]) -> bool {
        let Member { job_rank, handle } = self.members.get(member);
        // SAFETY: the payload is only read, and only during the call.
        let payload = unsafe { Span::new(payload.as_ptr(), payload.len()) };
        let flags = SendFlags { immediate: true, ..SendFlags::REQUEST };
        let is_sent = CollMessage(header.encode(handle)).send(self.cx, job_rank, flags, payload).is_ok();
        *(if is_sent { &mut self.has_sent } else { &mut self.would_block }) = true;
        is_sent
    }

    fn can_lend(&self, member: Rank, bytes: &[u8]) -> bool {
        let engine = self.cx.engine;
        let mapped = |rank| engine.memory.primary_segment(rank).filter(|segment| segment.mapped.is_some());
        // Neighbors map each other's attached segments, or none.
        bytes.len() >= LEAST_LOAN
            && mapped(self.members.get(member).job_rank).is_some()
            && mapped(engine.topology.rank).is_some_and(|own| own.contains(bytes.as_ptr().addr(), bytes.len()))
    }

    fn borrow(&self, member: Rank, address: usize, len: usize) -> *const u8 {
        let (engine, peer) = (self.cx.engine, self.members.get(member).job_rank);
        let segment = engine.memory.primary_segment(peer).filter(|segment| segment.contains(address, len));
        let here = segment.and_then(|segment| segment.local_address(address));
        std::ptr::with_exposed_provenance(here.unwrap_or_else(|| engine.damaged(peer)))
    }

    #[inline]
    fn complete(&mut self, part: SoleRef) {
        part.complete();
    }

    fn names(&self) -> &'static ApiNames {
        self.cx.engine.client.names
    }

    fn fail(&self, text: fmt::Arguments<'_>) -> ! {
        (self.cx.engine.client.fail)(&Error::failed(text.to_string()))
    }
}

impl CollState {
    /// Returns whether a message was sent, and whether one found no room.
    #[inline(always)]
    fn drive(
        &mut self,
        cx: &Context,
        work: impl FnOnce(&mut Executor<SoleRef>, &mut TeamTransport<'_>),
    ) -> (bool, bool) {
        let mut transport = TeamTransport { cx, members: &self.members, has_sent: false, would_block: false };
        work(&mut self.executor, &mut transport);
        (transport.has_sent, transport.would_block)
    }
}

impl TeamSlot {
    /// Works on a team's executor, unless the team is gone. A message that found no room is tried again in later polls.
    #[inline(always)]
    fn with_executor(
        &'static self,
        cx: &Context,
        handle: Handle,
        work: impl FnOnce(&mut Executor<SoleRef>, &mut TeamTransport<'_>),
    ) -> bool {
        self.0.with(
            cx,
            #[inline(always)]
            |slot| {
                let Some(state) = slot.as_deref_mut().filter(|state| state.handle == handle) else { return false };
                if state.drive(cx, work).1 && !state.is_retrying {
                    state.is_retrying = true;
                    self.retry_later(cx, handle);
                }
                true
            },
        )
    }

    /// Work that gets a message out ends, and defers the rest anew, so that its poll counts as progress.
    #[cold]
    fn retry_later(&'static self, cx: &Context, handle: Handle) {
        cx.defer(move |cx| {
            self.0.with(cx, |slot| {
                let Some(state) = slot.as_deref_mut().filter(|state| state.handle == handle) else { return true };
                let (has_sent, would_block) = state.drive(cx, |executor, transport| executor.advance(transport));
                state.is_retrying = would_block;
                if has_sent && would_block {
                    self.retry_later(cx, handle);
                }
                has_sent || !would_block
            })
        });
    }
}

impl Team {
    /// Starts a collective after those that this member has started on the team. `None` if it is complete already.
    #[inline(always)]
    pub fn start(&self, cx: &Context, collective: Collective) -> Result<Option<Event>, CollectiveError> {
        collective.check(self.size, self.rank)?;
        // A barrier releases as it starts and acquires as it ends, also where this call sends nothing or makes no event.
        fence(Ordering::AcqRel);
        // Every member waits for such a collective's first message, and holding it back would wake the flusher.
        if let Some(network) = cx.engine.transport.network.as_ref().filter(|_| !collective.kind().has_root()) {
            network.end_burst();
        }
        let mut event = None;
        let is_alive = self.slot.with_executor(
            cx,
            self.handle,
            #[inline(always)]
            |executor, transport| {
                executor.start(transport, collective.with(CHECKS), || {
                    let (whole, part) = cx.events.open_sole();
                    event = Some(whole);
                    part
                })
            },
        );
        cx.after_sending(SendFlags::REQUEST);
        if is_alive { Ok(event) } else { Err(CollectiveError::Destroyed) }
    }

    /// Starts a collective, and waits for it.
    pub fn run(&self, cx: &Context, collective: Collective) -> gasnet_base::Result<()> {
        abort_on_unwind(|| {
            let event = self.start(cx, collective).map_err(|error| Error::bad_argument(error.to_string()))?;
            event.into_iter().for_each(|event| cx.wait(event, WaitReason::COLLECTIVE));
            Ok(())
        })
    }

    /// Waits until it has every member's value, in rank order.
    pub fn all_gather<T>(&self, cx: &Context, mine: T) -> gasnet_base::Result<Vec<T>>
    where
        T: FromBytes + IntoBytes + Copy,
    {
        let mut all = vec![T::new_zeroed(); self.size as usize];
        let (destination, source) = (all.as_mut_ptr().cast(), (&raw const mine).cast());
        // SAFETY: `all` has a block for each member, any bytes are a `T`, and both outlive the wait.
        self.run(cx, unsafe { Collective::moving(CollKind::GatherAll, 0, destination, source, size_of::<T>()) })?;
        Ok(all)
    }
}

impl Teams {
    #[inline(never)]
    pub(crate) fn on_collective(&'static self, cx: &Context, source: Rank, body: &mut [u8]) {
        let (CollMessage(words), payload) = CollMessage::read(cx, source, body);
        let (handle, header) = CollHeader::decode(words);
        let Some(slot) = self.slot(handle) else { cx.engine.damaged(source) };
        let is_alive = slot.with_executor(
            cx,
            handle,
            #[inline(always)]
            |executor, transport| executor.deliver(transport, header, payload),
        );
        if !is_alive && !header.is_credit() {
            no_such_team(cx.engine, source);
        }
    }

    /// Prints a line for each team whose collective is waiting. Safe in a signal handler.
    pub(crate) fn describe_waits(&self, engine: &Engine) {
        for slot in self.slots() {
            slot.0.try_with(|slot| {
                let CollState { size, members, executor, .. } = slot.as_deref()?;
                let (collective, member) = executor.waits_for(engine.client.names)?;
                let peer = engine.topology.name(members.get(member).job_rank);
                report::say("status", format_args!("{collective} on a team of {size} waits for {peer}"));
                Some(())
            });
        }
    }
}

#[cold]
fn no_such_team(engine: &Engine, source: Rank) -> ! {
    (engine.client.fail)(&Error::failed(format!(
        "{} called a collective on a team that this rank has destroyed; every member must make the same collective \
         calls before {}",
        engine.topology.name(source),
        engine.client.names.destroy_team
    )))
}
