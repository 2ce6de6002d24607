//! The API's error.

use std::fmt;

use gasnet_base::report;
use gasnet_core::progress::CallError;

/// The result of a call that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused: the rank, the host, the cause and the cure. `Debug` shows the same, for `main` and `unwrap`.
#[derive(Clone)]
pub struct Error(Box<gasnet_base::Error>);

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn new(text: fmt::Arguments<'_>) -> Self {
        Self::of(gasnet_base::Error::bad_argument(text.to_string()))
    }

    #[cold]
    pub(crate) fn of(error: gasnet_base::Error) -> Self {
        Self(Box::new(error))
    }

    #[inline]
    pub(crate) fn of_call(error: CallError) -> Self {
        match error {
            CallError::Invalid(error) => Self(error),
            CallError::WouldBlock => unreachable!("no call is immediate"),
        }
    }

    /// Without the rank and the host.
    pub(crate) fn cause(&self) -> &str {
        &self.0.text
    }
}

/// Returns an [`Error`] with this text.
macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::Error::new(format_args!($($text)*)).into()) };
}
pub(crate) use refuse;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        report::rank().map_or(Ok(()), |rank| write!(f, "rank {rank} "))?;
        write!(f, "on {}: {}", report::host_name(), self.cause())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// What `panic!` was given.
pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("(no message)")
}
