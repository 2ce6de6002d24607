//! Asking libfabric for its providers and devices.

use std::ffi::CString;
use std::path::PathBuf;
use std::ptr::{NonNull, null, null_mut};

use gasnet_base::system::loader::text;

use super::{Library, sys};

/// What we ask of a provider. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Requirements {
    Device,
    ReliableEndpoint,
    MessagesAndRma,
    DeliveryComplete,
    Everything,
}

/// What we ask of a chosen provider besides, and can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extra {
    Atomics,
    /// A message follows an earlier put.
    Ordered,
    MultiReceive,
    /// Peers may be on this host or on others. Unless told so, opx sends to this host through the adapter.
    LocalAndRemote,
    /// efa takes `FI_MR_LOCAL` if it is offered, and then turns its registration cache off.
    NoLocalKeys,
    /// cxi pages on demand only if `FI_MR_ALLOCATED` is not offered.
    UnmappedRegions,
}

/// Every registration mode that we can follow.
const REGISTRATION_MODES: u32 =
    sys::FI_MR_LOCAL | sys::FI_MR_VIRT_ADDR | sys::FI_MR_ALLOCATED | sys::FI_MR_PROV_KEY | sys::FI_MR_ENDPOINT;

/// One result of `fi_getinfo`: a provider on a device, with its limits and modes.
pub(crate) struct FiInfo {
    pub(super) library: &'static Library,
    pub(super) raw: NonNull<sys::fi_info>,
}

impl FiInfo {
    /// The providers built in, whether or not they can run here.
    pub(crate) fn providers(library: &'static Library) -> Vec<String> {
        let mut names: Vec<_> =
            Self::query(library, sys::FI_PROV_ATTR_ONLY, null()).iter().map(Self::provider).collect();
        names.dedup();
        names
    }

    /// The results for one provider, or for all.
    pub(crate) fn find(
        library: &'static Library,
        provider: Option<&str>,
        needs: Requirements,
        extras: &[Extra],
    ) -> Vec<Self> {
        let hints = Self::copy(library, null());
        // SAFETY: a fresh `fi_info` has all its attribute blocks, and frees the name with `free`.
        unsafe {
            let info = &mut *hints.raw.as_ptr();
            let (domain, transmit) = (&mut *info.domain_attr, &mut *info.tx_attr);
            if let Some(name) = provider.and_then(|name| CString::new(name).ok()) {
                (*info.fabric_attr).prov_name = libc::strdup(name.as_ptr());
            }
            info.mode = !0;
            domain.mr_mode = !3;
            if needs >= Requirements::ReliableEndpoint {
                (*info.ep_attr).type_ = sys::FI_EP_RDM;
            }
            if needs >= Requirements::MessagesAndRma {
                info.caps = u64::from(sys::FI_MSG | sys::FI_RMA);
            }
            if needs >= Requirements::DeliveryComplete {
                transmit.op_flags = sys::FI_DELIVERY_COMPLETE.into();
            }
            if needs >= Requirements::Everything {
                info.mode = sys::FI_CONTEXT | sys::FI_CONTEXT2 | sys::FI_ASYNC_IOV | sys::FI_RX_CQ_DATA;
                domain.mr_mode = REGISTRATION_MODES as _;
                // One lock covers all our calls, so the provider needs none, and no thread of its own.
                domain.threading = sys::FI_THREAD_DOMAIN;
                domain.data_progress = sys::FI_PROGRESS_MANUAL;
                domain.resource_mgmt = sys::FI_RM_ENABLED;
            }
            for extra in extras {
                match extra {
                    Extra::Atomics => info.caps |= u64::from(sys::FI_ATOMIC),
                    Extra::Ordered => {
                        transmit.msg_order = sys::FI_ORDER_SAW.into();
                        (*info.rx_attr).msg_order = sys::FI_ORDER_SAW.into();
                    }
                    Extra::MultiReceive => info.caps |= u64::from(sys::FI_MULTI_RECV),
                    Extra::LocalAndRemote => info.caps |= sys::FI_LOCAL_COMM | sys::FI_REMOTE_COMM,
                    Extra::NoLocalKeys => domain.mr_mode &= !sys::FI_MR_LOCAL as i32,
                    Extra::UnmappedRegions => domain.mr_mode &= !sys::FI_MR_ALLOCATED as i32,
                }
            }
        }
        Self::query(library, 0, hints.raw.as_ptr())
    }

    fn query(library: &'static Library, flags: u64, hints: *const sys::fi_info) -> Vec<Self> {
        let mut first = null_mut();
        // SAFETY: the hints are null or valid. The list is ours to read and free, and stays null on failure.
        unsafe {
            (library.getinfo)(library.api(), null(), null(), flags, hints, &mut first);
            let list = std::iter::successors(first.as_ref(), |info| info.next.as_ref());
            let infos = list.map(|info| Self::copy(library, info)).collect();
            (library.freeinfo)(first);
            infos
        }
    }

    fn copy(library: &'static Library, original: *const sys::fi_info) -> Self {
        // SAFETY: the original is null, which asks for a blank, or comes from the library.
        Self { library, raw: NonNull::new(unsafe { (library.dupinfo)(original) }).expect("fi_dupinfo: out of memory") }
    }

