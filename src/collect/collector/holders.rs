//! The steps of a collection that find the processes which hold a GPU, and learn who they are.

use super::{Collector, Pending};
use crate::collect::names::Names;
use crate::collect::process_table::Visit;
use crate::collect::processes;
use crate::collect::request::Search;
use crate::collect::sample::{ClientKey, DeviceSample, Sample, index_at};
use crate::collect::scan::Scan;
use crate::kernel::debugfs::{self, ClientColumns, ClientRow};
use crate::os::reader::{LockGroup, Reader};
use crate::units::Pid;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

impl Collector {
    pub(super) fn find_holders(
        &mut self,
        visits: Vec<Visit>,
        devices: Arc<Vec<DeviceSample>>,
        pending: &mut Pending,
    ) {
        let known = &mut self.known;
        let sample = &mut pending.sample;
        let scan = Scan {
            request: pending.request,
            visits,
            discovered: known.inventory.discovered.clone(),
            devices,
            earlier: known.holders.clone(),
        };
        let scan = scan.start(&self.lanes);
        let is_complete = self.lanes.wait(pending.deadlines.scan, &|| scan.is_done());
        let found = scan.finish(&mut sample.problems);
        Arc::make_mut(&mut known.table).remember(&found.denied, &found.picked);
        sample.denied = known.table.denied_count();
        pending.picked = known.table.picked();
        if self.config.interval.is_some() {
            known.holders = Arc::new(found.holders.clone());
        }
        sample.holders = found.holders;
        if !is_complete {
            sample.unfinished.push("the scan of processes");
            // Forget the table, or the next scan would skip the processes that this one never
            // reached.
            known.table = Arc::default();
        }
    }

    pub(super) fn find_client_owners(
        &self,
        devices: Arc<Vec<DeviceSample>>,
        pending: &mut Pending,
    ) {
        let sample = &mut pending.sample;
        if sample
            .holders
            .values()
            .flatten()
            .all(|open| open.statistics.is_none())
        {
            return;
        }
        let read = move |reader: &mut Reader| read(reader, &devices);
        match self
            .lanes
            .run(pending.deadlines.details, &mut sample.problems, read)
        {
            Some(owners) => sample.client_owners = owners,
            None => sample.unfinished.push("the kernel's list of clients"),
        }
    }

    /// Learns who the holders are, and drops those that have left meanwhile.
    pub(super) fn identify_holders(&mut self, pending: &mut Pending) {
        let sample = &mut pending.sample;
        if pending.request.search == Search::KnownOnly {
            sample.processes = std::mem::take(&mut self.processes);
            // A job that began since the last full search has no name yet.
            sample.rocm.retain(|used| {
                sample.host.in_pid_namespace
                    || sample.processes.contains_key(&used.pid)
                    || self.pids_from_drivers.contains(&used.pid)
            });
        } else {
            self.pids_from_drivers = sample.pids_from_drivers().collect();
            let pids = sample
                .holders
                .keys()
                .chain(self.pids_from_drivers.iter())
                .copied()
                .collect();
            match self.identify(pids, sample, pending.deadlines.details) {
                Some(names) => self.names = names,
                None => return sample.unfinished.push("the names of processes"),
            }
        }
        // The worker and its nvidia-smi hold the cards only while they read them.
        let own_pid = sample.host.own_pid;
        sample.processes.retain(|&pid, process| {
            let parent = process.stat.map(|stat| stat.parent);
            own_pid.is_none_or(|own| pid != own && parent != Some(own))
        });
        sample
            .holders
            .retain(|pid, _| sample.processes.contains_key(pid));
    }

    /// Adds the processes to the sample, and returns the names that they use. `None` if time ran
    /// out.
    pub(super) fn identify(
        &self,
        pids: BTreeSet<Pid>,
        sample: &mut Sample,
        deadline: Instant,
    ) -> Option<Arc<Names>> {
        let names = self.names.clone();
        if pids.is_empty() {
            return Some(names);
        }
        let pids = Vec::from_iter(pids);
        let read = move |reader: &mut Reader| processes::read_all(reader, &pids, &names);
        let mut identified = self.lanes.run(deadline, &mut sample.problems, read)?;
        for (pid, process) in &mut identified.processes {
            // Without the start time in its `stat`, it would pass for another process.
            if process.stat.is_none() {
                process.stat = self.processes.get(pid).and_then(|earlier| earlier.stat);
                process.read_at = None;
            }
        }
        sample.processes.extend(identified.processes);
        Some(Arc::new(identified.names))
    }
}

const FOLDER: &str = "sys/kernel/debug/dri";

/// The kernel's own record of who owns each client, from debugfs. Only root can read it.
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
