//! Asking NVIDIA's driver itself, without its library.
//!
//! One job lists the cards. Then each card has a job and a client of its own, so that a hang costs
//! no other card its figures. Every job closes all that it has opened, but for an [`OpenPage`].

#[cfg(test)]
mod fake;
mod mig;
mod one_card;
mod sensors;
mod session;
#[cfg(test)]
mod tests;

use super::card;
use super::direct::session::{Refusal, Session};
use super::merge::Answer;
use crate::collect::drivers::interface::Round;
use crate::collect::drivers::nvidia::troubles::DriverTrouble;
use crate::kernel::nvidia::branches::OLDEST;
use crate::kernel::nvidia::procfs::Release;
use crate::kernel::nvidia::report::CardReport;
use crate::kernel::nvidia::requests::cards::{self, ListedCard};
use crate::kernel::nvidia::requests::{self, version};
use crate::os::device_calls::{CallError, DeviceCalls, DriverCalls};
use crate::os::lanes::Task;
use crate::os::lock;
use crate::os::reader::{Problem, ReadError, Reader};
use crate::os::reason;
use crate::snapshot::gpu::Presence;
use one_card::{Question, Reply, WaitLimit};
use sensors::OpenPage;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long the rest of a collection waits for the driver's quick answers.
const HEAD_START: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Direct {
    pub answer: Answer,
    pub trouble: Option<DriverTrouble>,
    /// As of the last answer.
    pub listed: Vec<ListedCard>,
    asking: Option<Asking>,
    /// By the card's minor number.
    pages: Vec<(u32, PageSlot)>,
}

/// The cards' jobs fill and empty it, because closing a page can hang.
type PageSlot = Arc<Mutex<Option<OpenPage>>>;

#[derive(Default)]
struct Asking {
    /// `None` once its result has been taken.
    listing: Option<Task<Result<Listing, String>>>,
    version: Option<String>,
    cards: Vec<Task<Reply>>,
    has_stopped_card: bool,
    are_sensors_called_off: Arc<AtomicBool>,
}

impl Direct {
    pub fn start(&mut self, round: &Round<'_>) {
        let list = |reader: &mut Reader| {
            let node = card::node(card::CONTROL_MINOR);
            list_cards(&mut DeviceCalls::new(reader, &node.path))
        };
        let mut asking = Asking {
            listing: Some(round.lanes.start(list)),
            ..Asking::default()
        };
        self.trouble = None;
        self.ask_cards(
            &mut asking,
            round,
            round.deadlines.inventory.min(Instant::now() + HEAD_START),
        );
        self.asking = Some(asking);
    }

    /// nvidia-smi starts each stopped card, and meanwhile the driver may keep everybody else
    /// waiting.
    pub fn get_ahead(&self, round: &Round<'_>) {
        if let Some(asking) = &self.asking
            && asking.has_stopped_card
        {
            let deadline = round.deadlines.inventory.min(Instant::now() + HEAD_START);
            round
                .lanes
                .wait(deadline, &|| asking.cards.iter().all(Task::is_done));
        }
    }

    pub fn call_off_sensors(&self) {
        if let Some(asking) = &self.asking {
            asking.are_sensors_called_off.store(true, Relaxed);
        }
    }

    /// Starts the cards' jobs, if the list of cards comes before `deadline`.
    fn ask_cards(&mut self, asking: &mut Asking, round: &Round<'_>, deadline: Instant) {
        let has_come = |task: &mut Task<_>| round.lanes.wait(deadline, &|| task.is_done());
        let listing = match asking
            .listing
            .take_if(has_come)
            .and_then(|task| task.finish(&mut Vec::new()))
        {
            None => return,
            Some(Err(cause)) => return self.trouble = Some(DriverTrouble::NoFigures(cause)),
            Some(Ok(listing)) => listing,
        };
        let wait_limit = WaitLimit {
            until: round
                .deadlines
                .scan
                .min(Instant::now() + sensors::LONGEST_WAIT),
            is_called_off: asking.are_sensors_called_off.clone(),
        };
        for listed in &listing.cards {
            let is_started = listing.started_ids.contains(&listed.gpu_id);
            asking.has_stopped_card |= !is_started;
            let question = Question {
                card: listed.clone(),
                release: listing.release,
                with_processes: round.with_processes,
                in_pid_namespace: round.host.in_pid_namespace,
                wait_limit: wait_limit.clone(),
            };
            let slot = self.slot(listed.minor);
            let keeps_page = round.config.samples_fast;
            asking.cards.push(round.lanes.start(move |reader| {
                if is_started {
                    ask_card(reader, &question, &slot, keeps_page)
                } else {
                    stopped(reader, &question.card)
                }
            }));
        }
        asking.version = Some(listing.version);
        self.listed = listing.cards;
    }

    pub fn finish(&mut self, round: &Round<'_>, problems: &mut Vec<Problem>) {
        let Some(mut asking) = self.asking.take() else {
            return;
        };
        self.ask_cards(&mut asking, round, round.deadlines.details);
        round.lanes.wait(round.deadlines.end, &|| {
            asking.cards.iter().all(Task::is_done)
        });
        if round.config.interval.is_none() {
            round.lanes.wait_for_replaced_lanes(round.deadlines.details);
        }

        let listed = asking.version.as_ref().map_or(&[][..], |_| &self.listed);
        let minors = Vec::from_iter(listed.iter().map(|card| card.minor));
        self.close_pages(round, &|minor| minors.contains(&minor));

        self.answer = Answer {
            version: asking.version,
            read_at: Some(Instant::now()),
            ..Answer::default()
        };
        let mut refusal = asking.listing.map(|_| TOO_SLOW.to_string());
        let mut sensor_gap = None;
        let mut own_problems = Vec::new();
        for task in asking.cards {
            let Some(mut reply) = task.finish(&mut own_problems) else {
                refusal = Some(TOO_SLOW.into());
                continue;
            };
            refusal = refusal.or(reply.refusal);
            sensor_gap = sensor_gap.or(reply.sensor_gap);
            self.answer.cards.push(reply.card);
            self.answer.processes.append(&mut reply.processes);
        }
        // The trouble tells of the other problems.
        own_problems.retain(|problem| problem.error == ReadError::OutOfDescriptors);
        problems.append(&mut own_problems);
        let trouble = refusal
            .map(DriverTrouble::NoFigures)
            .or(sensor_gap.map(DriverTrouble::NoSensors));
        self.trouble = self.trouble.take().or(trouble);
    }

