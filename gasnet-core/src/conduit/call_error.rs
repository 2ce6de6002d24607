//! Errors that name the call that failed, which is what an administrator searches for.

use std::io;

/// Reads as `name_of_call: Invalid argument (os error 22)`, and keeps the cause's [`io::ErrorKind`].
#[cold]
pub fn call_error(call: &str, cause: impl Into<io::Error>) -> io::Error {
    let cause = cause.into();
    io::Error::new(cause.kind(), format!("{call}: {cause}"))
}
