//! Turns the samples in the profiler's frames into the points of series.

use super::catalog::{Catalog, MEMORY_CAPACITY, SampleColumn};
use super::clocks::{Clocks, Domain};
use super::early_cpu::EarlyCpu;
use super::probe::ProbeKind;
use super::processes::PidIndex;
use super::schema;
use crate::recording::builder::RunBuilder;
use crate::recording::{LARGEST_VALUE, Ticks, ticks};
use crate::snapshot::panel::{Metric, Timing};
use crate::text::clean_name;
use crate::units::Pid;
use crate::wire::protobuf::ProtoMessage;
use std::collections::BTreeMap;

/// A series has a gap if it is silent for this many periods, and for the slack on top.
const PERIODS_BEFORE_GAP: Ticks = 5;
const SLACK_SECONDS: f64 = 0.5;

/// What a sample is about. The numbers are those of the profiler's "scope".
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Host = 1,
    Disk = 2,
    Process = 3,
    Gpu = 4,
}

/// The fields of a frame that hold samples, by subject.
fn sample_fields(kind: ProbeKind) -> &'static [(Subject, u64)] {
    match kind {
        ProbeKind::Gpu => &[(Subject::Gpu, schema::frame::GPU_SAMPLES)],
        ProbeKind::System => &[
            (Subject::Host, schema::frame::SYSTEM_HOST_SAMPLES),
            (Subject::Process, schema::frame::SYSTEM_PROCESS_SAMPLES),
        ],
        ProbeKind::Disk => &[
            (Subject::Disk, schema::frame::DISK_DEVICE_SAMPLES),
            (Subject::Process, schema::frame::DISK_PROCESS_SAMPLES),
        ],
        ProbeKind::Events => &[],
    }
}

/// What all samples of one subject in one frame have in common.
struct SampleLayout {
    kind: ProbeKind,
    subject: Subject,
    period: Ticks,
    cores: u64,
    /// The metric of each value in a sample.
    names: Vec<String>,
    /// One for each name.
    columns: Vec<Option<SampleColumn>>,
}

impl SampleLayout {
    fn new(
        builder: &mut RunBuilder<'_>,
        catalog: &Catalog,
        kind: ProbeKind,
        subject: Subject,
        frame: ProtoMessage<'_>,
    ) -> SampleLayout {
        let mut names = Vec::new();
        for list in frame.list(schema::frame::COLUMN_NAMES) {
            if list.unsigned(schema::column_names::SUBJECT) == subject as u64 {
                for name in list.list(schema::column_names::NAMES) {
                    names.push(clean_name(name.bytes()));
                }
            }
        }
        let header = frame.message(schema::frame::HEADER);
        let hz = header.unsigned(schema::header::HZ).max(1);
        SampleLayout {
            kind,
            subject,
            period: ticks(1.0 / hz as f64),
            cores: header.unsigned(schema::header::CORES),
            columns: names
                .iter()
                .map(|name| catalog.column(name, &mut builder.run))
                .collect(),
            names,
        }
    }

    fn timeout(&self) -> Ticks {
        self.period * PERIODS_BEFORE_GAP + ticks(SLACK_SECONDS)
    }

    /// The longest time from one sample to the next that is no gap.
    fn longest_step(&self) -> Ticks {
        match self.kind {
            // The GPU takes each sample over one period, and the profiler drops any that lasted
            // over one and a half. One more tick allows for rounding.
            ProbeKind::Gpu => self.period * 3 / 2 + 1,
            // The host's rates are differences of counters, so a late one covers its delay.
            _ => self.timeout(),
        }
    }
}

/// The process, disk or GPU that a sample belongs to.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct SampleOwner<'a> {
    /// A position in the run's processes.
    process: Option<usize>,
    disk: &'a [u8],
    /// A PID or a GPU's index.
    number: u64,
}

