//! Checks the driver's reader against nvidia-smi, so that a long-running command can do without
//! the latter on a machine where the two agree.

use super::merge::Answer;
use crate::kernel::nvidia::report::Quantity::{self, *};
use crate::kernel::nvidia::report::{CardReport, ProcessReport};
use crate::snapshot::gpu::Presence;
use crate::units::Bytes;
use std::time::{Duration, Instant};

const COMPARE_EVERY: Duration = Duration::from_secs(60);
/// The sources are not read at the same instant, so a figure that moves can differ by chance. It is
/// reported when it has differed at this many comparisons in a row.
const DIFFERENCES_TO_REPORT: u32 = 5;
/// A wrong figure can also match by chance, such as the load of an idle card.
const MATCHES_TO_FORGIVE: u32 = 60;
/// A figure of nvidia-smi that is a minute old is of no use for these.
const CHANGING: [Quantity; 7] = [
    MemoryUsed,
    BusyPercent,
    MemoryBusyPercent,
    Celsius,
    Watts,
    ClockMhz,
    ThrottleBits,
];
const MEMORY_TOLERANCE: f64 = Bytes::mib(64).0 as f64;

/// What the two sources can disagree about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Figure(Quantity),
    Processes,
}

/// A subject that is taken from nvidia-smi, on all cards.
struct Dispute {
    subject: Subject,
    /// What each source said, as of the latest difference.
    evidence: String,
    differences: u32,
    matches: u32,
}

/// What the comparisons have shown so far.
#[derive(Default)]
pub struct Comparison {
    /// `None` while the two do not both answer.
    compared_at: Option<Instant>,
    disputes: Vec<Dispute>,
    /// nvidia-smi's cards, as of the latest comparison.
    of_smi: Vec<CardReport>,
    /// The driver's cards at the reading before the latest.
    earlier: Vec<CardReport>,
}

impl Comparison {
    /// Call this with two fresh and whole answers.
    pub fn compare(&mut self, smi: &Answer, driver: &Answer) {
        self.of_smi = smi.whole_cards();
        let mut found = Vec::new();
        for own in driver.cards.iter().filter(|card| card.has_figures()) {
            let Some(others) = same_card(&self.of_smi, own) else {
                continue;
            };
            let earlier = same_card(&self.earlier, own).unwrap_or(own);
            found.extend(different_figures(others, own, earlier));
            found.extend(different_processes(smi, driver, own));
        }
        for dispute in &mut self.disputes {
            dispute.matches += 1;
        }
        for new in found {
            match self
                .disputes
                .iter_mut()
                .find(|old| old.subject == new.subject)
            {
                // Another card has been counted already.
                Some(old) if old.matches == 0 => {}
                Some(old) => {
                    *old = Dispute {
                        differences: old.differences + 1,
                        ..new
                    }
                }
                None => self.disputes.push(new),
            }
        }
        self.disputes.retain(|dispute| {
            dispute.matches == 0 || dispute.is_reported() && dispute.matches < MATCHES_TO_FORGIVE
        });
        self.compared_at = Some(Instant::now());
    }

    /// Call this before the driver's answer is replaced.
    pub fn remember(&mut self, driver: &Answer) {
        self.earlier.clone_from(&driver.cards);
    }

    /// Call this when one of the two has not answered.
    pub fn lapse(&mut self) {
        self.compared_at = None;
    }

    /// Whether the driver's figures go first, apart from the disputed ones.
    pub fn holds(&self) -> bool {
        self.compared_at.is_some()
    }

    /// Whether `driver` gives all that changes, so that nvidia-smi need not run.
    pub fn spares_smi(&self, driver: &Answer) -> bool {
        let is_covered = |others: &CardReport| {
            same_card(&driver.cards, others).is_some_and(|own| {
                let lacks =
                    |&figure: &Quantity| others.get(figure).is_some() && own.get(figure).is_none();
                own.presence == others.presence && !CHANGING.iter().any(lacks)
            })
        };
        let is_known = |own: &CardReport| {
            own.presence == Presence::Hidden || same_card(&self.of_smi, own).is_some()
        };
        self.compared_at
            .is_some_and(|at| at.elapsed() < COMPARE_EVERY)
            && self.disputes.is_empty()
            && self.of_smi.iter().all(is_covered)
            && driver.cards.iter().all(is_known)
    }

    pub fn disputed(&self) -> Vec<Subject> {
        self.disputes
            .iter()
            .map(|dispute| dispute.subject)
            .collect()
    }

    /// A line for each dispute that is no accident.
    pub fn evidence(&self) -> Vec<String> {
        let reported = self.disputes.iter().filter(|dispute| dispute.is_reported());
        reported.map(|dispute| dispute.evidence.clone()).collect()
    }
}

impl Dispute {
    fn new(subject: Subject, card: &CardReport, name: &str, of_smi: f64, own: f64) -> Dispute {
        let address = card.address.as_deref().unwrap_or_default();
        Dispute {
            subject,
            evidence: format!("{address} {name}: nvidia-smi {of_smi}, driver {own}"),
            differences: 1,
            matches: 0,
        }
    }

    fn is_reported(&self) -> bool {
        self.differences >= DIFFERENCES_TO_REPORT
    }
}

fn same_card<'a>(cards: &'a [CardReport], card: &CardReport) -> Option<&'a CardReport> {
    cards.iter().find(|other| other.address == card.address)
}

