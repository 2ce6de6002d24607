//! The settings of tracing and statistics.

use crate::settings::{Ranks, Value};

/// Every letter of a mask. Nothing is recorded under I, C or D.
const LETTERS: &str = "GPRSWBLAXIOCDNHU";

/// What a record is about, as its letter in a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum TraceCategory {
    Get = b'G',
    Put = b'P',
    Atomic = b'R',
    Synchronisation = b'S',
    Collective = b'W',
    Barrier = b'B',
    Lock = b'L',
    Message = b'A',
    Poll = b'X',
    Object = b'O',
    SourceLine = b'N',
    Client = b'H',
    Forced = b'U',
}

/// A set of letters, with a bit for each of the alphabet's. It always has U.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask(pub(super) u32);

impl Mask {
    #[inline]
    fn bit(letter: u8) -> u32 {
        1 << (letter - b'A')
    }

    #[inline]
    pub fn has(self, category: TraceCategory) -> bool {
        self.0 & Self::bit(category as u8) != 0
    }

    pub fn letters(self) -> String {
        LETTERS.chars().filter(|&letter| self.0 & Self::bit(letter as u8) != 0).collect()
    }
}

impl Value for Mask {
    fn allowed() -> String {
        format!("letters from {LETTERS}, or ^ and those to leave out")
    }

    fn parse(text: &str) -> Option<Self> {
        let (is_inverted, text) = text.strip_prefix('^').map_or((false, text), |rest| (true, rest));
        let mut letters = text.to_ascii_uppercase();
        letters.retain(|letter| !letter.is_whitespace() && letter != ',');
        let chosen =
            LETTERS.bytes().filter(|&letter| letter == b'U' || letters.contains(letter as char) != is_inverted);
        letters.chars().all(|letter| LETTERS.contains(letter)).then(|| Self(chosen.map(Self::bit).sum()))
    }

    fn substitute(text: &str) -> Option<String> {
        let known = text.chars().filter(|letter| LETTERS.contains(*letter));
        Some(text.starts_with('^').then_some('^').into_iter().chain(known).chain(['U']).collect())
    }
}

crate::settings! {
    title: "Tracing and statistics";
    without_effect: [];
    TRACEFILE: String = "", "Where to record each call: a file, in which `%` becomes the rank, or `stdout` or `stderr`.";
    TRACEMASK: Mask = "^", "The kinds of call to trace.";
    TRACENODES: Ranks = "*", "The ranks that trace.";
    TRACEFLUSH: bool = "0", "Write each record at once, so that even a killed rank loses none.";
    TRACELOCAL: bool = "1", "Trace a rank's puts and gets with itself.";
    STATSFILE: String = "", "Where to write totals at exit, named like `GASNET_TRACEFILE`.";
    STATSMASK: Mask = "^", "The kinds of call to count.";
    STATSNODES: Ranks = "*", "The ranks that count.";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_are_read_as_people_type_them() {
        let letters = |text| Mask::parse(text).map(Mask::letters);
        assert_eq!(letters("p, g").as_deref(), Some("GPU"));
        assert_eq!(letters("^XLU").as_deref(), Some("GPRSWBAIOCDNHU"));
        assert_eq!(letters("").as_deref(), Some("U"));
        assert_eq!([letters("GZ"), letters("G^"), letters("é")], [None, None, None]);
    }
}
