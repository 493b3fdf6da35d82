//! The debugger, through real GDBs: Debian's, and conda-forge's, which has no XML.

mod amdgpu;
mod captures;
mod conditions;
mod faults;
mod gdb;
mod host;
mod kernels;
mod life_cycle;
mod server;
mod speed;

/// Defines a test for each GDB.
macro_rules! with_each_gdb {
    ($(#[$more:meta])* fn $name:ident($which:ident) $body:block) => {
        mod $name {
            use super::*;

            fn test($which: crate::gdb::Which) $body

            #[test]
            $(#[$more])*
            fn debian() {
                test(crate::gdb::Which::Debian)
            }

            #[test]
            $(#[$more])*
            fn conda() {
                test(crate::gdb::Which::Conda)
            }
        }
    };
}
pub(crate) use with_each_gdb;
