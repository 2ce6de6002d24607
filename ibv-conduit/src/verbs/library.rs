//! Loading libibverbs.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use gasnet_base::system::loader::{Scope, text};
use gasnet_base::{Error, Result};

use super::sys::*;

macro_rules! functions {
    ($($field:ident = $name:literal $version:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub(crate) struct Library {
            $(pub(super) $field: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Library {
            fn resolve(scope: Scope) -> Result<Self, String> {
                // SAFETY: each symbol version fixes its function's signature.
                Ok(Self { $($field: unsafe { scope.versioned_function($name, $version) }?,)* })
            }
        }
    };
}

functions! {
    get_device_list = c"ibv_get_device_list" c"IBVERBS_1.1": fn(*mut c_int) -> *mut *mut ibv_device;
    free_device_list = c"ibv_free_device_list" c"IBVERBS_1.1": fn(*mut *mut ibv_device);
    fork_init = c"ibv_fork_init" c"IBVERBS_1.1": fn() -> c_int;
    open_device = c"ibv_open_device" c"IBVERBS_1.1": fn(*mut ibv_device) -> *mut ibv_context;
    close_device = c"ibv_close_device" c"IBVERBS_1.1": fn(*mut ibv_context) -> c_int;
    query_device = c"ibv_query_device" c"IBVERBS_1.1": fn(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    query_port = c"ibv_query_port" c"IBVERBS_1.1": fn(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    query_pkey = c"ibv_query_pkey" c"IBVERBS_1.1": fn(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    query_gid = c"_ibv_query_gid_ex" c"IBVERBS_1.11":
        fn(*mut ibv_context, u32, u32, *mut ibv_gid_entry, u32, usize) -> c_int;
    alloc_pd = c"ibv_alloc_pd" c"IBVERBS_1.1": fn(*mut ibv_context) -> *mut ibv_pd;
    dealloc_pd = c"ibv_dealloc_pd" c"IBVERBS_1.1": fn(*mut ibv_pd) -> c_int;
    reg_mr = c"ibv_reg_mr" c"IBVERBS_1.1": fn(*mut ibv_pd, *mut c_void, usize, c_uint) -> *mut ibv_mr;
    dereg_mr = c"ibv_dereg_mr" c"IBVERBS_1.1": fn(*mut ibv_mr) -> c_int;
    create_channel = c"ibv_create_comp_channel" c"IBVERBS_1.0": fn(*mut ibv_context) -> *mut ibv_comp_channel;
    destroy_channel = c"ibv_destroy_comp_channel" c"IBVERBS_1.0": fn(*mut ibv_comp_channel) -> c_int;
    create_cq = c"ibv_create_cq" c"IBVERBS_1.1":
        fn(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    resize_cq = c"ibv_resize_cq" c"IBVERBS_1.1": fn(*mut ibv_cq, c_int) -> c_int;
    destroy_cq = c"ibv_destroy_cq" c"IBVERBS_1.1": fn(*mut ibv_cq) -> c_int;
    get_cq_event = c"ibv_get_cq_event" c"IBVERBS_1.1":
        fn(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ack_cq_events = c"ibv_ack_cq_events" c"IBVERBS_1.1": fn(*mut ibv_cq, c_uint);
    create_srq = c"ibv_create_srq" c"IBVERBS_1.1": fn(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    destroy_srq = c"ibv_destroy_srq" c"IBVERBS_1.1": fn(*mut ibv_srq) -> c_int;
    create_qp = c"ibv_create_qp" c"IBVERBS_1.1": fn(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    modify_qp = c"ibv_modify_qp" c"IBVERBS_1.1": fn(*mut ibv_qp, *mut ibv_qp_attr, c_uint) -> c_int;
    destroy_qp = c"ibv_destroy_qp" c"IBVERBS_1.1": fn(*mut ibv_qp) -> c_int;
    create_ah = c"ibv_create_ah" c"IBVERBS_1.1": fn(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
    destroy_ah = c"ibv_destroy_ah" c"IBVERBS_1.1": fn(*mut ibv_ah) -> c_int;
    get_async_event = c"ibv_get_async_event" c"IBVERBS_1.1": fn(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ack_async_event = c"ibv_ack_async_event" c"IBVERBS_1.1": fn(*mut ibv_async_event);
    wc_status_str = c"ibv_wc_status_str" c"IBVERBS_1.1": fn(ibv_wc_status) -> *const c_char;
}

impl Library {
    pub(crate) const NAME: &CStr = c"libibverbs.so.1";

    /// The first call loads the library for good.
    pub(crate) fn context() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Library>> = OnceLock::new();
        LOADED.get_or_init(Self::open).as_ref().map_err(Error::clone)
    }

    fn open() -> Result<Self> {
        let failure = |call, why, cure| Error::unavailable(format!("cannot load libibverbs: {call}: {why}; {cure}"));
        let scope = Scope::load(Self::NAME, libc::RTLD_LOCAL)
            .map_err(|why| failure("dlopen", why, "install libibverbs, or add its directory to LD_LIBRARY_PATH"))?;
        let library = Self::resolve(scope).map_err(|why| failure("dlvsym", why, "install rdma-core 32 or later"))?;
        // SAFETY: the symbol version fixes the function's signature, and neither call takes an argument.
        unsafe {
            // A fork may take pinned pages from the parent, unless the kernel says otherwise, as it does from Linux 5.13.
            // The call fails only if the client has registered memory already, and has then chosen for itself.
            let fork_status: Option<extern "C" fn() -> ibv_fork_status> =
                scope.versioned_function(c"ibv_is_fork_initialized", c"IBVERBS_1.13").ok();
            if fork_status.is_none_or(|status| status() == IBV_FORK_DISABLED) {
                (library.fork_init)();
            }
        }
        Ok(library)
    }

    /// The library's words for the status of a completion.
    pub(crate) fn explain(&self, status: ibv_wc_status) -> String {
        // SAFETY: it returns a static string for any number.
        unsafe { text((self.wc_status_str)(status)) }
    }
}
