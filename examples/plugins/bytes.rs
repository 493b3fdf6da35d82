//! Tells how many bytes of global memory each source line reads and writes.

use std::collections::{BTreeMap, HashMap};
use wavescope_plugin::{Action, Batch, Events, Host, Launch, Plugin, Result, Space, Subscription};

struct Bytes {
    host: Host,
    /// Bytes read and written, by instruction.
    moved: HashMap<u64, [u64; 2]>,
}

impl Plugin for Bytes {
    fn start(host: Host, _argument: &str) -> Result<(Self, Subscription)> {
        let events = Events::LAUNCHES | Events::ACCESSES;
        Ok((Bytes { host, moved: HashMap::new() }, events.into()))
    }

    fn launch_begin(&mut self, launch: &Launch) {
        eprintln!("launch of {} at {:#x}, {} bytes", launch.name, launch.entry, launch.size);
    }

    fn waves(&mut self, _: &Launch, batch: &Batch<'_>) {
        for wave in batch.waves.iter().filter(|wave| wave.space == Space::Global) {
            let side = usize::from(wave.action != Action::Read);
            let bytes = wave.lanes.count_ones() * wave.bytes;
            self.moved.entry(wave.address).or_default()[side] += u64::from(bytes);
        }
    }

    fn finish(self) -> Result {
        let mut lines = BTreeMap::<_, [u64; 2]>::new();
        for (address, [read, written]) in self.moved {
            let place = self.host.resolve(address).ok_or("an address did not resolve")?;
            let frame = place.instruction.user_frame().ok_or("build with -lineinfo")?;
            let total = lines.entry((frame.file.as_str(), frame.line)).or_default();
            *total = [total[0] + read, total[1] + written];
        }
        for ((file, line), [read, written]) in lines {
            eprintln!("{file}:{line} reads {read} bytes and writes {written}");
        }
        Ok(())
    }
}

wavescope_plugin::export!(Bytes);
