//! Splitting, creating and destroying teams.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gasnet_base::{Error, Rank, Result};

use super::Team;
use super::placement::{self, Choice};
use super::slots::Member;
use crate::progress::Context;
use crate::protocol::coll::{CollKind, Collective};

/// Up to this size every member of a parent learns every choice, which takes the fewest rounds.
const SMALL_PARENT: Rank = 128;

impl Team {
    /// Collective. Those who give the same color form a team, in the order of their keys. `None` joins no team.
    pub fn split(&self, cx: &Context, color_and_key: Option<(u32, i32)>) -> Result<Option<Self>> {
        self.form_children(cx, color_and_key.map(|(color, key)| (color.into(), key.into())))
    }

    /// Collective. `ranks` lists the new team's members by their ranks in this one, or is empty to join none.
    pub fn create(&self, cx: &Context, ranks: Vec<Rank>) -> Result<Option<Self>> {
        let name = |rank| cx.engine.topology.name(self.member(rank));
        let mut sorted = ranks.clone();
        sorted.sort_unstable();
        if let Some(last) = sorted.last().filter(|&&last| last >= self.size) {
            return Err(Error::bad_argument(format!("rank {last} is out of range for a team of {}", self.size)));
        }
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::bad_argument(format!("the list names {} twice; name each member once", name(twice[0]))));
        }
        // A caller may pass the list of a team that it is not in.
        let place = ranks.iter().position(|&rank| rank == self.rank);
        let color = BuildHasherDefault::<DefaultHasher>::default().hash_one(&ranks) >> 1;
        let Some(child) = self.form_children(cx, place.map(|place| (color, place as i64)))? else { return Ok(None) };
        if child.size as usize == ranks.len() {
            return Ok(Some(child));
        }
        let other = ranks.iter().find(|&&rank| child.rank_of(self.member(rank)).is_none()).unwrap_or(&self.rank);
        child.destroy(cx)?;
        let text =
            format!("the list names {}, which passed another list; all members must pass the same", name(*other));
        Err(Error::bad_argument(text))
    }

    fn form_children(&self, cx: &Context, color_and_key: Option<(u64, i64)>) -> Result<Option<Self>> {
        let choose = |(color, key)| {
            let member = Member { job_rank: self.member(self.rank), handle: self.teams.reserve(cx.engine)? };
            Result::Ok(Choice { color, key, member })
        };
        let mine = color_and_key.map(choose).transpose()?;
        let (is_small, choice) = (self.size <= SMALL_PARENT, mine.unwrap_or(Choice::NO_TEAM));
        let place = if is_small {
            let members = placement::members_of_color(self.all_gather(cx, choice)?, choice.color);
            members.iter().position(|&member| mine.is_some() && member == choice.member).map(|me| (me as Rank, members))
        } else {
            let placement = self.ask_for_placement(cx, choice)?;
            mine.map(|mine| placement::read_placement(&placement, mine.member))
        };
        let mut child = place.map(|(me, members)| self.teams.open(cx, me, members));
        // No member may send to a slot that is not yet open.
        self.run(cx, Collective::barrier())?;
        if let Some(child) = child.as_mut().filter(|_| !is_small) {
            let members = child.all_gather(cx, choice.member)?;
            self.teams.set_members(cx, child, members.into());
        }
        Ok(child)
    }

    /// Only the first member sees every choice, so the others' work grows with their new teams and not with this one.
    fn ask_for_placement(&self, cx: &Context, mine: Choice) -> Result<Vec<u32>> {
        let mut choices = vec![Choice::NO_TEAM; if self.rank == 0 { self.size as usize } else { 0 }];
        let (destination, source) = (choices.as_mut_ptr().cast(), (&raw const mine).cast());
        // SAFETY: the root has a block for each member, any bytes are a choice, and both outlive the wait.
        self.run(cx, unsafe { Collective::moving(CollKind::Gather, 0, destination, source, size_of::<Choice>()) })?;
        let (all, mut own) =
            (placement::place_all(&choices), vec![0u32; placement::placement_words(self.size as usize)]);
        let (bytes, destination) = (size_of_val(&*own), own.as_mut_ptr().cast());
        // SAFETY: likewise.
        self.run(cx, unsafe { Collective::moving(CollKind::Scatter, 0, destination, all.as_ptr().cast(), bytes) })?;
        Ok(own)
    }

    /// For the attach. A barrier must follow before its first collective.
    pub(in crate::protocol) fn open_leaders(&self, cx: &Context) -> Option<Self> {
        self.teams.open_leaders(cx)
    }

    /// No member need wait: one whose collectives are complete expects no message.
    pub fn destroy(self, cx: &Context) -> Result<()> {
        if self.members.is_none() {
            return Err(Error::bad_argument("the team that init made cannot be destroyed"));
        }
        match self.teams.close(cx, &self) {
            true => Ok(()),
            false => Err(Error::bad_argument("a collective on this team is still running; wait for its event first")),
        }
    }
}
