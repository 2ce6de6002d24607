//! What ranks and supervisors send each other. Events travel towards the root, and commands away from it.

mod codec;
mod connection;

use gasnet_base::Rank;
use wincode::{SchemaRead, SchemaWrite};

pub(crate) use codec::{Framed, frame_length, read_frame};
pub(crate) use connection::{ControlConnection, Frame, tune_tcp};

/// Changes whenever the fields of a message do. `Hello` and `Refused` never change. A message's tag is its
/// position, so a new one goes last.
pub(crate) const PROTOCOL: u32 = 3;

#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
#[wincode(tag_encoding = "u8")]
pub(crate) enum ControlEvent<'a> {
    /// A rank's first message, which only its own supervisor sees.
    Hello {
        token: u128,
        protocol: u32,
        rank: Rank,
    },
    Joined {
        rank: Rank,
        host: &'a [u8],
        build: &'a [u8],
    },
    /// A rank's part in an all-gather.
    Gather {
        rank: Rank,
        part: &'a [u8],
    },
    /// A rank's parts in an all-to-all.
    Scatter {
        rank: Rank,
        parts: Vec<&'a [u8]>,
    },
    /// A message for the user. It sets the job's status, but ends nothing yet.
    Failing {
        status: i32,
        text: &'a [u8],
    },
    /// `is_bounded` for a `gasnet_exit`, which does not wait for good for ranks that compute.
    Exiting {
        rank: Rank,
        status: i32,
        ends_job: bool,
        is_bounded: bool,
    },
    /// A process ended with status 0 and never joined. That is a failure only if another joins.
    Absent {
        rank: Rank,
        text: &'a [u8],
    },
    /// A supervisor got a signal. Unless `is_final`, the program's handler may deal with it.
    Interrupted {
        signal: i32,
        is_final: bool,
        text: &'a [u8],
    },
    Output {
        is_stderr: bool,
        bytes: &'a [u8],
    },
    /// Rank 0 has read so much of the last `Input`.
    InputTaken {
        count: usize,
    },
    /// Everything below this supervisor has ended.
    Done {},
    /// A rank that may still be running never arrived.
    Missing {
        text: &'a [u8],
    },
    /// The answer to a `Probe`. `is_stalled` means that the reader of the rank's output is behind.
    Activity {
        rank: Rank,
        has_polled: bool,
        is_stalled: bool,
    },
    /// Like `Failing`, but it counts even after a `Quit`, of which it is no consequence.
    DataLost {
        text: &'a [u8],
    },
}

#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
#[wincode(tag_encoding = "u8")]
pub(crate) enum ControlCommand<'a> {
    Refused {
        why: &'a [u8],
    },
    Accepted {},
    Gathered {
        parts: Vec<&'a [u8]>,
    },
    Scattered {
        rank: Rank,
        parts: Vec<&'a [u8]>,
    },
    /// The job has ended. A `SIGQUIT` handler may take this long.
    Quit {
        status: i32,
        handler_timeout_ms: u64,
    },
    /// The ranks may end. `orderly` means that all of them exited by themselves, with status 0.
    Release {
        status: i32,
        orderly: bool,
        all_exited: bool,
    },
    /// Kill the ranks that have not exited or, with `everything`, whatever still runs.
    Kill {
        everything: bool,
    },
    Signal {
        signal: i32,
    },
    /// For rank 0. No bytes is the end of the file.
    Input {
        bytes: &'a [u8],
    },
    /// Asks each rank whether it has polled since the previous probe.
    Probe {},
    /// Each rank gets the signal once, and quits unless the program handles it.
    Interrupt {
        signal: i32,
    },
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
            let event = ControlEvent::Scatter { rank, parts: parts.iter().map(Vec::as_slice).collect() };
            let frame = event.to_frame();
            prop_assert_eq!(frame_length(&frame), Some(frame.len()));
            prop_assert_eq!(ControlEvent::from_frame(&frame[..cut.index(frame.len())]), None);
            prop_assert_eq!(ControlEvent::from_frame(&frame), Some(event));
        }

        #[test]
        fn any_bytes_decode_to_no_more_than_they_hold(tag in 0..15u8, body in lengths_and_noise()) {
            fn check<'a, T: Framed<'a>>(frame: &'a [u8]) -> bool {
                T::from_frame(frame).is_none_or(|value| value.to_frame().len() == frame.len())
            }
            let frame = [&[0; 8][..], &[tag], &body].concat();
            prop_assert!(check::<ControlEvent>(&frame) && check::<ControlCommand>(&frame) && check::<crate::plan::Job>(&frame[1..]));
            let mut kept = Vec::new();
            let _ = read_frame(&mut &body[..], &mut kept);
            prop_assert!(kept.capacity() <= 2 * body.len() + 64);
        }
    }

    /// So that programs and launchers of different versions can tell the user that they are.
    #[test]
    fn the_bytes_of_the_handshake_do_not_change() {
        let frame = |body: &[&[u8]]| [&(body.concat().len() as u64).to_le_bytes(), &*body.concat()].concat();
        let hello = ControlEvent::Hello { token: 1, protocol: 2, rank: 3 };
        assert_eq!(hello.to_frame(), frame(&[&[0], &1u128.to_le_bytes(), &[2, 0, 0, 0, 3, 0, 0, 0]]));
        assert_eq!(ControlCommand::Refused { why: b"x" }.to_frame(), frame(&[&[0], &1u64.to_le_bytes(), b"x"]));
    }

    #[test]
    fn the_largest_job_and_a_large_part_fit_a_frame() {
        let (mut parts, large) = (vec![&b""[..]; crate::settings::MAX_RANKS as usize], vec![0; 40 << 20]);
        parts[0] = &large;
        let command = ControlCommand::Gathered { parts };
        assert!(ControlCommand::from_frame(&command.to_frame()) == Some(command));
    }

    fn lengths_and_noise() -> impl Strategy<Value = Vec<u8>> {
        let length = prop_oneof![4 => 0..3u64, 1 => any::<u64>(), 1 => Just(u64::MAX)];
        let piece = (length, prop::sample::select(&[1, 4, 8, 8][..]));
        let bytes = piece.prop_map(|(length, width)| length.to_le_bytes()[..width].to_vec());
        prop::collection::vec(bytes, 0..8).prop_map(|pieces| pieces.concat())
    }
}
