//! Which processes make up a job, from their ancestry, their cgroups and their rank variables.

use super::{in_group_of, waits_for_child};
use crate::collect::names::Names;
use crate::collect::processes;
use crate::collect::sample::ProcessSample;
use crate::collect::threads::read_stat;
use crate::kernel::cmdline::is_python;
use crate::kernel::process::Stat;
use crate::os::reader::{ProcessFolder, Reader};
use crate::snapshot::process::ProcessInfo;
use crate::units::{Pid, ProcessId};
use std::collections::BTreeMap;
use std::sync::Arc;

const INIT: Pid = 1;
/// Parents are followed no further, which also ends a cycle in a copied `/proc`.
const MAX_ANCESTORS: usize = 64;

/// What a process is to its job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It does the job's work. A job that is not distributed has one such process.
    Rank,
    /// It descends from that rank, as a data loader's worker does.
    Worker { of: Pid },
    /// A launcher or a shell above the ranks, or another child of one.
    Launcher,
}

/// One process of a job.
#[derive(Clone)]
pub struct Member {
    pub id: ProcessId,
    pub parent: Pid,
    pub role: Role,
    pub info: ProcessInfo,
}

/// Ranks with their launcher and their workers.
#[derive(Clone, Default)]
pub struct Job {
    /// Parents come before their children.
    pub members: Vec<Member>,
    /// It is that of one of [`Seeds::asked`].
    pub is_asked_for: bool,
}

impl Job {
    pub fn ranks(&self) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(|member| member.role == Role::Rank)
    }

    /// Whether `later` is a later state of this job. A script lives on while its programs
    /// change.
    pub fn is_continued_by(&self, later: &Job) -> bool {
        self.is_asked_for == later.is_asked_for
            && later
                .members
                .iter()
                .any(|member| self.members.iter().any(|known| known.id == member.id))
    }

    pub fn has(&self, pid: Pid) -> bool {
        self.members.iter().any(|member| member.id.pid == pid)
    }
}

/// Whose jobs are wanted.
#[derive(Clone, Default)]
pub struct Seeds {
    pub pids: Vec<Pid>,
    /// The job of such a process is found as a whole, beside the several jobs that it may hold.
    pub asked: Vec<Pid>,

    /// All processes that work on a GPU.
    pub gpu_users: Vec<Pid>,
    /// The processes of each model server.
    pub servers: Vec<Vec<Pid>>,
    /// gpuwho's own, which belong to no job.
    pub own: Vec<Pid>,
}

/// A process, as far as is needed to tell who descends from whom.
#[derive(Clone, Copy)]
struct Entry {
    pid: Pid,
    /// Of its folder in `/proc`. Another process with the same PID has another.
    inode: u64,
    parent: Pid,
}

/// What the next search need not read again.
#[derive(Clone, Default)]
pub struct JobFinder {
    /// In the order of their PIDs.
    table: Vec<Entry>,
    known: BTreeMap<Pid, Arc<Known>>,
    names: Arc<Names>,
}

/// Who a process is. It is read again once the process has another name.
struct Known {
    comm: Vec<u8>,
    born: u64,
    sample: ProcessSample,
}

/// One search, during which each process is read at most once.
struct Search<'a> {
    reader: &'a mut Reader,
    seeds: &'a Seeds,
    earlier: &'a JobFinder,
    next: JobFinder,
    children: BTreeMap<Pid, Vec<Pid>>,
    stats: BTreeMap<Pid, Stat>,
}

impl JobFinder {
    /// Returns the jobs of the seeds, and the finder for the next search.
    pub fn find(&self, reader: &mut Reader, seeds: &Seeds) -> (Vec<Job>, JobFinder) {
        let table = self.refreshed_table(reader);
        let mut children: BTreeMap<Pid, Vec<Pid>> = BTreeMap::new();
        for entry in table
            .iter()
            .filter(|entry| entry.pid != entry.parent && !seeds.own.contains(&entry.pid))
        {
            children.entry(entry.parent).or_default().push(entry.pid);
        }
        let next = JobFinder {
            table,
            known: BTreeMap::new(),
            names: self.names.clone(),
        };
        let mut search = Search {
            reader,
            seeds,
            earlier: self,
            next,
            children,
            stats: BTreeMap::new(),
        };
        let mut jobs: Vec<Job> = Vec::new();
        for &seed in &seeds.pids {
            if !jobs.iter().any(|job| job.has(seed))
                && let Some(job) = search.job_of(seed)
            {
                // A later seed may lie above an earlier one.
                jobs.retain(|earlier| !earlier.ranks().all(|rank| job.has(rank.id.pid)));
                jobs.push(job);
            }
        }
        for &seed in &seeds.asked {
            if !jobs.iter().any(|job| job.is_asked_for && job.has(seed))
                && let Some(job) = search.job_of(seed)
            {
                jobs.retain(|earlier| !job.ranks().all(|rank| earlier.has(rank.id.pid)));
                jobs.push(Job {
                    is_asked_for: true,
                    ..job
                });
            }
        }
        (jobs, search.next)
    }

