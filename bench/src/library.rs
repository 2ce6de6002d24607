//! Builds the C benchmark against one library, and runs it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;
use crate::catalogue::Point;
use crate::options::Options;

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../c/", $name)))),*] };
}

/// Carried in the program, so that it can be copied to a cluster alone.
const COMMON: [(&str, &str); 5] = sources!["bench.h", "main.c", "operations.c", "kernels.c", "gauges.c"];
const OVER_GASNET: [(&str, &str); 2] = sources!["over_gasnet.h", "over_gasnet.c"];
const OVER_MPI: [(&str, &str); 2] = sources!["over_mpi.h", "over_mpi.c"];

#[derive(PartialEq, Eq)]
pub enum Kind {
    Gasnet(PathBuf),
    Mpi,
}

pub struct Library {
    pub label: String,
    pub kind: Kind,
}

impl Library {
    /// Returns the executable, which is in `directory`.
    pub fn build(&self, conduit: &str, directory: &Path) -> Result<PathBuf> {
        let (own, compiler, linker, libraries) = match &self.kind {
            Kind::Mpi => (OVER_MPI, vec!["mpicc".into(), "-DOVER_MPI".into()], vec!["mpicc".into()], Vec::new()),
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
                (OVER_GASNET, compiler, ask("--variable=GASNET_LD")?, ask("--libs")?)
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
        output_of(tool(&compiler)?.args(["-O3", "-c"]).args(&units))?;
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
        mut report: impl FnMut(Point, Option<f64>),
    ) -> Result<()> {
        let (launcher, arguments) = match &self.kind {
            Kind::Gasnet(prefix) => {
                (prefix.join(format!("bin/gasnetrun_{}", options.conduit)), &options.gasnetrun_args)
            }
            Kind::Mpi => ("mpirun".into(), &options.mpirun_args),
        };
        let mut command = Command::new("timeout");
        command.args(["--foreground", "--kill-after=10", &options.time_limit.to_string()]).arg(launcher);
        command
            .args(["-n", &points[0].ranks.to_string()])
            .args(arguments)
            .arg(program)
            .arg(options.seconds.to_string());
        command.args(points.iter().map(|point| format!("{}:{}", point.benchmark.name, point.parameter)));
        let mut job = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut awaited = points.iter();
        for line in BufReader::new(job.stdout.take().expect("piped")).split(b'\n') {
            match String::from_utf8_lossy(&line?).split_whitespace().collect::<Vec<_>>()[..] {
                ["result", _, _, figure] if awaited.len() > 0 => {
                    report(*awaited.next().expect("one is left"), figure.parse().ok())
                }
                ref words => eprintln!("{}", words.join(" ")),
            }
        }
        let status = job.wait()?;
        let place = match awaited.next() {
            None if status.success() => return Ok(()),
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
