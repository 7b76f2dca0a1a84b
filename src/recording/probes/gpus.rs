//! What a snapshot holds: GPUs, their processes and model servers.

use crate::recording::writer::{Key, RecordingWriter, Track};
use crate::snapshot::Snapshot;
use crate::snapshot::figures::FIGURES;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::holdings::holdings;
use crate::snapshot::owner::{Owner, OwnerKind};
use crate::snapshot::panel::{Metric, Unit};
use crate::snapshot::process::{Identity, Part, Process};
use crate::snapshot::server::Server;
use crate::units::{Bytes, ProcessId, sum_known};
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
    let largest_memory = snapshot
        .accelerators()
        .filter_map(|gpu| gpu.memory.total)
        .max();
    for process in &snapshot.processes {
        record_process(process, largest_memory, set);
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
                is_sparse: figure.unit == Unit::Switch,
                ..Key::new(metric, &label, &item.label)
            };
            set(key, Some(item.number));
        }
    }
}

/// What `report --by` needs to split the GPU's time and energy.
fn record_holders(snapshot: &Snapshot, gpu: &Gpu, set: Set<'_>) {
    let holdings = holdings(snapshot, gpu);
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

fn as_number(size: Option<Bytes>) -> Option<f64> {
    size.map(|size| size.0 as f64)
}

fn record_process(process: &Process, largest_memory: Option<Bytes>, set: Set<'_>) {
    let title = process.identity.title();
    let key = |metric, variant| Key {
        process: Some(process.identity.id()),
        ..Key::new(metric, &title, variant)
    };
    let load_key = key(Metric::ProcessGpu, "").up_to(Some(100.0));
    set(load_key, process.gpu_percent());

    let memory_key =
        |variant| key(Metric::ProcessGpuMemory, variant).up_to(as_number(largest_memory));
    let sum =
        |figure: fn(&Part) -> Option<Bytes>| as_number(sum_known(process.parts.iter().map(figure)));
    set(memory_key(""), sum(Part::memory));
    set(memory_key("evicted").sparse(), sum(evicted_unless_unified));
    set(memory_key("allocated"), sum(allocated_in_unknown_place));
}

fn evicted_unless_unified(part: &Part) -> Option<Bytes> {
    if part.unified { None } else { part.evicted() }
}

/// ROCm's own figure, if no other source says where that memory is.
fn allocated_in_unknown_place(part: &Part) -> Option<Bytes> {
    let rocm = part.rocm.as_ref().filter(|_| part.memory().is_none())?;
    rocm.allocated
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
