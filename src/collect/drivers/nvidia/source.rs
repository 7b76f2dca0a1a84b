//! When nvidia-smi and the driver are asked, and which of them.

use super::comparison::Comparison;
use super::direct::Direct;
use super::merge::{self, Answer, Answers};
use super::smi::Smi;
use super::{card, note};
use crate::collect::drivers::interface::{ListedDevice, Round, VendorSource};
use crate::collect::drivers::nvidia::troubles::{DriverTrouble, NvidiaTroubles, SmiTrouble};
use crate::collect::sample::{DeviceSample, Sample};
use crate::os::reader::Problem;
use crate::snapshot::gpu::{NvidiaChoice, Presence, Source};
use crate::snapshot::host::Platform;
use crate::wire::json_writer::Writer;
use std::time::{Duration, Instant};

/// A run of nvidia-smi costs tens of milliseconds of CPU, and the driver's lists of processes take
/// the locks of every card. So fast refreshes share one answer.
/// The margin keeps a refresh of one second from missing a turn.
const REUSE_FOR: Duration = Duration::from_millis(950);

/// The figures and processes of NVIDIA's cards, from either source.
#[derive(Default)]
pub struct NvidiaSource {
    smi: Smi,
    direct: Direct,
    /// The collection that asked last.
    asked_in: Option<Instant>,
    comparison: Comparison,
    /// Whom that collection has asked, until their answers are in.
    asking: Option<Asked>,
    /// nvidia-smi's latest answer, which many collections may share.
    smi_answer: Answer,
}

#[derive(Clone, Copy, PartialEq)]
enum Asked {
    Both,
    /// nvidia-smi was spared.
    DriverAlone,
}

impl VendorSource for NvidiaSource {
    fn find_devices(&mut self, round: &Round<'_>, platform: Platform) -> Vec<ListedDevice> {
        self.ask(round);
        self.await_answers(round, &mut Vec::new());
        let driver = match platform {
            Platform::Wsl => &card::WSL_DRIVER,
            Platform::Gvisor => &card::DRIVER,
        };
        let reports = [
            self.smi_answer.cards.clone(),
            self.direct.answer.cards.clone(),
        ]
        .concat();
        let shown = reports
            .into_iter()
            .filter(|report| report.presence != Presence::Hidden);
        let listed = |address: String| {
            let in_list = self
                .direct
                .listed
                .iter()
                .find(|card| card.address == address);
            ListedDevice {
                minor: in_list.map(|card| card.minor),
                ..card::listed(address, driver)
            }
        };
        shown
            .filter_map(|report| report.address)
            .map(listed)
            .collect()
    }

    fn start(&mut self, round: &Round<'_>) {
        if card::among(round.devices).next().is_some() {
            self.ask(round);
        } else if round.host.platform.is_none() {
            self.give_up(round, None);
        }
    }

    fn finish(&mut self, round: &Round<'_>, sample: &mut Sample) {
        self.await_answers(round, &mut sample.problems);
        let mut with_whole_list = Vec::new();
        if self.smi.output.trouble.is_none() {
            with_whole_list.push(Source::NvidiaSmi);
        }
        if matches!(
            self.direct.trouble,
            None | Some(DriverTrouble::NoSensors(_))
        ) {
            with_whole_list.push(Source::Driver);
        }
        let is_smi_late = matches!(self.smi.output.trouble, Some(SmiTrouble::Slow { .. }));
        let is_reused = self.asked_in.is_some_and(|at| at != round.deadlines.began);
        let answers = Answers {
            smi: &self.smi_answer,
            driver: &self.direct.answer,
            is_driver_first: is_smi_late || self.comparison.holds(),
            disputed: self.comparison.disputed(),
            is_late: is_smi_late || is_reused,
            with_whole_list,
        };
        merge::into_sample(&answers, sample, round.lanes.root().has_live_proc());
        sample.source_troubles.push(Box::new(NvidiaTroubles {
            smi: self.smi.output.trouble.clone(),
            driver: self.direct.trouble.clone(),
            choice: round.config.nvidia,
            disagreements: self.comparison.evidence(),
        }));
    }

