//! The alternate screen and single keys, for a full-screen view.

use super::{lock, terminal};
use rustix::fd::BorrowedFd;
use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Alternate screen, no cursor, marks around pasted text, and no wrapping: a frame drawn for a
/// wider window must not scroll.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?2004h\x1b[?7l\x1b[2J";

const CLEAR: &[u8] = b"\x1b[2J";
const CLEAR_LINE: &[u8] = b"\x1b[K";
const LEAVE: &[u8] = b"\x1b[0m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";

/// `Some` while the screen is ours. It is static for the sake of the panic hook.
static ENTERED: Mutex<Option<Entered>> = Mutex::new(None);

/// Under `timeout` the view is in the background from the start, and is meant to be seen there.
static HAS_HAD_KEYBOARD: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Entered {
    /// The keyboard's earlier modes, if it is ours too.
    keyboard_modes: Option<Termios>,
    /// What is on the screen.
    frame: Vec<u8>,
}

pub fn restore_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        leave();
        terminal::complain(&format!("internal error, please report it: {panic}"));
    }));
}

fn enter() {
    let mut entered = lock(&ENTERED);
    let entered = entered.get_or_insert_with(|| {
        let _ = terminal::print(ENTER);
        Entered::default()
    });
    // A shell's `fg` sends no signal to a job that runs already, so this is tried at every frame.
    if entered.keyboard_modes.is_none() {
        entered.keyboard_modes = take_keyboard();
    }
}

fn is_in_foreground() -> bool {
    termios::tcgetpgrp(stdin())
        .ok()
        .is_none_or(|group| group == rustix::process::getpgrp())
}

/// Returns its earlier modes.
fn take_keyboard() -> Option<Termios> {
    // Touching the keyboard from the background, as under `timeout`, would stop the process.
    let earlier = termios::tcgetattr(stdin())
        .ok()
        .filter(|_| is_in_foreground())?;
    HAS_HAD_KEYBOARD.store(true, Relaxed);
    let mut modes = earlier.clone();
    modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    modes.special_codes[SpecialCodeIndex::VMIN] = 1;
    modes.special_codes[SpecialCodeIndex::VTIME] = 0;
    let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &modes);
    Some(earlier)
}

pub fn leave() {
    let Some(entered) = lock(&ENTERED).take() else {
        return;
    };
    if let Some(modes) = entered.keyboard_modes {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &modes);
    }
    let _ = terminal::print(LEAVE);
}

/// For when something else may have drawn on the screen.
pub fn clear() {
    if let Some(entered) = &mut *lock(&ENTERED) {
        entered.frame.clear();
        let _ = terminal::print(CLEAR);
    }
}

/// Draws the lines that differ from the last frame's. All lines must be equally wide.
pub fn draw(frame: &[u8]) -> rustix::io::Result<()> {
    // After Ctrl+Z and `bg`, the screen is the shell's until `fg`.
    if HAS_HAD_KEYBOARD.load(Relaxed) && !is_in_foreground() {
        return Ok(());
    }
    enter();
    let earlier = match &mut *lock(&ENTERED) {
        Some(entered) => std::mem::replace(&mut entered.frame, frame.to_vec()),
        None => Vec::new(),
    };
    let mut old_lines = earlier.split(|&byte| byte == b'\n');
    let mut new_lines = frame.split(|&byte| byte == b'\n');
    let mut changes = Vec::new();
    for row in 1.. {
        let old = old_lines.next().unwrap_or_default();
        let new = new_lines.next().unwrap_or_default();
        if old.is_empty() && new.is_empty() {
            break;
        } else if old != new {
            changes.extend_from_slice(format!("\x1b[{row}H").as_bytes());
            changes.extend_from_slice(if new.is_empty() { CLEAR_LINE } else { new });
        }
    }
    terminal::print(&changes)
}

/// The keyboard, if it is ours.
pub fn keyboard() -> Option<BorrowedFd<'static>> {
    lock(&ENTERED)
        .as_ref()?
        .keyboard_modes
        .is_some()
        .then(stdin)
}

/// What has been typed. `None` once the terminal has gone.
pub fn read_typed() -> Option<Vec<u8>> {
    let mut bytes = [0; 1024];
    let length = rustix::io::retry_on_intr(|| rustix::io::read(stdin(), &mut bytes)).ok()?;
    (length > 0).then(|| bytes[..length].to_vec())
}
