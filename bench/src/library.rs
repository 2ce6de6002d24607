//! Builds the C benchmark against one library, and runs it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::Result;
use crate::catalogue::{Point, START_UP};
use crate::options::Options;
use crate::results::Sample;

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../c/", $name)))),*] };
}

/// Carried in the program, so that it can be copied to a cluster alone.
const COMMON: [(&str, &str); 3] = sources!["bench.h", "main.c", "floor.c"];
const WHOLE: [(&str, &str); 3] = sources!["operations.c", "kernels.c", "gauges.c"];
const OVER_GASNET: [(&str, &str); 2] = sources!["over_gasnet.h", "over_gasnet.c"];
const OVER_MPI: [(&str, &str); 2] = sources!["over_mpi.h", "over_mpi.c"];
const OVER_TCP: [(&str, &str); 3] = sources!["over_pair.h", "over_pair.c", "link_tcp.c"];
const OVER_UCT: [(&str, &str); 3] = sources!["over_pair.h", "over_pair.c", "link_uct.c"];

pub enum Kind {
    Gasnet(PathBuf),
    /// The directory of its programs, which is empty for those on `PATH`.
    Mpi(PathBuf),
    Ucx(PathBuf),
    BareTcp,
}

pub struct Library {
    pub label: String,
    pub kind: Kind,
}

impl Library {
    pub fn offers(&self, Point { benchmark, ranks, .. }: Point) -> bool {
        match self.kind {
            Kind::Gasnet(_) => true,
            Kind::Mpi(_) => benchmark.has_mpi_twin,
            Kind::Ucx(_) | Kind::BareTcp => ranks == 2 && ["round_trip", "message_flood"].contains(&benchmark.name),
        }
    }

