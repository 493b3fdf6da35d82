//! Gives registers slots by a linear scan, so that a wave's registers stay in the nearest cache.
//!
//! Steps write only the lanes that run them, so liveness for one lane is enough. Slots are reused
//! within one width alone, since widths place a lane differently.

use super::edit::is;
use super::flat::Flat;
use crate::code::{Slot, Width};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavescope_analysis::{Cfg, Liveness};
use wavescope_ir::{ArithOp, Instruction, Op, RegisterId};

/// The slots of all a kernel's routines.
#[derive(Default)]
pub(super) struct Slots {
    pub bytes: u32,
    /// The rest of a cache line that was taken for predicates.
    predicates: std::ops::Range<u32>,
    /// Every routine reuses these, and calls save the live ones.
    reusable: Vec<Slot>,
    pub constants: FxHashMap<(Width, u64), Slot>,
}

impl Slots {
    /// A slot that nothing else uses.
    pub fn pin(&mut self, width: Width) -> Slot {
        const LINE: u32 = 64;
        if width != Width::Pred {
            self.bytes += width.slot_bytes();
            return Slot { offset: self.bytes - width.slot_bytes(), width };
        }
        if self.predicates.is_empty() {
            self.predicates = self.bytes..self.bytes + LINE;
            self.bytes += LINE;
        }
        self.predicates.start += width.slot_bytes();
        Slot { offset: self.predicates.start - width.slot_bytes(), width }
    }

    pub fn constant(&mut self, width: Width, bits: u64) -> Slot {
        let bits = if width == Width::Narrow { bits & 0xffff_ffff } else { bits };
        let slot = self.constants.get(&(width, bits)).copied().unwrap_or_else(|| self.pin(width));
        self.constants.insert((width, bits), slot);
        slot
    }
}

pub(super) struct Allocation {
    slots: Vec<Option<Slot>>,
    /// The last instruction that reads or writes each register, if it is dead after that.
    last_use: Vec<Option<usize>>,
    /// For each call instruction, the slots that are live across it.
    pub saved: FxHashMap<usize, Vec<Slot>>,
}

impl Allocation {
    pub fn is_dead_after(&self, index: usize, register: RegisterId) -> bool {
        self.last_use[register.index()] == Some(index)
    }

    pub fn spent(&self, index: usize, instruction: &Instruction) -> SmallVec<[Slot; 2]> {
        let dead = |register: &RegisterId| self.is_dead_after(index, *register);
        let reused =
            |slot: &Slot| instruction.outputs.iter().any(|it| self.slot(*it) == *slot && !dead(it));
        instruction
            .reads()
            .chain(instruction.outputs.iter().copied())
            .filter(dead)
            .map(|it| self.slot(it))
            .filter(|slot| !reused(slot))
            .collect()
    }

    pub fn slot_if_any(&self, register: RegisterId) -> Option<Slot> {
        self.slots[register.index()]
    }

    pub fn slot(&self, register: RegisterId) -> Slot {
        self.slot_if_any(register).expect("reachable code names only allocated registers")
    }
}

/// `order` lists the blocks as they will be laid out. `hoisted` instructions get pinned slots.
pub(super) fn allocate(
    (flat, routine): (&Flat, usize),
    (cfg, liveness): (&Cfg, &Liveness),
    order: &[usize],
    hoisted: &[bool],
    all: &mut Slots,
) -> Allocation {
    let function = &flat.module.functions[routine];
    let width = |register: RegisterId| Width::of(function.registers[register.index()].ty);
    let mut slots = vec![None; function.registers.len()];
    for (instruction, _) in function.body.iter().zip(hoisted).filter(|(_, hoisted)| **hoisted) {
        instruction.outputs.iter().for_each(|&it| slots[it.index()] = Some(all.pin(width(it))));
    }

    // Each instruction reads at an even time and writes at the next, so the two can share a slot.
    let mut lives: Vec<Option<(usize, usize)>> = vec![None; function.registers.len()];
    let mut touch = |register: RegisterId, time: usize| {
        lives[register.index()].get_or_insert((time, time)).1 = time;
    };
    let mut copied_from = FxHashMap::default();
    let mut calls = Vec::new();
    let mut instruction_at = FxHashMap::default();
    let mut time = 0;
    for &block in order {
        liveness.live_in(block).iter().for_each(|&register| touch(register, time));
        for index in cfg.blocks[block].instructions.clone().filter(|&index| !hoisted[index]) {
            let instruction = &function.body[index];
            time += 2;
            instruction_at.insert(time / 2, index);
            instruction.reads().for_each(|register| touch(register, time));
            instruction.outputs.iter().for_each(|&register| touch(register, time + 1));
            if is(instruction, ArithOp::Move) {
                copied_from.extend(instruction.reads().map(|from| (time + 1, from)));
            }
            if matches!(&instruction.op, Op::Call(_))
                && !matches!(instruction.inputs[0], wavescope_ir::Operand::Function(_))
            {
                calls.push((index, time));
            }
        }
        time += 2;
        liveness.live_out(cfg, block).for_each(|register| touch(register, time));
        time += 2;
    }

    let last_use = lives.iter().zip(&slots).map(|(life, pinned)| {
        instruction_at.get(&(life.filter(|_| pinned.is_none())?.1 / 2)).copied()
    });
    let last_use = last_use.collect();
    if let Some(names) = &flat.names {
        let times = instruction_at.iter().map(|(half, &index)| (index, 2 * half));
        names.prolong(flat, routine, times, &mut lives);
    }

    let unpinned = |(index, life): (usize, &Option<_>)| {
        Some((RegisterId(index as u32), (*life)?)).filter(|_| slots[index].is_none())
    };
    let mut starting: Vec<(RegisterId, (usize, usize))> =
        lives.iter().enumerate().filter_map(unpinned).collect();
    starting.sort_by_key(|&(_, (start, _))| start);
    let mut ending = starting.clone();
    ending.sort_by_key(|&(_, (_, end))| end);
    let mut ending = ending.iter().peekable();
    let mut free = all.reusable.clone();
    for &(register, (start, _)) in &starting {
        while let Some((ended, _)) = ending.next_if(|(_, (_, end))| *end < start) {
            free.extend(slots[ended.index()]);
        }
        let wanted = copied_from.get(&start).and_then(|from| slots[from.index()]);
        let fits = |slot: &Slot| slot.width == width(register);
        let chosen = free
            .iter()
            .rposition(|slot| Some(*slot) == wanted && fits(slot))
            .or_else(|| free.iter().rposition(fits));
        slots[register.index()] =
            Some(chosen.map(|index| free.remove(index)).unwrap_or_else(|| {
                let slot = all.pin(width(register));
                all.reusable.push(slot);
                slot
            }));
    }

    let across = |time: usize| {
        let live = starting.iter().filter(|(_, (start, end))| *start < time && time < *end);
        live.filter_map(|(register, _)| slots[register.index()]).collect()
    };
    let saved = calls.into_iter().map(|(index, time)| (index, across(time))).collect();
    Allocation { slots, last_use, saved }
}
