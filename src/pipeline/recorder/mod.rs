//! The worker's side of a recording: its schedule, the snapshots of the GPUs, and their events.

mod feeds;
mod sampler;
mod verdicts;
pub mod watchdog;

use super::Pipeline;
use super::plan::{Plan, Search, next_tick, time_for_a_check};
use crate::collect::process_table;
use crate::collect::tracking::{GpuHolders, Interest};
use crate::kernel::cmdline;
use crate::model::events::{self, EventDetector};
use crate::model::findings;
use crate::os::files::IfExists;
use crate::os::messages::{Message, Request};
use crate::os::reader::{Reader, ran_out_of_descriptors};
use crate::os::worker::Front;
use crate::os::{clock, lock};
use crate::recording::probes::gpus::GpuProbe;
use crate::recording::probes::verdicts::VerdictProbe;
use crate::recording::seconds;
use crate::recording::store::Store;
use crate::recording::writer::{About, Probe, RecordingWriter};
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::Severity;
use crate::snapshot::gpu::{Gpu, Source};
use crate::time::Timestamp;
use crate::units::{Bytes, Pid};
use feeds::{FaultWatch, Faults, Feeds};
use sampler::Sampler;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use verdicts::Verdicts;
use watchdog::Watchdog;

/// A GPU's firmware updates its sensors no faster than this.
const SHORTEST_GPU_PERIOD: Duration = Duration::from_millis(100);
/// How often to look for new GPUs and holders, and for new lines in the kernel log.
pub const SEARCH_EVERY: Duration = Duration::from_secs(1);

/// What the user asked to have recorded, and where.
#[derive(Clone, Copy)]
pub struct Recording<'a> {
    pub target: &'a Path,
    pub if_exists: IfExists,
    pub max_size: Option<Bytes>,
    pub period: Duration,
    pub duration: Option<Duration>,
    pub pids: &'a [Pid],
    /// Empty if there is none. The front runs it.
    pub command: &'a [OsString],
    /// For how long the command may be stuck.
    pub kill_stuck: Option<Duration>,
}

/// Learns what the recorder does. It must not keep the recorder waiting.
pub trait Listener {
    /// An event that began at `time` has been written. `snapshot` is the latest.
    fn event(&mut self, event: &Event, time: Timestamp, snapshot: &Snapshot);
    fn after_reading(&mut self);
}

/// The longest time from the first snapshot until the recorder is ready.
pub fn time_to_start(timeout: Duration) -> Duration {
    timeout + time_for_a_check(timeout) + sampler::LONGEST_WAIT + Verdicts::longest(timeout)
}

/// The longest time from the request to stop until the recorder has ended. One snapshot may be
/// under way, and the last sample and the last snapshot follow it.
pub fn time_to_finish(timeout: Duration) -> Duration {
    (timeout + Verdicts::longest(timeout)) * 2 + sampler::LONGEST_WAIT
}

/// Returns the exit status: 1 if some of the recording could not be written.
pub fn record(
    pipeline: &mut Pipeline,
    recording: &Recording<'_>,
    front: &Front,
    listener: &mut dyn Listener,
) -> Result<u8, String> {
    let mut reader = Reader::unwatched(pipeline.lanes.root().clone());
    check_pids(recording.pids, &mut reader)?;
    let mut snapshot = pipeline.collect(&Plan::SNAPSHOT).snapshot;
    let mut recorder = Recorder::start(pipeline, recording, &mut snapshot, reader, listener)?;
    recorder.observe(&mut snapshot, Search::Full, listener);
    front.send(Message::Ready);

    let start = Instant::now();
    let end = recording.duration.map(|duration| start + duration);
    let mut searched_at = start;
    let mut request = None;
    loop {
        recorder.check_writing(front)?;
        let tick = next_tick(start, recorder.gpu_period);
        request = front
            .wait(end.map_or(tick, |end| end.min(tick)))
            .or(request);
        let is_last = match recorder
            .watchdog
            .as_ref()
            .filter(|watchdog| watchdog.has_fired())
        {
            // What the command has left behind must be ended too.
            Some(watchdog) => watchdog.is_over(),
            None => {
                request.is_some()
                    || end.is_some_and(|end| Instant::now() >= end)
                    || recorder.has_outlived_its_pids()
            }
        };
        if is_last {
            recorder.sampler.stop();
        }
        let is_search_due = searched_at.elapsed() + recorder.gpu_period / 2 >= SEARCH_EVERY;
        let search = if is_last || is_search_due {
            searched_at = Instant::now();
            Search::Full
        } else {
            Search::KnownOnly
        };
        let plan = Plan {
            search,
            ..Plan::SNAPSHOT
        };
        let mut snapshot = pipeline.collect(&plan).snapshot;
        recorder.observe(&mut snapshot, search, listener);
        if is_last {
            return recorder.finish(request, front, &snapshot, listener);
        }
        if request.is_none() {
            recorder.end_if_stuck(&snapshot, front, listener);
        }
        if let Some(watchdog) = recorder
            .watchdog
            .as_mut()
            .filter(|_| search == Search::Full)
        {
            watchdog.go_on();
        }
        listener.after_reading();
    }
}

