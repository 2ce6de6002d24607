//! The start and the end of the job.

use std::ffi::{CStr, c_char, c_int, c_uint};

use gasnet_core::bootstrap::Bootstrap;
use gasnet_core::job::{Config, ProbeOnce, SegmentMode};
use gasnet_core::object::{Endpoint, Team};
use gasnet_core::progress::Role;
use gasnet_core::report::OrFatal;
use gasnet_core::settings::general::{CONDUIT, ConduitName, MAX_SEGSIZE, SUPERNODE_MAXSIZE, SegmentCap};
use gasnet_core::settings::{Value, audit};
use gasnet_core::topology::Whereabouts;
use gasnet_core::{Clock, Result, exit, fatal, system, trace};

use crate::codes::{ERR_NOT_INIT, OK, code, require};
use crate::convert::{Flags, Out, client_data, queries};
use crate::state::{self, CLIENT, Client, Job};
use crate::{conduits, progress};

/// `GASNETRS_ABI`.
const ABI: c_uint = 1;

/// What the program was compiled for.
struct Choices {
    conduit: ConduitName,
    is_sequential: bool,
    segment_mode: SegmentMode,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_init(
    abi: c_uint,
    conduit: *const c_char,
    threads: *const c_char,
    segment: *const c_char,
    _idents: *const c_char,
    client: Out<&Job>,
    endpoint: Out<&Endpoint>,
    world: Out<&Team>,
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
    if CLIENT.set(Client { name: name.into(), flags }).is_err() {
        code("gex_Client_Init", require(false, "GASNet is initialised already; a process has one client"));
        return ERR_NOT_INIT;
    }
    let choices = Choices {
        conduit: ConduitName::parse(&conduit.to_string_lossy()).expect("each conduit's header names it"),
        is_sequential: threads == c"SEQ",
        segment_mode: match segment.to_bytes() {
            b"FAST" => SegmentMode::Fast,
            b"LARGE" => SegmentMode::Large,
            _ => SegmentMode::Everything,
        },
    };
    let job = system::adopting_threads(|| start(&choices, flags)).or_fatal();
    client.set(job);
    endpoint.set(job.primary);
    world.set(job.world);
    OK
}

fn start(choices: &Choices, flags: Flags) -> Result<&'static Job> {
    let bootstrap = gasnet_launch::join()?;
    let groups = conduits::setting_groups();
    audit::check(&groups)?;
    if bootstrap.rank() == 0 {
        audit::review(&groups);
    }
    gasnet_toolkit::init();
    let conduit = CONDUIT.read()?.unwrap_or(choices.conduit);
    let roles = Role::wanted()?;
    trace::open(bootstrap.rank())?;
    let job = start_job(&*bootstrap, conduit, choices.segment_mode, !choices.is_sequential || !roles.is_empty())?;
    trace::begin(job.topology.size);
    if !choices.is_sequential {
        gasnet_launch::warn_if_confined();
    }
    progress::start(job, roles, flags)?;
    Ok(job)
}

/// Collective. Connects the ranks, and makes this the process's job.
pub fn start_job(
    bootstrap: &dyn Bootstrap,
    conduit: ConduitName,
    segment_mode: SegmentMode,
    threaded: bool,
) -> Result<&'static Job> {
    let neighbourhood_cap = SUPERNODE_MAXSIZE.read()?;
    let terms = format!("the {conduit:?} conduit, the {segment_mode:?} segment mode").to_lowercase();
    let config = Config {
        whereabouts: Whereabouts::here(format!("{terms} and GASNET_SUPERNODE_MAXSIZE={neighbourhood_cap}"))?,
        probe: conduits::probe_for(conduit)?.map(|probe| Box::new(probe) as ProbeOnce<'_>),
        neighbourhood_cap,
        segment_mode,
        segment_cap: segment_cap()?,
        threaded,
        clock: Clock::SYSTEM,
    };
    let job = Job::start(bootstrap, config)?;
    job.start_flusher()?;
    state::set_job(job);
    exit::set_farewell(job);
    exit::set_poll_detector(|| state::job().waiting.has_polled());
    exit::set_wait_reporter(|| state::job().describe_waits());
    Ok(job)
}

/// The variable wins over the client's default, and that over the build's.
fn segment_cap() -> Result<SegmentCap> {
    match gasnet_toolkit::client_segment_cap().filter(|_| MAX_SEGSIZE.about.given().is_none()) {
        Some(text) => MAX_SEGSIZE.parse("gasnet_max_segsize_str", &text),
        None => MAX_SEGSIZE.read(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_exit(status: c_int) -> ! {
    exit::exit_job(status)
}

client_data!(gex_Client_SetCData, gex_Client_QueryCData, Job, "GEX_CLIENT_INVALID");

queries! {
    Job, "GEX_CLIENT_INVALID":
    gex_Client_QueryFlags(_) -> Flags = CLIENT.wait().flags;
    gex_Client_QueryName(_) -> *const c_char = CLIENT.wait().name.as_ptr();
}
