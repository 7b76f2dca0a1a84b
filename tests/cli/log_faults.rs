//! The kinds of fault in a kernel log, their causes and victims, and their next steps.

use crate::support::*;

const CARD: &str = "0000:03:00.0";

/// In `lines`, `@` stands for the card's address.
fn diagnose(lines: &[&str]) -> Value {
    let log = lines.join("\n").replace('@', CARD);
    Machine::new()
        .command("doctor --json --log -")
        .fed(log.as_bytes())
        .json()
}

#[track_caller]
fn only_finding(lines: &[&str], severity_and_code: &str) -> Value {
    let json = diagnose(lines);
    assert_eq!(codes(&json), [severity_and_code], "{lines:?}: {json}");
    let (_, code) = severity_and_code.split_once(' ').unwrap();
    finding(&json, code).clone()
}

fn xid(seconds: u32, report: &str) -> String {
    format!("[{seconds}.0] NVRM: Xid (PCI:0000:03:00): {report}")
}

/// Each row has the finding, a word of its message, and the log.
const KINDS: &str = "\
critical init-failed|open|NVRM: The NVIDIA GPU @ (PCI ID: 10de:2b85)|\
    NVRM: installed in this system requires use of the NVIDIA open kernel modules.|\
    NVRM: GPU @: RmInitAdapter failed! (0x22:0x56:884)
critical init-failed|470.xx|NVRM:  supported through the NVIDIA 470.xx Legacy drivers.|\
    nvidia: probe of @ failed with error -1
critical init-failed|BAR0|NVRM: BAR0 is 0M at 0x0 (PCI:@)|NVRM: The NVIDIA probe routine failed
warning init-failed|another driver|NVRM: GPU @ is already bound to nouveau.
info passed-through|virtual machine|NVRM: GPU @ is already bound to vfio-pci.|\
    NVRM: The NVIDIA probe routine was not called for 1 device(s).
critical init-failed|GSP|NVRM: RmInitAdapter: Cannot initialize GSP firmware RM|\
    NVRM: GPU @: RmInitAdapter failed! (0x62:0x55:1941)
warning init-failed|56a0|i915 @: Your graphics device 56a0 is not properly supported by the driver
critical init-failed|no ROM|amdgpu @: [drm] *ERROR* no ROM|amdgpu @: Fatal error during GPU init
critical resume-failed|SMU|amdgpu @: SMU: No response|amdgpu @: resume of IP block <smu> failed -62
warning firmware-hang|MES|[drm:f [amdgpu]] *ERROR* MES failed to response msg=2|\
    amdgpu @: amdgpu: failed to remove hardware queue from MES, doorbell=0x1
warning firmware-hang|firmware|amdgpu @: amdgpu: failed to write reg 28b4 wait reg 28c6
warning firmware-hang|firmware|amdgpu @: amdgpu: timeout waiting for kiq fence
warning firmware-hang|SMU|amdgpu @: last message was failed ret is 65535
warning firmware-hang|GuC|xe @: [drm] GT0: Schedule disable failed to respond, guc_id=2
warning gpu-hang|0000:03:00.0|[9.0] Fence expiration time out i915-@:python3[1234]:4a!
warning gpu-hang|queues|amdgpu @: amdgpu: Failed to evict queue 1
warning gpu-hang|PID 7|[1.0] Fence expiration time out i915-@:a[7]:4a!|\
[4.0] Fence expiration time out i915-@:a[7]:4c!|[20.0] i915 @: [drm] GPU HANG: ecode 1:1:1, in a [7]
critical init-failed|vGPU host|NVRM: The NVIDIA GPU @ (PCI ID: 10de:1db4)|\
NVRM: installed in this vGPU host system is not supported by|NVRM: open nvidia.ko.
critical init-failed|is a vGPU|NVRM: The NVIDIA vGPU @ (PCI ID: 10de:27b8)|\
NVRM: installed in this system is not supported by open
critical off-bus|is lost|NVRM: GPU @: GspRmFree failed: paramsStatus=0x00000000; status=0x0000000f
warning driver-error|0xffff|NVRM: GPU @: GspRmFree failed: status=0xffff
critical resume-failed|resume|amdgpu @: not ready 65535ms after resume; giving up
warning driver-error|IO_PAGE_FAULT|amdgpu @: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x000f]
warning driver-error|-110|amdgpu @: amdgpu: something new failed (-110)
warning driver-error|bad register|NVRM: GPU @: Possible bad register read: addr: 0x110100
warning driver-crash|blocked|[1.0] [drm] Initialized nvidia-drm 0.0.0 for @ on minor 1|\
    [9.0] INFO: task python:4211 blocked for more than 122 seconds.|\
    [9.0] Call Trace:|[9.0]  os_acquire_rwlock_write+0x3b/0x60 [nvidia]
