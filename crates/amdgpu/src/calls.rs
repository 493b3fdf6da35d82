//! How functions pass registers to each other.
//!
//! Each function has registers of its own, so whatever it does not return, its caller keeps.

use crate::graph::{Place, Width};
use crate::image::add_variable;
use crate::places::{ACTIVE, STACK_POINTER, VECTORS};
use crate::{Lifter, Mode};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use wavescope_ir::{Function, FunctionId, FunctionKind, Space};

/// Calls nest no deeper in the lifter's own stack. Further ones are lifted afterwards.
const DEEPEST: usize = 64;

/// Who runs a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// The active lanes.
    Lanes,
    /// The whole wave, which brings `exec` along.
    Whole,
}

#[derive(Clone, Debug)]
pub struct Signature {
    /// Pairs go as one value, so that a pointer keeps its origin.
    pub arguments: Vec<(Place, Width)>,
    pub results: Vec<(Place, Width)>,
    pub manner: Manner,
    pub has_barrier: bool,
    pub reads_inactive_lanes: bool,
}

impl Signature {
    /// All that the calling convention allows. The stack pointer is passed as a lane's own address.
    pub fn general() -> Signature {
        let (vectors, word) = (VECTORS..VECTORS + 32, |place| (place, Width::Word));
        let results = vectors.clone().map(word).collect();
        let arguments = (0..30).chain([STACK_POINTER, ACTIVE]).chain(vectors).map(word).collect();
        Signature {
            arguments,
            results,
            manner: Manner::Whole,
            has_barrier: false,
            reads_inactive_lanes: false,
        }
    }
}

/// One of the ways in which a function is lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub address: u64,
    /// The bytes of its arguments on the stack.
    pub stack_arguments: u32,
    /// Whether it has the [general](Signature::general) signature, and not just what it needs.
    pub is_general: bool,
}

#[derive(Default)]
pub struct Callees {
    /// There is no signature while one is being lifted, unless it is general.
    versions: FxHashMap<Version, (FunctionId, Option<Rc<Signature>>)>,
    /// General versions, whose callers need not wait for them.
    postponed: Vec<(Version, FunctionId)>,
    externals: FxHashMap<&'static str, FunctionId>,
    depth: usize,
}

impl Lifter<'_> {
    pub fn reserve_function(&mut self) -> FunctionId {
        self.module.functions.push(Function::default());
        FunctionId(self.module.functions.len() as u32 - 1)
    }

    pub fn callee(&mut self, mut version: Version) -> (FunctionId, Rc<Signature>) {
        version.is_general |= self.mode == Mode::Exact || self.callees.depth == DEEPEST;
        match self.callees.versions.get(&version) {
            Some((id, Some(signature))) => return (*id, signature.clone()),
            Some(_) => return self.callee(Version { is_general: true, ..version }),
            None => {}
        }
        let id = self.reserve_function();
        let signature = Rc::new(if version.is_general {
            self.callees.postponed.push((version, id));
            Signature::general()
        } else {
            self.callees.versions.insert(version, (id, None));
            self.callees.depth += 1;
            let signature = self.lift_function(version, id);
            self.callees.depth -= 1;
            signature
        });
        self.callees.versions.insert(version, (id, Some(signature.clone())));
        (id, signature)
    }

    pub fn lift_postponed(&mut self) {
        while let Some((version, id)) = self.callees.postponed.pop() {
            self.lift_function(version, id);
        }
    }

    pub fn pointer_to(&mut self, address: u64) -> FunctionId {
        self.callee(Version { address, stack_arguments: 0, is_general: true }).0
    }

    /// A function that the engine or its host provides, with parameters of these sizes.
    pub fn external(
        &mut self,
        name: &'static str,
        parameters: &[u64],
        results: &[u64],
    ) -> FunctionId {
        if let Some(&id) = self.callees.externals.get(name) {
            return id;
        }
        let [parameters, results] = [parameters, results].map(|sizes| {
            sizes
                .iter()
                .map(|&size| add_variable(&mut self.module, "", Space::Param, size))
                .collect()
        });
        let id = self.reserve_function();
        self.module.functions[id.index()] = Function {
            name: name.into(),
            kind: FunctionKind::External,
            parameters,
            results,
            ..Function::default()
        };
        *self.callees.externals.entry(name).or_insert(id)
    }
}
