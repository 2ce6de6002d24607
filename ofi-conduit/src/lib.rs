//! The libfabric conduit.
