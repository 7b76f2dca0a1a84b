//! Compares a snapshot with the thresholds of `check`.

use super::health;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{self, Code, Finding, Severity};
use crate::snapshot::gpu::{Gpu, Presence};
use crate::snapshot::verdict::{PluginState, Thresholds, Verdict, checked_devices};
use crate::units::Amount;

pub fn judge(snapshot: &Snapshot, thresholds: &Thresholds) -> Verdict {
    let mut results = Results::default();
    let gpus = checked_devices(snapshot);
    for gpu in &gpus {
        if let Some(min_free) = thresholds.min_free {
            results.check_free_memory(gpu, min_free);
        }
        if let Some(max_celsius) = thresholds.max_celsius {
            results.check_temperature(snapshot, gpu, max_celsius);
        }
    }
    results.check_that_they_answer(&gpus);
    let has_threshold = thresholds.min_free.is_some() || thresholds.max_celsius.is_some();
    if gpus.is_empty() && has_threshold {
        results.unknowns.push("There is no GPU to measure.".into());
    }
    for finding in &snapshot.findings {
        if finding.severity >= Severity::Warning && !thresholds.ignored.contains(&finding.code) {
            results.add_finding(finding);
        }
    }
    Verdict {
        unchecked: health::unchecked(&gpus),
        lacks_log: snapshot.checked.log_lines.is_none_or(|lines| lines == 0),
        ..results.into_verdict()
    }
}

#[derive(Default)]
struct Results {
    problems: Vec<Finding>,
    /// A sentence for each thing that could not be checked.
    unknowns: Vec<String>,
}

impl Results {
    /// Silence is not health. A card that sleeps or belongs to another container is no cause for
    /// an alert, though, unless no card at all is within reach.
    fn check_that_they_answer(&mut self, gpus: &[&Gpu]) {
        let are_all_hidden = gpus.iter().all(|gpu| gpu.presence == Presence::Hidden);
        let mut unread = gpus.to_vec();
        unread.retain(|gpu| are_all_hidden || health::is_unread(gpu));
        for group in health::unchecked(&unread) {
            self.unknowns.push(format!("Not checked: {group}."));
        }
    }

    fn check_free_memory(&mut self, gpu: &Gpu, min_free: Amount) {
        match gpu.memory.free.zip(min_free.of(gpu.memory.total)) {
            Some((free, least)) if free < least => {
                let predicate = format!("has {free} free, {} less than {least}.", least - free);
                self.add_missed_threshold(gpu, predicate);
            }
            Some(_) => {}
            None => self.add_unknown(gpu, "free memory"),
        }
    }

    fn check_temperature(&mut self, snapshot: &Snapshot, gpu: &Gpu, max_celsius: f64) {
        match gpu.hottest() {
            Some(sensor) if sensor.celsius > max_celsius => {
                let predicate = format!(
                    "is at {} C ({}), above {max_celsius} C.",
                    sensor.celsius,
                    sensor.name()
                );
                self.add_missed_threshold(gpu, predicate);
            }
            None if !snapshot.is_beside_cards(gpu) => self.add_unknown(gpu, "temperature"),
            _ => {}
        }
    }

    fn add_missed_threshold(&mut self, gpu: &Gpu, predicate: String) {
        let finding = Finding::about(gpu, Severity::Critical, Code::Threshold, predicate);
        self.problems.push(finding);
    }

    fn add_unknown(&mut self, gpu: &Gpu, figure: &str) {
        let reason = if gpu.asleep { " while it sleeps" } else { "" };
        self.unknowns
            .push(format!("{}'s {figure} is unknown{reason}.", gpu.label()));
    }

    fn add_finding(&mut self, finding: &Finding) {
        if matches!(finding.code, Code::NoSys | Code::Incomplete) {
            self.unknowns.insert(0, finding.message.clone());
        } else {
            self.problems.push(finding.clone());
        }
    }

    /// A critical problem outranks an unknown, and an unknown outranks a warning.
    fn into_verdict(self) -> Verdict {
        let Results {
            mut problems,
            unknowns,
        } = self;
        finding::sort(&mut problems);
        let worst = problems
            .first()
            .map_or(Severity::Ok, |finding| finding.severity);
        let state = if worst == Severity::Critical || unknowns.is_empty() {
            PluginState::of(worst)
        } else {
            PluginState::Unknown
        };

        let critical_count =
            problems.partition_point(|finding| finding.severity == Severity::Critical);
        let mut reasons = Vec::from_iter(
            problems
                .into_iter()
                .map(|finding| finding.message_with_code()),
        );
        let mut warnings = reasons.split_off(critical_count);
        reasons.extend(unknowns);
        reasons.append(&mut warnings);
        Verdict {
            state,
            reasons,
            unchecked: Vec::new(),
            lacks_log: false,
        }
    }
}
