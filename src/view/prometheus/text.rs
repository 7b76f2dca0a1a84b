//! Collects points, and writes them in the text format.

use super::families::MetricFamily;
use crate::units::Bytes;

/// Names and values.
pub type Labels<'a> = &'a [(&'a str, &'a str)];

struct MetricPoint {
    family: MetricFamily,
    /// As [`format_labels`] writes them.
    labels: String,
    value: f64,
}

/// The points of one scrape.
#[derive(Default)]
pub struct Metrics {
    points: Vec<MetricPoint>,
    /// The labels that every point added from now on gets before its own.
    pub shared_labels: String,
}

/// Writes `,name="value"` for each label. Labels with an empty value are left out.
pub fn format_labels(labels: Labels<'_>) -> String {
    let mut text = String::new();
    for (name, value) in labels {
        if !value.is_empty() {
            let escaped = crate::text::clean(value)
                .replace('\\', "\\\\")
                .replace('"', "\\\"");
            text += &format!(",{name}=\"{escaped}\"");
        }
    }
    text
}

impl Metrics {
    /// An unknown value adds no point.
    pub fn add(&mut self, family: MetricFamily, labels: Labels<'_>, value: Option<f64>) {
        let Some(value) = value else { return };
        self.points.push(MetricPoint {
            family,
            labels: self.shared_labels.clone() + &format_labels(labels),
            value,
        });
    }

    pub fn add_size(&mut self, family: MetricFamily, labels: Labels<'_>, size: Option<Bytes>) {
        self.add(family, labels, size.map(|size| size.0 as f64));
    }

    pub fn add_count(&mut self, family: MetricFamily, labels: Labels<'_>, count: Option<u64>) {
        self.add(family, labels, count.map(|count| count as f64));
    }

    /// Points with the same name and labels are summed.
    pub fn into_text(mut self) -> String {
        self.points.sort_by(|a, b| {
            let by_name = a.family.name.cmp(b.family.name);
            by_name.then_with(|| a.labels.cmp(&b.labels))
        });
        let mut out = String::new();
        for points in self.points.chunk_by(|a, b| a.family.name == b.family.name) {
            let MetricFamily { name, help } = points[0].family;
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            out += &format!("# HELP gpuwho_{name} {help}.\n# TYPE gpuwho_{name} {kind}\n");
            for series in points.chunk_by(|a, b| a.labels == b.labels) {
                let sum = series.iter().map(|point| point.value).sum();
                out += &series_line(name, &series[0].labels, sum);
            }
        }
        out
    }
}

fn series_line(name: &str, labels: &str, value: f64) -> String {
    let value = format!("{value:.6}");
    let value = value.trim_end_matches('0').trim_end_matches('.');
    match labels.strip_prefix(',') {
        Some(labels) => format!("gpuwho_{name}{{{labels}}} {value}\n"),
        None => format!("gpuwho_{name} {value}\n"),
    }
}
