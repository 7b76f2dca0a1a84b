//! The lines of a `BUG` or an oops. Documentation/admin-guide/bug-hunting.rst.

use super::Marker;
use super::fields::first_word;
use crate::kernel::gpu_driver::Driver;

/// How a report starts, and what it is called. A `WARNING` is not among them, because healthy
/// display code prints those.
const STARTS: &[(&str, &str)] = &[
    ("watchdog: BUG: soft lockup", "a soft lockup"),
    ("NMI watchdog: BUG: soft lockup", "a soft lockup"),
    ("BUG: soft lockup", "a soft lockup"),
    ("BUG: ", "a kernel BUG"),
    ("kernel BUG at", "a kernel BUG"),
    ("Oops", "a kernel oops"),
    ("Internal error: Oops", "a kernel oops"),
    ("Unable to handle kernel", "a kernel oops"),
    ("general protection fault", "a kernel oops"),
    ("divide error: ", "a kernel oops"),
    ("invalid opcode: ", "a kernel oops"),
    ("INFO: task ", "a task blocked for minutes"),
];

const ENDS: &[&str] = &["</TASK>", "---[ end trace"];

pub fn marker(text: &str) -> Option<Marker> {
    let text = text.trim_start();
    if let Some((_, what)) = STARTS.iter().find(|(start, _)| text.starts_with(start)) {
        return Some(Marker::CrashBegins(what));
    }
    if ENDS.iter().any(|end| text.starts_with(end)) {
        return Some(Marker::TraceEnds);
    }
    driver_of_frame(text).map(Marker::Frame)
}

/// A frame reads `function+0x1f/0x40 [module]`. One that starts with `?` is only a leftover on the
/// stack.
fn driver_of_frame(text: &str) -> Option<Driver> {
    if !text.contains(']') || text.starts_with('?') || text.starts_with("WARNING") {
        return None;
    }
    let (function, module) = text.rsplit_once(" [")?;
    Driver::named(first_word(module)).filter(|_| function.contains("+0x"))
}
