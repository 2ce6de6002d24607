//! Atomic domains, and the three ways that an operation reaches its target.

use std::sync::atomic::{Ordering, fence};

use gasnet_base::Rank;

use super::AtomicOp;
use crate::completion::{Category, Completion, CompletionRef};
use crate::conduit::NativeAtomic;
use crate::memory::{Path, Purpose, Span};
use crate::progress::{CallResult, Context, Engine};
use crate::protocol::arithmetic::{DataType, Operator};
use crate::protocol::message::{Message, message, reply_done};
use crate::protocol::rma::{RdmaRequest, Remote};
use crate::transport::Opcode;

message! {
    struct Atomic {
        part: usize,
        /// Where the sender wants the old value, or 0.
        result: usize,
        address: usize,
        operands: [u64; 2],
        data_type: u32,
        operator: u32,
    }
}

message! {
    struct Fetched {
        part: usize,
        result: usize,
        size: usize,
        old: u64,
    }
}

/// The choice, for a type and a set of operators, between the adapter's atomics and the CPU's.
#[derive(Clone, Copy)]
pub struct Domain {
    uses_adapter: bool,
}

impl Domain {
    /// Every member comes to the same choice from what it knows already, so they need not talk.
    pub fn new(
        engine: &Engine,
        mut members: impl Iterator<Item = Rank> + Clone,
        data_type: DataType,
        operators: impl Iterator<Item = Operator>,
        favors_neighbors: bool,
    ) -> Self {
        let has_key = |member| engine.memory.primary_segment(member).is_some_and(|segment| segment.key.is_some());
        let uses_adapter = !favors_neighbors
            && engine.memory.rma_limits().is_some_and(|limits| limits.atomics)
            && suit_an_adapter(data_type, operators)
            && members.clone().any(|member| engine.topology.neighbor(member).is_none())
            && members.all(has_key);
        Self { uses_adapter }
    }

    /// If not, a member may apply the CPU's atomics to mapped memory by itself.
    pub fn uses_adapter(self) -> bool {
        self.uses_adapter
    }

    /// `result` is the address for the old value, or 0. A set without one counts in [`Category::PUT`], a get in
    /// [`Category::GET`], and the rest in [`Category::ATOMIC`].
    ///
    /// # Safety
    /// The type and the operator are the domain's. The target has lent the location, which is aligned, to the domain.
    /// The result is valid for the type until completion.
    #[inline]
    pub unsafe fn apply(
        self,
        cx: &Context,
        completion: &Completion,
        at: Remote,
        op: AtomicOp,
        result: usize,
    ) -> CallResult {
        let (peer, size) = (at.target.peer, op.data_type.size().expect("no domain has a user's type"));
        let category = match op.operator {
            Operator::Set if result == 0 => Category::PUT,
            Operator::Get => Category::GET,
            _ => Category::ATOMIC,
        };
        match cx.engine.memory.path(at.target, at.address, size, Purpose::Atomic { uses_adapter: self.uses_adapter })? {
            Path::Copy(here) => {
                // SAFETY: the caller's promise, and the location is mapped here.
                unsafe { store(result, size, op.apply(std::ptr::with_exposed_provenance_mut(here))) };
                return Ok(());
            }
            Path::Rdma(key) => {
                fence(Ordering::Release);
                let atomic = native(op).expect("the domain was chosen for these");
                // SAFETY: the caller's promise, or a word that nobody reads.
                let old =
                    unsafe { Span::at(if result == 0 { cx.engine.memory.discard_address() } else { result }, size) };
                RdmaRequest::new(Opcode::Atomic(atomic), at, key, old, category).post(cx, completion)?;
            }
            Path::Messages => {
                fence(Ordering::Release);
                Atomic::reserve(cx, peer, at.flags, 0)?.send(Atomic {
                    part: completion.add(peer, category).into_word(),
                    result,
                    address: at.address,
                    operands: op.operands,
                    data_type: op.data_type as u32,
                    operator: op.operator as u32,
                });
            }
        }
        cx.after_sending(at.flags);
        Ok(())
    }
}

pub(crate) fn on_atomic(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Atomic { part, result, address, operands, data_type, operator }, _) = Atomic::read(cx, source, body);
    let decode = || {
        let (data_type, operator) = (*DataType::ALL.get(data_type as usize)?, *Operator::ALL.get(operator as usize)?);
        Some((AtomicOp { data_type, operator, operands }, data_type.size()?))
    };
    let (op, size) = decode().unwrap_or_else(|| cx.engine.damaged(source));
    // SAFETY: the sender's caller vouched for the location.
    let old = unsafe { op.apply(std::ptr::with_exposed_provenance_mut(address)) };
    if result == 0 {
        reply_done(cx, source, part)
    } else {
        Fetched { part, result, size, old }.reply(cx, source, Span::EMPTY)
    }
}

pub(crate) fn on_fetched(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Fetched { part, result, size, old }, _) = Fetched::read(cx, source, body);
    // SAFETY: the peer returns, once, the part and the place that `apply` sent.
    unsafe {
        store(result, size, old);
        CompletionRef::from_word(part).complete();
    }
}

/// # Safety
/// `result` is 0, or valid for `size` bytes.
#[inline]
unsafe fn store(result: usize, size: usize, value: u64) {
    let place = std::ptr::with_exposed_provenance_mut::<u64>(result);
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            _ if place.is_null() => {}
            4 => place.cast::<u32>().write_unaligned(value as u32),
            _ => place.write_unaligned(value),
        }
    }
}

/// Whether an adapter can do each of the operations in one step.
fn suit_an_adapter(data_type: DataType, mut operators: impl Iterator<Item = Operator>) -> bool {
    operators.all(|operator| native(AtomicOp { data_type, operator, operands: [0; 2] }).is_some())
}

/// The adapter's form of an operation, if it has one.
fn native(op: AtomicOp) -> Option<NativeAtomic> {
    let [first, second] = op.operands;
    Some(match op.operator {
        _ if !matches!(op.data_type, DataType::I64 | DataType::U64) => return None,
        Operator::Add => NativeAtomic::FetchAdd(first),
        Operator::Sub => NativeAtomic::FetchAdd(first.wrapping_neg()),
        Operator::Inc => NativeAtomic::FetchAdd(1),
        Operator::Dec => NativeAtomic::FetchAdd(u64::MAX),
        Operator::Get => NativeAtomic::FetchAdd(0),
        Operator::CompareSwap => NativeAtomic::CompareSwap { expected: first, new: second },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wide_integer_sums_and_swaps_suit_an_adapter() {
        let suits = |data_type, other| suit_an_adapter(data_type, [Operator::Add, other].into_iter());
        assert!(suits(DataType::U64, Operator::Get) && !suits(DataType::U64, Operator::Xor));
        assert!(!suits(DataType::U32, Operator::Add) && !suits(DataType::F64, Operator::Add));
    }
}
