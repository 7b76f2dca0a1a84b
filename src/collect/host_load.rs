//! The machine's counters of CPU, memory and disks, for a recording.

use super::polling::LONGEST_WAIT;
use crate::kernel::host;
use crate::kernel::load::{self, CpuTicks, DiskCounters};
use crate::os::lanes::Lanes;
use crate::os::polled::{Keep, Polled, Poller};
use crate::os::reader::Reader;
use crate::snapshot::host::HostMemory;
use crate::text::bytes::{lines, words};
use crate::text::clean_name;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

/// Block devices that live in memory or in another disk's file.
const NOT_DISKS: [&str; 3] = ["loop", "ram", "zram"];

/// The counters at one moment.
#[derive(Default)]
pub struct HostCounters {
    pub cpu: Option<CpuTicks>,
    pub memory: Option<HostMemory>,
    pub disks: Vec<Disk>,
}

/// The counters of one disk.
pub struct Disk {
    pub name: String,
    pub counters: DiskCounters,
}

/// The files that hold the counters, kept open.
#[derive(Clone, Default)]
pub struct HostFiles {
    stat: Polled,
    meminfo: Polled,
    diskstats: Polled,
    /// By name in `diskstats`.
    is_partition: Arc<BTreeMap<String, bool>>,
}

impl HostFiles {
    /// In a container these files may come from FUSE, and so can hang.
    pub fn read(&mut self, lanes: &Lanes) -> HostCounters {
        let earlier = std::mem::take(self);
        let read = move |reader: &mut Reader| {
            let mut files = earlier.clone();
            let counters = files.read_on_lane(reader);
            (files, counters)
        };
        let result = lanes.run(Instant::now() + LONGEST_WAIT, &mut Vec::new(), read);
        let (files, counters) = result.unwrap_or_default();
        *self = files;
        counters
    }

    fn read_on_lane(&mut self, reader: &mut Reader) -> HostCounters {
        let mut poller = Poller::default();
        let cpu = poller
            .read(reader, &mut self.stat, "proc", "stat", Keep::Open)
            .ok()
            .and_then(load::cpu_ticks);
        let memory = poller
            .read(reader, &mut self.meminfo, "proc", "meminfo", Keep::Open)
            .ok()
            .and_then(host::meminfo);
        let table = poller
            .read(reader, &mut self.diskstats, "proc", "diskstats", Keep::Open)
            .unwrap_or_default();
        let mut disks = Vec::new();
        for load::DiskLine { name, counters } in lines(table)
            .filter(|line| may_be_disk(line))
            .filter_map(load::disk)
        {
            let name = clean_name(name);
            // A partition's traffic is its disk's too.
            if !self.is_partition(reader, &name) {
                disks.push(Disk { name, counters });
            }
        }
        HostCounters { cpu, memory, disks }
    }

    fn is_partition(&mut self, reader: &mut Reader, name: &str) -> bool {
        if let Some(&known) = self.is_partition.get(name) {
            return known;
        }
        // sysfs spells a slash in a device's name as `!`.
        let found = reader.exists(
            "sys/class/block",
            &format!("{}/partition", name.replace('/', "!")),
        );
        Arc::make_mut(&mut self.is_partition).insert(name.into(), found);
        found
    }
}

/// Looks only at the name, since a machine can have hundreds of loop devices.
fn may_be_disk(line: &[u8]) -> bool {
    let name = words(line).nth(2).unwrap_or_default();
    !NOT_DISKS
        .iter()
        .any(|kind| name.starts_with(kind.as_bytes()))
}

pub fn cores(reader: &mut Reader) -> Option<usize> {
    let stat = reader.head("proc", "stat").ok()?;
    // The first line is the sum of all cores.
    let count = lines(stat)
        .skip(1)
        .take_while(|line| line.starts_with(b"cpu"))
        .count();
    (count > 0).then_some(count)
}
