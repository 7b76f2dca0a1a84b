//! What a search for free GPUs must know of its caller: its job, its confinement and its holds.

use super::Pipeline;
use super::plan::{Plan, time_for_a_check};
use crate::collect::sample::DeviceSample;
use crate::collect::{access, holds};
use crate::kernel::sockets::{self, Connection};
use crate::kernel::{cgroup, environ, process};
use crate::model::choice::Caller;
use crate::model::selection::UnknownGpu;
use crate::model::visibility::{VARIABLES, Visibility};
use crate::os::holds::{HoldFile, HoldKey, Turn};
use crate::os::reader::{ProcessFolder, Reader};
use crate::os::root::Root;
use crate::os::{child, reason};
use crate::snapshot::Snapshot;
use crate::snapshot::owner::{Hold, Owner, OwnerKind};
use crate::units::Pid;
use crate::units::Uid;
use std::env;
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

const JOB_VARIABLE: &str = "SLURM_JOB_ID";
/// A loop among parents can only come from PIDs that were reused while they were read.
const MAX_ANCESTORS: usize = 256;

/// One look for free GPUs.
pub struct Survey {
    pub snapshot: Snapshot,
    pub caller: Caller,
    /// For a command. It must be kept until the chosen GPUs are held.
    pub _turn: Option<Turn>,
}

impl Pipeline {
    pub fn survey(&mut self, plan: &Plan, is_for_command: bool) -> Result<Survey, UnknownGpu> {
        let reading = self.read_whole(plan);
        let mut snapshot = reading.snapshot;
        let devices = reading.sample.devices;
        let deadline = Instant::now() + time_for_a_check(self.config.timeout);
        let to_check = devices.clone();
        let (cgroup, unreachable) = self
            .lanes
            .run(deadline, &mut Vec::new(), move |reader| {
                let cgroup = reader.bytes("proc/self", "cgroup").map(cgroup::parse);
                (
                    cgroup.unwrap_or_default(),
                    access::unreachable(reader, &to_check),
                )
            })
            .unwrap_or_default();
        let is_set = |name| Some((name, env::var_os(name)?.to_string_lossy().into_owned()));
        let environment = VARIABLES.into_iter().filter_map(is_set).collect();
        let mut caller = Caller {
            // A runtime numbers all cards, and not only those that `--gpu` names.
            visibility: Visibility::new(&snapshot.gpus, &unreachable, &environment),
            ..Caller::default()
        };
        add_job_and_pod(
            &mut caller,
            &Owner {
                cgroup,
                ..Owner::default()
            },
        );

        let file = HoldFile::open(self.lanes.root())
            .ok()
            .filter(|_| is_for_command);
        let turn = file.map(|file| file.wait_for_turn(Instant::now() + self.config.timeout));
        if turn.is_some() {
            self.read_holds_again(&mut snapshot, &devices);
        }
        let holds = Vec::from_iter(snapshot.gpus.iter().flat_map(|gpu| &gpu.holds));
        if !holds.is_empty()
            && let Some(mut proc) = holds::own_proc()
        {
            add_holds(&mut caller, &holds, &mut proc);
        }
        self.selector.narrow(&mut snapshot, plan.log.origin())?;
        Ok(Survey {
            snapshot,
            caller,
            _turn: turn,
        })
    }

    /// Another launch may have had its turn while the GPUs were read.
    fn read_holds_again(&self, snapshot: &mut Snapshot, devices: &[DeviceSample]) {
        let found = holds::read(&mut Reader::unwatched(self.lanes.root().clone()), &[]);
        for (gpu, device) in snapshot.gpus.iter_mut().zip(devices) {
            gpu.holds = holds::on_card(&found, device);
        }
    }
}

/// For the front, just before it becomes the command. The worker has read `root` a moment ago.
pub fn hold_for_command(root: Option<&Path>, keys: &[HoldKey]) -> Result<(), String> {
    let root = Root::open(root.unwrap_or("/".as_ref())).map_err(reason)?;
    HoldFile::open(&root)
        .map_err(reason)?
        .hold_for_good(keys)
        .map_err(reason)
}

fn add_job_and_pod(caller: &mut Caller, owner: &Owner) {
    caller.jobs.extend(OwnerKind::Job.of(owner));
    caller.pods.extend(OwnerKind::Pod.of(owner));
    // A cgroup namespace hides the path, and Slurm 26 leaves the job's number out of it.
    caller.jobs.extend(env::var(JOB_VARIABLE));
    if caller.pods.is_empty() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        caller.pods.extend(env::var("HOSTNAME"));
    }
}

fn add_holds(caller: &mut Caller, holds: &[&Hold], proc: &mut Reader) {
    let lineage = lineage(proc, child::parent_pid());
    let own_cgroup = proc
        .bytes("proc/self", "cgroup")
        .unwrap_or_default()
        .to_vec();
    for hold in holds {
        let is_own = hold.pid.is_some_and(|pid| lineage.contains(&pid))
            || holds::has_inherited(proc, lineage[0], hold.id);
        if is_own {
            caller.own_holds.push(hold.id);
        }
        let Some(folder) = hold.pid.map(ProcessFolder::new) else {
            continue;
        };
        let variables = proc.environment(&folder).unwrap_or_default();
        let job = environ::variable(variables, JOB_VARIABLE).map(crate::text::clean);
        let is_fellow = caller.is_in(&hold.owner)
            || job.is_some_and(|job| caller.jobs.contains(&job))
            // Inside a pod, the cgroup's path does not name it.
            || (!caller.pods.is_empty() && proc.bytes(&folder, "cgroup") == Ok(&own_cgroup));
        if is_fellow {
            caller.fellow_holds.push(hold.id);
        }
    }
}

/// `pid` and its ancestors.
fn lineage(proc: &mut Reader, mut pid: Pid) -> Vec<Pid> {
    let mut lineage = vec![pid];
    while lineage.len() < MAX_ANCESTORS
        && let Some(file) = proc
            .bytes(&ProcessFolder::new(pid), "stat")
            .ok()
            .and_then(process::stat)
    {
        pid = file.stat.parent;
        lineage.push(pid);
    }
    lineage
}

/// Whose socket the client of a connection is. `None` if it is not in this network namespace.
pub fn user_at_other_end(server: SocketAddr, client: SocketAddr) -> Option<Uid> {
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    // The connection is this machine's, whatever `--root` shows.
    let mut reader = Reader::unwatched(Arc::new(Root::open("/".as_ref()).ok()?));
    let mut uid = None;
    for table in ["tcp", "tcp6"] {
        let _ = reader.lines("proc/self/net", table, &mut |row| {
            // A socket that has been closed has no inode, and is listed as root's.
            let is_clients = |end: &Connection| {
                end.local == plain(client) && end.remote == plain(server) && end.inode != 0
            };
            uid = uid.or(sockets::connection(row)
                .filter(is_clients)
                .map(|end| end.uid));
            if uid.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
    }
    uid
}
