//! What the machine's own kernel log makes of a card's health, in every view, and when a fault
//! ends.

use crate::support::views::agreed_healths;
use crate::support::*;
use std::io::Write;

const CARD: &str = "0000:04:00.0";
const UPTIME: u64 = 90_000;

/// The lines are `age` seconds old. `@` stands for the second card's address, `<N>` for a level,
/// and `*N ` for so many of a line.
fn with_log(age: u64, lines: &str) -> Machine {
    let machine = Machine::new();
    for address in ["0000:03:00.0", CARD] {
        machine.amdgpu(address, 10).set("gpu_busy_percent", 0);
    }
    let mut log = String::from("6,0,5,-;Linux version 6.12\n");
    for line in lines.replace('@', CARD).split('|') {
        let marked = |start, end| {
            line.strip_prefix(start)
                .and_then(|rest: &str| rest.split_once(end))
        };
        let (level, text) = marked('<', '>').unwrap_or(("4", line));
        let (count, text) = marked('*', ' ').unwrap_or(("1", text));
        let record = format!("{level},1,{},-;{text}\n", (UPTIME - age) * 1_000_000);
        log += &record.repeat(count.parse().unwrap());
    }
    machine.write("dev/kmsg", log);
    machine
}

/// Each row has the second card's health after a minute and after a day, the status of `check`
/// after a minute, and the log.
const LOGS: &str = "\
ok ok 1|NVRM: Xid (PCI:@): 13, pid=7, name=a, Exception|NVRM: Xid (PCI:@): 43, pid=7, name=a, Ch 8
ok ok 1|amdgpu @: [gfxhub] page fault (src_id:0, for process a pid 7 thread a pid 7)
ok ok 1|[drm:f [nvidia_drm]] *ERROR* [nvidia-drm] [GPU ID 0x00000400] Failed to allocate NVKMS memory
ok ok 1|amdgpu @: SVM mapping failed, exceeds resident system memory limit
ok ok 0|*60 NVRM: Xid (PCI:@): 45, pid=7, name=a, channel 0x00000008
suspect ok 1|*250 NVRM: Xid (PCI:@): 45, pid=7, name=a, channel 0x00000008
ok ok 0|NVRM: Xid (PCI:@): 44, Ch 8|NVRM: Xid (PCI:@): 137, Link 1|NVRM: Xid (PCI:@): 174, Ch 8
suspect suspect 1|NVRM: Xid (PCI:@): 63, Row Remapper: New row marked
suspect suspect 1|NVRM: Xid (PCI:@): 161, Channel retirement failed
suspect ok 1|NVRM: Xid (PCI:@): 92, High single-bit ECC error rate
suspect ok 1|NVRM: Xid (PCI:@): 74, NVLink: non-fatal error detected on link 1
suspect ok 1|NVRM: Xid (PCI:@): 145, RLW Nonfatal XC1|\
NVRM: Xid (PCI:@): 45, pid=7, name=a, Ch 8 caused by previous Xid 145
failed failed 2|NVRM: Xid (PCI:@): 145, RLW Fatal XC1|\
NVRM: Xid (PCI:@): 45, pid=7, name=a, Ch 8 caused by previous Xid 145
failed failed 2|NVRM: Xid (PCI:@): 95, pid=7, name=a, Uncontained
suspect ok 1|NVRM: Xid (PCI:@): 95, Uncontained|NVRM: Xid (PCI:@): 154, changed from 0x1 (Reset) to 0x0 (None)
failed failed 2|NVRM: Xid (PCI:@): 95, Uncontained|\
NVRM: Xid (PCI:0000:03:00): 154, changed from 0x1 (Reset) to 0x0 (None)
suspect ok 1|NVRM: Xid (PCI:@): 119, Timeout|nvidia-nvlink: Nvlink Core is being initialized
suspect ok 1|NVRM: Xid (PCI:@): 119, Timeout|NVRM: loading NVIDIA UNIX x86_64 Kernel Module
failed failed 2|nvidia-nvlink: Nvlink Core is being initialized|nvidia: probe of @ failed with error -1|\
NVRM: loading NVIDIA UNIX x86_64 Kernel Module
failed failed 2|NVRM: GPU @: RmInitAdapter failed!|[drm] Initialized nvidia-drm 0.0.0 for @ on minor 1
failed failed 2|NVRM: GPU @: rpcSendMessage failed with status 0x0000000f for fn 10!
failed failed 2|NVRM: Attempting to remove device @ with non-zero usage count!
suspect ok 1|NVRM: Attempting to remove device @ with non-zero usage count!|\
NVRM: Continuing with GPU removal for device @
ok ok 0|NVRM: GPU @: _kgspRpcRecvPoll: GSP RM heartbeat timed out
suspect ok 1|*30 NVRM: GPU @: _kgspRpcRecvPoll: GSP RM heartbeat timed out
ok ok 0|NVRM: GPU @: Check failed: Call not supported [NV_ERR_NOT_SUPPORTED] (0x00000056) returned
ok ok 0|NVRM: GPU @: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051) returned|\
NVRM: GPU @: Assertion failed: status == NV_OK
suspect ok 1|NVRM: GPU @: Assertion failed: status == NV_OK
ok ok 0|NVRM: Ignoring probe for VF @|nvidia: probe of @ failed with error -1|\
NVRM: The NVIDIA probe routine failed for 1 device(s).
ok ok 0|NVRM: GPU @ is already bound to nvgrace_gpu_vfio_pci.
ok ok 0|nouveau @: unknown chipset (1)|nouveau: probe of @ failed with error -12|NVRM: loading NVIDIA UNIX
ok ok 0|radeon @: probe with driver radeon failed with error -22
suspect suspect 1|amdgpu @: GPU fault detected: 146|amdgpu @: ring gfx timeout, signaled seq=1
suspect ok 1|amdgpu @: ring gfx timeout, signaled seq=1|amdgpu @: GPU reset(1) succeeded!
failed failed 2|amdgpu @: GPU reset(1) succeeded!|amdgpu @: GPU reset begin!|amdgpu @: GPU reset(2) failed
suspect ok 1|amdgpu @: GPU reset(1) failed|[drm] Initialized amdgpu 3.1 for @ on minor 1
failed failed 2|amdgpu @: GPU reset(1) failed|[drm] Initialized amdgpu 3.1 for 0000:03:00.0 on minor 0
failed failed 2|amdgpu @: GPU reset(1) failed|[drm] Initialized amdgpu 3.1 for @ on minor 1|\
amdgpu @: GPU reset(1) failed
suspect ok 1|amdgpu @: uncorrectable hardware error(ERREVENT) detected!|amdgpu @: GPU reset(1) succeeded!
failed failed 2|amdgpu @: uncorrectable hardware error(ERREVENT) detected!|amdgpu @: GPU reset(1) succeeded!|\
amdgpu @: uncorrectable hardware error(ERREVENT) detected!
failed failed 2|amdgpu @: RAS records:9 exceed threshold:8|[drm] Initialized amdgpu 3.1 for @ on minor 1
failed failed 2|i915 @: [drm] *ERROR* Failed to initialize GPU, declaring it wedged!|\
[drm] Initialized i915 1.6.0 for @ on minor 1
suspect ok 1|<3>amdgpu @: something new went wrong
ok ok 0|amdgpu @: something new went wrong
ok ok 0|<3>amdgpu @: Secure display: Generic Failure.|<3>amdgpu @: PCIe Bus Error: severity=Corrected
ok ok 0|*15 amdgpu @: unable to frob ring 3
suspect ok 1|*25 amdgpu @: unable to frob ring 3
ok ok 0|*60 amdgpu @: frobbing ring 3|*400 amdgpu @: ring comp_1.0.0 uses VM inv eng 1 on hub 0
suspect ok 1|*120 amdgpu @: frobbing ring 3";