    fn attributes<T>(&self, pick: impl Fn(&sys::fi_info) -> *mut T) -> &T {
        // SAFETY: the `fi_info` is ours, and the library fills in every block that we pick.
        unsafe { &*pick(self.raw.as_ref()) }
    }

    pub(super) fn domain(&self) -> &sys::fi_domain_attr {
        self.attributes(|info| info.domain_attr)
    }

    fn has_mode(&self, bit: u32) -> bool {
        // opx can be built to answer with `FI_MR_BASIC`, which stands for three modes.
        const BASIC: u32 = 1;
        let modes = match self.domain().mr_mode as u32 {
            BASIC => sys::FI_MR_VIRT_ADDR | sys::FI_MR_ALLOCATED | sys::FI_MR_PROV_KEY,
            modes => modes,
        };
        modes & bit != 0
    }

    pub(crate) fn provider(&self) -> String {
        // SAFETY: the library's names are null or C strings.
        unsafe { text(self.attributes(|info| info.fabric_attr).prov_name) }
    }

    pub(crate) fn fabric(&self) -> String {
        // SAFETY: as in `provider`.
        unsafe { text(self.attributes(|info| info.fabric_attr).name) }
    }

    pub(crate) fn device(&self) -> String {
        // SAFETY: as in `provider`.
        unsafe { text(self.domain().name) }
    }

    fn nic(&self) -> Option<&sys::fid_nic> {
        // SAFETY: the `fi_info` is ours, and its `nic` is null or its own.
        unsafe { self.raw.as_ref().nic.as_ref() }
    }

    /// The device's folder in sysfs, if the provider says where it is.
    pub(crate) fn pci_folder(&self) -> Option<PathBuf> {
        // SAFETY: the attributes are null or the NIC's own, and the union has one member.
        let sys::fi_pci_attr { domain_id, bus_id, device_id, function_id } =
            unsafe { self.nic()?.bus_attr.as_ref().filter(|bus| bus.bus_type == sys::FI_BUS_PCI)?.attr.pci };
        Some(format!("/sys/bus/pci/devices/{domain_id:04x}:{bus_id:02x}:{device_id:02x}.{function_id:x}").into())
    }

    pub(crate) fn is_link_down(&self) -> bool {
        // SAFETY: the attributes are null or the NIC's own.
        self.nic().and_then(|nic| unsafe { nic.link_attr.as_ref() }).is_some_and(|link| link.state == sys::FI_LINK_DOWN)
    }

    /// What must be equal, besides the provider, for two endpoints to talk.
    pub(crate) fn protocol(&self) -> String {
        let endpoint = self.attributes(|info| info.ep_attr);
        // SAFETY: the `fi_info` is ours.
        let format = unsafe { self.raw.as_ref() }.addr_format;
        format!("protocol {}.{}, address format {format}", endpoint.protocol, endpoint.protocol_version)
    }

    pub(crate) fn max_message(&self) -> usize {
        self.attributes(|info| info.ep_attr).max_msg_size
    }

    pub(crate) fn inject_size(&self) -> usize {
        self.attributes(|info| info.tx_attr).inject_size
    }

    pub(crate) fn transmit_depth(&self) -> usize {
        self.attributes(|info| info.tx_attr).size
    }

    pub(crate) fn receive_depth(&self) -> usize {
        self.attributes(|info| info.rx_attr).size
    }

    pub(crate) fn key_size(&self) -> usize {
        self.domain().mr_key_size
    }

    pub(crate) fn needs_local_registration(&self) -> bool {
        self.has_mode(sys::FI_MR_LOCAL)
    }

    /// Whether peers name memory by its address, and not by its offset in the region.
    pub(crate) fn uses_virtual_addresses(&self) -> bool {
        self.has_mode(sys::FI_MR_VIRT_ADDR)
    }

    pub(crate) fn registers_only_mapped_memory(&self) -> bool {
        self.has_mode(sys::FI_MR_ALLOCATED)
    }

    pub(crate) fn binds_regions_to_endpoints(&self) -> bool {
        self.has_mode(sys::FI_MR_ENDPOINT)
    }

    pub(crate) fn registration_modes(&self) -> String {
        let names = [
            (sys::FI_MR_LOCAL, "local"),
            (sys::FI_MR_VIRT_ADDR, "virtual addresses"),
            (sys::FI_MR_ALLOCATED, "allocated"),
            (sys::FI_MR_PROV_KEY, "provider keys"),
            (sys::FI_MR_ENDPOINT, "endpoint"),
        ];
        let modes: Vec<_> = names.iter().filter(|(bit, _)| self.has_mode(*bit)).map(|(_, name)| *name).collect();
        if modes.is_empty() { "none".into() } else { modes.join(", ") }
    }
}

impl Clone for FiInfo {
    fn clone(&self) -> Self {
        Self::copy(self.library, self.raw.as_ptr())
    }
}

impl Drop for FiInfo {
    fn drop(&mut self) {
        // SAFETY: `copy` made it, and nothing else frees it.
        unsafe { (self.library.freeinfo)(self.raw.as_ptr()) }
    }
}
