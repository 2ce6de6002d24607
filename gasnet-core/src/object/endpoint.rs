//! Endpoints and their handler tables.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::fmt;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock};

use super::{Segment, Team};
use crate::am::MAX_ARGUMENTS;
use crate::conduit::SharedMemory;
use crate::system::memory::boxed_array;
use crate::{Error, Job, Result};

/// `GASNET_MAXEPS`.
pub const MAX_ENDPOINTS: usize = 33;
/// `GEX_AM_INDEX_BASE`.
const FIRST_HANDLER: u8 = 128;

/// `gex_AM_Entry_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct HandlerEntry {
    /// 0 asks for the highest free index.
    pub index: u8,
    pub function: Option<unsafe extern "C" fn()>,
    pub flags: u32,
    pub argument_count: c_uint,
    pub client_data: *const c_void,
    pub name: *const c_char,
}

// SAFETY: the pointers are only read, or handed back to the client.
unsafe impl Send for HandlerEntry {}
// SAFETY: as for `Send`.
unsafe impl Sync for HandlerEntry {}

impl HandlerEntry {
    /// The `argument_count` of a GASNet-1 handler, whose table does not say.
    pub const UNKNOWN_COUNT: c_uint = 255;
}

impl fmt::Display for HandlerEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "handler {}", self.index)?;
        // SAFETY: whoever registered the entry promised that a name lasts.
        let name = (!self.name.is_null()).then(|| unsafe { CStr::from_ptr(self.name) });
        name.map_or(Ok(()), |name| write!(f, " ({})", name.to_string_lossy()))
    }
}

pub struct Endpoint {
    pub index: u8,
    pub flags: u32,
    pub client_data: AtomicPtr<()>,
    segment: AtomicPtr<Segment>,
    handlers: Box<[OnceLock<HandlerEntry>; 256]>,
    registering: Mutex<()>,
    /// The TM pair with each remote index, made on first use so that equal pairs are one object.
    pub(super) pairs: [OnceLock<&'static Team>; MAX_ENDPOINTS],
}

impl Endpoint {
    fn new(index: usize, flags: u32) -> &'static Self {
        Box::leak(Box::new(Self {
            index: index as u8,
            flags,
            client_data: AtomicPtr::default(),
            segment: AtomicPtr::default(),
            handlers: boxed_array(),
            registering: Mutex::default(),
            pairs: [const { OnceLock::new() }; MAX_ENDPOINTS],
        }))
    }

    #[inline]
    pub fn segment(&self) -> Option<&'static Segment> {
        // SAFETY: `set_segment` stores only static references.
        unsafe { self.segment.load(Acquire).as_ref() }
    }

    pub(super) fn set_segment(&self, segment: Option<&'static Segment>) {
        self.segment.store(segment.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Release);
    }

    #[inline]
    pub fn handler(&self, index: u8) -> Option<&HandlerEntry> {
        self.handlers[index as usize].get()
    }

    /// Registers the whole table or none of it, and writes back the indices that it chose.
    ///
    /// # Safety
    /// Each function has the signature of the messages that will be sent to it, and each name lasts.
    pub unsafe fn register(&self, table: &mut [HandlerEntry]) -> Result<()> {
        let _alone = self.registering.lock().unwrap();
        let mut taken = self.handlers.iter().map(|entry| entry.get().is_some()).collect::<Vec<_>>();
        for (position, entry) in table.iter().enumerate() {
            let (index, count) = (entry.index, entry.argument_count);
            let fault = if entry.function.is_none() {
                "has no function".into()
            } else if count as usize > MAX_ARGUMENTS && count != HandlerEntry::UNKNOWN_COUNT {
                format!("takes {count} arguments, but the most is {MAX_ARGUMENTS}")
            } else if (1..FIRST_HANDLER).contains(&index) {
                format!("has index {index}; use {FIRST_HANDLER} to 255, or 0 for any")
            } else if index != 0 && std::mem::replace(&mut taken[index as usize], true) {
                format!("has index {index}, which is taken; use another, or 0 for any")
            } else {
                continue;
            };
            return Err(Error::setting(format!("entry {position} of the handler table {fault}")));
        }
        let mut free: Vec<u8> = (FIRST_HANDLER..=u8::MAX).filter(|&index| !taken[index as usize]).collect();
        let wanted = table.iter().filter(|entry| entry.index == 0).count();
        if wanted > free.len() {
            let text = format!("{wanted} handlers need an index, but only {} are free; register fewer", free.len());
            return Err(Error::unavailable(text));
        }
        for entry in table {
            if entry.index == 0 {
                entry.index = free.pop().expect("counted above");
            }
            let _ = self.handlers[entry.index as usize].set(*entry);
        }
        Ok(())
    }
}

pub struct Endpoints {
    all: [OnceLock<&'static Endpoint>; MAX_ENDPOINTS],
    count: std::sync::atomic::AtomicUsize,
}

impl Endpoints {
    pub fn new() -> Self {
        let endpoints = Self { all: [const { OnceLock::new() }; MAX_ENDPOINTS], count: 0.into() };
        endpoints.add(0);
        endpoints
    }

    fn add(&self, flags: u32) -> Option<&'static Endpoint> {
        let index = self.count.fetch_add(1, Relaxed);
        Some(self.all.get(index)?.get_or_init(|| Endpoint::new(index, flags)))
    }

    #[inline]
    pub fn get(&self, index: u8) -> Option<&'static Endpoint> {
        self.all.get(index as usize)?.get().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static Endpoint> {
        self.all.iter().take(self.count.load(Relaxed)).filter_map(|endpoint| endpoint.get().copied())
    }
}

impl<S: SharedMemory> Job<S> {
    /// Every endpoint has every capability.
    pub fn create_endpoint(&self, flags: u32) -> Result<&'static Endpoint> {
        let full = || Error::unavailable(format!("this rank has all {MAX_ENDPOINTS} endpoints (GASNET_MAXEPS)"));
        self.endpoints.add(flags).ok_or_else(full)
    }
}
