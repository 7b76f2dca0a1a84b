//! What a snapshot holds: GPUs, their processes and model servers.

use crate::recording::writer::{Key, RecordingWriter, Track};
use crate::snapshot::Snapshot;
use crate::snapshot::figures::FIGURES;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::owner::{Owner, OwnerKind};
use crate::snapshot::panel::Metric;
use crate::snapshot::process::{Identity, Process};
use crate::snapshot::process_figures::{PROCESS_FIGURES, ProcessRow};
use crate::snapshot::progress::Verdict;
use crate::snapshot::server::Server;
use crate::snapshot::shares::billed_holders;
use crate::units::ProcessId;
use std::collections::BTreeMap;

/// What makes a series the same from one snapshot to the next.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GpuSeriesId {
    metric: Metric,
    process: Option<ProcessId>,
    /// A GPU's address or a server's label. A process's name can change, so it is not here.
    subject: String,
    variant: String,
}

impl GpuSeriesId {
    fn of(key: Key<'_>) -> GpuSeriesId {
        let subject = match key.process {
            Some(_) => key.gpu.unwrap_or_default(),
            None => key.gpu.unwrap_or(key.label),
        };
        GpuSeriesId {
            metric: key.metric,
            process: key.process,
            subject: subject.into(),
            variant: key.variant.into(),
        }
    }
}

#[derive(Default)]
struct GpuSeries {
    track: Track,
    /// As it was declared.
    owner: Option<Box<Owner>>,
}

/// Writes the series of one snapshot after another.
#[derive(Default)]
pub struct GpuProbe {
    series: BTreeMap<GpuSeriesId, GpuSeries>,
}

/// Takes a series and its current value.
type Set<'a> = &'a mut dyn FnMut(Key<'_>, Option<f64>);

impl GpuProbe {
    /// Adds to a sample that was begun.
    pub fn record(&mut self, writer: &mut RecordingWriter, snapshot: &Snapshot) {
        let mut unseen = std::mem::take(&mut self.series);
        record_snapshot(snapshot, &mut |key, value| {
            let id = GpuSeriesId::of(key);
            let earlier = unseen.remove(&id).unwrap_or_default();
            let series = self.series.entry(id).or_insert(earlier);
            // A container's name can become known later than its process.
            if series.owner.as_deref() != key.owner {
                series.owner = key.owner.cloned().map(Box::new);
                series.track = Track::default();
            }
            writer.set(&mut series.track, key, value);
        });
        for series in unseen.values_mut() {
            writer.end_series(&mut series.track);
        }
    }
}

fn record_snapshot(snapshot: &Snapshot, set: Set<'_>) {
    for gpu in snapshot.accelerators() {
        record_gpu(gpu, set);
        record_holders(snapshot, gpu, set);
    }

    for process in &snapshot.processes {
        record_process(snapshot, process, set);
    }
    for server in &snapshot.servers {
        record_server(server, set);
    }
}

fn record_gpu(gpu: &Gpu, set: Set<'_>) {
    let label = gpu.label();
    for figure in FIGURES {
        let Some(metric) = figure.panel else { continue };
        for item in figure.numbers(gpu) {
            let key = Key {
                gpu: Some(&gpu.address),
                ceiling: item.ceiling,
                is_sparse: figure.is_sparse,
                ..Key::new(metric, &label, &item.label)
            };
            set(key, Some(item.number));
        }
    }
}

/// What `report --by` needs to split the GPU's time and energy.
fn record_holders(snapshot: &Snapshot, gpu: &Gpu, set: Set<'_>) {
    let holdings = billed_holders(snapshot, gpu);
    for holding in &holdings {
        // Without a process, the variant is what tells one holder from another.
        let (label, variant) = match holding.process {
            Some(process) => (process.title(), String::new()),
            None => (gpu.label(), holding.owner.map_or("unseen".into(), describe)),
        };
        let key = |metric| Key {
            process: holding.process.map(Identity::id),
            gpu: Some(&gpu.address),
            ..Key::new(metric, &label, &variant)
        };
        let memory_key = Key {
            owner: holding.owner,
            rank: holding.process.and_then(|process| process.info.rank),
            ..key(Metric::HolderMemory)
        };
        set(memory_key, Some(holding.usage.memory_bytes));
        if holding
            .process
            .is_some_and(|process| process.progress == Some(Verdict::Stuck))
        {
            set(key(Metric::HolderStuck), Some(1.0));
        }
        // A card's only holder has all of it, whatever its load.
        if holdings.len() > 1 && holding.usage.load_percent.is_some() {
            set(key(Metric::HolderLoad), holding.usage.load_percent);
        }
    }
}

fn describe(owner: &Owner) -> String {
    let names = [OwnerKind::User.of(owner), owner.summary()];
    Vec::from_iter(names.into_iter().flatten()).join(" ")
}

fn record_process(snapshot: &Snapshot, process: &Process, set: Set<'_>) {
    let title = process.identity.title();
    let row = ProcessRow::of(snapshot, process, &process.parts);
    for figure in PROCESS_FIGURES {
        let Some(metric) = figure.panel else { continue };
        let key = Key {
            process: Some(process.identity.id()),
            ceiling: figure.ceiling.and_then(|ceiling| ceiling(&row).number()),
            is_sparse: figure.is_sparse,
            ..Key::new(metric, &title, figure.variant)
        };
        set(key, (figure.get)(&row).number());
    }
}

fn record_server(server: &Server, set: Set<'_>) {
    let label = format!("{} {}", server.kind, server.address);
    let key = |metric, variant| Key::new(metric, &label, variant);
    let running = server.load.running.map(|count| count as f64);
    let waiting = server.load.waiting.map(|count| count as f64);
    let cache_percent = server.load.kv_cache.map(|share| share * 100.0);
    let cache_key = key(Metric::ServerCache, "").up_to(Some(100.0));
    set(key(Metric::ServerRequests, "running"), running);
    set(key(Metric::ServerRequests, "waiting"), waiting);
    set(key(Metric::ServerTokens, ""), server.tokens_per_second);
    set(cache_key, cache_percent);
}
