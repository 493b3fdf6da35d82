//! Matrix instructions, whose operands are spread over the lanes of a wave.

use super::{Form, Modifiers};
use crate::variable::space_named;
use wavescope_ir::Element::{self, *};
use wavescope_ir::{Fragment, Op, Product, Queue, Role, Space};

#[derive(Clone, Copy, Debug)]
pub enum Matrix {
    /// Its operands complete it: the lanes of its sparsity, and an asynchronous one's layouts.
    Multiply(Product),
    /// `ldmatrix` and `stmatrix`: `count` tiles, each line at the address that one lane gives.
    Rows {
        store: bool,
        count: usize,
        transpose: bool,
        space: Space,
    },
    Transpose,
    /// `wmma.load` and `wmma.store`. A line's elements are `contiguous`, or a stride apart.
    Fragment {
        store: bool,
        fragment: Fragment,
        contiguous: bool,
        space: Space,
    },
}

#[derive(Clone, Copy)]
struct Shape {
    m: usize,
    n: usize,
    k: usize,
    is_wmma: bool,
}

impl Shape {
    fn take(modifiers: &mut Modifiers<'_>, is_wmma: bool) -> Option<Shape> {
        let size = |digits: &str| {
            digits.parse().ok().filter(|size| (4..=256).contains(size) && size % 4 == 0)
        };
        modifiers.take(|part| {
            let (m, rest) = part.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some(Shape { m: size(m)?, n: size(n)?, k: size(k)?, is_wmma })
        })
    }

    /// A wide result is computed as its transpose.
    fn is_transposed(self) -> bool {
        self.is_wmma && self.n > self.m
    }

    fn fragment(self, operand: &str, element: Element) -> Option<Fragment> {
        let factor =
            |first: bool| if first == self.is_transposed() { Role::Across } else { Role::Lines };
        let (role, lines, length) = match (operand, element) {
            ("a" | "b", F32 | S32) => return None,
            ("a", _) => (factor(true), self.m, self.k),
            ("b", _) => (factor(false), self.n, self.k),
            ("c" | "d", F16 | F32 | F64 | S32) if self.is_transposed() => {
                (Role::Accumulator, self.n, self.m)
            }
            ("c" | "d", F16 | F32 | F64 | S32) => (Role::Accumulator, self.m, self.n),
            _ => return None,
        };
        let fragment = Fragment::new(role, element, lines, length);
        let repeats = self.is_wmma && element == F16 && role != Role::Accumulator;
        let fits = lines % 8 == 0
            && length % fragment.tile_length() == 0
            && !(repeats && fragment.registers > 8);
        fits.then_some(Fragment {
            registers: if repeats { 8 } else { fragment.registers },
            ..fragment
        })
    }
}

fn element(part: &str) -> Option<Element> {
    Some(match part {
        "f16" => F16,
        "bf16" => BF16,
        "tf32" => TF32,
        "f32" => F32,
        "f64" => F64,
        "e4m3" => E4M3,
        "e5m2" => E5M2,
        "s32" => S32,
        "s8" => S8,
        "u8" => U8,
        "s4" => S4,
        "u4" => U4,
        "b1" => Bit,
        _ => return None,
    })
}

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    modifiers.require("sync")?;
    modifiers.require("aligned")?;
    let mut space = || modifiers.take(space_named).unwrap_or(Space::Generic);
    let matrix = match name {
        "ldmatrix" | "stmatrix" => Matrix::Rows {
            store: name == "stmatrix",
            space: space(),
            transpose: modifiers.flag("trans"),
            count: modifiers.one_of(&[("x1", 1), ("x2", 2), ("x4", 4)])?,
        },
        "movmatrix" if modifiers.flag("trans") => Matrix::Transpose,
        "mma" if modifiers.take(order)? && !modifiers.take(order)? => {
            Matrix::Multiply(product(Shape::take(modifiers, false)?, modifiers)?)
        }
        "wmma" if modifiers.flag("mma") => {
            // The fragments are the same whichever way they lay in memory.
            modifiers.take(order).and(modifiers.take(order))?;
            Matrix::Multiply(product(Shape::take(modifiers, true)?, modifiers)?)
        }
        "wmma" => fragment(modifiers)?,
        "wgmma" => match modifiers.take(Some)? {
            "mma_async" => Matrix::Multiply(asynchronous_product(modifiers)?),
            "fence" => return Some(Form::Hint),
            "commit_group" => return Some(Form::Bare(Op::AsyncCommit(Queue::Products))),
            "wait_group" => return Some(Form::AsyncWait(Queue::Products)),
            _ => return None,
        },
        _ => return None,
    };
    if let Matrix::Rows { .. } | Matrix::Transpose = matrix {
        modifiers.require("m8n8").and(modifiers.require("b16"))?;
    }
    Some(Form::Matrix(matrix))
}

