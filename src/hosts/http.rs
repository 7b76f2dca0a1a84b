//! Reads the snapshots of a running `gpuwho serve`.

use super::target::Server;
use super::{OnAnswer, Schedule, reply, silence};
use crate::wire::http_client::{HttpFailure, HttpRequest, exchange};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

/// With an interval, it returns only when a request fails.
pub fn ask(server: &Server, schedule: Schedule, on_answer: OnAnswer<'_>) -> Result<(), String> {
    let authority = format!("{}:{}", server.host, server.port);
    let addresses = Vec::from_iter(
        authority
            .to_socket_addrs()
            .map_err(|_| "its name cannot be resolved")?,
    );
    loop {
        let asked_at = Instant::now();
        on_answer(reply::parse(fetch(
            &addresses,
            &authority,
            schedule.timeout,
        )?)?);
        let Some(interval) = schedule.interval else {
            return Ok(());
        };
        std::thread::sleep(interval.saturating_sub(asked_at.elapsed()));
    }
}

fn fetch(addresses: &[SocketAddr], authority: &str, timeout: Duration) -> Result<Vec<u8>, String> {
    let request = HttpRequest {
        host: authority,
        path: "/snapshot.json",
        json: None,
    };
    let deadline = Instant::now() + timeout;
    let mut outcome = Err(HttpFailure::Unreachable);
    // A name such as localhost has an address of each family, and the server listens on one.
    for &address in addresses {
        if matches!(
            outcome,
            Err(HttpFailure::Unreachable | HttpFailure::Refused)
        ) {
            outcome = exchange(address, &request, deadline);
        }
    }
    Err(match outcome {
        Ok(reply) if reply.status == 200 => return Ok(reply.body),
        Ok(reply) => format!(
            "it answers /snapshot.json with HTTP status {}",
            reply.status
        ),
        Err(HttpFailure::Refused) => {
            "connection refused; does gpuwho serve --host 0.0.0.0 run there?".into()
        }
        Err(HttpFailure::Unreachable) => "it cannot be reached".into(),
        Err(HttpFailure::TimedOut) => silence(timeout),
        Err(HttpFailure::TooLarge) => reply::TOO_LARGE.into(),
        Err(HttpFailure::NotHttp) => "its reply is not HTTP, or was cut off".into(),
    })
}
