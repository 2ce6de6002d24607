//! What ranks and supervisors send each other. Events travel towards the root, and commands away from it.

mod codec;
mod connection;
mod round_data;
pub(crate) mod shared_table;

use gasnet_base::Rank;
use wincode::{SchemaRead, SchemaWrite};

pub(crate) use codec::{Framed, frame_length, read_frame};
pub(crate) use connection::{ControlConnection, Frame, tune_tcp};
pub(crate) use round_data::{Parcel, RoundData};

/// Changes whenever the fields of a message do. `Hello` and `Refused` never change. A message's tag is its
/// position, so a new one goes last.
pub(crate) const PROTOCOL: u32 = 4;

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
    /// In place of `Joined`, for a rank whose host and build are those of one that has joined.
    JoinedLike {
        rank: Rank,
        like: Rank,
    },
    /// The part of a rank, or of a whole subtree, in a start-up collective.
    Contributed {
        data: RoundData<'a>,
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
    /// In place of `Hello`, from the relay in that rank. Further relays may connect to it at `port`. Without one, it
    /// asks to be taken as a child.
    RelayHello {
        token: u128,
        protocol: u32,
        rank: Rank,
        port: Option<u16>,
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
    /// The root passes it on to the rank `to`.
    Ping {
        from: Rank,
        to: Rank,
        is_answer: bool,
    },
}

#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
#[wincode(tag_encoding = "u8")]
pub(crate) enum ControlCommand<'a> {
    Refused {
        why: &'a [u8],
    },
    Accepted {},
    /// The root's answer to a `RelayHello`, if another relay is to be the parent.
    Redirected {
        address: &'a [u8],
    },
    /// Every supervisor now knows the ranks and hosts below it.
    AllJoined {},
    /// The receiver is the one to tell the user, should the root in rank 0 be lost.
    Witness {},
    /// The result of a start-up collective.
    Combined {
        data: RoundData<'a>,
    },
    /// For a rank, the result of an all-gather, in a file that comes with this message.
    SharedTable {},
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
    Ping {
        from: Rank,
        to: Rank,
        is_answer: bool,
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
        fn a_frame_decodes_whole_and_never_in_part(words: Vec<u64>, cut: prop::sample::Index) {
            let event = ControlEvent::Contributed { data: RoundData::Minimum { words } };
            let frame = event.to_frame();
            prop_assert_eq!(frame_length(&frame), Some(frame.len()));
            prop_assert_eq!(ControlEvent::from_frame(&frame[..cut.index(frame.len())]), None);
            prop_assert_eq!(ControlEvent::from_frame(&frame), Some(event));
        }

        #[test]
        fn any_bytes_decode_to_no_more_than_they_hold(tag in 0..16u8, body in lengths_and_noise()) {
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

    fn lengths_and_noise() -> impl Strategy<Value = Vec<u8>> {
        let length = prop_oneof![4 => 0..3u64, 1 => any::<u64>(), 1 => Just(u64::MAX)];
        let piece = (length, prop::sample::select(&[1, 4, 8, 8][..]));
        let bytes = piece.prop_map(|(length, width)| length.to_le_bytes()[..width].to_vec());
        prop::collection::vec(bytes, 0..8).prop_map(|pieces| pieces.concat())
    }
}
