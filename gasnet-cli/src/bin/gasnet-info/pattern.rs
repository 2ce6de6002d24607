//! Data that any rank can make again from its seed, and so check.

/// Spreads each bit of a word over all of them.
pub fn mix(word: u64) -> u64 {
    let round = |word: u64| (word ^ word >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = round(round(word.wrapping_add(1)));
    mixed ^ mixed >> 32
}

/// They differ from place to place, so misplaced data shows too.
pub fn words(seed: u32, count: usize) -> impl Iterator<Item = u64> {
    (0..count as u64).map(move |index| mix(u64::from(seed) << 32 | index))
}

pub fn bytes(seed: u32, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len.next_multiple_of(8)];
    bytes
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(words(seed, len.div_ceil(8)))
        .for_each(|(to, word)| *to = word.to_le_bytes());
    bytes.truncate(len);
    bytes
}
