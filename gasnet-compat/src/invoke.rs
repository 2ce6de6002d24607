//! Calls a client's handler through its real signature.

use std::ffi::c_void;
use std::mem::transmute;

type Untyped = unsafe extern "C" fn();
type Token = *const c_void;

macro_rules! argument_type {
    ($name:ident) => {
        i32
    };
}

/// Expands to a `match` with an arm for each prefix of the names, and `otherwise` for longer lists.
macro_rules! by_count {
    ($function:ident $token:ident $payload:ident $arguments:ident $otherwise:block
        [$($taken:ident)*] [$($rest:ident)*] $($arms:tt)*) => {
        by_count!(@next $function $token $payload $arguments $otherwise [$($taken)*] [$($rest)*] $($arms)*
            [$($taken),*] => match $payload {
                None => transmute::<Untyped, unsafe extern "C" fn(Token $(, argument_type!($taken))*)>($function)(
                    $token $(, $taken)*
                ),
                Some(payload) => transmute::<
                    Untyped,
                    unsafe extern "C" fn(Token, *mut u8, usize $(, argument_type!($taken))*),
                >($function)($token, payload.cast(), payload.len() $(, $taken)*),
            },
        )
    };
    (@next $function:ident $token:ident $payload:ident $arguments:ident $otherwise:block
        [$($taken:ident)*] [] $($arms:tt)*) => {
        match *$arguments {
            $($arms)*
            _ => $otherwise
        }
    };
    (@next $function:ident $token:ident $payload:ident $arguments:ident $otherwise:block
        [$($taken:ident)*] [$next:ident $($rest:ident)*] $($arms:tt)*) => {
        by_count!($function $token $payload $arguments $otherwise [$($taken)* $next] [$($rest)*] $($arms)*)
    };
}

/// Few arguments all go in registers, so their call needs no frame of its own.
///
/// # Safety
/// The function takes a token, then the payload's address and length if there is one, then these arguments.
#[inline(always)]
pub unsafe fn invoke(function: Untyped, token: Token, payload: Option<*mut [u8]>, arguments: &[i32]) {
    // SAFETY: the caller's promise.
    unsafe {
        by_count!(function token payload arguments { invoke_long(function, token, payload, arguments) } [] [a b c])
    }
}

/// # Safety
/// As for [`invoke`].
#[inline(never)]
unsafe fn invoke_long(function: Untyped, token: Token, payload: Option<*mut [u8]>, arguments: &[i32]) {
    // SAFETY: the promise of `invoke`.
    unsafe { by_count!(function token payload arguments { unreachable!() } [a b c d] [e f g h i j k l m n o p]) }
}
