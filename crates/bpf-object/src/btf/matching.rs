//! Finds in a kernel's types what a program's own stand for, by libbpf's rules.

use super::{Btf, DEEPEST_TYPE, Kind, Member, Type, TypeId};
use anyhow::{Context, Result};

/// One step from a type to a part of it. Members with no name are passed through.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Member(&'a str, TypeId),
    Element(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub ty: TypeId,
    pub bit_offset: u64,
    pub bits: u32,
}

/// A program's types, and a kernel's.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub local: &'a Btf,
    pub target: &'a Btf,
}

/// Programs tell their versions of one type apart by a suffix, as in `task_struct___old`.
pub(super) fn essential(name: &str) -> &str {
    let is_plain = |at: usize| name.as_bytes().get(at).is_some_and(|&it| it != b'_');
    let starts_suffix = |&at: &usize| {
        name.as_bytes()[at..].starts_with(b"___") && is_plain(at - 1) && is_plain(at + 3)
    };
    &name[..(1..name.len()).rfind(starts_suffix).unwrap_or(name.len())]
}

fn same_kind(a: &Type, b: &Type) -> bool {
    a.kind == b.kind || a.is_enum() && b.is_enum()
}

impl Field {
    /// The element `index` of an array of `ty` that starts here.
    fn element(self, btf: &Btf, ty: TypeId, index: u32) -> Option<Field> {
        let size = if index == 0 { 0 } else { u64::from(btf.size(ty)?) };
        let bit_offset = self.bit_offset.checked_add((8 * size).checked_mul(index.into())?)?;
        Some(Field { ty, bit_offset, bits: 0 })
    }

    fn member(self, member: Member) -> Field {
        let bit_offset = self.bit_offset.saturating_add(member.bit_offset.into());
        Field { ty: member.ty, bit_offset, bits: member.bits }
    }

    fn root(btf: &Btf, ty: TypeId, index: u32) -> Option<Field> {
        Field { ty, bit_offset: 0, bits: 0 }.element(btf, ty, index)
    }
}

impl<'a> Pair<'a> {
    /// The kernel's types of this one's kind and name.
    pub fn candidates(self, local: TypeId) -> Vec<TypeId> {
        let (ty, name) = (self.local.get(local), essential(self.local.name(local)));
        let fits = |it: &Type| same_kind(ty, it) && essential(self.target.string(it.name)) == name;
        self.target.all().filter(|(_, it)| fits(it)).map(|it| it.0).collect()
    }

    /// Follows indices through the program's own types. The first counts whole objects.
    pub fn local_field(self, root: TypeId, indices: &[u32]) -> Result<(Field, Vec<Step<'a>>)> {
        let follow = || {
            let (mut field, mut steps) = (Field::root(self.local, root, indices[0])?, Vec::new());
            for &index in &indices[1..] {
                let ty = self.local.plain(field.ty);
                if ty.kind == Kind::Array {
                    field = field.element(self.local, ty.inner()?, index)?;
                    steps.push(Step::Element(index));
                } else {
                    let member = ty.members().nth(index as usize)?;
                    let name = self.local.string(member.name);
                    field = field.member(member);
                    steps.extend((!name.is_empty()).then_some(Step::Member(name, member.ty)));
                }
            }
            Some((field, steps))
        };
        follow().context("it names a field that its type lacks")
    }

    pub fn target_field(self, root: TypeId, first: u32, steps: &[Step<'_>]) -> Option<Field> {
        steps.iter().try_fold(Field::root(self.target, root, first)?, |field, &step| match step {
            Step::Element(index) => {
                let array = self.target.plain(field.ty);
                array.length().filter(|&length| index < length || length == 0)?;
                field.element(self.target, array.inner()?, index)
            }
            Step::Member(name, local) => {
                let found = self.find_member(field, name, &mut 10_000, 0)?;
                self.can_hold(local, found.ty).then_some(found)
            }
        })
    }

    fn find_member(
        self,
        outer: Field,
        name: &str,
        budget: &mut u32,
        depth: usize,
    ) -> Option<Field> {
        *budget = budget.checked_sub(1).filter(|_| depth < DEEPEST_TYPE)?;
        self.target.plain(outer.ty).members().find_map(|member| {
            match self.target.string(member.name) {
                "" => self.find_member(outer.member(member), name, budget, depth + 1),
                own => (own == name).then(|| outer.member(member)),
            }
        })
    }

    fn same_name(self, local: u32, target: u32) -> bool {
        essential(self.local.string(local)) == essential(self.target.string(target))
    }

    /// Whether a field of one type can be read as one of the other.
    fn can_hold(self, mut local: TypeId, mut target: TypeId) -> bool {
        for _ in 0..DEEPEST_TYPE {
            let (a, b) = (self.local.plain(local), self.target.plain(target));
            match a.kind {
                _ if a.is_composite() && b.is_composite() => return true,
                _ if !same_kind(a, b) => break,
                Kind::Array => (local, target) = (a.rest[0], b.rest[0]),
                Kind::Forward | Kind::Enum | Kind::Enum64 => {
                    return a.name == 0 || b.name == 0 || self.same_name(a.name, b.name);
                }
                kind => return matches!(kind, Kind::Int | Kind::Pointer | Kind::Float),
            }
        }
        false
    }

    /// Whether two types have one shape. If `strictly`, names, sizes and members count too.
    pub fn agree(self, local: TypeId, target: TypeId, strictly: bool) -> bool {
        Comparison { pair: self, strictly, budget: 100_000 }.agree(local, target, false, 0)
    }
}

struct Comparison<'a> {
    pair: Pair<'a>,
    strictly: bool,
    /// Damaged types can contain themselves.
    budget: u32,
}

impl Comparison<'_> {
    fn agree(&mut self, local: TypeId, target: TypeId, is_pointee: bool, depth: usize) -> bool {
        let (pair, depth) = (self.pair, depth + 1);
        let (a, b) = (pair.local.plain(local), pair.target.plain(target));
        self.budget = self.budget.saturating_sub(1);
        if self.budget == 0
            || depth > DEEPEST_TYPE
            || self.strictly && !pair.same_name(a.name, b.name)
        {
            return false;
        }
        let is_declared = |it: &Type| it.is_composite() || it.kind == Kind::Forward;
        let is_union = |it: &Type| it.kind == Kind::Union || it.kind == Kind::Forward && it.flag;
        match a.kind {
            _ if self.strictly && is_pointee && is_declared(a) => {
                is_declared(b) && is_union(a) == is_union(b)
            }
            _ if !same_kind(a, b) => false,
            Kind::Pointer => self.agree(a.word, b.word, true, depth),
            Kind::Array => {
                (!self.strictly || a.length() == b.length())
                    && self.agree(a.rest[0], b.rest[0], is_pointee, depth)
            }
            Kind::Prototype => {
                let mut pairs = a.parameters().zip(b.parameters()).chain([(a.word, b.word)]);
                a.count == b.count && pairs.all(|(a, b)| self.agree(a, b, is_pointee, depth))
            }
            _ if !self.strictly => true,
            Kind::Int => a.word == b.word && a.is_signed() == b.is_signed(),
            Kind::Enum | Kind::Enum64 => {
                let has = |name| b.enumerators().any(|it| pair.same_name(name, it.0));
                a.word == b.word && a.enumerators().all(|it| has(it.0))
            }
            _ => a.members().all(|own| {
                let mut named = b.members().filter(|it| pair.same_name(own.name, it.name));
                named.any(|it| self.agree(own.ty, it.ty, is_pointee, depth))
            }),
        }
    }
}
