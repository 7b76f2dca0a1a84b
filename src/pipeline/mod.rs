//! Runs the stages: a [`Plan`] goes in, and a [`Snapshot`] comes out. It owns the only set of
//! lanes.

pub mod caller;
mod capture;
mod checks;
pub mod jobs;
pub mod kernel_log;
pub mod plan;
pub mod recorder;
pub mod tasks;
mod watch;

use crate::collect::collector::Collector;
use crate::collect::host_load::HostFiles;
use crate::collect::processes::with_cmdline;
use crate::collect::request::{CollectRequest, Config, ProcessFilter};
use crate::collect::sample::Sample;
use crate::kernel::cmdline;
use crate::model::events::EventDetector;
use crate::model::findings::hardware;
use crate::model::history::History;
use crate::model::host_load::HostMeter;
use crate::model::selection::{Selector, UnknownGpu};
use crate::model::{SnapshotBuilder, choice, demo};
use crate::os::clock;
use crate::os::lanes::Lanes;
use crate::os::reason;
use crate::os::root::Root;
use crate::servers::{self, Servers};
use crate::snapshot::Snapshot;
use kernel_log::FollowedLog;
use plan::{LogSource, Plan, ProcessScan, Setup, Verdicts};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use watch::JobWatch;

/// Lasts as long as the command, and remembers what the next reading needs.
pub struct Pipeline {
    config: Config,
    lanes: Lanes,
    collector: Collector,
    servers: Servers,
    kernel_log: FollowedLog,
    builder: SnapshotBuilder,
    selector: Selector,
    history: History,
    detector: EventDetector,
    /// It begins with the first reading that needs it.
    watch: Option<JobWatch>,
    first_read_at: Option<Instant>,
    host_files: HostFiles,
    host_meter: HostMeter,
    is_demo: bool,
}

/// A snapshot, and the raw counters that it was made from.
struct Collected {
    snapshot: Snapshot,
    sample: Sample,
}

impl Pipeline {
    pub fn open(setup: &Setup) -> Result<Pipeline, String> {
        let path = setup.root.as_deref().unwrap_or(Path::new("/"));
        let mut root = Root::open(path).map_err(|errno| {
            let what = if setup.root.is_some() {
                "use --root"
            } else {
                "open"
            };
            format!(
                "cannot {what} {}: {}",
                crate::text::path(path),
                reason(errno)
            )
        })?;
        root.journal = setup.keeps_journal.then(Default::default);
        root.other_nodes = Some(crate::collect::drivers::NODES_OF_DRIVER_CONTAINER);
        let config = Config {
            timeout: setup.timeout,
            interval: setup.interval,
            samples_fast: setup.samples_fast,
            may_probe: setup.probe.unwrap_or(root.has_live_proc()),
            nvidia: setup.nvidia,
        };
        // Two reads of one device may hang, one after the other, before the rest of it is given up.
        let lanes = Lanes::new(Arc::new(root), setup.timeout / 6);
        lanes.inherit_hangs(setup.timeout);
        Ok(Pipeline {
            config,
            collector: Collector::new(config, lanes.clone()),
            lanes,
            servers: Servers::new(config, &std::env::var("OLLAMA_HOST").unwrap_or_default()),
            kernel_log: FollowedLog::default(),
            builder: SnapshotBuilder::default(),
            selector: Selector::new(setup.selection.clone()),
            history: History::default(),
            detector: EventDetector::default(),
            watch: None,
            first_read_at: None,
            host_files: HostFiles::default(),
            host_meter: HostMeter::default(),
            is_demo: setup.is_demo,
        })
    }

    /// One snapshot, narrowed to what the user selected.
    pub fn read(&mut self, plan: &Plan) -> Result<Snapshot, UnknownGpu> {
        let seconds = self
            .first_read_at
            .map_or(0.0, |first| first.elapsed().as_secs_f64());
        self.first_read_at.get_or_insert_with(Instant::now);
        let judged = match plan.verdicts {
            Verdicts::Over(time) => self.judge_jobs(time, &|_| {}).ok(),
            _ => None,
        };
        let mut snapshot = if self.is_demo {
            demo::snapshot(clock::now(), seconds)
        } else {
            self.read_whole(plan).snapshot
        };
        if plan.processes != ProcessScan::Skip && matches!(plan.log, LogSource::ThisMachine) {
            choice::mark_free(&mut snapshot);
        }
        if let Some(judged) = judged {
            snapshot.set_jobs(judged.jobs);
        } else if plan.verdicts == Verdicts::Ongoing && !self.is_demo {
            let watch = self
                .watch
                .get_or_insert_with(|| JobWatch::new(self.lanes.clone(), self.config.timeout));
            watch.update(&snapshot);
            snapshot.set_jobs(watch.verdicts().collect());
        }
        self.selector.narrow(&mut snapshot, plan.log.origin())?;
        if plan.with_command_lines && !self.is_demo {
            self.add_command_lines(&mut snapshot);
        }
        if plan.with_history {
            if !self.is_demo {
                let counters = self.host_files.read(&self.lanes);
                snapshot.host.cpu_percent = self
                    .host_meter
                    .measure(counters, None)
                    .cpu
                    .map(|cpu| cpu.busy);
            }
            self.history.apply(&mut snapshot, seconds);
            snapshot.events = self.detector.observe(&snapshot, seconds);
            // Their messages can name a user's files, so only the live view has them.
            let of_jobs = Vec::from_iter(
                snapshot
                    .jobs
                    .iter()
                    .filter_map(|job| job.finding(&snapshot)),
            );
            snapshot.findings.extend(of_jobs);
            crate::snapshot::finding::sort(&mut snapshot.findings);
        }
        if let Some(diagnosis) = plan.diagnosis() {
            crate::model::diagnosis::close(&mut snapshot, diagnosis);
        }
        Ok(snapshot)
    }

