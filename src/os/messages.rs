//! What the front and the worker say to each other, and how it travels through a pipe.

use super::terminal::{WindowSize, write_all};
use crate::units::Bytes;
use rustix::fd::BorrowedFd;
use rustix::io;

/// From the worker to the front.
#[derive(Debug, PartialEq)]
pub enum Message {
    /// For standard output.
    Output(Vec<u8>),
    /// For standard error.
    Complaint(String),
    /// One picture of a full-screen view.
    Frame(Vec<u8>),
    /// A service has started. From here on it may be silent for any length of time.
    Ready,
    /// The user has asked to leave the full-screen view.
    Quit,
    /// `--kill-stuck` is about to end the recorded command.
    EndsCommand,
    Ended(Ending),
    /// It has panicked, and says where.
    Crashed(String),
    /// It has started a program in this process group, which must not outlive it.
    GroupStarted(u32),
    GroupEnded(u32),
}

/// How the worker's job ended.
#[derive(Debug, PartialEq)]
pub struct Ending {
    pub status: u8,
    /// Why it could not do its work.
    pub failure: Option<String>,
    /// A thread is in a read, so the process may not disappear.
    pub is_stuck: bool,
}

/// From the front to the worker.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// What the terminal has sent to a full-screen view.
    Typed(Vec<u8>),
    Resize(WindowSize),
    Stop,
    /// The recorded command has ended. `peak_rss` is that of its largest process.
    CommandEnded {
        status: u8,
        peak_rss: Bytes,
    },
}

const OUTPUT: u8 = b'o';
const COMPLAINT: u8 = b'e';
const FRAME: u8 = b'f';
const READY: u8 = b'r';
const QUIT: u8 = b'Q';
const ENDS_COMMAND: u8 = b'K';
const TYPED: u8 = b'k';
const ENDED: u8 = b'x';
const CRASHED: u8 = b'p';
const GROUP_STARTED: u8 = b'g';
const GROUP_ENDED: u8 = b'G';
const RESIZE: u8 = b'w';
const STOP: u8 = b'q';
const COMMAND_ENDED: u8 = b'c';

/// A byte for the kind, and eight for the length of what follows.
const HEADER_LENGTH: usize = 9;

impl Message {
    pub(super) fn send(&self, pipe: BorrowedFd<'_>) {
        match self {
            Message::Output(bytes) => send(pipe, OUTPUT, bytes),
            Message::Complaint(text) => send(pipe, COMPLAINT, text.as_bytes()),
            Message::Frame(bytes) => send(pipe, FRAME, bytes),
            Message::Ready => send(pipe, READY, &[]),
            Message::Quit => send(pipe, QUIT, &[]),
            Message::EndsCommand => send(pipe, ENDS_COMMAND, &[]),
            Message::Crashed(text) => send(pipe, CRASHED, text.as_bytes()),
            Message::GroupStarted(group) => send(pipe, GROUP_STARTED, &group.to_le_bytes()),
            Message::GroupEnded(group) => send(pipe, GROUP_ENDED, &group.to_le_bytes()),
            Message::Ended(ending) => {
                let mut payload = vec![ending.status, u8::from(ending.is_stuck)];
                payload.extend_from_slice(ending.failure.as_deref().unwrap_or_default().as_bytes());
                send(pipe, ENDED, &payload);
            }
        }
    }

    /// `None` once the worker has closed the pipe.
    pub(super) fn receive(pipe: BorrowedFd<'_>) -> Option<Message> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (kind, payload) = receive(pipe)?;
        Some(match (kind, &payload[..]) {
            (OUTPUT, _) => Message::Output(payload),
            (FRAME, _) => Message::Frame(payload),
            (COMPLAINT, bytes) => Message::Complaint(text(bytes)),
            (CRASHED, bytes) => Message::Crashed(text(bytes)),
            (READY, _) => Message::Ready,
            (QUIT, _) => Message::Quit,
            (ENDS_COMMAND, _) => Message::EndsCommand,
            (GROUP_STARTED, bytes) => {
                Message::GroupStarted(u32::from_le_bytes(*bytes.first_chunk()?))
            }
            (GROUP_ENDED, bytes) => Message::GroupEnded(u32::from_le_bytes(*bytes.first_chunk()?)),
            (ENDED, [status, is_stuck, failure @ ..]) => Message::Ended(Ending {
                status: *status,
                failure: (!failure.is_empty()).then(|| text(failure)),
                is_stuck: *is_stuck != 0,
            }),
            _ => return None,
        })
    }
}

