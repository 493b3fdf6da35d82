//! A stack walker that reads each return address's unwind rule once, and so costs a few
//! nanoseconds a frame. Vendor libraries keep no frame pointers, and libgcc's walker is too slow
//! to run at every launch.

#![allow(unsafe_code)]

use super::Loaded;
use gimli::{BaseAddresses, CfaRule, EhFrame, NativeEndian, RegisterRule, UnwindSection, X86_64};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::c_void;
use std::slice;

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
struct Rule {
    /// The caller's stack pointer is `offset` above the frame pointer, or else the stack pointer.
    from_frame_pointer: bool,
    offset: isize,
    /// Where the frame pointer was saved, relative to the caller's stack pointer.
    saved_frame_pointer: Option<isize>,
}

#[derive(Clone, Copy)]
struct Code {
    /// None at the outermost frame, and where the rule is an expression.
    rule: Option<Rule>,
    is_ours: bool,
}

#[derive(Default)]
pub struct Unwinder {
    code: FxHashMap<usize, Code>,
    locations: FxHashMap<usize, Option<(&'static str, u64)>>,
    paths: FxHashSet<&'static str>,
}

impl Unwinder {
    /// Gives `visit` each return address, and whether it lies in our own library, until it
    /// returns false.
    #[inline(never)]
    pub fn walk(&mut self, mut visit: impl FnMut(usize, bool) -> bool) {
        let (mut address, mut stack, mut frame): (usize, usize, usize);
        // SAFETY: this only reads registers.
        unsafe {
            std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") address, out("rcx") stack, out("rdx") frame);
        }
        loop {
            let code = *self.code.entry(address).or_insert_with(|| Code {
                rule: rule_at(address - 1),
                is_ours: Loaded::holding(address)
                    .is_some_and(|it| it.holds(rule_at as *const () as usize)),
            });
            let (true, Some(rule)) = (visit(address, code.is_ours), code.rule) else { return };
            let base = if rule.from_frame_pointer { frame } else { stack };
            let caller = base.wrapping_add_signed(rule.offset);
            // One of our frames may have switched stacks.
            if caller <= stack && !code.is_ours {
                return;
            }
            // SAFETY: the unwind tables say that these words of the live stack hold the registers.
            let word = |offset| unsafe { *(caller.wrapping_add_signed(offset) as *const usize) };
            frame = rule.saved_frame_pointer.map_or(frame, word);
            (address, stack) = (word(-8), caller);
            if address == 0 {
                return;
            }
        }
    }

    /// The path of the module that holds `address`, and the address less its load bias.
    pub fn locate(&mut self, address: usize) -> Option<(&'static str, u64)> {
        *self.locations.entry(address).or_insert_with(|| {
            let module = Loaded::holding(address)?;
            let (path, bias) = (module.path(), module.bias);
            let path = path.to_string_lossy();
            let path = self.paths.get(&*path).copied().unwrap_or_else(|| path.into_owned().leak());
            self.paths.insert(path);
            Some((path, (address - bias) as u64))
        })
    }
}

fn rule_at(address: usize) -> Option<Rule> {
    unsafe extern "C" {
        fn _Unwind_Find_FDE(address: *const c_void, bases: *mut [usize; 3]) -> *const u32;
    }
    // SAFETY: an entry starts with its length, then the distance back to its common entry. Both
    // lie in one mapped section.
    let (section, entry) = unsafe {
        let entry = _Unwind_Find_FDE(address as _, &mut [0; 3]);
        let length = entry.as_ref().map(|&length| length as usize + 4)?;
        let offset = *entry.add(1) as usize - 4;
        (slice::from_raw_parts(entry.cast::<u8>().sub(offset), offset + length), offset)
    };
    let bases = BaseAddresses::default().set_eh_frame(section.as_ptr() as u64);
    let section = EhFrame::new(section, NativeEndian);
    let entry = section.fde_from_offset(&bases, entry.into(), EhFrame::cie_from_offset).ok()?;
    let mut context = gimli::UnwindContext::new();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?;
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let is_usual = [X86_64::RBP, X86_64::RSP].contains(&register)
        && row.register(X86_64::RA) == Some(RegisterRule::Offset(-8));
    let saved_frame_pointer = match row.register(X86_64::RBP) {
        Some(RegisterRule::Offset(offset)) => Some(offset as isize),
        None | Some(RegisterRule::SameValue) => None,
        _ => return None,
    };
    is_usual.then_some(Rule {
        from_frame_pointer: register == X86_64::RBP,
        offset: offset as isize,
        saved_frame_pointer,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_c_library() {
        let mut ours = Vec::new();
        Unwinder::default().walk(|address, _| {
            ours.push(address);
            true
        });
        let mut theirs = [std::ptr::null_mut(); 256];
        // SAFETY: the length is that of the array.
        let depth = unsafe { libc::backtrace(theirs.as_mut_ptr(), 256) } as usize;
        let theirs: Vec<_> = theirs[1..depth].iter().map(|&address| address as usize).collect();
        assert!(theirs.len() > 3);
        assert_eq!(ours[2..], theirs);
    }
}
