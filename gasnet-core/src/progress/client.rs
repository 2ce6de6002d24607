//! What core asks of the API above it, and how it reports errors to that API.

use gasnet_base::Error;

/// The API through which a program uses the job.
#[derive(Clone, Copy)]
pub struct Client {
    /// Takes a failure of the job, such as a lost peer or a damaged message. No call can return that, since operations
    /// that will never complete still have their buffers. Any thread may call it, inside a handler too.
    pub fail: fn(&Error) -> !,
    pub names: &'static ApiNames,
}

/// The API's own words, for the cures that errors suggest.
pub struct ApiNames {
    pub register_handlers: &'static str,
    pub create_segment: &'static str,
    pub destroy_team: &'static str,
    pub page_size: &'static str,
    /// What makes a job use a network, as the end of a sentence.
    pub choose_network: &'static str,
    /// In the order of `DataType`.
    pub data_types: [&'static str; 7],
    /// In the order of `Operator`.
    pub operators: [&'static str; 15],
}

impl ApiNames {
    /// For programs that use core directly.
    pub const PLAIN: Self = Self {
        register_handlers: "`Am::register`",
        create_segment: "`Memory::create_segment`",
        destroy_team: "`Team::destroy`",
        page_size: "the page size",
        choose_network: "choose a conduit that has a network",
        data_types: ["i32", "u32", "i64", "u64", "f32", "f64", "opaque"],
        operators: [
            "and",
            "or",
            "xor",
            "add",
            "sub",
            "mult",
            "min",
            "max",
            "inc",
            "dec",
            "set",
            "compare-and-swap",
            "get",
            "user",
            "user, in rank order",
        ],
    };
}

/// Why a call did nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallError {
    /// An immediate call found no room.
    WouldBlock,
    Invalid(Box<Error>),
}

pub type CallResult<T = ()> = Result<T, CallError>;

impl CallError {
    #[cold]
    pub(crate) fn invalid(text: std::fmt::Arguments<'_>) -> Self {
        Self::Invalid(Box::new(Error::bad_argument(text.to_string())))
    }
}

impl From<Box<Error>> for CallError {
    #[inline]
    fn from(error: Box<Error>) -> Self {
        Self::Invalid(error)
    }
}
