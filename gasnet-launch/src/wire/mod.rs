//! What ranks and supervisors say to each other. Reports travel towards the root, and orders away from it.

mod codec;
mod link;

use gasnet_base::Rank;

pub(crate) use codec::record;
pub use codec::{Field, Sink, frame_length, read_frame};
pub use link::{Frame, Link, tune_tcp};

/// Changes whenever the fields of a message do. `Hello` and `Refused` never change.
pub const PROTOCOL: u32 = 2;

codec::messages! {
    Report {
        /// A rank's first words, which only its own supervisor sees.
        0 Hello { token: u128, protocol: u32, rank: Rank }
        1 Joined { rank: Rank, host: &'a [u8], build: &'a [u8] }
        /// A rank's part in an all-gather.
        2 Gather { rank: Rank, part: &'a [u8] }
        /// A rank's parts in an all-to-all.
        3 Scatter { rank: Rank, parts: Vec<&'a [u8]> }
        /// A message for the user. It sets the job's status, but ends nothing yet.
        4 Failing { status: i32, text: &'a [u8] }
        /// A `gasnet_exit(0)` has no note.
        5 Leaving { rank: Rank, status: i32, ends_job: bool, note: &'a [u8] }
        /// A process ended with status 0 and never joined. That is a failure only if another joins.
        6 Absent { rank: Rank, text: &'a [u8] }
        7 Interrupted { signal: i32, text: &'a [u8] }
        8 Output { is_stderr: bool, bytes: &'a [u8] }
        /// Rank 0 is ready for more input.
        9 InputTaken {}
        /// Everything below this supervisor has ended.
        10 Done {}
        /// A rank that may still be running never arrived.
        11 Missing { text: &'a [u8] }
        /// The answer to a `Probe`. `is_stalled` means that the reader of the rank's output is behind.
        12 Activity { rank: Rank, has_polled: bool, is_stalled: bool }
        /// Like `Failing`, but it counts even after a `Quit`, of which it is no consequence.
        13 DataLost { text: &'a [u8] }
    }
}

codec::messages! {
    Order {
        0 Refused { why: &'a [u8] }
        1 Welcome {}
        2 Gathered { parts: Vec<&'a [u8]> }
        3 Scattered { rank: Rank, parts: Vec<&'a [u8]> }
        /// The job has ended. A `SIGQUIT` handler may take this long.
        4 Quit { status: i32, patience_ms: u64 }
        /// The ranks may end. `orderly` means that all of them left by themselves, with status 0.
        5 Release { status: i32, orderly: bool, all_left: bool }
        /// Kill the ranks that have not left or, with `everything`, whatever still runs.
        6 Kill { everything: bool }
        7 Signal { signal: i32 }
        /// For rank 0. No bytes is the end of the file.
        8 Input { bytes: &'a [u8] }
        /// Asks each rank whether it has polled since the previous probe.
        9 Probe {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_frame_decodes_whole_and_never_in_part(rank: Rank, parts: Vec<Vec<u8>>, cut: prop::sample::Index) {
            let report = Report::Scatter { rank, parts: parts.iter().map(Vec::as_slice).collect() };
            let frame = report.to_frame();
            prop_assert_eq!(frame_length(&frame), Some(frame.len()));
            prop_assert_eq!(Report::from_frame(&frame[..cut.index(frame.len())]), None);
            prop_assert_eq!(Report::from_frame(&frame), Some(report));
        }

        #[test]
        fn any_bytes_decode_to_no_more_than_they_hold(tag in 0..14u8, body in lengths_and_noise()) {
            fn check<'a, T: Field<'a>>(frame: &'a [u8]) -> bool {
                T::from_frame(frame).is_none_or(|value| value.to_frame().len() == frame.len())
            }
            let frame = [&[0; 8][..], &[tag], &body].concat();
            prop_assert!(check::<Report>(&frame) && check::<Order>(&frame) && check::<crate::plan::Job>(&frame[1..]));
            let mut kept = Vec::new();
            let _ = read_frame(&mut &body[..], &mut kept);
            prop_assert!(kept.capacity() <= 2 * body.len() + 64);
        }
    }

    fn lengths_and_noise() -> impl Strategy<Value = Vec<u8>> {
        let length = prop_oneof![4 => 0..3u64, 1 => any::<u64>(), 1 => Just(u64::MAX)];
        let piece = (length, prop::sample::select(&[1, 4, 8, 8][..]));
        let bytes = piece.prop_map(|(length, width)| length.to_le_bytes()[..width].to_vec());
        prop::collection::vec(bytes, 0..8).prop_map(|pieces| pieces.concat())
    }
}
