//! Which GPUs a launch may take, how long it keeps them, and which processes free one.

use crate::support::pty::Terminal;
use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use std::process::Command;

const IDLE: &str = "gpus --idle -o index --no-header";

fn idle_cards(count: u32) -> Machine {
    let machine = nodes::node();
    let uid = rustix::process::getuid().as_raw();
    machine.write("etc/passwd", format!("tester:x:{uid}:1::/:/bin/sh\n"));
    for index in 0..count {
        let card = machine.amdgpu(&nodes::address(index), 10);
        card.files(&format!(
            "gpu_busy_percent=0; unique_id=a00000000000000{index}"
        ));
    }
    machine
}

/// In `script`, `$G` is gpuwho on the same machine.
fn launch(machine: &Machine, flags: &str, script: &str) -> Command {
    let mut command = machine.command(&format!("gpus {flags} -- sh -c"));
    command
        .arg(script)
        .env("G", format!("{BINARY} --root {}", machine.root().display()));
    command
}

/// It prints its card's index, and stays.
fn job(machine: &Machine, flags: &str) -> Background {
    launch(
        machine,
        flags,
        "echo ${ROCR_VISIBLE_DEVICES##*-a00000000000000}; exec sleep 600",
    )
    .background()
}

#[test]
fn launches_at_one_moment_get_different_cards_until_they_are_killed() {
    let machine = idle_cards(4);
    let mut jobs = Vec::from_iter((0..6).map(|_| job(&machine, "--idle")));
    let mut given = Vec::from_iter(jobs.iter_mut().map(Background::line));
    given.retain(|line| !line.is_empty());
    assert_eq!(given.len(), 4);
    assert!(
        (0..4).all(|index| given.contains(&format!("{index}\n"))),
        "{given:?}"
    );
    assert_contains(
        machine.run(IDLE).err,
        "it is taken by a command of tester (PID ",
    );
    assert_eq!(
        machine.text("gpus --gpu 0 -o allocated_to,health --no-header"),
        "hold_of_tester  ok\n"
    );
    assert_contains(machine.text("gpus"), "tester");
    assert_contains(machine.text(""), "tester");
    drop(jobs);
    assert_eq!(machine.text(IDLE), "0\n1\n2\n3\n");
}

#[test]
fn a_child_keeps_the_hold_of_a_command_that_has_ended() {
    let machine = idle_cards(1);
    let ran = launch(&machine, "--idle", "sleep 600 >/dev/null 2>&1 & echo $!").ran();
    let child = Pid::from_raw(ran.out.trim().parse().unwrap()).unwrap();
    let taken_by = machine.text("gpus -o taken_by --no-header");
    kill_process(child, Signal::KILL).unwrap();
    assert_eq!(taken_by, "tester\n");
    wait_until("the card to be free", || machine.run(IDLE).status == 0);
}

#[test]
fn of_several_waiters_one_gets_the_card_and_the_rest_say_why_not_once() {
    let machine = idle_cards(1);
    let mut first = job(&machine, "--idle");
    first.line();
    let waiters = [0, 1, 2].map(|_| {
        let mut waiter = launch(&machine, "--idle --wait 7", "echo ran; exec sleep 7");
        std::thread::spawn(move || waiter.ran())
    });
    std::thread::sleep(Duration::from_millis(2500));
    drop(first);
    let results = waiters.map(|waiter| waiter.join().unwrap());
    assert_eq!(
        results.iter().filter(|ran| ran.out == "ran\n").count(),
        1,
        "{results:?}"
    );
    for ran in results.iter().filter(|ran| ran.status == 1) {
        assert_eq!(
            ran.err.matches("waiting for 1 free GPU").count(),
            2,
            "{ran:?}"
        );
    }
}

#[test]
fn an_ancestors_hold_is_the_callers_own_and_a_siblings_is_not() {
    let machine = idle_cards(3);
    // The second listing has no inherited descriptor, as under Python's subprocess.
    let script = format!(
        "$G {IDLE}; bash -c 'exec 100<&-; $G {IDLE}'; $G gpus --idle -- $G gpus -o taken_by"
    );
    let ran = launch(&machine, "--idle -n 2", &script).ran().ok();
    assert_eq!(ran.out, "0\n1\n0\n1\nTAKEN_BY\ntester,tester\ntester\n-\n");
    let script =
        format!("$G gpus --idle -- sh -c 'echo; exec sleep 2' | {{ read -r _; $G {IDLE}; }}");
    assert_eq!(launch(&machine, "--idle -n 2", &script).ran().out, "1\n");
}

