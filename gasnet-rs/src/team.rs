//! Teams, and waiting.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{Ordering, fence};

use gasnet_base::Rank;
use gasnet_core::conduit::PollMask;
use gasnet_core::progress::{Activity, WaitReason};
use gasnet_core::protocol::team;

use crate::atomic::Domains;
use crate::process::job;
use crate::segment::Windows;
use crate::thread::{is_withheld, with_context};
use crate::{Error, Result};

const CONDITION: WaitReason =
    WaitReason { activity: &Activity { text: "the condition of `Team::wait_until`", before_peer: "" }, peer: None };

/// An ordered set of ranks, and the means to communicate. It lasts no longer than its job runs, and threads may share it.
///
/// Every member makes a team's *collective* calls, in the same order and with the same sizes and root. Threads that
/// make them at the same time need a team each. A [`GlobalPtr`](crate::GlobalPtr) works with any team.
pub struct Team<'job> {
    pub(crate) members: team::Team,
    pub(crate) windows: Windows,
    pub(crate) domains: Domains,
    job: PhantomData<&'job ()>,
}

impl Team<'_> {
    pub(crate) fn world(windows: Windows) -> Self {
        Self { members: job().world.clone(), windows, domains: Domains::new(), job: PhantomData }
    }

    /// This member's place, from 0.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.members.rank()
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> Rank {
        self.members.size()
    }

    /// A member's rank in the world.
    #[inline(always)]
    pub fn world_rank(&self, rank: Rank) -> Result<Rank> {
        self.members.job_rank(rank).map_err(Error::of_call)
    }

    /// Collective. Members that give the same color form a team, in the order of their keys and then of their ranks.
    ///
    /// ```
    /// # fn main() -> gasnet_rs::Result<()> { gasnet_rs::Job::new(4).run(|world| {
    /// let row = world.split(world.rank() / 2, 0)?;
    /// assert_eq!(row.rank(), world.rank() % 2);
    /// # Ok(()) }) }
    /// ```
    pub fn split(&self, color: u32, key: i32) -> Result<Self> {
        let members = with_context(|cx| self.members.split(cx, Some((color, key)))).map_err(Error::of)?;
        Ok(Self { members: members.expect("it has a color"), ..*self })
    }

    /// Runs the handlers of messages that have arrived, and moves transfers along.
    #[inline]
    pub fn poll(&self) {
        with_context(|cx| cx.poll_for_client());
    }

    /// Polls until `is_over` holds, which a handler, a thread or a peer's put may bring about.
    #[inline]
    pub fn wait_until(&self, is_over: impl FnMut() -> bool) {
        with_context(|cx| cx.wait_until(PollMask::All, CONDITION, is_over));
        fence(Ordering::Acquire);
    }
}

/// It involves no other member.
impl Drop for Team<'_> {
    fn drop(&mut self) {
        // The world stays, as does a team whose collective is running or whose lock this thread may hold.
        if !is_withheld() {
            let _ = with_context(|cx| self.members.clone().destroy(cx));
        }
    }
}

impl fmt::Debug for Team<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Team").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