warning gpu-hang|queues|amdgpu @: amdgpu: qcm fence wait loop timeout expired
warning display-hang|display|i915 @: [drm] *ERROR* [CRTC:51:pipe A] flip_done timed out
warning gpu-hang|whole chip|i915 @: [drm] GPU HANG: ecode 9:1:0, in a [9]|\
    i915 @: [drm] Resetting chip for stopped heartbeat on rcs0|\
    i915 @: [drm] a[9] context reset due to GPU hang
critical memory-errors|uncorrectable|amdgpu @: 2 uncorrectable hardware errors detected in umc
info memory-errors|corrected|amdgpu @: 2 correctable hardware errors detected in umc block
critical bad-pages|limit|amdgpu @: RAS records:300 exceed threshold:256
critical hot|overheated|amdgpu @: ERROR: GPU over temperature range(SW CTF) detected!
critical gpu-wedged|wedged|xe @: [drm] *ERROR* CRITICAL: Xe has declared device @ as wedged.
critical gpu-wedged|survivability|xe @: Runtime Survivability mode enabled
warning page-fault|PID 7|nouveau @: fifo: read fault at 01 on channel 2 [00ff a[7]]|\
    nouveau @: a[6]: channel 2 killed!
critical pcie-errors|fatal|pcieport 0000:00:03.0: AER: Uncorrectable (Fatal) error message|\
    nvidia @: AER: can't recover (no error_detected callback)
critical gpu-reset|page fault|amdgpu @: GPU fault detected: 146|amdgpu @: GPU reset(1) failed
critical gpu-wedged|until it is reset|NVRM: GPU @: Check failed: [NV_ERR_RESET_REQUIRED]
critical init-failed|earlier start|NVRM: GPU6 boot: unexpected WPR2 already up, cannot proceed|\
    NVRM: GPU6 RmInitAdapter: Cannot initialize GSP firmware RM|NVRM: GPU @: RmInitAdapter failed!
critical resume-failed|SMU|amdgpu @: SMC is not ready|amdgpu @: resume of IP block <smu> failed -5
critical hot|overheated|amdgpu @: System is going to shutdown due to SW CTF!
info memory-errors|record|amdgpu @: Poison is created, no user action is needed.
critical pcie-errors|fatal|pcieport 0000:00:02.0: AER: Uncorrected (Fatal) error received|\
    amdgpu @: device has no AER-aware driver
warning driver-error|FSP|NVRM: GPU @: poll: FSP command timed out
warning firmware-hang|page fault|amdgpu @: GPU fault detected: 146|\
    [drm:f [amdgpu]] *ERROR* MES failed to response msg=2
critical resume-failed|reset failed|[1.0] amdgpu @: GPU reset begin!|\
    [2.0] amdgpu @: GPU reset succeeded, trying to resume|\
    [25.0] [drm:f [amdgpu]] *ERROR* PSP resume failed
warning resume-failed|reset succeeded|amdgpu @: PM: failed to resume async: error -22|\
    amdgpu @: GPU reset(2) succeeded!
warning driver-error|LSPCON|i915 @: [drm] *ERROR* LSPCON resume failed
warning driver-error|dpm|radeon @: [drm] *ERROR* radeon: dpm resume failed
critical pcie-errors|fatal|amdgpu @: PCI error: detected callback!!|\
    amdgpu @: pci_channel_io_frozen: state(2)!!
