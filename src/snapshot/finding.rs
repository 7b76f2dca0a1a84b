//! A finding is something worth telling the user. It is made once, and every view shows it.

use super::gpu::Gpu;
use crate::units::Pid;
use std::borrow::Cow;

/// How bad a finding is, from least to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Ok,
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub const ALL: [Severity; 4] = [
        Severity::Ok,
        Severity::Info,
        Severity::Warning,
        Severity::Critical,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Severity::Ok => "ok",
            Severity::Info => "info",
            Severity::Warning => "warning",
            Severity::Critical => "critical",
        }
    }
}

/// What a finding is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    /// The state of a device itself, which decides its health.
    Device,
    /// The state of the rest of the machine.
    Machine,
    /// How far the figures can be trusted. These are also the JSON's `warnings`.
    Figures,
}

struct CodeRow {
    name: &'static str,
    topic: Topic,
    /// Empty if there is no general advice for this code.
    next_step: &'static str,
}

macro_rules! codes {
    ($($variant:ident $name:literal $topic:ident $next_step:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant),*];
            const TABLE: &[CodeRow] = &[$(CodeRow {
                name: $name,
                topic: Topic::$topic,
                next_step: $next_step,
            }),*];
        }
    };
}

// Each row stays on one line, because tests/cli/docs.rs reads the names from here.
codes! {
    MemoryFree "memory-free" Machine "";
    LowMemory "low-memory" Machine "Close or shrink the largest holder.";
    IdleHolder "idle-holder" Machine "Ask its owner whether the job still needs the GPU.";
    AllocatedUnused "allocated-unused" Machine "Ask its owner to request fewer GPUs, or to use them all.";
    Evicted "evicted" Machine "Free some VRAM, or restart the process that is named.";
    EvictionGrowing "eviction-growing" Machine "Free some VRAM.";
    Overcommit "overcommit" Machine "Use a smaller model, batch or texture setting.";
    RocmUnmapped "rocm-unmapped" Machine "";
    RocmLocationUnknown "rocm-location-unknown" Machine "Run as root to see that process's descriptors.";
    Unattributed "vram-unattributed" Machine "Run as root on the host. If no holder shows there either, only a driver reload or a reboot frees it.";
    HeldOutside "held-outside" Machine "Run on the host, or with its PID namespace.";
    Hot "hot" Device "Check fans, dust and airflow, or lower the power cap.";
    Throttled "throttled" Device "For heat, check the cooling; for the hardware brake, the power supply and its cables too.";
    PcieNarrow "pcie-narrow" Device "Reseat the card and its riser, and check how the firmware splits that slot's lanes.";
    PcieErrors "pcie-errors" Device "Reseat the card and its riser; if the count keeps rising, try another slot or a lower link speed.";
    MemoryErrors "memory-errors" Device "After an uncorrectable error, drain and reset the GPU; if it recurs, have the card replaced.";
    BadPages "bad-pages" Device "Drain and reset the GPU. If pages keep failing, have the card replaced.";
    XgmiErrors "xgmi-errors" Device "Drain and reset the GPUs of its hive. If the errors return, have the baseboard checked.";
    GpuFailed "gpu-failed" Device "End its jobs and reset it, or power the machine off and on.";
    NeedsRecovery "needs-recovery" Device "";
    RowRemap "row-remap" Device "";
    Fabric "fabric" Device "Check `systemctl status nvidia-fabricmanager` and its log; its version must be the driver's.";
    Nvlink "nvlink" Device "Compare `nvidia-smi nvlink -s` between the cards, and look for Xid 74 or an SXid in the kernel log. A reset trains the links again.";
    GpuHidden "gpu-hidden" Figures "Run on the host, outside the container or job.";
    NotStarted "not-started" Figures "Persistence mode keeps cards started: systemctl enable --now nvidia-persistenced";
    Mig "mig" Machine "";
    ModelOnCpu "model-on-cpu" Machine "Free some VRAM, or use a smaller model or context; if none of it is on the GPU, see the server's log.";
    ModelMemoryMismatch "model-memory-mismatch" Machine "Look for evicted memory, and at the server's log.";
    NoGpu "no-gpu" Machine "Check that the card is seated and powered, or passed through to this virtual machine.";
    Healthy "healthy" Machine "";
    GpuCount "gpu-count" Machine "Compare the list with the slots. Power the machine off and on; if a card stays away, reseat it.";
    NoDriver "no-driver" Machine "Load the driver with modprobe.";
    PassedThrough "passed-through" Machine "To use it on this host, remove its vfio-pci or pci-stub binding.";
    OffBus "off-bus" Device "Power the machine off and on. If it recurs, check the card's power cables, riser and cooling.";
    NodeMissing "node-missing" Machine "Mount devtmpfs on /dev. For NVIDIA's nodes, run nvidia-modprobe -c0 or nvidia-smi as root.";
    NodeDenied "node-denied" Machine "Join the node's group, usually render or video (usermod -aG render USER), and log in again. In a container, use --device and --group-add.";
    NvidiaMismatch "nvidia-mismatch" Machine "Reboot, or reload the nvidia modules, so that the driver matches the installed library.";
    HeldOpen "held-open" Machine "To unload the driver, end `gpuwho ps --holders` and unload the modules that use it.";
    HolderStopped "holder-stopped" Machine "Continue it with kill -CONT, or end it with kill -KILL.";
    HolderBlocked "holder-blocked" Machine "See where it waits in /proc/PID/stack. If that is the GPU driver, reset the GPU or reboot.";
    HolderGone "holder-gone" Machine "End what is left of its job; `gpuwho ps --in-use` shows who holds that GPU. If the memory stays in use, reset the GPU.";
    GpuHang "gpu-hang" Device "If it is always one program, report it there; otherwise update kernel and firmware, and undo any overclocking.";
    GpuReset "gpu-reset" Device "Read the kernel log just before it, and restart the programs that used the GPU.";
    PageFault "page-fault" Machine "The program used a bad GPU address. Update it and its GPU libraries, or report it there.";
    OutOfMemory "out-of-memory" Machine "Use less GPU memory, as with a smaller model or batch.";
    FirmwareMissing "firmware-missing" Device "Install a newer linux-firmware package, rebuild the initramfs and reboot.";
    InitFailed "init-failed" Device "Read the kernel log just before it. Try a newer kernel and firmware, and check the card's power.";
    Xid "xid" Device "Look the number up in NVIDIA's list of Xid errors.";
    Sxid "sxid" Device "Jobs can go on. If it recurs, look the number up in the Fabric Manager's guide.";
    FirmwareHang "firmware-hang" Device "If it still does not answer, power the machine off and on. Then update kernel and firmware, and undo any overclocking.";
    DisplayHang "display-hang" Device "If the screen is still frozen, restart the display server or reboot. Then try a newer kernel, or turn off panel self refresh.";
    ResumeFailed "resume-failed" Device "Reboot. If it recurs, update kernel and firmware, and keep the card from sleeping until then.";
    GpuWedged "gpu-wedged" Device "";
    DriverCrash "driver-crash" Device "Reboot, since the kernel cannot be trusted after this. Then update the driver, or report the whole trace to its makers.";
    DriverError "driver-error" Device "Read the kernel log around these lines, and test the device before you rely on it.";
    Threshold "threshold" Machine "";
    Attach "attach" Machine "";
    Exit "exit" Machine "";
    ThrottleEnded "throttle-ended" Machine "";
    MemoryFilling "memory-filling" Machine "Look for a leak or a growing cache in the job, or lower its batch size.";
    Starved "starved" Machine "";
    Straggler "straggler" Machine "";
    Waiting "waiting" Machine "";
    Stuck "stuck" Machine "";
    Killed "killed" Machine "";
    BusyAgain "busy-again" Machine "";
    Stalled "stalled" Machine "Look at that process's log and stacks; if it is only forgotten, end it to free the memory.";
    CpuSpill "cpu-spill" Machine "Check that all of the model is on the GPU; if it does not fit, use a smaller one or a shorter context.";
    GpuLost "gpu-lost" Device "Power the machine off and on, unless the card was removed on purpose. If it recurs, check its power cables and riser.";
    GpuAppeared "gpu-appeared" Machine "";
    CommandEnded "command-ended" Machine "";
    Other "other" Machine "";
    Demo "demo" Figures "Leave out --demo to see this machine.";
    LogUnread "log-unread" Figures "Only root on the host may read it. Others may be able to pipe it in: journalctl -k | gpuwho doctor --log -";
    ReadHung "read-hung" Figures "The driver is stuck. Look at the kernel log; a GPU reset or a reboot is usually needed.";
    Incomplete "incomplete" Figures "Try a longer --timeout.";
    Unreadable "unreadable" Figures "Look at the file that is named.";
    ImpossibleReading "impossible-reading" Figures "If every sensor is absurd, the card has stopped answering; otherwise try a newer kernel.";
    OldKernel "old-kernel" Figures "Linux 6.4 and later report all of it.";
    NoStatistics "no-statistics" Figures "";
    NotRoot "not-root" Figures "Run as root.";
    Hidepid "hidepid" Figures "Run as root.";
    NoPtrace "no-ptrace" Figures "Add the capability, for example with `--cap-add SYS_PTRACE`.";
    PidNamespace "pid-namespace" Figures "Run on the host, or with its PID namespace.";
    NvidiaSmi "nvidia-smi" Figures "Run nvidia-smi by hand to see what it says.";
    NvidiaDriver "nvidia-driver" Figures "Install nvidia-smi, and leave --nvidia at auto.";
    NvidiaDisagreement "nvidia-disagreement" Figures "Run `gpuwho capture`, and send the file with a report of this to gpuwho's authors.";
    NoProc "no-proc" Figures "mount -t proc proc /proc";
    NoSys "no-sys" Figures "mount -t sysfs sysfs /sys";
}

