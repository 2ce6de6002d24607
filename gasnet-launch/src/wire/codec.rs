//! A frame is a 64-bit length and then one message, in wincode's fixed-width little-endian encoding.

use std::io::{self, Write};

use wincode::config::{self, Configuration};
use wincode::io::std_write::WriteAdapter;
use wincode::{SchemaRead, SchemaWrite};

const LENGTH_BYTES: usize = size_of::<u64>();
/// The most that a decoded list may take: twice a list with a part for each of the most ranks.
const LARGEST_LIST: usize = 2 * size_of::<&[u8]>() * crate::settings::MAX_RANKS as usize;

type WireConfig = Configuration<true, LARGEST_LIST>;

pub(crate) trait Framed<'a>:
    SchemaWrite<WireConfig, Src = Self> + SchemaRead<'a, WireConfig, Dst = Self> + Sized
{
    /// Does not allocate, because exit messages are sent from signal handlers.
    fn write_frame(&self, sink: &mut impl Write) -> wincode::WriteResult<()> {
        let length = config::serialized_size(self, WireConfig::new())?;
        config::serialize_into(WriteAdapter::new(&mut *sink), &length, WireConfig::new())?;
        config::serialize_into(WriteAdapter::new(sink), self, WireConfig::new())
    }

    fn to_frame(&self) -> Vec<u8> {
        let mut frame = Vec::new();
        self.write_frame(&mut frame).expect("no list is longer than a job's ranks or a process's arguments");
        frame
    }

    fn from_frame(frame: &'a [u8]) -> Option<Self> {
        config::deserialize_exact(frame.get(LENGTH_BYTES..)?, WireConfig::new()).ok()
    }
}

impl<'a, T: SchemaWrite<WireConfig, Src = T> + SchemaRead<'a, WireConfig, Dst = T>> Framed<'a> for T {}

/// The whole length of the frame that begins `bytes`, once its prefix is there.
pub(crate) fn frame_length(bytes: &[u8]) -> Option<usize> {
    let body = u64::from_le_bytes(*bytes.first_chunk()?);
    Some(usize::try_from(body).unwrap_or(usize::MAX).saturating_add(LENGTH_BYTES))
}

/// Waits for one frame, and reads nothing beyond it.
pub(crate) fn read_frame(source: &mut impl io::Read, frame: &mut Vec<u8>) -> io::Result<()> {
    let mut prefix = [0; LENGTH_BYTES];
    source.read_exact(&mut prefix)?;
    frame.clear();
    frame.extend(prefix);
    let length = u64::from_le_bytes(prefix);
    let count = io::Read::read_to_end(&mut io::Read::take(source, length), frame)?;
    if count as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