critical pcie-errors|fatal|amdgpu @: amdgpu: PCI error: detected callback, state(3)!!
critical pcie-errors|fatal|amdgpu @: PCIe error recovery failed, err:-22
critical gpu-wedged|host|amdgpu @: VF is in an unrecoverable state. Runtime Services are halted.
warning firmware-hang|SMU|amdgpu @: SMU: bus error for message: GetMetricsTable(9)
warning firmware-hang|firmware|amdgpu @: VCN[0] is not responding, giving up!!!
warning firmware-hang|firmware|amdgpu @: failed to flush HDP via KIQ timeout
warning gpu-hang|hang|amdgpu @: Timeout waiting for sem acquire in VM flush!
warning gpu-hang|queues|amdgpu @: Failed to detect and reset hung queues
warning driver-error|ECC|amdgpu @: CP ECC ERROR IRQ
warning driver-error|mode1|amdgpu @: GPU mode1 reset failed
critical gpu-hang|reset failed|amdgpu @: ring gfx timeout, signaled seq=1|amdgpu @: GPU reset begin!|\
    amdgpu @: GPU mode1 reset failed|amdgpu @: ASIC reset failed with error, -22
warning firmware-hang|GuC|xe @: [drm] *ERROR* Tile0: GT0: Timed out wait for G2H, fence 7
warning gpu-hang|channel|nouveau @: gsp: rc: engn:00000001 chid:16 type:13 scope:1 part:233
warning gpu-hang|channel|nouveau @: gr: ILLEGAL_MTHD ch 2 [00ff a[7]] subc 0 class a197
warning gpu-hang|hang|nouveau @: gr: FECS watchdog timeout
warning page-fault|page fault|nouveau @: fifo: DROPPED_MMU_FAULT 00000000
warning gpu-hang|NPU|amdxdna @: [drm] *ERROR* aie2_tdr_detect: TDR timeout detected
warning firmware-hang|NPU|intel_vpu @: [drm] *ERROR* f(): WDT MSS timeout detected
critical firmware-missing|NPU 0000|intel_vpu @: Direct firmware load for v.bin failed|\
    intel_vpu @: probe with driver intel_vpu failed with error -2";

#[test]
fn each_kind_is_one_finding_that_names_its_cause_and_its_device() {
    for row in KINDS.lines() {
        let cells = Vec::from_iter(row.split('|'));
        let found = only_finding(&cells[2..], cells[0]);
        assert_contains(&found["message"], cells[1]);
        assert_eq!(found["gpu"], CARD, "{row}");
        assert!(found["next_step"].is_string(), "{row}");
    }
}

#[test]
fn what_healthy_machines_log_is_no_alarm() {
    let json = diagnose(&[
        "[1.0] xe @: Your graphics device 4680 is not officially supported",
        "[1.5] i915 @: [drm] *ERROR* CPU pipe A FIFO underrun",
        "[2.0] [drm] Initialized i915 1.6.0 for @ on minor 0",
        "[2.5] i915 @: [drm] *ERROR* Atomic update failure on pipe A (start=1 end=2)",
        "[2.6] NVRM: PlatformRequestHandler failed to get target temp from SBIOS",
        "[3.0] [drm:vmw_host_printf [vmwgfx]] *ERROR* Failed to send host log message.",
        "[4.0] [drm:f [nvidia_drm]] *ERROR* [nvidia-drm] Failed to grab modeset ownership",
        "[5.0] amdgpu 0000:04:00.0: 0 uncorrectable hardware errors detected in total",
        "[5.5] amdgpu: amdgpu_amdkfd_criu_resume failed for 7",
        "[5.6] platform 3d6a000.gmu: Adding to iommu group 5",
        "[6.0] nouveau 0000:05:00.0: bus: MMIO read of 00000000 FAULT at 6013d4 [ PRIVRING ]",
        "[7.0] BUG: kernel NULL pointer dereference",
        "[7.0]  ? stale+0x1/0x2 [amdgpu]",
        "[7.0]  </TASK>",
        "[8.0] WARNING: CPU: 1 PID: 2 at dc.c:3 update+0x1/0x2 [amdgpu]",
        "[8.0]  update+0x1/0x2 [amdgpu]",
        &xid(
            9,
            "154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)",
        ),
    ]);
    assert_eq!(codes(&json), [""; 0]);
}

