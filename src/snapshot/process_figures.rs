//! The table of a process's figures. The JSON, `gpuwho ps`, the metrics and recordings all go
//! through it.
//!
//! Users depend on every name here. Add new names, but never rename or remove one.

use super::Snapshot;
use super::figure::{Figure, FigureValue};
use super::gpu::Gpu;
use super::owner::{Container, OwnerKind};
use super::panel::Metric::{ProcessGpu, ProcessGpuMemory};
use super::panel::Unit;
use super::process::{Holder, Identity, LoadSource, Part, Process};
use crate::units::{Bytes, sum_known};

type Get = fn(&ProcessRow<'_>) -> FigureValue;
/// A row of the table of a process's figures.
pub type ProcessFigure = Figure<Get>;

/// One process, on one GPU or on all that it holds.
pub struct ProcessRow<'a> {
    snapshot: &'a Snapshot,
    pub identity: &'a Identity,
    models: &'a [String],
    parts: &'a [Part],
    pub gpus: Vec<&'a Gpu>,
}

const fn figure(title: &'static str, unit: Unit, get: Get) -> ProcessFigure {
    Figure::new(title, unit, get)
}

/// A figure without a unit: a name, a count, or a list or record of values.
const fn plain(title: &'static str, get: Get) -> ProcessFigure {
    figure(title, Unit::Number, get)
}

const fn size(title: &'static str, get: Get) -> ProcessFigure {
    figure(title, Unit::Bytes, get)
}

