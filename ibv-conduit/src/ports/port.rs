//! One port that could carry the job, with its address and partition.

use std::sync::Arc;

use crate::settings::Partition;
use crate::verbs::sys::*;
use crate::verbs::{Device, DeviceCaps, Gid, QpPort};

/// Marks full membership of a partition. Two limited members cannot talk to each other.
pub(crate) const FULL_MEMBER: u16 = 0x8000;

/// What the user asks of every port.
#[derive(Clone, Copy)]
pub(crate) struct PortOptions {
    pub partition: Option<Partition>,
    pub gid_index: Option<u8>,
    pub relaxed_ordering: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Port {
    pub name: String,
    pub device: Arc<Device>,
    pub caps: DeviceCaps,
    pub attributes: ibv_port_attr,
    pub qp_port: QpPort,
    pub gid: Gid,
    pub partition_keys: Vec<u16>,
}

impl Port {
    /// Fails with the reason why the port cannot be used.
    pub(crate) fn examine(
        device: &Arc<Device>,
        caps: DeviceCaps,
        number: u8,
        options: PortOptions,
    ) -> Result<Self, String> {
        let attributes = device.port(number).map_err(|why| format!("it cannot be queried: {why}"))?;
        if let Some(fault) = fault(&attributes) {
            return Err(fault.into());
        }
        let partition_keys = device.partition_keys(number).map_err(|why| format!("it has no partitions: {why}"))?;
        let partition_index = match options.partition {
            None => partition_keys.iter().position(|key| key & !FULL_MEMBER != 0).ok_or("it is in no partition")?,
            Some(Partition(wanted)) => {
                let find = |key| partition_keys.iter().position(|&offered| offered == key);
                find(wanted | FULL_MEMBER).or(find(wanted)).ok_or_else(|| {
                    format!("GASNET_IBV_PKEY={wanted:#06x} is not among its keys: {}", describe_keys(&partition_keys))
                })?
            }
        };
        let table =
            || (0..=u8::MAX).take(attributes.gid_tbl_len as usize).filter_map(|index| device.gid(number, index));
        let gid = match options.gid_index {
            Some(index) => device.gid(number, index).ok_or_else(|| {
                let offered: Vec<_> = table().map(describe_gid).collect();
                format!("GASNET_IBV_GID_INDEX={index} is not among its addresses: {}", offered.join(", "))
            })?,
            None if is_ethernet(&attributes) => table().min_by_key(preference).ok_or("it has no IP address")?,
            None => table().next().ok_or("it has no GID")?,
        };
        let qp_port = QpPort { port: number, partition_index: partition_index as u16 };
        let name = format!("{}:{number}", device.name);
        Ok(Self { name, device: device.clone(), caps, attributes, qp_port, gid, partition_keys })
    }

    pub(crate) fn is_ethernet(&self) -> bool {
        is_ethernet(&self.attributes)
    }

    pub(crate) fn partition_key(&self) -> u16 {
        self.partition_keys[usize::from(self.qp_port.partition_index)]
    }

    pub(crate) fn has_atomics(&self) -> bool {
        self.caps.limits.atomic_cap != IBV_ATOMIC_NONE
    }

    pub(crate) fn mtu_bytes(&self) -> u32 {
        128 << self.attributes.active_mtu
    }

    /// What is wrong with the link at this moment.
    pub(crate) fn link_fault(&self) -> Option<&'static str> {
        self.device.port(self.qp_port.port).map_or(Some("the adapter no longer answers"), |now| fault(&now))
    }

    pub(crate) fn details(&self) -> Vec<(&'static str, String)> {
        let odp = match self.caps.odp.general_caps as u32 {
            bits if bits & IBV_ODP_SUPPORT_IMPLICIT != 0 => "implicit",
            bits if bits & IBV_ODP_SUPPORT != 0 => "explicit",
            _ => "none",
        };
        vec![
            (
                "link",
                if self.is_ethernet() { "Ethernet".into() } else { format!("InfiniBand, LID {}", self.attributes.lid) },
            ),
            ("GID", describe_gid(self.gid)),
            ("MTU", self.mtu_bytes().to_string()),
            ("partition keys", describe_keys(&self.partition_keys)),
            ("atomics", if self.has_atomics() { "yes" } else { "no" }.into()),
            ("on-demand paging", odp.into()),
            ("queue pairs", self.caps.limits.max_qp.to_string()),
            ("shared receive queues", self.caps.limits.max_srq.to_string()),
            ("ordering", if self.device.relaxed_ordering { "relaxed" } else { "strict" }.into()),
        ]
    }
}

pub(crate) fn min_over_ports<T: Ord>(ports: &[Port], of: impl Fn(&Port) -> T) -> T {
    ports.iter().map(of).min().expect("a rank has a port")
}

fn is_ethernet(attributes: &ibv_port_attr) -> bool {
    u32::from(attributes.link_layer) == IBV_LINK_LAYER_ETHERNET
}

fn fault(attributes: &ibv_port_attr) -> Option<&'static str> {
    match attributes.state {
        IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER => None,
        IBV_PORT_INIT | IBV_PORT_ARMED => Some("the link is up, but no subnet manager has made the port active"),
        _ => Some("the port is down"),
    }
}

/// Less is better: version 2 can be routed, and a link-local address reaches the fewest peers.
fn preference(gid: &Gid) -> impl Ord + use<> {
    let version_4 = gid.address.to_ipv4_mapped();
    let link_local = version_4.map_or(gid.address.is_unicast_link_local(), |address| address.is_link_local());
    (gid.kind != IBV_GID_TYPE_ROCE_V2, link_local, version_4.is_none())
}

fn describe_gid(gid: Gid) -> String {
    let kind = match gid.kind {
        IBV_GID_TYPE_ROCE_V1 => ", RoCE v1",
        IBV_GID_TYPE_ROCE_V2 => ", RoCE v2",
        _ => "",
    };
    format!("{} (index {}{kind})", gid.address.to_canonical(), gid.index)
}

pub(crate) fn describe_keys(table: &[u16]) -> String {
    let describe =
        |key: &u16| format!("{key:#06x} ({} member)", if key & FULL_MEMBER == 0 { "limited" } else { "full" });
    table.iter().filter(|&key| key & !FULL_MEMBER != 0).map(describe).collect::<Vec<_>>().join(", ")
}
