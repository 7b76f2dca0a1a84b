//! The machine's counters of work: `/proc/stat`, `loadavg` (proc(5)) and `diskstats`
//! (Documentation/admin-guide/iostats.rst).

use crate::text::bytes::{number, words};
use crate::units::Pid;

/// Of all cores together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuTicks {
    pub user: u64,
    pub kernel: u64,
    pub iowait: u64,
    /// Includes idle time, and the time that a hypervisor took.
    pub all: u64,
}

pub fn cpu_ticks(bytes: &[u8]) -> Option<CpuTicks> {
    // No real counter comes near this, and below it their sum cannot overflow.
    const LIMIT: u64 = 1 << 60;
    let mut fields = words(bytes.strip_prefix(b"cpu ")?);
    let mut next = || number::<u64>(fields.next()?).filter(|&ticks| ticks < LIMIT);
    let normal = next()?;
    let nice = next()?;
    let system = next()?;
    let idle = next()?;
    let iowait = next()?;
    let hard_interrupts = next()?;
    let soft_interrupts = next()?;
    let stolen = next().unwrap_or(0);

    let user = normal + nice;
    let kernel = system + hard_interrupts + soft_interrupts;
    Some(CpuTicks {
        user,
        kernel,
        iowait,
        all: user + kernel + idle + iowait + stolen,
    })
}

/// The PID that was handed out last. Sandboxes that keep no count say 0.
pub fn newest_pid(loadavg: &[u8]) -> Option<Pid> {
    const PID_COLUMN: usize = 4;
    number(words(loadavg).nth(PID_COLUMN)?).filter(|&pid| pid > 0)
}

/// What one disk has done since boot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DiskCounters {
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// Summed over all requests, so that its rate is the mean length of the queue.
    pub queued_ms: u64,
}

/// One line of `diskstats`.
pub struct DiskLine<'a> {
    pub name: &'a [u8],
    pub counters: DiskCounters,
}

pub fn disk(line: &[u8]) -> Option<DiskLine<'_>> {
    // The file counts in this unit, whatever the device's own sector size is.
    const SECTOR_BYTES: u64 = 512;
    let mut fields = words(line);
    // Skips the major and minor numbers.
    let name = fields.nth(2)?;
    // Skips the counts of completed and merged reads.
    let read_sectors: u64 = number(fields.nth(2)?)?;
    // Skips the time spent reading, and the counts of completed and merged writes.
    let written_sectors: u64 = number(fields.nth(3)?)?;
    // Skips the time spent writing, the requests in flight and the time spent busy.
    let queued_ms = number(fields.nth(3)?)?;
    let counters = DiskCounters {
        read_bytes: read_sectors.checked_mul(SECTOR_BYTES)?,
        written_bytes: written_sectors.checked_mul(SECTOR_BYTES)?,
        queued_ms,
    };
    Some(DiskLine { name, counters })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAT: &str = "cpu  10 1 20 300 4 2 3 5 9 0\ncpu0 1 1 1 1 1 1 1 1 1 1\n";
    const DISK: &str = " 259 0 nvme0n1 1 2 3 4 5 6 7 8 9 10 11 0 0 0 0";

    #[test]
    fn guest_time_is_part_of_user_time_already() {
        assert_eq!(
            cpu_ticks(STAT.as_bytes()),
            Some(CpuTicks {
                user: 11,
                kernel: 25,
                iowait: 4,
                all: 345
            })
        );
    }

    #[test]
    fn sectors_are_512_bytes() {
        let expected = DiskCounters {
            read_bytes: 1536,
            written_bytes: 3584,
            queued_ms: 11,
        };
        let line = disk(DISK.as_bytes()).unwrap();
        assert_eq!(line.name, b"nvme0n1");
        assert_eq!(line.counters, expected);
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[STAT, DISK, "0.1 0.2 0.3 1/99 4242"], |bytes| {
            (cpu_ticks(bytes), newest_pid(bytes), disk(bytes).is_some())
        });
    }
}
