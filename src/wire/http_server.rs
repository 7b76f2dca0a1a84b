//! An HTTP/1.0 server on one thread. No socket ever blocks, so a slow client holds up no other.

use super::http_client::header;
use crate::text::bytes::contains;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::BorrowedFd;
use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

const LARGEST_REQUEST: usize = 8 * 1024;
pub const MAX_CONNECTIONS: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const TIME_TO_READ: Duration = Duration::from_secs(30);
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

/// The body is shared, so that many clients cost no more memory than one.
#[derive(Clone)]
pub struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Rc<String>,
}

impl Response {
    pub fn ok(content_type: &'static str, body: String) -> Response {
        Response {
            status: "200 OK",
            content_type,
            body: Rc::new(body),
        }
    }

    pub fn refusal(status: &'static str, reason: &str) -> Response {
        Response {
            status,
            content_type: "text/plain",
            body: Rc::new(format!("{reason}\n")),
        }
    }

    fn head(&self) -> String {
        let Response {
            status,
            content_type,
            body,
        } = self;
        let length = body.len();
        format!(
            "HTTP/1.0 {status}\r\n\
             Content-Type: {content_type}; charset=utf-8\r\n\
             Content-Length: {length}\r\n\
             Allow: GET, HEAD\r\n\
             Cache-Control: no-store\r\n\
             X-Content-Type-Options: nosniff\r\n\
             Connection: close\r\n\
             \r\n"
        )
    }
}

/// What a client has asked for, and the two ends of its connection.
pub struct Request<'a> {
    pub path: &'a str,
    pub query: &'a str,
    pub client: SocketAddr,
    pub server: SocketAddr,
}

