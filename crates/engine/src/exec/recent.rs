//! The objects that a core has reached of late. A step may go to another one each time, as in
//! scalar code or with a callee's variables.

use super::Core;
use crate::memory::Object;
use std::cell::RefCell;
use std::sync::Arc;

const PLACE_BITS: u32 = 5;
const PAGE_BYTES: u64 = 4096;

/// By the page in which each starts.
#[derive(Default)]
pub(super) struct Recent([RefCell<Option<Arc<Object>>>; 1 << PLACE_BITS]);

impl Recent {
    fn place(&self, address: u64) -> &RefCell<Option<Arc<Object>>> {
        let hash = (address / PAGE_BYTES).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &self.0[(hash >> (64 - PLACE_BITS)) as usize]
    }
}

impl Core<'_> {
    /// As [`Objects::near`](crate::memory::Objects::near).
    #[inline]
    pub(crate) fn object_near(&self, address: u64) -> Option<Arc<Object>> {
        let known = &mut *self.memos.recent.place(address).borrow_mut();
        if known.as_ref().is_some_and(|it| it.holds(address) && !it.is_freed()) {
            return known.clone();
        }
        let object = self.run.objects.near(address)?;
        if object.address / PAGE_BYTES == address / PAGE_BYTES {
            *known = Some(object.clone());
        }
        Some(object)
    }

    /// The object that starts here has changed.
    pub(super) fn forget_object(&mut self, address: u64) {
        self.memos.recent.place(address).take();
        self.run.objects.forget(address);
    }
}