    fn refreshed_table(&self, reader: &mut Reader) -> Vec<Entry> {
        let mut table = Vec::with_capacity(self.table.len());
        let _ = reader.entries("proc", "", &mut |name, inode| {
            table.extend(
                name.to_str()
                    .ok()
                    .and_then(|name| name.parse().ok())
                    .map(|pid| Entry {
                        pid,
                        inode,
                        parent: 0,
                    }),
            );
        });
        table.sort_unstable_by_key(|entry| entry.pid);
        let find = |table: &[Entry], pid| {
            table
                .binary_search_by_key(&pid, |entry| entry.pid)
                .ok()
                .map(|at| table[at])
        };
        for position in 0..table.len() {
            let Entry { pid, inode, .. } = table[position];
            // A process gets another parent only when the first has ended.
            let known = find(&self.table, pid).filter(|known| {
                known.inode == inode && (known.parent == 0 || find(&table, known.parent).is_some())
            });
            let read =
                |reader: &mut Reader| Some(read_stat(reader, &ProcessFolder::new(pid))?.parent);
            table[position].parent = known
                .map(|known| known.parent)
                .or_else(|| in_group_of(reader, pid, read))
                .unwrap_or(0);
        }
        table
    }
}

impl Search<'_> {
    /// `None` if it has ended.
    fn process(&mut self, pid: Pid) -> Option<Arc<Known>> {
        if let Some(known) = self.next.known.get(&pid) {
            return Some(known.clone());
        }
        let (comm, stat) = in_group_of(self.reader, pid, |reader| {
            let file =
                crate::kernel::process::stat(reader.bytes(&ProcessFolder::new(pid), "stat").ok()?)?;
            (!file.stat.has_ended()).then(|| (file.comm.to_vec(), file.stat))
        })?;
        let known = match self
            .earlier
            .known
            .get(&pid)
            .filter(|known| known.born == stat.start_ticks && known.comm == comm)
        {
            Some(known) => known.clone(),
            None => {
                let mut read = processes::read_all(self.reader, &[pid], &self.next.names);
                self.next.names = Arc::new(read.names);
                let mut sample = read.processes.remove(&pid)?;
                // Slurm calls a batch script rank 0, and all that it starts inherit that.
                if sample.info.owner.cgroup.slurm_step.as_deref() == Some("batch")
                    && sample.info.world.size.is_none()
                {
                    sample.info.rank = None;
                }
                Arc::new(Known {
                    comm,
                    born: stat.start_ticks,
                    sample,
                })
            }
        };
        self.stats.insert(pid, stat);
        self.next.known.insert(pid, known.clone());
        Some(known)
    }

    fn children_of(&self, pid: Pid) -> Vec<Pid> {
        self.children.get(&pid).cloned().unwrap_or_default()
    }

    /// `None` for init and for gpuwho, which are the parents of many and part of none.
    fn parent_of(&mut self, pid: Pid) -> Option<(Pid, Arc<Known>)> {
        self.process(pid)?;
        let parent = Some(self.stats[&pid].parent)
            .filter(|&parent| parent > INIT && !self.seeds.own.contains(&parent))?;
        Some((parent, self.process(parent)?))
    }

    fn job_of(&mut self, seed: Pid) -> Option<Job> {
        let top = self.top_of(seed)?;
        let mut roots = self.fellow_ranks(top);
        let launcher = self.launcher_of(top, &roots);
        if let Some(launcher) = launcher {
            roots.retain(|root| self.stats[root].parent != launcher);
            roots.insert(0, launcher);
        }
        let family = self.with_descendants(roots);
        let ranks = self.ranks_among(&family);
        let mut job = Job::default();
        for pid in family {
            let parent = self.stats[&pid].parent;
            let of_parent = job
                .members
                .iter()
                .find(|member| member.id.pid == parent)
                .map(|member| member.role);
            let role = match of_parent {
                _ if ranks.contains(&pid) => Role::Rank,
                Some(Role::Rank) => Role::Worker { of: parent },
                Some(worker @ Role::Worker { .. }) => worker,
                _ => Role::Launcher,
            };
            let known = &self.next.known[&pid];
            job.members.push(Member {
                id: ProcessId {
                    pid,
                    born: known.born,
                },
                parent,
                role,
                info: known.sample.info.clone(),
            });
        }
        Some(job)
    }

    /// The furthest ancestor that `pid` works for, or itself.
    fn top_of(&mut self, mut pid: Pid) -> Option<Pid> {
        for _ in 0..MAX_ANCESTORS {
            let child = self.process(pid)?;
            let Some((parent_pid, parent)) = self.parent_of(pid) else {
                break;
            };
            let (own, parents) = (&child.sample.info, &parent.sample.info);
            let is_in_one_server = self
                .seeds
                .servers
                .iter()
                .any(|pids| pids.contains(&pid) && pids.contains(&parent_pid));
            let is_fork =
                child.sample.command_digest == parent.sample.command_digest && !is_shell(parents);
            let is_started_by_it = is_fork
                || own.is_spawned
                || self.seeds.gpu_users.contains(&parent_pid) && parents.script.is_some();
            // A rank's variables pass to all that it starts, and its launcher has other ones.
            let belongs = match own.rank {
                Some(_) => is_same_rank(own, parents),
                None => is_started_by_it && own.owner.cgroup == parents.owner.cgroup,
            };
            if !belongs && !is_in_one_server {
                break;
            }
            pid = parent_pid;
        }
        Some(pid)
    }

    /// `top` and the other ranks of its job on this machine.
    fn fellow_ranks(&mut self, top: Pid) -> Vec<Pid> {
        let own = self.next.known[&top].clone();
        let info = &own.sample.info;
        if info.rank.is_none() {
            return vec![top];
        }
        let mut by_rank = BTreeMap::from([(info.rank, top)]);
        let siblings = self.children_of(self.stats[&top].parent);
        self.add_fellows(&own, &siblings, &mut by_rank);
        // Ranks that were started from several shells have only their variables in common.
        let expected = info.world.local_size.or(info.world.size).unwrap_or(0) as usize;
        if by_rank.len() < expected && info.world.id.is_some() {
            let is_alike = |reader: &mut Reader, pid| {
                reader
                    .bytes(&ProcessFolder::new(pid), "comm")
                    .is_ok_and(|comm| comm.trim_ascii() == own.comm)
            };
            let pids = self.next.table.iter().map(|entry| entry.pid);
            let alike = Vec::from_iter(pids.filter(|&pid| is_alike(self.reader, pid)));
            let tops = Vec::from_iter(alike.into_iter().filter_map(|pid| self.top_of(pid)));
            self.add_fellows(&own, &tops, &mut by_rank);
        }
        by_rank.into_values().collect()
    }

    /// Of two that claim one rank, the one that began nearer to `own` belongs to its job.
    fn add_fellows(
        &mut self,
        own: &Known,
        candidates: &[Pid],
        by_rank: &mut BTreeMap<Option<u32>, Pid>,
    ) {
        let info = &own.sample.info;
        for &pid in candidates {
            let Some(other) = self.process(pid) else {
                continue;
            };
            let others = &other.sample.info;
            let is_same_owner = others.owner.uid == info.owner.uid
                && (others.owner.summary() == info.owner.summary());
            if others.rank.is_some() && others.world == info.world && is_same_owner {
                let rival = by_rank.entry(others.rank).or_insert(pid);
                if other.born.abs_diff(own.born) < self.next.known[rival].born.abs_diff(own.born) {
                    *rival = pid;
                }
            }
        }
    }

    /// The parent of the ranks, unless that has other things to do, as a person's shell has.
    fn launcher_of(&mut self, top: Pid, ranks: &[Pid]) -> Option<Pid> {
        self.next.known[&top].sample.info.rank?;
        let (pid, parent) = self.parent_of(top)?;
        let is_of_job = |search: &mut Self, child: Pid| {
            ranks.contains(&child)
                || search
                    .process(child)
                    .is_none_or(|child| child.sample.info.is_spawned)
        };
        let has_only_them = self
            .children_of(pid)
            .into_iter()
            .all(|child| is_of_job(self, child));
        (has_only_them && !(is_shell(&parent.sample.info) && parent.sample.info.script.is_none()))
            .then_some(pid)
    }

    /// Parents come before their children. Those that have ended are left out.
    fn with_descendants(&mut self, roots: Vec<Pid>) -> Vec<Pid> {
        let mut family = Vec::new();
        let mut queue = std::collections::VecDeque::from(roots);
        while let Some(pid) = queue.pop_front() {
            if !family.contains(&pid) && self.process(pid).is_some() {
                family.push(pid);
                queue.extend(self.children_of(pid));
            }
        }
        family
    }

    /// Those that work on a GPU. Where there is none, the rank variables decide, and then ancestry.
    fn ranks_among(&mut self, family: &[Pid]) -> Vec<Pid> {
        let info = |pid: Pid| self.next.known.get(&pid).map(|known| &known.sample.info);
        let is_leader = |&pid: &Pid| {
            let parent =
                info(self.stats[&pid].parent).filter(|_| family.contains(&self.stats[&pid].parent));
            info(pid).is_some_and(|own| {
                own.rank.is_some() && !parent.is_some_and(|parent| is_same_rank(own, parent))
            })
        };
        let leaders = Vec::from_iter(family.iter().copied().filter(is_leader));
        let mut ranks = Vec::new();
        for &leader in &leaders {
            let below = self.with_descendants(vec![leader]);
            // `srun torchrun` gives the launcher a rank of its own.
            if !below[1..].iter().any(|pid| leaders.contains(pid)) {
                ranks.extend(self.doers_among(&below));
            }
        }
        if ranks.is_empty() {
            self.doers_among(family)
        } else {
            ranks
        }
    }

    /// `family` is one process and its descendants.
    fn doers_among(&mut self, family: &[Pid]) -> Vec<Pid> {
        let on_gpus = Vec::from_iter(
            family
                .iter()
                .copied()
                .filter(|pid| self.seeds.gpu_users.contains(pid)),
        );
        if !on_gpus.is_empty() {
            return on_gpus;
        }
        let mut doers = Vec::new();
        let mut queue = Vec::from_iter(family.first().copied());
        while let Some(pid) = queue.pop() {
            let mut children = self.children_of(pid);
            children.retain(|child| family.contains(child) && *child != family[0]);
            let known = &self.next.known[&pid].sample;
            let is_python_rank = known.info.rank.is_some() && runs_python(known);
            // `sudo`, `uv run` and their like wait for their one child in ways of their own.
            let is_wrapper = !runs_python(known)
                && matches!(children[..], [only] if runs_python(&self.next.known[&only].sample));
            if !children.is_empty()
                && !is_python_rank
                && (is_wrapper || waits_for_child(self.reader, pid, self.stats[&pid]))
            {
                queue.extend(children.iter().rev());
                continue;
            }
            doers.push(pid);
            // `torch.multiprocessing.spawn` numbers its ranks only after they have started.
            let is_spawned = |child: &Pid| {
                let child = &self.next.known[child].sample;
                child.info.is_spawned
                    && !child.info.is_loader_worker()
                    && !child.serves_multiprocessing
            };
            let spawned = Vec::from_iter(children.into_iter().filter(is_spawned));
            if !is_python_rank && spawned.len() > 1 {
                doers.extend(spawned);
            }
        }
        doers
    }
}

