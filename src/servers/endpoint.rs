//! The one address at which a server may be asked. Ports are never tried in turn: a stray request
//! corrupts a ZeroMQ peer. Any user can pose as a server, so its command line and environment are
//! believed only about the port.

use super::catalog::{OtherPorts, Role};
use super::family::{Family, FamilyMember};
use super::ollama_host;
use crate::collect::process_table::list_pids;
use crate::collect::threads::memory_lock;
use crate::kernel::cmdline::arguments;
use crate::kernel::process;
use crate::kernel::sockets::{self, Listener};
use crate::os::reader::{ProcessFolder, ReadError, Reader};
use crate::text::bytes::{before, number};
use crate::units::{Pid, Uid};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::ControlFlow;

/// Where a server listens.
#[derive(Clone)]
pub struct Endpoint {
    pub bound: SocketAddr,
    /// Where that socket can be reached. A second route is there only in case IPv6 is switched off.
    pub routes: Vec<SocketAddr>,
    pub in_other_namespace: bool,
}

/// What the sockets of a server's processes tell.
pub struct Listening {
    /// `None` if no port is known to be that of the API.
    pub endpoint: Option<Endpoint>,
    /// The descriptors of all its processes could be seen.
    pub descriptors_visible: bool,
}

/// A listening socket that may be the server's.
struct CandidateSocket {
    listener: Listener,
    /// It may belong to a process that serves the API, and not just to a worker.
    may_serve_api: bool,
}

pub fn find(reader: &mut Reader, family: &Family) -> Listening {
    let table = listeners(reader, &ProcessFolder::new(family.pid));
    let mut candidates = Vec::new();
    let mut descriptors_visible = true;
    for member in &family.members {
        let may_serve_api = member.is_in_catalog
            && member.launch.role == Role::Server
            && member.launch.kind.label == family.launch.kind.label;
        let listed = reader.descriptors(&ProcessFolder::new(member.pid), &mut |descriptor| {
            if let Some(inode) = sockets::inode(descriptor.target)
                && let Some(&listener) = table.iter().find(|listener| listener.inode == inode)
            {
                candidates.push(CandidateSocket {
                    listener,
                    may_serve_api,
                });
            }
        });
        if listed == Err(ReadError::Denied) {
            descriptors_visible = false;
        }
    }
    // Where the descriptors are hidden, any socket of the server's user could be the server's.
    let guessed_by_uid = if descriptors_visible {
        None
    } else {
        uid_of(reader, family.pid)
    };
    for &listener in &table {
        if Some(listener.uid) == guessed_by_uid {
            candidates.push(CandidateSocket {
                listener,
                may_serve_api: true,
            });
        }
    }
    let endpoint = choose(reader, family, &candidates, guessed_by_uid).map(|listener| Endpoint {
        bound: listener.address,
        routes: routes(listener.address, &table),
        in_other_namespace: is_in_other_namespace(reader, family.pid, listener),
    });
    Listening {
        endpoint,
        descriptors_visible,
    }
}

/// Takes the stated or the default port, and failing that the only one that can be the API's.
/// `guessed_by_uid` is set if the candidates include all the sockets of that user.
fn choose(
    reader: &mut Reader,
    family: &Family,
    candidates: &[CandidateSocket],
    guessed_by_uid: Option<Uid>,
) -> Option<Listener> {
    if family.launch.portless {
        return None;
    }
    let kind = family.launch.kind;
    let stated = stated_port(reader, family);
    if let Some(listener) = on_port(candidates, stated.unwrap_or(kind.default_port)) {
        return Some(listener);
    }
    // Such a server is still loading, and what it has opened so far is not HTTP.
    let is_still_loading = kind.other_ports == OtherPorts::Fragile
        && (stated.is_some() || guessed_by_uid.is_some() || kind.label == "SGLang");
    if is_still_loading {
        return None;
    }
    let port = only_possible_port(family, candidates)?;
    // The user's only port could be another program's.
    if let Some(uid) = guessed_by_uid
        && runs_other_programs(reader, family, uid)
    {
        return None;
    }
    on_port(candidates, port)
}

/// The server's descendants that are in the catalog themselves.
fn known_children(family: &Family) -> impl Iterator<Item = &FamilyMember> {
    family
        .members
        .iter()
        .filter(|member| member.is_in_catalog && member.pid != family.pid)
}

/// The port that the server was given, or that it passed on to the child that serves for it.
fn stated_port(reader: &mut Reader, family: &Family) -> Option<u16> {
    let own_port = family
        .launch
        .port
        .or_else(|| port_from_environment(reader, family));
    let children_have_own_ports = family.launch.kind.other_ports == OtherPorts::OfChildren;
    if own_port.is_some() || children_have_own_ports {
        return own_port;
    }
    known_children(family)
        .filter(|child| child.launch.role == Role::Server)
        .find_map(|child| child.launch.port)
}

