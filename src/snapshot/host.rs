//! The machine, and how much of it gpuwho can see.

use crate::units::{Bytes, Pid};

/// The machine that is read.
#[derive(Clone, Default)]
pub struct Host {
    pub hostname: Option<String>,
    pub kernel: Option<String>,
    pub uptime_seconds: Option<f64>,
    /// The unit of the times in `/proc/PID/stat`.
    pub ticks_per_second: f64,
    pub memory: Option<HostMemory>,
    /// Of all cores together. Only a live view measures it.
    pub cpu_percent: Option<f64>,
    pub superuser: bool,
    pub has_proc: bool,
    pub has_sys: bool,
    /// `proc` shows a container's PIDs, while drivers may report the host's.
    pub in_pid_namespace: bool,
    /// The PID of the process that reads, if `proc` shows the PIDs of its own namespace.
    pub own_pid: Option<Pid>,
    pub platform: Option<Platform>,
    /// `proc` is mounted with `hidepid`.
    pub hides_processes: bool,
    /// An entry of `sys/class/drm` that should be a link and is a plain file. It shows that the
    /// tree was copied without its links.
    pub flattened_link: Option<String>,
}

/// The machine's own memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostMemory {
    pub total: Bytes,
    pub available: Option<Bytes>,
}

/// A system whose sysfs does not show its GPUs.
#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    Wsl,
    Gvisor,
}
