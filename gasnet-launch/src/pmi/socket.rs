//! The wire protocols PMI-1 and PMI-2, as Hydra and Slurm serve them on an inherited socket or a port. They need no library.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

use gasnet_base::settings::given;
use gasnet_base::{Error, Rank, Result};
use rustix::fs::FileType;
use rustix::net::SendFlags;

use super::{CONTACT_KEY, ProcessManager, mpi};
use crate::settings::PmiVersion;

/// PMI-2 puts each message's length first, in this many characters.
const LENGTH_WIDTH: usize = 6;
const LONGEST_REQUEST: usize = 2048;
const LONGEST_ANSWER: usize = 1 << 20;

struct Pmi {
    socket: File,
    is_version_2: bool,
    rank: Rank,
    size: Rank,
    /// The name of the job's key-value store.
    store: String,
}

struct Answer {
    text: String,
    separator: char,
}

impl Answer {
    fn get(&self, key: &str) -> Option<&str> {
        self.text.split(self.separator).find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    fn require(&self, key: &str) -> Result<String> {
        self.get(key).map(str::to_owned).ok_or_else(|| self.refusal())
    }

    fn refusal(&self) -> Error {
        Error::failed(format!("the PMI server answered {:?}", self.text))
    }
}

fn inherited_socket() -> Option<(BorrowedFd<'static>, u64)> {
    let number = given("PMI_FD")?.parse::<RawFd>().ok().filter(|&number| number >= 0)?;
    // SAFETY: the launcher handed this descriptor over, and `fstat` fails harmlessly if it has been closed.
    let socket = unsafe { BorrowedFd::borrow_raw(number) };
    let stat = rustix::fs::fstat(socket).ok()?;
    (FileType::from_raw_mode(stat.st_mode) == FileType::Socket).then_some((socket, stat.st_ino))
}

pub(super) fn socket_id() -> Option<u64> {
    inherited_socket().map(|(_, inode)| inode)
}

fn server_is_slurm() -> bool {
    given("PMI_JOBID").is_some() && given("SLURM_STEP_ID").is_some() && given("MPI_LOCALNRANKS").is_none()
}

/// Slurm takes one `init` from a process, and Hydra's port one connection, so a program's MPI could not follow ours.
pub(super) fn serves_one_client_only() -> bool {
    if inherited_socket().is_some() { server_is_slurm() } else { port().is_some() }
}

/// Where Hydra listens under `-pmi-port`, and its number for this process.
pub(super) fn port() -> Option<(String, String)> {
    given("PMI_PORT").zip(given("PMI_ID"))
}

/// The server tells the rank and the size, which are in no variable.
fn call_port(address: &str, id: &str) -> Result<Pmi> {
    let socket = TcpStream::connect(address)
        .map_err(|error| Error::failed(format!("connect to PMI_PORT={address}: {error}")))?;
    let mut pmi =
        Pmi { socket: OwnedFd::from(socket).into(), is_version_2: false, rank: 0, size: 0, store: String::new() };
    pmi.ask(&["cmd=initack", &format!("pmiid={id}")])?;
    let next = |key| pmi.next_answer().and_then(|answer| answer.require(key)?.parse().map_err(|_| answer.refusal()));
    let [size, rank, debug] = ["size", "rank", "debug"].map(next);
    (pmi.size, pmi.rank, _) = (size?, rank?, debug?);
    Ok(pmi)
}

fn on_inherited_socket() -> Result<Pmi> {
    let (socket, _) = inherited_socket().ok_or_else(|| Error::unavailable("PMI_FD names no socket"))?;
    let number =
        |name| given(name).and_then(|text| text.parse().ok()).ok_or(Error::failed(format!("{name} is not set")));
    // A copy, since the program's MPI may use and close the original.
    let socket = socket.try_clone_to_owned().map_err(to_error)?.into();
    let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
    Ok(Pmi { socket, is_version_2: false, rank, size, store: String::new() })
}

pub(super) fn open(version: PmiVersion) -> Result<Box<dyn ProcessManager>> {
    let port = port().filter(|_| inherited_socket().is_none());
    let mut pmi = port.map_or_else(on_inherited_socket, |(address, id)| call_port(&address, &id))?;
    if version == PmiVersion::Two || (version == PmiVersion::Auto && server_is_slurm()) {
        pmi.ask(&["cmd=init", "pmi_version=2", "pmi_subversion=0"])?;
        pmi.is_version_2 = true;
        let job = given("PMI_JOBID").map(|job| format!("pmijobid={job}"));
        let rank = format!("pmirank={}", pmi.rank);
        pmi.ask(&[&["cmd=fullinit"], job.as_deref().as_slice(), &[&rank, "threaded=FALSE"]].concat())?;
        pmi.store = pmi.ask(&["cmd=job-getid"])?.require("jobid")?;
    } else {
        pmi.ask(&["cmd=init", "pmi_version=1", "pmi_subversion=1"])?;
        pmi.store = pmi.ask(&["cmd=get_my_kvsname"])?.require("kvsname")?;
    }
    Ok(Box::new(pmi))
}

fn to_error(error: io::Error) -> Error {
    Error::failed(format!("lost the PMI server: {error}"))
}

impl Pmi {
    /// Does not allocate, since a job may end in a signal handler.
    fn tell(&self, fields: &[&str]) -> io::Result<()> {
        let mut request = io::Cursor::new([0; LONGEST_REQUEST]);
        if self.is_version_2 {
            write!(request, "{:<LENGTH_WIDTH$}", fields.iter().map(|field| field.len() + 1).sum::<usize>())?;
        }
        for (index, field) in fields.iter().enumerate() {
            let end = if self.is_version_2 {
                ';'
            } else if index + 1 < fields.len() {
                ' '
            } else {
                '\n'
            };
            write!(request, "{field}{end}")?;
        }
        let request = &request.get_ref()[..request.position() as usize];
        Ok(rustix::io::retry_on_intr(|| rustix::net::send(&self.socket, request, SendFlags::NOSIGNAL)).map(drop)?)
    }

