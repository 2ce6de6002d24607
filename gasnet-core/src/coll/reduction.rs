//! What a reduction computes.

use std::ffi::c_void;
use std::fmt;

use super::kernels::{self, Kernel};
use crate::arithmetic::{self, DataType, Operator, spell_operations, spell_types};

/// Sets `right[i]` to `left[i] ⊕ right[i]`.
pub type UserFunction =
    unsafe extern "C" fn(left: *const c_void, right: *mut c_void, count: usize, data: *const c_void);

#[derive(Clone, Copy)]
pub(super) enum Method {
    BuiltIn(Kernel),
    User(UserFunction, *const c_void),
}

#[derive(Clone, Copy)]
pub struct Reduction {
    pub(super) method: Method,
    pub(super) element: u32,
    pub(super) code: Code,
}

impl Reduction {
    /// Takes a `GEX_DT_*` and a `GEX_OP_*` constant, or says why they make no reduction.
    ///
    /// # Safety
    /// If the operation is the user's, any thread may call `user`'s function with its data, on elements of `element`
    /// bytes, until the reduction completes.
    #[inline(always)]
    pub unsafe fn new(
        type_bits: u32,
        element: usize,
        operation_bits: u32,
        user: Option<(UserFunction, *const c_void)>,
    ) -> Result<Self, Refusal> {
        let refuse = |reason| Err(Refusal { reason, type_bits, element, operation_bits });
        let Some(data_type) = DataType::from_bits(type_bits) else { return refuse("that is not one data type") };
        let operator = match arithmetic::Operation::from_bits(operation_bits) {
            Some(arithmetic::Operation { operator, fetches: false }) if operator.reduces() => operator,
            _ => return refuse("the operation must be one of AND, OR, XOR, ADD, MULT, MIN, MAX, USER and USER_NC"),
        };
        let element = match (data_type.size(), u32::try_from(element)) {
            (Some(4), Ok(element @ 4)) | (Some(8), Ok(element @ 8)) | (None, Ok(element @ 1..)) => element,
            (Some(4), _) => return refuse("the size of that type is 4"),
            (Some(_), _) => return refuse("the size of that type is 8"),
            (None, _) => return refuse("an element's size must be at least 1 and below 4 GiB"),
        };
        let method = match (kernels::choose(data_type, operator), user) {
            (Some(kernel), _) => Method::BuiltIn(kernel),
            (None, Some((function, data))) if operator.is_user() => Method::User(function, data),
            _ if operator.is_user() => return refuse("the user's function is NULL"),
            _ if data_type == DataType::User => return refuse("a user's type needs GEX_OP_USER or GEX_OP_USER_NC"),
            _ => return refuse("bitwise operations need an integer type"),
        };
        Ok(Self { method, element, code: Code((data_type as u8) << 5 | operation_bits.trailing_zeros() as u8) })
    }

    /// `None` unless the type is built in and has the operator.
    #[inline]
    pub fn built_in(data_type: DataType, operator: Operator) -> Option<Self> {
        // SAFETY: there is no user's function.
        unsafe { Self::new(data_type.bits(), data_type.size()?, 1 << operator as u32, None).ok() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    reason: &'static str,
    type_bits: u32,
    element: usize,
    operation_bits: u32,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reason, type_bits, element, operation_bits } = *self;
        let (data_type, operation) = (spell_types(type_bits), spell_operations(operation_bits));
        write!(f, "cannot reduce type {data_type} of size {element} with operation {operation}: {reason}")
    }
}

/// A type and an operation in one byte: the positions of their bits.
#[derive(Clone, Copy)]
pub(super) struct Code(pub u8);

impl Code {
    fn operation(self) -> Option<arithmetic::Operation> {
        arithmetic::Operation::from_bits(1 << (self.0 & 31))
    }

    pub fn needs_rank_order(self) -> bool {
        self.operation().is_some_and(|operation| operation.operator == Operator::UserNonCommutative)
    }
}

/// Does not allocate, because a signal handler may ask what a team is doing.
impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data_type = DataType::from_bits(1 << (self.0 >> 5)).map_or("?", DataType::name);
        write!(f, "GEX_DT_{data_type}, GEX_OP_{}", self.operation().map_or("?", arithmetic::Operation::name))
    }
}
