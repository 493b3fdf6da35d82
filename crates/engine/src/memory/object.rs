//! Finds the object that an address belongs to.

use super::heap::Block;
use crate::address::{
    ARGUMENTS, Cells, HEAP, LOCAL, RESERVED_ADDRESSES, SHARED, peer_address, peer_rank,
    peer_variables,
};
use crate::code::{LANES, MemoryStep, Resident, Root};
use crate::race::{MOST_ADDRESSES, Pages, Risk, Usage};
use crate::{Buffer, Host, Launch};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use wavescope_analysis::ownership::{Given, Proofs};
use wavescope_findings::{ObjectKind, Place, Space};
use wavescope_ir::SHARED_APERTURE;

/// Following an instruction beforehand costs about as much as recording one wave's access.
const PROOF_EFFORT_FOR_EACH_WAVE: u64 = 1024;
const MOST_PROOF_EFFORT: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) enum Bank {
    /// None if it is freed.
    Device(Option<Arc<Buffer>>),
    Heap(Arc<Block>, Option<Arc<Buffer>>),
    Arguments(Arc<Buffer>),
    /// An index into [`Objects::shared`].
    Shared(usize),
    Local,
}

pub(crate) struct Object {
    /// Tells the launch's objects apart.
    pub number: u64,
    kind: ObjectKind,
    /// What reports show in its place: each with its offsets, in their order.
    parts: Vec<(ObjectKind, Range<u64>)>,
    pub address: u64,
    pub size: u64,
    pub bank: Bank,
    /// If it is in the shared memory of another group of the cluster, that group's rank.
    pub peer: Option<u64>,
    /// Where it starts in its bank.
    pub offset: u64,
    pub readable: bool,
    pub writable: bool,
    pub usage: Usage,
    pub pages: OnceLock<Pages>,
}

impl Object {
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }

    /// One past the end counts.
    pub fn is_pointed_to_by(&self, pointer: u64) -> bool {
        pointer.wrapping_sub(self.address) <= self.size
    }

    pub fn space(&self) -> Space {
        match self.bank {
            Bank::Device(_) | Bank::Heap(..) => Space::Global,
            Bank::Arguments(_) => Space::Param,
            Bank::Shared(_) => Space::Shared,
            Bank::Local => Space::Local,
        }
    }

    pub fn is_reached_from(&self, space: Space) -> bool {
        match (space, self.space()) {
            (Space::Generic, _) | (Space::Constant, Space::Global) => true,
            (Space::Param | Space::Local, Space::Param | Space::Local)
            | (Space::Global, Space::Param) => true,
            (space, own) => space == own,
        }
    }

    /// None for shared, local and freed memory.
    pub fn buffer(&self) -> Option<&Buffer> {
        match &self.bank {
            Bank::Device(buffer) | Bank::Heap(_, buffer) => buffer.as_deref(),
            Bank::Arguments(buffer) => Some(buffer),
            Bank::Shared(_) | Bank::Local => None,
        }
    }

    pub fn is_service(&self) -> bool {
        crate::SERVICE_ADDRESSES.contains(&self.address)
    }

    pub fn is_freed(&self) -> bool {
        match &self.bank {
            Bank::Device(buffer) => buffer.is_none(),
            Bank::Heap(block, _) => block.is_freed(),
            _ => false,
        }
    }

    pub fn kind(&self) -> ObjectKind {
        match &self.bank {
            Bank::Heap(block, _) => block.kind(),
            _ => self.kind.clone(),
        }
    }

    pub fn place(&self, address: u64) -> Place {
        let offset = address.wrapping_sub(self.address) as i64;
        let part =
            self.parts.iter().rfind(|(_, it)| it.start as i64 <= offset).or(self.parts.first());
        let (object, bytes) = part.cloned().unwrap_or_else(|| (self.kind(), 0..self.size));
        Place {
            object,
            size: bytes.end - bytes.start,
            offset: offset.wrapping_sub(bytes.start as i64),
        }
    }
}

/// The objects that one launch has reached.
pub(crate) struct Objects<'a> {
    launch: &'a Launch<'a>,
    host: &'a dyn Host,
    known: RwLock<BTreeMap<u64, Arc<Object>>>,
    numbers: AtomicU64,
    arguments: Arc<Buffer>,
    /// The kernel's variables, then the launch's blocks.
    pub shared: Vec<Resident>,
    pub shared_bytes: u64,
    usage: OnceLock<Usages>,
    proofs: OnceLock<Arc<Proofs>>,
}

#[derive(Default)]
struct Usages {
    /// By the object's address.
    known: FxHashMap<u64, Usage>,
    any_shared: Usage,
    any_global: Usage,
}

/// What lies at an address, before the launch knows how it is used.
struct Found {
    resident: Resident,
    bank: Bank,
    readable: bool,
    writable: bool,
}

