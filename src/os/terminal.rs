//! Standard output: what it is, and writing to it.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::BorrowedFd;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};
use rustix::termios;

/// The size of the terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowSize {
    pub columns: u16,
    pub rows: u16,
}

pub fn stderr_is_terminal() -> bool {
    termios::isatty(stderr())
}

pub fn stdout_is_terminal() -> bool {
    termios::isatty(stdout())
}

/// `None` off a terminal, and on a serial console that reports no size.
pub fn window_size() -> Option<WindowSize> {
    let size = termios::tcgetwinsize(stdout()).ok()?;
    (size.ws_col > 0 && size.ws_row > 0).then_some(WindowSize {
        columns: size.ws_col,
        rows: size.ws_row,
    })
}

/// Writes all of `bytes`, unless a signal asks the program to end while the reader is not reading.
pub fn write_all(to: BorrowedFd<'_>, mut bytes: &[u8]) -> rustix::io::Result<()> {
    let already_ending = super::signals::asked_to_end();
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&to, PollFlags::OUT)], None)),
            Err(Errno::INTR) => {}
            Err(errno) => return Err(errno),
        }
        if !already_ending && super::signals::asked_to_end() {
            break;
        }
    }
    Ok(())
}

pub fn print(bytes: &[u8]) -> rustix::io::Result<()> {
    match write_all(stdout(), bytes) {
        // Whoever closed it wants only the exit status.
        Err(Errno::BADF) => Ok(()),
        result => result,
    }
}

/// Prints `gpuwho: message` on standard error.
pub fn complain(message: &str) {
    let _ = write_all(stderr(), format!("gpuwho: {message}\n").as_bytes());
}

/// Replaces the line of progress on standard error, if that is a terminal. Empty text clears it.
pub fn show_progress(text: &str) {
    if termios::isatty(stderr()) {
        let _ = write_all(stderr(), format!("\r{text:<32}\r").as_bytes());
    }
}

/// As [`complain`], but only for a person who is watching.
pub fn hint(message: &str) {
    if termios::isatty(stderr()) {
        complain(message);
    }
}
