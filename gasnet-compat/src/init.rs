//! The start and the end of the job.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;

use gasnet_base::exit::OrFatal;
use gasnet_base::settings::Value;
use gasnet_base::settings::general::{ConduitName, MAX_SEGSIZE, SegmentCap};
use gasnet_base::{Result, exit, fatal, system};
use gasnet_core::memory::SegmentMode;
use gasnet_core::progress::ApiNames;
use gasnet_rs::JobOptions;

use crate::codes::{ERR_NOT_INIT, OK, code, require};
use crate::convert::{Flags, Out, client_data, queries};
use crate::endpoints::CEndpoint;
use crate::teams::CTeam;
use crate::{arithmetic, progress, state};

/// `GASNETRS_ABI`.
const ABI: c_uint = 1;

static NAMES: ApiNames = ApiNames {
    register_handlers: "gex_EP_RegisterHandlers",
    create_segment: "gex_Segment_Create",
    destroy_team: "gex_TM_Destroy",
    page_size: "GASNET_PAGESIZE",
    choose_network: "set GASNET_CONDUIT=ofi or GASNET_CONDUIT=ibv",
    data_types: gasnet_tools::names::TYPES,
    operators: arithmetic::OPERATOR_NAMES,
};

/// What a `gex_Client_t` points to.
pub struct CClient {
    name: CString,
    pub flags: Flags,
    client_data: AtomicPtr<()>,
}

static CLIENT: OnceLock<CClient> = OnceLock::new();

/// For calls that have made sure of init.
pub fn client() -> &'static CClient {
    CLIENT.wait()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_init(
    abi: c_uint,
    conduit: *const c_char,
    threads: *const c_char,
    segment: *const c_char,
    _idents: *const c_char,
    client: Out<&CClient>,
    endpoint: Out<&CEndpoint>,
    world: Out<&CTeam>,
    name: *const c_char,
    flags: Flags,
) -> c_int {
    if abi != ABI {
        fatal!(
            "this program was built for ABI {abi} of gasnet-rs, but the library that it loaded (version {}) has ABI \
             {ABI}; rebuild the program, or point LD_LIBRARY_PATH at the library that it was built with",
            env!("CARGO_PKG_VERSION")
        );
    }
    let name = if name.is_null() { c"".as_ptr() } else { name };
    // SAFETY: the header passes literals, and the client a string.
    let [conduit, threads, segment, name] =
        [conduit, threads, segment, name].map(|text| unsafe { CStr::from_ptr(text) });
    if CLIENT.set(CClient { name: name.into(), flags, client_data: AtomicPtr::default() }).is_err() {
        code("gex_Client_Init", require(false, "GASNet is initialised already; a process has one client"));
        return ERR_NOT_INIT;
    }
    let options = JobOptions {
        conduit: ConduitName::parse(&conduit.to_string_lossy()).expect("each conduit's header names it"),
        threaded: threads != c"SEQ",
        segment_cap: None,
        names: &NAMES,
        segment_mode: match segment.to_bytes() {
            b"FAST" => SegmentMode::Fast,
            b"LARGE" => SegmentMode::Large,
            _ => SegmentMode::Everything,
        },
    };
    system::adopting_threads(|| start(options, flags)).or_fatal();
    client.set(CLIENT.wait());
    endpoint.set(CEndpoint::primary());
    world.set(state::world());
    OK
}

fn start(options: JobOptions, flags: Flags) -> Result<()> {
    if options.conduit == ConduitName::Udp {
        gasnet_launch::become_amudprun_if_asked()?;
    }
    let options = || {
        gasnet_tools::init();
        Ok(JobOptions { segment_cap: segment_cap()?, ..options })
    };
    // SAFETY: the specification has a client call init first, from one thread.
    let job = unsafe { gasnet_rs::init(&[&gasnet_tools::settings::GROUP], options) }?;
    crate::system::choose_neighborhoods(job.engine.topology)?;
    let world = CTeam::new(job, job.world.clone(), CEndpoint::add(0, 0), None, 0, None);
    state::set_job(job, Box::leak(world));
    progress::start(job, flags)
}

/// The variable wins over the client's default, and that over the build's.
fn segment_cap() -> Result<Option<SegmentCap>> {
    let default = gasnet_tools::client_segment_cap().filter(|_| MAX_SEGSIZE.info.given().is_none());
    default.map(|text| MAX_SEGSIZE.parse("gasnet_max_segsize_str", &text)).transpose()
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_exit(status: c_int) -> ! {
    exit::exit_job(status)
}

client_data!(gex_Client_SetCData, gex_Client_QueryCData, CClient, "GEX_CLIENT_INVALID");

queries! {
    CClient, "GEX_CLIENT_INVALID":
    gex_Client_QueryFlags(client) -> Flags = client.flags;
    gex_Client_QueryName(client) -> *const c_char = client.name.as_ptr();
}
