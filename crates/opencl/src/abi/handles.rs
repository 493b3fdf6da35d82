//! Objects, their handles and their reference counts.
//!
//! The loader reads a dispatch table through each handle before we see it. So a handle points to a
//! word that outlives its object, and a released one can be told from a live one.

use super::dispatch::{Dispatch, TABLE};
use super::{Error, Res};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

/// This many released handles wait before the oldest is used again.
const RESTING_HANDLES: usize = 1 << 18;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub usize);

pub trait Object: Any + Send + Sync {
    const NOUN: &str;
    const INVALID: Error;

    fn identity(&self) -> &Identity;

    fn handle(&self) -> Handle {
        self.identity().handle()
    }
}

/// An object's entry in the table, once the program has been given it.
#[derive(Default)]
pub struct Identity(OnceLock<Handle>);

struct Entry {
    object: Weak<dyn Any + Send + Sync>,
    /// The program's references. Other objects and commands may keep the object alive too.
    references: u32,
    kept: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Default)]
struct Table {
    live: FxHashMap<Handle, Entry>,
    resting: VecDeque<Handle>,
}

static OBJECTS: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

/// Implements [`Object`] for a type with an `identity` field.
macro_rules! object {
    ($type:ty, $noun:literal, $invalid:ident) => {
        impl $crate::abi::Object for $type {
            const NOUN: &str = $noun;
            const INVALID: $crate::abi::Error = error!($invalid);

            fn identity(&self) -> &$crate::abi::Identity {
                &self.identity
            }
        }
    };
}

impl Handle {
    pub const NULL: Handle = Handle(0);

    pub(super) fn fresh() -> Handle {
        Handle(Box::into_raw(Box::<&Dispatch>::new(&TABLE)) as usize)
    }
}

impl Identity {
    pub fn handle(&self) -> Handle {
        self.0.get().copied().unwrap_or_default()
    }

    pub fn references(&self) -> u32 {
        OBJECTS.lock().live.get(&self.handle()).map_or(0, |entry| entry.references)
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        if let Some(handle) = self.0.get() {
            let mut table = OBJECTS.lock();
            table.live.remove(handle);
            table.resting.push_back(*handle);
        }
    }
}

/// Gives the program its first reference.
pub fn publish<T: Object>(object: impl Into<Arc<T>>) -> Handle {
    let object: Arc<T> = object.into();
    let mut table = OBJECTS.lock();
    let rested = (table.resting.len() > RESTING_HANDLES).then(|| table.resting.pop_front());
    let handle =
        *object.identity().0.get_or_init(|| rested.flatten().unwrap_or_else(Handle::fresh));
    let entry = Entry { object: Arc::downgrade(&object) as _, references: 1, kept: Some(object) };
    table.live.insert(handle, entry);
    handle
}

fn invalid<T: Object>(handle: Handle) -> Error {
    T::INVALID.because(match handle {
        Handle::NULL => format!("the {} is null", T::NOUN),
        _ => format!("the {} was never created, or is released", T::NOUN),
    })
}

pub fn get<T: Object>(handle: Handle) -> Res<Arc<T>> {
    let object = OBJECTS.lock().live.get(&handle).and_then(|entry| entry.object.upgrade());
    object.and_then(|it| it.downcast().ok()).ok_or_else(|| invalid::<T>(handle))
}

pub fn retain<T: Object>(handle: Handle) -> Res {
    let object = get::<T>(handle)?;
    if let Some(entry) = OBJECTS.lock().live.get_mut(&handle) {
        entry.references += 1;
        entry.kept = Some(object.clone());
    }
    Ok(())
}

pub fn release<T: Object>(handle: Handle) -> Res {
    // It is dropped after the lock, since dropping it may call the program.
    let _object = get::<T>(handle)?;
    let mut table = OBJECTS.lock();
    let entry = table.live.get_mut(&handle).filter(|entry| entry.references > 0);
    let entry = entry.ok_or_else(|| invalid::<T>(handle))?;
    entry.references -= 1;
    entry.kept.take_if(|_| entry.references == 0);
    Ok(())
}
