//! What a whole run or one of its regions has used.

use crate::recording::recorded::{GPU_PROBE, PROCESS_PROBE};
use crate::recording::run::Run;
use crate::recording::{Interval, Series, Ticks, seconds};
use crate::snapshot::panel::Metric;
use crate::units::Bytes;

/// Thinning blurs a region's edges by a bucket each, so a shorter one would be off by over 2%.
const MIN_BUCKETS: Ticks = 100;

/// `None` was not recorded.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Of the sum, and not the sum of the peaks.
    pub peak_gpu_memory: Option<Bytes>,
    pub peak_rss: Option<Bytes>,
    /// Percent times seconds, and those seconds.
    load_integral: f64,
    load_seconds: f64,
    pub joules: Option<f64>,
}

impl Cost {
    /// Of the recorded processes together. It is exact however the run is thinned.
    pub fn of_run(run: &Run) -> Cost {
        let together = &run.accounts.together;
        let end = run.span().end;
        let peak = |series: &Series| Some(Bytes(series.totals(end).peak?.value as u64));
        let load = together.gpu_load.totals(end);
        let watts = together.watts.totals(end);
        Cost {
            peak_gpu_memory: peak(&together.gpu_memory),
            peak_rss: peak(&together.rss)
                .max(together.single_peak_rss.map(|rss| Bytes(rss as u64))),
            load_integral: load.integral,
            load_seconds: load.known_seconds,
            joules: watts.peak.map(|_| watts.integral),
        }
    }

    pub fn gpu_load(&self) -> Option<f64> {
        (self.load_seconds > 0.0).then(|| self.load_integral / self.load_seconds)
    }

    /// For stretches of time that do not overlap.
    pub fn add(&mut self, other: Cost) {
        self.peak_gpu_memory = self.peak_gpu_memory.max(other.peak_gpu_memory);
        self.peak_rss = self.peak_rss.max(other.peak_rss);
        self.load_integral += other.load_integral;
        self.load_seconds += other.load_seconds;
        if let Some(joules) = other.joules {
            *self.joules.get_or_insert(0.0) += joules;
        }
    }
}

/// The series that a region is measured by: those of the recorded processes, or in a recording of
/// a whole machine those of its GPUs.
pub struct Meters<'a> {
    gpu_memory: Vec<&'a Series>,
    rss: Vec<&'a Series>,
    loads: Vec<&'a Series>,
    watts: Vec<&'a Series>,
    /// The time between two readings of the GPUs, and of the processes.
    gpu_period: Ticks,
    process_period: Ticks,
    thinned_to: Option<Ticks>,
}

impl<'a> Meters<'a> {
    pub fn of(run: &'a Run) -> Meters<'a> {
        let together = &run.accounts.together;
        let gpu_period = run.cost.period_of(GPU_PROBE);
        let process_period = run.cost.period_of(PROCESS_PROBE);
        let thinned_to = run.thinned_to;
        if run.shows_own_processes() {
            return Meters {
                gpu_memory: vec![&together.gpu_memory],
                rss: vec![&together.rss],
                loads: vec![&together.gpu_load],
                watts: vec![&together.watts],
                gpu_period,
                process_period,
                thinned_to,
            };
        }
        let of_gpus = |metric: Metric| {
            let is_wanted = |series: &&Series| {
                series.panel == metric as usize
                    && series.variant.is_empty()
                    && run.shows_series(series)
            };
            run.series.iter().filter(is_wanted).collect()
        };
        Meters {
            gpu_memory: of_gpus(Metric::GpuMemory),
            rss: Vec::new(),
            loads: of_gpus(Metric::GpuLoad),
            watts: of_gpus(Metric::GpuPower),
            gpu_period,
            process_period,
            thinned_to,
        }
    }

    pub fn measure(&self, time: Interval) -> Cost {
        if self
            .thinned_to
            .is_some_and(|bucket| time.length() < MIN_BUCKETS * bucket)
        {
            return Cost::default();
        }
        let peak = |series: &[&Series], period: Ticks| {
            // Until the first reading inside a region, a level is still that of the time before it.
            let read_inside = Interval {
                start: (time.start + period).min(time.end - 1).max(time.start),
                ..time
            };
            // Thinning moves peaks, so those of several series may meet where they never did.
            let is_reliable = self.thinned_to.is_none() || series.len() == 1;
            let peak = sum_over(series, read_inside).peak.filter(|_| is_reliable)?;
            Some(Bytes(peak as u64))
        };
        let load = sum_over(&self.loads, time);
        let watts = sum_over(&self.watts, time);
        Cost {
            peak_gpu_memory: peak(&self.gpu_memory, self.gpu_period),
            peak_rss: peak(&self.rss, self.process_period),
            load_integral: load.integral,
            load_seconds: load.known_seconds,
            joules: watts.peak.map(|_| watts.integral),
        }
    }
}

#[derive(Default)]
struct Sum {
    integral: f64,
    /// Each series counts for itself.
    known_seconds: f64,
    peak: Option<f64>,
}

fn sum_over(series: &[&Series], time: Interval) -> Sum {
    let mut sum = Sum::default();
    // For each series, the position of its first point after `at`.
    let first_later = |series: &&Series| {
        series
            .points
            .partition_point(|point| point.at <= time.start)
    };
    let mut later = Vec::from_iter(series.iter().map(first_later));
    let mut at = time.start;
    while at < time.end {
        let mut next: Ticks = time.end;
        let mut value = 0.0;
        let mut known = 0.0;
        for (series, later) in series.iter().zip(&mut later) {
            while series
                .points
                .get(*later)
                .is_some_and(|point| point.at <= at)
            {
                *later += 1;
            }
            next = series
                .points
                .get(*later)
                .map_or(next, |point| next.min(point.at));
            if let Some(point) = series.points[..*later]
                .last()
                .filter(|point| !point.value.is_nan())
            {
                value += point.value;
                known += 1.0;
            }
        }
        if known > 0.0 {
            sum.integral += value * seconds(next - at);
            sum.known_seconds += known * seconds(next - at);
            sum.peak = Some(sum.peak.map_or(value, |peak| peak.max(value)));
        }
        at = next;
    }
    sum
}
