//! What `doctor` prints: each finding with its evidence and its next step.

use super::boxes::status::marked;
use super::json::preamble;
use super::line::{Line, Style, hang, wrap};
use super::theme::Theme;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Finding, Severity};
use crate::snapshot::gpu::Gpu;
use crate::snapshot::verdict::PluginState;
use crate::wire::json_writer::{Spacing, With, Writer, document, each};

/// The room that is set aside for a device's label, such as `GPU 12`, and the space after it.
const LABEL_WIDTH: usize = 10;

pub fn text(snapshot: &Snapshot, theme: Theme) -> String {
    let room = theme.layout_width();
    let mut lines = Vec::new();
    for gpu in snapshot.accelerators() {
        lines.extend(device_lines(gpu, room));
    }
    // An empty line follows the list of devices, and sets each warning apart.
    let mut needs_empty_line = !lines.is_empty();
    for finding in &snapshot.findings {
        let is_warning = finding.severity >= Severity::Warning;
        if needs_empty_line || (is_warning && !lines.is_empty()) {
            lines.push(Line::default());
        }
        let with_code = Finding {
            message: finding.message_with_code(),
            ..finding.clone()
        };
        lines.extend(explained(&with_code, room));
        needs_empty_line = is_warning;
    }
    theme.paint(lines)
}

fn device_lines(gpu: &Gpu, room: usize) -> Vec<Line> {
    let state = if gpu.asleep { ", asleep" } else { "" };
    let driver = gpu.driver.as_deref().unwrap_or("no driver");
    let about = format!(
        "{} at {}, {driver}{state}: {}",
        gpu.name,
        gpu.address,
        gpu.health.name()
    );
    let label = Line::of(gpu.label() + "  ", Style::Bold);
    hang(label, wrap(&about, Style::Plain, room - LABEL_WIDTH))
}

/// A finding with its evidence and its next step.
pub fn explained(finding: &Finding, room: usize) -> Vec<Line> {
    let mut lines = marked(finding.severity, &finding.message, room);
    for (position, evidence) in finding.evidence.iter().enumerate() {
        let label = if position == 0 {
            "  Evidence: "
        } else {
            "            "
        };
        lines.extend(labelled(label, evidence, Style::Dim, room));
    }
    if let Some(step) = &finding.next_step {
        let style = if finding.severity >= Severity::Warning {
            Style::Plain
        } else {
            Style::Dim
        };
        lines.extend(labelled("  Next:     ", step, style, room));
    }
    lines
}

fn labelled(label: &str, text: &str, style: Style, room: usize) -> Vec<Line> {
    hang(Line::dim(label), wrap(text, style, room - label.len()))
}

pub fn json(snapshot: &Snapshot) -> String {
    let state = PluginState::of(snapshot.worst_severity());
    let fill = |out: &mut Writer| {
        preamble(out);
        out.fields(&[
            ("timestamp", &snapshot.time),
            ("hostname", &snapshot.host.hostname),
            ("kernel", &snapshot.host.kernel),
            ("status", &state.name().to_ascii_lowercase()),
            ("devices", &each(snapshot.gpus.iter(), write_device)),
            ("findings", &snapshot.findings),
            ("not_checked", &snapshot.checked.gaps),
        ]);
    };
    document(
        &With(|out: &mut Writer| out.object_with(fill)),
        Spacing::Indented,
    ) + "\n"
}

fn write_device(out: &mut Writer, gpu: &Gpu) {
    out.object(&[
        ("index", &gpu.index.0),
        ("address", &gpu.address),
        ("name", &gpu.name),
        ("driver", &gpu.driver),
        ("health", &gpu.health.name()),
    ]);
}
