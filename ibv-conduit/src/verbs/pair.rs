//! Queue pairs, from creation to the state in which they send.

use std::io;
use std::net::Ipv6Addr;
use std::sync::Arc;

use super::sys::*;
use super::{CompletionQueue, Device, Srq, VerbsPtr, status};

/// A queue pair's local port and partition.
#[derive(Clone, Copy)]
pub(crate) struct QpPort {
    pub port: u8,
    pub partition_index: u16,
}

/// Where a queue pair takes its receive buffers from.
#[derive(Clone, Copy)]
pub(crate) enum Receives<'a> {
    Shared(&'a Arc<Srq>),
    /// A queue of its own, of this capacity.
    Own(usize),
}

pub(crate) struct QpInitAttr<'a> {
    pub qp_port: QpPort,
    pub send_cq: &'a Arc<CompletionQueue>,
    pub recv_cq: &'a Arc<CompletionQueue>,
    pub receives: Receives<'a>,
    pub capacity: usize,
    pub inline: usize,
}

/// The path to a remote port.
#[derive(Clone, Copy)]
pub(crate) struct AhAttr {
    pub port: u8,
    pub lid: u16,
    pub service_level: u8,
    /// For a routed path: the remote GID, the index of the local one, and the traffic class.
    pub global: Option<(Ipv6Addr, u8, u8)>,
}

impl AhAttr {
    fn attributes(&self) -> ibv_ah_attr {
        let mut path =
            ibv_ah_attr { dlid: self.lid, sl: self.service_level, port_num: self.port, ..Default::default() };
        if let Some((gid, sgid_index, traffic_class)) = self.global {
            let dgid = ibv_gid { raw: gid.octets() };
            path.is_global = 1;
            path.grh = ibv_global_route { dgid, flow_label: 0, sgid_index, hop_limit: 255, traffic_class };
        }
        path
    }
}

/// The attributes of both ends of a reliable connection.
#[derive(Clone, Copy)]
pub(crate) struct QpAttr {
    pub mtu: ibv_mtu,
    pub read_depth: u8,
    pub timeout: u8,
    pub retries: u8,
    /// A receiver without a buffer has the sender wait, and try again for ever. This is the code for how long.
    pub min_rnr_timer: u8,
}

pub(crate) struct QueuePair {
    pub(super) device: Arc<Device>,
    pub(super) raw: VerbsPtr<ibv_qp>,
    /// The inline bytes that the driver granted. hfi1, qib and hns may grant fewer than were asked for, and succeed.
    pub inline: usize,
    _queues: ([Arc<CompletionQueue>; 2], Option<Arc<Srq>>),
}

const FOR_EVER: u8 = 7;

impl QueuePair {
    fn new(qp_type: ibv_qp_type, init_attr: &QpInitAttr<'_>) -> io::Result<Self> {
        let device = init_attr.send_cq.device.clone();
        let (max_send_wr, max_inline_data) = (init_attr.capacity as u32, init_attr.inline as u32);
        let (srq, max_recv_wr) = match init_attr.receives {
            Receives::Shared(srq) => (Some(srq.clone()), 0),
            Receives::Own(capacity) => (None, capacity as u32),
        };
        let mut wanted = ibv_qp_init_attr {
            send_cq: init_attr.send_cq.raw.raw(),
            recv_cq: init_attr.recv_cq.raw.raw(),
            srq: srq.as_ref().map_or(std::ptr::null_mut(), |srq| srq.raw.raw()),
            cap: ibv_qp_cap {
                max_send_wr,
                max_recv_wr,
                max_send_sge: 1,
                max_recv_sge: max_recv_wr.min(1),
                max_inline_data,
            },
            qp_type,
            ..Default::default()
        };
        // SAFETY: the queues are live, and the pair keeps them so.
        let raw =
            VerbsPtr::new("ibv_create_qp", unsafe { (device.library.create_qp)(device.domain.raw(), &mut wanted) })?;
        let inline = init_attr.inline.min(wanted.cap.max_inline_data as usize);
        Ok(Self { device, raw, inline, _queues: ([init_attr.send_cq.clone(), init_attr.recv_cq.clone()], srq) })
    }

