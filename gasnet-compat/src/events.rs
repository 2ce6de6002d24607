//! Events, implicit operations and access regions.

use std::ffi::c_int;

use gasnet_core::event::{Category, Event};
use gasnet_core::fatal;

use crate::convert::{Flags, array, readiness_code};
use crate::state::caller;

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_test(event: Event) -> c_int {
    readiness_code(caller().test(event))
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_wait(event: Event) {
    caller().wait(event);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_TestSome(events: *mut Event, count: usize, _flags: Flags) -> c_int {
    // SAFETY: the client's array.
    readiness_code(caller().test_many(unsafe { array(events, count) }, true))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_TestAll(events: *mut Event, count: usize, _flags: Flags) -> c_int {
    // SAFETY: the client's array.
    readiness_code(caller().test_many(unsafe { array(events, count) }, false))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_WaitSome(events: *mut Event, count: usize, _flags: Flags) {
    // SAFETY: the client's array.
    caller().wait_many(unsafe { array(events, count) }, true);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_WaitAll(events: *mut Event, count: usize, _flags: Flags) {
    // SAFETY: the client's array.
    caller().wait_many(unsafe { array(events, count) }, false);
}

#[unsafe(no_mangle)]
extern "C" fn gex_Event_QueryLeaf(root: Event, category: Category) -> Event {
    if !category.0.is_power_of_two() || category.0 > Category::ALL.0 {
        fatal!("gex_Event_QueryLeaf: {:#x} is not one category; pass a single GEX_EC_ value", category.0);
    }
    root.leaf(category)
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_Test(categories: Category, _flags: Flags) -> c_int {
    readiness_code(caller().test_implicit(categories))
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_Wait(categories: Category, _flags: Flags) {
    caller().wait_implicit(categories);
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_BeginAccessRegion(_flags: Flags) {
    caller().begin_region();
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_EndAccessRegion(_flags: Flags) -> Event {
    caller().end_region()
}
