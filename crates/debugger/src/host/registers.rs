//! The registers of x86-64. One table gives their numbers, their places and GDB's description.
//!
//! Vector state lies in the XSAVE area, at offsets that differ between processors. Components that
//! the table does not list are never touched.

use std::fmt::Write;
use std::mem::offset_of;

type General = nix::libc::user_regs_struct;

/// The registers that every GDB knows without being told. They come first.
pub const BASIC: usize = 60;

pub const RAX: usize = 0;
pub const RDX: usize = 3;
pub const RSP: usize = 7;
pub const RIP: usize = 16;
pub const XMM0: usize = 40;
pub const ORIG_RAX: usize = 57;

const X87: u32 = 0;
const SSE: u32 = 1;
const AVX: u32 = 2;
const MASKS: u32 = 5;
const UPPER_ZMM: u32 = 6;
const HIGH_ZMM: u32 = 7;
const KEYS: u32 = 9;

/// Has a bit for each component that is not in its initial state.
const IN_USE: usize = 512;
const MXCSR: usize = 24;

/// The components of a processor's XSAVE area: their numbers, offsets and sizes.
pub type Components = Vec<(u32, usize, usize)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    General(usize),
    /// It may take fewer bytes there than GDB gives it.
    Saved {
        component: u32,
        offset: usize,
        bytes: usize,
    },
    /// The area keeps one bit of each of its pairs.
    FloatTags,
}

pub struct Register {
    pub name: String,
    pub bytes: usize,
    pub place: Place,
    ty: &'static str,
    feature: &'static str,
}

pub struct Layout {
    pub registers: Vec<Register>,
    components: Components,
}

/// What this processor has, and the system has turned on.
#[allow(unsafe_code)]
pub fn components() -> Components {
    use std::arch::x86_64::{__cpuid_count, _xgetbv};
    // SAFETY: the instruction is there.
    let enabled = if is_x86_feature_detected!("xsave") { unsafe { _xgetbv(0) } } else { 0 };
    let place = |number| {
        let leaf = __cpuid_count(0xd, number);
        (number, leaf.ebx as usize, leaf.eax as usize)
    };
    (2..63).filter(|number| enabled >> number & 1 == 1).map(place).collect()
}

fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

impl Layout {
    pub fn new(components: Components) -> Layout {
        let mut layout = Layout { registers: Vec::new(), components };
        layout.add_basic();
        let start = |number| Some(layout.components.iter().find(|it| it.0 == number)?.1);
        let [avx, masks, upper, high, keys] = [AVX, MASKS, UPPER_ZMM, HIGH_ZMM, KEYS].map(start);
        if let Some(avx) = avx {
            layout.add_family("avx", ("ymm", 0..16, "h"), (16, "uint128"), (AVX, avx, 16));
        }
        if let (Some(_), Some(masks), Some(upper), Some(high)) = (avx, masks, upper, high) {
            layout.add_family("avx512", ("xmm", 16..32, ""), (16, "vec128"), (HIGH_ZMM, high, 64));
            layout.add_family(
                "avx512",
                ("ymm", 16..32, "h"),
                (16, "uint128"),
                (HIGH_ZMM, high + 16, 64),
            );
            layout.add_family("avx512", ("k", 0..8, ""), (8, "uint64"), (MASKS, masks, 8));
            layout.add_family(
                "avx512",
                ("zmm", 0..16, "h"),
                (32, "v2ui128"),
                (UPPER_ZMM, upper, 32),
            );
            layout.add_family(
                "avx512",
                ("zmm", 16..32, "h"),
                (32, "v2ui128"),
                (HIGH_ZMM, high + 32, 64),
            );
        }
        if let Some(offset) = keys {
            layout.add(
                "pkeys",
                "pkru",
                (4, "uint32"),
                Place::Saved { component: KEYS, offset, bytes: 4 },
            );
        }
        layout
    }

