//! An open endpoint with its domain, completion queue and address vector.

use std::collections::HashMap;
use std::os::fd::RawFd;
use std::ptr::{NonNull, null_mut};

use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::HostNames;
use slab::Slab;

use super::addresses::PeerAddresses;
use super::{FiInfo, call, sys};

/// Providers fill a table of this many addresses at once, and add more as they are needed.
const EXPECTED_PEERS: usize = 256;

/// cxi answers so when the process has no service to use.
const NO_CXI_SERVICE: &str = "the process has no CXI service and VNI, which only the job's launcher grants; start it \
                              with srun or PALS's mpiexec, not over ssh, and on one node add srun's \
                              --network=single_node_vni";

#[derive(Clone, Copy)]
pub(crate) struct EndpointOptions {
    /// 0 leaves it to the provider.
    pub cq_size: usize,
    pub wait_object: bool,
    /// With less room than this, the provider gives a multi-receive buffer back.
    pub min_multi_receive: Option<usize>,
}

pub(crate) struct Endpoint {
    pub info: FiInfo,
    /// The provider and the device, for messages.
    pub title: String,
    pub host_names: HostNames,
    fabric: *mut sys::fid_fabric,
    pub(super) domain: *mut sys::fid_domain,
    pub(super) av: *mut sys::fid_av,
    pub(super) cq: *mut sys::fid_cq,
    pub(super) raw: *mut sys::fid_ep,
    pub(super) peers: Option<PeerAddresses>,
    wait_descriptor: Option<RawFd>,
    /// The slot in `keys`, by the handle of each live region.
    pub(super) regions: HashMap<usize, usize>,
    /// The key that we ask for is a slot here plus one. Keys are reused because some providers have few.
    pub(super) keys: Slab<()>,
}

impl Endpoint {
    pub(crate) fn open(info: FiInfo, host_names: HostNames, options: EndpointOptions) -> Result<Self> {
        let title = format!("{} provider {} on device {}", info.library.version(), info.provider(), info.device());
        let (fabric, domain, av, cq, raw, peers, regions, keys) = Default::default();
        let wait_descriptor = None;
        let mut endpoint =
            Self { info, title, host_names, fabric, domain, av, cq, raw, peers, wait_descriptor, regions, keys };
        endpoint.open_parts(options)?;
        Ok(endpoint)
    }

    fn open_parts(
        &mut self,
        EndpointOptions { cq_size, wait_object, min_multi_receive }: EndpointOptions,
    ) -> Result<()> {
        let (info, library, title) = (self.info.raw.as_ptr(), self.info.library, &self.title);
        let is_cxi = self.info.provider() == "cxi";
        let cure = |call: &str, code: i32| match (call, -code) {
            ("fi_domain", libc::ENOSYS) if is_cxi => NO_CXI_SERVICE,
            _ => "FI_LOG_LEVEL=warn says more, and gasnet-info lists other devices",
        };
        let step = |what: &str, call: &str, code: i32| match code {
            0 => Ok(()),
            _ => Err(Error::unavailable(format!(
                "{title} cannot {what}: {call}: {}; {}",
                library.explain(code as isize),
                cure(call, code)
            ))),
        };
        let (type_, count) = (self.info.domain().av_type, self.host_names.len().min(EXPECTED_PEERS));
        let mut av = sys::fi_av_attr { type_, count, ..Default::default() };
        let mut cq = sys::fi_cq_attr { size: cq_size, format: sys::FI_CQ_FORMAT_DATA, ..Default::default() };
        // SAFETY: each object is used only after the step that opened it has succeeded.
        unsafe {
            // Delivery-complete was asked for to learn that it exists. Only puts are to pay for it.
            (*(*info).tx_attr).op_flags = sys::FI_COMPLETION.into();
            step("open its fabric", "fi_fabric", (library.fabric)((*info).fabric_attr, &mut self.fabric, null_mut()))?;
            step(
                "open its domain",
                "fi_domain",
                call!(self.fabric, ops => domain(info, &mut self.domain, null_mut())),
            )?;
            step(
                "open an address vector",
                "fi_av_open",
                call!(self.domain, ops => av_open(&mut av, &mut self.av, null_mut())),
            )?;

            let mut waitable = sys::fi_cq_attr { wait_obj: sys::FI_WAIT_FD, ..cq };
            if wait_object && call!(self.domain, ops => cq_open(&mut waitable, &mut self.cq, null_mut())) == 0 {
                let mut descriptor: RawFd = -1;
                let code = call!(self.cq, fid.ops => control(sys::FI_GETWAIT as _, (&raw mut descriptor).cast()));
                self.wait_descriptor = (code == 0).then_some(descriptor);
            } else {
                step(
                    "open a completion queue",
                    "fi_cq_open",
                    call!(self.domain, ops => cq_open(&mut cq, &mut self.cq, null_mut())),
                )?;
            }

            step(
                "open an endpoint",
                "fi_endpoint",
                call!(self.domain, ops => endpoint(info, &mut self.raw, null_mut())),
            )?;
            if let Some(least) = &min_multi_receive {
                let (level, name) = (sys::FI_OPT_ENDPOINT as _, sys::FI_OPT_MIN_MULTI_RECV as _);
                let code =
                    call!(self.raw, ops => setopt(level, name, std::ptr::from_ref(least).cast(), size_of::<usize>()));
                step("size its multi-receive buffers", "fi_setopt", code)?;
            }
            step("bind its address vector", "fi_ep_bind", call!(self.raw, fid.ops => bind(self.av.cast(), 0)))?;
            let both_ways = u64::from(sys::FI_SEND | sys::FI_RECV);
            step(
                "bind its completion queue",
                "fi_ep_bind",
                call!(self.raw, fid.ops => bind(self.cq.cast(), both_ways)),
            )?;
            step(
                "enable its endpoint",
                "fi_enable",
                call!(self.raw, fid.ops => control(sys::FI_ENABLE as _, null_mut())),
            )
        }
    }

