//! `gpuwho check`.

use crate::support::*;

#[track_caller]
fn line(machine: &Machine, arguments: &str, status: i32) -> String {
    let ran = machine.run(&format!("check {arguments}"));
    assert_eq!(ran.status, status, "{ran:?}");
    assert_eq!(ran.out.lines().count(), 1, "{ran:?}");
    let word = match status {
        0 => "OK",
        1 => "WARNING",
        2 => "CRITICAL",
        _ => "UNKNOWN",
    };
    assert!(ran.out.starts_with(&format!("GPU {word} - ")));
    ran.out
}

#[test]
fn one_line_carries_status_and_perfdata() {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 4096);
    assert_eq!(
        line(&machine, "--min-free 50% --max-temp 80C --expect-gpus 1", 0),
        "GPU OK - 1 GPU, least free 12.0 GiB, hottest 55 C | \
         gpus=1;;1:;0 gpu0_free=12884901888B;;8589934592:;0;17179869184 \
         gpu0_used=4294967296B;;;0;17179869184 gpu0_temp=55.0;;~:80.0 gpu0_load=37%;;;0;100 \
         gpu0_power=120.0\n"
    );
}

#[test]
fn thresholds_hold_for_every_selected_gpu() {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 0).hwmon("temp1_input=81000");
    machine.amdgpu("0000:04:00.0", 8192);
    assert_contains(
        line(&machine, "--min-free 9g", 2),
        "GPU 1 has 8.0 GiB free, 1.0 GiB less than 9.0 GiB.",
    );
    assert_contains(line(&machine, "--max-temp 80", 2), "GPU 0 is at 81 C");
    for arguments in [
        "--min-free 8G",
        "--min-free 90% --gpu 0",
        "--max-temp 80 --gpu 04:00.0",
        "--max-temp 81",
    ] {
        line(&machine, arguments, 0);
    }
}

#[test]
fn an_unknown_reading_never_passes() {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 8192).remove("hwmon");
    assert_contains(line(&machine, "--max-temp 90", 3), "temperature is unknown");
    line(&machine, "--max-temp 90 --min-free 9G", 2);
    machine.nvidia("0000:04:00.0", 0);
    line(&machine, "--min-free 1G", 3);
    line(&Machine::empty(), "", 3);
    line(&Machine::new(), "", 2);
    line(&Machine::new(), "--ignore no-gpu --min-free 1G", 3);
}

#[test]
fn a_full_serving_node_is_ok_and_findings_can_be_muted() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 16300);
    machine
        .process(50, "python3 serve.py")
        .client(&card, 1, &vram(16200, 0));
    line(&machine, "", 0);
    machine
        .process(60, "a|b<i>")
        .client(&card, 2, &vram(10, 900));
    assert_contains(line(&machine, "", 1), "a/b(i)");
    line(&machine, "--ignore evicted --ignore LOW_MEMORY", 0);
}

#[test]
fn a_hang_that_recovered_long_ago_counts_only_on_request() {
    let others = "--gpu 0 --ignore hot,pcie-errors,unreadable";
    line(&scenes::sick(), others, 0);
    assert_contains(
        line(&scenes::sick(), &format!("{others} --since 1d"), 1),
        "timeout on ring",
    );
}

#[test]
fn usage_errors_are_unknown() {
    for (arguments, cause) in [
        ("--ignore evicetd", "evicted"),
        ("--max-temp 190F", "Celsius"),
        ("--nope", "--nope"),
        ("--gpu 7", "no GPU matches"),
    ] {
        assert_contains(line(&Machine::desktop(), arguments, 3), cause);
    }
    assert_eq!(gpuwho("doctor --since soon").ran().status, 3);
}

#[test]
fn a_shell_loop_waits_for_room() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 9000);
    let script = "until $0 check --root $1 --min-free 10G; do sleep 0.05; done";
    let mut waiting = bare("sh")
        .args(["-c", script, BINARY])
        .arg(machine.root())
        .background();
    assert_contains(waiting.line(), "CRITICAL");
    card.set("mem_info_vram_used", 0);
    assert_eq!(waiting.status(), 0);
}

#[test]
fn naming_a_gpu_does_not_hide_that_none_works() {
    let machine = Machine::new();
    machine.pci("0000:03:00.0", "1002:73bf");
    for gpu in ["0", "GPU-5d1c0a7e", "03:00.0", "04:00.0"] {
        for command in ["check", "doctor"] {
            let ran = machine.run(&format!("{command} --gpu {gpu}"));
            assert_eq!(ran.status, 2, "{command} {gpu}");
            assert_contains(ran.out, "no driver");
        }
    }
}

#[test]
fn an_integrated_gpu_beside_a_card_is_not_held_to_its_thresholds() {
    let machine = Machine::new();
    machine.card("0000:00:02.0", "8086:4680", "i915");
    machine.amdgpu("0000:03:00.0", 4096);
    assert_contains(
        machine.text("check --max-temp 90"),
        "GPU OK - 2 GPUs (1 integrated)",
    );
    assert_eq!(machine.run("check --max-temp 90 --gpu 00:02.0").status, 3);
    assert_eq!(
        machine.text("gpus --min-free 8g -o address --no-header"),
        "0000:03:00.0\n"
    );
    assert_eq!(machine.run("gpus --min-free 20g").status, 1);
    assert_eq!(machine.run("gpus --min-free 20g --gpu 00:02.0").status, 0);
    assert_contains(machine.run("gpus --min-free 20").err, "such as 20G");
}
