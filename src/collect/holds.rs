//! The holds that launched commands have on GPUs, and whose they are.

use super::names::{Names, Unnamed};
use super::process_table;
use super::sample::DeviceSample;
use crate::kernel::{cgroup, process};
use crate::os::holds::{DESCRIPTORS, HoldFile, HoldKey, PostedHold};
use crate::os::reader::{ProcessFolder, Reader};
use crate::os::root::Root;
use crate::snapshot::owner::{Hold, Owner};
use crate::text::bytes::contains;
use crate::units::Pid;
use std::sync::Arc;

/// A hold, before it is tied to a card.
#[derive(Clone)]
pub struct FoundHold {
    pub posted: PostedHold,
    owner: Owner,
}

/// `earlier` is the last result. It spares the search for who has inherited a hold.
pub fn read(reader: &mut Reader, earlier: &[FoundHold]) -> Vec<FoundHold> {
    let posted = HoldFile::open(reader.root()).map_or(Vec::new(), |file| file.holds());
    if posted.is_empty() {
        return Vec::new();
    }
    let mut own_proc = own_proc();
    let mut found = Vec::new();
    for mut posted in posted {
        let known = earlier
            .iter()
            .find(|known| known.posted.byte == posted.byte);
        let mut owner = Owner::default();
        if let Some(proc) = &mut own_proc {
            posted.pid = posted
                .pid
                .or_else(|| match known.map(|known| known.posted.pid) {
                    Some(None) => None,
                    Some(Some(pid)) if has_inherited(proc, pid, posted.byte) => Some(pid),
                    _ => {
                        let pids = process_table::list_pids(proc);
                        pids.into_iter()
                            .find(|&pid| has_inherited(proc, pid, posted.byte))
                    }
                });
            owner = posted
                .pid
                .map(|pid| owner_of(proc, pid))
                .unwrap_or_default();
        }
        found.push(FoundHold { posted, owner });
    }
    let owners = found.iter_mut().map(|found| Unnamed {
        pid: None,
        owner: &mut found.owner,
    });
    Names::default().apply(reader, &mut Vec::from_iter(owners));
    found
}

/// The kernel names a lock's owner by a PID of our own namespace, whatever the root shows.
pub fn own_proc() -> Option<Reader> {
    Some(Reader::unwatched(Arc::new(Root::open("/".as_ref()).ok()?)))
}

/// Only root and the process's own user can tell.
pub fn has_inherited(proc: &mut Reader, pid: Pid, byte: i64) -> bool {
    let range = format!(" {byte} {byte}\n");
    DESCRIPTORS.into_iter().any(|descriptor| {
        let info = proc.bytes(&ProcessFolder::new(pid), &format!("fdinfo/{descriptor}"));
        info.is_ok_and(|info| contains(info, range.as_bytes()))
    })
}

fn owner_of(proc: &mut Reader, pid: Pid) -> Owner {
    let folder = ProcessFolder::new(pid);
    Owner {
        uid: proc
            .head(&folder, "status")
            .map(process::status)
            .unwrap_or_default()
            .uid,
        user: None,
        cgroup: proc
            .bytes(&folder, "cgroup")
            .map(cgroup::parse)
            .unwrap_or_default(),
    }
}

/// Those on one card or its MIG instances.
pub fn on_card(found: &[FoundHold], card: &DeviceSample) -> Vec<Hold> {
    let instances = card
        .reading
        .mig_instances
        .iter()
        .map(|instance| Some(instance.id));
    let mut holds = Vec::new();
    for mig_instance in instances.chain([None]) {
        let key = HoldKey::of(&card.device.address, mig_instance);
        holds.extend(
            found
                .iter()
                .filter(|found| found.posted.key == key)
                .map(|found| Hold {
                    id: found.posted.byte,
                    owner: found.owner.clone(),
                    pid: found.posted.pid,
                    seconds: found.posted.min_seconds,
                    mig_instance,
                }),
        );
    }
    holds
}
