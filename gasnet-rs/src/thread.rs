//! Each thread's context, and the rule that code which runs inside a poll does not use it.

use std::cell::{Cell, OnceCell};
use std::mem::ManuallyDrop;
use std::ptr;

use gasnet_core::progress::Context;

use crate::process::job;

thread_local! {
    /// Null before the thread's first call, and while the context is withheld.
    static CONTEXT: Cell<*const Context> = const { Cell::new(ptr::null()) };
    static HAS_ENTERED: Cell<bool> = const { Cell::new(false) };
    static OWNER: OnceCell<Owner> = const { OnceCell::new() };
}

/// Gives the context back when the thread ends.
struct Owner;

impl Drop for Owner {
    fn drop(&mut self) {
        // A handler that calls `exit` comes here with the context in use, and withheld.
        let cx = CONTEXT.replace(ptr::null());
        if !cx.is_null() {
            HAS_ENTERED.set(false);
            // SAFETY: `enter` made the pointer from a box, and no poll is under way.
            job().leave(unsafe { Box::from_raw(cx.cast_mut()) });
        }
    }
}

#[cold]
#[inline(never)]
fn enter() -> *const Context {
    assert!(!HAS_ENTERED.replace(true), "a handler or a reduction's closure may not communicate or wait");
    CONTEXT.set(Box::into_raw(job().enter()));
    // After the owner's end, a later destructor's context is leaked.
    let _ = OWNER.try_with(|owner| _ = owner.get_or_init(|| Owner));
    CONTEXT.get()
}

/// Panics if the context is withheld. `work` may poll only if its caller has a `Team`; `handlers` says why.
#[inline(always)]
pub(crate) fn with_context<R>(work: impl FnOnce(&Context) -> R) -> R {
    let cx = CONTEXT.get();
    // SAFETY: the context stays until this thread ends.
    work(unsafe { &*if cx.is_null() { enter() } else { cx } })
}

/// For a poll by a caller that has no `Team`, and so may outlive the handlers.
pub(crate) fn with_context_detached<R>(work: impl FnOnce(&Context) -> R) -> R {
    with_context(|cx| {
        let _withheld = Withheld::new();
        work(cx)
    })
}

/// Whether this thread is inside a poll.
pub(crate) fn is_withheld() -> bool {
    CONTEXT.get().is_null() && HAS_ENTERED.get()
}

/// While one lives, [`with_context`] panics.
pub(crate) struct Withheld(*const Context);

impl Withheld {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(CONTEXT.replace(ptr::null()))
    }

    /// Whether the context was available until now.
    #[inline(always)]
    pub(crate) fn is_outermost(&self) -> bool {
        !self.0.is_null()
    }
}

impl Drop for Withheld {
    #[inline(always)]
    fn drop(&mut self) {
        CONTEXT.set(self.0);
    }
}

/// Runs the client's code from inside a poll, which a panic must not unwind. The error is the panic's message.
#[inline(always)]
pub(crate) fn catching<R>(work: impl FnOnce() -> R) -> Result<R, String> {
    #[cold]
    fn describe(payload: Box<dyn std::any::Any + Send>) -> String {
        // Its destructor could panic too.
        crate::error::panic_message(&**ManuallyDrop::new(payload)).to_owned()
    }
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(describe)
}
