//! The verbs conduit.
