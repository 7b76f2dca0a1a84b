//! `gpus --idle`, and the command that it runs.

use crate::support::*;
use rustix::process::Signal;
use std::process::Command;

const IDLE: &str = "gpus --idle -o index --no-header";

fn card(machine: &Machine, index: u32) -> Place<'_> {
    machine.at(format!("sys/devices/pci0000:00/{}", nodes::address(index)))
}

fn script(machine: &Machine, flags: &str, script: &str) -> Command {
    let mut command = machine.command(&format!("gpus {flags} -- sh -c"));
    command.arg(script);
    command
}

#[test]
fn too_few_is_status_1_and_the_reason_for_each_card() {
    let machine = nodes::mi300x();
    assert_eq!(machine.text(IDLE), "6\n7\n");
    assert_eq!(machine.text(&format!("{IDLE} --count 1")), "6\n");
    for flags in [
        "-n 3",
        "-n 3 --json",
        "-n 3 --wait 0.1",
        "-n 3 -- echo ran",
        "--gpu 3",
    ] {
        let ran = machine.run(&format!("gpus --idle {flags}"));
        assert_eq!((ran.status, ran.out), (1, "".into()), "{flags}");
        assert_contains(ran.err, "GPU 3: it is in use by job 488 of bob");
    }
    let hopeless = machine.run("gpus --idle -n 9 --wait");
    assert_eq!(hopeless.status, 1);
    assert_contains(hopeless.err, "only 8 GPUs");
    assert_eq!(
        machine
            .text("gpus --min-free 20G --no-header")
            .lines()
            .count(),
        8
    );
}

#[test]
fn load_hidden_memory_and_faults_each_rule_a_card_out() {
    for (file, value) in [
        ("gpu_busy_percent", "40".to_string()),
        ("gpu_busy_percent", "garbled".to_string()),
        ("mem_info_vram_used", (800 * MIB).to_string()),
    ] {
        let machine = nodes::mi300x();
        card(&machine, 6).set(file, value);
        assert_eq!(machine.text(IDLE), "7\n", "{file}");
    }
    let machine = nodes::mi300x();
    machine.write(
        "dev/kmsg",
        "3,1,5,-;amdgpu 0000:70:00.0: amdgpu: GPU reset(2) failed\n",
    );
    assert_eq!(machine.text(IDLE), "7\n");
}

#[test]
fn a_sleeping_card_is_idle() {
    let machine = nodes::mi300x();
    card(&machine, 6).set("power/runtime_status", "suspended");
    assert_eq!(machine.text(IDLE), "6\n7\n");
}

#[test]
fn the_command_gets_variables_that_its_programs_accept() {
    let show = "echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES ${GPU_DEVICE_ORDINAL-no}";
    let ran = script(&nodes::mi300x(), "--idle -n 2", show)
        .env("GPU_DEVICE_ORDINAL", "5")
        .ran();
    assert_eq!(
        ran.out,
        "GPU-00000000c0ffee06,GPU-00000000c0ffee07 0,1 no\n"
    );

    let (machine, smi) = nodes::h100();
    let launch = || {
        let mut command = smi.command(&machine, "gpus --idle --gpu 3,6,7");
        let ran = command
            .args([
                "--",
                "/bin/sh",
                "-c",
                "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER; exit 42",
            ])
            .ran();
        assert_eq!(ran.status, 42, "{ran:?}");
        ran.out
    };
    assert_eq!(launch(), "7 PCI_BUS_ID\n");
    // CUDA may or may not count a card that has failed.
    machine.write(
        "dev/kmsg",
        "4,1,5,-;NVRM: Xid (PCI:0000:10:00): 79, fallen off the bus\n",
    );
    assert_eq!(launch().trim(), nodes::uuid(7));
}

#[test]
fn the_command_finds_the_process_as_gpuwho_found_it() {
    let machine = nodes::mi300x();
    let mut run = script(&machine, "--idle", "echo $$").background();
    assert_eq!(run.line().trim(), run.pid().to_string());
    assert_eq!(script(&machine, "--idle", "cat").fed(b"input").out, "input");

    for state in [
        SignalState::Default,
        SignalState::Ignored,
        SignalState::Blocked,
    ] {
        for probe in [
            "grep -E ^Sig(Blk|Ign) /proc/self/status",
            // The descriptor of the hold is all that it gains.
            "ls -I 100 /proc/self/fd",
        ] {
            let mut words = probe.split(' ');
            let mut direct = bare(words.next().unwrap());
            direct.args(words);
            let mut through = machine.command(&format!("gpus --idle -- {probe}"));
            for signal in [Signal::PIPE, Signal::CHILD, Signal::INT, Signal::HUP] {
                direct.inheriting(signal, state);
                through.inheriting(signal, state);
            }
            assert_eq!(through.ran().ok().out, direct.ran().ok().out);
        }
    }
}

#[test]
fn a_command_that_cannot_start_says_why() {
    let machine = nodes::mi300x();
    assert_eq!(
        machine
            .run("gpus --idle -n 3 --wait -- no-such-program")
            .status,
        127
    );
    let denied = machine
        .command("gpus --idle --")
        .arg(machine.path("etc/passwd"))
        .ran();
    assert_eq!(denied.status, 126);
    assert_contains(denied.err, "Permission denied");

    card(&machine, 6).remove("unique_id");
    machine.cleared("sys/class/kfd/kfd/topology");
    assert_eq!(
        machine.text("gpus --idle -- printenv ROCR_VISIBLE_DEVICES"),
        "GPU-00000000c0ffee07\n"
    );
    let nameless = machine.run("gpus --idle -n 2 -- echo ran");
    assert_eq!((nameless.status, nameless.out.as_str()), (1, ""));
    assert_contains(nameless.err, "GPU 6 to a command: it has no UUID");
}

#[test]
fn waiting_ends_when_a_card_comes_free_or_by_a_signal() {
    let (machine, smi) = nodes::h100();
    let waiter = || {
        let mut command = smi.command(&machine, "gpus --idle --gpu 3 --wait");
        command.args(["--", "/bin/echo", "started"]);
        command
            .inheriting(Signal::TERM, SignalState::Default)
            .background()
    };
    let mut impatient = waiter();
    wait_until("a second look", || smi.runs("compute-apps") >= 2);
    impatient.signal(Signal::TERM);
    assert_eq!((impatient.status(), impatient.line()), (143, "".into()));

    let looks = smi.runs("compute-apps");
    let mut patient = waiter();
    wait_until("a second look", || smi.runs("compute-apps") >= looks + 2);
    assert!(patient.child.try_wait().unwrap().is_none());
    machine.cleared("proc/6000");
    let gpus = std::fs::read_to_string(smi.folder().join("gpu")).unwrap();
    smi.set(
        "compute-apps",
        "gpu_bus_id, pid, used_gpu_memory, process_name\n",
    )
    .set("gpu", &gpus.replace("40010", "0"));
    assert_eq!((patient.status(), patient.line()), (0, "started\n".into()));
}