fn check_rows(column: usize, age: u64) {
    for row in LOGS.lines() {
        let (expected, lines) = row.split_once('|').unwrap();
        let expected = Vec::from_iter(expected.split(' '));
        let machine = with_log(age, lines);
        let health = expected[column];
        assert_eq!(
            agreed_healths(&|arguments| machine.command(arguments), row),
            ["ok", health],
            "{row}"
        );
        let status = match (column, health) {
            (0, _) => expected[2].parse().unwrap(),
            (_, "ok") => 0,
            (_, "suspect") => 1,
            _ => 2,
        };
        assert_eq!(machine.run("check").status, status, "{row}");
        let offered = machine.text("gpus --idle -o index --no-header");
        assert_eq!(offered.contains('1'), health == "ok", "{row}");
    }
}

#[test]
fn all_views_agree_on_a_fresh_fault() {
    check_rows(0, 60);
}

#[test]
fn all_views_agree_on_what_is_left_of_it_after_a_day() {
    check_rows(1, 86_400);
}

#[test]
fn only_doctor_tells_history_and_a_given_log_has_none() {
    let machine = with_log(4000, "NVRM: Xid (PCI:@): 31, pid=7, name=a, MMU Fault");
    assert_eq!(codes(&machine.json()), [""; 0]);
    let told = machine.run("doctor --json").ok().json();
    assert_contains(&finding(&told, "xid")["message"], "over an hour ago");
    let log = std::fs::read(machine.path("dev/kmsg")).unwrap();
    let later = [&log[..], b"6,9,89000000000,-;eth0: up\n"].concat();
    assert_eq!(machine.command("doctor --log -").fed(&later).status, 1);
    assert_eq!(machine.run("check --since 2h").status, 1);
}

#[test]
fn a_fault_that_holds_names_since_and_every_view_takes_it() {
    let machine = with_log(7200, "NVRM: Xid (PCI:@): 95, Uncontained");
    assert_contains(&finding(&machine.json(), "xid")["next_step"], "--since");
    let with_since = |arguments: &str| machine.command(&format!("{arguments} --since 1h"));
    assert_eq!(agreed_healths(&with_since, "--since"), ["ok", "ok"]);
}

#[test]
fn a_warning_shows_the_code_that_mutes_it() {
    let machine = with_log(60, "NVRM: Xid (PCI:@): 31, pid=7, name=a, MMU Fault");
    for command in ["check", "doctor"] {
        assert_contains(machine.run(command).out, "[xid]");
        machine.run(&format!("{command} --ignore xid")).ok();
    }
}

