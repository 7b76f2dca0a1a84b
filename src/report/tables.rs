//! The tables of a report, as cells of text. The terminal and the page show the same ones.

use super::summary::{ProcessSummary, SeriesSummary, Summary};
use super::usage::{GpuName, Usage, UsageRow};
use crate::recording::Totals;
use crate::recording::legacy::Lack;
use crate::snapshot::activity::Counted;
use crate::snapshot::panel::{Metric, Unit};
use crate::snapshot::progress::Verdict;
use crate::text::counted;
use crate::units::{Bytes, SECONDS_PER_HOUR, span};
use crate::view::table::ALWAYS_SHOWN;

const JOULES_PER_WATT_HOUR: f64 = SECONDS_PER_HOUR as f64;

/// One column of a table. When the window is too narrow, the highest rank is dropped first.
#[derive(Clone, Copy)]
pub struct Heading {
    pub title: &'static str,
    pub rank: u8,
    pub is_text: bool,
}

impl Heading {
    pub const fn text(title: &'static str, rank: u8) -> Heading {
        Heading {
            title,
            rank,
            is_text: true,
        }
    }

    pub const fn figure(title: &'static str, rank: u8) -> Heading {
        Heading {
            title,
            rank,
            is_text: false,
        }
    }
}

/// A table that is not laid out yet.
#[derive(Default)]
pub struct Table {
    pub title: String,
    pub headings: Vec<Heading>,
    /// Each has one cell for each heading. A column whose cells are all empty is left out.
    pub rows: Vec<Vec<String>>,
    /// Sentences for below it.
    pub remarks: Vec<String>,
}

impl Table {
    pub fn new(title: &str, headings: &[Heading]) -> Table {
        Table {
            title: title.into(),
            headings: headings.into(),
            ..Table::default()
        }
    }
}

pub fn size(size: Option<Bytes>) -> String {
    size.map_or(String::new(), |size| size.to_string())
}

pub fn time(seconds: Option<f64>) -> String {
    seconds.map_or(String::new(), span)
}

pub fn percent(value: Option<f64>) -> String {
    value.map_or(String::new(), |value| format!("{value:.0}%"))
}

pub fn energy(joules: Option<f64>) -> String {
    match joules.map(|joules| joules / JOULES_PER_WATT_HOUR) {
        None => String::new(),
        Some(watt_hours @ ..1000.0) => format!("{watt_hours:.2} Wh"),
        Some(watt_hours) => format!("{:.2} kWh", watt_hours / 1000.0),
    }
}