    /// Returns the executable, which is in `directory`.
    pub fn build(&self, conduit: &str, directory: &Path) -> Result<PathBuf> {
        let words = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));
        let with_run_path = |prefix: &Path, libraries: &[&str]| {
            let lib = prefix.join("lib").display().to_string();
            words(&[&["-L", &lib, "-Xlinker", "-rpath", "-Xlinker", &lib], libraries].concat())
        };
        let (own, compiler, linker, libraries) = match &self.kind {
            Kind::Mpi(bin) => {
                let reach = if conduit == "smp" { "-UOVER_NETWORK" } else { "-DOVER_NETWORK" };
                let mpicc = bin.join("mpicc").display().to_string();
                // Not every mpicc records where its library is.
                let libraries = bin.parent().map_or_else(Vec::new, |prefix| with_run_path(prefix, &[]));
                ([&WHOLE[..], &OVER_MPI].concat(), words(&[&mpicc, "-DOVER_MPI", reach]), words(&[&mpicc]), libraries)
            }
            Kind::BareTcp => (OVER_TCP.to_vec(), words(&["cc", "-DOVER_PAIR"]), words(&["cc"]), Vec::new()),
            Kind::Ucx(prefix) => {
                let include = prefix.join("include").display().to_string();
                let libraries = with_run_path(prefix, &["-luct", "-lucs"]);
                (OVER_UCT.to_vec(), words(&["cc", "-DOVER_PAIR", "-I", &include]), words(&["cc"]), libraries)
            }
            Kind::Gasnet(prefix) => {
                let file = prefix.join(format!("lib/pkgconfig/gasnet-{conduit}-par.pc"));
                if !file.exists() {
                    return Err(format!("{} is missing; check the prefix and --conduit", file.display()).into());
                }
                let ask = |question: &str| -> Result<Vec<String>> {
                    let mut command = Command::new("pkg-config");
                    command.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
                    let answer = output_of(command.args([question, &format!("gasnet-{conduit}-par")]))?;
                    Ok(shlex::split(&answer).ok_or("pkg-config printed an unclosed quote")?)
                };
                let compiler = [ask("--variable=GASNET_CC")?, ask("--cflags")?].concat();
                ([&WHOLE[..], &OVER_GASNET].concat(), compiler, ask("--variable=GASNET_LD")?, ask("--libs")?)
            }
        };
        fs::create_dir_all(directory).map_err(|error| format!("cannot create {}: {error}", directory.display()))?;
        for (name, text) in COMMON.iter().chain(&own) {
            fs::write(directory.join(name), text)?;
        }
        let units: Vec<_> = COMMON.iter().chain(&own).map(|file| file.0).filter(|name| name.ends_with(".c")).collect();
        let tool = |words: &[String]| -> Result<Command> {
            let (program, arguments) = words.split_first().ok_or("the install names no compiler")?;
            let mut command = Command::new(program);
            command.args(arguments).current_dir(directory);
            Ok(command)
        };
        // Otherwise a loop of half a nanosecond takes twice that wherever it happens to straddle a cache line.
        output_of(tool(&compiler)?.args(["-O3", "-falign-loops=64", "-c"]).args(&units))?;
        let objects = units.iter().map(|unit| Path::new(unit).with_extension("o"));
        output_of(tool(&linker)?.args(objects).args(libraries).args(["-pthread", "-o", "benchmark"]))?;
        Ok(directory.join("benchmark").canonicalize()?)
    }

    /// Runs one job, and reports each figure as it appears: `None` where the library cannot do it.
    pub fn run(
        &self,
        program: &Path,
        options: &Options,
        points: &[Point],
        mut report: impl FnMut(Point, Option<Sample>),
    ) -> Result<()> {
        let mut command = Command::new("timeout");
        command.args(["--foreground", "--kill-after=10", &options.time_limit.to_string()]);
        let launcher = match &self.kind {
            Kind::Gasnet(prefix) if options.conduit == "udp" => {
                Some((prefix.join("bin/amudprun"), &options.gasnetrun_args))
            }
            Kind::Gasnet(prefix) => {
                Some((prefix.join(format!("bin/gasnetrun_{}", options.conduit)), &options.gasnetrun_args))
            }
            Kind::Mpi(bin) => Some((bin.join("mpirun"), &options.mpirun_args)),
            Kind::Ucx(_) | Kind::BareTcp => None,
        };
        if let Some((launcher, arguments)) = launcher {
            command.arg(launcher).args(["-n", &points[0].ranks.to_string()]).args(arguments);
        }
        command.arg(program).arg(options.seconds.to_string());
        let (start, is_timed_whole) = (Instant::now(), points[0].benchmark.name == START_UP);
        command.args(points.iter().map(|point| format!("{}:{}", point.benchmark.name, point.parameter)));
        let mut job = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut awaited = points.iter();
        for line in BufReader::new(job.stdout.take().expect("piped")).split(b'\n') {
            match String::from_utf8_lossy(&line?).split_whitespace().collect::<Vec<_>>()[..] {
                ["result", _, _, figure, floor] => {
                    let sample = figure.parse().ok().zip(floor.parse().ok());
                    if let Some(&point) = awaited.next().filter(|_| !is_timed_whole) {
                        report(point, sample.map(|(figure, floor)| Sample { figure, floor }));
                    }
                }
                ref words => eprintln!("{}", words.join(" ")),
            }
        }
        let status = job.wait()?;
        let place = match awaited.next() {
            None if status.success() => {
                if is_timed_whole {
                    report(points[0], Some(Sample { figure: start.elapsed().as_secs_f64() * 1e3, floor: 0.0 }));
                }
                return Ok(());
            }
            None => "at its end".into(),
            Some(point) => format!("in {}:{}", point.benchmark.name, point.parameter),
        };
        let cause =
            if status.code() == Some(124) { "reached --time-limit".into() } else { format!("failed ({status})") };
        Err(format!("{}: a job of {} ranks {cause} {place}", self.label, points[0].ranks).into())
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed ({})", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
