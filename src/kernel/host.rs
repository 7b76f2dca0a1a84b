//! Small files about the whole machine: `meminfo`, `uptime`, `mountinfo` (proc(5)), `dmem.*`
//! (Documentation/admin-guide/cgroup-v2.rst) and `/etc/passwd`.

use super::fdinfo::size;
use crate::snapshot::host::HostMemory;
use crate::text::bytes::{contains, field, lines, number, words};
use crate::text::clean_name;
use crate::units::{Bytes, Uid, sum_known};
use std::ops::Range;

pub fn meminfo(bytes: &[u8]) -> Option<HostMemory> {
    let value = |key| field(bytes, key, b':').and_then(size);
    Some(HostMemory {
        total: value("MemTotal")?,
        available: value("MemAvailable"),
    })
}

pub fn uptime_seconds(bytes: &[u8]) -> Option<f64> {
    const PLAUSIBLE: Range<f64> = 0.0..1e10;
    number(words(bytes).next()?).filter(|seconds| PLAUSIBLE.contains(seconds))
}

/// Whether `/proc` hides other users' processes, from a line of `mountinfo`. `None` if the line is
/// about another mount.
pub fn proc_hides_processes(line: &[u8]) -> Option<bool> {
    const MOUNT_POINT_COLUMN: usize = 4;
    if words(line).nth(MOUNT_POINT_COLUMN)? != b"/proc" {
        return None;
    }
    let is_switched_off = contains(line, b"hidepid=0") || contains(line, b"hidepid=off");
    Some(contains(line, b"hidepid=") && !is_switched_off)
}

/// Where a file system is mounted, and its type.
pub struct Mount {
    pub folder: String,
    pub kind: String,
}

/// From a line of `mountinfo`.
pub fn mount(line: &[u8]) -> Option<Mount> {
    let mut columns = words(line).skip(4);
    let folder = clean_name(columns.next()?).replace("\\040", " ");
    let kind = columns.skip_while(|column| *column != b"-").nth(1)?;
    Some(Mount {
        folder,
        kind: clean_name(kind),
    })
}

/// One line of `/etc/passwd`.
#[derive(Debug)]
pub struct PasswdEntry {
    pub uid: Uid,
    pub name: String,
}

pub fn passwd_entry(line: &[u8]) -> Option<PasswdEntry> {
    let mut columns = line.split(|&byte| byte == b':');
    let name = columns.next()?;
    if name.is_empty() || name.starts_with(b"#") {
        return None;
    }
    let _password = columns.next()?;
    let uid = number(columns.next()?)?;
    Some(PasswdEntry {
        uid,
        name: clean_name(name),
    })
}

/// The sum of a device's VRAM regions in `dmem.capacity` or `dmem.current`.
pub fn dmem_vram(bytes: &[u8], address: &str) -> Option<Bytes> {
    let prefix = format!("drm/{address}/vram");
    let regions = lines(bytes).filter(|line| line.starts_with(prefix.as_bytes()));
    sum_known(regions.map(|line| number(words(line).nth(1)?).map(Bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DMEM: &str = "drm/0000:03:00.0/vram0 100\ndrm/0000:03:00.0/vram1 20\n\
        drm/0000:03:00.0/stolen 3\ndrm/0000:04:00.0/vram 4\n";
    const MOUNT: &str = "22 1 0:5 / /proc rw - proc proc rw,hidepid=invisible";

    #[test]
    fn dmem_sums_one_devices_tiles() {
        assert_eq!(dmem_vram(DMEM.as_bytes(), "0000:03:00.0"), Some(Bytes(120)));
        assert_eq!(dmem_vram(DMEM.as_bytes(), "0000:05:00.0"), None);
    }

    #[test]
    fn hidepid_counts_on_proc_only() {
        assert_eq!(proc_hides_processes(MOUNT.as_bytes()), Some(true));
        assert_eq!(
            proc_hides_processes(MOUNT.replace("/proc", "/mnt").as_bytes()),
            None
        );
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(
            &[
                DMEM,
                MOUNT,
                "MemTotal: 5 kB\nMemAvailable: 3 kB",
                "9.5 1",
                "a:x:1:1::/:",
            ],
            |bytes| {
                let about_processes = (
                    proc_hides_processes(bytes),
                    passwd_entry(bytes),
                    mount(bytes).is_some(),
                );
                (
                    meminfo(bytes),
                    uptime_seconds(bytes),
                    dmem_vram(bytes, "0000:03:00.0"),
                    about_processes,
                )
            },
        );
    }
}
