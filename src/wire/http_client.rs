//! One HTTP/1.0 exchange, bounded in time and size. There are no proxies and no redirects.

use crate::text::bytes::{before, hex, lines, number, split, words};
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

const LARGEST_BODY: usize = 4 << 20;
const LARGEST_HEAD: usize = 32 << 10;
const LARGEST_REPLY: usize = LARGEST_HEAD + LARGEST_BODY;

/// Why an exchange gave no reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HttpFailure {
    Refused,
    Unreachable,
    TimedOut,
    TooLarge,
    NotHttp,
}

/// A server's answer.
#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

/// What to ask of a server.
pub struct HttpRequest<'a> {
    pub host: &'a str,
    pub path: &'a str,
    /// The body of a POST. Without one, the method is GET.
    pub json: Option<&'a str>,
}

impl HttpRequest<'_> {
    fn text(&self) -> String {
        let HttpRequest { host, path, json } = self;
        let method = if json.is_some() { "POST" } else { "GET" };
        let head = format!("{method} {path} HTTP/1.0\r\nHost: {host}\r\nUser-Agent: gpuwho\r\n");
        match json {
            Some(json) => format!(
                "{head}Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{json}",
                json.len()
            ),
            None => head + "\r\n",
        }
    }
}

/// A stream on which every read ends by the deadline.
struct TimedStream {
    stream: TcpStream,
    deadline: Instant,
}

impl Read for TimedStream {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let timeout = time_until(self.deadline).ok_or(ErrorKind::TimedOut)?;
        self.stream.set_read_timeout(Some(timeout))?;
        self.stream.read(buffer)
    }
}

/// `None` once it has passed.
fn time_until(deadline: Instant) -> Option<Duration> {
    deadline.checked_duration_since(Instant::now())
}

pub fn exchange(
    address: SocketAddr,
    request: &HttpRequest<'_>,
    deadline: Instant,
) -> Result<Reply, HttpFailure> {
    let mut stream = connect(address, deadline)?;
    // The sending side stays open: uvicorn answers nothing after a half-close.
    stream
        .write_all(request.text().as_bytes())
        .map_err(|_| HttpFailure::NotHttp)?;
    receive(&mut TimedStream { stream, deadline })
}

fn connect(address: SocketAddr, deadline: Instant) -> Result<TcpStream, HttpFailure> {
    let timeout = time_until(deadline).ok_or(HttpFailure::TimedOut)?;
    TcpStream::connect_timeout(&address, timeout).map_err(|error| match error.kind() {
        ErrorKind::ConnectionRefused => HttpFailure::Refused,
        ErrorKind::TimedOut => HttpFailure::TimedOut,
        _ => HttpFailure::Unreachable,
    })
}

/// A reply, as far as it has been read.
struct Incoming<'a> {
    source: &'a mut dyn Read,
    bytes: Vec<u8>,
}

