//! Adapters, and what they say about themselves.

use std::io;
use std::mem::offset_of;
use std::net::Ipv6Addr;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::ptr::null;
use std::sync::Arc;

use gasnet_base::system::loader::text;
use gasnet_core::conduit::{Mapping, call_error};

use super::sys::*;
use super::{Library, MemoryRegion, VerbsPtr, status};

/// An entry of the library's list, valid while [`Library::with_devices`] runs.
pub(crate) struct ListedDevice<'list> {
    library: &'static Library,
    raw: &'list ibv_device,
}

impl Library {
    /// Visits the adapters in the order of their names, which unlike the library's is the same on like hosts.
    pub(crate) fn with_devices<T>(&'static self, visit: impl FnOnce(&[ListedDevice<'_>]) -> T) -> io::Result<T> {
        let mut count = 0;
        // SAFETY: the list holds `count` devices until it is freed, and opened ones outlive it.
        unsafe {
            let list = VerbsPtr::new("ibv_get_device_list", (self.get_device_list)(&mut count))?;
            let entry = |index| ListedDevice { library: self, raw: &**list.raw().add(index) };
            let mut devices: Vec<_> = (0..count as usize).map(entry).collect();
            devices.sort_by_key(|device| (device.name().len(), device.name()));
            let outcome = visit(&devices);
            (self.free_device_list)(list.raw());
            Ok(outcome)
        }
    }
}

impl ListedDevice<'_> {
    pub(crate) fn name(&self) -> String {
        // SAFETY: the field holds a C string.
        unsafe { text(self.raw.name.as_ptr()) }
    }

    /// The PCI device's folder in sysfs.
    pub(crate) fn folder(&self) -> PathBuf {
        // SAFETY: the field holds a C string.
        PathBuf::from(unsafe { text(self.raw.ibdev_path.as_ptr()) }).join("device")
    }

    /// True of InfiniBand and RoCE, and false of iWARP, EFA and usNIC.
    pub(crate) fn has_infiniband_transport(&self) -> bool {
        self.raw.transport_type == IBV_TRANSPORT_IB
    }

    /// Without a choice of `relaxed_ordering`, it is used only if the adapter registers nothing else.
    pub(crate) fn open(&self, relaxed_ordering: Option<bool>) -> io::Result<Arc<Device>> {
        let device = self.open_with(relaxed_ordering == Some(true))?;
        if relaxed_ordering.is_some() || device.can_register() {
            return Ok(device);
        }
        Ok(Some(self.open_with(true)?).filter(Device::can_register).unwrap_or(device))
    }

    fn open_with(&self, relaxed_ordering: bool) -> io::Result<Arc<Device>> {
        let library = self.library;
        // SAFETY: the device is in a live list, and the context is closed once, here or by `drop`.
        let device = unsafe {
            let context =
                VerbsPtr::new("ibv_open_device", (library.open_device)(std::ptr::from_ref(self.raw).cast_mut()))?;
            let domain = VerbsPtr::new("ibv_alloc_pd", (library.alloc_pd)(context.raw())).inspect_err(|_| {
                (library.close_device)(context.raw());
            })?;
            Device { library, name: self.name(), relaxed_ordering, context, domain }
        };
        rustix::io::ioctl_fionbio(device.async_descriptor(), true).map_err(|why| call_error("ioctl(FIONBIO)", why))?;
        Ok(Arc::new(device))
    }
}

/// An open adapter with one protection domain.
pub(crate) struct Device {
    pub library: &'static Library,
    pub name: String,
    /// Whether its regions let writes reach memory in any order.
    pub relaxed_ordering: bool,
    pub(super) context: VerbsPtr<ibv_context>,
    pub(super) domain: VerbsPtr<ibv_pd>,
}

#[derive(Clone, Copy)]
pub(crate) struct DeviceCaps {
    pub limits: ibv_device_attr,
    pub odp: ibv_odp_caps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gid {
    pub index: u8,
    pub address: Ipv6Addr,
    pub kind: ibv_gid_type,
}

pub(crate) struct AsyncEvent {
    pub kind: ibv_event_type,
    /// Valid only for the events of a port.
    pub port: u8,
}

impl Device {
    fn can_register(self: &Arc<Self>) -> bool {
        let rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
        Mapping::new(1).is_ok_and(|page| MemoryRegion::new(self, page.start(), page.size(), rights).is_ok())
    }

