//! Which panel each of the profiler's metrics belongs to.

use super::schema;
use crate::recording::run::Run;
use crate::snapshot::panel::{Metric, Panel, Timing, Unit};
use crate::wire::protobuf::ProtoMessage;
use std::collections::BTreeMap;

/// A metric of the profiler that gpuwho has a panel for.
struct KnownMetric {
    /// How its name begins.
    prefix: &'static str,
    metric: Metric,
    variant: &'static str,
}

const fn known(prefix: &'static str, metric: Metric, variant: &'static str) -> KnownMetric {
    KnownMetric {
        prefix,
        metric,
        variant,
    }
}

const KNOWN: &[KnownMetric] = &[
    known("cpu__cycles_busy.", Metric::HostCpu, "busy"),
    known("cpu__cycles_user.", Metric::HostCpu, "user"),
    known("cpu__cycles_kernel.", Metric::HostCpu, "kernel"),
    known("cpu__cycles_iowait.", Metric::HostCpu, "iowait"),
    known("mem__used_bytes", Metric::HostMemory, "used"),
    known("mem__available_bytes", Metric::HostMemory, "available"),
    known("mem__buffers_bytes", Metric::HostMemory, "buffers"),
    known("mem__cached_bytes", Metric::HostMemory, "cached"),
    known("proc__cycles_active.", Metric::ProcessCpu, ""),
    known("proc__rss_bytes", Metric::ProcessRss, ""),
    known("proc__shared_bytes", Metric::ProcessRss, "shared"),
    known("proc__io_rchar.", Metric::ProcessIo, "read"),
    known("proc__io_wchar.", Metric::ProcessIo, "write"),
    known("proc__io_read_bytes.", Metric::ProcessStorage, "read"),
    known("proc__io_write_bytes.", Metric::ProcessStorage, "write"),
    known(
        "proc__io_cancelled_write_bytes.",
        Metric::ProcessStorage,
        "cancelled",
    ),
    known("disk__read_bytes.", Metric::Disk, "read"),
    known("disk__write_bytes.", Metric::Disk, "write"),
    known("disk__read_inflight", Metric::DiskQueue, "read"),
    known("disk__write_inflight", Metric::DiskQueue, "write"),
];

/// Families of CUPTI counters, by how their names begin. A member joins the family's panel if it
/// has the panel's unit.
const FAMILIES: &[(&str, Metric)] = &[
    ("sm__cycles_active", Metric::SmActive),
    ("sm__warps_active", Metric::Warps),
    ("dram__", Metric::Dram),
    ("pcie__", Metric::Pcie),
    ("nvl", Metric::Nvlink),
];

pub const MEMORY_CAPACITY: &str = "mem__capacity_bytes";
const MEGAHERTZ_PER_HERTZ: f64 = 1e-6;

/// One column of a frame's samples.
pub struct SampleColumn {
    pub panel: usize,
    pub variant: String,
    /// Converts a value to the panel's unit.
    pub factor: f64,
    pub ceiling: Option<f64>,
}

/// What the manifest says about a metric.
#[derive(Clone, Copy, Default)]
struct Description {
    /// One of [`schema::unit`].
    unit: u64,
    /// Only if it is a constant.
    ceiling: Option<f64>,
}

/// The metrics that the manifest describes.
pub struct Catalog {
    by_name: BTreeMap<String, Description>,
}

impl Catalog {
    pub fn new(catalog: ProtoMessage<'_>) -> Catalog {
        let mut by_name = BTreeMap::new();
        for metric in catalog.list(schema::catalog::METRICS) {
            let description = Description {
                unit: metric.unsigned(schema::metric::UNIT),
                ceiling: metric.doubles(schema::metric::CONSTANT_PEAK).last(),
            };
            by_name.insert(metric.name(schema::metric::NAME), description);
        }
        Catalog { by_name }
    }

