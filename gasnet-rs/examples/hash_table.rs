//! A hash table that is spread over all ranks. Any rank inserts and looks up by itself, with atomics, puts and gets.
#![forbid(unsafe_code)]

use gasnet_rs::{Job, Rank, Result, Segment, Team};

const SLOTS_PER_RANK: usize = 1024;
const KEYS_PER_RANK: u64 = 500;
const EMPTY: u64 = 0;

/// Open addressing, over the slots of all ranks in turn. A barrier must lie between inserts and look-ups.
struct Table<'a> {
    team: &'a Team<'a>,
    keys: Segment<u64>,
    values: Segment<[u64; 2]>,
}

impl<'a> Table<'a> {
    fn new(team: &'a Team<'a>) -> Result<Self> {
        Ok(Self { team, keys: team.segment(SLOTS_PER_RANK)?, values: team.segment(SLOTS_PER_RANK)? })
    }

    /// Every slot, starting with the key's own.
    fn slots(&self, key: u64) -> impl Iterator<Item = (Rank, usize)> {
        let count = self.team.size() as usize * SLOTS_PER_RANK;
        let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % count;
        (first..count).chain(0..first).map(|slot| ((slot / SLOTS_PER_RANK) as Rank, slot % SLOTS_PER_RANK))
    }

    /// Returns false if the table is full.
    fn insert(&self, key: u64, value: [u64; 2]) -> Result<bool> {
        for (rank, index) in self.slots(key) {
            let (Ok(found) | Err(found)) = self.team.atomic(self.keys.at(rank, index)?)?.compare_exchange(EMPTY, key);
            if found == EMPTY || found == key {
                return self.team.put(self.values.at(rank, index)?, &[value]).map(|()| true);
            }
        }
        Ok(false)
    }

    fn find(&self, key: u64) -> Result<Option<[u64; 2]>> {
        for (rank, index) in self.slots(key) {
            match self.team.read(self.keys.at(rank, index)?)? {
                EMPTY => break,
                found if found == key => return self.team.read(self.values.at(rank, index)?).map(Some),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// How many steps the Collatz sequence from `n` takes to reach 1, and its peak.
fn collatz(n: u64) -> [u64; 2] {
    let sequence = std::iter::successors(Some(n), |&n| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 }));
    sequence.skip(1).fold([0, n], |[steps, peak], n| [steps + 1, peak.max(n)])
}

fn main() -> Result<()> {
    Job::new(4).run(|world| {
        let table = Table::new(world)?;
        let keys_of = |rank: Rank| (1..=KEYS_PER_RANK).map(move |key| u64::from(rank) * KEYS_PER_RANK + key);
        for key in keys_of(world.rank()) {
            assert!(table.insert(key, collatz(key))?, "the table is full");
        }
        world.barrier();

        let mut longest = [0, 0];
        for key in keys_of((world.rank() + 1) % world.size()) {
            let [steps, peak] = table.find(key)?.expect("the next rank inserted it");
            assert_eq!([steps, peak], collatz(key));
            longest = longest.max([steps, key]);
        }
        assert_eq!(table.find(u64::MAX)?, None);
        let [steps, key] = world.reduce(longest, Ord::max);
        if world.rank() == 0 {
            println!("of the keys on {} ranks, {key} has the longest sequence, with {steps} steps", world.size());
        }
        Ok(())
    })
}