/// Prefers IPv4 where the port is open in both versions.
fn on_port(candidates: &[CandidateSocket], port: u16) -> Option<Listener> {
    candidates
        .iter()
        .map(|candidate| candidate.listener)
        .filter(|listener| listener.address.port() == port)
        .min_by_key(|listener| listener.address.is_ipv6())
}

/// `None` unless exactly one port is left once those with another known use are set aside.
fn only_possible_port(family: &Family, candidates: &[CandidateSocket]) -> Option<u16> {
    let has_other_use = |port| {
        family.launch.kind.side_ports.contains(&port)
            || known_children(family).any(|child| child.launch.port == Some(port))
    };
    let mut ports = candidates
        .iter()
        .filter(|candidate| candidate.may_serve_api)
        .map(|candidate| candidate.listener.address.port())
        .filter(|&port| !has_other_use(port));
    let first = ports.next()?;
    ports.all(|port| port == first).then_some(first)
}

fn uid_of(reader: &mut Reader, pid: Pid) -> Option<Uid> {
    process::status(reader.head(&ProcessFolder::new(pid), "status").ok()?).uid
}

fn runs_other_programs(reader: &mut Reader, family: &Family, uid: Uid) -> bool {
    let is_member = |pid| family.members.iter().any(|member| member.pid == pid);
    list_pids(reader)
        .into_iter()
        .any(|pid| !is_member(pid) && uid_of(reader, pid) == Some(uid))
}

fn port_from_environment(reader: &mut Reader, family: &Family) -> Option<u16> {
    let names = family.launch.kind.port_variables;
    if names.is_empty() {
        return None;
    }
    reader.in_group(memory_lock(), |reader| {
        let environment = reader.environment(&ProcessFolder::new(family.pid)).ok()?;
        names
            .iter()
            .find_map(|name| port_in_variable(environment, name))
    })
}

fn port_in_variable(environment: &[u8], name: &str) -> Option<u16> {
    let value = arguments(environment)
        .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    if name == "OLLAMA_HOST" {
        Some(ollama_host::parse(&String::from_utf8_lossy(value)).port)
    } else {
        port_in(value)
    }
}

/// The listening sockets in the network namespace of the process in `folder`.
fn listeners(reader: &mut Reader, folder: &str) -> Vec<Listener> {
    // A copied tree may have only the table of the process that made it.
    let folder = if reader.root().has_live_proc() || reader.exists(folder, "net") {
        folder
    } else {
        "proc"
    };
    let mut found = Vec::new();
    for table in ["net/tcp", "net/tcp6"] {
        let _ = reader.lines(folder, table, &mut |row| {
            found.extend(sockets::listener(row));
            ControlFlow::Continue(())
        });
    }
    found
}

fn routes(bound: SocketAddr, table: &[Listener]) -> Vec<SocketAddr> {
    if !bound.ip().is_unspecified() {
        return vec![bound];
    }
    let ipv4_loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, bound.port()));
    let ipv6_loopback = SocketAddr::from((Ipv6Addr::LOCALHOST, bound.port()));
    let ipv4_is_taken = table
        .iter()
        .any(|other| other.address.is_ipv4() && other.address.port() == bound.port());
    if bound.is_ipv4() {
        vec![ipv4_loopback]
    } else if ipv4_is_taken {
        vec![ipv6_loopback]
    } else {
        vec![ipv6_loopback, ipv4_loopback]
    }
}

fn is_in_other_namespace(reader: &mut Reader, pid: Pid, listener: Listener) -> bool {
    let is_live = reader.root().has_live_proc();
    let mut ours = reader.link("proc/self", "ns/net");
    if ours.is_err() && !is_live {
        ours = reader.link("proc/1", "ns/net");
    }
    let theirs = reader.link(&ProcessFolder::new(pid), "ns/net");
    match (ours, theirs) {
        (Ok(ours), Ok(theirs)) => ours != theirs,
        // Another user's link is denied, but a socket shows only in its own namespace's table.
        _ => is_live && !listeners(reader, "proc/self").contains(&listener),
    }
}

/// From `8080`, `:8080` or `http://host:8080/path`. Nothing else of such a value is ever used.
pub fn port_in(value: &[u8]) -> Option<u16> {
    let after_colon = value.rsplit(|&byte| byte == b':').next()?;
    number(before(after_colon, b'/')).filter(|&port| port != 0)
}
