//! Every command gives a GPU the same health, and none passes what it did not look at.

use crate::support::*;

const CARD: &str = "sys/devices/pci0000:00/0000:04:00.0";

type Change = fn(&Machine);

/// The second card has the most room.
fn two_cards() -> Machine {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 100);
    machine.amdgpu("0000:04:00.0", 10);
    machine.write("dev/kmsg", "6,1,5,-;Linux version 6.12\n");
    machine
}

fn offered(machine: &Machine, arguments: &str) -> Ran {
    machine.run(&format!(
        "gpus --min-free 1G -o index --no-header {arguments}"
    ))
}

#[test]
fn every_output_gives_the_same_health() {
    let cases: [(Change, &str, i32, &str); 4] = [
        (|_| {}, "ok", 0, "1\n0\n"),
        (
            |machine| {
                machine.write(
                    &format!("{CARD}/aer_dev_nonfatal"),
                    "TOTAL_ERR_NONFATAL 1\n",
                )
            },
            "suspect",
            1,
            "0\n1\n",
        ),
        (
            |machine| machine.write(&format!("{CARD}/aer_dev_fatal"), "TOTAL_ERR_FATAL 1\n"),
            "failed",
            2,
            "0\n",
        ),
        (
            |machine| machine.write(&format!("{CARD}/config"), [0xff; 64]),
            "failed",
            2,
            "0\n",
        ),
    ];
    for (spoil, health, status, order) in cases {
        let machine = two_cards();
        spoil(&machine);
        assert_eq!(healths(&machine.json()), ["ok", health]);
        assert_eq!(
            healths(&machine.run("doctor --json").json()),
            ["ok", health]
        );
        assert_eq!(
            machine.text("gpus -o health --no-header"),
            format!("ok\n{health}\n")
        );
        assert_eq!(machine.run("doctor").status, status);
        assert_eq!(machine.run("check").status, status);
        assert_eq!(offered(&machine, "").out, order);
        let metrics = machine.text("--prometheus");
        let mut lines = metrics
            .lines()
            .filter(|line| line.starts_with("gpuwho_gpu_health{"));
        let label = format!("health=\"{health}\"}} 1");
        assert!(
            lines.any(|line| line.contains("0000:04") && line.ends_with(&label)),
            "{metrics}"
        );
    }
}

#[test]
fn a_card_that_the_log_fails_is_not_offered() {
    let machine = two_cards();
    machine.write(
        "dev/kmsg",
        "3,1,5000000,-;amdgpu 0000:04:00.0: GPU reset(1) failed\n",
    );
    let ran = offered(&machine, "");
    assert_eq!(ran.out, "0\n");
    assert_contains(ran.err, "left out: ");
    assert_eq!(offered(&machine, "--since 1h").out, "1\n0\n");
}

#[test]
fn all_clear_is_said_only_when_everything_was_checked() {
    let cases: [(Change, &str); 3] = [
        (
            |machine| machine.write("dev/kmsg", ""),
            "the kernel log, which is empty",
        ),
        (
            |machine| drop(machine.cleared("dev/kmsg")),
            "the kernel log, which could not be read",
        ),
        (
            |machine| machine.write(&format!("{CARD}/power/runtime_status"), "suspended\n"),
            "GPU 1 (asleep)",
        ),
    ];
    for (hide, gap) in cases {
        let machine = two_cards();
        hide(&machine);
        assert_lacks(machine.text("doctor"), "All clear");
        let json = machine.run("doctor --json").json();
        assert_eq!(json["not_checked"], json!([gap]));
        assert_contains(
            &finding(&json, "healthy")["message"],
            &format!("Not checked: {gap}."),
        );
    }
}

#[test]
fn a_muted_warning_is_no_all_clear() {
    let machine = two_cards();
    machine.write(
        &format!("{CARD}/aer_dev_nonfatal"),
        "TOTAL_ERR_NONFATAL 1\n",
    );
    let text = machine.text("doctor --ignore pcie-errors --width 300");
    assert_contains(text, "Not checked: what --ignore muted (pcie-errors).");
}

#[test]
fn check_does_not_pass_a_card_that_it_could_not_read() {
    let machine = two_cards();
    machine.write(&format!("{CARD}/power/runtime_status"), "suspended\n");
    assert_contains(machine.text("check"), "not checked: GPU 1 (asleep)");
    machine.nvidia("0000:0a:00.0", 0);
    let ran = machine.run("check");
    assert_eq!(ran.status, 3);
    assert_contains(ran.out, "Not checked: GPU 2 (no readings).");
}

#[test]
fn holders_are_told_only_where_they_matter() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 500);
    machine
        .process(40, "viewer")
        .client(&card, 1, &vram(490, 0));
    assert_lacks(machine.text("doctor"), "kept open");
    assert_contains(machine.text("doctor --all"), "kept open by viewer (PID 40)");
}

#[test]
fn a_given_log_without_a_gpu_driver_clears_nothing() {
    let summary = |log: &str| {
        let json = two_cards()
            .command("doctor --json --log -")
            .fed(log.as_bytes())
            .json();
        finding(&json, "healthy")["message"].clone()
    };
    let of_usb = summary("[1.0] usb 1-1: new device\n");
    assert_contains(&of_usb, "Not checked: GPU faults in the given log");
    assert_contains(
        summary("[1.0] amdgpu: Topology: Add CPU node\n"),
        "All clear",
    );
}

#[test]
fn a_fault_that_names_no_card_counts_against_its_drivers_cards() {
    const LOG: &str = "3,1,5,-;[drm:f [amdgpu]] *ERROR* resume of IP block <smu> failed -62\n";
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 10);
    machine.write("dev/kmsg", LOG);
    assert_eq!(healths(&machine.run("doctor --json").json()), ["failed"]);
    let of_another_machine = machine.command("doctor --json --log -").fed(LOG.as_bytes());
    assert_eq!(healths(&of_another_machine.json()), ["ok"]);

    machine
        .amdgpu("0000:04:00.0", 10)
        .set("gpu_busy_percent", 0);
    assert_eq!(
        healths(&machine.run("doctor --json").json()),
        ["suspect"; 2]
    );
    assert_eq!(machine.run("gpus --idle").status, 1);
}

#[test]
fn a_count_of_no_errors_is_no_fault_and_one_not_understood_is_told() {
    let machine = two_cards();
    machine.write(
        "dev/kmsg",
        "6,1,5,-;amdgpu 0000:04:00.0: no uncorrectable hardware errors detected in umc block\n",
    );
    assert_eq!(
        healths(&machine.run("doctor --json").ok().json()),
        ["ok"; 2]
    );
    machine.write(
        &format!("{CARD}/ras/umc_err_count"),
        "Query currently inaccessible\n",
    );
    assert_contains(machine.run("doctor").out, "umc_err_count");
}

#[test]
fn a_version_mismatch_is_critical_in_every_command() {
    let machine = Machine::new();
    machine.nvidia("0000:0a:00.0", 0);
    let smi = smi::Smi::new();
    smi.prelude("echo Failed to initialize NVML: Driver/library version mismatch; exit 18");
    for command in ["check", "doctor"] {
        let ran = smi.command(&machine, command).ran();
        assert_eq!(ran.status, 2);
        assert_eq!(
            ran.out.matches("Version mismatch").count(),
            1,
            "{}",
            ran.out
        );
    }
}
