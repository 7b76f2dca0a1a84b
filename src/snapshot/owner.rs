//! Who a process belongs to: its user, and the container, pod, job or unit that its cgroup names.

use crate::units::{Pid, Uid};

pub const FIRST_HUMAN_UID: Uid = 1000;

pub const SLURM: &str = "slurm";
pub const APPTAINER: &str = "apptainer";
pub const FLATPAK: &str = "flatpak";
pub const SNAP: &str = "snap";

/// The user and the cgroup of a process.
#[derive(Clone, Default, PartialEq)]
pub struct Owner {
    pub uid: Option<Uid>,
    pub user: Option<String>,
    pub cgroup: Cgroup,
}

/// What a cgroup's path says about its processes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cgroup {
    pub container: Option<Container>,
    pub job: Option<Job>,
    pub slurm_step: Option<String>,
    pub unit: Option<String>,
}

impl Cgroup {
    pub fn slurm_job(&self) -> Option<&str> {
        let job = self.job.as_ref().filter(|job| job.scheduler == SLURM)?;
        Some(&job.id)
    }
}

/// A job of a batch scheduler.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub scheduler: &'static str,
    pub id: String,
}

/// A container, and the pod that it is in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    /// `None` where the path does not say, as under Kubernetes with the cgroupfs driver.
    pub runtime: Option<&'static str>,
    pub id: Option<String>,
    pub name: Option<String>,
    pub pod_uid: Option<String>,
    pub pod: Option<String>,
    pub namespace: Option<String>,
    pub ecs_task: Option<String>,
    /// The host's own container that this one runs inside.
    pub outer: Option<Box<Container>>,
}

/// A way to group processes by whose they are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnerKind {
    Container,
    Pod,
    Job,
    User,
    Unit,
}

impl OwnerKind {
    pub const ALL: [OwnerKind; 5] = [
        OwnerKind::User,
        OwnerKind::Job,
        OwnerKind::Pod,
        OwnerKind::Container,
        OwnerKind::Unit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            OwnerKind::Container => "container",
            OwnerKind::Pod => "pod",
            OwnerKind::Job => "job",
            OwnerKind::User => "user",
            OwnerKind::Unit => "unit",
        }
    }

    /// As [`OwnerKind::of`]. Every replica of a deployment has a container of the same name, so to
    /// that the pod is added.
    pub fn unique_name(self, owner: &Owner) -> Option<String> {
        let name = self.of(owner)?;
        match OwnerKind::Pod.of(owner) {
            Some(pod) if self == OwnerKind::Container => Some(format!("{name} in {pod}")),
            _ => Some(name),
        }
    }

    /// The owner's name, or its id where the name is not known.
    pub fn of(self, owner: &Owner) -> Option<String> {
        let container = owner.cgroup.container.as_ref();
        match self {
            OwnerKind::Container => container?.name_or_id(),
            OwnerKind::Pod => container?.pod_or_uid(),
            OwnerKind::Job => Some(owner.cgroup.job.as_ref()?.id.clone()),
            OwnerKind::User => owner.user.clone().or(owner.uid.map(|uid| uid.to_string())),
            OwnerKind::Unit => owner.cgroup.unit.clone(),
        }
    }
}

impl Container {
    /// A packaged program, whose name is the same for everyone who runs it.
    pub fn is_app(&self) -> bool {
        matches!(self.runtime, Some(FLATPAK | SNAP))
    }

    /// Such as `docker web`, or `docker web in incus lab`.
    fn summary(&self) -> Option<String> {
        let runtime = self.runtime.unwrap_or("container");
        let own = format!("{runtime} {}", self.name_or_id()?);
        match self.outer.as_ref().and_then(|outer| outer.summary()) {
            Some(outer) => Some(format!("{own} in {outer}")),
            None => Some(own),
        }
    }

    fn name_or_id(&self) -> Option<String> {
        const SHORT_ID_LENGTH: usize = 12;
        let short_id = self.id.as_ref().map(|id| id[..SHORT_ID_LENGTH].to_string());
        self.name.clone().or(short_id).or(self.ecs_task.clone())
    }

    fn pod_or_uid(&self) -> Option<String> {
        match (&self.namespace, &self.pod) {
            (Some(namespace), Some(pod)) => Some(format!("{namespace}/{pod}")),
            _ => self.pod_uid.clone(),
        }
    }
}

impl Owner {
    /// The most informative owner apart from the user: `pod ml/train-0`, `job 17`, `docker web` or
    /// a service.
    pub fn summary(&self) -> Option<String> {
        if let Some(pod) = OwnerKind::Pod.of(self) {
            return Some(format!("pod {pod}"));
        }
        if let Some(job) = OwnerKind::Job.of(self) {
            return Some(format!("job {job}"));
        }
        let container = self.cgroup.container.as_ref();
        container
            .and_then(Container::summary)
            .or_else(|| self.system_service())
    }

    /// Whether a scheduler or a container sets its processes apart from the user's others.
    pub fn is_job(&self) -> bool {
        let container = self.cgroup.container.as_ref();
        self.cgroup.job.is_some() || container.is_some_and(|container| !container.is_app())
    }

    pub fn is_system_account(&self) -> bool {
        self.uid.is_some_and(|uid| uid < FIRST_HUMAN_UID)
    }

    /// A desktop's many per-user services are left out: they say less than the process's own name.
    fn system_service(&self) -> Option<String> {
        let is_system_user = self.uid.is_none() || self.is_system_account();
        let unit = self.cgroup.unit.as_ref()?;
        (is_system_user && unit.ends_with(".service")).then(|| unit.clone())
    }
}

/// Each once, however many jobs a user has.
pub fn user_names(owners: &[Owner]) -> Vec<String> {
    let mut names = Vec::new();
    for name in owners.iter().filter_map(|owner| OwnerKind::User.of(owner)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// A GPU that was given to a job, a pod or a launched command, whether or not that has opened it.
#[derive(Clone, Default)]
pub struct Allocation {
    pub owner: Owner,
    /// Only the job's own variables say so, and any user can set those.
    pub is_claimed: bool,
}

impl Allocation {
    /// Such as `job 17` or `pod ml/train-0`.
    pub fn name(&self) -> String {
        self.owner.summary().unwrap_or_default()
    }
}

/// `gpuwho gpus -- COMMAND` gave the GPU to a command that still runs. It binds only other
/// launches.
#[derive(Clone)]
pub struct Hold {
    /// It tells the hold from all others on the machine.
    pub id: i64,
    /// Empty if the kernel does not confirm whose it is.
    pub owner: Owner,
    pub pid: Option<Pid>,
    /// It has lasted at least this long.
    pub seconds: f64,
    pub mig_instance: Option<u32>,
}

impl Hold {
    pub fn user(&self) -> String {
        OwnerKind::User.of(&self.owner).unwrap_or("?".into())
    }

    /// Such as `a command of alice (PID 7)`.
    pub fn mention(&self) -> String {
        match self.pid {
            Some(pid) => format!("a command of {} (PID {pid})", self.user()),
            None => "a command that cannot be seen from here".into(),
        }
    }
}
