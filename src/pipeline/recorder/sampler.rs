//! The thread that samples processes and the host. A slow GPU or server never delays it.

use super::feeds::Feeds;
use crate::collect::host_load::{HostCounters, HostFiles};
use crate::collect::tracking::{GpuHolders, Killed};
use crate::model::host_load::HostMeter;
use crate::os::{lock, reason};
use crate::pipeline::plan::next_tick;
use crate::recording::probes::host::HostProbe;
use crate::recording::writer::{Probe, RecordingWriter};
use crate::recording::{Ticks, ticks};
use crate::snapshot::activity::HostLoad;
use crate::units::Pid;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The kernel counts the host's CPU time in hundredths of a second.
const SHORTEST_HOST_PERIOD: Duration = Duration::from_millis(100);
/// The host's three files cost as much as five processes do, so they are read every fifth time.
const SAMPLES_PER_HOST_SAMPLE: u32 = 5;
const LONGEST_HOST_PERIOD: Duration = Duration::from_secs(1);
/// CPU time is booked in lumps, which over a shorter sample would show as a spike.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(50);
/// How late a sample may be before the delay counts as a pause.
const SLACK: Duration = Duration::from_secs(1);
/// How long the recorder waits for the first sample, and for the last.
pub const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Stage {
    #[default]
    Starting,
    Running,
    Stopping,
    Stopped,
}

/// What the sampler and the recorder tell each other.
#[derive(Default)]
pub struct Shared {
    pub holders: GpuHolders,
    /// The command, or the processes that the user has named.
    pub asked: Vec<Pid>,
    /// Those that the recorder has yet to report, each with the time of its sample.
    pub killed: Vec<(Ticks, Killed)>,
    /// Every process that the user named has ended, and its descendants too.
    pub all_asked_have_ended: bool,
    /// A process has been missed for lack of descriptors, and the recorder has not said so yet.
    pub ran_out_of_descriptors: bool,
    stage: Stage,
}

/// Takes the samples of processes and of the host.
pub struct Sampler {
    pub shared: Arc<Mutex<Shared>>,
    thread: Thread,
}

impl Sampler {
    /// Returns after the first sample, so that whatever starts later is new.
    pub fn start(
        feeds: Feeds,
        writer: Arc<Mutex<RecordingWriter>>,
        period: Duration,
        holders: GpuHolders,
    ) -> Result<Sampler, String> {
        let shared = Arc::new(Mutex::new(Shared {
            holders,
            ..Shared::default()
        }));
        let host_period = (period * SAMPLES_PER_HOST_SAMPLE)
            .clamp(SHORTEST_HOST_PERIOD, LONGEST_HOST_PERIOD)
            .max(period);
        let sampling = Sampling {
            feeds,
            writer,
            shared: shared.clone(),
            period,
            host_period,
            host_files: HostFiles::default(),
            host_meter: HostMeter::default(),
            host_probe: HostProbe::default(),
            host_read_at: None,
            holders: GpuHolders::new(),
        };
        let handle = thread::Builder::new()
            .spawn(move || sampling.run())
            .map_err(|error| format!("cannot start a thread: {}", reason(error)))?;
        let sampler = Sampler {
            shared,
            thread: handle.thread().clone(),
        };
        sampler.await_stage(Stage::Running);
        Ok(sampler)
    }

    /// Takes one last sample.
    pub fn stop(&self) {
        lock(&self.shared).stage = Stage::Stopping;
        self.thread.unpark();
        self.await_stage(Stage::Stopped);
    }

