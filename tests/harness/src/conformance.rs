//! The conformance suite, for any test that wants it under other settings.
//!
//! ```text
//! conformance().job(Network::Ofi, 3).env("FI_PROVIDER", "udp").args(["messages", "vis"]).run().assert_conforms();
//! ```

use std::fs;

use crate::{Outcome, Program, source_root};

/// `tests/conformance/conformance.c` lists its arguments. Any others choose families or cases.
pub fn conformance() -> Program {
    let directory = source_root().join("tests/conformance");
    let main = directory.join("conformance.c");
    let mut families: Vec<_> = (fs::read_dir(directory).expect("the suite's sources"))
        .map(|entry| entry.expect("a directory entry").path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "c") && *path != main)
        .collect();
    families.sort();
    families.into_iter().fold(Program::new(main), Program::source).built_once()
}

impl Outcome {
    /// The suite ran to its end, and no check failed.
    #[track_caller]
    pub fn assert_conforms(&self) -> &Self {
        self.assert_success().assert_says(&["ok ", " cases passed\n"])
    }
}
