//! `configure`, and the build and install steps that the Makefile it writes calls back into.

mod setup;

use std::process::ExitCode;

use setup::arguments::{Action, Arguments};
use setup::choices::Choices;
use setup::{Result, build_tree, compile, layout, report};

fn run() -> Result {
    let arguments = Arguments::parse(std::env::args_os().skip(1))?;
    let choices = || Choices::resolve(&arguments);
    match arguments.action {
        Action::Help => print!("{}", report::help()),
        Action::Manual => print!("{}", report::manual()),
        Action::Version => println!("gasnet-rs {}", setup::VERSION),
        Action::Configure => {
            report::warn_of_unknown(&arguments.unknown);
            let choices = choices()?;
            build_tree::create(&choices)?;
            if !arguments.quiet {
                print!("{}", report::summary(&choices));
            }
        }
        Action::Build => compile::all(&choices()?)?,
        Action::Install => layout::install(&choices()?, &arguments.destdir)?,
        Action::Uninstall => layout::uninstall(&choices()?, &arguments.destdir)?,
        Action::Substitute => build_tree::substitute_config_files(&choices()?)?,
    }
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("configure: error: {message}");
            ExitCode::FAILURE
        }
    }
}
