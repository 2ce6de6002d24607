//! The network under core: frames with their length, and the credits that bound requests in flight.

use std::sync::OnceLock;

use super::account::{self, Account};
use super::frame::{HEADER_BYTES, Header};
use crate::conduit::{Class, Limits, LocalKey, Network, Outgoing, Route};
use crate::report::OrFatal;
use crate::rma::BouncePool;
use crate::{Rank, Result, fatal};

/// The frame's length, and the credits that ride on it.
pub const PREFIX_BYTES: usize = 8;

pub struct Link {
    pub network: Box<dyn Network>,
    pub limits: Limits,
    /// Present if local memory must be registered.
    pub(crate) bounce: Option<BouncePool>,
    pub(crate) address_space_key: OnceLock<LocalKey>,
    accounts: Box<[Account]>,
    due_debt: u32,
}

pub struct LinkDraft {
    pub outgoing: Outgoing,
    paid: u32,
}

impl Link {
    pub fn new(network: Box<dyn Network>, size: Rank) -> Result<Self> {
        let limits = network.limits();
        let credits = limits.request_credits;
        let largest = limits.max_message.div_ceil(limits.credit_bytes) as u32;
        Ok(Self {
            bounce: limits.needs_local_key.then(|| BouncePool::new(&*network)).transpose()?,
            address_space_key: OnceLock::new(),
            accounts: (0..size).map(|_| Account::new(credits)).collect(),
            due_debt: account::due_debt(credits, largest),
            network,
            limits,
        })
    }

    fn cost(&self, class: Class, len: usize) -> u32 {
        if class == Class::Request { (PREFIX_BYTES + len).div_ceil(self.limits.credit_bytes) as u32 } else { 0 }
    }

    fn account(&self, peer: Rank) -> &Account {
        &self.accounts[peer as usize]
    }

    #[inline(never)]
    pub(super) fn reserve(&self, route: Route, len: usize) -> Option<LinkDraft> {
        let paid = self.cost(route.class, len);
        if !self.account(route.peer).spend(paid) {
            return None;
        }
        let outgoing = self.network.reserve(route, PREFIX_BYTES + len).or_fatal();
        if outgoing.is_none() {
            self.account(route.peer).refund(paid);
        }
        Some(LinkDraft { outgoing: outgoing?, paid })
    }

    #[inline(never)]
    pub(super) fn commit(&self, LinkDraft { outgoing, paid }: LinkDraft, len: usize) {
        let Route { peer, class, .. } = outgoing.route;
        self.account(peer).refund(paid - self.cost(class, len));
        let repaid = self.account(peer).take_debt();
        // SAFETY: the reservation starts with the prefix, and is aligned.
        unsafe { outgoing.bytes.cast().write([len as u32, repaid].map(u32::to_le)) };
        self.network.commit(outgoing, PREFIX_BYTES + len).or_fatal();
    }

    pub(super) fn cancel(&self, LinkDraft { outgoing, paid }: LinkDraft) {
        self.account(outgoing.route.peer).refund(paid);
        self.network.cancel(outgoing);
    }

    /// Settles the accounts for an arrival, and returns its sender and its frame.
    pub(super) fn receive<'a>(&self, class: Class, message: &'a mut [u8]) -> (Rank, &'a mut [u8]) {
        let arrived = message.len();
        let Some((peer, repaid, frame)) = unwrap(message).filter(|&(peer, ..)| (peer as usize) < self.accounts.len())
        else {
            fatal!("a damaged message of {arrived} bytes came from the network; check the fabric, and report this")
        };
        self.account(peer).refund(repaid);
        if class == Class::Request {
            self.account(peer).owe(self.cost(class, frame.len()));
        }
        (peer, frame)
    }

    /// Whether the peer's credits cannot wait for a message that is going there anyway.
    pub(super) fn is_debt_due(&self, peer: Rank) -> bool {
        self.account(peer).owes_at_least(self.due_debt)
    }
}

fn unwrap(message: &mut [u8]) -> Option<(Rank, u32, &mut [u8])> {
    let (prefix, rest) = message.split_first_chunk_mut::<PREFIX_BYTES>()?;
    let prefix = u64::from_le_bytes(*prefix);
    let frame = rest.get_mut(..prefix as u32 as usize)?;
    let header = Header::from_bytes(*frame.first_chunk::<HEADER_BYTES>()?);
    Some((header.origin().peer, (prefix >> 32) as u32, frame))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::transport::frame::split_words;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_header_reaches_beyond_its_message(claimed in 0..300u32, mut rest in prop::collection::vec(any::<u8>(), 0..300)) {
            let mut message = [&claimed.to_le_bytes()[..], &rest].concat();
            let fits = claimed as usize >= HEADER_BYTES && PREFIX_BYTES + claimed as usize <= message.len();
            prop_assert_eq!(unwrap(&mut message).map(|(.., frame)| frame.len()), fits.then_some(claimed as usize));
            if let Some((header, body)) = rest.split_first_chunk_mut() {
                let (header, len) = (Header::from_bytes(*header), body.len());
                prop_assert!(header.kind().is_none_or(|kind| kind as u8 == header.to_bytes()[0] & 31));
                if let Some((words, payload)) = split_words(body, header.count()) {
                    prop_assert!(words.len() == header.count() && size_of_val(words) + payload.len() <= len);
                }
            }
        }
    }
}