    /// `what` completes "cannot ...", and `call` is the name in libfabric's manual.
    pub(crate) fn failure(&self, what: &str, call: &str, code: isize) -> String {
        format!("{} cannot {what}: {call}: {}", self.title, self.info.library.explain(code))
    }

    /// Such as `rank 3 on node7`.
    pub(crate) fn name_peer(&self, peer: Rank) -> String {
        format!("rank {peer} on {}", &self.host_names[peer as usize])
    }

    /// Whether the provider has both 64-bit atomics of the contract.
    pub(crate) fn has_atomics(&self) -> bool {
        let mut count = 0;
        // SAFETY: only called on an endpoint that was opened with `FI_ATOMIC`; the calls only answer.
        unsafe {
            call!(self.raw, atomic => readwritevalid(sys::FI_UINT64, sys::FI_SUM, &mut count)) == 0
                && call!(self.raw, atomic => compwritevalid(sys::FI_UINT64, sys::FI_CSWAP, &mut count)) == 0
        }
    }

    pub(crate) fn wait_descriptor(&self) -> Option<RawFd> {
        self.wait_descriptor
    }

    /// Arms the wait descriptor. False means that the queue needs reading first.
    pub(crate) fn may_sleep(&mut self) -> bool {
        let mut cq = self.cq.cast();
        // SAFETY: the list holds our one open queue.
        unsafe { call!(self.fabric, ops => trywait(&mut cq, 1)) == 0 }
    }

    /// After this it may only be dropped.
    pub(crate) fn close(&mut self) {
        use std::mem::take;
        // SAFETY: each object is closed once, before those that it depends on.
        unsafe {
            // A region that is bound to the endpoint must go first, and one with posted receives must go after it.
            if !self.info.binds_regions_to_endpoints() {
                close(take(&mut self.raw));
            }
            for handle in take(&mut self.regions).into_keys() {
                close(std::ptr::with_exposed_provenance_mut::<sys::fid_mr>(handle));
            }
            close(take(&mut self.raw));
            close(take(&mut self.cq));
            close(take(&mut self.av));
            close(take(&mut self.domain));
            close(take(&mut self.fabric));
        }
    }
}

/// # Safety
/// The pointer is null, or an open libfabric object that is not used again.
pub(super) unsafe fn close<T>(object: *mut T) {
    if let Some(object) = NonNull::new(object.cast::<sys::fid>()) {
        // SAFETY: every object starts with its `fid`.
        unsafe { call!(object.as_ptr(), ops => close()) };
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.close();
    }
}