impl SampleOwner<'_> {
    fn find_or_add_series(
        self,
        builder: &mut RunBuilder<'_>,
        subject: Subject,
        column: &SampleColumn,
    ) -> usize {
        let label = match subject {
            Subject::Gpu => format!("GPU {}", self.number),
            Subject::Disk => clean_name(self.disk),
            Subject::Host | Subject::Process => String::new(),
        };
        let position =
            builder.find_or_add_series(column.panel, self.process, label, column.variant.clone());
        builder.run.series[position].is_of_gpu = matches!(subject, Subject::Gpu);
        position
    }
}

/// The most that a GPU can do. 0 is unknown.
#[derive(Clone, Copy, Default)]
struct GpuPeaks {
    dram_bytes_per_second: f64,
    pcie_bytes_per_second: f64,
    nvlink_bytes_per_second: f64,
    warps: f64,
}

#[derive(Clone, Copy)]
struct LatestSample {
    kind: ProbeKind,
    at: Ticks,
    /// A longer silence ends the series. One GPU's samples may lag behind another's.
    timeout: Ticks,
}

/// Remembers the latest value of each series.
pub struct SampleReader {
    pub early_cpu: EarlyCpu,
    catalog: Catalog,
    /// By the position of the series in the run.
    latest: Vec<Option<LatestSample>>,
    memory_capacity: Option<f64>,
    /// By the GPU's index.
    gpu_peaks: BTreeMap<u64, GpuPeaks>,
}

impl SampleReader {
    pub fn new(catalog: Catalog) -> SampleReader {
        SampleReader {
            early_cpu: EarlyCpu::default(),
            catalog,
            latest: Vec::new(),
            memory_capacity: None,
            gpu_peaks: BTreeMap::new(),
        }
    }

    pub fn add_gpu(&mut self, gpu: ProtoMessage<'_>) {
        let peak = |field| gpu.doubles(field).last().unwrap_or(0.0);
        let peaks = GpuPeaks {
            dram_bytes_per_second: peak(schema::gpu::DRAM_PEAK),
            pcie_bytes_per_second: peak(schema::gpu::PCIE_PEAK),
            nvlink_bytes_per_second: peak(schema::gpu::NVLINK_PEAK),
            warps: gpu.unsigned(schema::gpu::MAX_WARPS) as f64,
        };
        self.gpu_peaks
            .insert(gpu.unsigned(schema::gpu::INDEX), peaks);
    }

    pub fn add_frame(
        &mut self,
        builder: &mut RunBuilder<'_>,
        clocks: &mut Clocks,
        pids: &mut PidIndex,
        kind: ProbeKind,
        frame: ProtoMessage<'_>,
    ) {
        let domain = match kind {
            ProbeKind::Gpu => Domain::Gpu,
            _ => Domain::Host,
        };
        for &(subject, field) in sample_fields(kind) {
            let layout = SampleLayout::new(builder, &self.catalog, kind, subject, frame);
            // Finding a series by its names is slow, so it is done once a frame for each column.
            let mut series_by_owner = BTreeMap::new();
            for sample in frame.list(field) {
                let at = clocks.tick(domain, sample.unsigned(schema::sample::TIME));
                let mut owner = SampleOwner {
                    number: sample.unsigned(schema::sample::SUBJECT),
                    ..SampleOwner::default()
                };
                if subject == Subject::Process {
                    owner.process = Some(pids.process_at(builder, owner.number as Pid, at));
                } else if subject == Subject::Disk {
                    owner.disk = sample.message(schema::sample::SUBJECT).bytes();
                }
                builder.run.cover(at);
                builder.run.cost.probe(kind.name()).samples += 1;
                let known_series = series_by_owner.entry(owner).or_default();
                self.add_values(builder, &layout, owner, known_series, sample, at);
            }
            if kind == ProbeKind::System && subject == Subject::Process {
                self.early_cpu.spread_for_ended(builder, layout.period);
            }
        }
    }