    /// Readable while there is an asynchronous event.
    pub(crate) fn async_descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open while the context is.
        unsafe { BorrowedFd::borrow_raw((*self.context.raw()).async_fd) }
    }

    /// Never waits.
    pub(crate) fn next_async_event(&self) -> Option<AsyncEvent> {
        let mut event = ibv_async_event::default();
        // SAFETY: the context is live, and any bytes are a valid number.
        unsafe {
            ((self.library.get_async_event)(self.context.raw(), &mut event) == 0).then(|| {
                (self.library.ack_async_event)(&mut event);
                AsyncEvent { kind: event.event_type, port: event.element.port_num as u8 }
            })
        }
    }

    pub(crate) fn caps(&self) -> io::Result<DeviceCaps> {
        let mut all = ibv_device_attr_ex::default();
        // SAFETY: both calls fill at most the structure that they are given.
        unsafe {
            let query = self.extended_query();
            if query.is_none_or(|query| query(self.context.raw(), null(), &mut all, size_of_val(&all)) != 0) {
                all = ibv_device_attr_ex::default();
                status("ibv_query_device", (self.library.query_device)(self.context.raw(), &mut all.orig_attr))?;
            }
        }
        Ok(DeviceCaps { limits: all.orig_attr, odp: all.odp_caps })
    }

    /// The table of newer calls lies before the context, and grows downwards.
    fn extended_query(&self) -> ExtendedQuery {
        let context = self.context.raw();
        // SAFETY: the all-ones mark says that the table is there, and its size says how far it reaches.
        unsafe {
            if (*context).abi_compat.addr() != usize::MAX {
                return None;
            }
            let table = context.wrapping_byte_sub(offset_of!(verbs_context, context)).cast::<verbs_context>();
            let needed = size_of::<verbs_context>() - offset_of!(verbs_context, query_device_ex);
            if (*table).sz < needed { None } else { (*table).query_device_ex }
        }
    }

    pub(crate) fn port(&self, number: u8) -> io::Result<ibv_port_attr> {
        let mut port = ibv_port_attr::default();
        // SAFETY: the call fills the start of the structure.
        status("ibv_query_port", unsafe { (self.library.query_port)(self.context.raw(), number, &mut port) })
            .map(|()| port)
    }

    /// The whole table, with its empty entries. The top bit of a key says full membership.
    pub(crate) fn partition_keys(&self, port: u8) -> io::Result<Vec<u16>> {
        let entry = |index: u16| {
            let mut key = 0;
            // SAFETY: the call writes one key.
            status("ibv_query_pkey", unsafe {
                (self.library.query_pkey)(self.context.raw(), port, index.into(), &mut key)
            })
            .map(|()| u16::from_be(key))
        };
        (0..self.port(port)?.pkey_tbl_len).map(entry).collect()
    }

    /// `None` for an empty entry.
    pub(crate) fn gid(&self, port: u8, index: u8) -> Option<Gid> {
        let mut entry = ibv_gid_entry::default();
        let (context, size) = (self.context.raw(), size_of_val(&entry));
        // SAFETY: the call fills the entry, and any bytes are a valid address.
        let address = unsafe {
            status(
                "ibv_query_gid_ex",
                (self.library.query_gid)(context, port.into(), index.into(), &mut entry, 0, size),
            )
            .ok()?;
            Ipv6Addr::from(entry.gid.raw)
        };
        (!address.is_unspecified()).then_some(Gid { index, address, kind: entry.gid_type })
    }

    #[inline]
    pub(super) fn operations(&self) -> &ibv_context_ops {
        // SAFETY: the table is written only while the device is opened.
        unsafe { &(*self.context.raw()).ops }
    }
}

type ExtendedQuery = Option<
    unsafe extern "C" fn(*mut ibv_context, *const ibv_query_device_ex_input, *mut ibv_device_attr_ex, usize) -> i32,
>;

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every object made from the device keeps it alive, so none is left.
        unsafe {
            (self.library.dealloc_pd)(self.domain.raw());
            (self.library.close_device)(self.context.raw());
        }
    }
}
