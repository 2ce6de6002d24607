//! How long an operation takes.

use std::time::{Duration, Instant};

/// Repeats `work` for the period, and at least once.
pub fn mean_seconds(period: Duration, mut work: impl FnMut()) -> f64 {
    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < period || count == 0 {
        // In growing batches, since the clock costs more than a get from a neighbor.
        let batch = 1 + count / 8;
        (0..batch).for_each(|_| work());
        count += batch;
    }
    start.elapsed().as_secs_f64() / f64::from(count)
}
