//! What the writer is told about a series, and the sample line that gets its values.

use super::pace::Probe;
use crate::recording::Ticks;
use crate::recording::record::OwnerNames;
use crate::snapshot::owner::Owner;
use crate::snapshot::panel::Metric;
use crate::units::ProcessId;
use crate::wire::json_writer::Writer;

/// What a series is.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub metric: Metric,
    pub process: Option<ProcessId>,
    /// The address of the GPU that it belongs to.
    pub gpu: Option<&'a str>,
    pub label: &'a str,
    pub variant: &'a str,
    pub ceiling: Option<f64>,
    /// It is left out for as long as it has always been zero.
    pub is_sparse: bool,
    /// Whose it is, if it is a holder's memory.
    pub owner: Option<&'a Owner>,
    pub rank: Option<u32>,
}

impl<'a> Key<'a> {
    pub fn new(metric: Metric, label: &'a str, variant: &'a str) -> Key<'a> {
        Key {
            metric,
            process: None,
            gpu: None,
            label,
            variant,
            ceiling: None,
            is_sparse: false,
            owner: None,
            rank: None,
        }
    }

    pub fn up_to(self, ceiling: Option<f64>) -> Key<'a> {
        Key { ceiling, ..self }
    }

    pub fn sparse(self) -> Key<'a> {
        Key {
            is_sparse: true,
            ..self
        }
    }

    /// Writes its part of a `series` line.
    pub(super) fn write_fields(&self, out: &mut Writer) {
        out.field("metric", &self.metric.key());
        if let Some(process) = self.process {
            out.fields(&[("pid", &process.pid), ("born", &process.born)]);
        }
        let texts = [
            ("gpu", self.gpu.unwrap_or_default()),
            ("label", self.label),
            ("variant", self.variant),
        ];
        for (name, text) in texts {
            if !text.is_empty() {
                out.field(name, &text);
            }
        }
        if let Some(ceiling) = self.ceiling {
            out.field("ceiling", &ceiling);
        }
        if let Some(owner) = self.owner {
            OwnerNames::of(owner).write_fields(out);
            out.field("owner", &owner.summary());
        }
        if let Some(rank) = self.rank {
            out.field("rank", &rank);
        }
    }
}

/// The sample line that is being built.
pub struct PendingSample {
    pub probe: Probe,
    pub at: Ticks,
    /// The time since the probe's last sample; 0 if it has none to go on from.
    pub length: Ticks,
    /// `,id,value` for each series that has changed.
    values: String,
}

impl PendingSample {
    pub fn new() -> PendingSample {
        PendingSample {
            probe: Probe::Host,
            at: 0,
            length: 0,
            values: String::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Adds the value `steps / steps_per_unit`, whose divisor is a power of ten.
    pub fn add_value(&mut self, series_id: u32, steps: i64, steps_per_unit: i64) {
        let mut digits = itoa::Buffer::new();
        self.values.extend([",", digits.format(series_id), ","]);
        self.values.push_str(digits.format(steps / steps_per_unit));
        let fraction = steps % steps_per_unit;
        if fraction > 0 {
            // The leading 1 is cut off again. It keeps the zeros that follow the decimal point.
            let padded = digits.format(steps_per_unit + fraction);
            self.values.extend([".", &padded[1..]]);
        }
    }

    pub fn add_gap(&mut self, series_id: u32) {
        let mut digits = itoa::Buffer::new();
        self.values.extend([",", digits.format(series_id), ",null"]);
    }

    /// Appends the line to `text`, and empties the sample.
    pub fn move_to(&mut self, text: &mut String) {
        let mut digits = itoa::Buffer::new();
        text.extend(["[", digits.format(self.at), ","]);
        text.extend([digits.format(self.length), &self.values, "]\n"]);
        self.values.clear();
    }
}
