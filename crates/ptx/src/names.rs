//! What names mean inside a function, block by block.

use rustc_hash::FxHashMap;
use wavescope_ir::{Register, RegisterId, Type, VariableId};

/// How the registers of one declared name are laid out in consecutive IR registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Scalar,
    /// 128 bits, as two halves.
    Wide,
    Vector(u8),
}

#[derive(Clone, Copy, Debug)]
pub enum Binding {
    Register(RegisterId, Layout),
    Variable(VariableId),
    /// Indexes the function's lists of branch targets.
    Targets(usize),
}

/// The registers of a declaration such as `%r<100>`. Each is created when first used.
struct Family {
    ty: Type,
    layout: Layout,
    members: Vec<Option<RegisterId>>,
}

/// A map whose entries can be taken back in reverse order. Each remembers its block's depth.
struct Shadowing<'a, T> {
    entries: FxHashMap<&'a str, (T, usize)>,
    hidden: Vec<(&'a str, Option<(T, usize)>)>,
}

impl<T> Default for Shadowing<'_, T> {
    fn default() -> Self {
        Shadowing { entries: FxHashMap::default(), hidden: Vec::new() }
    }
}

impl<'a, T> Shadowing<'a, T> {
    fn insert(&mut self, name: &'a str, value: T, depth: usize) {
        self.hidden.push((name, self.entries.insert(name, (value, depth))));
    }

    fn rewind(&mut self, length: usize) {
        for (name, hidden) in self.hidden.drain(length..).rev() {
            match hidden {
                Some(entry) => self.entries.insert(name, entry),
                None => self.entries.remove(name),
            };
        }
    }
}

#[derive(Default)]
pub struct Names<'a> {
    single: Shadowing<'a, Binding>,
    prefixes: Shadowing<'a, usize>,
    families: Vec<Family>,
    /// How many entries each map had when each open block began.
    blocks: Vec<(usize, usize)>,
}

pub fn add_registers(
    registers: &mut Vec<Register>,
    name: &str,
    ty: Type,
    layout: Layout,
) -> RegisterId {
    let first = RegisterId(registers.len() as u32);
    match layout {
        Layout::Scalar => registers.push(Register { name: Some(name.into()), ty }),
        // PTX has no way to name a half.
        Layout::Wide => {
            registers.extend([Register { name: None, ty }, Register { name: None, ty }])
        }
        Layout::Vector(count) => registers.extend(
            "xyzw"
                .chars()
                .take(count.into())
                .map(|axis| Register { name: Some(format!("{name}.{axis}").into()), ty }),
        ),
    }
    first
}

impl<'a> Names<'a> {
    pub fn depth(&self) -> usize {
        self.blocks.len()
    }

    pub fn open(&mut self) {
        self.blocks.push((self.single.hidden.len(), self.prefixes.hidden.len()));
    }

    pub fn close(&mut self) {
        let (single, prefixes) = self.blocks.pop().unwrap_or_default();
        self.single.rewind(single);
        self.prefixes.rewind(prefixes);
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding) {
        self.single.insert(name, binding, self.depth());
    }

    pub fn bind_family(&mut self, prefix: &'a str, count: usize, ty: Type, layout: Layout) {
        self.prefixes.insert(prefix, self.families.len(), self.depth());
        self.families.push(Family { ty, layout, members: vec![None; count] });
    }

    #[inline]
    pub fn find(&mut self, name: &str, registers: &mut Vec<Register>) -> Option<Binding> {
        let member = self.member(name);
        // Only a deeper block can hide a member, so most code needs no second look-up.
        if member.is_none_or(|(_, _, depth)| depth < self.depth())
            && let Some(&(binding, depth)) = self.single.entries.get(name)
            && member.is_none_or(|(_, _, family_depth)| depth >= family_depth)
        {
            return Some(binding);
        }
        let (family, index, _) = member?;
        let Family { ty, layout, ref mut members } = self.families[family];
        let id = members[index].get_or_insert_with(|| add_registers(registers, name, ty, layout));
        Some(Binding::Register(*id, layout))
    }

    /// The family that has this name, the name's index there, and the family's depth.
    #[inline]
    fn member(&self, name: &str) -> Option<(usize, usize, usize)> {
        let digits = name.bytes().rev().take(10).take_while(u8::is_ascii_digit).count();
        (name.len() - digits..name.len()).find_map(|split| {
            let &(family, depth) = self.prefixes.entries.get(&name[..split])?;
            let index = name[split..]
                .bytes()
                .fold(0, |index, digit| 10 * index + usize::from(digit - b'0'));
            (index < self.families[family].members.len()).then_some((family, index, depth))
        })
    }
}
