//! Every symbol of the driver API, as a jump that finds its target when it is first taken.

use std::arch::naked_asm;
use wavescope_cuda::abi::stub::Stub;

macro_rules! export {
    ($($symbol:ident)*) => {$(
        const _: () = {
            static STUB: Stub = Stub::new(stringify!($symbol));

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $symbol() {
                naked_asm!("lea r11, [rip + {}]", "jmp [r11]", sym STUB)
            }
        };
    )*};
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
