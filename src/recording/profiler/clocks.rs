//! Converts the profiler's clocks to the run's ticks.

use super::probe::ProbeKind;
use super::schema;
use crate::recording::{Ticks, ticks};
use crate::time::Timestamp;
use crate::units::NANOSECONDS_PER_SECOND;
use crate::wire::protobuf::ProtoMessage;

/// The clock that a time was read from.
#[derive(Clone, Copy)]
pub enum Domain {
    /// The steady clock.
    Host,
    /// CUPTI's clock.
    Gpu,
}

/// One moment on all three clocks. A clock that was not read has 0.
struct Anchors {
    steady_ns: i128,
    wall_ns: i128,
    cupti_ns: i128,
}

impl Anchors {
    fn of(kind: ProbeKind, header: ProtoMessage<'_>) -> Anchors {
        if kind == ProbeKind::Events {
            return Anchors {
                steady_ns: header.unsigned(schema::events_header::STEADY).into(),
                wall_ns: header.unsigned(schema::events_header::WALL).into(),
                cupti_ns: header.unsigned(schema::events_header::CUPTI).into(),
            };
        }
        let anchors = header.message(schema::header::ANCHORS);
        Anchors {
            steady_ns: anchors.unsigned(schema::anchors::STEADY).into(),
            wall_ns: anchors.unsigned(schema::anchors::WALL).into(),
            cupti_ns: anchors.unsigned(schema::anchors::CUPTI).into(),
        }
    }
}

/// How each clock relates to the run's origin.
#[derive(Default)]
pub struct Clocks {
    /// The steady clock at the run's origin.
    steady_origin_ns: Option<i128>,
    /// Added to a time of the current frame on CUPTI's clock, to get the steady clock's.
    gpu_offset_ns: i128,
}

impl Clocks {
    /// Call this with the header of each frame, before converting the frame's times.
    pub fn align(&mut self, kind: ProbeKind, header: ProtoMessage<'_>, origin: Timestamp) {
        let anchors = Anchors::of(kind, header);
        let since_origin_ns = match anchors.wall_ns {
            0 => 0,
            wall_ns => wall_ns - (origin.unix_seconds * NANOSECONDS_PER_SECOND) as i128,
        };
        if self.steady_origin_ns.is_none() && anchors.steady_ns != 0 {
            self.steady_origin_ns = Some(anchors.steady_ns - since_origin_ns);
        }
        self.gpu_offset_ns = match anchors.cupti_ns {
            0 => 0,
            cupti_ns => anchors.steady_ns - cupti_ns,
        };
    }

    /// If no frame has had anchors, the first time that is converted becomes the origin.
    pub fn tick(&mut self, domain: Domain, nanoseconds: u64) -> Ticks {
        let steady_ns = match domain {
            Domain::Host => i128::from(nanoseconds),
            Domain::Gpu => i128::from(nanoseconds) + self.gpu_offset_ns,
        };
        let origin_ns = *self.steady_origin_ns.get_or_insert(steady_ns);
        ticks((steady_ns - origin_ns) as f64 / NANOSECONDS_PER_SECOND)
    }
}
