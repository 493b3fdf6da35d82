//! The host's side of ROCm's hostcall protocol, through which HIP's `printf` prints.
//!
//! A wave takes a packet from a stack of free ones, fills a slot for each lane, pushes it on a stack
//! of ready ones and raises an interrupt. It then waits until the packet's control word is clear.
//! The answer is given during the interrupt, so no wave ever waits.

mod buffered;
mod messages;

pub use buffered::{PRINT_BUFFER_BYTES, print_buffer_header, printed};

use messages::Messages;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use wavescope_engine::{Buffer, Caller, ExternalCall, SERVICE_ADDRESSES};

/// The function that `s_sendmsg` becomes.
pub const INTERRUPT: &str = "__amdgpu_interrupt";
/// Where the buffer has to be.
pub const BUFFER: Range<u64> = START..PAYLOADS + PACKETS * PAYLOAD_BYTES;

/// More than there are waves in the middle of a request. A pointer to one has a tag above its index.
const PACKETS: u64 = 1024;
const HEADER_BYTES: u64 = 24;
const SLOT_BYTES: u64 = 64;
const PAYLOAD_BYTES: u64 = 64 * SLOT_BYTES;
const PRINTF_SERVICE: u32 = 2;

const START: u64 = SERVICE_ADDRESSES.start;
const READY_STACK: u64 = START + 32;
/// An `amd_signal_t`, and the word that it names as its mailbox.
const DOORBELL: u64 = START + 64;
const MAILBOX: u64 = START + 128;
const HEADERS: u64 = START + 192;
const PAYLOADS: u64 = (HEADERS + PACKETS * HEADER_BYTES).next_multiple_of(PAYLOAD_BYTES);

/// None if there is no room.
pub fn new_buffer() -> Option<Buffer> {
    let buffer = Buffer::new(BUFFER.end - START, false)?;
    let set = |address, value: u64| buffer.write(address - START, &value.to_le_bytes());
    // Null ends a stack, so the first packet starts with a tag.
    let (first, index_mask) = (PACKETS, PACKETS - 1);
    for (field, value) in (0..).zip([HEADERS, PAYLOADS, DOORBELL, first, 0, index_mask]) {
        set(START + 8 * field, value);
    }
    (1..PACKETS).for_each(|next| set(HEADERS + (next - 1) * HEADER_BYTES, next));
    // A signal with no mailbox raises no interrupt.
    set(DOORBELL + 16, MAILBOX);
    Some(buffer)
}

/// Serves one launch.
#[derive(Default)]
pub struct Service(Mutex<Messages>);

fn read<const WORDS: usize>(caller: &mut dyn Caller, address: u64) -> Option<[u64; WORDS]> {
    let mut words = [[0; 8]; WORDS];
    caller.read(address, words.as_flattened_mut()).then(|| words.map(u64::from_le_bytes))
}

impl Service {
    /// None if it is no interrupt, or asks for anything but `printf`.
    pub fn call(&self, ExternalCall { name, caller, .. }: ExternalCall<'_>) -> Option<u64> {
        (name == INTERRUPT).then_some(())?;
        let mut messages = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut packet = caller.exchange(READY_STACK, 0)?;
        for _ in 0..PACKETS {
            if packet == 0 {
                break;
            }
            let header = HEADERS + packet % PACKETS * HEADER_BYTES;
            let [next, lanes, service_and_control] = read(caller, header)?;
            (service_and_control as u32 == PRINTF_SERVICE).then_some(())?;
            for lane in (0..64).filter(|lane| lanes >> lane & 1 == 1) {
                let slot = PAYLOADS + packet % PACKETS * PAYLOAD_BYTES + lane * SLOT_BYTES;
                let answer = messages.take(read(caller, slot)?, &mut |text| caller.print(text))?;
                caller.write(slot, &answer.to_le_bytes());
            }
            caller.exchange(header + 16, PRINTF_SERVICE.into())?;
            packet = next;
        }
        Some(0)
    }
}
