//! The statements in a function's body.

use crate::decode::decode;
use crate::function::Parameter;
use crate::labels::Labels;
use crate::lower::{Lowering, RegisterParameter};
use crate::module::Parser;
use crate::names::{Binding, Layout, Names, add_registers};
use crate::operand::Operands;
use crate::scanner::starts_name;
use crate::variable::space_named;
use crate::{Error, Result};
use wavescope_ir::{
    Function, FunctionId, Guard, Instruction, LocationId, Register, RegisterId, Space, Span, Type,
    Variable, VariableId,
};

const MAX_DEPTH: usize = 256;

/// A function while it is read.
pub struct Body<'a> {
    pub id: FunctionId,
    pub registers: Vec<Register>,
    pub instructions: Vec<Instruction>,
    pub names: Names<'a>,
    pub labels: Labels<'a>,
    code_labels: Vec<(&'a str, u64)>,
    pub target_lists: Vec<Vec<&'a str>>,
    pub location: Option<LocationId>,
    /// The flag that `add.cc` and its kin pass on.
    pub carry: Option<RegisterId>,
    /// The bytes that `alloca` has handed out, and the variable that they come from.
    pub allocated: Option<RegisterId>,
    pub arena: Option<VariableId>,
    pub register_results: Vec<RegisterParameter>,
}

