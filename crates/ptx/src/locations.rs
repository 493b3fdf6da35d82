//! Source positions and inline chains, from `.file` and `.loc`.

use crate::Result;
use crate::dwarf::InlinedCall;
use crate::scanner::Scanner;
use crate::sections::Section;
use rustc_hash::FxHashMap;
use wavescope_ir::{Location, LocationId, Module};

/// A file's number, a line and a column.
type Point = [u32; 3];

/// A label in `.debug_str`, and an offset from it.
type NameReference<'a> = (&'a str, i64);

type Inlining<'a> = (NameReference<'a>, LocationId);

/// The state for one text, which names its files and inlined functions only after using them.
#[derive(Default)]
pub struct Locations<'a> {
    files: FxHashMap<u32, u32>,
    known: FxHashMap<(Point, Option<Inlining<'a>>), LocationId>,
    /// `inlined_at` means the last `.loc` at that point, whose own chain it continues.
    latest: FxHashMap<Point, LocationId>,
    unnamed: Vec<(LocationId, NameReference<'a>)>,
}

fn point(scanner: &mut Scanner<'_>) -> Result<Point> {
    Ok([scanner.number()?, scanner.number()?, scanner.number()?])
}

impl<'a> Locations<'a> {
    fn file(&mut self, number: u32, module: &mut Module) -> u32 {
        *self.files.entry(number).or_insert_with(|| {
            module.files.push(format!("<file {number}>"));
            module.files.len() as u32 - 1
        })
    }

    /// Reads what follows `.file`.
    pub fn read_file(&mut self, scanner: &mut Scanner<'a>, module: &mut Module) -> Result<()> {
        let index = self.file(scanner.number()?, module);
        let mut path = scanner.string()?;
        if scanner.peek() == b'"' {
            path = std::path::Path::new(&path).join(scanner.string()?).display().to_string();
        }
        while scanner.eat(b',') {
            scanner.word();
        }
        module.files[index as usize] = path;
        Ok(())
    }

    /// Reads what follows `.loc`. Line zero, which marks merged code, gives its caller's location
    /// if it is inlined, and otherwise none.
    pub fn read_location(
        &mut self,
        scanner: &mut Scanner<'a>,
        module: &mut Module,
    ) -> Result<Option<LocationId>> {
        let here = point(scanner)?;
        let (mut name, mut caller) = (("", 0), None);
        while scanner.eat(b',') {
            match scanner.name()? {
                "function_name" => name = (scanner.word(), scanner.offset()?),
                "inlined_at" => caller = Some(point(scanner)?),
                other => return scanner.fail(format_args!("`.loc` has no attribute `{other}`")),
            }
        }
        let caller = caller.and_then(|point| match self.latest.get(&point) {
            Some(&id) => Some(id),
            None => self.intern(point, None, module),
        });
        let id = self.intern(here, caller.map(|caller| (name, caller)), module).or(caller);
        match id {
            Some(id) => self.latest.insert(here, id),
            None => self.latest.remove(&here),
        };
        Ok(id)
    }

    fn intern(
        &mut self,
        point: Point,
        inlining: Option<Inlining<'a>>,
        module: &mut Module,
    ) -> Option<LocationId> {
        let [file, line, column] = point;
        if line == 0 {
            return None;
        }
        let new = LocationId(module.locations.len() as u32);
        let id = *self.known.entry((point, inlining)).or_insert(new);
        if id == new {
            let file = self.file(file, module);
            let inlined = inlining.map(|(_, caller)| (String::new(), caller));
            module.locations.push(Location { file, line, column, inlined });
            self.unnamed.extend(inlining.map(|(name, _)| (id, name)));
        }
        Some(id)
    }

    /// Unoptimised code has no `inlined_at`, so its chains come from DWARF. That may mark or copy
    /// at most `room` instructions and bytes.
    pub fn add_inlined_calls(
        &mut self,
        calls: Vec<InlinedCall>,
        mut room: usize,
        module: &mut Module,
    ) {
        let add = |module: &mut Module, location| {
            module.locations.push(location);
            LocationId(module.locations.len() as u32 - 1)
        };
        let mut inlinings: Vec<(String, LocationId)> = Vec::new();
        let mut innermost = FxHashMap::default();
        for InlinedCall { function, place: [file, line], code, within } in calls {
            let Some(left) = room.checked_sub(code.size_hint().0.saturating_add(function.len()))
            else {
                break;
            };
            room = left;
            innermost.extend(code.map(|address| (address, inlinings.len())));
            let (file, inlined) = (self.file(file, module), within.map(|it| inlinings[it].clone()));
            inlinings.push((function, add(module, Location { file, line, column: 0, inlined })));
        }
        let mut chained = FxHashMap::default();
        for (address, call) in innermost {
            let (function, index) = ((address >> 32) as usize, address as u32 as usize);
            let instruction = module.functions.get(function).and_then(|it| it.body.get(index));
            let Some(plain) = instruction.and_then(|it| it.location) else { continue };
            let id = *chained.entry((plain, call)).or_insert_with(|| {
                let inlined = Some(inlinings[call].clone());
                add(module, Location { inlined, ..module.locations[plain.index()] })
            });
            module.functions[function].body[index].location = Some(id);
        }
    }

    /// Each file's index in the module, by its number in the text.
    pub fn files(&self) -> FxHashMap<u32, u32> {
        self.files.clone()
    }

    pub fn has_inlining(&self) -> bool {
        !self.unnamed.is_empty()
    }

    pub fn name_inlined_functions(self, strings: &Section<'_>, module: &mut Module) {
        for (id, (label, offset)) in self.unnamed {
            if let Some((name, _)) = &mut module.locations[id.index()].inlined {
                *name = strings.string_at(label, offset).unwrap_or("<inlined>").into();
            }
        }
    }
}