    fn await_stage(&self, stage: Stage) {
        let deadline = Instant::now() + LONGEST_WAIT;
        while lock(&self.shared).stage < stage && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// What the sampler's thread owns.
struct Sampling {
    feeds: Feeds,
    writer: Arc<Mutex<RecordingWriter>>,
    shared: Arc<Mutex<Shared>>,
    period: Duration,
    host_period: Duration,
    host_files: HostFiles,
    host_meter: HostMeter,
    host_probe: HostProbe,
    host_read_at: Option<Ticks>,
    holders: GpuHolders,
}

impl Sampling {
    fn run(mut self) {
        lock(&self.writer).pace(Probe::Processes, self.period, SLACK);
        lock(&self.writer).pace(Probe::Host, self.host_period, SLACK);
        let start = Instant::now();
        let mut at = -1;
        loop {
            let is_last = self.is_stopping();
            let began = Instant::now();
            at = lock(&self.writer).now().max(at + 1);
            let host = self.read(at, is_last);
            self.write(at, host, is_last);
            self.share(is_last);
            if is_last {
                return;
            }
            self.sleep_unless_stopping(next_tick(start, self.period).max(began + self.period / 2));
            // A request to stop cuts that sleep short, but the last sample needs some length too.
            let earliest = began + SHORTEST_SAMPLE.min(self.period / 2);
            thread::sleep(earliest.saturating_duration_since(Instant::now()));
        }
    }

    fn is_stopping(&self) -> bool {
        lock(&self.shared).stage == Stage::Stopping
    }

    /// Returns the host's counters, if they were due.
    fn read(&mut self, at: Ticks, is_last: bool) -> Option<HostCounters> {
        let shared = lock(&self.shared);
        if self.holders != shared.holders {
            self.holders = shared.holders.clone();
        }
        drop(shared);
        self.feeds.root.tracker.sample(&self.holders);
        if let Some(command) = &mut self.feeds.command {
            command.tracker.sample(&GpuHolders::new());
        }

        let mut host = None;
        if is_last || self.is_host_due(at) {
            self.host_read_at = Some(at);
            host = Some(self.host_files.read(&self.feeds.root.tracker.lanes));
        }
        // Names can be slow, so they come after all counters.
        for feed in self.feeds.all() {
            feed.tracker.identify();
            let killed = feed.tracker.killed();
            lock(&self.shared)
                .killed
                .extend(killed.into_iter().map(|killed| (at, killed)));
        }
        host
    }

    fn is_host_due(&self, at: Ticks) -> bool {
        // Up to half a sample early is closer to the host's period than the next sample would be.
        let min_gap = ticks((self.host_period - self.period / 2).as_secs_f64());
        self.host_read_at.is_none_or(|then| at - then >= min_gap)
    }

    fn write(&mut self, at: Ticks, host: Option<HostCounters>, is_last: bool) {
        let writer = &mut *lock(&self.writer);
        let seconds = writer.begin(Probe::Processes, at);
        for feed in self.feeds.all() {
            feed.record(writer, at, seconds);
        }
        writer.commit();
        if let Some(counters) = host {
            let seconds = writer.begin(Probe::Host, at);
            let load = self.host_meter.measure(counters, seconds);
            self.host_probe.record(writer, &load);
            writer.commit();
        }
        if is_last {
            // A second sample at the same time has no length, and ends every rate.
            writer.begin(Probe::Processes, at);
            for feed in self.feeds.all() {
                feed.probe.end_rates(writer);
            }
            writer.commit();
            writer.begin(Probe::Host, at);
            self.host_probe.record(writer, &HostLoad::default());
            writer.commit();
        }
        writer.flush();
    }

    fn share(&mut self, is_last: bool) {
        let has_asked = self
            .feeds
            .all()
            .any(|feed| feed.has_running_asked_process());
        let mut ran_out = false;
        for feed in self.feeds.all() {
            ran_out |= std::mem::take(&mut feed.tracker.ran_out_of_descriptors);
        }
        let asked = self
            .feeds
            .command
            .as_ref()
            .unwrap_or(&self.feeds.root)
            .asked_roots();

        let mut shared = lock(&self.shared);
        shared.asked = asked;
        // A process that could not be read has not ended.
        shared.all_asked_have_ended = !has_asked && !ran_out;
        shared.ran_out_of_descriptors |= ran_out;
        if is_last {
            shared.stage = Stage::Stopped;
        } else if shared.stage == Stage::Starting {
            shared.stage = Stage::Running;
        }
    }

    /// A lane that finishes a lookup of names wakes this thread too, so one park is not enough.
    fn sleep_unless_stopping(&self, until: Instant) {
        while Instant::now() < until && !self.is_stopping() {
            thread::park_timeout(until.saturating_duration_since(Instant::now()));
        }
    }
}