fn remark_on_peaks(summary: &Summary<'_>) -> &'static str {
    if summary.has_true_rss_peaks() {
        "Peaks are sampled. RSS also has each process's new highs in between."
    } else {
        "Peaks are sampled."
    }
}

/// Explains a peak of the run that is far above those of all its processes together.
fn remark_on_unseen_peak(summary: &Summary<'_>) -> Option<&'static str> {
    const NOISE: Bytes = Bytes::mib(4);
    let peaks = summary
        .own_processes()
        .iter()
        .filter_map(|summed| summed.usage.peak_rss);
    let seen = peaks.fold(NOISE.0, |sum, peak| sum.saturating_add(peak.0));
    (summary.cost?.peak_rss?.0 > seen).then_some(
        "A process reached that RSS just before it ended; the kernel does not say which.",
    )
}

/// `None` for a recording of a whole machine.
pub fn own_run(summary: &Summary<'_>) -> Option<Table> {
    let cost = summary.cost?;
    let headings = [
        Heading::figure("PEAK GPU MEM", ALWAYS_SHOWN),
        Heading::figure("PEAK RSS", 1),
        Heading::figure("MEAN GPU LOAD", 2),
        Heading::figure("CPU TIME", 3),
        Heading::figure("GPU ENERGY", 4),
    ];
    let title = match summary.run.shown_parts().len() {
        0 | 1 => "This run".into(),
        count => format!("These {count} runs together"),
    };
    let mut table = Table::new(&title, &headings);
    table.rows.push(vec![
        size(cost.peak_gpu_memory),
        size(cost.peak_rss),
        percent(cost.gpu_load()),
        time(summary.own_cpu_seconds),
        energy(cost.joules),
    ]);
    if summary.has_gpu() && cost.peak_gpu_memory.is_none() && cost.gpu_load().is_none() {
        table
            .remarks
            .push("None of its processes was seen on a GPU.".into());
    } else if summary
        .run
        .lack
        .is_some_and(|lack| lack == Lack::HolderGpus || cost.gpu_load().is_none())
    {
        table.remarks.push(Lack::COST_NOTE.into());
    }
    table.remarks.push(remark_on_peaks(summary).into());
    table
        .remarks
        .extend(remark_on_unseen_peak(summary).map(String::from));
    let verdicts = Vec::from_iter(
        summary
            .own_verdicts()
            .iter()
            .map(|verdict| format!("{} for {}", verdict.state, span(verdict.seconds))),
    );
    table
        .remarks
        .extend((!verdicts.is_empty()).then(|| format!("Verdicts: {}.", verdicts.join(", "))));
    Some(table)
}

/// One line for each GPU, and a sentence on the host.
pub fn gpus(summary: &Summary<'_>) -> Table {
    let headings = [
        Heading::text("", ALWAYS_SHOWN),
        Heading::figure("MEAN LOAD", ALWAYS_SHOWN),
        Heading::figure("PEAK MEMORY", ALWAYS_SHOWN),
        Heading::figure("OF", 5),
        Heading::figure("MEAN POWER", 4),
        Heading::figure("ENERGY", 2),
        Heading::figure("HOTTEST", 3),
        Heading::figure("THROTTLED", 1),
        Heading::figure("STUCK", 1),
    ];
    let mut table = Table::new("Peaks and totals", &headings);
    for label in summary.gpu_labels() {
        let of = |metric| {
            summary
                .series_of(metric)
                .filter(move |summed| summed.series.label == label)
        };
        let main = |metric| of(metric).find(|summed| summed.series.variant.is_empty());
        let mean = |metric: Metric| {
            main(metric).map_or(String::new(), |summed| {
                metric.unit().show(summed.totals.mean())
            })
        };
        let peak = |summed: &SeriesSummary<'_>| summed.totals.peak.map(|peak| peak.value);
        let memory = main(Metric::GpuMemory);
        let hottest = of(Metric::GpuTemperature).filter_map(peak).reduce(f64::max);
        let throttled = of(Metric::GpuThrottle)
            .map(|summed| summed.totals.integral)
            .reduce(f64::max);
        let in_bytes = |number: Option<f64>| size(number.map(|number| Bytes(number as u64)));
        table.rows.push(vec![
            label.into(),
            mean(Metric::GpuLoad),
            in_bytes(memory.and_then(peak)),
            in_bytes(memory.and_then(|summed| summed.series.ceiling)),
            mean(Metric::GpuPower),
            energy(main(Metric::GpuPower).map(|summed| summed.totals.integral)),
            hottest.map_or(String::new(), |celsius| Unit::Celsius.show(celsius)),
            time(throttled),
            time(
                of(Metric::Progress)
                    .find(|summed| summed.series.variant == Verdict::Stuck.name())
                    .map(|summed| summed.totals.integral)
                    .filter(|&seconds| seconds > 0.0),
            ),
        ]);
    }
    let of_host = |metric, variant| {
        let mut series = summary.series_of(metric);
        series
            .find(|summed| summed.series.variant == variant)
            .map(|summed| summed.totals)
    };
    let mut host = Vec::new();
    host.extend(
        of_host(Metric::HostCpu, "busy")
            .map(|totals| format!("CPU {:.0}% on average", totals.mean())),
    );
    let peak_memory = of_host(Metric::HostMemory, "used").and_then(|totals: Totals| totals.peak);
    host.extend(peak_memory.map(|peak| format!("{} of memory at most", Bytes(peak.value as u64))));
    let host = if host.is_empty() {
        String::new()
    } else {
        format!("Host: {}. ", host.join(", "))
    };
    table.remarks.push(host + "--all gives every figure.");
    table
}

pub fn usage(usage: &Usage) -> Table {
    let headings = [
        Heading::text("NAME", ALWAYS_SHOWN),
        Heading::text("USER", 1),
        Heading::text("GPUS", 5),
        Heading::figure("HELD", ALWAYS_SHOWN),
        Heading::figure("BUSY", 2),
        Heading::figure("STUCK", 1),
        Heading::figure("IDLE", 1),
        Heading::figure("ENERGY", 3),
        Heading::figure("PEAK MEMORY", 4),
    ];
    let mut table = Table::new(
        &format!("Usage by {}, in GPU-hours", usage.kind.name()),
        &headings,
    );
    // A short run needs more decimals to show anything.
    let decimals = if usage.machine.held_seconds < SECONDS_PER_HOUR as f64 {
        4
    } else {
        2
    };
    let hours = |seconds: Option<f64>| {
        seconds.map_or(String::new(), |seconds| {
            format!("{:.decimals$}", seconds / SECONDS_PER_HOUR as f64)
        })
    };
    let cells = |name: String, row: &UsageRow| {
        let time = row.time;
        vec![
            name,
            row.users.join(","),
            gpu_numbers(row),
            hours(time.map(|time| time.held_seconds)),
            hours(time.and_then(|time| time.busy_seconds)),
            hours(
                time.map(|time| time.stuck_seconds)
                    .filter(|_| usage.machine.stuck_seconds > 0.0),
            ),
            percent(
                time.and_then(|time| time.idle_share())
                    .map(|share| share * 100.0),
            ),
            energy(time.and_then(|time| time.joules)),
            size(row.peak_memory),
        ]
    };
    for row in &usage.rows {
        table.rows.push(cells(marked_name(usage, row), row));
    }
    if usage.rows.is_empty() {
        return table;
    }
    let total = UsageRow {
        time: Some(usage.machine),
        ..UsageRow::default()
    };
    table.rows.push(cells("total".into(), &total));
    for (way, mark) in SPLIT_MARKS {
        if usage.rows.iter().any(|row| row.split_by.contains(&way)) {
            table.remarks.push(format!(
                "{mark} Includes a share of a card that others held too, split by {way}."
            ));
        }
    }
    table
        .remarks
        .extend(usage.limitations.iter().copied().map(String::from));
    table
}

const SPLIT_MARKS: [(&str, &str); 2] = [("load", "*"), ("memory", "~")];

fn marked_name(usage: &Usage, row: &UsageRow) -> String {
    let Some(name) = &row.name else {
        return if usage.is_placed {
            "(nobody)"
        } else {
            "(nobody, or not recorded)"
        }
        .into();
    };
    let marks = SPLIT_MARKS
        .iter()
        .filter(|(way, _)| row.split_by.contains(way));
    String::from_iter(marks.map(|&(_, mark)| mark)) + name
}

/// Such as `0,1`, or `node1:0,1 node2:3`.
fn gpu_numbers(row: &UsageRow) -> String {
    let of_machine = |gpus: &[GpuName]| {
        let numbers =
            Vec::from_iter(gpus.iter().map(|gpu| gpu.label.trim_start_matches("GPU "))).join(",");
        gpus[0]
            .machine
            .as_ref()
            .map_or(numbers.clone(), |machine| format!("{machine}:{numbers}"))
    };
    Vec::from_iter(
        row.gpus
            .chunk_by(|one, next| one.machine == next.machine)
            .map(of_machine),
    )
    .join(" ")
}

pub fn processes(summary: &Summary<'_>, max_rows: usize) -> Table {
    let headings = [
        Heading::figure("PID", ALWAYS_SHOWN),
        Heading::text("PROCESS", ALWAYS_SHOWN),
        Heading::figure("RANK", ALWAYS_SHOWN),
        Heading::text("USER", 6),
        Heading::text("OWNER", 9),
        Heading::figure("RAN", 10),
        Heading::figure("GPU MEM", ALWAYS_SHOWN),
        Heading::figure("GPU TIME", 8),
        Heading::figure("CPU TIME", 1),
        Heading::figure("CPU WAIT", 7),
        Heading::figure("CHILDREN", 5),
        Heading::figure("PEAK RSS", 2),
        Heading::figure("READ", 4),
        Heading::figure("WRITTEN", 3),
    ];
    let mut table = Table::new("Top processes", &headings);
    let shown = &summary.own_processes()[..max_rows.min(summary.own_processes().len())];
    // A column that says the same in every row would only push out another.
    let shows_user = shown
        .iter()
        .any(|summed| summed.process.user != shown[0].process.user);
    for summed in shown {
        table.rows.push(process_row(summary, summed, shows_user));
    }
    table.remarks.extend(process_total(summary));
    table.remarks.extend(neighbours(summary));
    if summary.cost.is_none() && !shown.is_empty() {
        table.remarks.push(remark_on_peaks(summary).into());
    }
    table
}

fn process_row(
    summary: &Summary<'_>,
    summed: &ProcessSummary<'_>,
    shows_user: bool,
) -> Vec<String> {
    /// Nearly every process has waited a few ticks for a CPU, or has that much of children that
    /// ended between two samples.
    const MIN_SECONDS: f64 = 0.1;
    let ProcessSummary { process, usage } = summed;
    let name = summary.run.name_of(process);
    let (pid, name) = match process.folded {
        0 => (process.pid.to_string(), name.into()),
        count => (String::new(), format!("{count} x {name}")),
    };
    vec![
        pid,
        name,
        process.rank.map_or(String::new(), |rank| rank.to_string()),
        process
            .user
            .clone()
            .filter(|_| shows_user)
            .unwrap_or_default(),
        process.owner.clone().unwrap_or_default(),
        span(summary.seconds_within(process.start, process.end)),
        size(usage.peak_gpu_memory),
        time(usage.gpu_seconds),
        time(usage.total(Counted::Cpu)),
        time(
            usage
                .total(Counted::CpuWait)
                .filter(|&seconds| seconds >= MIN_SECONDS),
        ),
        time(
            usage
                .total(Counted::ChildrenCpu)
                .filter(|&seconds| seconds >= MIN_SECONDS),
        ),
        size(usage.peak_rss),
        size(usage.bytes(Counted::Read)),
        size(usage.bytes(Counted::Written)),
    ]
}

fn process_total(summary: &Summary<'_>) -> Option<String> {
    let total = summary.own_total();
    let cpu_time = span(total.total(Counted::Cpu)?);
    let count = summary
        .own_processes()
        .iter()
        .map(|summed| summed.process.folded.max(1))
        .sum();
    let mut sentence = format!("In all, {}: {cpu_time} of CPU", counted(count, "process"));
    let io = [
        Counted::Read,
        Counted::Written,
        Counted::StorageRead,
        Counted::StorageWritten,
    ];
    if let [
        Some(read),
        Some(written),
        Some(storage_read),
        Some(storage_written),
    ] = io.map(|counted| total.bytes(counted))
    {
        sentence += &format!(
            "; {read} read and {written} written, \
             and on storage {storage_read} and {storage_written}"
        );
    }
    Some(sentence + ".")
}

fn neighbours(summary: &Summary<'_>) -> Option<String> {
    let others = &summary.processes[summary.own_processes().len()..];
    let mut with_memory = others
        .iter()
        .filter(|summed| summed.usage.ranked_gpu_memory().is_some());
    let largest = with_memory.next()?;
    let user = largest
        .process
        .user
        .as_ref()
        .map_or(String::new(), |user| format!(" of {user}"));
    Some(format!(
        "Beside it, {} held GPU memory, most of all {} (PID {}){user} with {}.",
        counted(1 + with_memory.count(), "other process"),
        summary.run.name_of(largest.process),
        largest.process.pid,
        size(largest.usage.peak_gpu_memory)
    ))
}
