//! Events, implicit operations and access regions.

use std::ffi::c_int;

use gasnet_core::event::{Category, Event};
use gasnet_core::fatal;
use gasnet_core::trace::{Topic, Watch};

use crate::codes::readiness_code;
use crate::convert::{Flags, array_mut};
use crate::state::caller;

#[inline(always)]
fn watch(call: &'static str, events: &[Event]) -> Watch {
    events.iter().for_each(|event| event.must_be_live(call));
    Watch::call(call, Topic::Synchronisation, None, 0)
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_test(event: Event) -> c_int {
    readiness_code(watch("gex_Event_Test", &[event]).keep_if(caller().test(event)))
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_wait(event: Event) {
    let _watch = watch("gex_Event_Wait", &[event]);
    caller().wait(event);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_TestSome(events: *mut Event, count: usize, _flags: Flags) -> c_int {
    // SAFETY: the client's array.
    let events = unsafe { array_mut("gex_Event_TestSome", events, count) };
    readiness_code(watch("gex_Event_TestSome", events).keep_if(caller().test_many(events, true)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_TestAll(events: *mut Event, count: usize, _flags: Flags) -> c_int {
    // SAFETY: the client's array.
    let events = unsafe { array_mut("gex_Event_TestAll", events, count) };
    readiness_code(watch("gex_Event_TestAll", events).keep_if(caller().test_many(events, false)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_WaitSome(events: *mut Event, count: usize, _flags: Flags) {
    // SAFETY: the client's array.
    let events = unsafe { array_mut("gex_Event_WaitSome", events, count) };
    let _watch = watch("gex_Event_WaitSome", events);
    caller().wait_many(events, true);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_Event_WaitAll(events: *mut Event, count: usize, _flags: Flags) {
    // SAFETY: the client's array.
    let events = unsafe { array_mut("gex_Event_WaitAll", events, count) };
    let _watch = watch("gex_Event_WaitAll", events);
    caller().wait_many(events, false);
}

#[unsafe(no_mangle)]
extern "C" fn gex_Event_QueryLeaf(root: Event, category: Category) -> Event {
    if !category.0.is_power_of_two() || category.0 > Category::ALL.0 {
        fatal!("gex_Event_QueryLeaf: {:#x} is not one category; pass a single GEX_EC_ value", category.0);
    }
    root.must_be_live("gex_Event_QueryLeaf");
    root.leaf(category)
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_Test(categories: Category, _flags: Flags) -> c_int {
    readiness_code(watch("gex_NBI_Test", &[]).keep_if(caller().test_implicit(categories)))
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_Wait(categories: Category, _flags: Flags) {
    let _watch = watch("gex_NBI_Wait", &[]);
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
