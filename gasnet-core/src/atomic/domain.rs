//! Atomic domains, and the three ways that an operation reaches its target.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering, fence};

use super::{Request, Rules, native};
use crate::arithmetic::{self, DataType, Operator};
use crate::conduit::SharedMemory;
use crate::event::{Attempt, Category, Operation, Pledge};
use crate::object::Team;
use crate::rma::Remote;
use crate::transport::{Delivery, Kind, damaged};
use crate::{Caller, Job, Span, fatal};

/// The C header reads the fields up to `inline_operations` as `struct gasnetrs_domain`.
#[repr(C)]
pub struct Domain {
    pub team: &'static Team,
    pub world: &'static Team,
    /// By type, the operations that the header may do itself on mapped memory.
    inline_operations: [u32; 6],
    pub flags: u32,
    pub client_data: AtomicPtr<()>,
    pub rules: Rules,
    uses_adapter: bool,
}

/// One client call, but for its target.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub name: &'static str,
    pub type_bits: u32,
    pub operation_bits: u32,
    pub operands: [u64; 2],
    /// The address for the old value, if the operation fetches it.
    pub result: usize,
}

/// Where an adapter writes the old values that nobody wants.
static DISCARD: AtomicU64 = AtomicU64::new(0);

impl<S: SharedMemory> Job<S> {
    /// Every member comes to the same choice from what it knows already, so they need not talk.
    pub fn new_domain(&self, team: &'static Team, rules: Rules, flags: u32, favours_neighbours: bool) -> Domain {
        let members = || (0..team.size).map(|rank| team.job_rank(rank));
        let uses_adapter = !favours_neighbours
            && self.link.as_ref().is_some_and(|link| link.limits.atomics)
            && rules.suit_an_adapter()
            && members().any(|member| self.topology.neighbour(member).is_none())
            && members().all(|member| self.remote_segments.primary(member).is_some_and(|its| its.key.is_some()));
        let is_inline = |index| !uses_adapter && DataType::ALL[index] == rules.data_type;
        Domain {
            team,
            world: self.world,
            inline_operations: std::array::from_fn(|index| if is_inline(index) { rules.operations } else { 0 }),
            flags,
            client_data: AtomicPtr::default(),
            rules,
            uses_adapter,
        }
    }
}

impl<S: SharedMemory> Caller<S> {
    /// A set counts in [`Category::PUT`], a get in [`Category::GET`] and the rest in [`Category::ATOMIC`].
    ///
    /// # Safety
    /// A fetching call's result is valid for the type until completion.
    #[inline]
    pub unsafe fn atomic(&self, operation: &'static Operation, domain: &Domain, at: Remote, call: Call) -> Attempt {
        let (Remote { target, address, manner }, rules) = (at, domain.rules);
        let arithmetic::Operation { operator, fetches } = rules
            .admit(call.type_bits, call.operation_bits, address)
            .unwrap_or_else(|reason| fatal!("{}: {reason}", call.name));
        if fetches && call.result == 0 {
            fatal!("{}: the operation fetches a value, but result_p is null; give it a place", call.name);
        }
        let result = if fetches { call.result } else { 0 };
        let request = Request { data_type: rules.data_type, operator, operands: call.operands };
        let segment = self.job.segment_around(call.name, target, address, rules.size());
        if !domain.uses_adapter
            && let Some(here) = segment.local_address(address)
        {
            // SAFETY: the target is aligned and within a mapped segment, and the caller vouches for the result.
            unsafe { store(result, rules.size(), request.apply(std::ptr::with_exposed_provenance_mut(here))) };
            return Ok(());
        }
        let category = match operator {
            Operator::Set if !fetches => Category::PUT,
            Operator::Get => Category::GET,
            _ => Category::ATOMIC,
        };
        fence(Ordering::Release);
        if domain.uses_adapter {
            let (key, atomic) = segment.key.zip(native(request)).expect("the domain was chosen for these");
            let place = if fetches { result } else { DISCARD.as_ptr().expose_provenance() };
            // SAFETY: the caller's promise, or a static.
            self.atomic_native(operation, category, at, key, atomic, unsafe { Span::at(place, 8) })?;
        } else {
            let draft = self.service(target.peer, manner, 6, 0)?;
            let code = (call.type_bits as usize) << 32 | call.operation_bits as usize;
            let [first, second] = call.operands.map(|operand| operand as usize);
            draft.send(
                Kind::Atomic,
                &[operation.pledge(target.peer, category).into_word(), result, address, code, first, second],
                0,
            );
        }
        self.after_sending(manner);
        Ok(())
    }

    pub(crate) fn on_atomic(&self, delivery: &Delivery<'_>) {
        let [pledge, result, address, code, first, second] = delivery.words();
        let decoded = DataType::from_bits((code >> 32) as u32).zip(arithmetic::Operation::from_bits(code as u32));
        let (data_type, operation) = decoded.unwrap_or_else(|| damaged(delivery.source));
        let size = data_type.size().unwrap_or_else(|| damaged(delivery.source));
        let request = Request { data_type, operator: operation.operator, operands: [first as u64, second as u64] };
        // SAFETY: the sender checked that the target is aligned and within this rank's segment.
        let old = unsafe { request.apply(std::ptr::with_exposed_provenance_mut(address)) };
        if operation.fetches {
            self.reply_service(delivery.source, Kind::Fetched, &[pledge, result, size, old as usize], Span::EMPTY);
        } else {
            self.reply_done(delivery.source, pledge);
        }
    }
}

pub(crate) fn on_fetched(delivery: &Delivery<'_>) {
    let [pledge, result, size, old] = delivery.words();
    // SAFETY: the peer returns, once, the pledge and the place that `atomic` sent.
    unsafe {
        store(result, size, old as u64);
        Pledge::from_word(pledge).fulfil();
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
