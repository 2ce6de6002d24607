//! Has the launcher kill the job, without losing the message that says why.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat};

use super::ProcessManager;

/// Less than the time that a failed rank has to end.
const READING_LIMIT: Duration = Duration::from_millis(200);

/// Hydra drops what is still in a rank's pipes when it hears of an abort.
pub(crate) fn abort(manager: &dyn ProcessManager, status: i32) {
    let deadline = Instant::now() + READING_LIMIT;
    [rustix::stdio::stderr(), rustix::stdio::stdout()].into_iter().for_each(|stream| await_reader(stream, deadline));
    manager.abort(status);
}

fn await_reader(stream: BorrowedFd<'_>, deadline: Instant) {
    let is_pipe = fstat(stream).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo);
    while is_pipe && rustix::io::ioctl_fionread(stream).is_ok_and(|unread| unread > 0) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_slow_reader_is_awaited_until_the_deadline() {
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"why").unwrap();
        let unread_after = |limit| {
            await_reader(writer.as_fd(), Instant::now() + limit);
            rustix::io::ioctl_fionread(&writer).unwrap()
        };
        assert_eq!(unread_after(Duration::from_millis(5)), 3);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(20));
                reader.read_exact(&mut [0; 3]).unwrap();
            });
            assert_eq!(unread_after(Duration::from_secs(100)), 0);
        });
    }
}
