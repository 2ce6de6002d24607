//! Calls a client's handler through its real signature.

use std::ffi::c_void;
use std::mem::transmute;

use crate::Span;

type Untyped = unsafe extern "C" fn();
type Token = *const c_void;

macro_rules! argument_type {
    ($name:ident) => {
        i32
    };
}

/// Expands to a `match` with an arm for each prefix of the names.
macro_rules! by_count {
    ($function:ident $token:ident $payload:ident $arguments:ident [$($taken:ident)*] [$($rest:ident)*] $($arms:tt)*) => {
        by_count!(@next $function $token $payload $arguments [$($taken)*] [$($rest)*] $($arms)*
            [$($taken),*] => match $payload {
                None => transmute::<Untyped, unsafe extern "C" fn(Token $(, argument_type!($taken))*)>($function)(
                    $token $(, i32::from_ne_bytes($taken))*
                ),
                Some(payload) => transmute::<
                    Untyped,
                    unsafe extern "C" fn(Token, *mut u8, usize $(, argument_type!($taken))*),
                >($function)($token, payload.start(), payload.len() $(, i32::from_ne_bytes($taken))*),
            },
        )
    };
    (@next $function:ident $token:ident $payload:ident $arguments:ident [$($taken:ident)*] [] $($arms:tt)*) => {
        match *$arguments {
            $($arms)*
            _ => return false,
        }
    };
    (@next $function:ident $token:ident $payload:ident $arguments:ident
        [$($taken:ident)*] [$next:ident $($rest:ident)*] $($arms:tt)*) => {
        by_count!($function $token $payload $arguments [$($taken)* $next] [$($rest)*] $($arms)*)
    };
}

/// False if there are more than 16 arguments.
///
/// # Safety
/// The function takes a token, then the payload's address and length if there is one, then these arguments.
#[inline]
pub unsafe fn invoke(function: Untyped, token: Token, payload: Option<Span>, arguments: &[[u8; 4]]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { by_count!(function token payload arguments [] [a b c d e f g h i j k l m n o p]) };
    true
}