#[test]
fn unknown_errors_are_grouped_and_quoted() {
    let lines = [
        "[1.0] [drm] Initialized amdgpu 3.49.0 for @ on minor 0",
        "[50.0] [drm:f [amdgpu]] *ERROR* odd thing 1",
        "[51.0] [drm:f [amdgpu]] *ERROR* odd thing 2",
        "[900.0] amdgpu @: [drm] *ERROR* something worse",
    ];
    let found = only_finding(&lines, "warning driver-error");
    assert_contains(&found["message"], "3 errors");
    assert_contains(&found["message"], "odd thing 1");
    assert_eq!(items(&found["evidence"]).len(), 2);
    assert_eq!(found["gpu"], CARD);
}

#[test]
fn an_oops_through_a_gpu_driver_is_a_warning() {
    let lines = [
        "[7.0] BUG: unable to handle page fault for address: 08",
        "[7.0] Oops: 0000 [#1] SMP",
        "[7.0] RIP: 0010:_nv01rm+0x1/0x2 [nvidia]",
        "[7.0]  _nv02rm+0x1/0x2 [nvidia]",
    ];
    let found = only_finding(&lines, "warning driver-crash");
    assert_eq!(found["evidence"], json!([lines[0], lines[2]]));
}

#[test]
fn the_victims_of_a_hardware_fault_are_not_blamed() {
    let lines = [
        &xid(10, "48, An uncorrectable double bit error"),
        &xid(11, "45, pid=7, name=train, Ch 00000001"),
        &xid(600, "31, pid=8, name=serve, Ch 00000002, MMU Fault"),
        "[601.0] NVRM: nvAssertFailedNoLog: Assertion failed: status == NV_OK",
    ];
    let found = only_finding(&lines, "critical xid");
    assert_contains(&found["message"], "Xid 48");
    assert_contains(&found["message"], "victims include train (PID 7), serve");
    assert_contains(
        &found["next_step"],
        "nvidia-smi --gpu-reset -i 0000:03:00.0",
    );
    assert_eq!(found["pid"], Value::Null);

    let next_day = xid(90_000, "31, pid=9, name=buggy, MMU Fault");
    let other_card = lines[2].replace(":03:", ":04:");
    let json = diagnose(&[lines[0], &other_card, &next_day]);
    assert_eq!(codes(&json), ["critical xid", "warning xid", "warning xid"]);
}

#[test]
fn xid_154_counts_by_the_action_that_it_asks_for() {
    let change = |to| {
        xid(
            11,
            &format!("154, GPU recovery action changed from 0x0 (x) to {to}"),
        )
    };
    let cause = xid(10, "94, pid=7, name=train, Contained");
    let found = only_finding(&[&cause, &change("0x2 (OS Reboot)")], "critical xid");
    assert_contains(&found["message"], "Xid 94");
    assert_contains(&found["next_step"], "reboot");
    only_finding(&[&change("0x3 (Drain P2P)")], "warning xid");
    let lines = [
        cause.as_str(),
        &change("0x1 (Reset)"),
        &change("0x0 (None)"),
    ];
    assert_contains(
        &only_finding(&lines, "warning xid")["message"],
        "no recovery",
    );
}

#[test]
fn a_link_error_is_as_bad_as_its_line_says() {
    only_finding(&[&xid(1, "145, RLW Nonfatal XC0")], "warning xid");
    only_finding(&[&xid(1, "145, RLW Fatal XC0")], "critical xid");
    let switch = |report| format!("nvidia-nvswitch1: SXid (PCI:0000:06:00.0): {report}");
    let mild = switch("12028, Non-fatal, Link 32 egress");
    only_finding(&[&mild], "warning sxid");
    let found = only_finding(&[&mild, &switch("20034, Fatal, Link 4")], "critical sxid");
    assert_contains(&found["message"], "20034");
    assert_eq!(found["gpu"], Value::Null);
}

