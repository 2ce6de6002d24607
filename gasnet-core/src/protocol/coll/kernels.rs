//! The built-in reductions, compiled for each vector width and chosen by what the processor has.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul};

use crate::protocol::arithmetic::{DataType, Operator};

/// Sets `out[i]` to `left[i] ⊕ right[i]` over `bytes` bytes. Nothing need be aligned, and `out` may be an operand.
///
/// # Safety
/// Each address has `bytes` bytes, and `out` is an operand or overlaps neither. This holds for every function here.
pub(super) type Kernel = unsafe fn(out: *mut u8, left: *const u8, right: *const u8, bytes: usize);

/// Elements to a block. A block is read whole before it is written, so it vectorises even in place.
const BLOCK: usize = 16;

#[inline(always)]
unsafe fn apply<T: Copy>(out: *mut u8, left: *const u8, right: *const u8, bytes: usize, join: impl Fn(T, T) -> T) {
    let (out, left, right, count) = (out.cast::<T>(), left.cast::<T>(), right.cast::<T>(), bytes / size_of::<T>());
    // SAFETY: the kernel's caller gives `count` elements at each address, and every index is below that.
    unsafe {
        for at in (0..count / BLOCK).map(|block| block * BLOCK) {
            let mut block = left.add(at).cast::<[T; BLOCK]>().read_unaligned();
            let other = right.add(at).cast::<[T; BLOCK]>().read_unaligned();
            for index in 0..BLOCK {
                block[index] = join(block[index], other[index]);
            }
            out.add(at).cast::<[T; BLOCK]>().write_unaligned(block);
        }
        for at in count / BLOCK * BLOCK..count {
            out.add(at).write_unaligned(join(left.add(at).read_unaligned(), right.add(at).read_unaligned()));
        }
    }
}

macro_rules! kernel {
    ($type:ty, $join:expr) => {{
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2")]
        unsafe fn wide(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
            // SAFETY: the same contract as the kernel's.
            unsafe { apply::<$type>(out, left, right, bytes, $join) }
        }
        #[inline(never)]
        unsafe fn many(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
            // SAFETY: the same contract as the kernel's, and `wide` runs only on a processor that has its features.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                if is_x86_feature_detected!("avx2") {
                    return wide(out, left, right, bytes);
                }
                apply::<$type>(out, left, right, bytes, $join)
            }
        }
        unsafe fn kernel(out: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
            const ONE: usize = size_of::<$type>();
            // SAFETY: the kernel's contract.
            unsafe {
                if bytes == ONE { apply::<$type>(out, left, right, ONE, $join) } else { many(out, left, right, bytes) }
            }
        }
        Some(kernel as Kernel)
    }};
}

fn lesser<T: PartialOrd>(left: T, right: T) -> T {
    if right < left { right } else { left }
}

fn greater<T: PartialOrd>(left: T, right: T) -> T {
    if right > left { right } else { left }
}

/// Signed and unsigned integers differ only in their order.
macro_rules! integers {
    ($signed:ty, $unsigned:ty) => {{
        let unsigned = [
            kernel!($unsigned, BitAnd::bitand),
            kernel!($unsigned, BitOr::bitor),
            kernel!($unsigned, BitXor::bitxor),
            kernel!($unsigned, <$unsigned>::wrapping_add),
            None,
            kernel!($unsigned, <$unsigned>::wrapping_mul),
            kernel!($unsigned, lesser),
            kernel!($unsigned, greater),
        ];
        let mut signed = unsigned;
        signed[Operator::Min as usize] = kernel!($signed, lesser);
        signed[Operator::Max as usize] = kernel!($signed, greater);
        [signed, unsigned]
    }};
}

macro_rules! floats {
    ($type:ty) => {{
        let (add, multiply) = (kernel!($type, Add::add), kernel!($type, Mul::mul));
        [None, None, None, add, None, multiply, kernel!($type, lesser), kernel!($type, greater)]
    }};
}

/// By type and operator, in the order of their declarations.
static KERNELS: [[Option<Kernel>; 8]; 6] = {
    let (narrow, wide) = (integers!(i32, u32), integers!(i64, u64));
    [narrow[0], narrow[1], wide[0], wide[1], floats!(f32), floats!(f64)]
};

#[inline]
pub(super) fn choose(data_type: DataType, operator: Operator) -> Option<Kernel> {
    *KERNELS.get(data_type as usize)?.get(operator as usize)?
}
