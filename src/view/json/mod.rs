//! The JSON document (docs/json.md).
//!
//! Users depend on its keys. Add new ones, but never rename or remove one.

mod process;
mod server;

use crate::snapshot::Snapshot;
use crate::snapshot::event::Event;
use crate::snapshot::figure::{FigureValue, Labelled};
use crate::snapshot::figures::FIGURES;
use crate::snapshot::finding::Topic;
use crate::snapshot::gpu::{Gpu, GpuIndex, Means, Trends, WINDOWS};
use crate::snapshot::groups::{self, Group, Grouping};
use crate::snapshot::process::Part;
use crate::time::Timestamp;
use crate::wire::finding_json::event_fields;
use crate::wire::json_writer::{Spacing, ToJson, With, Writer, document, each};
use std::path::Path;

const SCHEMA: u32 = 1;

/// The keys that every document starts with.
pub fn preamble(out: &mut Writer) {
    out.fields(&[
        ("program", &"gpuwho"),
        ("version", &env!("CARGO_PKG_VERSION")),
        ("schema", &SCHEMA),
    ]);
}

pub fn render(snapshot: &Snapshot, by: Option<Grouping>, spacing: Spacing) -> String {
    let object = With(|out: &mut Writer| out.object_with(|out| write_fields(out, snapshot, by)));
    document(&object, spacing) + "\n"
}

/// What the command of `--on-event` reads, as one line. `skipped` events did not reach it.
pub fn render_event(
    snapshot: &Snapshot,
    event: &Event,
    time: Timestamp,
    recording: &Path,
    skipped: usize,
) -> String {
    let fill = |out: &mut Writer| {
        preamble(out);
        out.fields(&[
            ("hostname", &snapshot.host.hostname),
            ("recording", &crate::text::path(recording)),
            ("timestamp", &time),
            ("at", &event.seconds),
        ]);
        event_fields(out, event);
        out.field("skipped", &skipped);
    };
    document(
        &With(|out: &mut Writer| out.object_with(fill)),
        Spacing::OneLine,
    ) + "\n"
}

fn write_fields(out: &mut Writer, snapshot: &Snapshot, by: Option<Grouping>) {
    let processes = each(snapshot.processes.iter(), |out, process| {
        process::write(out, snapshot, process)
    });
    let about_figures = snapshot
        .findings
        .iter()
        .filter(|finding| finding.code.topic() == Topic::Figures);
    let warnings = each(about_figures, |out, finding| finding.message.write(out));
    let gpus_with_history = snapshot
        .gpus
        .iter()
        .filter(|gpu| !gpu.trends.recent.is_empty());
    let averages = members(gpus_with_history.map(|gpu| (&gpu.address, averages(&gpu.trends))));

    preamble(out);
    out.fields(&[
        ("timestamp", &snapshot.time),
        ("hostname", &snapshot.host.hostname),
        ("kernel", &snapshot.host.kernel),
        ("root", &snapshot.host.superuser),
        ("devices", &each(snapshot.gpus.iter(), write)),
        ("processes", &processes),
        ("findings", &snapshot.findings),
        ("warnings", &warnings),
        ("averages", &averages),
        ("averaged_seconds", &snapshot.averaged_seconds),
    ]);
    server::write_fields(out, snapshot);
    if let Some(kind) = by {
        let groups = groups::groups(snapshot, kind);
        let entries = each(groups.iter(), |out, group| {
            write_group(out, snapshot, kind, group)
        });
        out.field("groups", &entries);
    }
}

fn address(snapshot: &Snapshot, index: Option<GpuIndex>) -> Option<&str> {
    snapshot.gpu(index).map(|gpu| gpu.address.as_str())
}

/// An object with one member for each pair.
fn members<K: AsRef<str>, V: ToJson>(pairs: impl Iterator<Item = (K, V)> + Clone) -> impl ToJson {
    With(move |out: &mut Writer| {
        out.object_with(|out| {
            for (key, value) in pairs.clone() {
                out.field(key.as_ref(), &value);
            }
        })
    })
}

fn averages(trends: &Trends) -> impl ToJson {
    let by_figure = trends.averages.iter();
    members(by_figure.map(|(key, &means)| (key, means_by_window(means))))
}

/// A window without readings is left out.
fn means_by_window(means: Means) -> impl ToJson {
    let windows = WINDOWS.iter().zip(means);
    members(windows.filter_map(|(window, mean)| Some((window.name, mean?))))
}

fn write_group(out: &mut Writer, snapshot: &Snapshot, kind: Grouping, group: &Group<'_>) {
    let indexes = group.gpus().into_iter();
    let addresses = Vec::from_iter(indexes.map(|index| address(snapshot, Some(index))));
    let pids = Vec::from_iter(group.identities().map(|identity| identity.pid));
    out.object(&[
        ("by", &kind.name()),
        ("name", &group.owner),
        ("gpus", &addresses),
        ("pids", &pids),
        ("in_vram", &group.sum(Part::vram)),
        ("in_system_memory", &group.sum(Part::in_system_memory)),
        ("evicted", &group.sum(Part::evicted)),
        ("rss", &group.rss()),
        ("gpu_percent", &group.gpu_percent()),
        ("cpu_percent", &group.cpu_percent()),
    ]);
}

/// An entry of `devices`.
pub fn write(out: &mut Writer, gpu: &Gpu) {
    out.object_with(|out| {
        for figure in FIGURES {
            if let Some(key) = figure.json_key {
                out.field(key, &(figure.get)(gpu));
            }
        }
    });
}

impl ToJson for FigureValue {
    fn write(&self, out: &mut Writer) {
        match self {
            FigureValue::Unknown => None::<bool>.write(out),
            FigureValue::Flag(flag) => flag.write(out),
            FigureValue::Whole(number) => number.write(out),
            FigureValue::Real(number) => number.write(out),
            FigureValue::Text(text) => text.write(out),
            FigureValue::List(items) => items.write(out),
            FigureValue::Record(fields) => out.object_with(|out| {
                for (key, value) in fields {
                    out.field(key, value);
                }
            }),
            // Labels can repeat, so they cannot be an object's keys.
            FigureValue::Labelled(numbers) => each(numbers.iter(), write_pair).write(out),
        }
    }
}

fn write_pair(out: &mut Writer, item: &Labelled) {
    out.array(&[&item.label, &item.number]);
}
