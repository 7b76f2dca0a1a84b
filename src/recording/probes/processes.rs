//! Each process's life, CPU, memory and I/O.

use super::Capacity;
use crate::os::clock;
use crate::recording::recorded::ADOPTER_NAME;
use crate::recording::writer::{Key, RecordingWriter, Track};
use crate::recording::{self, Ticks, ticks};
use crate::snapshot::activity::{COUNTERS, Counter, Life, ProcessActivity, Usage};
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::panel::Metric;
use crate::units::ProcessId;
use std::collections::BTreeMap;

/// A nanosecond a second, in percent of a core.
const PERCENT_PER_NANOSECOND: f64 = 1e-7;
/// The front reads a few bytes itself, which should not put it in every recording. It is shown only
/// once the orphans that it reaps add this many bytes or nanoseconds in one sample.
const ADOPTER_NOISE: u64 = 4096;

#[derive(Default)]
struct ProcessTracks {
    /// One for each of the [`COUNTERS`].
    rates: [Track; COUNTERS.len()],
    rss: Track,
    /// The segment that declares it; 0 if none has.
    segment: u32,
    has_exited: bool,
    silence: Option<Silence>,
}

/// A stretch of samples in which a process did not answer.
#[derive(Clone, Copy)]
struct Silence {
    /// The last sample before it; `None` if a break lies in between.
    since: Option<Ticks>,
    segment: u32,
}

/// Writes the series of the followed processes.
pub struct ProcessProbe {
    capacity: Capacity,
    /// Tick 0, in the seconds since boot that start times count.
    boot_origin: f64,
    processes: BTreeMap<ProcessId, ProcessTracks>,
}

impl ProcessProbe {
    pub fn new(capacity: Capacity, boot_origin: f64) -> ProcessProbe {
        ProcessProbe {
            capacity,
            boot_origin,
            processes: BTreeMap::new(),
        }
    }

    /// Adds to a sample that was begun at `at`, `seconds` after the last one.
    pub fn record(
        &mut self,
        writer: &mut RecordingWriter,
        at: Ticks,
        seconds: Option<f64>,
        process: &ProcessActivity<'_>,
    ) {
        let id = process.id;
        if process.is_adopter && !self.processes.contains_key(&id) && is_noise(&process.used) {
            return;
        }
        let tracks = self.processes.entry(id).or_default();
        let needs_declaration = tracks.segment != writer.segment || process.has_new_info;
        if needs_declaration && !tracks.has_exited {
            tracks.segment = writer.segment;
            declare(writer, at, self.boot_origin, process);
        }

        let has_rates = matches!(process.life, Life::Running | Life::Zombie) && !tracks.has_exited;
        let mut set_rates = |writer: &mut RecordingWriter, seconds: Option<f64>| {
            let seconds = seconds.filter(|_| has_rates);
            for (rate, track) in COUNTERS.iter().zip(&mut tracks.rates) {
                let value = seconds.and_then(|seconds| rate_of(rate, process, seconds));
                writer.set(track, rate_key(rate, id, self.capacity), value);
            }
        };
        if process.life == Life::Unread {
            tracks.silence.get_or_insert(Silence {
                since: seconds.map(|seconds| at - ticks(seconds)),
                segment: writer.segment,
            });
            set_rates(writer, None);
        } else if let Some(silence) = tracks.silence.take() {
            // The counters grew over the whole silence, and a mean cannot reach beyond its segment.
            if let Some(since) = silence.since.filter(|_| silence.segment == writer.segment) {
                let seconds = Some(recording::seconds(at - since));
                writer.reaching_back(since, &mut |writer| set_rates(writer, seconds));
            }
        } else {
            set_rates(writer, seconds);
        }

        let is_running = process.life == Life::Running;
        let host_memory = self.capacity.memory.map(|total| total.0 as f64);
        let rss_key = key_of(id, Metric::ProcessRss, "").up_to(host_memory);
        let rss = is_running.then_some(process.rss.0 as f64);
        writer.set(&mut tracks.rss, rss_key, rss);
        if let Some(peak) = process.missed_peak {
            writer.line(
                "peak",
                &[
                    ("t", &at),
                    ("pid", &id.pid),
                    ("born", &id.born),
                    ("rss", &peak),
                ],
            );
        }

        if matches!(process.life, Life::Zombie | Life::Gone) && !tracks.has_exited {
            tracks.has_exited = true;
            writer.line("exit", &[("t", &at), ("pid", &id.pid), ("born", &id.born)]);
        }
        if process.life == Life::Gone {
            self.processes.remove(&id);
        }
    }

    /// Call this after the last sample, or each rate would count on until the file's last line.
    pub fn end_rates(&mut self, writer: &mut RecordingWriter) {
        for (&id, tracks) in &mut self.processes {
            for (rate, track) in COUNTERS.iter().zip(&mut tracks.rates) {
                writer.set(track, rate_key(rate, id, self.capacity), None);
            }
        }
    }
}

fn is_noise(used: &Usage) -> bool {
    COUNTERS
        .iter()
        .all(|rate| (rate.amount)(used) < ADOPTER_NOISE)
}

fn rate_of(counter: &Counter, process: &ProcessActivity<'_>, seconds: f64) -> Option<f64> {
    let per_second = (counter.amount)(&process.used) as f64 / seconds;
    if counter.is_time() {
        Some(per_second * PERCENT_PER_NANOSECOND)
    } else {
        process.knows_io.then_some(per_second)
    }
}

/// Every process has a series of its own CPU use. The others begin once they rise above zero.
fn rate_key(counter: &Counter, id: ProcessId, capacity: Capacity) -> Key<'static> {
    Key {
        ceiling: capacity
            .cores
            .filter(|_| counter.is_time())
            .map(|cores| cores as f64 * 100.0),
        is_sparse: counter.metric != Metric::ProcessCpu || !counter.variant.is_empty(),
        ..key_of(id, counter.metric, counter.variant)
    }
}

fn key_of(id: ProcessId, metric: Metric, variant: &str) -> Key<'_> {
    Key {
        process: Some(id),
        ..Key::new(metric, "", variant)
    }
}

fn declare(
    writer: &mut RecordingWriter,
    at: Ticks,
    boot_origin: f64,
    process: &ProcessActivity<'_>,
) {
    let started_after_boot = process.id.born as f64 / clock::ticks_per_second();
    let start = ticks(started_after_boot - boot_origin).min(at);
    let name = if process.is_adopter {
        ADOPTER_NAME.into()
    } else {
        process.info.title()
    };
    writer.line(
        "process",
        &[
            ("t", &at),
            ("pid", &process.id.pid),
            ("born", &process.id.born),
            ("start", &start),
            ("parent", &process.parent),
            ("root", &process.is_root),
            ("recorded", &(process.is_asked_for || process.is_adopter)),
            ("name", &name),
            ("rank", &process.info.rank),
            ("user", &OwnerKind::User.of(&process.info.owner)),
            ("owner", &process.info.owner.summary()),
            ("io", &process.knows_io),
        ],
    );
}