impl Code {
    fn row(self) -> &'static CodeRow {
        &Self::TABLE[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The general advice, which is empty for some codes.
    pub fn next_step(self) -> &'static str {
        self.row().next_step
    }

    pub fn topic(self) -> Topic {
        self.row().topic
    }

    /// Whether a finding with this code means that some processes cannot be seen.
    pub fn hides_processes(self) -> bool {
        matches!(
            self,
            Code::NotRoot | Code::Hidepid | Code::NoPtrace | Code::NoProc | Code::PidNamespace
        )
    }

    /// Whether it is a fault of a driver that is starting a card.
    pub fn is_of_a_start(self) -> bool {
        matches!(self, Code::InitFailed | Code::FirmwareMissing)
    }

    pub fn named(name: &str) -> Option<Code> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }
}

/// Why something is wrong, where a code alone does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The processes that prepare a job's data use all the CPU time that they can.
    LoaderCpu,
    /// The job waits for a disk or a network file system.
    Storage,
    /// A quota, an affinity mask or other programs leave the job too few CPUs.
    CpuLimit,
    /// The job's own thread cannot hand out work faster.
    MainThread,
    /// One rank takes longer for each step than the others.
    Straggler,
    /// A GPU holds its clocks down.
    Throttled,
    /// Another job works on the same GPU.
    SharedGpu,
    /// NVIDIA's library and its kernel module have different versions.
    VersionMismatch,
    /// gpuwho has reached its limit of open files.
    OutOfDescriptors,
    /// A step had not ended when `--timeout` did.
    Timeout,
}

