//! Little-endian fields in length-prefixed frames. Encoding never allocates, because exit messages are sent from
//! signal handlers.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub type Sink<'s> = dyn FnMut(&[u8]) + 's;

const LENGTH_BYTES: usize = size_of::<u64>();

pub trait Field<'a>: Sized {
    fn put(&self, sink: &mut Sink<'_>);

    fn take(input: &mut &'a [u8]) -> Option<Self>;

    fn put_frame(&self, sink: &mut Sink<'_>) {
        let mut length = 0;
        self.put(&mut |bytes| length += bytes.len() as u64);
        length.put(sink);
        self.put(sink);
    }

    fn to_frame(&self) -> Vec<u8> {
        let mut frame = Vec::new();
        self.put_frame(&mut |bytes| frame.extend_from_slice(bytes));
        frame
    }

    fn from_frame(frame: &'a [u8]) -> Option<Self> {
        let mut body = frame.get(LENGTH_BYTES..)?;
        Self::take(&mut body).filter(|_| body.is_empty())
    }
}

/// The whole length of the frame that begins `bytes`, once its prefix is there.
pub fn frame_length(mut bytes: &[u8]) -> Option<usize> {
    u64::take(&mut bytes).map(|body| usize::try_from(body).unwrap_or(usize::MAX).saturating_add(LENGTH_BYTES))
}

/// Waits for one frame, and reads nothing beyond it.
pub fn read_frame(source: &mut impl io::Read, frame: &mut Vec<u8>) -> io::Result<()> {
    let mut prefix = [0; LENGTH_BYTES];
    source.read_exact(&mut prefix)?;
    frame.clear();
    frame.extend(prefix);
    let length = u64::from_le_bytes(prefix);
    let count = io::Read::read_to_end(&mut io::Read::take(source, length), frame)?;
    if count as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Field<'_> for $integer {
            fn put(&self, sink: &mut Sink<'_>) {
                sink(&self.to_le_bytes());
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                input.split_off(..size_of::<Self>())?.try_into().ok().map(Self::from_le_bytes)
            }
        }
    )*};
}

integers!(u8 i32 u32 u64 u128);

impl Field<'_> for bool {
    fn put(&self, sink: &mut Sink<'_>) {
        u8::from(*self).put(sink);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u8::take(input).map(|byte| byte != 0)
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn put(&self, sink: &mut Sink<'_>) {
        (self.len() as u64).put(sink);
        sink(self);
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let length = u64::take(input)?.try_into().ok()?;
        input.split_off(..length)
    }
}

impl Field<'_> for OsString {
    fn put(&self, sink: &mut Sink<'_>) {
        self.as_bytes().put(sink);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        <&[u8]>::take(input).map(|bytes| Self::from_vec(bytes.to_vec()))
    }
}

impl Field<'_> for String {
    fn put(&self, sink: &mut Sink<'_>) {
        self.as_bytes().put(sink);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        OsString::take(input)?.into_string().ok()
    }
}

impl<'a, A: Field<'a>, B: Field<'a>> Field<'a> for (A, B) {
    fn put(&self, sink: &mut Sink<'_>) {
        self.0.put(sink);
        self.1.put(sink);
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<'a, T: Field<'a>> Field<'a> for Vec<T> {
    fn put(&self, sink: &mut Sink<'_>) {
        (self.len() as u64).put(sink);
        self.iter().for_each(|item| item.put(sink));
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

/// Declares an enum of messages, each with a tag and fields that are sent in order.
macro_rules! messages {
    ($(#[$meta:meta])* $name:ident { $($(#[$about:meta])* $tag:literal $variant:ident { $($field:ident: $kind:ty),* })* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name<'a> { $($(#[$about])* $variant { $($field: $kind),* }),* }

        impl<'a> $crate::wire::Field<'a> for $name<'a> {
            fn put(&self, sink: &mut $crate::wire::Sink<'_>) {
                match self {
                    $(Self::$variant { $($field),* } => {
                        sink(&[$tag]);
                        $($field.put(sink);)*
                    })*
                }
            }

            fn take(input: &mut &'a [u8]) -> Option<Self> {
                match u8::take(input)? {
                    $($tag => Some(Self::$variant { $($field: $crate::wire::Field::take(input)?),* }),)*
                    _ => None,
                }
            }
        }
    };
}

/// Declares a struct whose fields are sent in order.
macro_rules! record {
    ($(#[$meta:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[$about])* pub $field: $kind),* }

        impl $crate::wire::Field<'_> for $name {
            fn put(&self, sink: &mut $crate::wire::Sink<'_>) {
                $($crate::wire::Field::put(&self.$field, sink);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::wire::Field::take(input)?),* })
            }
        }
    };
}

pub(crate) use {messages, record};