fn is_same_rank(one: &ProcessInfo, other: &ProcessInfo) -> bool {
    one.rank == other.rank && one.world == other.world
}

fn runs_python(process: &ProcessSample) -> bool {
    is_python(process.program.as_bytes())
        || process
            .info
            .script
            .as_deref()
            .is_some_and(|script| script.ends_with(".py"))
}

fn is_shell(info: &ProcessInfo) -> bool {
    matches!(
        info.name.as_str(),
        "sh" | "bash" | "dash" | "zsh" | "fish" | "ksh" | "tcsh"
    )
}

/// A process that has not ended.
pub struct Descendant {
    pub id: ProcessId,
    pub is_stopped: bool,
}

/// All that descend from `ancestor`, but not through `except` or through a process that started
/// before `born`. Parents come before their children.
pub fn descendants(reader: &mut Reader, ancestor: Pid, except: Pid, born: u64) -> Vec<Descendant> {
    let table = JobFinder::default().refreshed_table(reader);
    let mut family = Vec::new();
    let mut parents = vec![ancestor];
    while let Some(parent) = parents.pop() {
        for &Entry { pid, .. } in table
            .iter()
            .filter(|entry| entry.parent == parent && entry.pid != except)
        {
            let stat = in_group_of(reader, pid, |reader| {
                read_stat(reader, &ProcessFolder::new(pid))
            });
            if let Some(stat) = stat.filter(|stat| {
                stat.start_ticks >= born
                    && !stat.has_ended()
                    && (stat.parent == parent || stat.parent == ancestor)
            }) {
                family.push(Descendant {
                    id: ProcessId {
                        pid,
                        born: stat.start_ticks,
                    },
                    is_stopped: matches!(stat.state, 'T' | 't'),
                });
                parents.push(pid);
            }
        }
    }
    family
}
