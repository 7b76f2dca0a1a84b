//! The driver, the device and the process that a message names.

use super::Marker;
use crate::kernel::gpu_driver::Driver;
use crate::kernel::pci;
use crate::text::clean_name;
use crate::units::Pid;

/// A process that a message names.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// Older drivers give only the PID.
    pub name: Option<String>,
    pub pid: Pid,
}

pub fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    // To search for a whole string, the standard library first builds tables, which takes longer
    // than
    // a short line does.
    let mut candidates = text.match_indices(start.chars().next()?);
    candidates.find_map(|(at, _)| text[at..].strip_prefix(start))
}

pub fn before<'a>(text: &'a str, end: &str) -> Option<&'a str> {
    let (start, _) = text.split_once(end)?;
    Some(start)
}

pub fn first_word(text: &str) -> &str {
    let end = text.find([' ', ',', '"', ':', ']', ')']);
    &text[..end.unwrap_or(text.len())]
}

/// Only the start of a message counts, since others quote these names too.
pub fn driver(text: &str) -> Option<Driver> {
    // Adreno's power controller has no driver of its own, and its page faults have no tag.
    let is_of_gmu = text.starts_with("platform ") && text.contains(".gmu: ");
    if is_of_gmu || text.starts_with("*** gpu fault: ") {
        return Some(Driver::Msm);
    }
    if text.starts_with("Fence expiration time out i915-") {
        return Some(Driver::I915);
    }
    if text.starts_with("[nvidia-vgpu-vfio]") {
        return Some(Driver::Nvidia);
    }
    let Some(rest) = text.strip_prefix("[drm") else {
        return Driver::named(first_word(text));
    };
    if rest.contains("[nvidia-drm]") {
        return Some(Driver::Nvidia);
    }
    if let Some(name) = rest.strip_prefix("] Initialized ") {
        return Driver::named(first_word(name));
    }
    // An error is tagged `[drm:function [module]]`, or `[drm:function]` if the code is built in.
    let tag = before(rest, "]").unwrap_or_default();
    match after(tag, " [") {
        Some(module) if module.starts_with("drm") || module.ends_with("sched") => Some(Driver::Drm),
        Some(module) => Driver::named(module),
        // VirtualBox's display logs errors of this driver at every start.
        None if tag.starts_with(":vmw_") => None,
        None => Some(Driver::Drm),
    }
}

pub fn address(driver: Driver, text: &str) -> Option<String> {
    if driver.is_of_soc() {
        platform_device(text)
    } else {
        pci_address(text)
    }
}

/// Such as `fb000000.gpu`. Of msm's devices, only the display controller has the DRM nodes.
fn platform_device(text: &str) -> Option<String> {
    let name = match before(text, " on minor ") {
        Some(start) => after(start, " for ")?,
        None if text.starts_with(['[', '*']) => return None,
        None if matches!(first_word(text), "adreno" | "platform") => return None,
        None if text.starts_with("nvgpu: ") => text.split(' ').nth(1)?,
        None => text.split(' ').nth(1)?.strip_suffix(':')?,
    };
    name.contains('.').then(|| clean_name(name))
}

fn pci_address(text: &str) -> Option<String> {
    if let Some(rest) = after(text, " time out i915-") {
        return pci::address(rest.get(.."0000:00:00.0".len())?.as_bytes());
    }
    let words = text.split([' ', '(', ')']);
    words
        .map(|word| {
            word.strip_prefix("PCI:")
                .unwrap_or(word)
                .trim_end_matches([':', ','])
        })
        .filter(|word| has_shape_of_address(word))
        .find_map(|word| pci::address(word.as_bytes()))
        .or_else(|| address_from_gpu_id(text))
}

/// Error codes such as `9:1:0` must not pass for one. An Xid leaves out the function.
fn has_shape_of_address(word: &str) -> bool {
    word.matches(':').count() == 2 && word.find(':') >= Some(4) && word.len() >= "0000:00:00".len()
}

/// nvidia-drm packs the domain, the bus and the slot into one number.
fn address_from_gpu_id(text: &str) -> Option<String> {
    let digits = first_word(after(text, "[GPU ID 0x")?);
    let domain = digits.get(..4)?;
    let bus = digits.get(4..6)?;
    let slot = digits.get(6..)?;
    pci::address(format!("{domain}:{bus}:{slot}").as_bytes())
}

pub fn program(driver: Driver, text: &str) -> Option<Program> {
    match driver {
        Driver::Nvidia => in_xid(text),
        Driver::Nouveau => in_channel(text),
        Driver::Soc => in_panthor_report(text),
        _ => in_intel_hang(text).or_else(|| in_amd_report(text)),
    }
}

fn named(name: Option<&str>, pid: &str) -> Option<Program> {
    Some(Program {
        name: name.map(|name| clean_name(name.trim())),
        pid: pid.parse().ok().filter(|&pid| pid > 0)?,
    })
}

/// `pid=7, name=game,`
fn in_xid(text: &str) -> Option<Program> {
    let pid = first_word(after(text, ", pid=")?);
    let name = after(text, ", name=").and_then(|rest| Some(rest.split_once(',')?.0));
    named(name, pid)
}

/// `pid=7, comm=game, seqno=1`
fn in_panthor_report(text: &str) -> Option<Program> {
    let (pid, rest) = after(text, ": pid=")?.split_once(", comm=")?;
    named(rest.split(", seqno=").next(), pid)
}

/// `[00ff8f3000 game[7]]`, or `game[7]: channel 2 killed!`
fn in_channel(text: &str) -> Option<Program> {
    let (start, rest) = text.rsplit_once('[')?;
    let name = start.rsplit([' ', '[']).next();
    named(name.filter(|name| !name.is_empty()), before(rest, "]")?)
        .filter(|program| program.name.is_some())
}

/// `in game [7]`, or `[drm] game[7] context reset`
fn in_intel_hang(text: &str) -> Option<Program> {
    let mention = if text.contains("GPU HANG") || text.contains("Timedout job") {
        before(after(text, " in ")?, "]")?
    } else {
        let start = before(text, "] context reset")?;
        let (_, mention) = start.rsplit_once("] ").or(start.rsplit_once(": "))?;
        mention
    };
    let (name, pid) = mention.rsplit_once('[')?;
    named(Some(name), pid)
}

/// `process game pid 7 thread`
fn in_amd_report(text: &str) -> Option<Program> {
    let rest = after(text, "process ").or(after(text, "Process "))?;
    let (name, rest) = rest.split_once(" pid ")?;
    named(Some(name), first_word(rest))
}

/// The status with which a call inside NVIDIA's driver failed. Lines give it as
/// `status=0x0000000f`, `status 0xf`, `[NV_ERR_GPU_IS_LOST] (0x0000000F)` or `failed!
/// (0x62:0xf:2131)`.
pub fn nvidia_status(lower: &str) -> Option<u32> {
    let rest = after(lower, "] (0x")
        .or_else(|| after(after(lower, "failed! (0x")?, ":0x"))
        .or_else(|| {
            let (_, rest) = lower.rsplit_once("status")?;
            rest.trim_start_matches([' ', '=', ':']).strip_prefix("0x")
        })?;
    let mut digits = rest.split(|c: char| !c.is_ascii_hexdigit());
    u32::from_str_radix(digits.next()?, 16).ok()
}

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

/// The lines of a `BUG` or an oops. Documentation/admin-guide/bug-hunting.rst.
pub fn crash_marker(text: &str) -> Option<Marker> {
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
