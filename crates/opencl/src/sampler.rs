//! Samplers.

use crate::abi::{self, Handle, Identity, In, Info, Object, Res};
use crate::context::{self, Context};
use opencl_sys::*;
use std::sync::Arc;

pub struct Sampler {
    identity: Identity,
    context: Arc<Context>,
    is_normalized: bool,
    addressing: u32,
    filter: u32,
    properties: Vec<u64>,
}

object!(Sampler, "sampler", CL_INVALID_SAMPLER);

impl Sampler {
    fn new(context: Handle, normalized: u32, addressing: u32, filter: u32) -> Res<Sampler> {
        let context = abi::get(context)?;
        require!(normalized <= CL_TRUE, CL_INVALID_VALUE, "{normalized} is no `cl_bool`");
        require!(
            (CL_ADDRESS_NONE..=CL_ADDRESS_MIRRORED_REPEAT).contains(&addressing),
            CL_INVALID_VALUE,
            "{addressing:#x} is no addressing mode"
        );
        require!(
            matches!(filter, CL_FILTER_NEAREST | CL_FILTER_LINEAR),
            CL_INVALID_VALUE,
            "{filter:#x} is no filter mode"
        );
        let (identity, properties, is_normalized) = (Identity::default(), vec![], normalized != 0);
        Ok(Sampler { identity, context, is_normalized, addressing, filter, properties })
    }

    /// The value that a kernel would write with the `CLK_` constants.
    pub fn bits(&self) -> u64 {
        let addressing = (self.addressing - CL_ADDRESS_NONE) << 1;
        let filter = 0x10 << (self.filter - CL_FILTER_NEAREST);
        u64::from(u32::from(self.is_normalized) | addressing | filter)
    }
}

pub fn create(context: Handle, normalized: u32, addressing: u32, filter: u32) -> Res<Handle> {
    Sampler::new(context, normalized, addressing, filter).map(abi::publish)
}

pub fn create_with_properties(context: Handle, properties: In<u64>) -> Res<Handle> {
    let properties = properties.properties();
    let (mut normalized, mut addressing, mut filter) =
        (CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST);
    let repeated = || error!(CL_INVALID_VALUE, "a property is given twice");
    for &[name, value] in context::pairs(&properties).ok_or_else(repeated)? {
        *match name as u32 {
            CL_SAMPLER_NORMALIZED_COORDS => &mut normalized,
            CL_SAMPLER_ADDRESSING_MODE => &mut addressing,
            CL_SAMPLER_FILTER_MODE => &mut filter,
            _ => return Err(error!(CL_INVALID_VALUE)),
        } = value as u32;
    }
    Ok(abi::publish(Sampler {
        properties,
        ..Sampler::new(context, normalized, addressing, filter)?
    }))
}

pub fn info(sampler: Handle, query: u32) -> Res<Info> {
    let sampler = abi::get::<Sampler>(sampler)?;
    Ok(match query {
        CL_SAMPLER_REFERENCE_COUNT => Info::of(sampler.identity.references()),
        CL_SAMPLER_CONTEXT => Info::of(sampler.context.handle()),
        CL_SAMPLER_NORMALIZED_COORDS => Info::flag(sampler.is_normalized),
        CL_SAMPLER_ADDRESSING_MODE => Info::of(sampler.addressing),
        CL_SAMPLER_FILTER_MODE => Info::of(sampler.filter),
        CL_SAMPLER_PROPERTIES => Info::list(&sampler.properties),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}
