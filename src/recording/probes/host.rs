//! The machine's CPU, memory and disks.

use crate::recording::writer::{Key, RecordingWriter, Track};
use crate::snapshot::activity::{CpuShares, DiskLoad, HostLoad};
use crate::snapshot::host::HostMemory;
use crate::snapshot::panel::Metric;
use std::collections::BTreeMap;

const MEBIBYTE: u64 = 1 << 20;

/// Writes the host's series.
#[derive(Default)]
pub struct HostProbe {
    busy: Track,
    kernel: Track,
    iowait: Track,
    memory: Track,
    disks: BTreeMap<String, DiskTracks>,
}

#[derive(Default)]
struct DiskTracks {
    read: Track,
    written: Track,
    queue: Track,
}

impl HostProbe {
    /// Adds to a sample that was begun.
    pub fn record(&mut self, writer: &mut RecordingWriter, load: &HostLoad) {
        self.record_cpu(writer, load.cpu);
        self.record_memory(writer, load.memory);
        self.record_disks(writer, &load.disks);
    }

    fn record_cpu(&mut self, writer: &mut RecordingWriter, cpu: Option<CpuShares>) {
        let key = |variant| Key::new(Metric::HostCpu, "", variant).up_to(Some(100.0));
        writer.set(&mut self.busy, key("busy"), cpu.map(|cpu| cpu.busy));
        writer.set(&mut self.kernel, key("kernel"), cpu.map(|cpu| cpu.kernel));
        writer.set(&mut self.iowait, key("iowait"), cpu.map(|cpu| cpu.iowait));
    }

    fn record_memory(&mut self, writer: &mut RecordingWriter, memory: Option<HostMemory>) {
        let total = memory.map(|memory| memory.total.0 as f64);
        let used = memory.and_then(|memory| Some(memory.total - memory.available?));
        // Kilobytes come and go all the time, and would double the file of an idle machine.
        let rounded = used.map(|used| (used.0 / MEBIBYTE * MEBIBYTE) as f64);
        let key = Key::new(Metric::HostMemory, "", "used").up_to(total);
        writer.set(&mut self.memory, key, rounded);
    }

    fn record_disks(&mut self, writer: &mut RecordingWriter, disks: &[DiskLoad]) {
        for disk in disks {
            if !self.disks.contains_key(&disk.name) {
                self.disks.insert(disk.name.clone(), DiskTracks::default());
            }
        }
        for (name, tracks) in &mut self.disks {
            let disk = disks.iter().find(|disk| disk.name == *name);
            let read = disk.and_then(|disk| disk.read_bytes_per_second);
            let written = disk.and_then(|disk| disk.written_bytes_per_second);
            let queue = disk.and_then(|disk| disk.queue);
            let key = |metric, variant| Key::new(metric, name, variant).sparse();
            writer.set(&mut tracks.read, key(Metric::Disk, "read"), read);
            writer.set(&mut tracks.written, key(Metric::Disk, "write"), written);
            writer.set(&mut tracks.queue, key(Metric::DiskQueue, ""), queue);
        }
    }
}
