//! The kinds of fault that a kernel log tells of: how bad each is, its wording and its remedy.

use crate::snapshot::finding::{Code, Severity};

/// What brings a device back after a fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    /// The next step that comes with the finding's code.
    General,
    Reset,
    Advice(&'static str),
    Reboot,
    PowerCycle,
}

struct KindRow {
    code: Code,
    severity: Severity,
    /// What is said of the device. `{}` stands for the fault's subject.
    predicate: &'static str,
    remedy: Remedy,
}

macro_rules! kinds {
    ($($kind:ident: $code:ident, $severity:ident, $predicate:literal, $remedy:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Kind { $($kind),* }

        const KINDS: &[KindRow] = {
            use Remedy::*;
            &[$(KindRow {
                code: Code::$code,
                severity: Severity::$severity,
                predicate: $predicate,
                remedy: $remedy,
            }),*]
        };
    };
}

kinds! {
    RingTimeout: GpuHang, Warning, "hung: timeout on ring {}", General;
    Hang: GpuHang, Warning, "had a GPU hang", General;
    JobTimeout: GpuHang, Warning, "hung: a job timed out", General;
    ChannelFault: GpuHang, Warning, "had a fault in a channel of commands", General;
    RingTest: GpuHang, Warning, "failed the test of ring {}", Reset;
    QueueHang: GpuHang, Warning, "hung: its compute queues could not be preempted", Reset;
    EngineReset: GpuReset, Warning, "had an engine reset ({})", General;
    UnexplainedReset: GpuReset, Warning, "needed a reset", General;
    BadAddress: PageFault, Warning, "had a page fault", General;
    RefusedWork: OutOfMemory, Warning, "ran out of memory, and refused a program's work", General;
    PinningRefused: OutOfMemory, Warning,
        "was refused system memory: ROCm may pin no more of it",
        Advice("Use a smaller model or free some system memory. To lift the limit, boot with \
                amdgpu.no_system_mem_limit=1.");
    FailedAllocation: OutOfMemory, Info,
        "had no memory for a request of its driver, which healthy machines log too", General;

    SilentMes: FirmwareHang, Warning, "got no answer from its queue scheduler (MES)", Reset;
    SilentSmu: FirmwareHang, Warning, "got no answer from its power controller (SMU)", General;
    SilentPsp: FirmwareHang, Warning, "got no answer from its security processor (PSP)", General;
    SilentGuc: FirmwareHang, Warning, "got no answer from its scheduler (GuC)", Reset;
    LateHeartbeat: FirmwareHang, Info,
        "missed a heartbeat of its firmware (GSP), as healthy cards do under driver 595",
        Advice("Nothing, unless an Xid follows.");
    SilentGsp: FirmwareHang, Warning, "keeps missing the heartbeat of its firmware (GSP)",
        Advice("Test it before you rely on it. If it is slow, try another release of the driver.");
    SilentFirmware: FirmwareHang, Warning, "got no answer from its firmware", General;
    FrozenDisplay: DisplayHang, Warning, "froze a display: an update did not finish", General;
    FailedResume: ResumeFailed, Critical, "failed to resume", General;
    FailedSuspend: ResumeFailed, Warning, "failed to suspend",
        Advice("End the programs that use it before a suspend, and try a newer kernel.");
    UnpreparedSuspend: ResumeFailed, Warning,
        "refused to suspend, because nothing had saved its memory",
        Advice("Run as root: systemctl enable nvidia-suspend nvidia-hibernate nvidia-resume");
    Wedged: GpuWedged, Critical, "is wedged: its driver takes no more work", Reset;
    Survivability: GpuWedged, Critical, "is in survivability mode: its firmware has failed",
        Advice("Flash the card's firmware, as with fwupdmgr update, \
                then power the machine off and on.");
    HaltedByHost: GpuWedged, Critical, "was halted by its host, which cannot recover it",
        Advice("Tell whoever runs the host. The card may have to be replaced.");
    ResetRequired: GpuWedged, Critical, "takes no more work until it is reset", Reset;
    RemovedInUse: GpuWedged, Critical,
        "was removed while a program held it, and its driver waits for that program",
        Advice("End what `gpuwho ps --holders --all` lists. If the removal still hangs, reboot.");
    FatalUvmError: GpuWedged, Critical, "had a fatal error in its unified memory driver", Reboot;

    MissingFirmware: FirmwareMissing, Info,
        "lacks the firmware {}; no failure follows, so that is probably harmless", General;
    MissingVitalFirmware: FirmwareMissing, Critical,
        "did not start: the firmware {} is missing", General;
    FailedStart: InitFailed, Critical, "did not start: its driver gave up", General;
    FailedGspBoot: InitFailed, Critical, "did not start: its GSP firmware did not boot",
        Advice("Power the machine off and on. If it recurs, try another release of the driver, \
                and check the card's power and slot.");
    LeftoverGsp: InitFailed, Critical,
        "did not start: its GSP firmware was left over from an earlier start (WPR2 is up)",
        Advice("Power the machine off and on. For a virtual machine, reset the card on the host.");
    PassedThrough: PassedThrough, Info, "was left to a virtual machine by NVIDIA's driver", General;
    IgnoredFunction: PassedThrough, Info,
        "is a virtual function, which NVIDIA's driver leaves to virtual machines",
        Advice("Nothing, unless this host should run NVIDIA's vGPU manager.");
    UnsupportedVgpuHost: InitFailed, Critical,
        "did not start: NVIDIA's open kernel modules do not support it in a vGPU host",
        Advice("Install the proprietary modules of the vGPU manager, and reboot.");
    UnsupportedVgpu: InitFailed, Critical,
        "did not start: it is a vGPU, which this driver does not support",
        Advice("Install NVIDIA's guest driver for vGPUs (GRID), and reboot.");
    FailedVgpu: DriverError, Warning, "could not start a vGPU for a virtual machine",
        Advice("Read the log of nvidia-vgpu-mgr. If no guest starts any more, reboot the host.");
    LegacyCard: InitFailed, Critical,
        "is ignored by this driver: it needs NVIDIA's legacy branch {}",
        Advice("Install the driver of that branch in place of this one, and reboot.");
    NeedsOpenModule: InitFailed, Critical,
        "did not start: it needs NVIDIA's open kernel modules",
        Advice("Install the open modules (often the package nvidia-open), and reboot.");
    NeedsClosedModule: InitFailed, Critical,
        "did not start: NVIDIA's open kernel modules do not support a card without a GSP",
        Advice("Install the proprietary modules in place of the open ones, and reboot.");
    UnsupportedCard: InitFailed, Critical, "is not supported by this release of its driver",
        Advice("Install a driver or a kernel that lists this card, and reboot.");
    OtherDriver: InitFailed, Warning,
        "could not be claimed by NVIDIA's driver, because another driver holds it",
        Advice("See which with lspci -k -d 10de: (often nouveau or vfio-pci). Unless that is \
                meant, blacklist it, rebuild the initramfs and reboot.");
    UnassignedBar: InitFailed, Critical, "did not start: its BAR{} was given no usable address",
        Advice("Turn on Above 4G Decoding in the firmware, or boot with pci=realloc. \
                In a virtual machine, enlarge the 64-bit MMIO window.");
    NeedsForceProbe: InitFailed, Warning,
        "was declined by its driver, which does not support device {} without force_probe",
        Advice("Use a newer kernel, or boot with the force_probe option that the log names.");
    NoPowerCable: InitFailed, Critical, "lacks one of its power cables",
        Advice("Power the machine off, and connect all of the card's power cables.");
    VersionMismatch: NvidiaMismatch, Warning,
        "was refused to a program whose NVIDIA library does not match the driver", General;

    SwitchMismatch: NvidiaMismatch, Warning,
        "was refused to a fabric manager whose version is not the driver's",
        Advice("Install the fabric manager of the driver's version, and restart \
                nvidia-fabricmanager.");
    OffBus: OffBus, Critical, "has fallen off the bus", PowerCycle;
    Lost: OffBus, Critical, "is lost (status 0xf): it has fallen off the bus", PowerCycle;
    FatalBusError: PcieErrors, Critical, "had a fatal PCIe error",
        Advice("Power the machine off, and reseat the card and its riser. \
                If it recurs, try another slot or a lower link speed.");
    BusError: PcieErrors, Warning, "had an uncorrected PCIe error", General;
    Uncorrectable: MemoryErrors, Critical, "had an uncorrectable hardware error", Reset;
    Poisoned: MemoryErrors, Warning, "marked corrupt data as poisoned (a deferred error)", Reset;
    Corrected: MemoryErrors, Info, "corrected hardware errors",
        Advice("Nothing, unless the count keeps rising.");
    ErrorRecord: MemoryErrors, Info, "logged a hardware error record (ACA)",
        Advice("Look for uncorrectable errors in the ras folder of the card in sysfs.");
    NearBadPageLimit: BadPages, Warning, "has nearly as many bad pages as its limit allows",
        Advice("Plan to have the card replaced.");
    BadPageLimit: BadPages, Critical, "has reached its limit of bad pages",
        Advice("Take it out of service, and have it replaced.");
    HeatShutdown: Hot, Critical, "overheated, so that the machine had to shut down",
        Advice("Check its fans, dust, heat sink and airflow before it gets work again.");
    HeatThrottling: Throttled, Warning, "was throttled because of heat",
        Advice("Check fans, dust and airflow, or lower the power cap.");

    Xid: Xid, Warning, "reported Xid {}", General;
    SwitchXid: Sxid, Warning, "reported SXid {}", General;
    Crash: DriverCrash, Warning, "had {} inside its driver", General;
    UnknownError: DriverError, Warning, "logged {} of no known kind", General;
}

/// A fault that a line of the log reports.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    /// The ring, engine, file or Xid that it concerns.
    pub subject: String,
    pub severity: Severity,
    pub remedy: Remedy,
    pub xid: Option<u32>,
}

impl Fault {
    pub fn new(kind: Kind, subject: &str) -> Fault {
        let row = &KINDS[kind as usize];
        Fault {
            kind,
            subject: subject.into(),
            severity: row.severity,
            remedy: row.remedy,
            xid: None,
        }
    }

    pub fn code(&self) -> Code {
        KINDS[self.kind as usize].code
    }

    pub fn predicate(&self) -> String {
        let template = KINDS[self.kind as usize].predicate;
        match template.split_once("{}") {
            Some((before, after)) => [before, &self.subject, after].concat(),
            None => template.into(),
        }
    }
}
