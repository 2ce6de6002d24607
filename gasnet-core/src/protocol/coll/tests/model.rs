//! Collectives with real buffers, and a plain model of what they must leave in them.

use std::ffi::c_void;
use std::slice;

use proptest::prelude::Rng;

use super::simulation::random;
use crate::protocol::arithmetic::{DataType, Operator};
use crate::protocol::coll::{CollKind, Collective, Reduction, SyncFlags};
use gasnet_base::Rank;

#[derive(Clone, Copy, Debug)]
pub(super) enum Arithmetic {
    BuiltIn(DataType, Operator),
    /// Elements are rows of this many maps x ↦ ax + b on bytes, and are composed: that does not commute.
    Compose(usize),
}

unsafe extern "C" fn compose(left: *const c_void, right: *mut c_void, count: usize, maps: *const c_void) {
    let len = count * maps.addr();
    // SAFETY: a reduction passes `count` elements in each of two disjoint buffers.
    let (left, right) =
        unsafe { (slice::from_raw_parts(left.cast::<[u8; 2]>(), len), slice::from_raw_parts_mut(right.cast(), len)) };
    for (first, second) in left.iter().zip(right) {
        *second = then(*first, *second);
    }
}

/// Factors are made odd, so that no operand is ever forgotten.
fn then([a, b]: [u8; 2], [c, d]: [u8; 2]) -> [u8; 2] {
    [(a | 1).wrapping_mul(c | 1), b.wrapping_mul(c | 1).wrapping_add(d)]
}

macro_rules! apply {
    ($type:ty, $left:expr, $right:expr, |$a:ident, $b:ident| $result:expr) => {{
        let [$a, $b] = [$left, $right].map(|bytes| <$type>::from_ne_bytes(bytes.try_into().unwrap()));
        ($result as $type).to_ne_bytes().to_vec()
    }};
}

impl Arithmetic {
    fn reduction(self) -> Reduction {
        match self {
            Self::BuiltIn(data_type, operator) => Reduction::built_in(data_type, operator).unwrap(),
            // SAFETY: `compose` takes its data for the number of two-byte maps in an element.
            Self::Compose(maps) => unsafe {
                Reduction::new(
                    DataType::User,
                    2 * maps,
                    Operator::UserNonCommutative,
                    Some((compose, maps as *const c_void)),
                )
                .unwrap()
            },
        }
    }

    fn join(self, left: &[u8], right: &[u8]) -> Vec<u8> {
        let Self::BuiltIn(data_type, operator) = self else {
            return left.as_chunks().0.iter().zip(right.as_chunks().0).flat_map(|(&a, &b)| then(a, b)).collect();
        };
        let whole = |a: i128, b: i128| match operator {
            Operator::And => a & b,
            Operator::Or => a | b,
            Operator::Xor => a ^ b,
            Operator::Add => a + b,
            Operator::Mult => a.wrapping_mul(b),
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
            _ => unreachable!(),
        };
        match data_type {
            DataType::I32 => apply!(i32, left, right, |a, b| whole(a.into(), b.into())),
            DataType::U32 => apply!(u32, left, right, |a, b| whole(a.into(), b.into())),
            DataType::I64 => apply!(i64, left, right, |a, b| whole(a.into(), b.into())),
            DataType::U64 => apply!(u64, left, right, |a, b| whole(a.into(), b.into())),
            DataType::F32 => apply!(f32, left, right, |a, b| whole(a as i128, b as i128)),
            DataType::F64 | DataType::User => apply!(f64, left, right, |a, b| whole(a as i128, b as i128)),
        }
    }

