//! The benchmarks, by the names that `c/main.c` knows, and what each is swept over.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// One figure.
    None,
    Bytes(&'static [u64]),
    /// The word names what is counted.
    Count(&'static str, &'static [u64]),
    /// A job of its own for each number of ranks.
    Ranks(&'static [u64]),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Benchmark {
    pub name: &'static str,
    pub title: &'static str,
    pub sweep: Sweep,
    /// Less is better in every unit.
    pub unit: &'static str,
    pub has_mpi_twin: bool,
}

/// Its figure is the time of the whole job.
pub const START_UP: &str = "start_up";

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const MESSAGES: Sweep = Sweep::Bytes(&[0, 8, 64, 512, 4 * KIB, 32 * KIB]);
const TRANSFERS: Sweep = Sweep::Bytes(&[8, 64, 512, 4 * KIB, 128 * KIB, MIB, 16 * MIB]);
const COLLECTIVES: Sweep = Sweep::Bytes(&[8, 64, 512, 4 * KIB, 64 * KIB, MIB]);
const FEW_PIECES: Sweep = Sweep::Count("pieces", &[2, 8]);
const GROWTH: Sweep = Sweep::Ranks(&[2, 8, 64, 128]);

const fn timed(name: &'static str, title: &'static str, sweep: Sweep) -> Benchmark {
    Benchmark { name, title, sweep, unit: "ns", has_mpi_twin: true }
}

pub static BENCHMARKS: [Benchmark; 21] = [
    timed("round_trip", "Message round trip", MESSAGES),
    timed("message_flood", "One message of a flood", MESSAGES),
    timed("put", "Blocking put", TRANSFERS),
    timed("get", "Blocking get", TRANSFERS),
    timed("put_flood", "One put of a flood", Sweep::Bytes(&[8, 64, 512, 4 * KIB, 64 * KIB])),
    timed("put_strided", "Strided put of 1,024 pieces, by piece size", Sweep::Bytes(&[4, 8, 24, 64, 512])),
    timed("put_few_strided", "Strided put of a few words", FEW_PIECES),
    Benchmark { has_mpi_twin: false, ..timed("put_few_vector", "Vector put of a few words", FEW_PIECES) },
    timed("fetch_add", "Blocking fetch-and-add", Sweep::None),
    timed("add_flood", "One atomic add of a flood", Sweep::None),
    timed("barrier", "Barrier", Sweep::Ranks(&[2, 8, 32])),
    timed("allreduce", "All-reduce of 64-bit sums", COLLECTIVES),
    timed("broadcast", "Broadcast", COLLECTIVES),
    timed("broadcast_in_segment", "Broadcast between segments", Sweep::Bytes(&[64 * KIB, MIB])),
    timed("random_access", "Random update, by table size per rank", Sweep::Bytes(&[64 * KIB, MIB, 16 * MIB])),
    timed("halo", "Halo exchange in two dimensions", Sweep::Count("cells on an edge", &[16, 64, 256, 1024])),
    Benchmark {
        has_mpi_twin: false,
        ..timed("thread_flood", "One message of a flood from threads", Sweep::Count("threads", &[1, 2, 8, 64]))
    },
    timed("idle_poll", "Poll that finds nothing", GROWTH),
    Benchmark { unit: "% of a core", ..timed("blocked_cpu", "CPU use of a blocked rank", Sweep::None) },
    Benchmark { unit: "MiB", ..timed("memory", "Memory per rank after all-to-all messages", GROWTH) },
    Benchmark { unit: "ms", ..timed(START_UP, "A job that starts, passes a barrier and ends", GROWTH) },
];

impl Sweep {
    pub fn quantity(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Bytes(_) => "bytes",
            Self::Count(word, _) => word,
            Self::Ranks(_) => "ranks",
        }
    }

    /// A parameter as people write it.
    pub fn spell(self, parameter: u64) -> String {
        match (self, parameter) {
            (Self::None, _) => String::new(),
            (Self::Bytes(_), MIB..) => format!("{}M", parameter / MIB),
            (Self::Bytes(_), KIB..) => format!("{}K", parameter / KIB),
            _ => parameter.to_string(),
        }
    }
}

/// One figure to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub benchmark: &'static Benchmark,
    pub parameter: u64,
    pub ranks: u64,
}

impl Benchmark {
    pub fn points(&'static self, ranks: u64, max_ranks: u64, max_bytes: u64) -> impl Iterator<Item = Point> {
        let (parameters, limit): (&[u64], _) = match self.sweep {
            Sweep::None => (&[0], 0),
            Sweep::Bytes(sizes) => (sizes, max_bytes),
            Sweep::Count(_, counts) => (counts, u64::MAX),
            Sweep::Ranks(counts) => (counts, max_ranks),
        };
        parameters.iter().filter(move |&&parameter| parameter <= limit).map(move |&parameter| Point {
            benchmark: self,
            parameter,
            ranks: if matches!(self.sweep, Sweep::Ranks(_)) { parameter } else { ranks },
        })
    }
}
