//! Transfers on mapped memory: a rank that sees a flag sees what was written before the flag was put.

#[path = "../../src/memory/mapped.rs"]
mod mapped;

use loom::sync::Arc;
use loom::sync::atomic::AtomicU8;
use loom::sync::atomic::Ordering::Relaxed;

use crate::{Plain, check};

/// Stands in for the library's span: one byte, whose accesses are as unordered as those of `memcpy`.
#[derive(Clone, Default)]
pub struct Span(Arc<AtomicU8>);

impl Span {
    fn of(byte: u8) -> Self {
        Self(Arc::new(AtomicU8::new(byte)))
    }

    fn read(&self) -> u8 {
        self.0.load(Relaxed)
    }

    fn copy_from(self, source: Self) {
        self.fill(source.read());
    }

    fn fill(self, byte: u8) {
        self.0.store(byte, Relaxed);
    }
}

#[derive(Default)]
struct Segment {
    data: Span,
    flag: Span,
}

fn read_if_flagged(Segment { data, flag }: &Segment) {
    let fetched = Span::of(0);
    mapped::get(fetched.clone(), flag.clone());
    assert!(fetched.read() == 0 || data.read() == 7);
}

#[test]
fn a_put_is_seen_before_a_later_put() {
    fn write(Segment { data, flag }: &Segment) {
        mapped::put(data.clone(), Span::of(7));
        mapped::put(flag.clone(), Span::of(1));
    }
    check(&[write, read_if_flagged]);
}

#[test]
fn a_fill_is_seen_before_a_later_put() {
    fn write(Segment { data, flag }: &Segment) {
        mapped::fill(data.clone(), 7);
        mapped::put(flag.clone(), Span::of(1));
    }
    check(&[write, read_if_flagged]);
}

#[test]
fn a_scattered_put_is_seen_before_a_later_put_and_a_scattered_get_orders_later_reads() {
    fn write(Segment { data, flag }: &Segment) {
        data.clone().fill(7);
        mapped::end_scattered();
        mapped::put(flag.clone(), Span::of(1));
    }
    fn read(Segment { data, flag }: &Segment) {
        let fetched = flag.read();
        mapped::end_scattered();
        assert!(fetched == 0 || data.read() == 7);
    }
    check(&[write, read]);
}

#[test]
fn an_atomic_is_seen_before_a_later_put() {
    fn write(Segment { data, flag }: &Segment) {
        mapped::fenced(|| data.0.fetch_add(7, Relaxed));
        mapped::put(flag.clone(), Span::of(1));
    }
    check(&[write, read_if_flagged]);
}

#[test]
fn an_atomic_releases_plain_writes_and_acquires_them() {
    fn write((data, flag): &(Plain, Span)) {
        data.add();
        mapped::fenced(|| flag.0.swap(1, Relaxed));
    }
    fn read((data, flag): &(Plain, Span)) {
        assert!(mapped::fenced(|| flag.read()) == 0 || data.get() == 1);
    }
    check(&[write, read]);
}
