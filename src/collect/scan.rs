//! Finding every GPU descriptor of every process: one `readlink` each, and fdinfo only for the
//! hits.

use super::inventory::Discovered;
use super::process_table::Visit;
use super::request::{CollectRequest, ProcessScan};
use super::sample::{DeviceSample, Holders, Open, Statistics, Target, find_device, index_at};
use super::threads::memory_lock;
use super::{drivers, threads};
use crate::kernel::{fdinfo, process};
use crate::os::lanes::{Lanes, Task};
use crate::os::reader::{Descriptor, LockGroup, Problem, ProcessFolder, ReadError, Reader};
use crate::os::{self, lock};
use crate::snapshot::gpu::GpuIndex;
use crate::units::Pid;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// Below this many processes a second thread costs more than it saves.
const PROCESSES_PER_SHARD: usize = 10;
const MAX_SHARDS: usize = 4;

/// A search for descriptors, before it starts.
pub struct Scan {
    pub request: CollectRequest,
    pub visits: Vec<Visit>,
    pub discovered: Arc<Discovered>,
    pub devices: Arc<Vec<DeviceSample>>,
    /// What the last scan found.
    pub earlier: Arc<Holders>,
}

/// The result of a search.
#[derive(Default)]
pub struct Found {
    pub holders: Holders,
    /// Those whose descriptors could not be listed.
    pub denied: Vec<Pid>,
    /// Those that the request's filter picked.
    pub picked: Vec<Pid>,
}

/// What the shards of one scan share.
struct ScanState {
    scan: Scan,
    /// The position of the first visit that no shard has taken.
    next: AtomicUsize,
    found: Mutex<Found>,
}

/// The positions of the visits that a shard has begun and not ended. There can be several, because
/// a shard that was replaced may turn out merely slow, and then runs on beside its successor.
type Begun = Mutex<Vec<usize>>;

struct Shard {
    task: Task<()>,
    begun: Arc<Begun>,
}

impl Shard {
    /// The task alone does not tell, because it is done as soon as one of its runs is.
    fn is_done(&self) -> bool {
        self.task.is_done() && lock(&self.begun).is_empty()
    }
}

/// A search whose jobs are on the lanes.
pub struct RunningScan {
    shards: Vec<Shard>,
    work: Arc<ScanState>,
}

impl RunningScan {
    pub fn is_done(&self) -> bool {
        self.shards.iter().all(Shard::is_done)
    }

    /// What has been found so far.
    pub fn finish(self, problems: &mut Vec<Problem>) -> Found {
        for shard in self.shards {
            shard.task.finish(problems);
        }
        std::mem::take(&mut lock(&self.work.found))
    }
}

impl ScanState {
    /// The successor of a shard that was replaced first redoes the process that it was stuck in.
    fn run_shard(&self, reader: &mut Reader, begun: &Begun) {
        let mut left_over = lock(begun).clone();
        while let Some(position) = left_over.pop().or_else(|| self.begin_next(begun)) {
            self.scan
                .visit(reader, self.scan.visits[position], &self.found);
            lock(begun).retain(|&other| other != position);
        }
    }

    fn begin_next(&self, begun: &Begun) -> Option<usize> {
        // The lock comes first, so that the shard never looks done while it has taken a visit.
        let mut begun = lock(begun);
        let position = self.next.fetch_add(1, Relaxed);
        if position >= self.scan.visits.len() {
            return None;
        }
        begun.push(position);
        Some(position)
    }
}

impl Scan {
    pub fn start(self, lanes: &Lanes) -> RunningScan {
        let listings = self.visits.iter().filter(|visit| visit.must_relist).count();
        let shard_count = match listings / PROCESSES_PER_SHARD {
            0 | 1 => 1,
            wanted => wanted.min(os::usable_cores().clamp(1, MAX_SHARDS)),
        };
        let work = Arc::new(ScanState {
            scan: self,
            next: AtomicUsize::new(0),
            found: Mutex::default(),
        });
        let start_shard = |_| {
            let work = work.clone();
            let begun = Arc::<Begun>::default();
            let jobs_begun = begun.clone();
            let task = lanes.start(move |reader| work.run_shard(reader, &jobs_begun));
            Shard { task, begun }
        };
        let shards = (0..shard_count).map(start_shard).collect();
        RunningScan { shards, work }
    }

    fn visit(&self, reader: &mut Reader, visit: Visit, found: &Mutex<Found>) {
        let pid = visit.pid;
        let earlier = self.earlier.get(&pid).map_or(&[][..], Vec::as_slice);
        let mut opens = Vec::new();
        if !visit.must_relist {
            opens.extend_from_slice(earlier);
        } else if self.find_opens(reader, pid, &mut opens) == Err(ReadError::Denied) {
            lock(found).denied.push(pid);
        }
        opens.retain_mut(|open| self.read_statistics(reader, pid, open, earlier));
        if self.request.scan == ProcessScan::DescriptorsAndMappings {
            self.add_mappings(reader, pid, &mut opens);
        }
        if !opens.is_empty() {
            lock(found).holders.insert(pid, opens);
        }
        if visit.must_relist && self.request.filter.is_some_and(|picks| picks(reader, pid)) {
            lock(found).picked.push(pid);
        }
    }