/// In the order of the JSON's keys. Where a column is empty for lack of a figure, the JSON of the
/// reference monitor has 0, so those are two rows.
#[rustfmt::skip]
pub static PROCESS_FIGURES: &[ProcessFigure] = &[
    plain("Process id", |row| row.identity.pid.into()).json("pid").column(&["pid"]),
    plain("The GPU's index", |row| row.each_gpu(|gpu| gpu.index.0.into()))
        .column(&["gpu", "index"]),
    plain("The GPU's UUID", |row| row.each_gpu(|gpu| gpu.uuid.as_deref().into())).column(&["uuid"]),
    plain("Program", |row| row.identity.info.name.as_str().into())
        .json("name").column(&["name", "comm"]),
    plain("An interpreter's script or module", |row| row.identity.info.script.as_deref().into())
        .json("script").column(&["script"]),
    plain("Its notebook, Ray task or parent's script", |row| row.identity.info.task.as_deref().into())
        .json("task").column(&["task"]),
    plain("Its number in a distributed job", |row| row.identity.info.rank.into())
        .json("rank").column(&["rank"]),
    plain("The base name of its working folder", |row| row.identity.info.folder.as_deref().into())
        .json("folder").column(&["folder"]),
    plain("user, worker or service", |row| row.identity.role.name().into())
        .json("role").column(&["role"]),
    plain("What a well-known program is", |row| row.identity.description.into())
        .json("description"),
    plain("compute or graphics", |row| row.kind().into()).json("kind").column(&["kind"]),
    plain("R, S, D, T or Z, as in ps", |row| row.identity.state.map(String::from).into())
        .column(&["state"]),
    plain("User id", |row| row.identity.info.owner.uid.into()).json("uid").column(&["uid"]),
    plain("User name", |row| row.identity.info.owner.user.as_deref().into()).json("user"),
    plain("User name, else the uid", |row| row.owner(OwnerKind::User)).column(&["user"]),
    plain("Its id inside its container", |row| row.identity.info.namespace_pid.into())
        .json("namespace_pid").column(&["nspid"]),
    plain("systemd unit", |row| row.identity.info.owner.cgroup.unit.as_deref().into()).json("unit"),
    plain("systemd unit", |row| row.owner(OwnerKind::Unit)).column(&["unit"]),
    plain("The scheduler and its job", job).json("job"),
    plain("The scheduler's job", |row| row.owner(OwnerKind::Job)).column(&["job", "slurm_job"]),
    plain("Slurm's job", |row| row.identity.info.owner.cgroup.slurm_job().into()).json("slurm_job"),
    plain("Slurm's step", |row| row.identity.info.owner.cgroup.slurm_step.as_deref().into())
        .json("slurm_step"),
    plain("Its container", |row| row.identity.info.owner.cgroup.container.as_ref().map(container).into())
        .json("container"),
    plain("Container name, else its short id", |row| row.owner(OwnerKind::Container))
        .column(&["container"]),
    plain("Namespace and pod, else the pod's UID", |row| row.owner(OwnerKind::Pod)).column(&["pod"]),
    plain("Models that it holds", |row| row.models.iter().map(|name| FigureValue::from(name.as_str())).collect())
        .json("models").column(&["models", "model"]),
    plain("Seconds since it started", |row| row.identity.age_seconds.into()).json("age_seconds"),
    plain("Seconds since it started", |row| row.identity.age_seconds.map(f64::floor).into())
        .column(&["age", "age_seconds"]),
    plain("When it started", |row| row.identity.started.map(|time| time.to_string()).into())
        .json("start_time"),
    size("Resident set size", |row| row.identity.info.rss.into()).json("rss").column(&["rss"]),
    plain("100 is one core", |row| row.identity.cpu_percent.into())
        .json("cpu_percent").column(&["cpu_percent", "cpu%", "cpu"]),
    plain("The same of a rank's workers together", |row| row.identity.workers_cpu_percent.into()).json("workers_cpu_percent"),
    plain("The verdict on its job, as `why` gives it", |row| row.identity.progress.map(|verdict| verdict.name()).into()).json("progress").column(&["progress"]),
    plain("Its busiest engine", |row| row.gpu_percent().into())
        .json("gpu_percent").column(&["gpu_percent", "gpu%"])
        .panel(ProcessGpu).up_to(|_| 100.0.into()),
    plain("How that was measured", |row| row.load_source().map(LoadSource::name).into())
        .json("gpu_percent_source"),
    size("VRAM, plus system memory on an integrated GPU", |row| row.known_sum(Part::memory))
        .column(&["memory", "mem"]).metric("process_memory_bytes")
        .panel(ProcessGpuMemory).up_to(largest_gpu),
    size("Asked of the driver", |row| row.sum(|part| part.requested)).json("requested"),
    size("In VRAM", |row| row.sum(|part| part.in_vram)).json("in_vram"),
    size("In VRAM", |row| row.known_sum(Part::vram)).column(&["vram", "in_vram"]),
    plain("Whether a source says that", |row| row.parts.iter().all(|part| part.in_vram_known).into())
        .json("in_vram_known"),
    plain("Whether that is an estimate", |row| row.parts.iter().any(Part::is_estimated).into())
        .json("in_vram_estimated"),
    plain("Whether that was cut to the card's use", |row| row.parts.iter().any(|part| part.capped).into())
        .json("in_vram_capped"),
    size("In GTT or other system memory", |row| row.known_sum(Part::in_system_memory))
        .json("in_system_memory").column(&["system", "gtt"]),
    size("Evicted from VRAM", |row| row.sum(evicted)).json("evicted"),
    size("Evicted from VRAM", |row| row.known_sum(Part::evicted)).column(&["evicted"]),
    // On an integrated GPU, evicted memory is a part of the memory already.
    size("Evicted from a card", |row| row.known_sum(|part| part.evicted().filter(|_| !part.unified)))
        .panel(ProcessGpuMemory).variant("evicted").sparse().up_to(largest_gpu),
    plain("Whether a source says that", |row| row.parts.iter().all(Part::evicted_known).into())
        .json("evicted_known"),
    size("In VRAM for compute", |row| row.sum(|part| part.compute_in_vram)).json("compute_in_vram"),
    size("Evicted of that", |row| row.sum(Part::compute_evicted)).json("compute_evicted"),
    size("In VRAM for graphics", |row| row.sum(|part| part.in_vram - part.compute_in_vram))
        .json("graphics_in_vram"),
    size("Evicted of that", |row| row.sum(|part| evicted(part) - part.compute_evicted()))
        .json("graphics_evicted"),
    size("Allocated through ROCm", |row| row.sum(Part::rocm_allocated)).json("rocm_allocated"),
    size("Allocated through ROCm", |row| row.known_sum(Part::known_rocm_allocation))
        .column(&["rocm", "rocm_allocated"]),
    size("The same, where no source says where it lies", |row| row.known_sum(allocated_in_unknown_place))
        .panel(ProcessGpuMemory).variant("allocated").up_to(largest_gpu),
    plain("Its DRM clients", |row| row.parts.iter().map(|part| part.clients.len()).sum::<usize>().into())
        .json("clients"),
    plain("The GPU's address", |row| row.each_gpu(|gpu| gpu.address.as_str().into()))
        .json("gpus").column(&["address"]),
];