    /// Floating-point operands are ±1 and ±2, whose sums and products are exact in any order.
    fn make_exact(self, bytes: &mut [u8]) {
        let small = |byte: u8| [-2.0f32, -1.0, 1.0, 2.0][usize::from(byte % 4)];
        match self {
            Self::BuiltIn(DataType::F32, _) => {
                bytes.as_chunks_mut().0.iter_mut().for_each(|x| *x = small(x[0]).to_ne_bytes())
            }
            Self::BuiltIn(DataType::F64, _) => {
                bytes.as_chunks_mut().0.iter_mut().for_each(|x| *x = f64::from(small(x[0])).to_ne_bytes())
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct CollCase {
    pub kind: CollKind,
    pub root: usize,
    /// Rounded up to whole elements in a reduction.
    pub bytes: usize,
    pub arithmetic: Arithmetic,
    pub in_place: bool,
    pub sync_flags: SyncFlags,
}

/// Stands after each buffer, and before it to spoil its alignment.
const GUARD: u8 = 0xa5;

pub(super) struct CollFixture {
    call: CollCase,
    sources: Vec<Vec<u8>>,
    destinations: Vec<Vec<u8>>,
}

impl CollCase {
    pub(super) fn plain(kind: CollKind, root: usize, bytes: usize) -> Self {
        let arithmetic = Arithmetic::BuiltIn(DataType::U64, Operator::Add);
        Self { kind, root, bytes, arithmetic, in_place: false, sync_flags: SyncFlags::default() }
    }

    fn reduces(&self) -> bool {
        matches!(self.kind, CollKind::ReduceToOne | CollKind::ReduceToAll)
    }

    pub(super) fn prepare(mut self, seed: u64, members: usize) -> CollFixture {
        self.root = if self.kind.has_root() { self.root % members } else { 0 };
        if self.reduces() {
            self.bytes = self.bytes.max(1).next_multiple_of(self.arithmetic.reduction().element as usize);
        }
        let mut random = random(seed);
        let buffers = (0..members).map(|member| {
            let (read, written) = self.kind.blocks(members, member == self.root);
            let mut source = vec![0; read * self.bytes];
            random.fill_bytes(&mut source);
            self.arithmetic.make_exact(&mut source);
            let mut destination = vec![GUARD; read.max(written) * self.bytes + 2];
            if self.in_place {
                destination[1..][..source.len()].copy_from_slice(&source);
            }
            (source, destination)
        });
        let (sources, destinations) = buffers.unzip();
        CollFixture { call: self, sources, destinations }
    }
}

impl CollFixture {
    pub(super) fn collective(&mut self, member: usize) -> Collective {
        let CollCase { kind, root, bytes, arithmetic, in_place, sync_flags } = self.call;
        let destination = self.destinations[member][1..].as_mut_ptr();
        let source = if in_place { destination } else { self.sources[member].as_ptr() };
        // SAFETY: `prepare` sized the buffers, and tests keep a fixture until its simulation has run.
        let collective = unsafe {
            match self.call.reduces() {
                true => {
                    let root = kind.has_root().then_some(root as Rank);
                    Collective::reducing(arithmetic.reduction(), root, destination, source, bytes)
                }
                false if kind == CollKind::Barrier => Collective::barrier(),
                false => Collective::moving(kind, root as Rank, destination, source, bytes),
            }
        };
        collective.with(sync_flags)
    }

    pub(super) fn check(&self) {
        let CollCase { kind, root, bytes, arithmetic, in_place, .. } = self.call;
        let element = arithmetic.reduction().element as usize;
        let join = |a: Vec<u8>, b: Vec<u8>| {
            a.chunks(element).zip(b.chunks(element)).flat_map(|(a, b)| arithmetic.join(a, b)).collect()
        };
        let whole = match kind {
            CollKind::ReduceToOne | CollKind::ReduceToAll => self.sources.iter().cloned().reduce(join).unwrap(),
            _ => self.sources.concat(),
        };
        for (member, destination) in self.destinations.iter().enumerate() {
            let block = |source: &Vec<u8>| source[member * bytes..][..bytes].to_vec();
            let result = match kind {
                CollKind::ReduceToOne | CollKind::Gather if member != root => &Vec::new(),
                CollKind::Scatter => &block(&self.sources[root]),
                CollKind::Exchange => &self.sources.iter().flat_map(block).collect(),
                _ => &whole,
            };
            let mut expected = vec![GUARD; destination.len()];
            if in_place {
                expected[1..][..self.sources[member].len()].copy_from_slice(&self.sources[member]);
            }
            expected[1..][..result.len()].copy_from_slice(result);
            assert!(*destination == expected, "member {member} has a wrong result of {:?}", self.call);
        }
    }
}