    /// `known_series` holds the owner's series for each column, as far as they have been looked up.
    fn add_values(
        &mut self,
        builder: &mut RunBuilder<'_>,
        layout: &SampleLayout,
        owner: SampleOwner<'_>,
        known_series: &mut Vec<Option<usize>>,
        sample: ProtoMessage<'_>,
        at: Ticks,
    ) {
        let values = sample.doubles(match layout.subject {
            Subject::Host => schema::sample::HOST_VALUES,
            _ => schema::sample::VALUES,
        });
        for (index, value) in values.take(layout.columns.len()).enumerate() {
            let name = &layout.names[index];
            let Some(column) = &layout.columns[index] else {
                if name == MEMORY_CAPACITY {
                    self.memory_capacity = Some(value);
                }
                continue;
            };
            if known_series.len() <= index {
                known_series.resize(index + 1, None);
            }
            let series = *known_series[index]
                .get_or_insert_with(|| owner.find_or_add_series(builder, layout.subject, column));
            builder.run.series[series].ceiling = self.ceiling(layout, owner, name, column);
            let value = value * column.factor;
            let value = if value.abs() < LARGEST_VALUE {
                value
            } else {
                f64::NAN
            };
            if column.panel == Metric::ProcessCpu as usize
                && let Some(process) = owner.process
            {
                self.early_cpu
                    .spread(builder, process, at - layout.period, layout.period);
            }
            self.add_point(builder, layout, series, at, value);
        }
    }

    fn ceiling(
        &self,
        layout: &SampleLayout,
        owner: SampleOwner<'_>,
        name: &str,
        column: &SampleColumn,
    ) -> Option<f64> {
        let peaks = || self.gpu_peaks.get(&owner.number);
        let ceiling = match Metric::ALL.get(column.panel) {
            Some(Metric::HostMemory | Metric::ProcessRss) => self.memory_capacity?,
            Some(Metric::ProcessCpu) => layout.cores as f64 * 100.0,
            Some(Metric::Pcie) => peaks()?.pcie_bytes_per_second,
            Some(Metric::Nvlink) => peaks()?.nvlink_bytes_per_second,
            Some(Metric::Warps) => peaks()?.warps,
            None if name.starts_with("dram__") && name.ends_with("bytes.sum.per_second") => {
                peaks()?.dram_bytes_per_second
            }
            _ => column.ceiling?,
        };
        (ceiling.is_finite() && ceiling > 0.0).then_some(ceiling)
    }

    fn add_point(
        &mut self,
        builder: &mut RunBuilder<'_>,
        layout: &SampleLayout,
        series: usize,
        at: Ticks,
        value: f64,
    ) {
        self.latest.resize(builder.run.series.len(), None);
        let mut before = self.latest[series].replace(LatestSample {
            kind: layout.kind,
            at,
            timeout: layout.timeout(),
        });
        if let Some(stale) = before.take_if(|before| at - before.at > layout.longest_step()) {
            builder.close(series, stale.at);
        }
        let holds_from = match builder.run.panels[builder.run.series[series].panel].timing {
            Timing::Mean => before.map_or(at - layout.period, |before| before.at),
            Timing::Level => at,
        };
        builder.run.cover(holds_from);
        builder.push(series, holds_from, value);
    }

    /// Ends each series that has been silent for too long while its probe went on.
    pub fn close_silent(&mut self, builder: &mut RunBuilder<'_>) {
        let mut reached = [Ticks::MIN; ProbeKind::COUNT];
        for latest in self.latest.iter().flatten() {
            let reached = &mut reached[latest.kind as usize];
            *reached = latest.at.max(*reached);
        }
        for (series, slot) in self.latest.iter_mut().enumerate() {
            if let Some(latest) = *slot
                && reached[latest.kind as usize] - latest.at > latest.timeout
            {
                builder.close(series, latest.at);
                *slot = None;
            }
        }
    }

    /// After a frame has been lost, no sample may reach back over it.
    pub fn close_probe(&mut self, builder: &mut RunBuilder<'_>, kind: ProbeKind) {
        for (series, slot) in self.latest.iter_mut().enumerate() {
            if let Some(latest) = slot.take_if(|latest| latest.kind == kind) {
                builder.close(series, latest.at);
            }
        }
    }

    pub fn close_all(&mut self, builder: &mut RunBuilder<'_>) {
        for (series, slot) in self.latest.iter_mut().enumerate() {
            if let Some(latest) = slot.take() {
                builder.close(series, latest.at);
            }
        }
    }
}
