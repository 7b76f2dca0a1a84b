//! Why a model runs on the CPU. A cause is given only where it can be seen.

mod obstacles;
mod room;

use crate::snapshot::Snapshot;
use crate::snapshot::finding::Finding;
use crate::snapshot::gpu::{DeviceKind, Gpu};
use crate::snapshot::server::{Model, Server, Surroundings};
use crate::units::Bytes;

/// Adds the cause to a `model-on-cpu` finding, with its evidence and its remedy.
pub fn explain(snapshot: &Snapshot, server: &Server, model: &Model, finding: &mut Finding) {
    let unknown = Surroundings::default();
    let case = Case {
        snapshot,
        server,
        model,
        surroundings: server.surroundings.as_ref().unwrap_or(&unknown),
    };
    if let Some(cause) = find(&case) {
        finding.message = format!("{} {}", finding.message, cause.sentence);
        finding.evidence.extend(cause.evidence);
        finding.next_step = Some(cause.next_step.into());
    } else if !is_on_a_gpu(model) && candidates(snapshot).next().is_some() {
        let is_unread = server.pid.is_some() && case.surroundings.variables.is_none();
        let step = if is_unread && !snapshot.host.superuser {
            "Run as root to check the server's variables and devices, or see the server's log."
        } else {
            "See what the server's log says about GPUs as it starts and as it loads the model."
        };
        finding.next_step = Some(step.into());
    }
}

fn is_on_a_gpu(model: &Model) -> bool {
    model.size_vram > Some(Bytes::ZERO)
}

/// The GPUs that a server would be expected to use.
fn candidates(snapshot: &Snapshot) -> impl Iterator<Item = &Gpu> {
    snapshot.gpus.iter().filter(|gpu| {
        gpu.kind == DeviceKind::Gpu && gpu.driver.is_some() && !snapshot.is_beside_cards(gpu)
    })
}

fn find(case: &Case<'_>) -> Option<Cause> {
    let Case {
        snapshot, server, ..
    } = *case;
    let is_used = |gpu: &&Gpu| {
        let mut parts = snapshot.parts_on(gpu);
        parts.any(|(process, part)| server.pids.contains(&process.identity.pid) && part.is_in_use)
    };
    // Whatever its settings seem to say, a server that works on a GPU has found a way to it.
    if server.models.iter().any(is_on_a_gpu) {
        let mut gpus = Vec::from_iter(snapshot.accelerators().filter(is_used));
        if gpus.is_empty() {
            gpus.extend(candidates(snapshot));
        }
        return room::lack(case, &gpus);
    }
    if let Some(cause) = obstacles::cpu_option(case) {
        return Some(cause);
    }
    let mut usable = Vec::new();
    let mut first_obstacle = None;
    for gpu in candidates(snapshot) {
        match obstacles::between(case, gpu).filter(|_| !is_used(&gpu)) {
            Some(obstacle) => first_obstacle = first_obstacle.or(Some(obstacle)),
            None => usable.push(gpu),
        }
    }
    // Keeping a server from some of the GPUs is usual, and explains nothing.
    if usable.is_empty() {
        first_obstacle
    } else {
        room::lack(case, &usable)
    }
}

/// One model that is on the CPU.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub server: &'a Server,
    pub model: &'a Model,
    pub surroundings: &'a Surroundings,
}

/// Why a model is on the CPU, and what to do about it.
pub struct Cause {
    /// It follows the sentence which says that the model is on the CPU.
    pub sentence: String,
    pub evidence: Vec<String>,
    pub next_step: String,
}

impl Case<'_> {
    pub fn is_in_container(&self) -> bool {
        let container = self.surroundings.owner.cgroup.container.as_ref();
        container.is_some_and(|container| !container.is_app())
    }

    /// The system service that the server is. One that was started by hand from a terminal or over
    /// ssh may be in some other program's service, which must not be restarted for it.
    pub fn service(&self) -> Option<&str> {
        let owner = &self.surroundings.owner;
        let unit = copyable(owner.cgroup.unit.as_deref()?)?;
        let first_word = self.server.kind.split(['.', ' ']).next()?;
        let is_its_own = unit.contains(&first_word.to_ascii_lowercase());
        let is_service = unit.ends_with(".service") && owner.is_system_account();
        (is_service && is_its_own && !self.is_in_container()).then_some(unit)
    }

    pub fn restart(&self) -> String {
        match self.service() {
            Some(unit) => format!("run `systemctl restart {unit}`"),
            None => "start the server again".into(),
        }
    }

    /// The step that changes a variable. `change` is such as `Set A=1`.
    pub fn in_environment(&self, change: &str) -> String {
        if self.is_in_container() {
            return format!("{change} in the container's environment (-e), and create it anew.");
        }
        let place = match self.service() {
            Some(unit) => format!("under Environment= with `systemctl edit {unit}`"),
            None => "in the server's environment".into(),
        };
        format!("{change} {place}, then {}.", self.restart())
    }
}

/// Anyone can choose a name, so it goes into a command only if a shell takes it as one plain word.
pub fn copyable(name: &str) -> Option<&str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:/@".contains(&byte);
    (!name.starts_with('-') && name.bytes().all(is_plain)).then_some(name)
}
