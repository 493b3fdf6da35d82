//! CO-RE: fits a program's instructions to the types of the kernel that it runs on.

use super::extension::CoreRecord;
use super::matching::{Field, Pair, Step, essential};
use super::{Btf, Kind, TypeId};
use crate::{Address, Object};
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

const FIELD_OFFSET: u32 = 0;
const FIELD_SIZE: u32 = 1;
const FIELD_EXISTS: u32 = 2;
const FIELD_SIGNED: u32 = 3;
const FIELD_LEFT_SHIFT: u32 = 4;
const FIELD_RIGHT_SHIFT: u32 = 5;
const LOCAL_TYPE_ID: u32 = 6;
const TARGET_TYPE_ID: u32 = 7;
const TYPE_EXISTS: u32 = 8;
const TYPE_SIZE: u32 = 9;
const ENUMERATOR_EXISTS: u32 = 10;
const ENUMERATOR_VALUE: u32 = 11;
const TYPE_MATCHES: u32 = 12;

/// The instructions that name what the kernel lacks, which is a mistake only if they run.
pub type Unresolved = FxHashMap<Address, String>;

#[derive(Clone, Copy, PartialEq)]
struct Answer {
    value: u64,
    /// For an access to a whole field whose size has changed: the new size, if it can follow.
    resized: Option<Option<u32>>,
}

impl From<u64> for Answer {
    fn from(value: u64) -> Answer {
        Answer { value, resized: None }
    }
}

fn about_field(btf: &Btf, field: Field, kind: u32) -> Option<u64> {
    if kind == FIELD_EXISTS {
        return Some(1);
    }
    let mut bytes = u64::from(btf.size(field.ty)?);
    let (mut offset, mut bits) = (field.bit_offset / 8, 8 * bytes);
    if field.bits != 0 {
        // The smallest aligned load that holds all of it.
        bits = field.bits.into();
        let holds = |size: &u64| field.bit_offset % (8 * size) + bits <= 8 * size;
        bytes = [1, 2, 4, 8].into_iter().filter(|&it| it >= bytes).find(holds)?;
        offset = offset / bytes * bytes;
    }
    Some(match kind {
        FIELD_OFFSET => offset,
        FIELD_SIZE => bytes,
        FIELD_SIGNED => btf.plain(field.ty).is_signed().into(),
        FIELD_LEFT_SHIFT => 64u64.wrapping_sub(field.bit_offset - 8 * offset + bits),
        _ => 64u64.wrapping_sub(bits),
    })
}

fn field_answer(pair: Pair<'_>, own: Field, found: Field, kind: u32) -> Option<Answer> {
    let size = pair.target.size(found.ty);
    let is_resized = kind == FIELD_OFFSET && own.bits == 0 && pair.local.size(own.ty) != size;
    let extends_with_zeros = |ty: &super::Type| ty.kind == Kind::Int && !ty.is_signed();
    let follows = extends_with_zeros(pair.local.plain(own.ty))
        && extends_with_zeros(pair.target.plain(found.ty));
    let resized = is_resized.then(|| size.filter(|_| follows));
    Some(Answer { value: about_field(pair.target, found, kind)?, resized })
}