/// nvidia-smi's figure may lie anywhere between the driver's last two.
fn different_figures(others: &CardReport, own: &CardReport, earlier: &CardReport) -> Vec<Dispute> {
    let differs = |&(figure, name): &(Quantity, &str)| {
        let (of_smi, latest) = others.get(figure).zip(own.get(figure))?;
        let before = earlier.get(figure).unwrap_or(latest);
        let is_same = if figure == ThrottleBits {
            [own.throttle(), earlier.throttle()].contains(&others.throttle())
        } else {
            let slack = tolerance(figure, of_smi);
            (latest.min(before) - slack..=latest.max(before) + slack).contains(&of_smi)
        };
        (!is_same).then(|| Dispute::new(Subject::Figure(figure), own, name, of_smi, latest))
    };
    Quantity::ALL.iter().filter_map(differs).collect()
}

/// Enough for nvidia-smi's rounding and for a steady job's noise. A wrong offset or unit is far
/// off.
fn tolerance(figure: Quantity, value: f64) -> f64 {
    match figure {
        MemoryTotal | MemoryUsed | MemoryFree => MEMORY_TOLERANCE,
        BusyPercent | MemoryBusyPercent => 10.0,
        Celsius | MemoryCelsius => 3.0,
        Watts => 5.0 + value * 0.1,
        ClockMhz | MemoryClockMhz => value * 0.05,
        RequestedLimitWatts | EnforcedLimitWatts => 1.0,
        _ => 0.0,
    }
}

/// nvidia-smi lists only those that compute, so the driver may list more.
fn different_processes(smi: &Answer, driver: &Answer, card: &CardReport) -> Option<Dispute> {
    let memory_of = |answer: &Answer, pid| {
        let is_meant = |row: &&ProcessReport| row.pid == pid && row.is_on(card);
        let rows = answer.processes.iter().filter(is_meant);
        rows.map(|row| row.memory.unwrap_or_default().0 as f64)
            .reduce(|sum, more| sum + more)
    };
    let mut rows = smi.processes.iter().filter(|row| row.is_on(card));
    rows.find_map(|row| {
        let (of_smi, own) = (memory_of(smi, row.pid)?, memory_of(driver, row.pid));
        let is_same =
            own.is_some_and(|own| row.memory.is_none() || (own - of_smi).abs() <= MEMORY_TOLERANCE);
        let name = || format!("memory of PID {}", row.pid);
        (!is_same).then(|| {
            Dispute::new(
                Subject::Processes,
                card,
                &name(),
                of_smi,
                own.unwrap_or(0.0),
            )
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: &str = "0000:18:00.0";

    fn answer(figures: &[(Quantity, f64)]) -> Answer {
        let mut card = CardReport::of(ADDRESS, Presence::Present);
        for &(figure, value) in figures {
            card.set(figure, value);
        }
        Answer {
            cards: vec![card],
            ..Answer::default()
        }
    }

    fn compared(smi: &Answer, driver: &Answer, times: u32) -> Comparison {
        let mut comparison = Comparison::default();
        (0..times).for_each(|_| comparison.compare(smi, driver));
        comparison
    }

    #[test]
    fn noise_and_figures_that_seldom_change_spare_nvidia_smi() {
        let smi = answer(&[(Watts, 400.0), (FanPercent, 30.0)]);
        let driver = answer(&[(Watts, 420.0)]);
        assert!(!Comparison::default().spares_smi(&driver));
        assert!(compared(&smi, &driver, 1).spares_smi(&driver));
    }

    #[test]
    fn a_card_or_a_sensor_that_the_driver_lacks_needs_nvidia_smi() {
        let whole = answer(&[(MemoryUsed, 1e9), (Watts, 400.0)]);
        let comparison = compared(&whole, &whole, 1);
        let mut lost = whole.clone();
        lost.cards[0].presence = Presence::Failed("lost".into());
        for driver in [answer(&[(MemoryUsed, 1e9)]), lost, Answer::default()] {
            assert!(!comparison.spares_smi(&driver));
        }
    }

    #[test]
    fn a_figure_between_the_last_two_readings_agrees() {
        let mut comparison = Comparison::default();
        comparison.remember(&answer(&[(BusyPercent, 0.0)]));
        comparison.compare(
            &answer(&[(BusyPercent, 40.0)]),
            &answer(&[(BusyPercent, 100.0)]),
        );
        assert_eq!(comparison.disputed(), []);
    }

    #[test]
    fn a_chance_difference_is_forgotten_and_a_lasting_one_is_reported() {
        let (smi, driver) = (answer(&[(Watts, 400.0)]), answer(&[(Watts, 40.0)]));
        let mut brief = compared(&smi, &driver, DIFFERENCES_TO_REPORT - 1);
        assert_eq!(brief.disputed(), [Subject::Figure(Watts)]);
        assert!(brief.evidence().is_empty() && !brief.spares_smi(&driver));
        brief.compare(&smi, &smi);
        assert!(brief.spares_smi(&smi));

        let mut lasting = compared(&smi, &driver, DIFFERENCES_TO_REPORT);
        (1..MATCHES_TO_FORGIVE).for_each(|_| lasting.compare(&smi, &smi));
        assert_eq!(
            lasting.evidence(),
            ["0000:18:00.0 watts: nvidia-smi 400, driver 40"]
        );
        lasting.compare(&smi, &smi);
        assert!(lasting.spares_smi(&smi));
    }

    #[test]
    fn a_process_that_the_driver_misses_is_disputed() {
        let without = answer(&[(MemoryUsed, 1e9)]);
        let mut with = without.clone();
        with.processes.push(ProcessReport {
            address: Some(ADDRESS.into()),
            pid: 7,
            memory: Some(Bytes::mib(100)),
            ..ProcessReport::default()
        });
        assert_eq!(
            compared(&with, &without, 1).disputed(),
            [Subject::Processes]
        );
        assert_eq!(compared(&without, &with, 1).disputed(), []);
    }
}
