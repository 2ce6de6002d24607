//! The conduit suite, over loopback.

use gasnet_conduit_suite::contract::check_all;

#[test]
fn two_ranks_keep_the_contract() {
    check_all(2, tcp_conduit::probe);
}

/// With more than three, some pairs first connect in the middle of a check.
#[test]
fn five_ranks_keep_the_contract() {
    check_all(5, tcp_conduit::probe);
}
