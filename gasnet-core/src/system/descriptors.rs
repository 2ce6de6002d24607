//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the soft limit only if it has to, since children inherit it. False if the hard limit is too low.
pub fn allow(count: u64) -> bool {
    let limit = getrlimit(Resource::Nofile);
    let most = limit.maximum.unwrap_or(count);
    if limit.current.is_some_and(|current| current < count) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(count.min(most)), ..limit });
    }
    count <= most
}
