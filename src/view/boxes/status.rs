//! The findings.

use super::frame::Section;
use super::has_many_gpus;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Finding, Severity};
use crate::view::line::{Line, Style, hang, wrap};
use crate::view::theme::{severity_style, severity_symbol};

/// If more remarks than this have the same code, the first is shown and the rest are counted.
/// Warnings are always shown in full.
const MAX_ALIKE: usize = 2;
const ENOUGH_LINES: usize = 2;
const NOTHING: &str = "Nothing to report.";

/// A message after the symbol of its severity.
pub fn marked(severity: Severity, message: &str, room: usize) -> Vec<Line> {
    let style = severity_style(severity);
    let label = Line::of(format!("{} ", severity_symbol(severity)), style);
    let text_style = if severity >= Severity::Warning {
        style
    } else {
        Style::Plain
    };
    let lines = wrap(message, text_style, room - label.width());
    hang(label, lines)
}

pub(super) fn section(snapshot: &Snapshot, room: usize) -> Section {
    let hides_good_news = has_many_gpus(snapshot);
    let mut items = Vec::new();
    let mut counted_codes = Vec::new();
    for finding in &snapshot.findings {
        let is_hidden = finding.severity == Severity::Ok && hides_good_news;
        if is_hidden || counted_codes.contains(&finding.code) {
            continue;
        }
        let mut message = finding.message.clone();
        if finding.severity == Severity::Info {
            let alike = count_alike(snapshot, finding);
            if alike > MAX_ALIKE {
                message += &format!(" ({} more like this.)", alike - 1);
                counted_codes.push(finding.code);
            }
        }
        items.push(marked(finding.severity, &message, room));
    }
    if items.is_empty() {
        items.push(marked(Severity::Ok, NOTHING, room));
    }
    let findings = snapshot.findings.iter();
    let warnings = findings.filter(|finding| finding.severity >= Severity::Warning);
    Section {
        items,
        // The end of a warning often names its cause, which matters more than any remark.
        favours_first_item: warnings.count() == 1,
        enough_lines: Some(ENOUGH_LINES),
        ..Section::titled("Findings")
    }
}

/// The count includes `finding` itself.
fn count_alike(snapshot: &Snapshot, finding: &Finding) -> usize {
    snapshot
        .findings
        .iter()
        .filter(|other| other.code == finding.code && other.severity == finding.severity)
        .count()
}
