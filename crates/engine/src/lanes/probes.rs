//! Handlers for probes that count. Events take the slow path.

use super::registers::{read, read_mask};
use super::simd::{Portable, Simd, Words, each, has_lane};
use super::{Handler, Now, Op, handler};
use crate::address::{ARGUMENTS, AROUND_SHARED_APERTURE, LOCAL, SHARED, peer_rank};
use crate::code::{Addressing, LANES, MemoryStep, Pc, Step, Width, first_lane, lanes_of};
use crate::exec::Core;
use crate::probing::{
    Counter, Duty, MET_LANES, MET_WAVES, OTHER_LANES, OTHER_WAVES, SPLITS, probe_of,
};
use wavescope_ir::Space;
use wavescope_plugin::Events;
use wavescope_probes::Tally;
use wavescope_probes::traffic::*;

/// Counts the lanes. `c` is the probe's number.
struct All;

impl Handler for All {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        let members = core.gang.members();
        let lanes: u32 = members.iter().map(|member| member.lanes.count_ones()).sum();
        // SAFETY: handlers get a valid op.
        let counter = &mut core.probing.counters[unsafe { (*now.op).c } as usize];
        counter[MET_LANES] += u64::from(lanes);
        counter[MET_WAVES] += members.len() as u64;
        // SAFETY: passed on to the caller.
        unsafe { now.next(0, core) }
    }
}

/// Counts the lanes for which the predicate `a`, XORed with `b`, holds.
struct Where<const IS_CASE: bool>;

impl<const IS_CASE: bool> Handler for Where<IS_CASE> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: handlers get a valid op, and `a` is a predicate in each member's registers.
        unsafe {
            let (op, mut sums) = (*now.op, [0u32; WORDS]);
            for member in core.gang.members() {
                let met = member.lanes & (read_mask(member.registers(), op.a) ^ op.b);
                let leads =
                    if IS_CASE { has_lane(met, first_lane(member.lanes)) } else { met != 0 };
                sums[MET_LANES] += met.count_ones();
                sums[MET_WAVES] += u32::from(met != 0);
                sums[OTHER_LANES] += (member.lanes ^ met).count_ones();
                sums[OTHER_WAVES] += u32::from(met != member.lanes);
                sums[SPLITS] += u32::from(leads & (met != member.lanes));
            }
            let counter = &mut core.probing.counters[op.c as usize];
            counter.iter_mut().zip(sums).for_each(|(total, sum)| *total += u64::from(sum));
            now.next(0, core)
        }
    }
}

/// Where an access in `space` really goes.
#[inline(always)]
pub(crate) fn space_reached(space: Space, address: u64) -> Space {
    match space {
        Space::Generic if SHARED.contains(&address) || peer_rank(address).is_some() => {
            Space::Shared
        }
        Space::Generic if AROUND_SHARED_APERTURE.contains(&address) => Space::Shared,
        Space::Generic if LOCAL.contains(&address) => Space::Local,
        Space::Generic if ARGUMENTS.contains(&address) => Space::Param,
        Space::Generic => Space::Global,
        _ => space,
    }
}

/// Every lane's address, as [`Core::address`] gives one.
///
/// # Safety
/// `registers` are those of a wave of the step's kernel.
#[inline(always)]
unsafe fn addresses(step: &MemoryStep, registers: *const u8) -> [u64; LANES] {
    let offset = step.access.offset as u64;
    // SAFETY: the slots are the step's own.
    unsafe {
        match step.addressing {
            Addressing::Wide(slot) => {
                let address = read::<u64>(registers, slot.offset);
                each(|lane| address(lane).wrapping_add(offset))
            }
            Addressing::Indexed { index, signed, scale, .. } => {
                let (index, (start, mask)) =
                    (read::<u32>(registers, index.offset), start_of(step, registers));
                each(|lane| scaled(index(lane), signed, scale).wrapping_add(start) & mask)
            }
        }
    }
}

#[inline(always)]
fn scaled(index: u32, signed: bool, scale: u32) -> u64 {
    (if signed { index as i32 as u64 } else { index.into() }).wrapping_mul(scale.into())
}

