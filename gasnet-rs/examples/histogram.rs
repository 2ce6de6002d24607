//! A histogram whose bins are spread over all ranks. Each rank sends its samples, in batches, to their bins' owners.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gasnet_rs::{Job, Rank, Result};

const BINS: usize = 17;
const SAMPLES_PER_RANK: u64 = 100_000;
const BATCH: usize = 512;

/// The heads among 16 tosses of a coin.
fn sample(number: u64) -> u8 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(mix(number))) >> 48).count_ones() as u8
}

fn main() -> Result<()> {
    let (bins, counted) = ([const { AtomicU64::new(0) }; BINS], AtomicU64::new(0));
    let (bins, mut job) = (&bins, Job::new(4));
    let receipt = job.on_reply("receipt", |_, &samples: &u64| {
        counted.fetch_add(samples, Relaxed);
        Ok(())
    });
    let count = job.on_request("count", move |token, samples: &[u8]| {
        for &bin in samples {
            bins[usize::from(bin)].fetch_add(1, Relaxed);
        }
        token.reply(receipt, &(samples.len() as u64))
    });

    job.run(|world| {
        let mut batches = vec![Vec::new(); world.size() as usize];
        let first = u64::from(world.rank()) * SAMPLES_PER_RANK;
        for bin in (first..first + SAMPLES_PER_RANK).map(sample) {
            let owner = Rank::from(bin) % world.size();
            let batch = &mut batches[owner as usize];
            batch.push(bin);
            if batch.len() == BATCH {
                world.request(owner, count, batch)?;
                batch.clear();
            }
        }
        (0..).zip(&batches).try_for_each(|(owner, rest)| world.request(owner, count, rest))?;
        // Once every rank has its receipts, every sample has been counted.
        world.wait_until(|| counted.load(Relaxed) == SAMPLES_PER_RANK);
        world.barrier();

        let mut totals = bins.each_ref().map(|bin| bin.load(Relaxed));
        world.reduce_to_one(0, &mut totals, |a, b| a + b)?;
        if world.rank() == 0 {
            let (samples, mut expected) = (u64::from(world.size()) * SAMPLES_PER_RANK, [0; BINS]);
            (0..samples).for_each(|number| expected[usize::from(sample(number))] += 1);
            assert_eq!(totals, expected);
            for (heads, total) in totals.into_iter().enumerate() {
                println!("{heads:2} {total:8} {}", "#".repeat((total * 250 / samples) as usize));
            }
        }
        Ok(())
    })
}
