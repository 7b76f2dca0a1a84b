//! A card's sensors, from the page that its firmware shares.

use super::one_card::WaitLimit;
use super::session::{Session, View};
use crate::collect::drivers::nvidia::card;
use crate::kernel::nvidia::branches::{self, PageLayout};
use crate::kernel::nvidia::page::Copies;
use crate::kernel::nvidia::procfs::Release;
use crate::kernel::nvidia::report::CardReport;
use crate::kernel::nvidia::requests::{Allocation, Block, Status, map};
use crate::os::clock;
use crate::os::device_calls::OpenDevice;
use crate::units::NANOSECONDS_PER_SECOND;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The firmware fills the page every 500 ms at the longest.
pub const LONGEST_WAIT: Duration = Duration::from_millis(600);
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// The shared page of one card, once it is mapped.
#[derive(Clone)]
pub struct Page {
    layout: PageLayout,
    /// What it held when it was mapped.
    first: Block,
}

impl Page {
    /// The error is a clause that says why there are no sensors.
    pub fn map(session: &mut Session<'_>, view: View, release: Release) -> Result<Page, String> {
        let branch = release.branch;
        let Some(layout) = branches::page_layout(branch, release.minor) else {
            return Err(if branch == branches::OLDEST {
                format!("branch {branch} shares none")
            } else {
                format!("this gpuwho does not know where branch {branch} keeps them")
            });
        };
        map_page(session, view, layout.size).ok_or("the card does not share them")?;
        Ok(Page {
            layout,
            first: Block(session.calls.copy_mapping()),
        })
    }

    pub fn add_to(
        &self,
        card: &mut CardReport,
        session: &Session<'_>,
        wait_limit: &WaitLimit,
    ) -> Result<(), String> {
        loop {
            let mut read = card.clone();
            let is_filled = self.read_into(&mut read, &|| session.calls.copy_mapping());
            if is_filled
                || wait_limit.is_called_off.load(Relaxed)
                || Instant::now() >= wait_limit.until
            {
                *card = read;
                return is_filled
                    .then_some(())
                    .ok_or("the firmware did not report them in time".into());
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// Returns whether the firmware has filled the page.
    fn read_into(&self, card: &mut CardReport, copy: &dyn Fn() -> Vec<u8>) -> bool {
        let copies = Copies {
            first: &self.first,
            before: &Block(copy()),
            latest: &Block(copy()),
            unix_ns: (clock::unix_seconds() * NANOSECONDS_PER_SECOND) as u64,
        };
        copies.add_to(card, &self.layout);
        copies.is_filled(&self.layout)
    }
}

/// A page that stays mapped until the card's next reading, so that its sensors can be read without
/// a request. That blocks a reset, so it is done only while a job holds the card anyway.
pub struct OpenPage {
    pub page: Page,
    pub device: OpenDevice,
}

impl OpenPage {
    pub fn read_into(&self, card: &mut CardReport) {
        self.page.read_into(card, &|| self.device.copy_mapping());
    }
}

fn map_page(session: &mut Session<'_>, view: View, size: usize) -> Option<()> {
    let page = session
        .allocate(view.subdevice, Allocation::shared_page())
        .ok()?;
    // Each mapping takes a descriptor of its own.
    let descriptor = session.calls.open(&card::node(card::CONTROL_MINOR)).ok()?;
    let request = map::request(view.device, page, size, descriptor);
    let answer = session
        .ask(session.control_node, map::IOCTL, request)
        .ok()?;
    if map::status(&answer) != Status::OK {
        return None;
    }
    session.calls.map(descriptor, size).ok()
}