fn check_pids(pids: &[Pid], reader: &mut Reader) -> Result<(), String> {
    let running = process_table::list_pids(reader);
    if ran_out_of_descriptors(&reader.take_problems()) {
        return Err("cannot list the processes: too many open files".into());
    }
    if let Some(pid) = pids.iter().find(|pid| !running.contains(pid)) {
        return Err(format!("there is no process {pid}"));
    }
    Ok(())
}

struct Recorder<'a> {
    recording: &'a Recording<'a>,
    writer: Arc<Mutex<RecordingWriter>>,
    sampler: Sampler,
    probe: GpuProbe,
    verdicts: Verdicts,
    verdict_probe: VerdictProbe,
    watchdog: Option<Watchdog>,
    detector: EventDetector,
    log: Option<FaultWatch>,
    gpu_period: Duration,
    /// How late a snapshot may be before the delay counts as a pause.
    slack: Duration,
    has_observed: bool,
    /// The user has been told that writing failed.
    has_complained: bool,
    /// Someone has taken away the single file, or a part of it.
    has_lost_data: bool,
}

impl<'a> Recorder<'a> {
    fn start(
        pipeline: &Pipeline,
        recording: &'a Recording<'a>,
        snapshot: &mut Snapshot,
        mut reader: Reader,
        listener: &mut dyn Listener,
    ) -> Result<Recorder<'a>, String> {
        let about = About {
            hostname: snapshot.host.hostname.clone(),
            command: command_title(recording.command),
            is_tree: !recording.command.is_empty() || !recording.pids.is_empty(),
        };
        let store = Store::create(recording.target, recording.max_size, recording.if_exists)?;
        let mut writer = RecordingWriter::new(store, about)?;
        // Later snapshots lack these findings, so the detector would take them to be over.
        let of_readings = std::mem::take(&mut snapshot.findings);
        pipeline.check_log(snapshot, &Plan::with_health(None));
        let of_log = std::mem::replace(&mut snapshot.findings, of_readings);
        for event in of_log.into_iter().filter_map(events::before_the_start) {
            writer.event(&event);
            listener.event(&event, snapshot.time, snapshot);
        }
        let feeds = Feeds::new(
            pipeline,
            recording,
            snapshot,
            &mut reader,
            writer.boot_origin,
        )?;
        let has_log = snapshot.checked.log_lines.is_some();
        let writer = Arc::new(Mutex::new(writer));
        let verdicts = Verdicts::new(pipeline, &feeds, recording.kill_stuck);
        Ok(Recorder {
            recording,
            watchdog: recording
                .kill_stuck
                .map(|limit| Watchdog::new(limit, verdicts.lanes_of_command.clone())),
            verdicts,
            verdict_probe: VerdictProbe::default(),
            sampler: Sampler::start(feeds, writer.clone(), recording.period, holders(snapshot))?,
            writer,
            probe: GpuProbe::default(),
            detector: EventDetector::with_opening_state(),
            log: has_log.then(|| FaultWatch::new(pipeline.kernel_log.clone(), reader)),
            gpu_period: recording.period,
            slack: pipeline.config.timeout + SEARCH_EVERY,
            has_observed: false,
            has_complained: false,
            has_lost_data: false,
        })
    }

    fn has_outlived_its_pids(&self) -> bool {
        self.recording.command.is_empty()
            && !self.recording.pids.is_empty()
            && lock(&self.sampler.shared).all_asked_have_ended
    }

    /// A failed write ends a recording to a single file, because someone is waiting for that file.
    /// With a command or a folder, the recorder complains once and keeps trying.
    fn check_writing(&mut self, front: &Front) -> Result<(), String> {
        let mut writer = lock(&self.writer);
        let loss = writer.troubles.loss.take();
        let failure = writer.troubles.failure.clone();
        let is_folder = writer.store.is_folder();
        drop(writer);
        if let Some(message) = loss {
            // A folder's files are there to be deleted, so that is no failure of the service.
            self.has_lost_data |= !is_folder;
            front.complain(message);
        }
        let Some(message) = failure else {
            return Ok(());
        };
        if self.recording.command.is_empty() && !is_folder {
            return Err(message);
        }
        if !self.has_complained {
            self.has_complained = true;
            front.complain(format!("{message}; trying again every second"));
        }
        Ok(())
    }

    fn observe(&mut self, snapshot: &mut Snapshot, search: Search, listener: &mut dyn Listener) {
        self.gpu_period = self.recording.period.max(shortest_useful_period(snapshot));
        let mut events = self.exchange_with_sampler(snapshot, search);
        let asked = lock(&self.sampler.shared).asked.clone();
        self.verdicts.add_to(snapshot, asked);

        let at = lock(&self.writer).now();
        let faults = match &mut self.log {
            Some(log) if search == Search::Full => log.poll(seconds(at)),
            _ => None,
        };

        if let Some(log) = &self.log {
            log.downgrade_old_counts(snapshot);
        }
        let mut writer = lock(&self.writer);
        writer.pace(Probe::Gpus, self.gpu_period, self.slack);
        let elapsed = writer.begin(Probe::Gpus, at);
        if elapsed.is_none() {
            self.detector.interrupt();
            if self.has_observed {
                self.verdicts.interrupt();
                snapshot.jobs.clear();
            }
        }
        self.has_observed = true;
        self.probe.record(&mut writer, snapshot);
        self.verdict_probe.record(&mut writer, snapshot);
        events.extend(self.detector.observe(snapshot, seconds(at)));
        for event in &events {
            writer.event(event);
        }
        writer.cleared(self.detector.cleared());
        if let Some(Faults { events, burst, .. }) = &faults {
            for event in events {
                writer.burst_event(event, *burst);
            }
        }
        writer.commit();
        writer.flush();

        // The machine may freeze next, and then these lines are the ones that must be on the disk.
        let is_grave = faults.is_some() || events.iter().any(is_critical);
        let file = is_grave.then(|| writer.store.handle()).flatten();
        drop(writer);
        if let Some(file) = file {
            let _ = file.sync_data();
        }
        // A burst is written again whenever it grows, and only its new events are news.
        events.extend(faults.into_iter().flat_map(|faults| faults.news));
        self.tell(&events, snapshot, listener);
    }

    fn tell(&self, events: &[Event], snapshot: &Snapshot, listener: &mut dyn Listener) {
        for event in events {
            let age = seconds(lock(&self.writer).now()) - event.seconds;
            listener.event(event, clock::now().plus(-age), snapshot);
        }
    }

    fn end_if_stuck(&mut self, snapshot: &Snapshot, front: &Front, listener: &mut dyn Listener) {
        let command = lock(&self.sampler.shared).asked.first().copied();
        let (Some(watchdog), Some(command)) = (&mut self.watchdog, command) else {
            return;
        };
        let Some(job) = watchdog.overdue(snapshot) else {
            return;
        };
        let mut event = None;
        watchdog.begin(command, &mut || {
            let mut writer = lock(&self.writer);
            event = self
                .detector
                .report_stuck(snapshot, job, seconds(writer.now()));
            event.iter().for_each(|event| writer.event(event));
            writer.flush();
            drop(writer);
            front.send(Message::EndsCommand);
            let finding = job
                .finding(snapshot)
                .map(|finding| finding.message)
                .unwrap_or_default();
            front.complain(format!(
                "{finding} Its stacks are recorded, and --kill-stuck ends it."
            ));
        });
        self.tell(event.as_slice(), snapshot, listener);
    }

    /// Tells the sampler who holds a GPU, and takes over what the sampler has found.
    fn exchange_with_sampler(&mut self, snapshot: &mut Snapshot, search: Search) -> Vec<Event> {
        let mut shared = lock(&self.sampler.shared);
        if search == Search::Full {
            shared.holders = holders(snapshot);
        }
        if std::mem::take(&mut shared.ran_out_of_descriptors) {
            let finding = findings::sources::out_of_descriptors();
            snapshot.findings.push(finding);
        }
        // Those that the watchdog has ended need no event of their own.
        let has_fired = self.watchdog.as_ref().is_some_and(Watchdog::has_fired);
        let killed = shared
            .killed
            .drain(..)
            .filter(|(_, killed)| !(has_fired && killed.is_asked_for));
        killed
            .filter_map(|(at, killed)| self.detector.report_killed(&killed, seconds(at)))
            .collect()
    }

    fn finish(
        mut self,
        request: Option<Request>,
        front: &Front,
        snapshot: &Snapshot,
        listener: &mut dyn Listener,
    ) -> Result<u8, String> {
        let mut writer = lock(&self.writer);
        let mut events = self.detector.finish();
        writer.cleared(self.detector.cleared());
        let mut command_status = None;
        let peak_rss = match request {
            Some(Request::CommandEnded { peak_rss, .. }) => Some(peak_rss),
            _ => None,
        };
        if self.watchdog.as_ref().is_some_and(Watchdog::has_fired) {
            command_status = Some(watchdog::STATUS);
            events.push(events::command_killed(
                watchdog::STATUS,
                seconds(writer.now()),
            ));
        } else if let Some(Request::CommandEnded { status, .. }) = request {
            command_status = Some(status);
            events.push(events::command_ended(status, seconds(writer.now())));
        }
        writer.end(command_status, peak_rss, &events);
        drop(writer);
        self.tell(&events, snapshot, listener);
        let mut writer = lock(&self.writer);
        if let Some(message) = writer.troubles.loss.take() {
            self.has_lost_data |= !writer.store.is_folder();
            front.complain(message);
        }
        match writer.troubles.failure.take() {
            Some(_) if self.has_complained => Ok(1),
            Some(message) => Err(message),
            None => Ok(u8::from(self.has_lost_data)),
        }
    }
}