#[test]
fn an_outsiders_hold_does_not_take_a_jobs_own_card() {
    let machine = idle_cards(1);
    let mut outsider = job(&machine, "--idle");
    outsider.line();
    machine.write("var/spool/slurmd/x", "");
    nodes::in_job(&machine, nodes::BOB, 900, "bash").set("environ", "SLURM_JOB_GPUS=0\0");
    let in_job = |script| {
        let mut command = launch(&machine, "--idle", script);
        command.env("SLURM_JOB_ID", "488");
        command
    };
    let mut own = in_job("echo ran; exec sleep 600").background();
    assert_eq!(own.line(), "ran\n");
    assert_contains(in_job("true").ran().err, "it is taken");
}

#[test]
fn the_callers_variables_and_missing_nodes_confine_it() {
    let machine = idle_cards(4);
    let offered = |variables: &str| {
        let pairs = variables
            .split(' ')
            .map(|pair| pair.split_once('=').unwrap());
        let pairs = pairs.map(|(name, list)| (format!("{name}_VISIBLE_DEVICES"), list));
        machine
            .command(IDLE)
            .envs(pairs)
            .ran()
            .out
            .replace('\n', "")
    };
    for (variables, expected) in [
        ("ROCR=3,1", "13"),
        ("ROCR=gpu-A000000000000002", "2"),
        ("ROCR=3,1 HIP=0", "3"),
        ("ROCR=2 CUDA=2", "2"),
        ("HIP=1 CUDA=2", "1"),
        ("CUDA=2,9,0", "2"),
        ("ROCR=", ""),
        ("HIP=", ""),
        ("CUDA=-1", ""),
    ] {
        assert_eq!(offered(variables), expected, "{variables}");
    }
    machine.cleared("dev/dri/renderD128");
    assert_eq!(offered("ROCR=0"), "1");
}

#[test]
fn cudas_numbers_confine_only_where_their_order_is_known() {
    let (machine, smi) = nodes::h100();
    let ran = |order: &str| {
        let mut command = smi.command(&machine, IDLE);
        command
            .envs([("CUDA_VISIBLE_DEVICES", "7"), ("CUDA_DEVICE_ORDER", order)])
            .ran()
    };
    assert_eq!(ran("FASTEST_FIRST").out, "7\n");
    let table = std::fs::read_to_string(smi.folder().join("gpu")).unwrap();
    smi.set("gpu", &table.replacen("NVIDIA H100", "Tesla T4", 1));
    machine.write(
        "proc/driver/nvidia/gpus/0000:10:00.0/information",
        "Model: Tesla T4\nDevice Minor: 0\n",
    );
    assert_contains(
        ran("FASTEST_FIRST").err,
        "unless CUDA_DEVICE_ORDER is PCI_BUS_ID",
    );
    assert_eq!(ran("PCI_BUS_ID").out, "7\n");
}

#[test]
fn partitions_that_share_a_uuid_are_given_by_their_numbers() {
    let machine = idle_cards(2);
    // KFD lists the second card first.
    for (node, bus) in [(1, 0x20), (2, 0x20), (3, 0x10), (4, 0x10)] {
        let properties = format!("location_id {}\ndomain 0\nunique_id {bus}", bus << 8);
        machine
            .at(format!("sys/class/kfd/kfd/topology/nodes/{node}"))
            .set("gpu_id", node)
            .set("properties", properties);
    }
    let mut command = launch(
        &machine,
        "--idle",
        "echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES",
    );
    assert_eq!(command.ran().out, "2,3 0,1\n");
    assert_eq!(command.env("ROCR_VISIBLE_DEVICES", "1").ran().out, "1 0\n");
}

