//! What is measured. Each metric is one panel of the page.

use crate::units::{Bytes, SECONDS_PER_HOUR};

/// What a figure is measured in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Percent,
    /// 100 is one core.
    CorePercent,
    Bytes,
    BytesPerSecond,
    Watts,
    Megahertz,
    Celsius,
    Rpm,
    Requests,
    TokensPerSecond,
    /// 1 while a condition holds, and 0 otherwise.
    Switch,
    Number,
}

impl Unit {
    pub fn name(self) -> &'static str {
        match self {
            Unit::Percent => "%",
            Unit::CorePercent => "% of a core",
            Unit::Bytes => "B",
            Unit::BytesPerSecond => "B/s",
            Unit::Watts => "W",
            Unit::Megahertz => "MHz",
            Unit::Celsius => "C",
            Unit::Rpm => "rpm",
            Unit::Requests => "requests",
            Unit::TokensPerSecond => "tokens/s",
            Unit::Switch => "on",
            Unit::Number => "",
        }
    }

    /// How many steps one unit is divided into in a recording: 10 keeps one decimal.
    pub fn steps(self) -> f64 {
        match self {
            Unit::Bytes | Unit::BytesPerSecond | Unit::Megahertz | Unit::Rpm | Unit::Switch => 1.0,
            Unit::Requests | Unit::Number => 100.0,
            _ => 10.0,
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Unit::Bytes => Bytes(value as u64).to_string(),
            Unit::BytesPerSecond => format!("{}/s", Bytes(value as u64)),
            Unit::Percent | Unit::CorePercent => format!("{value:.0}%"),
            Unit::Switch => format!("{:.0}%", value * 100.0),
            Unit::Requests | Unit::Number => format!("{value:.2}"),
            _ => format!("{value:.0} {}", self.name()),
        }
    }

    /// `None` unless the sum over time means something, as it does for watts.
    pub fn total(self) -> Option<TotalUnit> {
        let total = |name, factor| Some(TotalUnit { name, factor });
        match self {
            Unit::BytesPerSecond => total("B", 1.0),
            Unit::CorePercent => total("s", 0.01),
            Unit::Watts => total("Wh", 1.0 / SECONDS_PER_HOUR as f64),
            Unit::TokensPerSecond => total("tokens", 1.0),
            Unit::Switch => total("s", 1.0),
            _ => None,
        }
    }
}

/// The unit of a sum over time.
#[derive(Clone, Copy)]
pub struct TotalUnit {
    pub name: &'static str,
    /// Turns a value times seconds into this unit.
    pub factor: f64,
}

/// Which stretch of time a recorded value describes.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// It is valid from its own sample until the next.
    Level,
    /// It is the mean since the sample before.
    Mean,
}

struct MetricRow {
    key: &'static str,
    title: &'static str,
    unit: Unit,
    timing: Timing,
}

macro_rules! metrics {
    ($($variant:ident $key:literal $title:literal $unit:ident $timing:ident;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Metric { $($variant),* }

        impl Metric {
            /// In the order of the panels.
            pub const ALL: &[Metric] = &[$(Metric::$variant),*];

            const TABLE: &[MetricRow] = &[$(MetricRow {
                key: $key,
                title: $title,
                unit: Unit::$unit,
                timing: Timing::$timing,
            }),*];
        }
    };
}

metrics! {
    GpuLoad "gpu-load" "GPU load" Percent Level;
    GpuMemory "gpu-memory" "GPU memory" Bytes Level;
    ProcessGpu "process-gpu" "GPU load by process" Percent Mean;
    ProcessGpuMemory "process-gpu-memory" "GPU memory by process" Bytes Level;
    SmActive "sm-active" "SMs active" Percent Mean;
    Warps "warps" "Warps active a cycle" Number Mean;
    Dram "dram" "GPU memory throughput" Percent Mean;
    Pcie "pcie" "PCIe traffic" BytesPerSecond Mean;
    Nvlink "nvlink" "NVLink traffic" BytesPerSecond Mean;
    ProcessCpu "process-cpu" "CPU by process" CorePercent Mean;
    ProcessCpuWait "process-cpu-wait" "Wait for a CPU by process" CorePercent Mean;
    ProcessRss "process-rss" "Resident memory by process" Bytes Level;
    GpuPower "gpu-power" "GPU power" Watts Level;
    GpuClock "gpu-clock" "GPU clocks" Megahertz Level;
    GpuTemperature "gpu-temperature" "GPU temperature" Celsius Level;
    GpuFan "gpu-fan" "GPU fan speed" Rpm Level;
    GpuFanDuty "gpu-fan-duty" "GPU fan duty" Percent Level;
    GpuThrottle "gpu-throttle" "GPU throttling" Switch Level;
    GpuAsleep "gpu-asleep" "GPU asleep" Switch Level;
    ServerRequests "server-requests" "Model server requests" Requests Level;
    ServerTokens "server-tokens" "Model server tokens" TokensPerSecond Level;
    ServerCache "server-cache" "Model server KV cache" Percent Level;
    HostCpu "host-cpu" "Host CPU" Percent Mean;
    HostMemory "host-memory" "Host memory" Bytes Level;
    Disk "disk" "Disk throughput" BytesPerSecond Mean;
    DiskQueue "disk-queue" "Disk queue" Requests Mean;
    ProcessIo "process-io" "System call I/O by process" BytesPerSecond Mean;
    ProcessStorage "process-storage" "Storage I/O by process" BytesPerSecond Mean;
    Progress "progress" "Verdict" Switch Level;
    HolderStuck "holder-stuck" "Holders of a GPU that are stuck" Switch Level;
    HolderMemory "holder-memory" "Memory of a GPU by holder" Bytes Level;
    HolderLoad "holder-load" "Load of a GPU by holder" Percent Level;
}

impl Metric {
    fn row(self) -> &'static MetricRow {
        &Self::TABLE[self as usize]
    }

    pub fn key(self) -> &'static str {
        self.row().key
    }

    pub fn unit(self) -> Unit {
        self.row().unit
    }

    pub fn timing(self) -> Timing {
        self.row().timing
    }

    /// Whether it is recorded only for the accounts of who used what, and has no panel on the page.
    pub fn is_hidden(self) -> bool {
        matches!(
            self,
            Metric::HolderMemory | Metric::HolderLoad | Metric::HolderStuck
        )
    }

    pub fn named(key: &str) -> Option<Metric> {
        Self::ALL.iter().copied().find(|metric| metric.key() == key)
    }

    pub fn panel(self) -> Panel {
        let row = self.row();
        Panel {
            key: row.key.into(),
            title: row.title.into(),
            unit: row.unit,
            timing: row.timing,
        }
    }
}

/// Describes a [`Metric`], or a metric of an imported run that has no such variant.
#[derive(Clone)]
pub struct Panel {
    pub key: String,
    pub title: String,
    pub unit: Unit,
    pub timing: Timing,
}