impl Cause {
    const ALL: [Cause; 10] = [
        Cause::CpuLimit,
        Cause::MainThread,
        Cause::Straggler,
        Cause::Throttled,
        Cause::SharedGpu,
        Cause::LoaderCpu,
        Cause::Storage,
        Cause::VersionMismatch,
        Cause::OutOfDescriptors,
        Cause::Timeout,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Cause::LoaderCpu => "loader-cpu",
            Cause::Storage => "storage",
            Cause::CpuLimit => "cpu-limit",
            Cause::MainThread => "main-thread",
            Cause::Straggler => "straggler",
            Cause::Throttled => "throttled",
            Cause::SharedGpu => "shared-gpu",
            Cause::VersionMismatch => "version-mismatch",
            Cause::OutOfDescriptors => "out-of-descriptors",
            Cause::Timeout => "timeout",
        }
    }

    pub fn named(name: &str) -> Option<Cause> {
        Cause::ALL.into_iter().find(|cause| cause.name() == name)
    }
}

/// One problem or remark. Code decides by its fields; the texts are for people alone.
#[derive(Clone, Debug)]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    /// The device's address.
    pub gpu: Option<String>,
    /// The cards that it puts in doubt, if it names none.
    pub doubted: Vec<String>,
    pub pid: Option<Pid>,
    /// Those that it blames just as much as `pid`.
    pub other_pids: Vec<Pid>,
    /// A program's own mistake, which says nothing of the device that it ran on.
    pub is_programs_own: bool,
    pub cause: Option<Cause>,
    /// The file that it is about.
    pub path: Option<String>,
    /// The number of errors that it reports.
    pub count: Option<u64>,
    /// Its advice is to reset the GPU, and the driver's command for that is yet to be added.
    pub needs_reset_command: bool,
    pub message: String,
    /// The readings or log lines behind it.
    pub evidence: Vec<String>,
    pub next_step: Option<Cow<'static, str>>,
}

