//! A rank's side: joining the job, and staying in touch with its supervisor until the end.

mod binding;
mod fortran;
mod image;
mod signals;
mod uplink;
mod watcher;

use std::sync::mpsc::Receiver;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::exit;
use gasnet_base::system::SignalsBlocked;
use gasnet_base::{Error, Rank, Result, report, system};

use crate::ticket::{self, Ticket};
use crate::wire::{Field, Order, Report};
use crate::{foreign, settings, supervisor};
pub use binding::warn_if_confined;
use uplink::Uplink;

/// A rank's place in a job.
pub struct Seat {
    pub rank: Rank,
    pub size: Rank,
    pub ticket: Ticket,
    /// Present under a foreign launcher.
    pub manager: Option<Box<dyn foreign::Manager>>,
}

/// Finds how this process was started, joins its job and arms exit handling. Returns when every rank has joined.
///
/// # Safety
/// It is called once, and no other thread uses the environment meanwhile. If `GASNET_PSHM_NODES` asks for several
/// ranks it forks, so no other thread may hold a lock or own data that the calling thread uses afterwards.
pub unsafe fn join() -> Result<Box<dyn Bootstrap>> {
    system::descriptors::reserve_standard();
    image::keep_loaded();
    // SAFETY: the caller's promise.
    let seat = unsafe { find_seat() }?;
    system::mark_as_rank();
    report::set_rank(seat.as_ref().map_or(0, |seat| seat.rank));
    binding::remember_start(seat.as_ref().is_some_and(|seat| seat.manager.is_some()));
    let Some(seat) = seat else {
        arm_exit()?;
        return Ok(Box::new(Alone));
    };
    system::streams::buffer_stdout_by_line();
    let (rank, size) = (seat.rank, seat.size);
    // A forwarded signal may come as soon as the supervisor knows this rank.
    let until_armed = SignalsBlocked::new();
    let uplink = Uplink::connect(seat)?;
    exit::set_exit_reporter(uplink);
    let (host, build) = (report::host_name(), image::build());
    uplink.send(&Report::Joined { rank, host: host.as_bytes(), build: build.as_bytes() });
    let member = Member { rank, size, uplink, answers: watcher::start(uplink)? };
    arm_exit()?;
    drop(until_armed);
    member.barrier()?;
    Ok(Box::new(member))
}

fn arm_exit() -> Result<()> {
    settings::check_all()?;
    signals::install()
}

/// None for a lone process.
///
/// # Safety
/// As for [`join`].
unsafe fn find_seat() -> Result<Option<Seat>> {
    let seat = match gasnet_base::settings::given(ticket::VARIABLE) {
        Some(text) => {
            let malformed = || Error::failed(format!("{} is malformed; only gasnetrun may set it", ticket::VARIABLE));
            let (rank, size, ticket) = Ticket::parse_for_rank(&text).ok_or_else(malformed)?;
            Some(Seat { rank, size, ticket, manager: None })
        }
        None => foreign::find_seat()?,
    };
    // A program that this rank starts must not take itself for this rank.
    // SAFETY: the caller's promise. Rank 0's supervisor thread, if it has started, does not read the environment.
    unsafe {
        std::env::remove_var(ticket::VARIABLE);
        if let Some(identity) = foreign::identity() {
            std::env::set_var(foreign::TAKEN_VARIABLE, identity);
        }
    }
    if seat.is_some() {
        return Ok(seat);
    }
    let size = settings::PSHM_NODES.read()?.map_or(1, |count| count.0 as Rank);
    if size == 1 {
        return Ok(None);
    }
    settings::check_all()?;
    // SAFETY: the caller's promise, and the library has no thread yet.
    let (rank, ticket) = unsafe { supervisor::fork_ranks(size) }?;
    Ok(Some(Seat { rank, size, ticket, manager: None }))
}

pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    match system::spawn(std::thread::Builder::new().name(name.into()), work) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::failed(format!("cannot start a thread: {error}; see `ulimit -u`"))),
    }
}

struct Alone;

impl Bootstrap for Alone {
    fn rank(&self) -> Rank {
        0
    }

    fn size(&self) -> Rank {
        1
    }

    fn all_gather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        Ok(vec![mine.to_vec()])
    }

    fn all_to_all(&self, to_each: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        Ok(to_each.to_vec())
    }
}

struct Member {
    rank: Rank,
    size: Rank,
    uplink: &'static Uplink,
    answers: Receiver<Vec<u8>>,
}

impl Member {
    fn exchange(&self, report: &Report<'_>) -> Result<Vec<Vec<u8>>> {
        self.uplink.send(report);
        match self.answers.recv().ok().as_deref().and_then(Order::from_frame) {
            Some(Order::Gathered { parts } | Order::Scattered { parts, .. }) => {
                Ok(parts.into_iter().map(<[u8]>::to_vec).collect())
            }
            _ => Err(Error::peer_lost("the job ended during start-up")),
        }
    }
}

impl Bootstrap for Member {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn all_gather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange(&Report::Gather { rank: self.rank, part: mine })
    }

    fn all_to_all(&self, to_each: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        self.exchange(&Report::Scatter { rank: self.rank, parts: to_each.iter().map(Vec::as_slice).collect() })
    }
}