/// As `KINDS`, with the device in the second place.
const SOC_KINDS: &str = "\
warning gpu-hang|fde60000.gpu|timed out|panfrost fde60000.gpu: gpu sched timeout, js=1
warning page-fault|fde60000.gpu|page fault|panfrost fde60000.gpu: Unhandled Page fault in AS0|\
    panfrost fde60000.gpu: js fault, js=0, status=JOB_BUS_FAULT
warning gpu-hang|fb000000.gpu|cube (PID 7)|\
    panthor fb000000.gpu: [drm] job timeout: pid=7, comm=cube, seqno=3
critical gpu-wedged|fb000000.gpu|firmware|panthor fb000000.gpu: [drm] *ERROR* FW ping timeout|\
    panthor fb000000.gpu: [drm] *ERROR* Failed to boot MCU after reset, making device unusable.
warning driver-error|fb000000.gpu|odd|panthor fb000000.gpu: [drm] *ERROR* odd
warning gpu-hang|fec00000.v3d|was reset|v3d fec00000.v3d: [drm] *ERROR* Resetting GPU for hang.|\
    v3d fec00000.v3d: [drm] *ERROR* V3D_ERR_STAT: 0x00001000|\
    v3d fec00000.v3d: MMU error from client L2T (3) at 0x0, pte invalid
warning firmware-hang|ae01000.mdp|was reset|\
    platform 3d6a000.gmu: [drm:f] *ERROR* Timeout waiting for GMU OOB set GPU_SET: 0x0|\
    adreno 3d00000.gpu: [drm:f] *ERROR* gpu fault ring 2 fence 1|\
    msm_dpu ae01000.mdp: [drm:f] *ERROR* 6.3.0.2: hangcheck recover!|\
    *** gpu fault: ttbr0=01 iova=00 dir=READ
warning firmware-hang|ae01000.mdp|was reset|platform 3d6a000.gmu: GMU watchdog expired|\
    msm_dpu ae01000.mdp: [drm:f] *ERROR* 6.3.0.2: hangcheck recover!
warning page-fault|ae01000.mdp|was reset|*** gpu fault: iova=00001000, flags=0|\
    msm_dpu ae01000.mdp: [drm:f] *ERROR* 5.3.0.2: hangcheck recover!
critical gpu-hang|130000.gpu|reset failed|etnaviv-gpu 130000.gpu: recover hung GPU!|\
    etnaviv-gpu 130000.gpu: GPU failed to reset: FE not idle, 3D idle, 2D idle";

#[test]
fn the_faults_of_a_system_on_a_chip_are_read() {
    for row in SOC_KINDS.lines() {
        let cells = Vec::from_iter(row.split('|'));
        let found = only_finding(&cells[3..], cells[0]);
        assert_eq!(found["gpu"], cells[1], "{row}");
        assert_contains(&found["message"], cells[2]);
    }
}

#[test]
fn firmware_that_an_adreno_finds_later_is_no_alarm() {
    let lines = [
        "[1.0] msm_dpu ae01000.mdp: [drm:adreno_request_fw] *ERROR* failed to load a630_sqe.fw",
        "[9.0] msm_dpu ae01000.mdp: [drm:adreno_request_fw] loaded qcom/a630_sqe.fw",
    ];
    only_finding(&lines[..1], "warning driver-error");
    assert_eq!(codes(&diagnose(&lines)), [""; 0]);
}

#[test]
fn faults_of_devices_without_a_pci_address_are_found_too() {
    for (line, kind, word) in [
        (
            "nvgpu: 17000000.gpu   f:30 [ERR]  TSG 8 generated a mmu fault",
            "warning page-fault",
            "17000000.gpu",
        ),
        (
            "nvgpu: 17000000.gpu   f:30 [ERR]  odd",
            "warning driver-error",
            "\"odd\"",
        ),
        (
            "[1.0] [nvidia-vgpu-vfio] 0000-0100: start failed. status: 0x0",
            "warning driver-error",
            "vGPU",
        ),
        (
            "nvidia-nvswitch: Version mismatch, kernel version 1",
            "warning nvidia-mismatch",
            "fabric manager",
        ),
    ] {
        assert_contains(
            only_finding(&[line], kind)["message"].as_str().unwrap(),
            word,
        );
    }
}
