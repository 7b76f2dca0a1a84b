//! What earlier lines of a log add to the meaning of later ones.

use super::incident::{Incident, Line, SAME_FAULT_SECONDS, is_within};
use crate::kernel::fault::{Fault, Kind};
use crate::kernel::gpu_driver::Driver;
use crate::kernel::gpu_log::{Marker, Message};
use crate::kernel::log_line::LogTime;
use crate::snapshot::finding::Code;

/// The frames of a crash follow its first line within this many lines.
const TRACE_LINES: usize = 70;
const MAX_DEVICES: usize = 256;

/// A `BUG` or an oops that no frame has tied to a GPU driver yet.
#[derive(Clone)]
struct Crash {
    what: &'static str,
    line_number: usize,
    time: LogTime,
    text: String,
}

impl Crash {
    fn reaches(&self, line: Line) -> bool {
        line.number - self.line_number <= TRACE_LINES
            && is_within(self.time, line.time, SAME_FAULT_SECONDS)
    }
}

#[derive(Clone)]
struct Device {
    driver: Driver,
    address: String,
    was_started: bool,
}

/// What the lines so far have said about each device.
#[derive(Clone, Default)]
pub struct Context {
    /// From the first line of one of NVIDIA's long messages.
    heading_address: Option<String>,
    fatal_at_port: Option<LogTime>,
    /// When NVIDIA's driver last ran out of memory, and in which line.
    out_of_memory: Option<(LogTime, usize)>,
    crash: Option<Crash>,
    devices: Vec<Device>,
}

impl Context {
    /// Fills in what `message` leaves to the lines before it.
    pub fn complete(&mut self, message: &mut Message, line: Line) {
        let time = line.time;
        match message.marker {
            Some(Marker::Heading) => self.heading_address = message.address.clone(),
            Some(Marker::FatalAtPort) => self.fatal_at_port = Some(time),
            _ => {}
        }
        self.note_device(message);
        if self.is_echo_of_no_memory(message, line) {
            message.fault = None;
        }
        let Some(fault) = &mut message.fault else {
            return;
        };
        if message.driver == Driver::Nvidia {
            let heading_address = self.heading_address.take();
            let may_continue = matches!(fault.code(), Code::InitFailed | Code::OffBus);
            if message.address.is_none() && may_continue {
                message.address = heading_address;
            }
        }
        let is_just_before = |earlier| is_within(earlier, time, SAME_FAULT_SECONDS);
        if fault.kind == Kind::BusError && self.fatal_at_port.is_some_and(is_just_before) {
            *fault = Fault::new(Kind::FatalBusError, "");
        }
    }

    /// When NVIDIA's driver runs out of memory, each caller on the way up logs a failed assertion.
    fn is_echo_of_no_memory(&mut self, message: &Message, line: Line) -> bool {
        let Some(fault) = message
            .fault
            .as_ref()
            .filter(|_| message.driver == Driver::Nvidia)
        else {
            return false;
        };
        let follows = |(time, number): (LogTime, usize)| {
            line.number <= number + 1 && is_within(time, line.time, 1.0)
        };
        let is_echo = fault.kind == Kind::UnknownError
            && !fault.subject.contains("[NV_ERR_")
            && self.out_of_memory.is_some_and(follows);
        if is_echo || fault.code() == Code::OutOfMemory {
            self.out_of_memory = Some((line.time, line.number));
        }
        is_echo
    }

    fn note_device(&mut self, message: &Message) {
        let Some(address) = &message.address else {
            return;
        };
        let was_started = message.marker == Some(Marker::Started);
        let is_it = |known: &Device| known.driver == message.driver && known.address == *address;
        if let Some(position) = self.devices.iter().position(is_it) {
            self.devices[position].was_started |= was_started;
        } else if self.devices.len() < MAX_DEVICES {
            self.devices.push(Device {
                driver: message.driver,
                address: address.clone(),
                was_started,
            });
        }
    }

    /// The address of a driver's only device. It takes the driver's start to know that there are no
    /// others.
    pub fn only_address(&self, driver: Driver) -> Option<&str> {
        let is_its = |device: &&Device| driver.may_be(device.driver);
        let mut devices = self.devices.iter().filter(is_its);
        let first = devices.next().filter(|device| device.was_started)?;
        devices.next().is_none().then_some(&first.address)
    }

    /// Gives an incident once the trace of a crash reaches a GPU driver.
    pub fn follow_trace(&mut self, marker: Marker, line: Line) -> Option<Incident> {
        self.crash.take_if(|crash| !crash.reaches(line));
        match marker {
            // One crash has several first lines, such as `BUG:` and then `Oops:`.
            Marker::CrashBegins(what) if self.crash.is_none() => {
                self.crash = Some(Crash {
                    what,
                    line_number: line.number,
                    time: line.time,
                    text: line.text.into(),
                });
            }
            Marker::TraceEnds => self.crash = None,
            Marker::Frame(driver) => {
                let crash = self.crash.take()?;
                let message = Message {
                    driver,
                    ..Message::default()
                };
                let first_line = Line {
                    text: &crash.text,
                    ..line
                };
                let cause = Fault::new(Kind::Crash, crash.what);
                let mut incident = Incident::new(cause, message, first_line);
                incident.quote(line.text);
                return Some(incident);
            }
            _ => {}
        }
        None
    }
}
