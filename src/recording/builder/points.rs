//! Keeps the points of a run within a budget, by thinning them.

use crate::recording::run::Run;
use crate::recording::{Series, Ticks};
use crate::snapshot::panel::Metric;

/// A run with more points is thinned. Each takes 16 bytes, and a browser still opens a page of
/// this many at once.
const MAX_POINTS: usize = 3_200_000;
/// Once detail is lost anyway, a smaller page matters more.
const MAX_THINNED_POINTS: usize = 2_000_000;
/// Thinning goes well below the limit, so that it is not needed again soon.
const POINTS_AFTER_THINNING: usize = MAX_THINNED_POINTS * 2 / 3;
const NARROWEST_BUCKET: Ticks = 400;
/// With fewer buckets than a screen has pixels, the thinning would be visible.
const MIN_BUCKETS: Ticks = 500;

/// Which series keep their points. Totals are exact either way.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KeptPoints {
    /// For the page.
    #[default]
    All,
    /// Only those by which a region between two marks is measured.
    ForRegions,
    None,
}

/// Counts the points of a run.
#[derive(Default)]
pub struct PointBudget {
    kept: KeptPoints,
    /// How many points the run has.
    pub count: usize,
    /// Added to the limit if the last thinning missed its aim. Without it, such a run would be
    /// thinned again for every new point.
    extra_allowed: usize,
}

impl PointBudget {
    pub fn keeping(kept: KeptPoints) -> PointBudget {
        PointBudget {
            kept,
            ..PointBudget::default()
        }
    }

    pub fn keeps(&self, series: &Series) -> bool {
        match self.kept {
            KeptPoints::All => !series.is_hidden(),
            KeptPoints::ForRegions => {
                let meters = [Metric::GpuMemory, Metric::GpuLoad, Metric::GpuPower];
                series.variant.is_empty()
                    && series
                        .metric()
                        .is_some_and(|metric| meters.contains(&metric))
            }
            KeptPoints::None => false,
        }
    }

    /// Thins the run if it has too many points.
    pub fn enforce(&mut self, run: &mut Run) {
        let limit = if run.thinned_to.is_some() {
            MAX_THINNED_POINTS
        } else {
            MAX_POINTS
        };
        if self.count > limit + self.extra_allowed {
            self.thin(run, POINTS_AFTER_THINNING);
        }
    }

    /// Thins the latest points as much as the earlier ones.
    pub fn even_out(&mut self, run: &mut Run) {
        if run.thinned_to.is_some() {
            self.thin(run, usize::MAX);
        }
    }

    fn thin(&mut self, run: &mut Run, aim: usize) {
        let widest_bucket = run.span().length() / MIN_BUCKETS;
        let mut bucket = run.thinned_to.unwrap_or(NARROWEST_BUCKET);
        loop {
            self.count = 0;
            for series in run.series.iter_mut().chain(run.accounts.together.each()) {
                series.thin(bucket);
                self.count += series.points.len();
            }
            if self.count <= aim || bucket > widest_bucket {
                break;
            }
            bucket *= 2;
        }
        self.extra_allowed = self.count.saturating_sub(aim) * 2;
        run.thinned_to = Some(bucket);
        run.generation += 1;
    }
}
