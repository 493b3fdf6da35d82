//! Contexts.

use crate::abi::{self, Callback, DEVICE, Handle, Identity, In, Info, Object, Res};
use crate::{device, platform};
use opencl_sys::*;
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Context {
    identity: Identity,
    properties: Vec<isize>,
    destructors: Destructors,
}

object!(Context, "context", CL_INVALID_CONTEXT);

/// The program's functions to call when an object goes.
#[derive(Default)]
pub struct Destructors(Mutex<Vec<Destructor>>);

type Destructor = Box<dyn FnOnce() + Send>;

impl Destructors {
    pub fn add(&self, object: Handle, notify: Callback, data: usize) -> Res {
        let notify = notify.ok_or_else(|| error!(CL_INVALID_VALUE, "`pfn_notify` is null"))?;
        self.0.lock().push(Box::new(move || notify(object, data)));
        Ok(())
    }
}

impl Drop for Destructors {
    fn drop(&mut self) {
        let newest_first = self.0.get_mut().drain(..).rev();
        newest_first.filter(|_| !crate::is_exiting()).for_each(|destructor| destructor());
    }
}

impl Context {
    /// `noun` names the object that belongs to `other`.
    pub fn check_same(self: &Arc<Self>, other: &Arc<Context>, noun: &str) -> Res {
        require!(
            Arc::ptr_eq(self, other),
            CL_INVALID_CONTEXT,
            "the {noun} belongs to another context"
        );
        Ok(())
    }
}

pub fn check_callback(is_given: bool, data: usize) -> Res {
    require!(is_given || data == 0, CL_INVALID_VALUE, "there is `user_data`, but no `pfn_notify`");
    Ok(())
}

/// The pairs of a list of properties, unless a name is repeated.
pub fn pairs<T: Copy + PartialEq>(properties: &[T]) -> Option<&[[T; 2]]> {
    let (pairs, _) = properties.as_chunks();
    let is_first = |index: usize| pairs[..index].iter().all(|it: &[T; 2]| it[0] != pairs[index][0]);
    (0..pairs.len()).all(is_first).then_some(pairs)
}

fn new(properties: In<isize>, notify: usize, data: usize) -> Res<Context> {
    let properties = properties.properties();
    let repeated = || error!(CL_INVALID_PROPERTY, "a property is given twice");
    for &[name, value] in pairs(&properties).ok_or_else(repeated)? {
        match name {
            CL_CONTEXT_PLATFORM => platform::check(Handle(value as usize))?,
            CL_CONTEXT_INTEROP_USER_SYNC => {}
            // Programs try for a context that is shared with OpenGL, and then do without.
            _ => return Err(error!(CL_INVALID_PROPERTY)),
        }
    }
    check_callback(notify != 0, data)?;
    Ok(Context { identity: Identity::default(), properties, destructors: Destructors::default() })
}

pub fn create(
    properties: In<isize>,
    count: u32,
    devices: In<Handle>,
    notify: usize,
    data: usize,
) -> Res<Handle> {
    let context = new(properties, notify, data)?;
    require!(count > 0, CL_INVALID_VALUE, "`num_devices` is zero");
    device::check_list(count, devices)?;
    Ok(abi::publish(context))
}

pub fn create_from_type(
    properties: In<isize>,
    kind: u64,
    notify: usize,
    data: usize,
) -> Res<Handle> {
    let context = new(properties, notify, data)?;
    device::check_type(kind)?;
    Ok(abi::publish(context))
}

pub fn info(context: Handle, query: u32) -> Res<Info> {
    let context = abi::get::<Context>(context)?;
    Ok(match query {
        CL_CONTEXT_REFERENCE_COUNT => Info::of(context.identity.references()),
        CL_CONTEXT_NUM_DEVICES => Info::of(1u32),
        CL_CONTEXT_DEVICES => Info::of(*DEVICE),
        CL_CONTEXT_PROPERTIES => Info::list(&context.properties),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

pub fn on_destruction(context: Handle, notify: Callback, data: usize) -> Res {
    let context = abi::get::<Context>(context)?;
    context.destructors.add(context.handle(), notify, data)
}
