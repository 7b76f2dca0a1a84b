//! What the writer is told about a series.

use crate::recording::owner_names::OwnerNames;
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
