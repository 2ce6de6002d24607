//! The mock keeps the conduit contract. `tests/conformance.rs` runs the C suite on it.

#[test]
fn the_mock_keeps_the_contract() {
    gasnet_conduit_suite::contract::check_all(3, gasnet_mock_conduit::probe);
}
