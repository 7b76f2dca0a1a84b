//! Which processes make up each server.

use super::catalog::{self, Recognised, Role, ServerKind, flag_value};
use crate::collect::processes::with_cmdline;
use crate::kernel::cmdline::{arguments, base_name};
use crate::kernel::process;
use crate::os::reader::{ProcessFolder, Reader};
use crate::text::clean_name;
use crate::units::Pid;
use std::collections::BTreeMap;

/// In a made-up tree the parents can form a loop, so the search for ancestors needs a limit.
const MAX_GENERATIONS: usize = 16;

/// What a command line says.
#[derive(Clone)]
pub struct Launch {
    pub kind: &'static ServerKind,
    pub role: Role,
    pub port: Option<u16>,
    /// The model file, alias and port, by which a model is tied to this process.
    pub keys: Vec<String>,
    /// It was given an idle timer.
    pub may_sleep: bool,
    /// It was told to serve no TCP port.
    pub portless: bool,
}

/// One process of a server.
pub struct FamilyMember {
    pub pid: Pid,
    /// Its own, or that of its nearest ancestor in the catalog.
    pub launch: Launch,
    pub is_in_catalog: bool,
}

/// A server and its descendants.
pub struct Family {
    pub pid: Pid,
    pub launch: Launch,
    /// The server itself is among them.
    pub members: Vec<FamilyMember>,
}

/// Called for every process, so it reads one short file and allocates nothing.
pub fn is_of_interest(reader: &mut Reader, pid: Pid) -> bool {
    let is_candidate = reader
        .bytes(&ProcessFolder::new(pid), "comm")
        .is_ok_and(|comm| catalog::is_candidate(comm.trim_ascii_end()));
    is_candidate && with_cmdline(reader, pid, |line| catalog::recognise(line).is_some())
}

impl Launch {
    fn parse(line: &[u8]) -> Option<Launch> {
        let Recognised { kind, role } = catalog::recognise(line)?;
        let port = kind.port_on_command_line(line);
        let model_file = flag_value(line, &["--model", "-m"]).map(base_name);
        let alias = flag_value(line, &["--alias", "-a"]);
        let keys = [
            model_file.map(clean_name),
            alias.map(clean_name),
            port.map(|port| port.to_string()),
        ];
        let host_is_socket =
            flag_value(line, &["--host"]).is_some_and(|host| host.ends_with(b".sock"));
        Some(Launch {
            kind,
            role,
            port,
            keys: keys.into_iter().flatten().collect(),
            may_sleep: has_flag(line, &["--sleep-idle", "--sleep_idle"]),
            portless: host_is_socket || has_flag(line, &["--uds", "--headless"]),
        })
    }
}

/// Whether any argument starts with one of `starts`.
fn has_flag(line: &[u8], starts: &[&str]) -> bool {
    arguments(line).any(|argument| {
        starts
            .iter()
            .any(|start| argument.starts_with(start.as_bytes()))
    })
}

fn parent_of(reader: &mut Reader, pid: Pid) -> Option<Pid> {
    let bytes = reader.bytes(&ProcessFolder::new(pid), "stat").ok()?;
    let stat = process::stat(bytes)?.stat;
    (stat.parent > 0).then_some(stat.parent)
}

/// The process itself, then its parent, and so on.
fn self_and_ancestors(reader: &mut Reader, pid: Pid) -> Vec<Pid> {
    std::iter::successors(Some(pid), |&pid| parent_of(reader, pid))
        .take(MAX_GENERATIONS)
        .collect()
}

/// Every process in `recognised` or `holders` goes to the outermost server that it descends from.
pub fn find(reader: &mut Reader, recognised: &[Pid], holders: &[Pid]) -> Vec<Family> {
    let mut launches = BTreeMap::new();
    for &pid in recognised {
        if let Some(launch) = with_cmdline(reader, pid, Launch::parse) {
            launches.insert(pid, launch);
        }
    }
    let other_holders = holders.iter().filter(|pid| !recognised.contains(pid));
    let mut families: Vec<Family> = Vec::new();
    for &pid in recognised.iter().chain(other_holders) {
        let ancestry = self_and_ancestors(reader, pid);
        let mut in_catalog = ancestry
            .iter()
            .filter_map(|pid| launches.get_key_value(pid));
        let Some((&nearest_pid, nearest_launch)) = in_catalog.clone().next() else {
            continue;
        };
        let outermost_server = in_catalog.rfind(|(_, launch)| launch.role == Role::Server);
        let Some((&server_pid, server_launch)) = outermost_server else {
            continue;
        };
        let member = FamilyMember {
            pid,
            launch: nearest_launch.clone(),
            is_in_catalog: nearest_pid == pid,
        };
        match families.iter_mut().find(|family| family.pid == server_pid) {
            Some(family) => family.members.push(member),
            None => families.push(Family {
                pid: server_pid,
                launch: server_launch.clone(),
                members: vec![member],
            }),
        }
    }
    families
}
