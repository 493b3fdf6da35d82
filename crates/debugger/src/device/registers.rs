//! The registers of machine code, as a wave shows them.

use super::machine::{Holder, Machine, Shown};
use super::orders::Focus;
use super::sight::{Setting, Sight};
use wavescope_debuginfo::Type;
use wavescope_debuginfo::addresses::{REGISTER_CELL, REGISTERS};
use wavescope_engine::{Activation, Stepper};
use wavescope_ir::{RegisterId, SHARED_APERTURE};

/// One of the module's registers, which some bytes of [`REGISTERS`] show.
struct Part<'a> {
    shown: &'a Shown,
    /// None if it is not a register at all.
    name: Option<&'a str>,
    /// None if all lanes have the same.
    lane: Option<u32>,
    /// Its first byte in the whole value, and the byte of it that was asked for.
    start: u64,
    byte: u64,
}

impl Machine {
    fn part_at(&self, address: u64) -> Option<Part<'_>> {
        let offset = address.checked_sub(REGISTERS.start)?;
        let shown = self.registers.get((offset / REGISTER_CELL) as usize)?;
        let bytes = u64::from(shown.register.bytes);
        let (element, byte) = ((offset % REGISTER_CELL / bytes) as u32, offset % bytes);
        let (name, size) = match &shown.holder {
            Holder::Registers(names) => {
                let size = bytes / names.len() as u64;
                (Some(&*names[(byte / size) as usize]), size)
            }
            Holder::Shared { .. } => (None, bytes),
        };
        let lane = shown.register.lanes.map(|_| element);
        (element < shown.register.lanes.unwrap_or(1)).then_some(Part {
            shown,
            name,
            lane,
            start: byte / size * size,
            byte: byte % size,
        })
    }
}

impl Sight<'_, '_> {
    /// A function that does not use a register leaves it as its caller has it.
    fn find_register(&self, name: &str, lane: u32) -> Option<(Activation, RegisterId, u64)> {
        let loaded = self.setting.module;
        self.activations.iter().find_map(|activation| {
            let register = loaded.machine.as_ref()?.register_named(
                &loaded.module,
                activation.function,
                name,
            )?;
            Some((
                *activation,
                register,
                self.stepper.register(self.focus.wave, lane, activation, register)?,
            ))
        })
    }

    fn register_value(&self, name: &str, lane: u32) -> Option<u64> {
        self.find_register(name, lane).map(|it| it.2)
    }

    fn shared_address(&self, is_dynamic: bool) -> Option<u64> {
        let module = &self.setting.module.module;
        let offset = if is_dynamic {
            module.function(self.activations.last()?.function).shared_bytes
        } else {
            0
        };
        Some(SHARED_APERTURE + u64::from(offset))
    }

    /// An aligned word of [`REGISTERS`]. A register that the wave has not used is zero.
    pub(super) fn register_word(&self, address: u64) -> Option<u64> {
        let machine =
            self.setting.module.machine.as_ref().filter(|_| !self.activations.is_empty())?;
        let half = |address| {
            let part = machine.part_at(address)?;
            let value = match (part.name, &part.shown.holder) {
                (_, &Holder::Shared { is_dynamic }) => self.shared_address(is_dynamic),
                (name, _) => self.register_value(name?, part.lane.unwrap_or(self.focus.lane)),
            };
            Some(value? >> (8 * part.byte) & 0xffff_ffff)
        };
        Some(half(address).unwrap_or(0) | half(address + 4).unwrap_or(0) << 32)
    }

    /// The lanes that take part in the source's next step.
    pub fn active_lanes(&self) -> u64 {
        let (loaded, wave) = (self.setting.module, self.focus.wave);
        // The last wave may have more lanes than threads.
        let threads = self
            .setting
            .parameters
            .invocation
            .group
            .iter()
            .product::<u32>()
            .saturating_sub(wave.index * loaded.wave_size());
        let live = self.stepper.live_lanes(wave) & !u64::MAX.unbounded_shl(threads);
        let mask = || {
            loaded
                .machine
                .as_ref()?
                .set
                .lane_mask(self.address()? - loaded.symbols.code.all().start)
        };
        // Code that never touches a mask runs all its lanes.
        let half =
            |name: String| self.register_value(&name, self.focus.lane).unwrap_or(!0) & 0xffff_ffff;
        mask().map_or(live, |halves| {
            let [low, high] = halves.map(half);
            (low | high << 32) & live
        })
    }

    /// The bytes of what the function at this address has just returned in registers.
    pub(super) fn returned_bytes(&self, function: u64) -> Option<[u8; 16]> {
        let loaded = self.setting.module;
        let (set, mut bytes) = (&loaded.machine.as_ref()?.set, [0; 16]);
        let mut words =
            (0..).map(|word| self.register_value(&set.result_register(word), self.focus.lane));
        for (offset, part) in loaded.symbols.lookup(function).ok()?.result_parts().ok()? {
            let size = if let Type::Integer { bytes, .. } | Type::Float { bytes } = part {
                bytes
            } else {
                8
            };
            for chunk in bytes.get_mut(offset as usize..)?.get_mut(..size.into())?.chunks_mut(4) {
                chunk.copy_from_slice(&words.next()??.to_le_bytes()[..chunk.len()]);
            }
        }
        Some(bytes)
    }
}

/// Writes to [`REGISTERS`].
pub fn write(
    stepper: &mut Stepper<'_>,
    setting: Setting<'_>,
    focus: Focus,
    address: u64,
    bytes: &[u8],
) -> Option<()> {
    let live = stepper.live_lanes(focus.wave);
    for (&value, address) in bytes.iter().zip(address..) {
        let Part { shown, name, lane, start, byte } =
            setting.module.machine.as_ref()?.part_at(address)?;
        let mut set = |name, lane, change: &dyn Fn(u64) -> u64| {
            let (activation, register, old) =
                Sight::new(stepper, setting, focus).find_register(name, lane)?;
            stepper.set_register(focus.wave, lane, &activation, register, change(old))
        };
        for lane in super::motion::lanes_of(lane.map_or(live, |lane| live & 1 << lane)) {
            set(name?, lane, &|old| old & !(0xff << (8 * byte)) | u64::from(value) << (8 * byte))?;
            if let Some(bit) = shown.lane_bit.filter(|_| u64::from(lane / 8) == start + byte) {
                set(bit, lane, &|_| u64::from(value >> (lane % 8) & 1));
            }
        }
    }
    Some(())
}