impl Incoming<'_> {
    /// Returns how many bytes came, which is 0 at the end of the stream.
    fn read_more(&mut self) -> Result<usize, HttpFailure> {
        let mut chunk = [0; 8192];
        let count = self
            .source
            .read(&mut chunk)
            .map_err(|error| match error.kind() {
                ErrorKind::TimedOut | ErrorKind::WouldBlock => HttpFailure::TimedOut,
                _ => HttpFailure::NotHttp,
            })?;
        if self.bytes.len() + count > LARGEST_REPLY {
            return Err(HttpFailure::TooLarge);
        }
        self.bytes.extend_from_slice(&chunk[..count]);
        Ok(count)
    }

    /// Reads until there are at least `length` bytes in all.
    fn fill_to(&mut self, length: usize) -> Result<(), HttpFailure> {
        if length > LARGEST_REPLY {
            return Err(HttpFailure::TooLarge);
        }
        while self.bytes.len() < length {
            if self.read_more()? == 0 {
                return Err(HttpFailure::NotHttp);
            }
        }
        Ok(())
    }

    /// Where the line that starts at `start` ends, after its line feed.
    fn line_end(&mut self, start: usize) -> Result<usize, HttpFailure> {
        for position in start..start + LARGEST_HEAD {
            self.fill_to(position + 1)?;
            if self.bytes[position] == b'\n' {
                return Ok(position + 1);
            }
        }
        Err(HttpFailure::NotHttp)
    }

    /// Where the blank line after the headers ends.
    fn head_end(&mut self) -> Result<usize, HttpFailure> {
        const PROTOCOL: &[u8] = b"HTTP/";
        self.fill_to(PROTOCOL.len())?;
        if !self.bytes.starts_with(PROTOCOL) {
            return Err(HttpFailure::NotHttp);
        }
        let mut line_start = 0;
        while line_start <= LARGEST_HEAD {
            let line_end = self.line_end(line_start)?;
            if self.bytes[line_start..line_end].trim_ascii().is_empty() {
                return Ok(line_end);
            }
            line_start = line_end;
        }
        Err(HttpFailure::NotHttp)
    }

    /// Joins the chunks in place, by moving each to the front of the buffer.
    fn chunked_body(mut self, head_end: usize) -> Result<Vec<u8>, HttpFailure> {
        let mut body_length = 0;
        let mut size_line_start = head_end;
        loop {
            let start = self.line_end(size_line_start)?;
            let size_line = &self.bytes[size_line_start..start];
            let size = hex(before(size_line, b';')).ok_or(HttpFailure::NotHttp)?;
            if size == 0 {
                self.bytes.truncate(body_length);
                return Ok(self.bytes);
            }
            let end = start.saturating_add(size as usize);
            self.fill_to(end)?;
            self.bytes.copy_within(start..end, body_length);
            body_length += end - start;
            size_line_start = self.line_end(end)?;
        }
    }

    /// Without a `Content-Length`, the body runs to the end of the stream.
    fn plain_body(mut self, head_end: usize) -> Result<Vec<u8>, HttpFailure> {
        if let Some(length) = header(&self.bytes[..head_end], "content-length") {
            let length = number(length).ok_or(HttpFailure::NotHttp)?;
            let end = head_end.saturating_add(length);
            self.fill_to(end)?;
            self.bytes.truncate(end);
        } else {
            while self.read_more()? > 0 {}
        }
        self.bytes.drain(..head_end);
        Ok(self.bytes)
    }
}

/// The value of a header, whatever the letter case of its name.
pub fn header<'a>(head: &'a [u8], name: &str) -> Option<&'a [u8]> {
    lines(head)
        .filter_map(|line| split(line, b':'))
        .find(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()))
        .map(|(_, value)| value)
}

fn receive(source: &mut dyn Read) -> Result<Reply, HttpFailure> {
    let mut incoming = Incoming {
        source,
        bytes: Vec::new(),
    };
    let head_end = incoming.head_end()?;
    let head = &incoming.bytes[..head_end];
    let status = words(head)
        .nth(1)
        .and_then(number)
        .ok_or(HttpFailure::NotHttp)?;
    let is_chunked = header(head, "transfer-encoding")
        .is_some_and(|coding| coding.eq_ignore_ascii_case(b"chunked"));
    let body = if is_chunked {
        incoming.chunked_body(head_end)?
    } else {
        incoming.plain_body(head_end)?
    };
    Ok(Reply { status, body })
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLIES: [&str; 3] = [
        "HTTP/1.1 200 OK\r\ncontent-LENGTH: 5\r\nEmpty: \r\n\r\nhello, and more",
        "HTTP/1.0 200 OK\n\nhello",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
    ];

    #[test]
    fn all_three_framings_give_the_body() {
        for reply in REPLIES {
            assert_eq!(
                receive(&mut reply.as_bytes()),
                Ok(Reply {
                    status: 200,
                    body: b"hello".into()
                })
            );
        }
        crate::fuzz::check(&REPLIES, |mut bytes| receive(&mut bytes));
    }

    #[test]
    fn an_endless_body_is_cut_off() {
        assert_eq!(
            receive(&mut REPLIES[1].as_bytes().chain(std::io::repeat(b'x'))),
            Err(HttpFailure::TooLarge)
        );
    }
}
