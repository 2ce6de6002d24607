//! Arranges the relays of a PMI launcher's job in a tree, in the order in which they call the root. It does no I/O.

pub(super) struct RelayTree<A = std::net::SocketAddr> {
    /// The most children of a relay, or 0 if the root takes them all.
    out_degree: usize,
    /// Where each relay listens.
    relays: Vec<A>,
}

impl<A: Copy> RelayTree<A> {
    pub(super) fn new(out_degree: u32) -> Self {
        Self { out_degree: out_degree as usize, relays: Vec::new() }
    }

    /// Adds a relay, and returns its parent unless that is the root.
    pub(super) fn place(&mut self, relay: A) -> Option<A> {
        let parent = self.relays.len().checked_div(self.out_degree)?.checked_sub(1).map(|index| self.relays[index]);
        self.relays.push(relay);
        parent
    }
}