    /// They can hold keys, so they are no part of a sample, from which captures and recordings are
    /// made.
    fn add_command_lines(&self, snapshot: &mut Snapshot) {
        let of_processes = snapshot
            .processes
            .iter_mut()
            .map(|process| &mut process.identity);
        let identities = Vec::from_iter(
            of_processes.chain(
                snapshot
                    .holders
                    .iter_mut()
                    .map(|holder| &mut holder.identity),
            ),
        );
        let pids = Vec::from_iter(identities.iter().map(|identity| identity.pid));
        let deadline = Instant::now() + plan::time_for_a_check(self.config.timeout);
        let lines = self.lanes.run(deadline, &mut Vec::new(), move |reader| {
            Vec::from_iter(
                pids.iter()
                    .map(|&pid| with_cmdline(reader, pid, cmdline::as_typed)),
            )
        });
        for (identity, line) in identities.into_iter().zip(lines.unwrap_or_default()) {
            identity.command_line = line;
        }
    }

    /// From now on, the verdict on the job of `pid` has stacks even while all is well.
    pub fn show_stacks_of(&mut self, pid: Option<crate::units::Pid>) {
        if let Some(watch) = &mut self.watch {
            watch.shown = pid;
        }
    }

    /// Carries out the plan for all GPUs and processes.
    fn read_whole(&mut self, plan: &Plan) -> Collected {
        if let Some(pause) = plan.rates_over {
            self.read_and_pause(plan, pause);
        }
        let began = Instant::now();
        let mut reading = self.collect(plan);
        if !matches!(plan.log, LogSource::None) {
            // A live view gets its second reading anyway.
            if !plan.with_history {
                self.add_counted_throttling(&mut reading, began.elapsed());
            }
            self.run_checks(plan, &mut reading);
        }
        reading
    }

    /// Otherwise the root is a copy, whose PIDs are another machine's or another moment's.
    pub fn has_live_processes(&self) -> bool {
        self.lanes.root().has_live_proc()
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.lanes.root().is_system()
    }

    /// Whether some thread is inside a read, and so might keep this process from ending.
    pub fn is_reading(&self) -> bool {
        self.lanes.is_reading()
    }

    fn read_and_pause(&mut self, plan: &Plan, pause: Duration) {
        let started = Instant::now();
        self.collect(plan);
        // After a slow reading, the counters must still be far enough apart.
        std::thread::sleep(pause.saturating_sub(started.elapsed()).max(pause / 2));
    }

    fn collect(&mut self, plan: &Plan) -> Collected {
        let mut pending = self.collector.begin(CollectRequest {
            scan: plan.processes,
            search: plan.search,
            with_checks: plan.checks.is_some(),
            filter: plan
                .with_servers
                .then_some(servers::is_of_interest as ProcessFilter),
        });
        let reports = if plan.with_servers {
            self.servers.reports(&self.lanes, &mut pending)
        } else {
            &[]
        };
        let sample = self.collector.finish(pending);
        Collected {
            snapshot: self
                .builder
                .build(&sample, reports, std::time::Instant::now()),
            sample,
        }
    }
}

/// Firmware adds to its counters about once a millisecond.
const THROTTLE_PAUSE: Duration = Duration::from_millis(100);

const DEVICES_ONLY: Plan = Plan {
    processes: ProcessScan::Skip,
    with_servers: false,
    ..Plan::SNAPSHOT
};

/// Some devices tell of throttling only by counters that grow. A verdict on them needs a second
/// reading, even where the user asked for no rates.
impl Pipeline {
    /// `took` is how long the first reading took. After a slow one, there is no time for another.
    fn add_counted_throttling(&mut self, first: &mut Collected, took: Duration) {
        let mut readings = first.sample.devices.iter().map(|device| &device.reading);
        let has_counters = readings.any(|reading| reading.counters.throttle.is_some());
        let snapshot = &mut first.snapshot;
        if !has_counters || snapshot.has_rates || took > self.config.timeout / 4 {
            return;
        }
        std::thread::sleep(THROTTLE_PAUSE);
        let second = self.collect(&DEVICES_ONLY).snapshot;
        for gpu in &mut snapshot.gpus {
            if gpu.sensors.throttle.is_none()
                && let Some(later) = second.gpu_at(&gpu.address)
            {
                gpu.sensors.throttle.clone_from(&later.sensors.throttle);
                snapshot.findings.extend(hardware::throttled(gpu));
            }
        }
    }
}