    /// Returns `None` if the metric does not become a series.
    pub fn column(&self, name: &str, run: &mut Run) -> Option<SampleColumn> {
        let description = self.by_name.get(name).copied().unwrap_or_default();
        let unit = match description.unit {
            schema::unit::UNSPECIFIED => unit_from_name(name),
            schema::unit::BYTES => Unit::Bytes,
            schema::unit::BYTES_PER_SECOND => Unit::BytesPerSecond,
            schema::unit::PERCENT => Unit::Percent,
            schema::unit::CORE_PERCENT => Unit::CorePercent,
            schema::unit::HERTZ => Unit::Megahertz,
            schema::unit::REQUESTS => Unit::Requests,
            _ => Unit::Number,
        };
        let factor = match unit {
            Unit::Megahertz => MEGAHERTZ_PER_HERTZ,
            _ => 1.0,
        };
        let ceiling = match description.ceiling {
            Some(ceiling) => Some(ceiling * factor),
            None if unit == Unit::Percent => Some(100.0),
            None => None,
        };
        let Placement { panel, variant } = place(name, unit, run)?;
        Some(SampleColumn {
            panel,
            variant,
            factor,
            ceiling,
        })
    }
}

/// CUPTI's counters are not in the catalog, but their names tell their units.
fn unit_from_name(name: &str) -> Unit {
    let is_rate = name.ends_with(".per_second");
    if name.contains("pct") {
        Unit::Percent
    } else if name.contains("bytes") && is_rate {
        Unit::BytesPerSecond
    } else if name.contains("bytes") {
        Unit::Bytes
    } else if name.contains("cycles") && is_rate {
        Unit::Megahertz
    } else {
        Unit::Number
    }
}

/// The parts of a name such as `pcie__read_bytes.sum.per_second`. The last two may be empty.
struct MetricName<'a> {
    counter: &'a str,
    rollup: &'a str,
    submetric: &'a str,
}

impl MetricName<'_> {
    fn split(name: &str) -> MetricName<'_> {
        let (counter, rest) = name.split_once('.').unwrap_or((name, ""));
        let (rollup, submetric) = rest.split_once('.').unwrap_or((rest, ""));
        MetricName {
            counter,
            rollup,
            submetric,
        }
    }

    /// What tells it apart from the rest of its family, such as `read bytes`.
    fn variant_in_family(&self, prefix: &str) -> String {
        let member = self.counter[prefix.len()..]
            .replace("__", " ")
            .replace('_', " ");
        let rollup = if self.rollup == "sum" {
            ""
        } else {
            self.rollup
        };
        format!("{member} {rollup}").trim().into()
    }

    /// All rollups of a counter share one panel.
    fn own_panel(&self, unit: Unit) -> Panel {
        let key = if self.submetric.is_empty() {
            self.counter.into()
        } else {
            format!("{}.{}", self.counter, self.submetric)
        };
        let timing = if self.rollup.is_empty() {
            Timing::Level
        } else {
            Timing::Mean
        };
        Panel {
            title: key.clone(),
            key,
            unit,
            timing,
        }
    }
}

struct Placement {
    panel: usize,
    variant: String,
}

/// A metric that is neither known nor in a family gets a panel of its own.
fn place(name: &str, unit: Unit, run: &mut Run) -> Option<Placement> {
    if name == MEMORY_CAPACITY {
        return None;
    }
    if let Some(known) = KNOWN.iter().find(|known| name.starts_with(known.prefix)) {
        return Some(Placement {
            panel: known.metric as usize,
            variant: known.variant.into(),
        });
    }
    let parts = MetricName::split(name);
    for &(prefix, metric) in FAMILIES {
        if name.starts_with(prefix) && metric.unit() == unit {
            return Some(Placement {
                panel: metric as usize,
                variant: parts.variant_in_family(prefix),
            });
        }
    }
    Some(Placement {
        panel: run.find_or_add_panel(parts.own_panel(unit))?,
        variant: parts.rollup.into(),
    })
}