impl<'a> Objects<'a> {
    pub fn new(launch: &'a Launch<'a>, host: &'a dyn Host) -> Option<Self> {
        let layout = &launch.kernel.layout;
        let (mut shared, mut shared_bytes) = (layout.shared.clone(), layout.shared_bytes);
        for (index, &size) in [launch.invocation.dynamic_shared]
            .iter()
            .chain(&launch.invocation.shared_arguments)
            .enumerate()
        {
            let size = u64::from(size) + if index == 0 { layout.before_dynamic } else { 0 };
            let mut address = Cells::DYNAMIC_SHARED.address(index);
            let mut offset = shared_bytes.next_multiple_of(if size == 0 { 1 } else { 128 });
            if let Some(shown) = layout.dynamic_offset.filter(|_| index == 0) {
                (address, offset) = (address + shown, shown);
            }
            shared.push(Resident {
                kind: match layout.before_dynamic {
                    0 => ObjectKind::DynamicShared,
                    _ => ObjectKind::Variable { space: Space::Shared, name: "LDS".into() },
                },
                address,
                size,
                offset,
                in_callee: false,
            });
            shared_bytes = offset + size;
        }
        let declared =
            layout.arguments.iter().map(|argument| argument.offset + argument.size).max();
        let arguments = Buffer::new(
            declared.unwrap_or(0).max(launch.invocation.arguments.len() as u64),
            false,
        )?;
        arguments.write(0, &launch.invocation.arguments);
        let (known, numbers, usage, proofs) = Default::default();
        Some(Objects {
            launch,
            host,
            known,
            numbers,
            arguments: Arc::new(arguments),
            shared,
            shared_bytes,
            usage,
            proofs,
        })
    }

    pub fn argument(&self, offset: u64, bytes: u32) -> u64 {
        self.arguments.get(offset, bytes)
    }

    /// The value of a root that is the same for the whole launch.
    pub fn fixed_root(&self, root: Root) -> Option<u64> {
        match root {
            Root::Address(address) => Some(address),
            Root::Argument(offset) => Some(self.argument(offset, 8)),
            Root::Unknown | Root::Slot(_) => None,
        }
    }

