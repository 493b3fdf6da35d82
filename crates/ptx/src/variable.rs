//! Declarations of variables, and their initial values.

use crate::Result;
use crate::decode::type_named;
use crate::module::{Linkage, Parser};
use crate::names::Layout;
use crate::scanner::starts_name;
use wavescope_ir::{Relocation, Space, Span, Symbol, Type, Variable, VariableId};

const MAX_BYTES: u64 = 1 << 40;
const MAX_DIMENSIONS: usize = 32;

pub fn space_named(name: &str) -> Option<Space> {
    Some(match name {
        "global" => Space::Global,
        "shared" | "shared::cta" | "shared::cluster" => Space::Shared,
        "local" => Space::Local,
        "const" => Space::Constant,
        "param" | "param::entry" | "param::func" => Space::Param,
        _ => return None,
    })
}

/// What a declaration says between its state space and its names.
#[derive(Clone, Copy)]
pub struct Element {
    pub ty: Type,
    pub layout: Layout,
    align: Option<u64>,
    managed: bool,
}

impl Element {
    pub fn count(&self) -> u8 {
        match self.layout {
            Layout::Scalar => 1,
            Layout::Wide => 2,
            Layout::Vector(count) => count,
        }
    }

    pub fn scalar(ty: Type) -> Element {
        Element { ty, layout: Layout::Scalar, align: None, managed: false }
    }

    /// A variable that holds one such element.
    pub fn variable(&self, name: &str, space: Space, span: Span) -> Variable {
        let size = u64::from(self.ty.bytes()) * u64::from(self.count());
        let plain = Variable::new(name, space, size, self.align.unwrap_or(size));
        Variable { managed: self.managed, span, ..plain }
    }
}

impl<'a> Parser<'a> {
    pub fn element(&mut self) -> Result<Element> {
        let (mut element, mut ty, mut pointer) = (Element::scalar(Type::U8), None, false);
        while let Some(directive) = self.scanner.directive() {
            match directive {
                "align" => match self.scanner.number()? {
                    // After `.ptr`, it is the alignment of what the parameter points to.
                    _ if pointer => {}
                    align if align.is_power_of_two() => element.align = Some(align.into()),
                    align => {
                        return self
                            .scanner
                            .fail(format_args!("the alignment {align} is not a power of two"));
                    }
                },
                "attribute" => element.managed |= self.attribute()?.contains(".managed"),
                "ptr" => pointer = true,
                "v2" => element.layout = Layout::Vector(2),
                "v4" => element.layout = Layout::Vector(4),
                "b128" => (ty, element.layout) = (Some(Type::U64), Layout::Wide),
                "texref" | "samplerref" | "surfref" => ty = Some(Type::U64),
                _ if pointer && space_named(directive).is_some() => {}
                _ => match type_named(directive) {
                    None => return self.scanner.fail(format_args!("`.{directive}` is not a type")),
                    named => ty = named,
                },
            }
        }
        ty.map_or_else(|| self.scanner.expected("a type"), |ty| Ok(Element { ty, ..element }))
    }

