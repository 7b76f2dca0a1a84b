//! Tells a damaged time from a real gap. After a gap the samples go on from the new time; after
//! damage they go on from the old one.

use crate::recording::{TICKS_A_SECOND, Ticks};

const SECOND: Ticks = TICKS_A_SECOND as Ticks;
/// A recorder writes a sample each second, and a new header after any pause.
const USUAL_STEP: Ticks = 2 * SECOND;
/// A slow probe's sample has the time at which it was begun, so it may be this much out of order.
const LONGEST_DELAY: Ticks = 60 * SECOND;
/// After this many usual steps in a row, a file is known to come from a recorder.
const STEADY_STEPS: u32 = 20;

/// Whether a sample's time can be believed.
#[derive(PartialEq)]
pub enum Verdict {
    Plausible,
    /// Only what follows can tell.
    Doubtful,
    Damaged,
}

/// The times of one segment so far.
#[derive(Default)]
pub struct Times {
    first: Ticks,
    latest: Ticks,
    usual_steps: u32,
}

impl Times {
    pub fn beginning_at(first: Ticks) -> Times {
        Times {
            first,
            latest: first,
            usual_steps: 0,
        }
    }

    /// `length` is the time that the sample says has passed since the one before.
    pub fn judge(&self, at: Ticks, length: Ticks) -> Verdict {
        if at - length > self.latest + USUAL_STEP {
            Verdict::Doubtful
        } else if at < self.latest - LONGEST_DELAY && self.latest > self.first {
            Verdict::Damaged
        } else {
            Verdict::Plausible
        }
    }

    /// Whether a doubtful time is real, now that the next one is known, or that none follows.
    pub fn confirms(&self, doubtful: Ticks, next: Option<Ticks>) -> bool {
        match next {
            Some(next) => doubtful - next <= USUAL_STEP.max(next - self.latest),
            None => self.usual_steps < STEADY_STEPS || doubtful - self.latest < LONGEST_DELAY,
        }
    }

    pub fn accept(&mut self, at: Ticks) {
        let is_usual = at - self.latest <= USUAL_STEP;
        self.usual_steps = if is_usual {
            self.usual_steps.saturating_add(1)
        } else {
            0
        };
        self.latest = self.latest.max(at);
    }
}
