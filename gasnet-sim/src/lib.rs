//! A simulated network, and the checks that every network conduit must pass.