    /// The text in the parentheses after `.attribute`.
    pub fn attribute(&mut self) -> Result<&'a str> {
        let start = self.scanner.here();
        self.scanner.expect(b'(')?;
        while self.scanner.skip_past(b')')?.contains('(') {}
        Ok(self.scanner.text_since(start))
    }

    pub fn module_variables(&mut self, space: Space, linkage: Linkage, start: Span) -> Result<()> {
        let element = self.element()?;
        loop {
            let name = self.scanner.name()?;
            let new = VariableId(self.module.variables.len() as u32);
            let symbol = self.declare(name, linkage, Symbol::Variable(new));
            let Symbol::Variable(id) = symbol else {
                return self.scanner.fail(format_args!("`{name}` is already a function"));
            };
            let mut variable = self.variable(name, space, element, start)?;
            variable.external = linkage == Linkage::External;
            let defined = id != new && !self.module.variable(id).external;
            let replaces = !variable.external && self.define(name, symbol, linkage, defined)?;
            match self.module.variables.get_mut(id.index()) {
                None => self.module.variables.push(variable),
                Some(earlier) if earlier.space != space => {
                    return self
                        .scanner
                        .fail(format_args!("`{name}` is declared in two state spaces"));
                }
                Some(earlier) if replaces => *earlier = variable,
                Some(_) => {}
            }
            if !self.scanner.eat(b',') {
                return self.scanner.expect(b';');
            }
        }
    }

    /// Reads the dimensions and the initial value that follow a variable's name.
    pub fn variable(
        &mut self,
        name: &str,
        space: Space,
        element: Element,
        start: Span,
    ) -> Result<Variable> {
        let mut variable = element.variable(name, space, start);
        let mut lengths = Vec::new();
        while lengths.len() < MAX_DIMENSIONS && self.scanner.eat(b'[') {
            lengths.push(if self.scanner.peek() == b']' {
                0
            } else {
                self.scanner.integer()? as u64
            });
            self.scanner.expect(b']')?;
        }
        lengths.extend((element.layout != Layout::Scalar).then_some(u64::from(element.count())));
        // The size of a value, then that of each dimension around it.
        let mut sizes = vec![u64::from(element.ty.bytes())];
        for length in lengths.iter().rev() {
            match sizes[sizes.len() - 1].checked_mul(*length) {
                Some(size) if size <= MAX_BYTES => sizes.push(size),
                _ => return self.scanner.fail(format_args!("`{name}` is over the limit of 1 TiB")),
            }
        }
        variable.size = sizes[sizes.len() - 1];
        if self.scanner.eat(b'=') {
            if !matches!(space, Space::Global | Space::Constant) {
                return self.scanner.fail("only global and constant variables have initial values");
            }
            let end = self.initialiser(&mut variable, element.ty, &sizes, 0)?;
            variable.size = variable.size.max(end);
        }
        variable.span = self.scanner.since(start);
        Ok(variable)
    }

    /// Reads the value or list at `start`, and tells where it ends.
    fn initialiser(
        &mut self,
        variable: &mut Variable,
        ty: Type,
        sizes: &[u64],
        start: u64,
    ) -> Result<u64> {
        let (size, inner) = (sizes[sizes.len() - 1], &sizes[..sizes.len() - 1]);
        if inner.is_empty() || !self.scanner.eat(b'{') {
            return self.initial_value(variable, ty, start).map(|()| start + sizes[0]);
        }
        let mut end = start;
        while !self.scanner.eat(b'}') {
            end = self.initialiser(variable, ty, inner, end)?;
            if end - start > if size == 0 { MAX_BYTES } else { size } {
                return self
                    .scanner
                    .fail(format_args!("`{}` has too many initial values", variable.name));
            }
            if self.scanner.peek() != b'}' {
                self.scanner.expect(b',')?;
            }
        }
        Ok(end.max(start + size))
    }

    /// A number, an address, or one byte of either, as in `0xff00(generic(name) + 4)`.
    fn initial_value(&mut self, variable: &mut Variable, ty: Type, offset: u64) -> Result<()> {
        let mut bits = 0;
        if starts_name(self.scanner.peek()) {
            variable.relocations.push(self.address(offset, 0, ty.bytes() as u8)?);
        } else {
            let constant = self.scanner.constant()?;
            if self.scanner.eat(b'(') {
                let Some(byte) = (0..8).find(|byte| constant.integer() == Some(0xff << (8 * byte)))
                else {
                    return self.scanner.fail("a mask must select one byte");
                };
                if starts_name(self.scanner.peek()) {
                    variable.relocations.push(self.address(offset, byte, 1)?);
                } else {
                    bits = (self.scanner.integer()? >> (8 * byte)) as u64 & 0xff;
                }
                self.scanner.expect(b')')?;
            } else {
                bits = constant.bits(ty).map_or_else(
                    || self.scanner.fail("the initial value has the wrong type"),
                    Ok,
                )?;
            }
        }
        self.reserve(offset as usize - variable.initial.len())?;
        variable.initial.resize(offset as usize, 0);
        variable.initial.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        Ok(())
    }

    fn address(&mut self, offset: u64, first_byte: u8, length: u8) -> Result<Relocation> {
        let mut name = self.scanner.name()?;
        let generic = name == "generic" && self.scanner.eat(b'(');
        if generic {
            name = self.scanner.name()?;
            self.scanner.expect(b')')?;
        }
        let Some(&target) = self.symbols.get(name) else {
            return self.scanner.fail(format_args!("`{name}` is not declared"));
        };
        Ok(Relocation {
            offset,
            target,
            addend: self.scanner.offset()?,
            generic,
            first_byte,
            length,
        })
    }
}
