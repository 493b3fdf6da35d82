//! The heads of kernels and functions: their parameters and launch bounds.

use crate::Result;
use crate::module::{Linkage, Parser};
use crate::variable::Element;
use wavescope_ir::{Function, FunctionId, FunctionKind, Space, Span, Symbol, Variable, VariableId};

pub struct Parameter<'a> {
    pub name: &'a str,
    pub variable: Variable,
    /// Set if the function sees it as a register.
    pub register: Option<Element>,
}

impl<'a> Parser<'a> {
    pub fn function(&mut self, kind: FunctionKind, linkage: Linkage, start: Span) -> Result<()> {
        while self.scanner.eat_text(".attribute") {
            self.attribute()?;
        }
        let results = self.parameters()?;
        let name = self.scanner.name()?;
        let parameters = self.parameters()?;
        let new = FunctionId(self.module.functions.len() as u32);
        let Symbol::Function(id) = self.declare(name, linkage, Symbol::Function(new)) else {
            return self.scanner.fail(format_args!("`{name}` is already a variable"));
        };
        let mut function = Function { name: name.into(), kind, ..Function::default() };
        self.launch_bounds(&mut function)?;
        if id == new {
            let declared = Function {
                kind: FunctionKind::External,
                parameters: self.add_parameters(id, &parameters),
                results: self.add_parameters(id, &results),
                span: self.scanner.since(start),
                ..function.clone()
            };
            self.module.functions.push(declared);
        }
        let declared = self.module.function(id);
        let agree = |ids, list: &[Parameter<'_>]| {
            self.sizes(ids).eq(list.iter().map(|each| each.variable.size))
        };
        if !agree(&declared.parameters, &parameters) || !agree(&declared.results, &results) {
            return self
                .scanner
                .fail(format_args!("`{name}` does not match its earlier declaration"));
        }
        if self.scanner.peek() != b'{' {
            return self.scanner.expect(b';');
        }
        let defined = declared.kind != FunctionKind::External;
        (function.parameters, function.results) =
            (declared.parameters.clone(), declared.results.clone());
        let takes_effect = self.define(name, Symbol::Function(id), linkage, defined)?;
        let first_variable = self.module.variables.len();
        let labels = self.body(id, &mut function, &parameters, &results)?;
        if !takes_effect {
            self.module.variables.truncate(first_variable);
            return Ok(());
        }
        if self.has_debug_info {
            self.code_labels.extend(labels);
        }
        let ids = function.parameters.iter().chain(&function.results);
        for (variable, parameter) in ids.zip(parameters.into_iter().chain(results)) {
            self.module.variables[variable.index()] =
                Variable { owner: Some(id), ..parameter.variable };
        }
        function.span = self.scanner.since(start);
        self.module.functions[id.index()] = function;
        Ok(())
    }

    fn sizes(&self, ids: &[VariableId]) -> impl Iterator<Item = u64> {
        ids.iter().map(|&id| self.module.variable(id).size)
    }

    pub fn same_signature(&self, a: FunctionId, b: FunctionId) -> bool {
        let (a, b) = (self.module.function(a), self.module.function(b));
        self.sizes(&a.parameters).eq(self.sizes(&b.parameters))
            && self.sizes(&a.results).eq(self.sizes(&b.results))
    }

    fn add_parameters(
        &mut self,
        owner: FunctionId,
        parameters: &[Parameter<'_>],
    ) -> Vec<VariableId> {
        let variables = &mut self.module.variables;
        let first = variables.len() as u32;
        variables.extend(
            parameters.iter().map(|each| Variable { owner: Some(owner), ..each.variable.clone() }),
        );
        (first..variables.len() as u32).map(VariableId).collect()
    }

    fn parameters(&mut self) -> Result<Vec<Parameter<'a>>> {
        let mut parameters = Vec::new();
        if !self.scanner.eat(b'(') {
            return Ok(parameters);
        }
        while !self.scanner.eat(b')') {
            if !parameters.is_empty() {
                self.scanner.expect(b',')?;
            }
            let start = self.scanner.here();
            let is_register = match self.scanner.directive() {
                Some("param") => false,
                Some("reg") => true,
                _ => return self.scanner.fail("a parameter must start with `.param` or `.reg`"),
            };
            let element = self.element()?;
            let name = self.scanner.name()?;
            let variable = self.variable(name, Space::Param, element, start)?;
            parameters.push(Parameter { name, variable, register: is_register.then_some(element) });
        }
        Ok(parameters)
    }

    /// Reads the directives between the parameters and the body. Most only tune machine code.
    fn launch_bounds(&mut self, function: &mut Function) -> Result<()> {
        while let Some(directive) = self.scanner.directive() {
            if directive == "pragma" {
                self.pragma()?;
                continue;
            }
            let mut shape = [1; 3];
            for length in &mut shape {
                if self.scanner.peek().is_ascii_digit() {
                    *length = self.scanner.number()?;
                    self.scanner.eat(b',');
                }
            }
            match directive {
                "maxntid" => {
                    function.max_group_size = Some(shape.into_iter().fold(1, u32::saturating_mul))
                }
                "reqntid" => function.required_group_size = Some(shape),
                "reqnctapercluster" => function.required_cluster_size = Some(shape),
                "blocksareclusters" => function.grid_counts_clusters = true,
                _ => {}
            }
        }
        Ok(())
    }
}