    fn add(
        &mut self,
        feature: &'static str,
        name: &str,
        (bytes, ty): (usize, &'static str),
        place: Place,
    ) {
        self.registers.push(Register { name: name.into(), bytes, place, ty, feature });
    }

    fn add_family(
        &mut self,
        feature: &'static str,
        (prefix, numbers, suffix): (&str, std::ops::Range<usize>, &str),
        shape: (usize, &'static str),
        (component, start, stride): (u32, usize, usize),
    ) {
        for (index, number) in numbers.enumerate() {
            let place = Place::Saved { component, offset: start + index * stride, bytes: shape.0 };
            self.add(feature, &format!("{prefix}{number}{suffix}"), shape, place);
        }
    }

    fn add_basic(&mut self) {
        macro_rules! general {
            ($feature:literal, $shape:expr; $($name:ident)*) => {$(
                self.add($feature, stringify!($name), $shape, Place::General(offset_of!(General, $name)));
            )*};
        }
        general!("core", (8, "int64"); rax rbx rcx rdx rsi rdi);
        general!("core", (8, "data_ptr"); rbp rsp);
        general!("core", (8, "int64"); r8 r9 r10 r11 r12 r13 r14 r15);
        general!("core", (8, "code_ptr"); rip);
        general!("core", (4, "i386_eflags"); eflags);
        general!("core", (4, "int32"); cs ss ds es fs gs);
        self.add_family("core", ("st", 0..8, ""), (10, "i387_ext"), (X87, 32, 16));
        let saved = |component, offset, bytes| Place::Saved { component, offset, bytes };
        for (name, place) in [
            ("fctrl", saved(X87, 0, 2)),
            ("fstat", saved(X87, 2, 2)),
            ("ftag", Place::FloatTags),
            ("fiseg", saved(X87, 12, 4)),
            ("fioff", saved(X87, 8, 4)),
            ("foseg", saved(X87, 20, 4)),
            ("fooff", saved(X87, 16, 4)),
            ("fop", saved(X87, 6, 2)),
        ] {
            self.add("core", name, (4, "int"), place);
        }
        self.add_family("sse", ("xmm", 0..16, ""), (16, "vec128"), (SSE, 160, 16));
        self.add("sse", "mxcsr", (4, "i386_mxcsr"), saved(SSE, MXCSR, 4));
        general!("linux", (8, "int"); orig_rax);
        general!("segments", (8, "int"); fs_base gs_base);
    }

    /// Spells out the components that the area only marks as initial.
    pub fn fill_in(&self, area: &mut [u8]) {
        let Some(in_use) = area.get(IN_USE..IN_USE + 8).map(word) else { return };
        for register in &self.registers {
            match register.place {
                Place::Saved { offset: MXCSR, .. } => {}
                Place::Saved { component, offset, bytes } if in_use >> component & 1 == 0 => {
                    area.iter_mut().skip(offset).take(bytes).for_each(|byte| *byte = 0);
                }
                Place::FloatTags if in_use >> X87 & 1 == 0 => area[4] = 0,
                _ => {}
            }
        }
        if in_use >> X87 & 1 == 0 {
            area[..2].copy_from_slice(&0x37fu16.to_le_bytes());
        }
    }

    /// The target description.
    pub fn describe(&self) -> String {
        let mut xml =
            "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>".to_owned();
        for feature in self.registers.chunk_by(|a, b| a.feature == b.feature) {
            let name = feature[0].feature;
            _ = write!(xml, r#"<feature name="org.gnu.gdb.i386.{name}">{}"#, types_of(name));
            for Register { name, bytes, ty, .. } in feature {
                _ = write!(xml, r#"<reg name="{name}" bitsize="{}" type="{ty}"/>"#, 8 * bytes);
            }
            xml += "</feature>";
        }
        xml + "</target>"
    }
}

fn flags(id: &str, names: &str) -> String {
    let named = names.split(' ').zip(0..).filter(|&(name, _)| name != "-");
    let fields =
        named.map(|(name, bit)| format!(r#"<field name="{name}" start="{bit}" end="{bit}"/>"#));
    format!(r#"<flags id="{id}" size="4">{}</flags>"#, fields.collect::<String>())
}

fn vector_union() -> String {
    let views = [
        ("v8_bfloat16", "bfloat16", 8),
        ("v8_half", "ieee_half", 8),
        ("v4_float", "ieee_single", 4),
        ("v2_double", "ieee_double", 2),
        ("v16_int8", "int8", 16),
        ("v8_int16", "int16", 8),
        ("v4_int32", "int32", 4),
        ("v2_int64", "int64", 2),
    ];
    let vectors =
        views.map(|(id, ty, count)| format!(r#"<vector id="{id}" type="{ty}" count="{count}"/>"#));
    let fields = views.map(|(id, ..)| format!(r#"<field name="{id}" type="{id}"/>"#)).concat();
    format!(
        r#"{}<union id="vec128">{fields}<field name="uint128" type="uint128"/></union>"#,
        vectors.concat()
    )
}

fn types_of(feature: &str) -> String {
    match feature {
        "core" => {
            flags("i386_eflags", "CF - PF - AF - ZF SF TF IF DF OF - - NT - RF VM AC VIF VIP ID")
        }
        "sse" => {
            vector_union() + &flags("i386_mxcsr", "IE DE ZE OE UE PE DAZ IM DM ZM OM UM PM - - FZ")
        }
        "avx512" => vector_union() + r#"<vector id="v2ui128" type="uint128" count="2"/>"#,
        _ => String::new(),
    }
}

/// Two bits for each register of the x87 stack: valid, zero, special or empty.
fn float_tags(area: &[u8]) -> u32 {
    let top = word(&area[2..4]) as usize >> 11 & 7;
    let tag = |physical: usize| {
        let value = &area[32 + 16 * ((physical + 8 - top) % 8)..];
        match (word(&value[8..10]) & 0x7fff, word(&value[..8])) {
            _ if area[4] >> physical & 1 == 0 => 3,
            (0, 0) => 1,
            (0 | 0x7fff, _) | (_, ..0x8000_0000_0000_0000) => 2,
            _ => 0,
        }
    };
    (0..8).map(|physical| tag(physical) << (2 * physical)).sum()
}

impl Register {
    /// `state` is the general registers or the [filled in](Layout::fill_in) area, as its place says.
    pub fn read(&self, state: &[u8]) -> Option<Vec<u8>> {
        let mut value = match self.place {
            Place::General(offset) => state.get(offset..offset + self.bytes)?.to_vec(),
            Place::Saved { offset, bytes, .. } => state.get(offset..offset + bytes)?.to_vec(),
            Place::FloatTags => float_tags(state.get(..IN_USE)?).to_le_bytes().into(),
        };
        value.resize(self.bytes, 0);
        Some(value)
    }

    pub fn write(&self, state: &mut [u8], value: &[u8]) -> Option<()> {
        let value = Some(value).filter(|it| it.len() == self.bytes)?;
        let used = |tags: u64| (0..8).map(|it| u8::from(tags >> (2 * it) & 3 != 3) << it).sum();
        let (component, offset, value) = match self.place {
            Place::General(offset) => (None, offset, value),
            Place::Saved { component, offset, bytes } => (Some(component), offset, &value[..bytes]),
            Place::FloatTags => (Some(X87), 4, &[used(word(value))][..]),
        };
        state.get_mut(offset..offset + value.len())?.copy_from_slice(value);
        if let Some(component) = component
            && let Some(in_use) = state.get_mut(IN_USE + component as usize / 8)
        {
            *in_use |= 1 << (component % 8);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SANDY_BRIDGE: &[(u32, usize, usize)] = &[(2, 576, 256)];
    /// With the registers of MPX.
    const SKYLAKE_SERVER: &[(u32, usize, usize)] = &[
        (2, 576, 256),
        (3, 960, 64),
        (4, 1024, 64),
        (5, 1088, 64),
        (6, 1152, 512),
        (7, 1664, 1024),
        (9, 2688, 8),
    ];
    /// With the tiles of AMX.
    const SAPPHIRE_RAPIDS: &[(u32, usize, usize)] = &[
        (2, 576, 256),
        (5, 1088, 64),
        (6, 1152, 512),
        (7, 1664, 1024),
        (9, 2688, 8),
        (17, 2752, 64),
        (18, 2816, 8192),
    ];
    const ZEN_3: &[(u32, usize, usize)] = &[(2, 576, 256), (9, 2432, 8)];
    const ZEN_4: &[(u32, usize, usize)] =
        &[(2, 576, 256), (5, 832, 64), (6, 896, 512), (7, 1408, 1024), (9, 2432, 8)];
    /// An unknown component moves all the others.
    const FUTURE: &[(u32, usize, usize)] = &[
        (2, 576, 256),
        (5, 1344, 64),
        (6, 1408, 512),
        (7, 1920, 1024),
        (9, 2944, 8),
        (40, 832, 512),
    ];

    fn offset(table: &[(u32, usize, usize)], name: &str) -> Option<usize> {
        match Layout::new(table.into()).registers.iter().find(|it| it.name == name)?.place {
            Place::Saved { offset, .. } => Some(offset),
            _ => None,
        }
    }

    #[test]
    fn each_processor_has_its_own_offsets() {
        let offsets = |table| {
            ["ymm1h", "k1", "zmm1h", "xmm17", "zmm17h", "pkru"]
                .map(|it| offset(table, it).unwrap_or(0))
        };
        assert_eq!(offsets(&[]), [0; 6]);
        assert_eq!(offsets(SANDY_BRIDGE), [592, 0, 0, 0, 0, 0]);
        assert_eq!(offsets(SKYLAKE_SERVER), [592, 1096, 1184, 1728, 1760, 2688]);
        assert_eq!(offsets(SAPPHIRE_RAPIDS), offsets(SKYLAKE_SERVER));
        assert_eq!(offsets(ZEN_3), [592, 0, 0, 0, 0, 2432]);
        assert_eq!(offsets(ZEN_4), [592, 840, 928, 1472, 1504, 2432]);
        assert_eq!(offsets(FUTURE), [592, 1352, 1440, 1984, 2016, 2944]);
        assert_eq!(Layout::new(Vec::new()).registers.len(), BASIC);
        assert!(!Layout::new(ZEN_3.into()).describe().contains("avx512"));
    }

    #[test]
    fn writes_read_back_and_leave_unknown_state_alone() {
        for table in [&[], SANDY_BRIDGE, SKYLAKE_SERVER, SAPPHIRE_RAPIDS, ZEN_3, ZEN_4, FUTURE] {
            let (layout, mut random) = (Layout::new(table.into()), fastrand::Rng::with_seed(1));
            let mut area = vec![0xa5; table.iter().map(|it| it.1 + it.2).max().unwrap_or(IN_USE)];
            let is_unknown = |number| ![AVX, MASKS, UPPER_ZMM, HIGH_ZMM, KEYS].contains(&number);
            let unknown: Vec<_> = table.iter().filter(|it| is_unknown(it.0)).collect();
            let unknown_bits: u64 = unknown.iter().map(|it| 1 << it.0).sum();
            area.iter_mut()
                .skip(IN_USE)
                .zip(unknown_bits.to_le_bytes())
                .for_each(|(to, byte)| *to = byte);
            layout.fill_in(&mut area);

            let whole = |it: &&Register| matches!(it.place, Place::Saved { bytes, .. } if bytes == it.bytes);
            let values = layout.registers.iter().filter(whole).map(|register| {
                let is_marked = !table.is_empty() && register.name != "mxcsr";
                assert!(!is_marked || register.read(&area).unwrap().iter().all(|&it| it == 0));
                let value: Vec<_> = (0..register.bytes).map(|_| random.u8(..)).collect();
                register.write(&mut area, &value).unwrap();
                (register, value)
            });
            let values: Vec<_> = values.collect();
            layout.fill_in(&mut area);
            values.iter().for_each(|(register, value)| {
                assert_eq!(register.read(&area).as_ref(), Some(value))
            });
            for &&(number, offset, size) in &unknown {
                assert!(area[offset..offset + size].iter().all(|&it| it == 0xa5));
                assert_eq!(word(&area[IN_USE..IN_USE + 8]) >> number & 1, 1);
            }
        }
    }
}
