//! Whole jobs on the verbs conduit. `ibv-conduit/tests` tests the conduit alone.

mod guest;
mod hosts;

use gasnet_test_harness::Program;

const RIGHT: &str = "all bytes are right";

fn memory() -> Program {
    Program::new("tests/ibv/memory.c")
}
