//! When nvidia-smi and the driver are asked, and which of them.

use super::direct::Direct;
use super::merge::{self, Answers};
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
const REUSE_FOR: Duration = Duration::from_secs(1);

/// The figures and processes of NVIDIA's cards, from either source.
#[derive(Default)]
pub struct NvidiaSource {
    smi: Smi,
    direct: Direct,
    /// The collection that asked last.
    asked_in: Option<Instant>,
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
            self.smi.output.answer().cards,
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
        let answers = Answers {
            smi: &self.smi.output.answer(),
            driver: &self.direct.answer,
            is_smi_late: matches!(self.smi.output.trouble, Some(SmiTrouble::Slow { .. })),
            with_whole_list,
        };
        merge::into_sample(&answers, sample, round.lanes.root().has_live_proc());
        sample.source_troubles.push(Box::new(NvidiaTroubles {
            smi: self.smi.output.trouble.clone(),
            driver: self.direct.trouble.clone(),
            choice: round.config.nvidia,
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
            return;
        }
        self.asked_in = Some(began);
        if wants_driver {
            self.direct.start(round);
        }
        if wants_smi {
            self.direct.get_ahead(round);
            self.smi.start(round);
        }
    }

    fn await_answers(&mut self, round: &Round<'_>, problems: &mut Vec<Problem>) {
        self.smi.finish(round);
        let output = &self.smi.output;
        if output.trouble.is_none() && !output.gpus.rows.is_empty() {
            self.direct.call_off_sensors();
        }
        self.direct.finish(round, problems);
    }

    /// The reason holds for both sources, and is told once.
    fn give_up(&mut self, round: &Round<'_>, reason: Option<SmiTrouble>) {
        self.asked_in = None;
        if round.config.nvidia != NvidiaChoice::Driver {
            self.direct.give_up(None);
            return self.smi.give_up(reason);
        }
        self.direct.give_up(reason.map(|reason| {
            DriverTrouble::NotAsked(match reason {
                SmiTrouble::WouldWake => "that would wake a sleeping card".into(),
                _ => "probing is off (see --probe)".into(),
            })
        }));
    }
}