    fn review_hangs(&self, sample: &mut Sample) {
        let devices = &mut sample.devices;
        sample.hung.retain_mut(|read| {
            // The driver's trouble tells of this. It also happens while somebody else starts a
            // card.
            if read.path == card::node(card::CONTROL_MINOR).path {
                return false;
            }
            let has_that_node = |sample: &&mut DeviceSample| {
                let in_list = self
                    .direct
                    .listed
                    .iter()
                    .find(|card| card.address == sample.device.address);
                let minor = in_list.map(|card| card.minor).or(sample.device.minor);
                minor.is_some_and(|minor| card::node(minor).path == read.path)
            };
            let Some(card) = devices.iter_mut().find(has_that_node) else {
                return true;
            };
            if card.reading.source == Source::NvidiaSmi {
                return false;
            }
            read.gpu = Some(card.device.index);
            card.reading.presence = Presence::Silent;
            true
        });
    }

    fn write_note(&self, out: &mut Writer) {
        note::write_smi(out, &self.smi.output);
        note::write_driver(out, &self.direct);
    }
}

impl NvidiaSource {
    fn ask(&mut self, round: &Round<'_>) {
        let cards = || card::among(round.devices);
        let choice = round.config.nvidia;
        // WSL has no such driver.
        let wants_driver =
            choice != NvidiaChoice::Smi && round.host.platform != Some(Platform::Wsl);
        let wants_smi = choice != NvidiaChoice::Driver;
        if let Some(value) = round.note {
            if wants_smi {
                self.smi.output = note::read_smi(value);
                self.smi_answer = self.smi.output.answer();
            }
            if wants_driver {
                note::read_driver(value, &mut self.direct);
            }
            return;
        } else if !round.config.may_probe {
            return self.give_up(round, Some(SmiTrouble::NotAllowed));
        } else if cards().any(DeviceSample::is_asleep) {
            // Either source wakes every card, whichever one is asked about.
            let is_missed = cards().any(|card| !card.is_asleep());
            return self.give_up(round, is_missed.then_some(SmiTrouble::WouldWake));
        }
        let is_resting = cards().any(|card| !card.may_be_touched());
        let began = round.deadlines.began;
        if is_resting
            || self
                .asked_in
                .is_some_and(|earlier| began - earlier < REUSE_FOR)
        {
            return self.direct.read_open_pages();
        }
        self.asked_in = Some(began);
        let is_smi_spared = self.comparison.spares_smi(&self.direct.answer);
        self.asking = Some(if is_smi_spared {
            Asked::DriverAlone
        } else {
            Asked::Both
        });
        if wants_driver {
            self.comparison.remember(&self.direct.answer);
            self.direct.start(round);
        }
        if wants_smi && !is_smi_spared {
            self.direct.get_ahead(round);
            self.smi.start(round);
        }
    }

    fn await_answers(&mut self, round: &Round<'_>, problems: &mut Vec<Problem>) {
        let asked = self.asking.take();
        if asked == Some(Asked::DriverAlone) {
            self.direct.finish(round, problems);
            if self.is_driver_whole() && self.comparison.spares_smi(&self.direct.answer) {
                return;
            }
            // What nvidia-smi said last must not stand in for a card that has failed since.
            self.smi.forget_figures();
            if Instant::now() < round.deadlines.details {
                self.smi.start(round);
            }
        }
        let read_at = self.smi_answer.read_at;
        self.smi.finish(round);
        let output = &self.smi.output;
        let is_smi_whole = output.trouble.is_none() && !output.gpus.rows.is_empty();
        let may_compare = round.config.interval.is_some() && round.note.is_none();
        if is_smi_whole && !may_compare {
            self.direct.call_off_sensors();
        }
        self.direct.finish(round, problems);
        if asked.is_none() && self.smi.output.read_at == read_at {
            return;
        }
        self.smi_answer = self.smi.output.answer();
        if may_compare && is_smi_whole && asked.is_some() && self.is_driver_whole() {
            self.comparison
                .compare(&self.smi_answer, &self.direct.answer);
        } else {
            self.comparison.lapse();
        }
    }

    /// Its sensors aside.
    fn is_driver_whole(&self) -> bool {
        !self.direct.answer.cards.is_empty()
            && matches!(
                self.direct.trouble,
                None | Some(DriverTrouble::NoSensors(_))
            )
    }

    /// The reason holds for both sources, and is told once.
    fn give_up(&mut self, round: &Round<'_>, reason: Option<SmiTrouble>) {
        self.asked_in = None;
        self.smi_answer = Answer::default();
        self.comparison.lapse();
        if round.config.nvidia != NvidiaChoice::Driver {
            self.direct.give_up(round, None);
            return self.smi.give_up(reason);
        }
        self.direct.give_up(
            round,
            reason.map(|reason| {
                DriverTrouble::NotAsked(match reason {
                    SmiTrouble::WouldWake => "that would wake a sleeping card".into(),
                    _ => "probing is off (see --probe)".into(),
                })
            }),
        );
    }
}
