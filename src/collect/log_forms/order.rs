//! Puts the listings of a log in the order of time, and drops what a later one quotes again.

use super::transcript::{Entry, Listing};
use crate::kernel::log_line::{BOOT_BANNER, LogTime};
use crate::units::SECONDS_PER_DAY;

/// Two logs stamp one message at most this far apart.
const SAME_MOMENT_SECONDS: f64 = 2.0;
/// Two logs may be in different zones, and the offsets of all zones are multiples of this.
const ZONE_STEP_SECONDS: f64 = 900.0;
/// How many lines with the same words are tried as a copy. It keeps a flood from taking hours.
const MAX_CANDIDATES: usize = 256;

/// Phrases in the order in which the kernel writes them. They show the direction of a log whose
/// stamps do not.
const SEQUENCES: [&[&str]; 4] = [
    &[" timeout, ", "GPU reset begin", ") succeeded"],
    &[" timeout, ", "GPU reset begin", ") failed"],
    &[" timeout, ", " reset succeeded"],
    &[BOOT_BANNER, "Command line: "],
];

/// An entry, and the number of the stretch of log that it stands in. Within a stretch, time runs on
/// and nothing is a copy.
struct Placed {
    entry: Entry,
    stretch: usize,
    has_later_copy: bool,
}

pub fn oldest_first_and_once(mut listings: Vec<Listing>) -> Vec<String> {
    for listing in &mut listings {
        if is_newest_first(listing) {
            reverse(listing);
        }
    }
    let mut listings = Vec::from_iter(listings.into_iter().flat_map(split_at_rotations));
    // A bug report lists the latest boot first. Its dmesg has no dates, and is of that boot.
    listings.sort_by(|a, b| first_date(a).total_cmp(&first_date(b)));

    let mut placed = into_stretches(listings);
    if placed.last().is_some_and(|last| last.stretch > 1) {
        mark_copies(&mut placed);
    }
    // The last copy stays, since dmesg comes last and also has the lines around a fault.
    placed.retain(|line| !line.has_later_copy);
    Vec::from_iter(placed.into_iter().map(|line| line.entry.line))
}

fn is_newest_first(listing: &Listing) -> bool {
    let mut steps_forward = 0_i64;
    let mut previous = LogTime::Unknown;
    for entry in listing
        .iter()
        .filter(|entry| entry.time != LogTime::Unknown)
    {
        let gap = previous.seconds_until(entry.time).unwrap_or_default();
        steps_forward += i64::from(gap > 0.0) - i64::from(gap < 0.0);
        previous = entry.time;
    }
    // One step proves little, since the clock is often set back soon after a boot.
    if steps_forward.abs() <= 1 {
        match &listing[..] {
            [first, second, ..] if begins_boot(first, second) => return false,
            [.., second, first] if begins_boot(first, second) => return true,
            _ => {}
        }
    }
    if steps_forward != 0 {
        return steps_forward < 0;
    }
    SEQUENCES.iter().any(|phrases| {
        let step_of = |entry: &Entry| phrases.iter().position(|step| entry.text().contains(step));
        let mut steps = listing.iter().filter_map(step_of);
        steps.next() == Some(phrases.len() - 1) && steps.next_back() == Some(0)
    })
}

fn begins_boot(first: &Entry, second: &Entry) -> bool {
    first.text().starts_with(BOOT_BANNER)
        && matches!(first.time, LogTime::Unix(_))
        && first.time == second.time
}

/// The lines of one message are in their order even in `journalctl -r`.
fn reverse(listing: &mut Listing) {
    for message in listing.chunk_by_mut(|_, next| next.is_continuation) {
        message.reverse();
    }
    listing.reverse();
}

/// `cat kern.log*` puts the newest file first. A clock that is set to another zone goes back by
/// less than a day, so a longer step back is the start of another file.
fn split_at_rotations(listing: Listing) -> Vec<Listing> {
    let mut files = Vec::new();
    let mut file = Vec::new();
    let mut previous = f64::MIN;
    for entry in listing {
        if let LogTime::Unix(seconds) = entry.time {
            if previous - seconds > SECONDS_PER_DAY as f64 {
                files.push(std::mem::take(&mut file));
            }
            previous = seconds;
        }
        file.push(entry);
    }
    files.push(file);
    files
}

fn first_date(listing: &Listing) -> f64 {
    let date = listing.iter().find_map(|entry| match entry.time {
        LogTime::Unix(seconds) => Some(seconds),
        _ => None,
    });
    date.unwrap_or(f64::INFINITY)
}

fn into_stretches(listings: Vec<Listing>) -> Vec<Placed> {
    let mut placed = Vec::new();
    let mut stretch = 0;
    for listing in listings {
        stretch += 1;
        let mut previous = LogTime::Unknown;
        for entry in listing {
            if entry.time != LogTime::Unknown {
                let gap = previous.seconds_until(entry.time);
                let runs_on = gap.is_some_and(|gap| gap > -SAME_MOMENT_SECONDS);
                stretch += usize::from(previous != LogTime::Unknown && !runs_on);
                previous = entry.time;
            }
            placed.push(Placed {
                entry,
                stretch,
                has_later_copy: false,
            });
        }
    }
    placed
}

fn mark_copies(placed: &mut [Placed]) {
    let mut positions = Vec::from_iter(0..placed.len());
    positions.sort_by(|&a, &b| placed[a].entry.text().cmp(placed[b].entry.text()));
    let mut copied = Vec::new();
    for same_words in positions.chunk_by(|&a, &b| placed[a].entry.text() == placed[b].entry.text())
    {
        // Each line stands for one earlier line at most, so that true repeats are still counted.
        let mut earlier: Vec<usize> = Vec::new();
        for stretch in same_words.chunk_by(|&a, &b| placed[a].stretch == placed[b].stretch) {
            for &position in stretch.iter().rev() {
                let entry = &placed[position].entry;
                let is_original = |&other: &usize| may_be_one_moment(&placed[other].entry, entry);
                let nearest = earlier.len().saturating_sub(MAX_CANDIDATES);
                if let Some(found) = earlier[nearest..].iter().rposition(is_original) {
                    copied.push(earlier.remove(nearest + found));
                }
            }
            earlier.extend_from_slice(stretch);
        }
    }
    for position in copied {
        placed[position].has_later_copy = true;
    }
}

fn may_be_one_moment(a: &Entry, b: &Entry) -> bool {
    const ROUNDING_SECONDS: f64 = 0.001;
    if let (Some(a), Some(b)) = (a.since_boot, b.since_boot) {
        return (a - b).abs() < ROUNDING_SECONDS;
    }
    let on_the_wall = |entry: &Entry| match entry.time {
        LogTime::Unix(seconds) | LogTime::OfDay(seconds) => Some(seconds),
        _ => None,
    };
    let (Some(a), Some(b)) = (on_the_wall(a), on_the_wall(b)) else {
        return true;
    };
    ((a - b).abs() + SAME_MOMENT_SECONDS) % ZONE_STEP_SECONDS <= 2.0 * SAME_MOMENT_SECONDS
}
