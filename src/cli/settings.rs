//! What the user asked for.

use super::Command;
use crate::model::selection::Selection;
use crate::report::page;
use crate::snapshot::gpu::NvidiaChoice;
use crate::snapshot::groups::Grouping;
use crate::snapshot::verdict::Thresholds;
use crate::time::Moment;
use crate::units::Bytes;
use crate::view::columns::ListColumn;
use crate::view::prometheus::MetricDetail;
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

/// The kind of output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Prometheus,
    Csv,
    Perfetto,
}

/// When to use colour.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Color {
    #[default]
    Auto,
    Always,
    Never,
}

/// The command, and the value of every flag.
#[derive(Default)]
pub struct Settings {
    pub command: Command,
    pub operands: Vec<OsString>,
    pub help: bool,
    pub version: bool,

    pub root: Option<PathBuf>,
    pub is_demo: bool,
    pub probe: Option<bool>,
    pub nvidia: NvidiaChoice,
    pub timeout: Option<Duration>,
    pub sample: Option<Duration>,
    pub refresh: Option<Duration>,
    pub count: Option<u64>,
    pub selection: Selection,

    pub format: Format,
    pub(super) has_two_formats: bool,
    pub by: Option<Grouping>,
    pub sort: Option<ListColumn>,
    pub all: bool,
    pub command_lines: bool,
    pub ascii: bool,
    pub color: Color,
    pub width: Option<usize>,

    pub columns: Vec<ListColumn>,
    pub no_header: bool,
    pub bytes: bool,
    pub holders: bool,
    pub in_use: bool,
    pub idle: bool,
    pub wanted_gpus: Option<usize>,
    /// How long to wait for GPUs. `Duration::MAX` stands for no limit.
    pub wait: Option<Duration>,
    pub thresholds: Thresholds,
    pub log: Option<PathBuf>,
    pub since: Option<Moment>,
    pub output: Option<PathBuf>,
    pub force: bool,
    pub host: Option<IpAddr>,
    pub port: Option<u16>,
    pub is_public: bool,
    pub metric_detail: MetricDetail,
    pub hz: Option<f64>,
    pub duration: Option<Duration>,
    pub max_size: Option<Bytes>,
    pub on_event: Option<OsString>,
    pub kill_stuck: Option<Duration>,
    pub begins: bool,
    pub ends: bool,
    pub until: Option<Moment>,
    pub machine: Option<String>,
    pub page: page::Options,
}

pub const DEFAULT_REFRESH: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_SAMPLE: Duration = Duration::from_millis(500);

impl Settings {
    /// The time between two readings, if `--sample` or a column that is a rate calls for them.
    pub fn rates_over(&self) -> Option<Duration> {
        let mut named = self.columns.iter().chain(&self.sort);
        let needs_rates = named.any(|column| column.is_rate());
        self.sample.or(needs_rates.then_some(DEFAULT_SAMPLE))
    }

    /// Whether `gpus` is asked for GPUs that could take a job, and not for all.
    pub fn seeks_gpus(&self) -> bool {
        self.idle || self.thresholds.min_free.is_some()
    }

    /// `None` unless a live view is wanted.
    pub fn interval(&self) -> Option<Duration> {
        self.refresh.or(self.count.map(|_| DEFAULT_REFRESH))
    }

    pub(super) fn choose_format(&mut self, format: Format) -> Result<(), String> {
        if self.format != Format::Text && self.format != format {
            self.has_two_formats = true;
        }
        self.format = format;
        Ok(())
    }

    /// For `report`, a file whose name ends in `.csv` asks for that format.
    pub(super) fn choose_format_by_name(&mut self) {
        let ending = self.output.as_deref().and_then(|path| path.extension());
        if self.command == Command::Report
            && ending.is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
        {
            let _ = self.choose_format(Format::Csv);
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}
