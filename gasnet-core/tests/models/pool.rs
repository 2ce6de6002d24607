//! The free list of the bounce buffers.

#[path = "../../src/memory/free_list.rs"]
mod free_list;

use free_list::FreeList;

use crate::{Plain, check_then};

/// Two buffers, so that three threads run out of them.
struct Pool(FreeList, [Plain; 2]);

impl Default for Pool {
    fn default() -> Self {
        Self(FreeList::new(2), Default::default())
    }
}

fn borrow(Pool(free, buffers): &Pool) {
    if let Some(index) = free.take() {
        buffers[index as usize].add();
        free.give_back(index);
    }
}

#[test]
fn a_buffer_has_one_user_at_a_time_and_none_is_lost() {
    check_then(&[borrow, borrow, borrow], |Pool(free, _)| {
        assert_eq!([free.take(), free.take(), free.take()], [Some(0), Some(1), None]);
    });
}