#[test]
fn min_free_shares_a_card_last_and_never_gives_away_anothers() {
    let machine = idle_cards(3);
    machine.write("var/spool/slurmd/x", "");
    nodes::in_job(&machine, nodes::BOB, 900, "bash").set("environ", "SLURM_JOB_GPUS=0\0");
    let mut jobs = Vec::new();
    for expected in ["1\n", "2\n", "1\n", "2\n"] {
        jobs.push(job(&machine, "--min-free 1G"));
        assert_eq!(jobs.last_mut().unwrap().line(), expected);
    }
    assert_eq!(
        machine.text("gpus --min-free 1G -o index --no-header"),
        "1\n2\n0\n"
    );
}

#[test]
fn slurms_numbers_follow_gres_conf_and_without_it_no_candidate_is_offered() {
    let machine = nodes::node();
    machine.write("var/spool/slurmd/x", "");
    let mut rows =
        String::from("pci.bus_id, memory.total, memory.used, memory.free, utilization.gpu\n");
    for (index, minor) in [(0, 2), (1, 1), (2, 0), (3, 3)] {
        machine.nvidia(&nodes::address(index), minor);
        rows += &format!("0000{}, 80000, 0, 80000, 0\n", nodes::address(index));
    }
    let smi = smi::Smi::new();
    smi.set("gpu", &rows);
    // Each task names only its own card.
    for (pid, number) in [(900, 0), (901, 3)] {
        nodes::in_job(&machine, nodes::BOB, pid, "bash")
            .set("environ", format!("SLURM_STEP_GPUS={number}\0"));
    }
    let offered = || smi.command(&machine, IDLE).ran().out.replace('\n', "");
    assert_eq!(offered(), "1");
    for (text, expected) in [
        ("Name=gpu File=/dev/nvidia[0-3]", "01"),
        ("AutoDetect=nvml", "12"),
        ("NodeName=test[box] Name=gpu File=/dev/nvidia0", "1"),
        (
            "NodeName=other Name=gpu File=/dev/nvidia[0-3]\nNodeName=testbox Name=gpu File=/dev/nvidia[1-3,0]",
            "03",
        ),
    ] {
        machine.write("etc/slurm/gres.conf", text);
        assert_eq!(offered(), expected, "{text}");
    }
}

#[test]
fn the_kill_list_leaves_out_whom_it_could_not_read_and_fails() {
    let (machine, _) = nodes::h100();
    let ran = machine.run("ps --in-use --gpu 2");
    assert_eq!((ran.status, ran.out.as_str()), (1, ""));
    assert_contains(&ran.err, "left out 15 processes");
    assert_contains(&ran.err, "nvidia-smi");
    assert_contains(&ran.err, "not this machine's");
    // The notebook has no other card to work on.
    assert_eq!(machine.text("ps --in-use --gpu 3"), "6000\n");
}

#[test]
fn the_kill_list_spares_the_desktop() {
    let machine = Machine::desktop();
    assert_lacks(machine.text("ps --in-use"), "2204");
    assert_contains(machine.text("ps --in-use"), "48211");
    assert_contains(machine.text("ps --in-use --all"), "2204");
}

#[test]
fn on_a_terminal_ps_counts_daemons_and_workers() {
    let (machine, smi) = nodes::h100();
    let terminal = Terminal::run(&mut smi.command(&machine, "ps"), 40, 120);
    let screen = terminal
        .screen_where("the count", |screen| screen.contents().contains("(--all)"))
        .contents();
    assert_contains(&screen, "3 daemons");
    assert_lacks(&screen, "nv-hostengine");
    assert_contains(smi.command(&machine, "ps").ran().out, "nv-hostengine");
}

#[test]
fn idle_for_is_known_after_two_readings() {
    let machine = nodes::mi300x();
    let column =
        |flags: &str| machine.text(&format!("gpus --gpu 2,3 -o idle_for --no-header {flags}"));
    assert_eq!(column(""), "-\n-\n");
    let seconds = Vec::from_iter(
        column("--sample 0.5")
            .lines()
            .map(|line| line.parse::<f64>().unwrap()),
    );
    assert!(seconds[0] == 0.0 && seconds[1] >= 0.2, "{seconds:?}");
    assert_contains(machine.text("--sample 0.1"), "GPU 3 is idle now");
}