    /// A reliable pair that awaits `connect`. `rights` are those of the peer.
    pub(crate) fn reliable(init_attr: &QpInitAttr<'_>, rights: ibv_access_flags) -> io::Result<Self> {
        let pair = Self::new(IBV_QPT_RC, init_attr)?;
        pair.place(
            init_attr.qp_port,
            IBV_QP_ACCESS_FLAGS,
            ibv_qp_attr { qp_access_flags: rights, ..Default::default() },
        )?;
        Ok(pair)
    }

    /// A pair that is ready for datagrams with this key.
    pub(crate) fn datagram(init_attr: &QpInitAttr<'_>, qkey: u32) -> io::Result<Self> {
        let pair = Self::new(IBV_QPT_UD, init_attr)?;
        pair.place(init_attr.qp_port, IBV_QP_QKEY, ibv_qp_attr { qkey, ..Default::default() })?;
        pair.enter(IBV_QPS_RTR, 0, ibv_qp_attr::default())?;
        pair.enter(IBV_QPS_RTS, IBV_QP_SQ_PSN, ibv_qp_attr::default())?;
        Ok(pair)
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: the field is written only at creation.
        unsafe { (*self.raw.raw()).qp_num }
    }

    /// The first packet sequence numbers are this end's, and then the other's.
    pub(crate) fn connect(
        &self,
        path: &AhAttr,
        remote_number: u32,
        [sq_psn, rq_psn]: [u32; 2],
        qp_attr: &QpAttr,
    ) -> io::Result<()> {
        let attributes = ibv_qp_attr {
            ah_attr: path.attributes(),
            path_mtu: qp_attr.mtu,
            dest_qp_num: remote_number,
            rq_psn,
            sq_psn,
            max_dest_rd_atomic: qp_attr.read_depth,
            max_rd_atomic: qp_attr.read_depth,
            min_rnr_timer: qp_attr.min_rnr_timer,
            rnr_retry: FOR_EVER,
            timeout: qp_attr.timeout,
            retry_cnt: qp_attr.retries,
            ..Default::default()
        };
        let route = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        self.enter(IBV_QPS_RTR, route | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER, attributes)?;
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.enter(IBV_QPS_RTS, retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC, attributes)
    }

    fn place(&self, qp_port: QpPort, mask: ibv_qp_attr_mask, rest: ibv_qp_attr) -> io::Result<()> {
        let attributes = ibv_qp_attr { port_num: qp_port.port, pkey_index: qp_port.partition_index, ..rest };
        self.enter(IBV_QPS_INIT, mask | IBV_QP_PORT | IBV_QP_PKEY_INDEX, attributes)
    }

    fn enter(&self, qp_state: ibv_qp_state, mask: ibv_qp_attr_mask, rest: ibv_qp_attr) -> io::Result<()> {
        let mut attributes = ibv_qp_attr { qp_state, ..rest };
        let call = match qp_state {
            IBV_QPS_INIT => "ibv_modify_qp to INIT",
            IBV_QPS_RTR => "ibv_modify_qp to RTR",
            _ => "ibv_modify_qp to RTS",
        };
        // SAFETY: the pair is live.
        status(call, unsafe { (self.device.library.modify_qp)(self.raw.raw(), &mut attributes, mask | IBV_QP_STATE) })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the pair is live, and this is its one release.
        unsafe { (self.device.library.destroy_qp)(self.raw.raw()) };
    }
}

/// The destination of datagrams. It must outlive their completions.
pub(crate) struct AddressHandle {
    device: Arc<Device>,
    pub(super) raw: VerbsPtr<ibv_ah>,
}

impl AddressHandle {
    pub(crate) fn new(device: &Arc<Device>, path: &AhAttr) -> io::Result<Self> {
        // SAFETY: the domain is live.
        let raw = VerbsPtr::new("ibv_create_ah", unsafe {
            (device.library.create_ah)(device.domain.raw(), &mut path.attributes())
        })?;
        Ok(Self { device: device.clone(), raw })
    }
}

impl Drop for AddressHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and this is its one release.
        unsafe { (self.device.library.destroy_ah)(self.raw.raw()) };
    }
}