/// Vendors' own interfaces and model servers are asked once a second at most. In between, a driver
/// has new readings only for a card that a job holds.
fn shortest_useful_period(snapshot: &Snapshot) -> Duration {
    let has_job = snapshot.processes.iter().any(events::is_job);
    let is_slow = |gpu: &Gpu| {
        gpu.capabilities.has_own_interface
            && !(has_job && gpu.source == Source::Driver && gpu.sensors.clock_mhz.is_some())
    };
    if snapshot.accelerators().all(is_slow) {
        SEARCH_EVERY
    } else {
        SHORTEST_GPU_PERIOD
    }
}

fn is_critical(event: &Event) -> bool {
    event.finding.severity == Severity::Critical
}

/// Only the program and its script, because the other arguments may hold keys.
fn command_title(command: &[OsString]) -> Option<String> {
    let line = command.join("\0".as_ref());
    let line = line.as_encoded_bytes();
    if line.is_empty() {
        return None;
    }
    let mut words = vec![cmdline::program(line)];
    if let Some(script) = cmdline::script(line) {
        words.push(script.name);
    }
    Some(crate::text::clean_name(words.join(&b' ')))
}

fn holders(snapshot: &Snapshot) -> GpuHolders {
    let mut holders = GpuHolders::new();
    for holder in &snapshot.holders {
        holders.insert(holder.identity.pid, Interest::Holder);
    }
    for process in &snapshot.processes {
        if events::is_job(process)
            && let Some(interest) = holders.get_mut(&process.identity.pid)
        {
            *interest = Interest::Job;
        }
    }
    holders
}
