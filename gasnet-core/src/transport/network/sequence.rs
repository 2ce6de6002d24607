//! The count of packets between this rank and one peer. Packets may overtake each other, and the numbers wrap.

use super::packet::{Flags, PacketHeader};

/// So many packets of this size fit in the least socket buffer.
const FEW_PACKETS: u32 = 4;
const SMALL_PACKET: usize = 1024;

fn is_before(earlier: u32, later: u32) -> bool {
    (later.wrapping_sub(earlier) as i32) > 0
}

#[derive(Default)]
pub(super) struct Sequence {
    sent: u32,
    /// The ack that would cover every packet that needs one, and the best that has come.
    ack_needed: u32,
    ack_received: u32,
    received: u32,
    /// How many of the last packets sent were small, up to `FEW_PACKETS`.
    small_in_a_row: u32,
    /// One more than the highest sequence number received.
    highest: u32,
    owes_ack: bool,
    gap: Option<Gap>,
}

/// The packets that were missing at one check. Later ones are left to the next gap, so that traffic which is always
/// a little out of order does not look like a loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Gap {
    pub before: u32,
    pub missing: u32,
    /// The checks at which they could have arrived, and had not.
    pub age: u32,
}

impl Sequence {
    /// The sequence number and the ack for the next packet.
    pub(super) fn next(&self) -> (u32, u32) {
        (self.sent, self.highest)
    }

    /// See [`crate::conduit::SendBuffer::is_path_clear`].
    pub(super) fn is_path_clear_for(&self, len: usize) -> bool {
        len <= SMALL_PACKET && self.sent.wrapping_sub(self.ack_received) <= self.small_in_a_row
    }

    pub(super) fn count_sent(&mut self, flags: Flags, len: usize) {
        self.small_in_a_row = if len <= SMALL_PACKET { FEW_PACKETS.min(self.small_in_a_row + 1) } else { 0 };
        self.sent = self.sent.wrapping_add(1);
        self.owes_ack = false;
        if flags.contains(Flags::NEEDS_ACK) {
            self.ack_needed = self.sent;
        }
    }

    /// Returns whether it is the newest so far, or `None` if more packets have come than were sent.
    pub(super) fn count_received(&mut self, header: &PacketHeader) -> Option<bool> {
        let is_newest = !is_before(header.sequence, self.highest);
        if is_newest {
            self.highest = header.sequence.wrapping_add(1);
            self.ack_received = header.ack;
        }
        self.received = self.received.wrapping_add(1);
        self.owes_ack |= header.flags.contains(Flags::NEEDS_ACK);
        if let Some(gap) = self.gap.as_mut().filter(|gap| is_before(header.sequence, gap.before)) {
            gap.missing -= 1;
            self.gap.take_if(|gap| gap.missing == 0);
        }
        (!is_before(self.highest, self.received)).then_some(is_newest)
    }

    pub(super) fn is_missing_packets(&self) -> bool {
        self.received != self.highest
    }

    pub(super) fn awaits_ack(&self) -> bool {
        is_before(self.ack_received, self.ack_needed)
    }

    pub(super) fn owes_ack(&self) -> bool {
        self.owes_ack
    }

    /// The periodic check. `ages` says whether missing packets had every chance to arrive since the last.
    pub(super) fn check(&mut self, ages: bool) -> Option<Gap> {
        match &mut self.gap {
            Some(gap) => gap.age += u32::from(ages),
            None => {
                let (before, missing) = (self.highest, self.highest.wrapping_sub(self.received));
                self.gap = (missing > 0).then_some(Gap { before, missing, age: 0 });
            }
        }
        self.gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(counts: &mut Sequence, sequence: u32) -> Option<bool> {
        counts.count_received(&PacketHeader { source: 0, sequence, ack: 0, credits: 0, flags: Flags::NEEDS_ACK })
    }

    #[test]
    fn disorder_that_never_ends_is_no_loss_but_a_missing_packet_is() {
        let start = u32::MAX - 5;
        let mut counts = Sequence { received: start, highest: start, ..Default::default() };
        let mut late = start;
        receive(&mut counts, start.wrapping_add(1));
        for _ in 0..10 {
            assert_eq!(counts.check(true).map(|gap| (gap.missing, gap.age)), Some((1, 0)));
            assert_eq!(receive(&mut counts, late.wrapping_add(3)), Some(true));
            assert_eq!(receive(&mut counts, late), Some(false));
            late = late.wrapping_add(2);
        }
        for age in 0..3 {
            assert_eq!(counts.check(true).map(|gap| gap.age), Some(age));
            receive(&mut counts, late.wrapping_add(2 + age));
        }
        assert_eq!(counts.check(false).map(|gap| gap.age), Some(2));
    }

    #[test]
    fn the_path_is_clear_behind_a_few_small_packets_only() {
        let mut counts = Sequence::default();
        let clear = [64; 6].map(|len| (counts.is_path_clear_for(len), counts.count_sent(Flags::NEEDS_ACK, len)).0);
        assert_eq!(clear, [true, true, true, true, true, false]);
        counts.count_sent(Flags::NEEDS_ACK, 2000);
        for (sequence, ack, is_clear) in [(0, 6, false), (1, 7, true)] {
            counts.count_received(&PacketHeader { source: 0, sequence, ack, credits: 0, flags: Flags::empty() });
            assert_eq!([64, 2000].map(|len| counts.is_path_clear_for(len)), [is_clear, false]);
        }
    }

    #[test]
    fn a_repeated_packet_shows() {
        let mut counts = Sequence::default();
        assert_eq!([0, 1, 1].map(|sequence| receive(&mut counts, sequence)), [Some(true), Some(true), None]);
    }
}
