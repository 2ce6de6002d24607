//! What providers cannot tell us about themselves. Everything else is negotiated.

use crate::fabric::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AtomicSupport {
    /// The adapter does them without the target's CPU.
    Hardware,
    /// If it has them, they are no faster than our own messages.
    Software,
    Broken,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quirks {
    /// As libfabric gives it.
    pub name: &'static str,
    /// It drives an adapter of its own, and so is better than plain TCP.
    pub is_hardware: bool,
    /// Why it is used only when asked for by name.
    pub only_by_name: Option<&'static str>,
    /// The first libfabric in which it keeps the contract, and what it does before that.
    pub since: Option<(Version, &'static str)>,
    /// A peer's traffic is one ordered stream, so `FI_ORDER_SAW` also orders the placing of data.
    pub one_stream: bool,
    /// Its addresses are those of listening sockets. A send that does not fit its socket moves on only in polls, so each
    /// needs a completion.
    pub uses_tcp: bool,
    /// It leaves a header in its socket until all of it has arrived, which needs a large receive buffer.
    pub peeks_at_headers: bool,
    /// The adapter does puts and gets, to any peer, without that peer's CPU.
    pub offloads_rma: bool,
    pub atomics: AtomicSupport,
    /// The queue's descriptor can be trusted, and having one does not slow polling down.
    pub wait_object: bool,
    /// Each of several endpoints can transmit while the others do.
    pub lanes: bool,
    /// Registration pins pages, which count against the locked-memory limit.
    pub pins: bool,
    /// Only closing the endpoint removes its files in `/dev/shm`.
    pub leaves_files: bool,
    /// It gives a multi-receive buffer back only when all its packets have arrived, and packs them without gaps. Others
    /// give one back while a packet from another peer is still arriving in it.
    pub multi_receive: bool,
    /// It registers local memory itself, through a cache, unless we offer to.
    pub caches_registrations: bool,
    /// Each insertion into its address vector takes time for all the entries.
    pub copies_address_table: bool,
    /// All of a host's adapters reach all of another's, and the provider does not choose among them itself.
    pub devices_share_fabric: bool,
}

const PLAIN: Quirks = Quirks {
    name: "",
    is_hardware: false,
    only_by_name: None,
    since: None,
    one_stream: false,
    uses_tcp: false,
    peeks_at_headers: false,
    offloads_rma: false,
    atomics: AtomicSupport::Software,
    wait_object: false,
    lanes: false,
    pins: false,
    leaves_files: false,
    multi_receive: false,
    caches_registrations: false,
    copies_address_table: false,
    devices_share_fabric: false,
};

const HARDWARE: Quirks = Quirks { is_hardware: true, ..PLAIN };

const SOCKETS: Quirks = Quirks { one_stream: true, uses_tcp: true, wait_object: true, ..PLAIN };

const UNKNOWN: Quirks = Quirks { only_by_name: Some("this conduit does not know it"), ..PLAIN };

/// Best first.
const KNOWN: &[Quirks] = &[
    Quirks {
        name: "cxi",
        offloads_rma: true,
        atomics: AtomicSupport::Hardware,
        lanes: true,
        multi_receive: true,
        devices_share_fabric: true,
        ..HARDWARE
    },
    Quirks { name: "psm2", leaves_files: true, ..HARDWARE },
    Quirks { name: "opx", leaves_files: true, copies_address_table: true, ..HARDWARE },
    Quirks {
        name: "efa",
        leaves_files: true,
        pins: true,
        lanes: true,
        caches_registrations: true,
        devices_share_fabric: true,
        ..HARDWARE
    },
    Quirks { name: "verbs;ofi_rxm", one_stream: true, wait_object: true, pins: true, ..HARDWARE },
    Quirks { name: "tcp", lanes: true, ..SOCKETS },
    // What `tcp` was called until it replaced `tcp;ofi_rxm` in libfabric 1.18.
    Quirks { name: "net", lanes: true, ..SOCKETS },
    Quirks { name: "tcp;ofi_rxm", ..SOCKETS },
    Quirks { name: "net;ofi_rxm", ..SOCKETS },
    Quirks { name: "sockets", multi_receive: true, peeks_at_headers: true, ..PLAIN },
    Quirks {
        name: "udp;ofi_rxd",
        since: Some((Version(2, 4), "it drops sends when its queue is full, and can hang")),
        atomics: AtomicSupport::Broken,
        ..PLAIN
    },
    Quirks { name: "psm3", leaves_files: true, only_by_name: Some("it also offers itself on plain Ethernet"), ..PLAIN },
    Quirks { name: "shm", leaves_files: true, only_by_name: Some("it reaches only this host"), ..PLAIN },
];

/// A provider's place in the order of choice, and its quirks.
pub(crate) fn look_up(name: &str) -> (usize, &'static Quirks) {
    KNOWN.iter().enumerate().find(|(_, known)| known.name == name).unwrap_or((KNOWN.len(), &UNKNOWN))
}
