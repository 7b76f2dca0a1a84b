//! A GPU that was given to a job, a pod or a launched command, whether or not that has opened it.

use super::owner::{Owner, OwnerKind};
use crate::units::Pid;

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

/// `gpuwho gpus -- COMMAND` gave the GPU to a command that still runs. It binds only other launches.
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
