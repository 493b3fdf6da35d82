//! Matrix loads and stores, which a wave makes as one. For the checks, each lane stands for some
//! pieces of 16 bytes.

use crate::statement::Touch;
use wavescope_ir::{ArithOp, Function, Instruction, Op, Operand, PIECE_BYTES, TensorMap};

const LANES: u32 = 32;

/// Lane `n` has piece `first + n`, if it is among the first `lanes`.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub lanes: u32,
    /// None if each lane gives the address of its own piece.
    pub tile: Option<Tile>,
}

impl Share {
    pub const TENSOR_MAP: Share = {
        let lanes = TensorMap::BYTES / PIECE_BYTES;
        Share {
            lanes,
            tile: Some(Tile {
                first: 0,
                pieces_in_line: lanes,
                stride: Operand::Immediate(0),
                element_bytes: 1,
            }),
        }
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub first: u32,
    pub pieces_in_line: u32,
    /// In elements.
    pub stride: Operand,
    pub element_bytes: u32,
}

/// The lines of a `wmma` operand, the elements in each, and the bytes of an element.
fn shape(mnemonic: &str) -> Option<[u32; 3]> {
    let parts: Vec<&str> = mnemonic.split('.').collect();
    let sizes = parts.iter().find_map(|part| {
        let sizes = part.strip_prefix('m')?.split(['n', 'k']).map(|size| size.parse().ok());
        <[u32; 3]>::try_from(sizes.collect::<Option<Vec<_>>>()?).ok()
    });
    let [m, n, k] = sizes?;
    let (rows, columns) = match *parts.get(2)? {
        "a" => (m, k),
        "b" => (k, n),
        _ => (m, n),
    };
    let bits: u32 = parts.last()?.trim_start_matches(char::is_alphabetic).parse().ok()?;
    Some(if parts.contains(&"row") { [rows, columns, bits / 8] } else { [columns, rows, bits / 8] })
}

fn fragment(
    function: &Function,
    parts: &[Instruction],
    text: &str,
    mnemonic: &str,
    one: Touch,
) -> Option<Vec<Touch>> {
    let [lines, length, element_bytes] = shape(mnemonic)?;
    let sum = parts.iter().find(|it| it.outputs.first().copied() == one.address.register())?;
    let is_sum =
        matches!(&sum.op, Op::Arith(it) if matches!(it.op, ArithOp::MulAdd | ArithOp::MulAddWide));
    let last = text
        .rsplit([']', '}'])
        .next()?
        .trim_matches(|it: char| it.is_whitespace() || it == ',' || it == ';');
    let is_last = |id: &wavescope_ir::RegisterId| {
        function.registers[id.index()].name.as_deref() == Some(last)
    };
    let stride = match last {
        "" => Operand::Immediate(length.into()),
        _ => parts
            .iter()
            .flat_map(Instruction::reads)
            .find(is_last)
            .map(Operand::Register)
            .or_else(|| last.parse().ok().map(Operand::Immediate))?,
    };
    let bytes = (length * element_bytes).min(PIECE_BYTES);
    let pieces_in_line = (length * element_bytes).checked_div(bytes).filter(|_| is_sum)?;
    let touches = (0..lines * pieces_in_line).step_by(LANES as usize).map(|first| {
        let tile = Some(Tile { first, pieces_in_line, stride, element_bytes });
        let share = Some(Share { lanes: (lines * pieces_in_line - first).min(LANES), tile });
        Touch { address: sum.inputs[2], bytes, share, ..one }
    });
    Some(touches.collect())
}

/// What a matrix instruction touches, given the first access that the parser made of it.
pub fn touches(
    function: &Function,
    parts: &[Instruction],
    text: &str,
    one: Touch,
) -> Option<Vec<Touch>> {
    let mnemonic = &text[crate::text::mnemonic(text)];
    match mnemonic.split('.').next()? {
        "wmma" => fragment(function, parts, text, mnemonic, one),
        "ldmatrix" | "stmatrix" => {
            let count: u32 =
                mnemonic.split('.').find_map(|part| part.strip_prefix('x')?.parse().ok())?;
            Some(vec![Touch { share: Some(Share { lanes: 8 * count, tile: None }), ..one }])
        }
        _ => None,
    }
}