    fn find_opens(
        &self,
        reader: &mut Reader,
        pid: Pid,
        opens: &mut Vec<Open>,
    ) -> Result<(), ReadError> {
        if self.list_descriptors(reader, pid, None, opens)? > 0 {
            return Ok(());
        }
        // Hardly any process has no descriptors, unless its first thread has left or is leaving.
        let Some(leader) = threads::read_stat(reader, &ProcessFolder::new(pid)) else {
            return Ok(());
        };
        let (thread, stat) = match threads::survivor(reader, pid, leader) {
            Some(survivor) => (survivor.thread, survivor.stat),
            None if leader.is_killed && !leader.is_zombie() => (pid, leader),
            None => return Ok(()),
        };
        if self.list_descriptors(reader, pid, Some(thread), opens)? == 0 && stat.is_killed {
            opens.extend(self.driver_being_closed(reader, pid, thread));
        }
        Ok(())
    }

    /// Returns how many descriptors there are of any kind.
    fn list_descriptors(
        &self,
        reader: &mut Reader,
        pid: Pid,
        thread: Option<Pid>,
        opens: &mut Vec<Open>,
    ) -> Result<usize, ReadError> {
        let is_live = reader.root().has_live_proc();
        let mut count = 0;
        let mut visit = |descriptor: Descriptor<'_>| {
            count += 1;
            if let Some(target) = self.discovered.nodes.target_of(&descriptor, is_live)
                && let Some(number) = descriptor.number()
            {
                opens.push(Open {
                    descriptor: Some(number),
                    thread,
                    target,
                    statistics: None,
                });
            }
        };
        let result =
            threads::in_folder(pid, thread, |folder| reader.descriptors(folder, &mut visit));
        opens.sort_by_key(|open| open.descriptor);
        result.map(|()| count)
    }

    /// An exiting process loses its table of descriptors before the files are closed. If a driver
    /// hangs in that, only the thread's kernel stack still shows it.
    fn driver_being_closed(&self, reader: &mut Reader, pid: Pid, thread: Pid) -> Option<Open> {
        let stack = reader.head(&threads::folder(pid, thread), "stack").ok()?;
        let mut modules = self
            .devices
            .iter()
            .filter_map(|sample| drivers::of(&sample.device).names.first());
        let driver = modules.find(|module| process::is_inside_module(stack, module))?;
        Some(Open {
            descriptor: None,
            thread: Some(thread),
            target: Target::Shared { driver },
            statistics: None,
        })
    }

    fn add_mappings(&self, reader: &mut Reader, pid: Pid, opens: &mut Vec<Open>) {
        let mut visit = |line: &[u8]| {
            if let Some(path) = process::mapped_device(line)
                && let Some(target) = self.discovered.nodes.target_by_name(path)
                && opens.iter().all(|open| open.target != target)
            {
                opens.push(Open {
                    descriptor: None,
                    thread: None,
                    target,
                    statistics: None,
                });
            }
            ControlFlow::Continue(())
        };
        let _ = reader.in_group(memory_lock(), |reader| {
            reader.lines(&ProcessFolder::new(pid), "maps", &mut visit)
        });
    }

    /// False if the descriptor has been closed meanwhile.
    fn read_statistics(
        &self,
        reader: &mut Reader,
        pid: Pid,
        open: &mut Open,
        earlier: &[Open],
    ) -> bool {
        let (Target::Drm(gpu), Some(descriptor)) = (open.target, open.descriptor) else {
            return true;
        };
        if self.would_wake(reader, gpu) {
            let position = earlier.binary_search_by_key(&open.descriptor, |open| open.descriptor);
            let before = position.ok().map(|position| &earlier[position]);
            open.statistics = before
                .filter(|before| before.target == open.target)
                .and_then(|before| before.statistics.clone());
            return true;
        }
        let device = gpu.and_then(|index| find_device(&self.devices, index));
        let group = LockGroup::of("fdinfo", device.map_or("", |sample| &sample.device.address));
        let file = format!("fdinfo/{descriptor}");
        match reader.in_group(group, |reader| {
            threads::in_folder(pid, open.thread, |folder| {
                reader.bytes(folder, &file).map(fdinfo::parse)
            })
        }) {
            // A copied tree may simply lack the file.
            Err(ReadError::Missing)
                if reader.root().has_live_proc() || open.statistics.is_some() =>
            {
                return false;
            }
            Err(_) => open.statistics = None,
            Ok(info) => {
                if info.garbled {
                    reader.report(ReadError::Garbled);
                }
                // The driver's word beats a node's name, which a container may have changed.
                let named = info
                    .address
                    .as_ref()
                    .and_then(|address| index_at(&self.devices, address));
                open.target = Target::Drm(named.or(gpu));
                open.statistics = info.has_statistics().then(|| {
                    Arc::new(Statistics {
                        info,
                        read_at: Instant::now(),
                    })
                });
            }
        }
        true
    }

    /// Whether reading fdinfo would disturb the GPU. A node that sysfs does not explain could be
    /// any GPU's.
    fn would_wake(&self, reader: &mut Reader, gpu: Option<GpuIndex>) -> bool {
        self.devices.iter().any(|sample| {
            let device = &sample.device;
            device.capabilities.fdinfo_wakes
                && gpu.is_none_or(|index| index == device.index)
                // It may have dozed off since the scan began.
                && (!sample.may_be_touched() || device.is_asleep(reader))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::process_table::ProcessTable;
    use crate::collect::request::Search;
    use std::process::{Command, Stdio};
    use std::time::Duration;

    /// The first visit to process 1 hangs until its shard has been replaced, and then takes
    /// process 3. That is slow, and the successor runs out of work meanwhile.
    fn pick_slowly(reader: &mut Reader, pid: Pid) -> bool {
        static LATEST: AtomicUsize = AtomicUsize::new(0);
        let earlier = LATEST.fetch_max(pid as usize, Relaxed);
        let wait_for_visit = |pid| {
            while LATEST.load(Relaxed) < pid {
                std::thread::sleep(Duration::from_millis(1));
            }
        };
        match pid {
            1 if earlier == 0 => {
                let mut hang = |_: &[u8]| {
                    wait_for_visit(2);
                    ControlFlow::Break(())
                };
                reader.lines("slow", "", &mut hang).unwrap();
            }
            2 => wait_for_visit(3),
            3 => std::thread::sleep(Duration::from_millis(200)),
            _ => {}
        }
        true
    }

    #[test]
    fn a_replaced_shard_that_wakes_up_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("slow"), "line\n").unwrap();
        let root = os::root::Root::open(folder.path()).unwrap();
        let lanes = Lanes::new(Arc::new(root), Duration::from_millis(100));
        let visit = |pid| Visit {
            pid,
            must_relist: true,
        };
        let scan = Scan {
            request: CollectRequest {
                with_checks: false,
                scan: ProcessScan::Descriptors,
                search: Search::Full,
                filter: Some(pick_slowly),
            },
            visits: vec![visit(1), visit(2), visit(3)],
            discovered: Arc::default(),
            devices: Arc::default(),
            earlier: Arc::default(),
        };
        let scan = scan.start(&lanes);
        assert!(lanes.wait(Instant::now() + Duration::from_secs(20), &|| scan.is_done()));
        let picked = scan.finish(&mut Vec::new()).picked;
        assert!(
            [1, 2, 3].iter().all(|pid| picked.contains(pid)),
            "{picked:?}"
        );
    }

    /// The allocations of a first scan and of a refresh, on the real `/proc`.
    fn allocations(pids: &[Pid]) -> usize {
        let root = os::root::Root::open("/".as_ref()).unwrap();
        let mut reader = Reader::unwatched(Arc::new(root));
        let found = Mutex::default();
        let scan = Scan {
            request: CollectRequest {
                with_checks: false,
                scan: ProcessScan::Descriptors,
                search: Search::Full,
                filter: Some(crate::servers::is_of_interest),
            },
            visits: Vec::new(),
            discovered: Arc::default(),
            devices: Arc::default(),
            earlier: Arc::default(),
        };
        let work = || {
            let interval = Some(Duration::from_secs(2));
            let mut table = ProcessTable::default();
            table.refresh(&mut reader, &scan.earlier, interval);
            for &pid in pids {
                scan.visit(
                    &mut reader,
                    Visit {
                        pid,
                        must_relist: true,
                    },
                    &found,
                );
            }
            table.refresh(&mut reader, &scan.earlier, interval)
        };
        crate::os::heap::heap_use(work).allocations
    }

    #[test]
    fn processes_and_descriptors_without_a_gpu_cost_no_allocation() {
        let before = allocations(&[std::process::id()]);
        let _descriptors: Vec<_> = (0..300)
            .map(|_| std::fs::File::open("/proc/uptime").unwrap())
            .collect();
        let mut children: Vec<_> = (0..100)
            .map(|_| Command::new("cat").stdin(Stdio::piped()).spawn().unwrap())
            .collect();
        let after = allocations(&Vec::from_iter(
            children
                .iter()
                .map(|child| child.id())
                .chain([std::process::id()]),
        ));
        for child in &mut children {
            child.wait().unwrap();
        }
        // Three lists grow by doubling.
        assert!(after <= before + 15, "{before} allocations, then {after}");
    }
}
