//! The thread that sleeps on a rank's connection. It ends a rank that never calls the library again, and does so
//! outside any signal handler, where flushing streams is safe.

use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::sleep;
use std::time::Duration;

use gasnet_base::report::Line;
use gasnet_base::system::disposition;
use gasnet_base::{Result, exit, system};

use super::uplink::{ExitKind, Uplink};
use super::{signals, spawn_thread};
use crate::supervisor::{FAILURE_HANDLER_TIMEOUT, KILL_DELAY};
use crate::wire::{ControlCommand, ControlEvent, Framed};

/// Lets a PMI launcher see the fate of a lost supervisor's rank before the other ranks end.
const LOSS_DELAY: Duration = Duration::from_millis(200);
/// How long a rank may take to write out its files at the end of a successful job.
const FLUSH_LIMIT: Duration = Duration::from_secs(60);
const FRAME_ROOM: usize = 256;

/// The frame that ends a start-up collective, and any file that came with it.
pub(super) type RoundResult = (Vec<u8>, Option<OwnedFd>);

pub(super) fn start(uplink: &'static Uplink) -> Result<Receiver<RoundResult>> {
    let (sender, answers) = mpsc::channel();
    spawn_thread("gasnet-watcher", move || watch(uplink, &sender))?;
    Ok(answers)
}

fn watch(uplink: &Uplink, answers: &Sender<RoundResult>) {
    // Reserved now, because the heap may be unusable by the time that the job ends.
    let (mut frame, mut is_witness) = (Vec::with_capacity(FRAME_ROOM), false);
    while let Ok(file) = uplink.receive(&mut frame) {
        match ControlCommand::from_frame(&frame) {
            Some(ControlCommand::Quit { status, handler_timeout_ms }) => {
                quit(status, Duration::from_millis(handler_timeout_ms))
            }
            Some(ControlCommand::Release { status, orderly, all_exited }) => {
                let _ = uplink.exit_kind.set(match (orderly, all_exited) {
                    (true, _) => ExitKind::InOrder,
                    (false, true) => ExitKind::Forced,
                    (false, false) => ExitKind::Incomplete,
                });
                return handle_release(status);
            }
            Some(ControlCommand::Probe {}) => {
                let (has_polled, is_stalled) = (exit::has_polled(), system::streams::output_is_stalled());
                uplink.send(&ControlEvent::Activity { rank: uplink.rank, has_polled, is_stalled });
            }
            Some(ControlCommand::Ping { from, is_answer, .. }) => uplink.handle_ping(from, is_answer),
            Some(ControlCommand::Signal { signal }) => disposition::send(std::process::id(), signal),
            Some(ControlCommand::Interrupt { signal }) => {
                // On a thread of its own, since this one has to receive the release.
                if spawn_thread("gasnet-quit", move || signals::quit_unless_handled(signal)).is_err() {
                    system::end_process(128 + signal);
                }
            }
            Some(ControlCommand::Witness {}) => is_witness = true,
            _ => _ = answers.send((std::mem::replace(&mut frame, Vec::with_capacity(FRAME_ROOM)), file)),
        }
    }
    let _ = uplink.exit_kind.set(ExitKind::Forced);
    exit::request_exit(1);
    if uplink.is_under_pmi() {
        if is_witness {
            report_lost_root();
        }
        sleep(LOSS_DELAY);
    }
    exit::set_exit_code(1);
    quit(1, FAILURE_HANDLER_TIMEOUT);
    sleep(FAILURE_HANDLER_TIMEOUT + KILL_DELAY);
    system::end_process(1);
}

pub(crate) fn report_lost_root() {
    let cause = "lost rank 0; it was probably killed, or its host is down, and the launcher may say why";
    Line::new("FATAL ERROR", format_args!("{cause}")).print();
}

fn quit(status: i32, handler_timeout: Duration) {
    exit::request_exit(status);
    if exit::is_exiting() {
        return;
    }
    let exit_rank = move || {
        if signals::client_handles_quit() {
            disposition::send(std::process::id(), libc::SIGQUIT);
            sleep(handler_timeout);
        }
        exit::quit(status, None)
    };
    // On a thread of its own, since this one has yet to receive the release.
    if spawn_thread("gasnet-quit", exit_rank).is_err() {
        system::end_process(status);
    }
}

/// Ends the process if its exit gets stuck.
fn handle_release(status: i32) {
    if !exit::is_exiting() {
        quit(status, Duration::ZERO);
    }
    exit::set_exit_code(status);
    sleep(if status == 0 { FLUSH_LIMIT } else { FAILURE_HANDLER_TIMEOUT });
    if signals::exit_is_left_to_libc() {
        return;
    }
    if status == 0 {
        let limit = FLUSH_LIMIT.as_secs();
        Line::new("FATAL ERROR", format_args!("flushing files or finalising MPI took over {limit} s at exit")).print();
    }
    system::end_process(if status == 0 { 1 } else { status });
}
