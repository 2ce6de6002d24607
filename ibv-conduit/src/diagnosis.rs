//! Failures in the user's words.

use std::io;

use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::locked_memory_advice;

use crate::address::{AddressTable, partition_advice};
use crate::lanes::Shared;
use crate::ports::Port;
use crate::verbs::sys::*;

/// Adds the purpose, the port and the likely cause to the error of a verbs call.
pub(crate) trait ExplainFailure<T> {
    /// `rma_kind` completes "cannot ...".
    fn on(self, port: &Port, rma_kind: &str) -> Result<T>;
}

impl<T> ExplainFailure<T> for io::Result<T> {
    #[inline]
    fn on(self, port: &Port, rma_kind: &str) -> Result<T> {
        self.map_err(|why| failed_call(port, rma_kind, &why))
    }
}

#[cold]
fn failed_call(port: &Port, rma_kind: &str, why: &io::Error) -> Error {
    let text = format!("cannot {rma_kind} on {}: {why}", port.name);
    match (why.kind(), port.link_fault()) {
        (_, Some(fault)) => Error::failed(format!("{text}; {fault}")),
        (io::ErrorKind::OutOfMemory, _) => Error::unavailable(format!("{text}; {}", locked_memory_advice())),
        _ => Error::failed(text),
    }
}

pub(crate) fn describe_status(port: &Port, completion: &ibv_wc) -> String {
    let ibv_wc { status, vendor_err, .. } = *completion;
    format!("ibv_poll_cq: {} (status {status}, vendor code {vendor_err:#x})", port.device.library.explain(status))
}

#[cold]
pub(crate) fn failed_receive(port: &Port, completion: &ibv_wc) -> Error {
    let cause = port.link_fault().unwrap_or("a connection broke; look for another rank's message, and in dmesg");
    Error::peer_lost(format!("a receive on {} failed: {}; {cause}", port.name, describe_status(port, completion)))
}

/// `answered` says whether anything has ever completed on this connection.
#[cold]
pub(crate) fn failed_send(
    address_table: &AddressTable,
    peer: Rank,
    rail: usize,
    completion: &ibv_wc,
    answered: bool,
) -> Error {
    let port = &address_table.ports[rail];
    let text = |cause: &str| {
        format!(
            "sending to {} failed: {}; {cause}",
            address_table.describe(peer, rail),
            describe_status(port, completion)
        )
    };
    if let Some(fault) = port.link_fault() {
        return Error::failed(text(&format!("{fault} on this host; check its cable and its switch")));
    }
    match completion.status {
        IBV_WC_RETRY_EXC_ERR | IBV_WC_RESP_TIMEOUT_ERR | IBV_WC_WR_FLUSH_ERR if answered => Error::peer_lost(text(
            "the peer has ended or its link has failed; on a congested fabric, raise GASNET_QP_TIMEOUT",
        )),
        IBV_WC_RETRY_EXC_ERR | IBV_WC_RESP_TIMEOUT_ERR | IBV_WC_WR_FLUSH_ERR => {
            Error::peer_lost(text(&format!("the peer has ended, or {}", unreachable_advice(port))))
        }
        IBV_WC_REM_ACCESS_ERR => Error::failed(text("the remote range is not in a live segment, or is not mapped")),
        IBV_WC_REM_INV_REQ_ERR => Error::failed(text(
            "the peer refused it, as it does an atomic that is not aligned; on soft-RoCE, check the link for lost packets",
        )),
        IBV_WC_LOC_PROT_ERR => Error::failed(text("the local range is not mapped, or a get's is read-only")),
        _ => Error::failed(text("look for the driver's message in dmesg on both hosts")),
    }
}

/// Why a peer might never have answered.
pub(crate) fn unreachable_advice(port: &Port) -> String {
    let fabrics = "the two ports are on different fabrics (choose them with GASNET_IBV_PORTS)";
    match port.is_ethernet() {
        true => format!(
            "{fabrics}, or {} has no route to it (choose an address with GASNET_IBV_GID_INDEX), or UDP port 4791 is \
             blocked",
            port.gid.address.to_canonical()
        ),
        false => format!("{fabrics}, or the switches bar the partition. {}", partition_advice(port)),
    }
}

/// For a peer that does not answer a connection request.
pub(crate) fn timeout_error(Shared { address_table, config, .. }: &Shared, peer: Rank, rail: usize) -> Error {
    Error::peer_lost(format!(
        "no answer from {} in {} s (GASNET_IBV_CONNECT_TIMEOUT); it has ended, or {}",
        address_table.describe(peer, rail),
        config.connect_timeout.as_secs(),
        unreachable_advice(&address_table.ports[rail])
    ))
}
