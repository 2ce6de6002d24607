//! Random answers from a test double for a PMI server.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use proptest::prelude::*;

use super::*;

const ANSWERS: &str = "(cmd=x|rc=0|rc=-1|value=|value=v|[ ;\n=]|[0-9 ]{6}|8     |\\PC){0,16}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_answers_give_an_error_or_a_value_that_was_sent(answers in ANSWERS, is_version_2: bool) {
        let (client, mut server) = UnixStream::pair().unwrap();
        server.write_all(answers.as_bytes()).and_then(|()| server.shutdown(Shutdown::Write)).unwrap();
        let pmi = Pmi { socket: OwnedFd::from(client).into(), is_version_2, rank: 1, size: 2, store: "job".into() };
        match pmi.broadcast(None) {
            Ok(value) => prop_assert!(answers.contains(value.trim_end_matches(char::REPLACEMENT_CHARACTER))),
            Err(error) => prop_assert!(error.text.contains("PMI server")),
        }
    }
}
