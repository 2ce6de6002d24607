//! What a conduit sees on this host, for `gasnet-info`.

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The library and its version, or why it did not load.
    pub library: String,
    pub candidates: Vec<Candidate>,
}

/// A port or a provider.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub chosen: bool,
    /// Why it is used or not.
    pub reason: String,
    pub details: Vec<(&'static str, String)>,
}
