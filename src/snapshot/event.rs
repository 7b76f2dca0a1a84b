//! A finding with the time at which it began.

use super::finding::{Code, Finding};
use super::gpu::{BUSY_PERCENT, IDLE_PERCENT};

/// How an event is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certainty {
    /// Read from the kernel, a driver or a server.
    Fact,
    /// Inferred from a pattern in the figures.
    Likely,
}

impl Certainty {
    pub fn name(self) -> &'static str {
        match self {
            Certainty::Fact => "fact",
            Certainty::Likely => "likely",
        }
    }
}

/// Something that happened during a recording or a live view.
#[derive(Clone, Debug)]
pub struct Event {
    /// When it began, counted from the start of the recording or live view.
    pub seconds: f64,
    pub certainty: Certainty,
    /// It is a state, which holds until it is cleared.
    pub lasts: bool,
    /// The label of its GPU, for recordings in which a GPU has no address to be found by.
    pub gpu_label: Option<String>,
    pub finding: Finding,
}

/// How a state ends that an event has begun. Any state of a process also ends with its exit.
pub struct State {
    pub ended_by: Option<Code>,
    /// It cannot hold while the GPU's load is higher. Its rule uses the same limit.
    pub max_load_percent: Option<f64>,
}

/// `None` if an event with this code is over at once, or says for itself that it lasts.
pub fn state_begun_by(code: Code) -> Option<State> {
    let (ended_by, max_load_percent) = match code {
        Code::Throttled => (Some(Code::ThrottleEnded), None),
        Code::GpuLost => (Some(Code::GpuAppeared), None),
        // Only older recordings need this row: a `starved` of today says that it lasts.
        Code::Starved => (Some(Code::BusyAgain), Some(BUSY_PERCENT)),
        Code::Stalled => (None, Some(IDLE_PERCENT)),
        Code::CpuSpill => (None, Some(BUSY_PERCENT)),
        _ => return None,
    };
    Some(State {
        ended_by,
        max_load_percent,
    })
}

impl Finding {
    pub fn fact_at(self, seconds: f64) -> Event {
        Event {
            seconds,
            certainty: Certainty::Fact,
            lasts: false,
            gpu_label: None,
            finding: self,
        }
    }

    pub fn likely_at(self, seconds: f64) -> Event {
        Event {
            certainty: Certainty::Likely,
            ..self.fact_at(seconds)
        }
    }
}