impl<'a> ProcessRow<'a> {
    /// The process on the GPUs of `parts`, which are some or all of its own.
    pub fn of(snapshot: &'a Snapshot, process: &'a Process, parts: &'a [Part]) -> ProcessRow<'a> {
        ProcessRow {
            snapshot,
            identity: &process.identity,
            models: &process.models,
            parts,
            gpus: parts
                .iter()
                .filter_map(|part| snapshot.gpu(part.gpu))
                .collect(),
        }
    }

    pub fn of_holder(snapshot: &'a Snapshot, holder: &'a Holder) -> ProcessRow<'a> {
        let process = snapshot
            .processes
            .iter()
            .find(|process| process.identity.pid == holder.identity.pid);
        ProcessRow {
            snapshot,
            identity: &holder.identity,
            models: process.map_or(&[], |process| &process.models),
            parts: process.map_or(&[], |process| &process.parts),
            gpus: snapshot
                .gpus
                .iter()
                .filter(|gpu| holder.gpus.contains(&gpu.index))
                .collect(),
        }
    }

    fn sum(&self, figure: fn(&Part) -> Bytes) -> FigureValue {
        self.parts.iter().map(figure).sum::<Bytes>().into()
    }

    fn known_sum(&self, figure: fn(&Part) -> Option<Bytes>) -> FigureValue {
        sum_known(self.parts.iter().map(figure)).into()
    }

    fn owner(&self, kind: OwnerKind) -> FigureValue {
        kind.of(&self.identity.info.owner).into()
    }

    fn each_gpu(&self, get: fn(&Gpu) -> FigureValue) -> FigureValue {
        self.gpus
            .iter()
            .map(|gpu| get(gpu))
            .filter(|value| *value != FigureValue::Unknown)
            .collect()
    }

    fn kind(&self) -> Option<&'static str> {
        let is_compute = self.parts.iter().map(|part| part.is_compute).max()?;
        Some(if is_compute { "compute" } else { "graphics" })
    }

    fn gpu_percent(&self) -> Option<f64> {
        self.parts
            .iter()
            .filter_map(Part::gpu_percent)
            .reduce(f64::max)
    }

    /// Of the busiest part.
    fn load_source(&self) -> Option<LoadSource> {
        let highest = self.gpu_percent();
        self.parts
            .iter()
            .find(|part| part.gpu_percent() == highest)?
            .load_source()
    }
}

fn largest_gpu(row: &ProcessRow<'_>) -> FigureValue {
    row.snapshot
        .accelerators()
        .filter_map(|gpu| gpu.memory.total)
        .max()
        .into()
}

fn evicted(part: &Part) -> Bytes {
    part.evicted().unwrap_or_default()
}

fn allocated_in_unknown_place(part: &Part) -> Option<Bytes> {
    part.known_rocm_allocation()
        .filter(|_| part.memory().is_none())
}

fn job(row: &ProcessRow<'_>) -> FigureValue {
    let job = row.identity.info.owner.cgroup.job.as_ref();
    job.map(|job| {
        FigureValue::Record(vec![
            ("scheduler", job.scheduler.into()),
            ("id", job.id.as_str().into()),
        ])
    })
    .into()
}

fn container(container: &Container) -> FigureValue {
    FigureValue::Record(vec![
        ("runtime", container.runtime.into()),
        ("id", container.id.clone().into()),
        ("name", container.name.clone().into()),
        ("pod_uid", container.pod_uid.clone().into()),
        ("pod", container.pod.clone().into()),
        ("namespace", container.namespace.clone().into()),
        ("ecs_task", container.ecs_task.clone().into()),
        (
            "outer",
            container.outer.as_deref().map(self::container).into(),
        ),
    ])
}
