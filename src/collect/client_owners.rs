//! The kernel's own record of who owns each client, from debugfs. Only root can read it.

use super::sample::{ClientKey, DeviceSample, index_at};
use crate::kernel::debugfs::{self, ClientColumns, ClientRow};
use crate::os::reader::{LockGroup, Reader};
use crate::units::Pid;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

const FOLDER: &str = "sys/kernel/debug/dri";

pub fn read(reader: &mut Reader, devices: &[DeviceSample]) -> BTreeMap<ClientKey, Pid> {
    let mut owners = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for name in reader.list(FOLDER, "") {
        let folder = format!("{FOLDER}/{name}");
        let address = reader
            .bytes(&folder, "name")
            .ok()
            .and_then(debugfs::device_name);
        let Some(gpu) = address.and_then(|address| index_at(devices, &address)) else {
            continue;
        };
        // One device appears under its address and under each of its minor numbers.
        if !seen.insert(gpu) {
            continue;
        }
        let mut columns = None;
        let mut visit = |line: &[u8]| {
            columns = columns.or_else(|| ClientColumns::from_header(line));
            let Some(columns) = columns else {
                return ControlFlow::Break(());
            };
            if let Some(ClientRow { id, owner }) = columns.client(line) {
                owners.insert(ClientKey { gpu, id }, owner);
            }
            ControlFlow::Continue(())
        };
        let _ = reader.in_group(LockGroup::of("debugfs", ""), |reader| {
            reader.lines(&folder, "clients", &mut visit)
        });
    }
    owners
}