impl<'a> Body<'a> {
    /// Binds the names, and lists those of the parameters that are registers.
    fn bind_parameters(
        &mut self,
        parameters: &[Parameter<'a>],
        ids: &[VariableId],
    ) -> Vec<RegisterParameter> {
        let mut in_registers = Vec::new();
        for (parameter, &variable) in parameters.iter().zip(ids) {
            let binding = parameter.register.map_or(Binding::Variable(variable), |element| {
                let first =
                    add_registers(&mut self.registers, parameter.name, element.ty, element.layout);
                in_registers.push(RegisterParameter { variable, first, element });
                Binding::Register(first, element.layout)
            });
            self.names.bind(parameter.name, binding);
        }
        in_registers
    }
}

impl<'a> Parser<'a> {
    /// Returns its labels, as [`CodeLabels`](crate::sections::CodeLabels) has them.
    pub fn body(
        &mut self,
        id: FunctionId,
        function: &mut Function,
        parameters: &[Parameter<'a>],
        results: &[Parameter<'a>],
    ) -> Result<Vec<(&'a str, u64)>> {
        let mut body = Body {
            id,
            registers: Vec::new(),
            instructions: Vec::new(),
            names: Names::default(),
            labels: Labels::default(),
            code_labels: Vec::new(),
            target_lists: Vec::new(),
            location: None,
            carry: None,
            allocated: None,
            arena: None,
            register_results: Vec::new(),
        };
        let mut operands = Operands::default();
        let in_registers = body.bind_parameters(parameters, &function.parameters);
        body.register_results = body.bind_parameters(results, &function.results);
        let start = self.scanner.here();
        Lowering::new(self, &mut body, None, start).load_parameters(&in_registers);
        if self.allocates {
            Lowering::new(self, &mut body, None, start).start_stack();
        }
        loop {
            if self.scanner.eat(b'{') {
                if body.names.depth() == MAX_DEPTH {
                    return self
                        .scanner
                        .fail(format_args!("blocks are nested more than {MAX_DEPTH} deep"));
                }
                body.names.open();
                body.labels.open();
            } else if self.scanner.eat(b'}') {
                body.names.close();
                body.labels.close(&mut body.instructions)?;
                if body.names.depth() == 0 {
                    break;
                }
            } else {
                self.statement(&mut body, &mut operands)?;
            }
        }
        Lowering::new(self, &mut body, None, start).store_results();
        // Code before the first `.loc` belongs to the function's first line.
        let first = body.instructions.iter().find_map(|instruction| instruction.location);
        for instruction in body.instructions.iter_mut().take_while(|each| each.location.is_none()) {
            instruction.location = first;
        }
        body.instructions.shrink_to_fit();
        (function.registers, function.body) = (body.registers, body.instructions);
        Ok(body.code_labels)
    }

    fn statement(&mut self, body: &mut Body<'a>, operands: &mut Operands<'a>) -> Result<()> {
        let start = self.scanner.here();
        if let Some(directive) = self.scanner.directive() {
            return self.body_directive(directive, body, start);
        }
        if self.scanner.eat(b';') {
            return Ok(());
        }
        let guard = if self.scanner.eat(b'@') { Some(self.guard(body)?) } else { None };
        if !starts_name(self.scanner.peek()) {
            return self.scanner.expected("an instruction");
        }
        let mnemonic_start = self.scanner.here();
        let mut mnemonic = self.scanner.word();
        if guard.is_none() && self.scanner.eat(b':') {
            return self.label(mnemonic, body);
        }
        while self.scanner.peek() == b'.' && !self.scanner.peek_second().is_ascii_digit() {
            self.scanner.word();
            mnemonic = self.scanner.text_since(mnemonic_start);
        }
        self.operands(body, operands)?;
        let form = self.forms.entry(mnemonic).or_insert_with(|| decode(mnemonic)).clone();
        let span = self.scanner.since(start);
        let lowered = Lowering::new(self, body, guard, span).instruction(mnemonic, form, operands);
        lowered.map_err(|why| Error {
            line: span.line,
            message: format!("`{}`: {why}", mnemonic.escape_debug()),
        })
    }

    fn guard(&mut self, body: &mut Body<'a>) -> Result<Guard> {
        let when = !self.scanner.eat(b'!');
        let name = self.scanner.name()?;
        match body.names.find(name, &mut body.registers) {
            Some(Binding::Register(predicate, Layout::Scalar))
                if body.registers[predicate.index()].ty == Type::Pred =>
            {
                Ok(Guard { predicate, when })
            }
            _ => self.scanner.fail(format_args!("the guard `{name}` is not a declared predicate")),
        }
    }

    fn label(&mut self, name: &'a str, body: &mut Body<'a>) -> Result<()> {
        if self.scanner.eat_text(".callprototype") || self.scanner.eat_text(".calltargets") {
            self.scanner.skip_past(b';').map(drop)
        } else if self.scanner.eat_text(".branchtargets") {
            let mut targets = vec![self.scanner.name()?];
            while self.scanner.eat(b',') {
                targets.push(self.scanner.name()?);
            }
            body.names.bind(name, Binding::Targets(body.target_lists.len()));
            body.target_lists.push(targets);
            self.scanner.expect(b';')
        } else if body.labels.define(name, body.instructions.len()) {
            body.code_labels
                .push((name, u64::from(body.id.0) << 32 | body.instructions.len() as u64));
            Ok(())
        } else {
            self.scanner.fail(format_args!("the label `{name}` is defined twice"))
        }
    }

    fn body_directive(&mut self, directive: &str, body: &mut Body<'a>, start: Span) -> Result<()> {
        match (directive, space_named(directive)) {
            ("loc", _) => {
                let location = self.locations.read_location(&mut self.scanner, &mut self.module)?;
                body.location = location.or(body.location);
                Ok(())
            }
            ("reg", _) => self.registers(body),
            ("pragma", _) => self.pragma(),
            ("file", _) => self.locations.read_file(&mut self.scanner, &mut self.module),
            (_, Some(space)) => self.body_variables(space, body, start),
            _ => self.scanner.fail(format_args!("`.{directive}` is not a directive of a function")),
        }
    }

    fn registers(&mut self, body: &mut Body<'a>) -> Result<()> {
        let element = self.element()?;
        loop {
            let name = self.scanner.name()?;
            if self.scanner.eat(b'<') {
                let count = self.scanner.number()? as usize;
                self.scanner.expect(b'>')?;
                self.reserve(count)?;
                body.names.bind_family(name, count, element.ty, element.layout);
            } else {
                let first = add_registers(&mut body.registers, name, element.ty, element.layout);
                body.names.bind(name, Binding::Register(first, element.layout));
            }
            if !self.scanner.eat(b',') {
                return self.scanner.expect(b';');
            }
        }
    }

    fn body_variables(&mut self, space: Space, body: &mut Body<'a>, start: Span) -> Result<()> {
        let element = self.element()?;
        loop {
            let name = self.scanner.name()?;
            let variable = self.variable(name, space, element, start)?;
            body.names.bind(name, Binding::Variable(self.add_variable(body.id, variable)));
            if !self.scanner.eat(b',') {
                return self.scanner.expect(b';');
            }
        }
    }

    pub fn add_variable(&mut self, owner: FunctionId, variable: Variable) -> VariableId {
        self.module.variables.push(Variable { owner: Some(owner), ..variable });
        VariableId(self.module.variables.len() as u32 - 1)
    }
}