/// Makes the response to a request.
pub type Routes<'a> = &'a mut dyn FnMut(&Request<'_>) -> Response;

/// Which names a request may have in its `Host` header.
#[derive(Clone, Copy, PartialEq)]
enum AllowedHosts {
    /// For a server on loopback. Otherwise any web page could read from it, by pointing a name of
    /// its own at 127.0.0.1.
    Loopback,
    Any,
}

struct Connection {
    stream: TcpStream,
    deadline: Instant,
    /// First the request, and once that is complete, the head of the response.
    head: Vec<u8>,
    /// The body of the response; `None` until the request is complete.
    body: Option<Rc<String>>,
    /// How many bytes of the head and the body have been sent.
    sent: usize,
}

/// Serves until `stop` can be read. There are descriptors for `room` connections.
pub fn serve(
    listener: &TcpListener,
    stop: BorrowedFd<'_>,
    room: usize,
    routes: Routes<'_>,
) -> std::io::Result<()> {
    const ONE_SECOND: Timespec = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    listener.set_nonblocking(true)?;
    let allowed = if listener.local_addr()?.ip().to_canonical().is_loopback() {
        AllowedHosts::Loopback
    } else {
        AllowedHosts::Any
    };
    let mut connections: Vec<Connection> = Vec::new();
    let mut accept_failed = false;
    loop {
        // With few descriptors, honest clients would push each other out, so new ones are left to
        // wait in the backlog.
        let is_full = room < MAX_CONNECTIONS && connections.len() >= room.max(1);
        let mut watched = vec![PollFd::new(&stop, PollFlags::IN)];
        // After a failure the listener stays readable, so watching it would make the loop spin.
        if !is_full && !accept_failed {
            watched.push(PollFd::new(listener, PollFlags::IN));
        }
        for connection in &connections {
            watched.push(PollFd::new(&connection.stream, connection.interest()));
        }
        let needs_timeout = !connections.is_empty() || accept_failed;
        let _ = poll(&mut watched, needs_timeout.then_some(&ONE_SECOND));
        let is_stopped = !watched[0].revents().is_empty();
        if is_stopped {
            return Ok(());
        }
        // Only one client is accepted in each round, so that a flood of them cannot push out a
        // client before it has had its turn.
        accept_failed = false;
        if !is_full && let Err(error) = accept(listener, &mut connections) {
            accept_failed = error.kind() != ErrorKind::WouldBlock;
        }
        connections.retain_mut(|connection| {
            let stays_open = connection.advance(allowed, routes);
            stays_open && Instant::now() < connection.deadline
        });
    }
}

fn accept(listener: &TcpListener, connections: &mut Vec<Connection>) -> std::io::Result<()> {
    let (stream, _) = listener.accept()?;
    stream.set_nonblocking(true)?;
    if connections.len() == MAX_CONNECTIONS {
        let oldest_waiting = connections.iter().position(|open| !open.is_sending());
        connections.remove(oldest_waiting.unwrap_or(0));
    }
    connections.push(Connection {
        stream,
        deadline: Instant::now() + TIME_TO_ASK,
        head: Vec::new(),
        body: None,
        sent: 0,
    });
    Ok(())
}

impl Connection {
    fn is_sending(&self) -> bool {
        self.body
            .as_ref()
            .is_some_and(|body| self.sent < self.head.len() + body.len())
    }

    fn interest(&self) -> PollFlags {
        if self.is_sending() {
            PollFlags::OUT
        } else {
            PollFlags::IN
        }
    }

    /// Reads or writes once. Returns whether the connection is to stay open.
    fn advance(&mut self, allowed: AllowedHosts, routes: Routes<'_>) -> bool {
        let outcome = if self.is_sending() {
            self.send()
        } else {
            self.receive(allowed, routes)
        };
        match outcome {
            Ok(count) => count > 0,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        }
    }

    /// Returns how many bytes were sent.
    fn send(&mut self) -> std::io::Result<usize> {
        let unsent = match &self.body {
            Some(body) if self.sent >= self.head.len() => {
                &body.as_bytes()[self.sent - self.head.len()..]
            }
            _ => &self.head[self.sent..],
        };
        let count = self.stream.write(unsent)?;
        self.sent += count;
        if !self.is_sending() {
            self.deadline = Instant::now() + TIME_TO_CLOSE;
            self.stream.shutdown(Shutdown::Write)?;
        }
        Ok(count)
    }

    /// Returns how many bytes came. Input after the request is read and dropped, because closing a
    /// socket with unread input would reset the client's connection.
    fn receive(&mut self, allowed: AllowedHosts, routes: Routes<'_>) -> std::io::Result<usize> {
        let mut chunk = [0; LARGEST_REQUEST];
        let count = self.stream.read(&mut chunk)?;
        if count > 0 && self.body.is_none() {
            self.head.extend_from_slice(&chunk[..count]);
            let (client, server) = (self.stream.peer_addr()?, self.stream.local_addr()?);
            let mut route = |path: &str, query: &str| {
                routes(&Request {
                    path,
                    query,
                    client,
                    server,
                })
            };
            if let Some(response) = answer(&self.head, allowed, &mut route) {
                self.start_sending(response);
            }
        }
        Ok(count)
    }

    fn start_sending(&mut self, response: Response) {
        let wants_only_head = self.head.starts_with(b"HEAD ");
        self.head = response.head().into_bytes();
        self.body = Some(if wants_only_head {
            Rc::default()
        } else {
            response.body
        });
        self.deadline = Instant::now() + TIME_TO_READ;
    }
}

/// `None` while the request is incomplete.
fn answer(
    request: &[u8],
    allowed: AllowedHosts,
    routes: &mut dyn FnMut(&str, &str) -> Response,
) -> Option<Response> {
    let refuse = |status, reason| Some(Response::refusal(status, reason));
    if request.len() > LARGEST_REQUEST {
        return refuse(
            "431 Request Header Fields Too Large",
            "A request may have 8 KiB.",
        );
    }
    let text = String::from_utf8_lossy(request);
    let (request_line, _) = text.split_once('\n')?;
    let Some(RequestLine { method, target }) = RequestLine::parse(request_line) else {
        return refuse("400 Bad Request", "That is not an HTTP/1 request.");
    };
    let has_blank_line = contains(request, b"\n\r\n") || contains(request, b"\n\n");
    if !has_blank_line {
        return None;
    }
    if allowed == AllowedHosts::Loopback
        && let Some(host) = header(request, "host")
        && !names_loopback(&String::from_utf8_lossy(host))
    {
        return refuse(
            "403 Forbidden",
            "On loopback, the Host must be localhost or a loopback address.",
        );
    }
    if method != "GET" && method != "HEAD" {
        return refuse("405 Method Not Allowed", "Use GET.");
    }
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Some(routes(path, query))
}

struct RequestLine<'a> {
    method: &'a str,
    target: &'a str,
}

impl RequestLine<'_> {
    fn parse(line: &str) -> Option<RequestLine<'_>> {
        let words: Vec<_> = line.trim_end().split(' ').collect();
        match words[..] {
            [method, target, version] if version.starts_with("HTTP/1.") => {
                Some(RequestLine { method, target })
            }
            _ => None,
        }
    }
}

fn names_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let address = name
        .trim_start_matches('[')
        .trim_end_matches(']')
        .parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_pass() {
        for host in [
            "localhost",
            "LOCALHOST:80",
            "127.0.0.1:9",
            "[::1]",
            "[::1]:80",
        ] {
            assert!(names_loopback(host), "{host}");
        }
        for host in ["", "localhost.example", "127.0.0.1.example:9", "10.0.0.1"] {
            assert!(!names_loopback(host), "{host}");
        }
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(
            &["GET /metrics?a=1 HTTP/1.1\r\nHost: [::1]:80\r\n\r\n"],
            |request| {
                answer(request, AllowedHosts::Loopback, &mut |path, _| {
                    Response::ok("text/plain", path.into())
                })
            },
        );
    }
}