    fn ask(&self, fields: &[&str]) -> Result<Answer> {
        self.tell(fields).map_err(to_error)?;
        self.next_answer()
    }

    fn next_answer(&self) -> Result<Answer> {
        let text = String::from_utf8_lossy(&self.read_answer().map_err(to_error)?).into_owned();
        let answer = Answer { text, separator: if self.is_version_2 { ';' } else { ' ' } };
        if answer.get("rc").is_none_or(|code| code == "0") { Ok(answer) } else { Err(answer.refusal()) }
    }

    /// Slurm complains if the socket closes before all of an answer is sent.
    fn skip_answer(&self) -> io::Result<()> {
        let mut bytes = [0; 256];
        if self.is_version_2 {
            (&self.socket).read_exact(&mut bytes[..LENGTH_WIDTH])?;
        }
        (&self.socket).read(&mut bytes).map(drop)
    }

    /// Reads nothing beyond the answer: what follows may be meant for the program's MPI.
    fn read_answer(&self) -> io::Result<Vec<u8>> {
        let read = |count| {
            let mut bytes = vec![0; count];
            (&self.socket).read_exact(&mut bytes).map(|()| bytes)
        };
        if self.is_version_2 {
            return read(String::from_utf8_lossy(&read(LENGTH_WIDTH)?).trim().parse().map_err(io::Error::other)?);
        }
        let mut line = Vec::new();
        while line.pop_if(|last| *last == b'\n').is_none() {
            if line.len() > LONGEST_ANSWER {
                return Err(io::Error::other("its answer has no end"));
            }
            line.extend(read(1)?);
        }
        Ok(line)
    }
}

impl ProcessManager for Pmi {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn broadcast(&self, text: Option<&str>) -> Result<String> {
        let store = format!("{}={}", if self.is_version_2 { "jobid" } else { "kvsname" }, self.store);
        let key = format!("key={}", CONTACT_KEY.to_string_lossy());
        let value = format!("value={}", text.unwrap_or_default());
        let (put, fence, get): (&[&str], _, &[&str]) = if self.is_version_2 {
            (&["cmd=kvs-put", &key, &value], "cmd=kvs-fence", &["cmd=kvs-get", &store, "srcid=0", &key])
        } else {
            (&["cmd=put", &store, &key, &value], "cmd=barrier_in", &["cmd=get", &store, &key])
        };
        if text.is_some() {
            self.ask(put)?;
        }
        self.ask(&[fence])?;
        text.map_or_else(|| self.ask(get)?.require("value"), |text| Ok(text.to_owned()))
    }

    fn finalize(&self, job_ended_in_order: bool) {
        // The program's MPI shares the connection, and may have said this or be about to.
        if !mpi::was_initialized() || (mpi::is_running() && !job_ended_in_order) {
            let _ = self.tell(&["cmd=finalize"]).and_then(|()| self.skip_answer());
        }
    }

    fn abort(&self, status: i32) {
        let mut code = *b"exitcode=   ";
        let _ = write!(&mut code["exitcode=".len()..], "{}", status as u8);
        let detail =
            if self.is_version_2 { "isworld=TRUE" } else { str::from_utf8(&code).unwrap_or_default().trim_end() };
        let _ = self.tell(&["cmd=abort", detail]);
    }
}

#[cfg(test)]
mod fuzz;