#[test]
fn many_crashes_of_programs_take_one_line() {
    let crashes =
        (1..=50).map(|pid| format!("NVRM: Xid (PCI:@): 31, pid={pid}, name=a, MMU Fault"));
    let json = with_log(60, &Vec::from_iter(crashes).join("|")).json();
    assert_eq!(codes(&json), ["warning xid"]);
    assert_contains(
        &finding(&json, "xid")["message"],
        "(PID 50). (49 more like this.)",
    );
}

#[test]
fn counts_of_errors_fail_a_card_only_until_it_is_reset() {
    let error = "amdgpu @: 1 uncorrectable hardware errors detected in umc block";
    let reset = "amdgpu @: GPU reset(1) succeeded!";
    let with_count = |lines: &str| {
        let machine = with_log(7200, lines);
        machine.write(
            &format!("sys/devices/pci0000:00/{CARD}/ras/umc_err_count"),
            "ue: 1\nce: 0\n",
        );
        machine
    };
    for (lines, health) in [
        ("eth0: up".to_string(), "failed"),
        (format!("{error}|{reset}"), "ok"),
        (format!("{error}|{reset}|{error}"), "failed"),
    ] {
        let machine = with_count(&lines);
        assert_eq!(
            agreed_healths(&|arguments| machine.command(arguments), &lines)[1],
            health
        );
    }
    let machine = with_count("eth0: up");
    assert_eq!(machine.run("check --since 1h").status, 2);
    machine.write(
        "dev/kmsg",
        "6,900,80000000000,-;the boot has rolled out of the log\n",
    );
    assert_contains(
        &finding(&machine.json(), "memory-errors")["next_step"],
        "--since",
    );
    machine.run("check --since 1h").ok();
}

#[test]
fn a_log_that_cannot_be_read_is_named_in_every_view() {
    let machine = with_log(60, "eth0: up");
    machine.cleared("dev/kmsg");
    machine.write(
        &format!("sys/devices/pci0000:00/{CARD}/unique_id"),
        "c0ffee\n",
    );
    assert_contains(machine.text(""), "kernel log cannot be read");
    assert_contains(machine.text("check"), "not checked: the kernel log");
    assert_contains(machine.text("--prometheus"), "code=\"log-unread\"");
    let mut launch = machine.command("gpus --idle");
    assert_contains(launch.args(["--", "true"]).ran().ok().err, "kernel log");
}

#[test]
fn the_live_view_follows_the_log_and_does_not_read_it_again() {
    let machine = with_log(60, "NVRM: Xid (PCI:0000:03:00): 95, Uncontained");
    let mut view = machine.command("-r 0.2 --json").background();
    assert_eq!(healths(&view.document()), ["failed", "ok"]);
    let mut log = std::fs::File::options()
        .write(true)
        .open(machine.path("dev/kmsg"))
        .unwrap();
    // The ring buffer loses its old lines too.
    log.write_all(&vec![b'\n'; log.metadata().unwrap().len() as usize])
        .unwrap();
    writeln!(log, "3,2,89999000000,-;amdgpu {CARD}: GPU reset(1) failed").unwrap();
    let later = view.document_where(|document| healths(document)[1] == "failed");
    assert_eq!(healths(&later), ["failed", "failed"]);
}

#[test]
fn a_capture_keeps_a_flood() {
    let machine = with_log(
        60,
        "amdgpu @: one stray line|*25 amdgpu @: unable to frob ring 3",
    );
    let tar = machine.command("capture").output().unwrap().stdout;
    let text = String::from_utf8_lossy(&tar);
    assert_eq!(text.matches("unable to frob").count(), 25);
    assert_lacks(text, "stray");
}

#[test]
fn a_repair_must_be_later_and_of_the_same_host() {
    let line = |day: u32, host: &str, text: &str| {
        format!("2026-01-{day:02}T03:00:00+00:00 {host} kernel: {text}\n")
    };
    let fault = line(
        20,
        "node1",
        "NVRM: Xid (PCI:0000:04:00): 79, GPU has fallen off the bus.",
    );
    let boot = |day, host| {
        [
            "Linux version 6.12",
            "NVRM: loading NVIDIA UNIX",
            "eth0: up",
        ]
        .map(|text| line(day, host, text))
        .concat()
    };
    let earlier = line(18, "node1", "eth0: down") + &line(19, "node1", "eth0: up");
    for (log, status) in [
        (format!("{earlier}{fault}{}", boot(21, "node1")), 1),
        (
            format!("{earlier}{fault}{}", boot(21, "node1.example.org")),
            1,
        ),
        (format!("{}{earlier}{fault}", boot(22, "node1")), 1),
        (format!("{earlier}{fault}{}", boot(10, "node1")), 2),
        (format!("{earlier}{fault}{}", boot(21, "node2")), 2),
    ] {
        let ran = Machine::new().command("doctor --log -").fed(log.as_bytes());
        assert_eq!(ran.status, status, "{log}{}", ran.out);
    }
}
