//! Every atomic operation on the CPU.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64};

use crate::memory::mapped;
use crate::protocol::arithmetic::{DataType, Operator};

/// One operation on one location. A value is the bits of its type, in the low end of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicOp {
    pub data_type: DataType,
    pub operator: Operator,
    pub operands: [u64; 2],
}

macro_rules! on_integer {
    ($op:ident, $address:ident, $atomic:ty, $integer:ty, $bits:ty) => {{
        let (cell, [first, second]) = (<$atomic>::from_ptr($address.cast()), $op.operands.map(|x| x as $integer));
        let old = match $op.operator {
            Operator::And => cell.fetch_and(first, Relaxed),
            Operator::Or => cell.fetch_or(first, Relaxed),
            Operator::Xor => cell.fetch_xor(first, Relaxed),
            Operator::Add => cell.fetch_add(first, Relaxed),
            Operator::Sub => cell.fetch_sub(first, Relaxed),
            Operator::Mult => {
                cell.fetch_update(Relaxed, Relaxed, |old| Some(old.wrapping_mul(first))).unwrap_or_else(|old| old)
            }
            Operator::Min => cell.fetch_min(first, Relaxed),
            Operator::Max => cell.fetch_max(first, Relaxed),
            Operator::Inc => cell.fetch_add(1, Relaxed),
            Operator::Dec => cell.fetch_sub(1, Relaxed),
            Operator::Set => cell.swap(first, Relaxed),
            Operator::CompareSwap => cell.compare_exchange(first, second, Relaxed, Relaxed).unwrap_or_else(|old| old),
            Operator::Get => cell.load(Relaxed),
            Operator::User | Operator::UserNonCommutative => unreachable!("no domain has a user's operator"),
        };
        old as $bits as u64
    }};
}

macro_rules! on_float {
    ($op:ident, $address:ident, $atomic:ty, $float:ty, $bits:ty) => {{
        let cell = <$atomic>::from_ptr($address.cast());
        let [first, second] = $op.operands.map(|bits| <$float>::from_bits(bits as $bits));
        let new = |old: $float| match $op.operator {
            Operator::Add => Some(old + first),
            Operator::Sub => Some(old - first),
            Operator::Mult => Some(old * first),
            Operator::Min => Some(if old < first { old } else { first }),
            Operator::Max => Some(if old > first { old } else { first }),
            Operator::Inc => Some(old + 1.0),
            Operator::Dec => Some(old - 1.0),
            Operator::Set => Some(first),
            // By bits, as the specification allows: by value, a client's retry loop would spin for ever on a NaN.
            Operator::CompareSwap => (old.to_bits() == first.to_bits()).then_some(second),
            Operator::Get => None,
            _ => unreachable!("no floating-point domain has this operator"),
        };
        let old = cell.fetch_update(Relaxed, Relaxed, |old| new(<$float>::from_bits(old)).map(<$float>::to_bits));
        old.unwrap_or_else(|old| old) as u64
    }};
}

impl AtomicOp {
    /// Returns the old value. It always releases and acquires, which meets any fence flags and is free on x86.
    ///
    /// # Safety
    /// `address` is valid and aligned for the type, and has only atomic accesses meanwhile.
    #[inline]
    pub unsafe fn apply(self, address: *mut u8) -> u64 {
        // SAFETY: the caller's promise.
        mapped::fenced(
            #[inline(always)]
            || unsafe {
                match self.data_type {
                    DataType::I32 => on_integer!(self, address, AtomicI32, i32, u32),
                    DataType::U32 => on_integer!(self, address, AtomicU32, u32, u32),
                    DataType::I64 => on_integer!(self, address, AtomicI64, i64, u64),
                    DataType::U64 => on_integer!(self, address, AtomicU64, u64, u64),
                    DataType::F32 => on_float!(self, address, AtomicU32, f32, u32),
                    DataType::F64 => on_float!(self, address, AtomicU64, f64, u64),
                    DataType::User => unreachable!("no domain has the user's type"),
                }
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use DataType::*;
    use Operator::*;

    fn encode(data_type: DataType, value: i64) -> u64 {
        match data_type {
            F32 => (value as f32).to_bits().into(),
            F64 => (value as f64).to_bits(),
            I32 | U32 => (value as u32).into(),
            _ => value as u64,
        }
    }

    /// The fetched value and the new one.
    fn outcome(data_type: DataType, operator: Operator, old: u64, operands: [u64; 2]) -> (u64, u64) {
        let (mut narrow, mut wide) = (old as u32, old);
        let is_narrow = data_type.size() == Some(4);
        let address = if is_narrow { (&raw mut narrow).cast() } else { (&raw mut wide).cast() };
        // SAFETY: a local of the right size.
        let fetched = unsafe { AtomicOp { data_type, operator, operands }.apply(address) };
        (fetched, if is_narrow { narrow.into() } else { wide })
    }

    #[test]
    fn every_operator_works_on_every_type() {
        let arithmetic = [(Add, 17), (Sub, 7), (Mult, 60), (Min, 5), (Max, 12), (Inc, 13), (Dec, 11)];
        let others = [(And, 4), (Or, 13), (Xor, 9), (Set, 5), (CompareSwap, 12), (Get, 12)];
        for data_type in [I32, U32, I64, U64, F32, F64] {
            let [old, five, nine] = [12, 5, 9].map(|value| encode(data_type, value));
            for (operator, new) in arithmetic.into_iter().chain(others) {
                if data_type.is_integer() || !operator.is_bitwise() {
                    let expected = (old, encode(data_type, new));
                    assert_eq!(outcome(data_type, operator, old, [five, nine]), expected, "{data_type:?} {operator:?}");
                }
            }
            assert_eq!(outcome(data_type, CompareSwap, old, [old, nine]), (old, nine));
            let negative = encode(data_type, -3);
            let least = if matches!(data_type, U32 | U64) { five } else { negative };
            assert_eq!(outcome(data_type, Min, negative, [five, 0]), (negative, least));
        }
    }

    #[test]
    fn compare_swap_matches_the_same_nan() {
        assert_eq!(outcome(F64, CompareSwap, f64::NAN.to_bits(), [f64::NAN.to_bits(), 7]).1, 7);
    }

    #[test]
    fn threads_lose_no_update() {
        let cell = AtomicU64::new(0);
        let op = AtomicOp { data_type: F64, operator: Inc, operands: [0; 2] };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                // SAFETY: the cell is an atomic of the right size.
                scope.spawn(|| (0..50_000).for_each(|_| _ = unsafe { op.apply(cell.as_ptr().cast()) }));
            }
        });
        assert_eq!(f64::from_bits(cell.into_inner()), 200_000.0);
    }
}
