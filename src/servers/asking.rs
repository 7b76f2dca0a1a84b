//! Connecting to a server, and sending the requests that its kind calls for.

use super::answer::{Answer, Trouble};
use super::apis::ApiClient;
use super::catalog::{OLLAMA, ServerKind};
use super::endpoint::Endpoint;
use super::ollama_host::OllamaHost;
use crate::os::network;
use crate::os::root::Root;
use crate::snapshot::server::Model;
use crate::units::Pid;
use crate::wire::http_client::{self, HttpFailure, HttpRequest, Reply};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Instant;

/// All that is needed to ask one server.
pub struct Question {
    pub kind: &'static ServerKind,
    pub target: Addressee,
    /// The server was started with an idle timer.
    pub may_sleep: bool,
    /// The models in its last answer.
    pub earlier: Vec<Model>,
}

/// The server that a request goes to.
pub enum Addressee {
    Process(Pid, Endpoint),
    /// Where our own user's `OLLAMA_HOST` points.
    Configured(OllamaHost),
}

/// An answer, and whether it came from another machine.
pub struct Answered {
    pub answer: Answer,
    /// The server runs on another machine.
    pub remote: bool,
}

impl Question {
    pub fn to_ollama(host: OllamaHost) -> Question {
        Question {
            kind: OLLAMA,
            target: Addressee::Configured(host),
            may_sleep: false,
            earlier: Vec::new(),
        }
    }

    pub fn ask(&self, root: &Root, deadline: Instant) -> Answered {
        match &self.target {
            Addressee::Process(pid, endpoint) => Answered {
                answer: self.ask_process(root, *pid, endpoint, deadline),
                remote: false,
            },
            Addressee::Configured(host) => self.ask_configured(host, deadline),
        }
    }

    fn ask_process(&self, root: &Root, pid: Pid, endpoint: &Endpoint, deadline: Instant) -> Answer {
        // Which addresses are local depends on the namespace, so this is checked inside it.
        let ask_if_local = || {
            if endpoint.routes.iter().all(is_local) {
                self.call_api(&endpoint.routes, None, deadline)
            } else {
                Trouble::ForeignAddress.into()
            }
        };
        if endpoint.in_other_namespace {
            network::inside_namespace_of(root, pid, ask_if_local)
                .unwrap_or(Trouble::OtherNamespace.into())
        } else {
            ask_if_local()
        }
    }

    fn ask_configured(&self, host: &OllamaHost, deadline: Instant) -> Answered {
        if host.https {
            return Answered {
                answer: Trouble::Https.into(),
                remote: !looks_local(host),
            };
        }
        let routes = resolve(host);
        Answered {
            answer: self.call_api(&routes, Some(host), deadline),
            remote: !routes.iter().any(is_local),
        }
    }

    fn call_api(
        &self,
        routes: &[SocketAddr],
        configured: Option<&OllamaHost>,
        deadline: Instant,
    ) -> Answer {
        let client = ApiClient {
            exchange: &|path, json| exchange(routes, configured, path, json, deadline),
            may_sleep: self.may_sleep,
            earlier: &self.earlier,
        };
        let mut answer = Answer::default();
        let result = (self.kind.api)(&client, &mut answer);
        answer.trouble = result.err();
        answer
    }
}

/// Sends one request over the first route that is not unreachable.
fn exchange(
    routes: &[SocketAddr],
    configured: Option<&OllamaHost>,
    path: &str,
    json: Option<&str>,
    deadline: Instant,
) -> Result<Reply, HttpFailure> {
    let prefix = configured.map_or("", |host| &host.prefix);
    let path = format!("{prefix}{path}");
    for &route in routes {
        let host = match configured {
            Some(host) => host.authority(),
            None => route.to_string(),
        };
        let request = HttpRequest {
            host: &host,
            path: &path,
            json,
        };
        let result = http_client::exchange(route, &request, deadline);
        if result != Err(HttpFailure::Unreachable) {
            return result;
        }
    }
    Err(HttpFailure::Unreachable)
}

/// Empty if the name is unknown.
fn resolve(host: &OllamaHost) -> Vec<SocketAddr> {
    // A rescue image has no /etc/hosts.
    if host.host.eq_ignore_ascii_case("localhost") {
        return vec![(Ipv4Addr::LOCALHOST, host.port).into()];
    }
    match (host.host.as_str(), host.port).to_socket_addrs() {
        Ok(addresses) => addresses.collect(),
        Err(_) => Vec::new(),
    }
}

fn is_local(route: &SocketAddr) -> bool {
    network::is_local(route.ip())
}

/// Whether the host is this machine, as far as can be told without resolving a name.
pub fn looks_local(host: &OllamaHost) -> bool {
    host.host.eq_ignore_ascii_case("localhost") || host.host.parse().is_ok_and(network::is_local)
}