/// The address of index zero, and the bits that an address keeps.
#[inline(always)]
unsafe fn start_of(step: &MemoryStep, registers: *const u8) -> (u64, u64) {
    let Addressing::Indexed { base, .. } = step.addressing else { return (0, u64::MAX) };
    // SAFETY: the base is a slot of the kernel, with one value in all lanes.
    let (base, mask) = unsafe {
        let at = registers.add(base.offset as usize);
        match base.width {
            Width::Wide => (*at.cast::<u64>(), u64::MAX),
            _ => ((*at.cast::<u32>()).into(), u32::MAX.into()),
        }
    };
    (base.wrapping_add(step.access.offset as u64), mask)
}

/// Those of the lanes that are the first with their key.
#[inline(always)]
unsafe fn distinct<S: Simd>(keys: &Words, lanes: u32) -> u32 {
    let mut repeats = 0;
    for lane in lanes_of(lanes) {
        // SAFETY: passed on to the caller.
        repeats |= unsafe { S::lanes_with(keys, keys[lane]) } & (!1 << lane);
    }
    lanes & !repeats
}

#[inline(always)]
unsafe fn sectors<S: Simd>(addresses: &[u64; LANES], lanes: u32) -> u32 {
    let sector = |lane: usize| addresses[lane] / u64::from(SECTOR_BYTES);
    let first = sector(first_lane(lanes));
    let sectors: [u64; LANES] =
        each(|lane| if has_lane(lanes, lane) { sector(lane) } else { first });
    let lowest = sectors.iter().fold(first, |lowest, &it| lowest.min(it));
    let spread = sectors.iter().fold(0, |bits, it| bits | (it - lowest));
    if spread < u64::BITS.into() {
        sectors.iter().fold(0u64, |seen, it| seen | 1 << ((it - lowest) & 63)).count_ones()
    } else if spread <= u32::MAX.into() {
        // SAFETY: passed on to the caller.
        unsafe { distinct::<S>(&each(|lane| sectors[lane] as u32), lanes) }.count_ones()
    } else {
        (0..LANES).filter(|&lane| !sectors[..lane].contains(&sectors[lane])).count() as u32
    }
}

#[inline(always)]
unsafe fn conflicts<S: Simd>(addresses: &[u64; LANES], lanes: u32, bytes: u32) -> u32 {
    let shift = bytes.clamp(BANK_BYTES, PASS_BYTES).trailing_zeros();
    let (together, mut conflicts) = (PASS_BYTES >> shift, 0);
    let units: Words = each(|lane| addresses[lane] as u32 >> shift);
    for start in (0..LANES).step_by(together as usize) {
        let lanes = lanes & (u32::MAX >> (32 - together)) << start;
        let first = units[first_lane(lanes)];
        let own: Words = each(|lane| if has_lane(lanes, lane) { units[lane] } else { first });
        let (lowest, highest) =
            own.iter().fold((first, first), |(a, b), &it| (a.min(it), b.max(it)));
        if highest - lowest < together {
            continue;
        }
        if highest - lowest < (u64::BITS - 1) * together {
            // A bit for each row that is wanted of a bank.
            let (mut rows, start) = ([0u64; LANES], lowest & !(together - 1));
            for unit in own {
                let row = (unit - start) >> together.trailing_zeros();
                rows[(unit & (together - 1)) as usize % LANES] |= 1 << (row % u64::BITS);
            }
            conflicts += rows.iter().fold(1, |most, it| most.max(it.count_ones())) - 1;
            continue;
        }
        let (mut wanted, mut most) = ([0u8; LANES], 1);
        // SAFETY: passed on to the caller.
        for lane in lanes_of(unsafe { distinct::<S>(&units, lanes) }) {
            let bank = &mut wanted[(units[lane] & (together - 1)) as usize % LANES];
            *bank += 1;
            most = most.max(*bank);
        }
        conflicts += u32::from(most) - 1;
    }
    conflicts
}

/// Returns the further passes that shared memory needs if `lanes` access `bytes` bytes each.
pub(crate) fn count_bank_conflicts(addresses: &[u64; LANES], lanes: u32, bytes: u32) -> u32 {
    // SAFETY: the portable operations need no processor feature.
    unsafe { conflicts::<Portable>(addresses, lanes, bytes) }
}