/// What the record asks for, in words, and the answer of each candidate that has one.
fn answers(
    pair: Pair<'_>,
    record: &CoreRecord,
    candidates: &[TypeId],
) -> Result<(String, Vec<Answer>)> {
    let indices = pair.local.string(record.access).split(':').map(str::parse);
    let indices: Vec<u32> =
        indices.collect::<Result<_, _>>().context("its field is no list of numbers")?;
    let (mut what, candidates) =
        (pair.local.name(record.ty).to_owned(), candidates.iter().copied());
    let answers = match record.kind {
        FIELD_OFFSET..=FIELD_RIGHT_SHIFT => {
            let (own, steps) = pair.local_field(record.ty, &indices)?;
            what.extend(steps.iter().map(|step| match step {
                Step::Member(name, _) => format!(".{name}"),
                Step::Element(index) => format!("[{index}]"),
            }));
            let fields = candidates.filter_map(|it| pair.target_field(it, indices[0], &steps));
            fields.filter_map(|found| field_answer(pair, own, found, record.kind)).collect()
        }
        TARGET_TYPE_ID | TYPE_EXISTS | TYPE_SIZE | TYPE_MATCHES => {
            let agreeing =
                candidates.filter(|&it| pair.agree(record.ty, it, record.kind == TYPE_MATCHES));
            let answer = |id| match record.kind {
                TARGET_TYPE_ID => Some(id),
                TYPE_SIZE => pair.target.size(id),
                _ => Some(1),
            };
            agreeing.filter_map(answer).map(|it| u64::from(it).into()).collect()
        }
        ENUMERATOR_EXISTS | ENUMERATOR_VALUE => {
            let own = pair.local.plain(record.ty).enumerators().nth(indices[0] as usize);
            what = essential(pair.local.string(own.context("its enumerator is missing")?.0)).into();
            let all = candidates.flat_map(|it| pair.target.plain(it).enumerators());
            let named = all.filter(|it| essential(pair.target.string(it.0)) == what);
            named.map(|it| if record.kind == ENUMERATOR_VALUE { it.1 } else { 1 }.into()).collect()
        }
        LOCAL_TYPE_ID => vec![u64::from(record.ty).into()],
        kind => bail!("its kind, {kind}, is unknown"),
    };
    Ok((what, answers))
}

/// Tells whether the instruction can take the answer.
fn patch(code: &mut [u8], Answer { value, resized }: Answer) -> Result<bool> {
    let (low, high) = ((value as u32).to_le_bytes(), ((value >> 32) as u32).to_le_bytes());
    match (code.first().map(|opcode| opcode & 7), code.len()) {
        (Some(4 | 7), 8..) => code[4..8].copy_from_slice(&low),
        (Some(0), 16..) => {
            code[4..8].copy_from_slice(&low);
            code[12..16].copy_from_slice(&high);
        }
        (Some(1..=3), 8..) => {
            let offset =
                i16::try_from(value).context("the field is too far for one instruction")?;
            code[2..4].copy_from_slice(&offset.to_le_bytes());
            if let Some(size) = resized {
                let Some(bits) = [4, 2, 1, 8].iter().position(|&it| Some(it) == size) else {
                    return Ok(false);
                };
                code[0] = code[0] & !0x18 | (bits as u8) << 3;
            }
        }
        _ => bail!("no such instruction can be relocated"),
    }
    Ok(true)
}

impl Object {
    pub fn relocate(&mut self, target: &Btf) -> Result<Unresolved> {
        let (mut unresolved, mut candidates) = (Unresolved::default(), FxHashMap::default());
        let Some(local) = &self.btf else { return Ok(unresolved) };
        let pair = Pair { local, target };
        for record in &self.extension.relocations {
            let (address, section) = (record.address, &mut self.sections[record.address.section()]);
            let mut apply = || {
                let candidates =
                    candidates.entry(record.ty).or_insert_with(|| pair.candidates(record.ty));
                let (what, answers) = answers(pair, record, candidates)?;
                let agree = answers.iter().all(|it| *it == answers[0]);
                ensure!(agree, "the kernel has several types that differ on `{what}`");
                let is_question = matches!(
                    record.kind,
                    FIELD_EXISTS | TARGET_TYPE_ID..=ENUMERATOR_EXISTS | TYPE_MATCHES
                );
                let code = section.bytes.get_mut(address.offset() as usize..).unwrap_or_default();
                let flaw = match answers.first().copied().or(is_question.then(|| 0.into())) {
                    Some(answer) if patch(code, answer)? => return Ok(()),
                    Some(_) => "has another size in the given BTF",
                    None => "is not in the given BTF",
                };
                unresolved.insert(address, format!("`{what}` {flaw}"));
                Ok(())
            };
            apply().with_context(|| {
                format!("cannot relocate instruction {} of `{}`", address.index(), section.name)
            })?;
        }
        Ok(unresolved)
    }
}