    /// The object that holds the address; failing that, a near one.
    pub fn near(&self, address: u64) -> Option<Arc<Object>> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, object)) =
            known.range(..=address).next_back().filter(|(_, it)| it.holds(address))
        {
            return Some(object.clone());
        }
        drop(known);
        let Found { resident, bank, readable, writable } = self.find(address)?;
        let own = if let Bank::Shared(index) = bank { &self.shared[index] } else { &resident };
        let usage = self.usage_of(own.address, &bank);
        let Resident { kind, address, size, offset, .. } = resident;
        let number = match bank {
            // Both of its addresses must lead to one record of races.
            Bank::Shared(index) if address == SHARED_APERTURE => {
                self.near(self.shared[index].address)?.number
            }
            _ => self.numbers.fetch_add(1, Relaxed),
        };
        let object = Arc::new(Object {
            number,
            kind,
            parts: self.parts_of(&bank, size),
            address,
            size,
            bank,
            offset,
            readable,
            peer: peer_rank(address),
            writable,
            usage,
            pages: OnceLock::new(),
        });
        if object.is_freed() {
            return Some(object);
        }
        Some(
            self.known
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(address)
                .or_insert(object)
                .clone(),
        )
    }

    /// In lockstep, the kernel's variables and the launch's shared memory are one object.
    fn parts_of(&self, bank: &Bank, size: u64) -> Vec<(ObjectKind, Range<u64>)> {
        let layout = &self.launch.kernel.layout;
        if !matches!(bank, Bank::Shared(_)) || layout.named_shared.is_empty() {
            return Vec::new();
        }
        let variables = layout.named_shared.iter().map(|it| {
            (
                ObjectKind::Variable { space: Space::Shared, name: it.name.clone() },
                it.offset..it.offset + it.size,
            )
        });
        let dynamic = (ObjectKind::DynamicShared, layout.before_dynamic..size);
        variables.chain([dynamic]).filter(|(_, bytes)| !bytes.is_empty()).collect()
    }

    /// Lets go of a heap block that was freed.
    pub fn forget(&self, address: u64) {
        self.known.write().unwrap_or_else(PoisonError::into_inner).remove(&address);
    }

    fn find(&self, address: u64) -> Option<Found> {
        let layout = &self.launch.kernel.layout;
        let found =
            |resident, bank, writable| Some(Found { resident, bank, readable: true, writable });
        let whole =
            |kind, address, size| Resident { kind, address, size, offset: 0, in_callee: false };
        if SHARED.contains(&address) {
            let index = match Cells::DYNAMIC_SHARED.index(address) {
                Some(index) => layout.shared.len() + index,
                None => layout
                    .shared_cells
                    .index(address)
                    .filter(|&index| index < layout.shared.len())?,
            };
            found(self.shared.get(index)?.clone(), Bank::Shared(index), true)
        } else if let Some(rank) = peer_rank(address) {
            let start = |index: usize| peer_address(rank, index, self.shared[index].offset);
            let candidates = peer_variables(address, self.shared.len());
            let index = candidates.min_by_key(|&index| address.wrapping_sub(start(index)))?;
            found(
                Resident { address: start(index), ..self.shared[index].clone() },
                Bank::Shared(index),
                true,
            )
        } else if layout.is_in_shared_aperture(address) {
            let index = layout.shared.len();
            let resident = Resident { address: SHARED_APERTURE, ..self.shared[index].clone() };
            found(resident, Bank::Shared(index), true)
        } else if LOCAL.contains(&address) {
            found(layout.local_object(address)?, Bank::Local, true)
        } else if ARGUMENTS.contains(&address) {
            let resident = layout.arguments.get(layout.argument_cells.index(address)?)?;
            found(resident.clone(), Bank::Arguments(self.arguments.clone()), false)
        } else if HEAP.contains(&address) {
            let (block, buffer) = self.launch.heap.near(address)?;
            found(whole(block.kind(), block.address, block.size), Bank::Heap(block, buffer), true)
        } else {
            let region = self
                .host
                .region_near(address)
                .filter(|_| !RESERVED_ADDRESSES.contains(&address))?;
            let resident = whole(ObjectKind::Allocation(region.id), region.base, region.size);
            Some(Found {
                resident,
                bank: Bank::Device(region.buffer),
                readable: region.readable,
                writable: region.writable,
            })
        }
    }

    pub fn is_only_counted(&self, object: &Object) -> bool {
        let usages = self.usage.get_or_init(|| self.usages());
        usages
            .known
            .get(&object.address)
            .into_iter()
            .chain([&usages.any_global])
            .all(|usage| !usage.is_looked_at)
    }

    pub fn risk(&self, step: &MemoryStep, object: &Object) -> Risk {
        if step.overwritten || object.is_service() {
            return Risk::None;
        }
        let in_shared = matches!(object.bank, Bank::Shared(_));
        // Addresses that reach an object by its second name cannot be compared with the others.
        let is_alias = object.address == SHARED_APERTURE || object.peer.is_some();
        let address = self.address_of(step).filter(|_| !is_alias);
        object.usage.risk(step, address, &self.launch.kernel.classes, in_shared, || self.proofs())
    }

    /// Its name in the proofs.
    fn address_of(&self, step: &MemoryStep) -> Option<u32> {
        let Launch { kernel, checks, .. } = self.launch;
        let merges = checks.race && kernel.accesses.len() > MOST_ADDRESSES;
        step.address.map(|own| if merges { self.proofs().first_alike(own) } else { own })
    }

    fn proofs(&self) -> &Proofs {
        self.proofs.get_or_init(|| {
            let (kernel, invocation) = (self.launch.kernel, self.launch.invocation);
            let given = |given| match given {
                Given::Special(special) => invocation.special(special),
                Given::Argument(offset, ty) => Some(self.argument(offset, ty.bytes())),
            };
            let shape = [invocation.group, invocation.grid];
            let lanes =
                shape.as_flattened().iter().fold(1, |all, &it| u64::from(it).saturating_mul(all));
            let effort = lanes.div_ceil(LANES as u64).saturating_mul(PROOF_EFFORT_FOR_EACH_WAVE);
            kernel.ownership.in_launch(shape, given, effort.min(MOST_PROOF_EFFORT) as u32)
        })
    }

    fn usage_of(&self, address: u64, bank: &Bank) -> Usage {
        if !self.launch.checks.race {
            return Usage::default();
        }
        let usages = self.usage.get_or_init(|| self.usages());
        let mut usage = usages.known.get(&address).cloned().unwrap_or_default();
        let any =
            if matches!(bank, Bank::Shared(_)) { &usages.any_shared } else { &usages.any_global };
        usage.merge(any, &self.launch.kernel.classes);
        usage
    }

    fn usages(&self) -> Usages {
        let kernel = self.launch.kernel;
        let mut usages = Usages::default();
        let mut owners: FxHashMap<u64, Option<u64>> = FxHashMap::default();
        let owner = |root: u64| {
            let points =
                |found: &Found| root.wrapping_sub(found.resident.address) <= found.resident.size;
            let own = self.find(root).filter(points)?.resident.address;
            // It could also be one past the end of the object before.
            let before = self.find(root.wrapping_sub(1)).filter(points);
            before.is_none_or(|it| it.resident.address == own).then_some(own)
        };
        for step in kernel.accesses.iter().filter(|step| !step.overwritten) {
            let root = self.fixed_root(step.root);
            if let Some(address) =
                root.and_then(|root| *owners.entry(root).or_insert_with(|| owner(root)))
            {
                let usage = usages.known.entry(address).or_default();
                usage.add(step, self.address_of(step), &kernel.classes);
                continue;
            }
            if matches!(step.access.space, Space::Generic | Space::Shared) {
                usages.any_shared.add(step, None, &kernel.classes);
            }
            if matches!(step.access.space, Space::Generic | Space::Global | Space::Constant) {
                usages.any_global.add(step, None, &kernel.classes);
            }
        }
        usages
    }
}
