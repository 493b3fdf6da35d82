//! Reads our own DWARF back, to find variables and types as the debugger will.

use crate::places::Bytes;
use anyhow::{Context, Result, bail};
use gimli::{AttributeValue, DwAt, Operation, UnitOffset};
use rustc_hash::FxHashMap;

type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// Longer chains of types are taken for damage.
const DEEPEST_TYPE: usize = 64;

/// An entry, by its unit and offset. An array type also counts the dimensions already indexed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(usize, UnitOffset, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Integer {
        bytes: u8,
        signed: bool,
    },
    Float {
        bytes: u8,
    },
    /// To nothing in particular, if None.
    Pointer(Option<TypeId>),
    Reference(TypeId),
    /// Of this element.
    Array(TypeId),
    Record(TypeId),
}

/// One step towards a variable's address, on a stack of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Pushes the frame's canonical address, plus this.
    Frame(i64),
    Constant(u64),
    Load,
    Add,
}

pub struct Variable {
    pub address: Vec<Step>,
    pub ty: TypeId,
}

/// The kind of register in which x86-64 returns eight bytes of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Integer,
    Vector,
}

pub struct Lookup<'a> {
    dwarf: gimli::Dwarf<Bytes<'a>>,
    units: Vec<gimli::Unit<Bytes<'a>>>,
    address: u64,
    /// The function's blocks that hold the address, innermost first, and then the units.
    scopes: Vec<(usize, UnitOffset)>,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(
        sections: &'a FxHashMap<gimli::SectionId, Vec<u8>>,
        address: u64,
    ) -> Result<Self> {
        let section = |id| sections.get(&id).map_or(&[][..], |it| it);
        let dwarf =
            gimli::Dwarf::load(|id| anyhow::Ok(Bytes::new(section(id), gimli::LittleEndian)))?;
        let units =
            dwarf.units().map(|header| dwarf.unit(header?)).collect::<Result<Vec<_>, _>>()?;
        let (mut scopes, mut roots) = (Vec::new(), Vec::new());
        for (index, unit) in units.iter().enumerate() {
            let mut entries = unit.entries();
            let root = (index, entries.next_dfs()?.context("an empty unit")?.offset());
            let before = scopes.len();
            while let Some(entry) = entries.next_dfs()? {
                let holds = |range: gimli::Result<gimli::Range>| {
                    range.is_ok_and(|it| (it.begin..it.end).contains(&address))
                };
                if dwarf.die_ranges(unit, entry)?.any(holds) {
                    // An inlined function does not see its caller's names.
                    if entry.tag() == gimli::DW_TAG_inlined_subroutine {
                        scopes.truncate(before);
                    }
                    scopes.push((index, entry.offset()));
                }
            }
            roots.insert(if scopes.len() > before { 0 } else { roots.len() }, root);
        }
        scopes.reverse();
        scopes.extend(roots);
        Ok(Lookup { dwarf, units, address, scopes })
    }

    fn entry(&self, unit: usize, offset: UnitOffset) -> Result<Entry<'a>> {
        Ok(self.units[unit].entry(offset)?)
    }

    fn children(&self, unit: usize, offset: UnitOffset) -> Result<Vec<Entry<'a>>> {
        let mut tree = self.units[unit].entries_tree(Some(offset))?;
        let (mut children, mut all) = (tree.root()?.children(), Vec::new());
        while let Some(child) = children.next()? {
            all.push(child.entry().clone());
        }
        Ok(all)
    }

    /// From the entry, or from those that it completes.
    fn attribute(
        &self,
        unit: usize,
        entry: &Entry<'a>,
        name: DwAt,
    ) -> Option<AttributeValue<Bytes<'a>>> {
        let earlier = |entry: &Entry<'a>| {
            let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            match links.into_iter().find_map(|link| entry.attr_value(link))? {
                AttributeValue::UnitRef(offset) => self.entry(unit, offset).ok(),
                _ => None,
            }
        };
        std::iter::successors(Some(entry.clone()), earlier)
            .take(4)
            .find_map(|it| it.attr_value(name))
    }

    fn is_named(&self, unit: usize, entry: &Entry<'a>, name: &str) -> bool {
        let own = self.attribute(unit, entry, gimli::DW_AT_name);
        matches!(own, Some(AttributeValue::String(own)) if *own == *name.as_bytes())
    }

    fn type_of(&self, unit: usize, entry: &Entry<'a>) -> Option<TypeId> {
        match self.attribute(unit, entry, gimli::DW_AT_type)? {
            AttributeValue::UnitRef(offset) => Some(TypeId(unit, offset, 0)),
            _ => None,
        }
    }

    fn steps(&self, unit: usize, entry: &Entry<'a>) -> Result<Vec<Step>> {
        let unit = &self.units[unit];
        let location = entry.attr_value(gimli::DW_AT_location).context("it has no place")?;
        let expression = match self.dwarf.attr_locations(unit, location)? {
            None => location.exprloc_value(),
            Some(list) => {
                let mut list = list.filter_map(Result::ok);
                list.find(|it| (it.range.begin..it.range.end).contains(&self.address))
                    .map(|it| it.data)
            }
        };
        let mut steps = Vec::new();
        for operation in expression.context("it has no place here")?.operations(unit.encoding()) {
            match operation? {
                Operation::FrameOffset { offset } => steps.push(Step::Frame(offset)),
                Operation::Address { address } => steps.push(Step::Constant(address)),
                Operation::SignedConstant { value } => steps.push(Step::Constant(value as u64)),
                Operation::PlusConstant { value } => {
                    steps.extend([Step::Constant(value), Step::Add])
                }
                Operation::Plus => steps.push(Step::Add),
                Operation::Deref { size: 8, .. } => steps.push(Step::Load),
                _ => bail!("it is not in one piece"),
            }
        }
        Ok(steps)
    }

    pub fn variable(&self, name: &str) -> Result<Variable> {
        for &(unit, scope) in &self.scopes {
            let is_it = |it: &&Entry<'a>| {
                matches!(it.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
                    && self.is_named(unit, it, name)
            };
            let children = self.children(unit, scope)?;
            if let Some(entry) = children.iter().find(is_it) {
                let ty = self.type_of(unit, entry).context("it has no type")?;
                return Ok(Variable { address: self.steps(unit, entry)?, ty });
            }
            // A member of `this` would hide the variables further out.
            if children.iter().any(|it| self.is_named(unit, it, "this"))
                && let Ok(mut this) = self.variable("this")
                && let Type::Pointer(Some(class)) = self.shape(this.ty)?
                && let Ok((offset, ty)) = self.member(class, name)
            {
                this.address.extend([Step::Load, Step::Constant(offset), Step::Add]);
                return Ok(Variable { ty, ..this });
            }
        }
        bail!("there is no variable `{name}`")
    }

    /// Looks through typedefs and qualifiers.
    fn plain(&self, mut id: TypeId) -> Result<(TypeId, Entry<'a>)> {
        for _ in 0..DEEPEST_TYPE {
            let entry = self.entry(id.0, id.1)?;
            match entry.tag() {
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type => id = self.type_of(id.0, &entry).context("void")?,
                _ => return Ok((id, entry)),
            }
        }
        bail!("a type refers to itself")
    }

    pub fn shape(&self, id: TypeId) -> Result<Type> {
        let (id, entry) = self.plain(id)?;
        let inner = self.type_of(id.0, &entry);
        let bytes = || self.size(id).map(|it| it as u8);
        Ok(match (entry.tag(), entry.attr_value(gimli::DW_AT_encoding)) {
            (_, Some(AttributeValue::Encoding(gimli::DW_ATE_float))) => {
                Type::Float { bytes: bytes()? }
            }
            (_, Some(AttributeValue::Encoding(encoding))) => {
                let signed = matches!(encoding, gimli::DW_ATE_signed | gimli::DW_ATE_signed_char);
                Type::Integer { bytes: bytes()?, signed }
            }
            (gimli::DW_TAG_enumeration_type, _) => Type::Integer { bytes: bytes()?, signed: true },
            (gimli::DW_TAG_pointer_type, _) => Type::Pointer(inner),
            (gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type, _) => {
                Type::Reference(inner.context("void")?)
            }
            (gimli::DW_TAG_array_type, _) if id.2 + 1 < self.children(id.0, id.1)?.len() => {
                Type::Array(TypeId(id.0, id.1, id.2 + 1))
            }
            (gimli::DW_TAG_array_type, _) => Type::Array(inner.context("void")?),
            _ => Type::Record(id),
        })
    }

    pub fn size(&self, mut id: TypeId) -> Result<u64> {
        let number = |entry: &Entry<'a>, name| entry.attr_value(name)?.udata_value();
        let mut count = 1u64;
        for _ in 0..DEEPEST_TYPE {
            let (plain, entry) = self.plain(id)?;
            let size = match (entry.tag(), number(&entry, gimli::DW_AT_byte_size)) {
                (_, Some(size)) if plain.2 == 0 => size,
                (gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type, _) => 8,
                (gimli::DW_TAG_array_type, _) => {
                    for range in self.children(plain.0, plain.1)?.iter().skip(plain.2) {
                        let upper =
                            number(range, gimli::DW_AT_upper_bound).map(|it| it.saturating_add(1));
                        let length = number(range, gimli::DW_AT_count).or(upper);
                        count = count.saturating_mul(length.context("an array has no length")?);
                    }
                    id = self.type_of(plain.0, &entry).context("void")?;
                    continue;
                }
                _ => break,
            };
            return Ok(count.saturating_mul(size));
        }
        bail!("a type has no size")
    }

    /// The data members and base classes, each with its offset.
    fn fields(&self, record: TypeId) -> Result<Vec<(u64, Entry<'a>)>> {
        let (record, _) = self.plain(record)?;
        let offset = |entry: &Entry<'a>| {
            let location = entry.attr_value(gimli::DW_AT_data_member_location);
            let Some(expression) = location.and_then(|it| it.exprloc_value()) else {
                return location.map_or(Some(0), |it| it.udata_value());
            };
            match expression.operations(crate::ENCODING).next() {
                Ok(Some(Operation::PlusConstant { value })) => Some(value),
                _ => None,
            }
        };
        let is_field = |it: &Entry<'a>| {
            matches!(it.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
                && it.attr_value(gimli::DW_AT_declaration).is_none()
        };
        let fields = self.children(record.0, record.1)?.into_iter().filter(is_field);
        Ok(fields.filter_map(|it| Some((offset(&it)?, it))).collect())
    }

    /// Its offset and type.
    pub fn member(&self, record: TypeId, name: &str) -> Result<(u64, TypeId)> {
        let mut pending = std::collections::VecDeque::from([(0, record)]);
        for _ in 0..DEEPEST_TYPE {
            let Some((base, record)) = pending.pop_front() else { break };
            for (offset, field) in self.fields(record)? {
                let found = (base + offset, self.type_of(record.0, &field).context("void")?);
                if self.is_named(record.0, &field, name) {
                    anyhow::ensure!(
                        field.attr_value(gimli::DW_AT_bit_size).is_none(),
                        "a bit field"
                    );
                    return Ok(found);
                }
                let is_open = field.tag() == gimli::DW_TAG_inheritance
                    || field.attr_value(gimli::DW_AT_name).is_none();
                pending.extend(is_open.then_some(found));
            }
        }
        bail!("there is no member `{name}`")
    }

    /// The offset and type of each number and pointer in the result of the function at the address, in order.
    pub fn result_parts(&self) -> Result<Vec<(u64, Type)>> {
        let mut entries =
            self.scopes.iter().filter_map(|&(unit, at)| Some((unit, self.entry(unit, at).ok()?)));
        let (unit, function) =
            entries.find(|it| it.1.tag() == gimli::DW_TAG_subprogram).context("no function")?;
        let (mut parts, mut pending) =
            (Vec::new(), vec![(0, self.type_of(unit, &function).context("void")?)]);
        for _ in 0..DEEPEST_TYPE {
            let Some((offset, id)) = pending.pop() else { break };
            match self.shape(id)? {
                Type::Record(record) => {
                    let fields = self.fields(record)?.into_iter();
                    pending.extend(
                        fields.filter_map(|(at, it)| Some((offset + at, self.type_of(unit, &it)?))),
                    );
                }
                Type::Array(element) => {
                    let starts =
                        (0..self.size(id)?.min(32)).step_by(self.size(element)?.max(1) as usize);
                    pending.extend(starts.map(|at| (offset + at, element)));
                }
                part => parts.push((offset, part)),
            }
        }
        parts.sort_by_key(|it| it.0);
        Ok(parts)
    }

    /// The registers for the result of the function at the address, if it has at most 16 bytes.
    pub fn result_classes(&self) -> Result<[Class; 2]> {
        let mut classes = [Class::Vector; 2];
        for (offset, _) in
            self.result_parts()?.iter().filter(|it| !matches!(it.1, Type::Float { .. }))
        {
            classes[usize::from(*offset >= 8)] = Class::Integer;
        }
        Ok(classes)
    }
}
