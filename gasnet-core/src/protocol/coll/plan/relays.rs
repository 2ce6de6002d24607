//! Scatter and gather of large blocks in a large team, whose root could not keep a connection to every member.

use super::blocks::SMALL_BLOCK;
use super::{CollPlan, DESTINATION, Location, OnReceive, SOURCE, TEMPORARY};
use crate::protocol::coll::team_topology::{Subgroup, TeamTopology};

/// Beyond this, a connection to each member costs a root more than relays do.
const MOST_DIRECT_MEMBERS: usize = 256;

pub(super) fn needs_relays(topology: &TeamTopology, block: usize) -> bool {
    block > SMALL_BLOCK && topology.size() > MOST_DIRECT_MEMBERS && !topology.is_one_group()
}

/// A block that passes through a member: whose it is, and who is next on its way to the root and to its owner.
struct Hop {
    owner: usize,
    towards_root: Option<usize>,
    towards_owner: Option<usize>,
}

/// The members form groups of √n, and the first of each passes on its group's blocks, one at a time. The root serves
/// its own group, and takes the groups in turn so that their relays work at once.
fn relay_hops(Subgroup { size, me, root, .. }: Subgroup) -> impl Iterator<Item = Hop> {
    let width = size.isqrt();
    let relay_of = move |owner: usize| if owner / width == root / width { owner } else { owner - owner % width };
    let in_turn = (0..width).flat_map(move |offset| (offset..size).step_by(width));
    in_turn.filter_map(move |owner| {
        let (towards_root, towards_owner) = match relay_of(owner) {
            _ if owner == root => return None,
            relay if me == root => (None, Some(relay)),
            relay if me == relay => (Some(root), (owner != me).then_some(owner)),
            relay if me == owner => (Some(relay), None),
            _ => return None,
        };
        Some(Hop { owner, towards_root, towards_owner })
    })
}

impl CollPlan {
    pub(super) fn scatter_through_relays(&mut self, subgroup: Subgroup) {
        let block = self.slice;
        for Hop { owner, towards_root, towards_owner } in relay_hops(subgroup) {
            let kept = if owner == subgroup.me { DESTINATION } else { TEMPORARY };
            let data = towards_root.map_or(SOURCE.plus(owner * block), |_| kept);
            self.pass_on(subgroup, towards_root, data, towards_owner);
        }
        if subgroup.me == subgroup.root {
            self.copy(DESTINATION, SOURCE.plus(subgroup.me * block), block);
        }
    }

    pub(super) fn gather_through_relays(&mut self, subgroup: Subgroup) {
        let block = self.slice;
        if subgroup.me == subgroup.root {
            self.copy(DESTINATION.plus(subgroup.me * block), SOURCE, block);
        }
        for Hop { owner, towards_root, towards_owner } in relay_hops(subgroup) {
            let kept = if owner == subgroup.me { SOURCE } else { TEMPORARY };
            let data = towards_root.map_or(DESTINATION.plus(owner * block), |_| kept);
            self.pass_on(subgroup, towards_owner, data, towards_root);
        }
    }

    fn pass_on(&mut self, subgroup: Subgroup, from: Option<usize>, block: Location, to: Option<usize>) {
        if let Some(from) = from {
            self.receive(subgroup.rank(from), block, self.slice, OnReceive::Store);
        }
        if let Some(to) = to {
            self.send(subgroup.rank(to), block, self.slice);
        }
    }
}
