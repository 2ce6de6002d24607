//! What a reduction computes.

use std::ffi::c_void;
use std::fmt;

use super::kernels::{self, Kernel};
use crate::progress::ApiNames;
use crate::protocol::arithmetic::{DataType, Operator};

/// Sets `right[i]` to `left[i] ⊕ right[i]`.
pub type UserFunction =
    unsafe extern "C" fn(left: *const c_void, right: *mut c_void, count: usize, data: *const c_void);

#[derive(Clone, Copy)]
pub(super) enum ReduceFunction {
    BuiltIn(Kernel),
    User(UserFunction, *const c_void),
}

#[derive(Clone, Copy)]
pub struct Reduction {
    pub(super) method: ReduceFunction,
    pub(super) element: u32,
    pub(super) code: ReductionCode,
}

impl Reduction {
    /// # Safety
    /// If the operator is the user's, any thread may call `user`'s function with its data, on elements of `element`
    /// bytes, until every collective that is made with it has completed.
    #[inline(always)]
    pub unsafe fn new(
        data_type: DataType,
        element: usize,
        operator: Operator,
        user: Option<(UserFunction, *const c_void)>,
    ) -> Result<Self, ReductionError> {
        if !operator.reduces() {
            return Err(ReductionError::Operator);
        }
        let element = match (data_type.size(), u32::try_from(element)) {
            (Some(4), Ok(element @ 4)) | (Some(8), Ok(element @ 8)) | (None, Ok(element @ 1..)) => element,
            (size, _) => return Err(ReductionError::Size(size)),
        };
        let method = match (kernels::choose(data_type, operator), user) {
            (Some(kernel), _) => ReduceFunction::BuiltIn(kernel),
            (None, Some((function, data))) if operator.is_user() => ReduceFunction::User(function, data),
            _ if operator.is_user() => return Err(ReductionError::NoFunction),
            _ if data_type == DataType::User => return Err(ReductionError::NeedsUserOperator),
            _ => return Err(ReductionError::NeedsInteger),
        };
        Ok(Self { method, element, code: ReductionCode((data_type as u8) << 5 | operator as u8) })
    }

    /// `None` unless the type is built in and has the operator.
    #[inline]
    pub fn built_in(data_type: DataType, operator: Operator) -> Option<Self> {
        // SAFETY: there is no user's function.
        unsafe { Self::new(data_type, data_type.size()?, operator, None).ok() }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ReductionError {
    /// It is for atomics only.
    Operator,
    /// With the size of the type, if that is built in. A user's is at least 1 and below 4 GiB.
    Size(Option<usize>),
    NoFunction,
    NeedsUserOperator,
    NeedsInteger,
}

/// A type and an operator in one byte.
#[derive(Clone, Copy)]
pub(super) struct ReductionCode(pub u8);

impl ReductionCode {
    pub(super) fn needs_rank_order(self) -> bool {
        self.0 & 31 == Operator::UserNonCommutative as u8
    }

    /// Does not allocate, because a signal handler may ask what a team is doing.
    pub(super) fn describe(self, names: &ApiNames) -> impl fmt::Display {
        let name = |names: &[&'static str], index: u8| names.get(usize::from(index)).copied().unwrap_or("?");
        let (data_type, operator) = (name(&names.data_types, self.0 >> 5), name(&names.operators, self.0 & 31));
        fmt::from_fn(move |f| write!(f, "{data_type}, {operator}"))
    }
}
