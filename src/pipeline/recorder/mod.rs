//! The worker's side of a recording: its schedule, the snapshots of the GPUs, and their events.

mod feeds;
mod sampler;

use super::Pipeline;
use super::plan::{Plan, Search, next_tick, time_for_a_check};
use crate::collect::process_table;
use crate::collect::tracking::{GpuHolders, Interest};
use crate::kernel::cmdline;
use crate::model::events::{self, CpuUse, EventDetector};
use crate::model::findings;
use crate::os::files::IfExists;
use crate::os::lock;
use crate::os::messages::{Message, Request};
use crate::os::reader::{Reader, ran_out_of_descriptors};
use crate::os::worker::Front;
use crate::recording::probes::gpus::GpuProbe;
use crate::recording::seconds;
use crate::recording::store::Store;
use crate::recording::writer::{About, Probe, RecordingWriter};
use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::finding::Severity;
use crate::units::{Bytes, Pid};
use feeds::{FaultWatch, Faults, Feeds};
use sampler::Sampler;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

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
}

/// The longest time from the first snapshot until the recorder is ready.
pub fn time_to_start(timeout: Duration) -> Duration {
    timeout + time_for_a_check(timeout) + sampler::LONGEST_WAIT
}

/// The longest time from the request to stop until the recorder has ended. One snapshot may be
/// under way, and the last sample and the last snapshot follow it.
pub fn time_to_finish(timeout: Duration) -> Duration {
    timeout * 2 + sampler::LONGEST_WAIT
}

/// Returns the exit status: 1 if some of the recording could not be written.
pub fn record(
    pipeline: &mut Pipeline,
    recording: &Recording<'_>,
    front: &Front,
) -> Result<u8, String> {
    let mut reader = Reader::unwatched(pipeline.lanes.root().clone());
    check_pids(recording.pids, &mut reader)?;
    let mut snapshot = pipeline.collect(&Plan::SNAPSHOT).snapshot;
    let mut recorder = Recorder::start(pipeline, recording, &mut snapshot, reader)?;
    recorder.observe(snapshot, Search::Full);
    front.send(Message::Ready);

    let start = Instant::now();
    let end = recording.duration.map(|duration| start + duration);
    let mut searched_at = start;
    loop {
        recorder.check_writing(front)?;
        let tick = next_tick(start, recorder.gpu_period);
        let request = front.wait(end.map_or(tick, |end| end.min(tick)));
        let is_last = request.is_some()
            || end.is_some_and(|end| Instant::now() >= end)
            || recorder.has_outlived_its_pids();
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
        let snapshot = pipeline.collect(&plan).snapshot;
        recorder.observe(snapshot, search);
        if is_last {
            return recorder.finish(request, front);
        }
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
    detector: EventDetector,
    log: Option<FaultWatch>,
    gpu_period: Duration,
    /// How late a snapshot may be before the delay counts as a pause.
    slack: Duration,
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
        Ok(Recorder {
            recording,
            sampler: Sampler::start(feeds, writer.clone(), recording.period, holders(snapshot))?,
            writer,
            probe: GpuProbe::default(),
            detector: EventDetector::with_opening_state(),
            log: has_log.then(|| FaultWatch::new(pipeline.kernel_log.clone(), reader)),
            gpu_period: recording.period,
            slack: pipeline.config.timeout + SEARCH_EVERY,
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

    fn observe(&mut self, mut snapshot: Snapshot, search: Search) {
        self.gpu_period = self.recording.period.max(shortest_useful_period(&snapshot));
        let cpu_use = self.exchange_with_sampler(&mut snapshot, search);

        let at = lock(&self.writer).now();
        let faults = match &mut self.log {
            Some(log) if search == Search::Full => log.poll(seconds(at)),
            _ => None,
        };

        if let Some(log) = &self.log {
            log.downgrade_old_counts(&mut snapshot);
        }
        let mut writer = lock(&self.writer);
        writer.pace(Probe::Gpus, self.gpu_period, self.slack);
        let elapsed = writer.begin(Probe::Gpus, at);
        if elapsed.is_none() {
            self.detector.interrupt();
        }
        self.probe.record(&mut writer, &snapshot);
        let events = self.detector.observe(&snapshot, &cpu_use, seconds(at));
        for event in &events {
            writer.event(event);
        }
        writer.cleared(self.detector.cleared());
        if let Some(Faults { events, burst }) = &faults {
            for event in events {
                writer.burst_event(event, *burst);
            }
        }
        writer.commit();
        writer.flush();

        // The machine may freeze next, and then these lines are the ones that must be on the disk.
        let is_grave = faults.is_some() || events.iter().any(is_critical);
        if is_grave && let Some(file) = writer.store.handle() {
            drop(writer);
            let _ = file.sync_data();
        }
    }

    /// Tells the sampler who holds a GPU, and takes over what the sampler has found.
    fn exchange_with_sampler(&self, snapshot: &mut Snapshot, search: Search) -> Vec<CpuUse> {
        let mut shared = lock(&self.sampler.shared);
        if search == Search::Full {
            shared.holders = holders(snapshot);
        }
        if std::mem::take(&mut shared.ran_out_of_descriptors) {
            let finding = findings::sources::out_of_descriptors();
            snapshot.findings.push(finding);
        }
        shared.cpu_use.clone()
    }

    fn finish(mut self, request: Option<Request>, front: &Front) -> Result<u8, String> {
        let mut writer = lock(&self.writer);
        let mut events = self.detector.finish();
        writer.cleared(self.detector.cleared());
        let mut command_status = None;
        if let Some(Request::CommandEnded(status)) = request {
            command_status = Some(status);
            events.push(events::command_ended(status, seconds(writer.now())));
        }
        writer.end(command_status, &events);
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

/// Vendors' own interfaces and model servers are asked once a second at most, so only the other
/// GPUs gain by more snapshots.
fn shortest_useful_period(snapshot: &Snapshot) -> Duration {
    let mut gpus = snapshot.accelerators();
    if gpus.all(|gpu| gpu.capabilities.has_own_interface) {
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