/// Whether the modifier asks for rows in memory, or columns.
fn order(part: &str) -> Option<bool> {
    matches!(part, "row" | "col").then_some(part == "row")
}

fn product(shape: Shape, modifiers: &mut Modifiers<'_>) -> Option<Product> {
    let [d, a, b, c] = match [(); 4].map(|()| modifiers.take(element)) {
        [Some(d), Some(a), Some(b), Some(c)] => [d, a, b, c],
        [Some(d), Some(a), Some(b), None] => [d, a, b, d],
        [Some(d), Some(c), None, None] if shape.is_wmma => [d, F16, F16, c],
        _ => return None,
    };
    let (mut saturate, mut counts_differences) = (false, false);
    match (d, a, b, c) {
        (S32, U8 | S8, U8 | S8, S32) | (S32, U4 | S4, U4 | S4, S32) => {
            saturate = modifiers.flag("satfinite")
        }
        (S32, Bit, Bit, S32) if modifiers.flag("popc") => {
            counts_differences = modifiers.one_of(&[("xor", true), ("and", false)])?;
        }
        (F16 | F32, F16, F16, F16 | F32)
        | (F16 | F32, E4M3 | E5M2, E4M3 | E5M2, F16 | F32)
        | (F32, BF16, BF16, F32)
        | (F32, TF32, TF32, F32) => {}
        (F64, F64, F64, F64) => _ = modifiers.flag("rn"),
        _ => return None,
    }
    let is_sparse = modifiers.flag("sp") || modifiers.flag("sp::ordered_metadata");
    let first = Shape { k: shape.k >> usize::from(is_sparse), ..shape }.fragment("a", a)?;
    let has_selectors = first.lines == 16 && (8..=32).contains(&a.bits()) && first.registers <= 4;
    (has_selectors || !is_sparse).then_some(Product {
        factors: [first, shape.fragment("b", b)?],
        addend: shape.fragment("c", c)?,
        result: shape.fragment("d", d)?,
        sparsity: is_sparse.then_some(0),
        saturate,
        negate: false,
        counts_differences,
    })
}

fn asynchronous_product(modifiers: &mut Modifiers<'_>) -> Option<Product> {
    let shape = Shape::take(modifiers, false).filter(|it| it.m == 64)?;
    let mut product = product(Shape { m: 16, ..shape }, modifiers)?;
    let Fragment { element, lines, length, .. } = product.factors[1];
    product.factors[1] = Fragment::new(Role::Shared { transposed: false }, element, lines, length);
    (product.factors[0].registers == 4 && element != F64).then_some(product)
}

fn fragment(modifiers: &mut Modifiers<'_>) -> Option<Matrix> {
    let store = modifiers.one_of(&[("load", false), ("store", true)])?;
    let operand = modifiers.take(|part| (part.len() == 1).then_some(part))?;
    let shape = Shape::take(modifiers, true)?;
    let fragment = shape.fragment(operand, modifiers.take(element)?)?;
    let lines_are_rows = operand == "a" || operand != "b" && !shape.is_transposed();
    let contiguous = modifiers.take(order)? == lines_are_rows;
    let space = modifiers.take(space_named).unwrap_or(Space::Generic);
    let is_valid = store == (operand == "d")
        && (contiguous || fragment.element.bits() >= 8)
        && fragment.registers <= 8;
    is_valid.then_some(Matrix::Fragment { store, fragment, contiguous, space })
}