    fn slot(&mut self, minor: u32) -> PageSlot {
        if let Some((_, slot)) = self.pages.iter().find(|(own, _)| *own == minor) {
            return slot.clone();
        }
        let slot = PageSlot::default();
        self.pages.push((minor, slot.clone()));
        slot
    }

    /// Brings the sensors up to date between two readings.
    pub fn read_open_pages(&mut self) {
        for listed in &self.listed {
            let is_meant = |card: &&mut CardReport| card.address.as_ref() == Some(&listed.address);
            if let Some((_, slot)) = self.pages.iter().find(|(minor, _)| *minor == listed.minor)
                && let Some(card) = self.answer.cards.iter_mut().find(is_meant)
                && let Some(page) = &*lock(slot)
            {
                page.read_into(card);
            }
        }
    }

    /// For the cards that were not asked, and so would stay open.
    fn close_pages(&mut self, round: &Round<'_>, is_asked: &dyn Fn(u32) -> bool) {
        for (minor, slot) in self.pages.extract_if(.., |(minor, _)| !is_asked(*minor)) {
            round.lanes.run(
                Instant::now() + HEAD_START,
                &mut Vec::new(),
                move |reader| replace_page(reader, minor, &slot, None),
            );
        }
    }

    pub fn give_up(&mut self, round: &Round<'_>, trouble: Option<DriverTrouble>) {
        self.close_pages(round, &|_| false);
        *self = Direct {
            trouble,
            ..Direct::default()
        };
    }
}

fn ask_card(reader: &mut Reader, question: &Question, slot: &PageSlot, keeps_page: bool) -> Reply {
    let minor = question.card.minor;
    let node = card::node(minor);
    let mut calls = DeviceCalls::new(reader, &node.path);
    let mut reply = one_card::ask(&mut calls, question);
    let has_job = reply.processes.iter().any(|process| process.is_compute);
    let page = reply
        .page
        .take()
        .filter(|_| keeps_page && has_job)
        .map(move |page| OpenPage {
            page,
            device: calls.into_open_device(),
        });
    // The old page is closed last, so that the firmware never stops filling it.
    replace_page(reader, minor, slot, page);
    reply
}

fn replace_page(reader: &mut Reader, minor: u32, slot: &PageSlot, page: Option<OpenPage>) {
    let old = std::mem::replace(&mut *lock(slot), page);
    if let Some(old) = old {
        drop(DeviceCalls::resume(
            reader,
            &card::node(minor).path,
            old.device,
        ));
    }
}

fn stopped(reader: &mut Reader, listed: &ListedCard) -> Reply {
    let name = card::node_name(listed.minor);
    let is_hidden = !reader.exists("dev", &name) || reader.is_forbidden("dev", &name);
    let presence = if is_hidden {
        Presence::Hidden
    } else {
        Presence::NotStarted
    };
    Reply {
        card: CardReport::of(&listed.address, presence),
        ..Reply::default()
    }
}

/// What the driver says before any card is opened.
#[derive(Clone)]
pub struct Listing {
    pub version: String,
    pub release: Release,
    pub cards: Vec<ListedCard>,
    /// Opening any other card would start it.
    pub started_ids: Vec<u32>,
}

/// The error is a clause that says why the driver cannot be asked.
pub fn list_cards(calls: &mut dyn DriverCalls) -> Result<Listing, String> {
    let of_call = |error| describe_refusal(Refusal::Call(error));
    let mut session = Session::open(calls).map_err(of_call)?;
    let node = session.control_node;
    let answer = session
        .ask(node, version::IOCTL, version::request())
        .map_err(of_call)?;
    let version = version::answer(&answer).unwrap_or_default();
    let release = Release::parse(&version).ok_or("it does not tell its version")?;
    if release.branch < OLDEST {
        return Err(format!("release {version} is older than {OLDEST}"));
    }
    let cards = session
        .ask(node, cards::IOCTL, cards::request())
        .map_err(of_call)?;
    let client = session.new_client().map_err(describe_refusal)?;
    let started = session
        .control(client, requests::started_ids())
        .map_err(describe_refusal)?;
    Ok(Listing {
        version,
        release,
        cards: cards::answer(&cards),
        started_ids: requests::read_started_ids(&started),
    })
}

pub const TOO_SLOW: &str = "it did not answer in time";

pub fn describe_refusal(refusal: Refusal) -> String {
    match refusal {
        Refusal::Call(CallError::NoNode) => "/dev/nvidiactl is missing".into(),
        Refusal::Call(CallError::Denied) => "this user may not open /dev/nvidiactl".into(),
        Refusal::Call(CallError::Skipped) => TOO_SLOW.into(),
        Refusal::Call(CallError::InputOutput) => "it reports an I/O error".into(),
        Refusal::Call(CallError::Other(errno)) => format!("a request failed: {}", reason(errno)),
        Refusal::Status(status) => format!("it refused a request with status {:#x}", status.0),
    }
}