impl Finding {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Finding {
        let next_step = Some(code.next_step())
            .filter(|step| !step.is_empty())
            .map(Cow::from);
        Finding {
            severity,
            code,
            gpu: None,
            doubted: Vec::new(),
            pid: None,
            other_pids: Vec::new(),
            is_programs_own: false,
            cause: None,
            path: None,
            count: None,
            needs_reset_command: false,
            message: message.into(),
            evidence: Vec::new(),
            next_step,
        }
    }

    /// A finding about one GPU. The message is its label and then `predicate`, so `is hot.` becomes
    /// `GPU 0 is hot.`
    pub fn about(gpu: &Gpu, severity: Severity, code: Code, predicate: impl AsRef<str>) -> Finding {
        let message = format!("{} {}", gpu.label(), predicate.as_ref());
        Finding::new(severity, code, message).on_gpu(&gpu.address)
    }

    /// The message, and behind a warning the code that `--ignore` takes.
    pub fn message_with_code(&self) -> String {
        if self.severity >= Severity::Warning && self.code != Code::Threshold {
            format!("{} [{}]", self.message, self.code.name())
        } else {
            self.message.clone()
        }
    }

    /// Whether it says why a listing lacks rows or figures.
    pub fn explains_gaps(&self) -> bool {
        self.code.hides_processes()
            || self.code == Code::Incomplete
            || (self.code.topic() == Topic::Figures && self.severity == Severity::Critical)
    }

    pub fn on_gpu(self, address: &str) -> Finding {
        Finding {
            gpu: Some(address.into()),
            ..self
        }
    }

    pub fn blaming(self, pid: Pid) -> Finding {
        Finding {
            pid: Some(pid),
            ..self
        }
    }

    pub fn advising(self, next_step: impl Into<Cow<'static, str>>) -> Finding {
        Finding {
            next_step: Some(next_step.into()),
            ..self
        }
    }

    pub fn caused_by(self, cause: Cause) -> Finding {
        Finding {
            cause: Some(cause),
            ..self
        }
    }

    /// Marks the advice as one to reset the GPU, so that it will end with the command for that.
    pub fn needing_reset(self) -> Finding {
        Finding {
            needs_reset_command: true,
            ..self
        }
    }

    pub fn showing(mut self, evidence: impl Into<String>) -> Finding {
        self.evidence.push(evidence.into());
        self
    }
}

/// Worst first, and otherwise in the order in which they were made.
pub fn sort(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
}
