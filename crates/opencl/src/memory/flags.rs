//! Who may read and write a memory object, and where its bytes come from.

use crate::abi::Res;
use opencl_sys::*;
use wavescope_findings::AccessKind;

const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
const ORIGIN: u64 = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flags(u64);

impl Flags {
    pub const READ_ONLY: Flags = Flags(CL_MEM_READ_ONLY);

    pub fn new(bits: u64) -> Res<Flags> {
        let unknown = bits & !(KERNEL_ACCESS | HOST_ACCESS | ORIGIN);
        require!(unknown == 0, CL_INVALID_VALUE, "{unknown:#x} are no memory flags");
        require!(
            (bits & KERNEL_ACCESS).count_ones() <= 1 && (bits & HOST_ACCESS).count_ones() <= 1,
            CL_INVALID_VALUE,
            "the access flags contradict each other"
        );
        require!(
            bits & CL_MEM_USE_HOST_PTR == 0 || bits & ORIGIN == CL_MEM_USE_HOST_PTR,
            CL_INVALID_VALUE,
            "`CL_MEM_USE_HOST_PTR` excludes `CL_MEM_ALLOC_HOST_PTR` and `CL_MEM_COPY_HOST_PTR`"
        );
        Ok(Flags(if bits == 0 { CL_MEM_READ_WRITE } else { bits }))
    }

    pub fn has(self, any: u64) -> bool {
        self.0 & any != 0
    }

    pub fn check_host_pointer(self, pointer: u64) -> Res {
        let names = "`CL_MEM_USE_HOST_PTR` or `CL_MEM_COPY_HOST_PTR`";
        match (self.has(CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR), pointer) {
            (true, 0) => Err(error!(CL_INVALID_HOST_PTR, "{names} is set, and `host_ptr` is null")),
            (false, 1..) => Err(error!(CL_INVALID_HOST_PTR, "`host_ptr` is given without {names}")),
            _ => Ok(()),
        }
    }

    pub fn lets_kernels(self, access: AccessKind) -> bool {
        !self.has(if access == AccessKind::Read { CL_MEM_WRITE_ONLY } else { CL_MEM_READ_ONLY })
    }

    pub fn lets_host(self, access: AccessKind) -> bool {
        let other =
            if access == AccessKind::Read { CL_MEM_HOST_WRITE_ONLY } else { CL_MEM_HOST_READ_ONLY };
        !self.has(other | CL_MEM_HOST_NO_ACCESS)
    }

    /// The flags of an object that is made of this one.
    pub fn narrowed(self, wanted: u64) -> Res<Flags> {
        Flags::new(wanted)?;
        require!(wanted & ORIGIN == 0, CL_INVALID_VALUE, "the host pointer flags are the buffer's");
        let inherited = [KERNEL_ACCESS, HOST_ACCESS, ORIGIN]
            .map(|group| if wanted & group == 0 { self.0 & group } else { 0 });
        let flags = Flags(inherited.into_iter().fold(wanted, |all, bits| all | bits));
        let is_within = |access| {
            flags.lets_kernels(access) <= self.lets_kernels(access)
                && flags.lets_host(access) <= self.lets_host(access)
        };
        require!(
            is_within(AccessKind::Read) && is_within(AccessKind::Write),
            CL_INVALID_VALUE,
            "the flags allow an access that the buffer's own forbid"
        );
        Ok(flags)
    }
}
