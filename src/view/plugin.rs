//! The one line of a monitoring plugin (monitoring-plugins.org, development guidelines).

use crate::snapshot::Snapshot;
use crate::snapshot::gpu::{DeviceKind, Gpu};
use crate::snapshot::verdict::{PluginState, Thresholds, Verdict, checked_devices};
use crate::text::counted;

const MAX_REASONS: usize = 3;

pub fn status_line(state: PluginState, text: &str) -> String {
    let text = String::from_iter(text.chars().map(harmless_in_status));
    format!("GPU {} - {text}", state.name())
}

/// `|` would start the performance data, and some web front ends show the text as HTML.
fn harmless_in_status(character: char) -> char {
    match character {
        '|' => '/',
        '<' => '(',
        '>' => ')',
        _ => crate::text::harmless(character),
    }
}

pub fn render(snapshot: &Snapshot, thresholds: &Thresholds, verdict: &Verdict) -> String {
    let gpus = checked_devices(snapshot);
    let text = if verdict.reasons.is_empty() {
        let mut unchecked = verdict.unchecked.clone();
        unchecked.extend(verdict.lacks_log.then(|| "the kernel log".into()));
        summary(&gpus, &unchecked)
    } else if verdict.lacks_log {
        first_reasons(&verdict.reasons) + " Not checked: the kernel log."
    } else {
        first_reasons(&verdict.reasons)
    };
    let mut data = card_count_data(snapshot, thresholds);
    for gpu in gpus {
        data += &gpu_data(gpu, thresholds);
    }
    format!("{} | {data}\n", status_line(verdict.state, &text))
}

fn first_reasons(reasons: &[String]) -> String {
    if reasons.len() <= MAX_REASONS {
        return reasons.join(" ");
    }
    let shown = reasons[..MAX_REASONS].join(" ");
    format!("{shown} ({} more)", reasons.len() - MAX_REASONS)
}

/// What is said when nothing is wrong.
fn summary(gpus: &[&Gpu], unchecked: &[String]) -> String {
    let kind = gpus.first().map_or(DeviceKind::Gpu, |gpu| gpu.kind);
    let mut text = counted(gpus.len(), kind.noun());
    let integrated = gpus.iter().filter(|gpu| gpu.integrated).count();
    if integrated > 0 {
        text += &format!(" ({integrated} integrated)");
    }
    if let Some(free) = gpus.iter().filter_map(|gpu| gpu.memory.free).min() {
        text += &format!(", least free {free}");
    }
    let temperatures = gpus.iter().filter_map(|gpu| Some(gpu.hottest()?.celsius));
    if let Some(celsius) = temperatures.reduce(f64::max) {
        text += &format!(", hottest {celsius:.0} C");
    }
    if !unchecked.is_empty() {
        text += &format!(", not checked: {}", unchecked.join(", "));
    }
    text
}

// Each item of performance data is `label=value;warning;critical;minimum;maximum`. A threshold is
// the range of good values: `5:` means at least 5, and `~:80` at most 80.

fn at_least(least: Option<u64>) -> String {
    least.map_or(String::new(), |least| format!("{least}:"))
}

fn card_count_data(snapshot: &Snapshot, thresholds: &Thresholds) -> String {
    let cards = match snapshot.checked.working_cards {
        Some(cards) => cards.to_string(),
        // This is how a plugin says that it does not know a value.
        None => "U".into(),
    };
    let critical = at_least(thresholds.expected_gpus.map(|count| count as u64));
    format!("gpus={cards};;{critical};0")
}

/// Each item begins with a space.
fn gpu_data(gpu: &Gpu, thresholds: &Thresholds) -> String {
    let index = gpu.index;
    let total = gpu
        .memory
        .total
        .map_or(String::new(), |total| total.0.to_string());
    let mut data = String::new();
    if let Some(free) = gpu.memory.free {
        let min_free = thresholds
            .min_free
            .and_then(|least| least.of(gpu.memory.total));
        let critical = at_least(min_free.map(|least| least.0));
        data += &format!(" gpu{index}_free={}B;;{critical};0;{total}", free.0);
    }
    if let Some(used) = gpu.memory.used {
        data += &format!(" gpu{index}_used={}B;;;0;{total}", used.0);
    }
    if let Some(sensor) = gpu.hottest() {
        data += &format!(" gpu{index}_temp={:.1}", sensor.celsius);
        if let Some(most) = thresholds.max_celsius {
            data += &format!(";;~:{most:.1}");
        }
    }
    if let Some(percent) = gpu.sensors.busy_percent {
        data += &format!(" gpu{index}_load={percent}%;;;0;100");
    }
    if let Some(watts) = gpu.sensors.power.watts() {
        data += &format!(" gpu{index}_power={watts:.1}");
    }
    data
}
