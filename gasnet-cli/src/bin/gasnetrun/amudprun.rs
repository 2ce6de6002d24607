//! `amudprun`, the launcher that clients of the udp conduit call.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use gasnet_base::settings::given;
use gasnet_base::{Error, Rank, Result};
use gasnet_launch::hosts;
use gasnet_launch::settings::{self, SpawnFunction};

use crate::options::{Count, Options, Request, locate, value};
use crate::{custom, direct};

const USAGE: &str = "\
usage: amudprun -np RANKS [options] [--] program [arguments]

  -np N, -n N, -N N   the number of ranks
  -spawn F            L starts them on this host, S through ssh, and C with GASNET_CSPAWN_CMD
                      (default: GASNET_SPAWNFN, or S)
  -depth D            accepted without effect
  -v                  show the placement, the settings, and each rank's start and end
  -h, -help           this text
  -version            the version

Each option may have two dashes. S takes one entry of GASNET_SSH_SERVERS for each rank, or else the hosts that
gasnetrun would use. With none, the ranks start on this host.";

/// These may also begin with `AMUDP_`, or have no prefix.
const VARIABLES: [&str; 13] = [
    "SPAWNFN",
    "SSH_SERVERS",
    "SSH_NODEFILE",
    "SSH_CMD",
    "SSH_OPTIONS",
    "SSH_REMOTE_PATH",
    "CSPAWN_CMD",
    "CSPAWN_SERVERS",
    "MASTERIP",
    "WORKERIP",
    "WORKER_RANK",
    "VERBOSEENV",
    "SPAWN_VERBOSE",
];

/// Chapel's build also knows it as `amudprun-host`.
pub fn is_named(own_name: &OsStr) -> bool {
    Path::new(own_name).file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"amudprun"))
}

pub fn run(arguments: Vec<OsString>) -> Result<i32> {
    let mut chosen = None;
    let request = parse(arguments, &mut chosen);
    let options = match request.map_err(|fault| Error::setting(format!("{fault}; see amudprun -help")))? {
        Request::Run(options) => options,
        Request::Help => return crate::show(USAGE),
        Request::Version => return crate::show(concat!("amudprun ", env!("CARGO_PKG_VERSION"))),
    };
    // SAFETY: this program has one thread.
    let function = unsafe {
        export_with_prefix();
        crate::export_choices(&options);
        let function = chosen.map_or_else(|| settings::SPAWNFN.read(), Ok)?;
        // Clients read it in the ranks, to learn whether they share a host.
        std::env::set_var(settings::SPAWNFN.info.name, function.letter());
        function
    };
    settings::check_all()?;
    match function {
        SpawnFunction::Local => direct::launch(&options, None),
        SpawnFunction::Ssh => {
            let places_each_rank = settings::SSH_SERVERS.read()?.or(settings::SSH_NODEFILE.read()?).is_some();
            direct::launch(&options, if places_each_rank { hosts::find_with_repeats() } else { hosts::find() }?)
        }
        SpawnFunction::Custom => custom::launch(&options),
    }
}

/// Gives each of [`VARIABLES`] the name under which the launcher and the ranks read it, unless that is set.
///
/// # Safety
/// No other thread uses the environment.
pub unsafe fn export_with_prefix() {
    for stem in VARIABLES {
        let names = ["GASNET_", "AMUDP_", ""].map(|prefix| format!("{prefix}{stem}"));
        if let Some(text) = names.iter().find(|name| given(name).is_some()).and_then(std::env::var_os) {
            // SAFETY: the caller's promise.
            unsafe { std::env::set_var(&names[0], text) };
        }
    }
}

fn parse(arguments: Vec<OsString>, function: &mut Option<SpawnFunction>) -> Result<Request, String> {
    let (mut options, mut words) = (Options::default(), arguments.into_iter().peekable());
    while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
        let word = word.to_string_lossy();
        let name = word.strip_prefix("--").unwrap_or(&word[1..]);
        let mut text = || words.next().map(|text| text.display().to_string()).ok_or(format!("{word} needs a value"));
        match name {
            "" => break,
            "np" | "n" | "N" => options.ranks = value::<Count>(name, &text()?)?.0 as Rank,
            "spawn" => *function = Some(value(name, &text()?)?),
            "depth" => _ = value::<u32>(name, &text()?)?,
            "v" => options.verbosity = 2,
            "h" | "H" | "help" => return Ok(Request::Help),
            "version" => return Ok(Request::Version),
            _ => return Err(format!("there is no option {word:?}")),
        }
    }
    options.command = words.next().map(locate).into_iter().chain(words).collect();
    match (options.ranks, options.command.is_empty()) {
        (_, true) => Err("no program is given".into()),
        (0, _) => Err("-np must give the number of ranks".into()),
        _ => Ok(Request::Run(options)),
    }
}
