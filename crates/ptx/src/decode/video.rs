//! Video instructions, which work on the bytes or halves of 32-bit registers.

use super::{Form, Modifiers};
use wavescope_ir::{ArithOp, Comparison, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VideoOp {
    Plain(ArithOp),
    Average,
    Shift { op: ArithOp, clamp: bool },
    Set(Comparison),
}

#[derive(Clone, Copy, Debug)]
pub struct Video {
    pub op: VideoOp,
    /// How many values it computes at once: 1, 2 or 4.
    pub count: u32,
    pub signed_result: bool,
    pub signed_inputs: [bool; 2],
    pub saturate: bool,
    /// Adds the results to the third operand, instead of placing them in it.
    pub accumulate: bool,
}

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    use ArithOp::*;
    let (stem, count) = match name.as_bytes() {
        [stem @ .., digit @ (b'2' | b'4')] => (stem, u32::from(digit - b'0')),
        stem => (stem, 1),
    };
    let mut shift = |op| {
        Some(VideoOp::Shift { op, clamp: modifiers.one_of(&[("clamp", true), ("wrap", false)])? })
    };
    let op = match stem {
        b"vadd" => VideoOp::Plain(Add),
        b"vsub" => VideoOp::Plain(Sub),
        b"vabsdiff" => VideoOp::Plain(Distance),
        b"vmin" => VideoOp::Plain(Min),
        b"vmax" => VideoOp::Plain(Max),
        b"vavrg" if count > 1 => VideoOp::Average,
        b"vshl" if count == 1 => shift(ShiftLeft)?,
        b"vshr" if count == 1 => shift(ShiftRight)?,
        b"vset" => VideoOp::Set(modifiers.comparison(false)?),
        _ => return None,
    };
    let mut signed = || modifiers.ty_in(&[Type::U32, Type::S32]).map(Type::is_signed);
    let video = Video {
        op,
        count,
        signed_result: !matches!(op, VideoOp::Set(_)) && signed()?,
        signed_inputs: [signed()?, signed()?],
        saturate: modifiers.flag("sat"),
        accumulate: modifiers.flag("add"),
    };
    // Hardware departs from PTX's definition of the other scalar forms that saturate.
    let all_signed = video.signed_result && video.signed_inputs == [true; 2];
    (count > 1 || !video.saturate || all_signed).then_some(Form::Video(video))
}