#[inline(always)]
unsafe fn cost<S: Simd>(step: &MemoryStep, registers: *const u8, lanes: u32) -> Counter {
    let (mut cost, space, bytes) = (Counter::default(), step.access.space, step.access.bytes());
    // SAFETY: passed on to the caller.
    unsafe {
        let addresses = addresses(step, registers);
        let (global, shared) = match space {
            Space::Global => (lanes, 0),
            Space::Shared => (0, lanes),
            _ => (
                lanes
                    & S::lanes_where(|lane| space_reached(space, addresses[lane]) == Space::Global),
                lanes
                    & S::lanes_where(|lane| space_reached(space, addresses[lane]) == Space::Shared),
            ),
        };
        if global != 0 {
            cost[GLOBAL_REQUESTS] = 1;
            cost[GLOBAL_BYTES] = u64::from(global.count_ones() * bytes);
            cost[SECTORS] = sectors::<S>(&addresses, global).into();
        }
        if shared != 0 {
            cost[SHARED_REQUESTS] = 1;
            cost[CONFLICTS] = conflicts::<S>(&addresses, shared, bytes).into();
        }
    }
    cost
}

/// Counts what the memory step `b` costs. Most waves spread their lanes as the last one did.
struct Traffic;

impl Handler for Traffic {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: handlers get a valid op, and the step's slots lie in each member's registers.
        unsafe {
            let op = *now.op;
            let (step, memo) =
                (&core.kernel.accesses[op.b as usize], &mut core.probing.memos[op.b as usize]);
            let (counter, space) = (&mut core.probing.counters[op.c as usize], step.access.space);
            let mut add = |cost: &Counter, times: u64| {
                counter.iter_mut().zip(cost).for_each(|(total, cost)| *total += cost * times)
            };
            let mut repeats = 0;
            for member in core.gang.members() {
                let (registers, lanes, first) =
                    (member.registers(), member.lanes, first_lane(member.lanes));
                let (distances, address, is_near): (Words, _, _) = match step.addressing {
                    Addressing::Indexed { index, signed, scale, .. } => {
                        let own = *registers.add(index.offset as usize).cast::<u32>().add(first);
                        let (index, (start, mask)) =
                            (read::<u32>(registers, index.offset), start_of(step, registers));
                        let address = scaled(own, signed, scale).wrapping_add(start) & mask;
                        (each(|lane| index(lane).wrapping_sub(own)), address, true)
                    }
                    Addressing::Wide(slot) => {
                        let own = *registers.add(slot.offset as usize).cast::<u64>().add(first);
                        let address = read::<u64>(registers, slot.offset);
                        let distance = |lane| address(lane).wrapping_sub(own);
                        let far =
                            S::lanes_where(|lane| distance(lane) != distance(lane) as i32 as u64);
                        let own = own.wrapping_add(step.access.offset as u64);
                        (each(|lane| distance(lane) as u32), own, far & lanes == 0)
                    }
                };
                let reached = space_reached(space, address);
                let unit = if reached == Space::Shared { BANK_BYTES } else { SECTOR_BYTES };
                let key =
                    u64::from(lanes) << 32 | (reached as u64) << 8 | address & u64::from(unit - 1);
                let differences = each(|lane| distances[lane] ^ memo.distances[lane]);
                if (key != memo.key) | !is_near | (lanes & !S::lanes_with(&differences, 0) != 0) {
                    add(&memo.cost, std::mem::take(&mut repeats));
                    (memo.distances, memo.key) = (distances, if is_near { key } else { 0 });
                    memo.cost = cost::<S>(step, registers, lanes);
                }
                repeats += 1;
            }
            add(&memo.cost, repeats);
            let plan = core.kernel.probes.plan.as_ref();
            let is_recorded = plan.is_some_and(|it| it.subscription.events.any(Events::ACCESSES));
            now.next(if is_recorded { u32::MAX } else { 0 }, core)
        }
    }
}

pub(super) fn op(step: &Step, accesses: &[MemoryStep]) -> Option<Op> {
    let probe = probe_of(step).filter(|probe| !probe.is_interpreted)?;
    let (run, b) = match (&probe.duty, probe.when) {
        (Duty::Tally(_), None) => (handler::<All>(), 0),
        (Duty::Tally(credits), Some(when)) => {
            assert_eq!(step.inputs[0].width, Width::Pred);
            let is_case = credits[0].kind == Tally::Case;
            let run = if is_case { handler::<Where<true>>() } else { handler::<Where<false>>() };
            (run, if when { 0 } else { u32::MAX })
        }
        (&Duty::Access { step, word: Some(_), .. }, _) => {
            let (slot, width) = accesses[step as usize].addressing.varying();
            assert_eq!(slot.width, width);
            (handler::<Traffic>(), step)
        }
        _ => return None,
    };
    Some(Op { b, c: probe.number, ..Op::new(run, step) })
}
