//! Memory that is mapped into reserved addresses, or that other processes and devices reach.

use super::{Memory, Stored, Table, live_region};
use crate::software::shared_pages::{self, SharedPages};
use crate::tracker::Origin;
use std::ops::Range;
use std::sync::Arc;
use wavescope_engine::Region;

/// A bit for each device whose kernels may read, and for each whose kernels may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights {
    pub read: u64,
    pub write: u64,
}

impl Rights {
    pub const ALL: Rights = Rights::of(u64::MAX);

    pub const fn of(devices: u64) -> Rights {
        Rights { read: devices, write: devices }
    }
}

impl Table {
    fn insert_run(&mut self, range: Range<u64>, rights: Rights, is_live: bool) {
        let Some(bytes) = shared_pages::bytes(&range) else { return };
        let mut region = live_region(range.start, range.end - range.start, bytes);
        region.buffer.take_if(|_| !is_live);
        let origin = Origin::Mapped;
        self.insert(Stored {
            region,
            origin,
            flags: 0,
            owner: 0,
            rights,
            margin: 0,
            _addresses: None,
        });
    }

    fn take_runs(&mut self, is_wanted: impl Fn(&Stored) -> bool) -> Vec<Stored> {
        let all = self.by_base.range(shared_pages::MAPPABLE).map(|(_, run)| run);
        let bases: Vec<_> = all.filter(|run| is_wanted(run)).map(|run| run.region.base).collect();
        bases.iter().filter_map(|base| self.by_base.remove(base)).collect()
    }
}

impl Memory {
    /// Mappings that adjoin become one allocation. None if the system refuses.
    pub fn map(&self, mut range: Range<u64>, pages: &SharedPages) -> Option<()> {
        let table = &mut *self.0.write();
        pages.map(&range)?;
        table.take_runs(|run| run.region.base < range.end && range.start < run.end());
        let adjoins = |run: &Stored| run.end() == range.start || run.region.base == range.end;
        let mut rights = Rights::of(0);
        for run in table.take_runs(|run| run.region.buffer.is_some() && adjoins(run)) {
            range = range.start.min(run.region.base)..range.end.max(run.end());
            rights = Rights {
                read: rights.read | run.rights.read,
                write: rights.write | run.rights.write,
            };
        }
        table.insert_run(range, rights, true);
        Some(())
    }

    /// The range stays known as freed.
    pub fn unmap(&self, range: Range<u64>) {
        let table = &mut *self.0.write();
        for run in table.take_runs(|run| run.region.base < range.end && range.start < run.end()) {
            for rest in [run.region.base..range.start, range.end..run.end()] {
                table.insert_run(rest, run.rights, run.region.buffer.is_some());
            }
        }
        shared_pages::unmap(&range);
        table.insert_run(range, Rights::ALL, false);
    }

    /// Moves an allocation's bytes to pages that other processes can open. No work may be using it.
    pub fn share(&self, base: u64) -> Option<SharedPages> {
        let table = &mut *self.0.write();
        let region = &mut table.by_base.get_mut(&base)?.region;
        let pages = SharedPages::new(region.size)?;
        let bytes = pages.bytes()?;
        bytes.copy_from(0, region.buffer.as_ref()?, 0..region.size);
        region.buffer = Some(Arc::new(bytes));
        crate::recording::note_allocation(region);
        Some(pages)
    }

    pub fn change_rights(&self, is_wanted: impl Fn(&Stored) -> bool, change: impl Fn(&mut Rights)) {
        let table = &mut *self.0.write();
        table.by_base.values_mut().filter(|it| is_wanted(it)).for_each(|it| change(&mut it.rights));
    }

    /// The region with the rights that one device has.
    pub fn seen_from(&self, device: u32, region: Region) -> Region {
        let rights = self.0.read().by_base.get(&region.base).map_or(Rights::ALL, |it| it.rights);
        let has = |devices: u64| devices >> device & 1 != 0;
        let (readable, writable) =
            (region.readable && has(rights.read), region.writable && has(rights.write));
        Region { readable, writable, ..region }
    }
}
