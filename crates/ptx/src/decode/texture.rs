//! Reads of textures, and reads and writes of surfaces.

use super::{Form, Modifiers};
use crate::Edge;
use wavescope_ir::Type::{self, *};

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub axes: usize,
    /// A layer comes before the coordinates.
    pub layered: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub geometry: Geometry,
    pub result: Type,
    pub coordinate: Type,
    /// Operands that choose a mipmap level, of which there is only one.
    pub level_operands: usize,
    /// Its coordinates are a direction, which picks one of six layers and a place there.
    pub is_cube: bool,
    /// It gives this channel of each of the four nearest texels.
    pub gathers: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Surface {
    pub geometry: Geometry,
    pub store: bool,
    pub ty: Type,
    pub count: u8,
    /// None if it is a fault to go outside.
    pub edge: Option<Edge>,
}

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    if !matches!(name, "tex" | "tld4" | "suld" | "sust") {
        return None;
    }
    let cube =
        modifiers.one_of(&[("cube", (3, false)), ("acube", (3, true))]).filter(|_| name == "tex");
    let flat = [
        ("1d", (1, false)),
        ("2d", (2, false)),
        ("3d", (3, false)),
        ("a1d", (1, true)),
        ("a2d", (2, true)),
    ];
    let (axes, layered) = cube.or_else(|| modifiers.one_of(&flat))?;
    let (geometry, count) = (Geometry { axes, layered }, modifiers.vector());
    if matches!(name, "tex" | "tld4") {
        let gathers = match name {
            "tld4" if axes == 2 => {
                Some(modifiers.one_of(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?)
            }
            "tld4" => return None,
            _ => None,
        };
        let level_operands = modifiers.one_of(&[("base", 0), ("level", 1), ("grad", 2)]);
        let (result, coordinate) = (modifiers.ty()?, modifiers.ty()?);
        let level_operands = level_operands.unwrap_or(0);
        let is_valid =
            coordinate == F32 || coordinate == S32 && cube.is_none() && gathers.is_none();
        let sample = Sample {
            geometry,
            result,
            coordinate,
            level_operands,
            is_cube: cube.is_some(),
            gathers,
        };
        return (count == 4 && matches!(result, U32 | S32 | F32) && is_valid)
            .then_some(Form::Sample(sample));
    }
    modifiers.one_of(&["ca", "cg", "cs", "cv", "wb", "wt"].map(|hint| (hint, ())));
    let edge = modifiers.one_of(&[
        ("trap", None),
        ("clamp", Some(Edge::Clamp)),
        ("zero", Some(Edge::Border)),
    ])?;
    let ty = modifiers.ty_in(&[U8, U16, U32, U64])?;
    (modifiers.flag("b") && ty.bytes() * u32::from(count) <= 16).then_some(Form::Surface(Surface {
        geometry,
        store: name == "sust",
        ty,
        count,
        edge,
    }))
}