impl Request {
    /// The pipe does not block, and a request is short enough to be written whole or not at all.
    pub(super) fn send(self, pipe: BorrowedFd<'_>) {
        let (kind, payload) = match self {
            Request::Resize(size) => (
                RESIZE,
                [size.columns.to_le_bytes(), size.rows.to_le_bytes()].concat(),
            ),
            Request::Typed(bytes) => (TYPED, bytes),
            Request::Stop => (STOP, Vec::new()),
            Request::CommandEnded { status, peak_rss } => (
                COMMAND_ENDED,
                [&[status][..], &peak_rss.0.to_le_bytes()].concat(),
            ),
        };
        let _ = io::write(pipe, &[&header(kind, &payload)[..], &payload].concat());
    }

    /// A front that has gone counts as a request to stop.
    pub(super) fn receive(pipe: BorrowedFd<'_>) -> Request {
        let Some((kind, payload)) = receive(pipe) else {
            return Request::Stop;
        };
        match (kind, &payload[..]) {
            (RESIZE, &[a, b, c, d]) => Request::Resize(WindowSize {
                columns: u16::from_le_bytes([a, b]),
                rows: u16::from_le_bytes([c, d]),
            }),
            (TYPED, _) => Request::Typed(payload),
            (COMMAND_ENDED, &[status, ref peak @ ..]) => Request::CommandEnded {
                status,
                peak_rss: Bytes(peak.try_into().map_or(0, u64::from_le_bytes)),
            },
            _ => Request::Stop,
        }
    }
}

fn header(kind: u8, payload: &[u8]) -> [u8; HEADER_LENGTH] {
    let mut header = [kind; HEADER_LENGTH];
    header[1..].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    header
}

fn send(pipe: BorrowedFd<'_>, kind: u8, payload: &[u8]) {
    /// Up to this length, copying the payload costs less than waking the reader twice.
    const SHORT: usize = 16 * 1024;
    let header = header(kind, payload);
    let _ = if payload.len() <= SHORT {
        write_all(pipe, &[&header[..], payload].concat())
    } else {
        write_all(pipe, &header).and_then(|()| write_all(pipe, payload))
    };
}

fn receive(pipe: BorrowedFd<'_>) -> Option<(u8, Vec<u8>)> {
    let mut header = [0; HEADER_LENGTH];
    fill(pipe, &mut header)?;
    let [kind, length @ ..] = header;
    let mut payload = vec![0; u64::from_le_bytes(length) as usize];
    fill(pipe, &mut payload)?;
    Some((kind, payload))
}

fn fill(pipe: BorrowedFd<'_>, mut space: &mut [u8]) -> Option<()> {
    while !space.is_empty() {
        match io::retry_on_intr(|| io::read(pipe, &mut *space)) {
            Ok(count @ 1..) => space = &mut space[count..],
            _ => return None,
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fd::AsFd;

    #[test]
    fn every_message_arrives_as_it_was_sent() {
        let (read, write) = rustix::pipe::pipe().unwrap();
        let ending = |failure| {
            Message::Ended(Ending {
                status: 3,
                failure,
                is_stuck: true,
            })
        };
        for message in [
            Message::Output(Vec::new()),
            Message::Frame(vec![7; 20_000]),
            Message::Complaint("é".into()),
            Message::Ready,
            Message::Quit,
            Message::Crashed("here".into()),
            Message::GroupStarted(70_000),
            Message::GroupEnded(7),
            ending(None),
            ending(Some("why".into())),
        ] {
            message.send(write.as_fd());
            assert_eq!(Message::receive(read.as_fd()), Some(message));
        }
        let size = WindowSize {
            columns: 300,
            rows: 24,
        };
        for request in [
            Request::Resize(size),
            Request::CommandEnded {
                status: 9,
                peak_rss: Bytes::mib(5),
            },
            Request::Typed(b"\x1b[A".into()),
            Request::Stop,
        ] {
            request.clone().send(write.as_fd());
            assert_eq!(Request::receive(read.as_fd()), request);
        }
        drop(write);
        assert_eq!(Message::receive(read.as_fd()), None);
    }
}
