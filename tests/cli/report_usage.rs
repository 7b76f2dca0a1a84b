//! `gpuwho report --by`: who used the GPUs.

use crate::support::nodes::{self, ALICE, BOB, CAROL, in_job};
use crate::support::recording::*;
use crate::support::script::{Script, address};
use crate::support::*;
use rustix::process::{Signal, kill_process};
use std::time::Duration;

/// 100 s. On GPU 0 Alice measures 60% and Bob 20%, at 400 W. Carol holds 3 GiB of the idle GPU 1
/// beside 1 GiB of Alice's for 50 s, at 100 W.
fn shared_cards() -> Script {
    let mut script = Script::of_machine();
    let first = script.gpu(0);
    let second = script.gpu(1);
    let alice = json!({"user": "alice", "job": "1"});
    for (pid, user) in [(10, "alice"), (20, "bob"), (30, "carol")] {
        script.process(pid, "python3", json!({"user": user}));
    }
    let alice_on_first = script.holder("holder-memory", 10, 0, alice.clone());
    let alice_load = script.holder("holder-load", 10, 0, json!({}));
    let bob = script.holder("holder-memory", 20, 0, json!({"user": "bob", "job": "2"}));
    let bob_load = script.holder("holder-load", 20, 0, json!({}));
    let alice_on_second = script.holder("holder-memory", 10, 1, alice);
    let carol = script.holder("holder-memory", 30, 1, json!({"user": "carol"}));
    script.sample(0, 0, json!([first.load, 80, first.power, 400]));
    script.sample(0, 0, json!([second.load, 0, second.power, 100]));
    script.sample(0, 0, json!([alice_on_first, GIB, alice_load, 60]));
    script.sample(0, 0, json!([bob, 9 * GIB, bob_load, 20]));
    script.sample(0, 0, json!([alice_on_second, GIB, carol, 3 * GIB]));
    script.sample(50, 50, json!([alice_on_second, null, carol, null]));
    script.end(100, None);
    script
}

#[test]
fn a_shared_card_is_split_by_load_or_else_by_memory() {
    assert_has(
        &shared_cards().json("--by user")["groups"],
        json!([
            {"by": "user", "name": "carol", "gpus": [address(1)], "held_gpu_seconds": 37.5,
             "busy_gpu_seconds": 0, "idle_share": 1, "energy_joules": 3750,
             "peak_gpu_memory": 3 * GIB, "split_by": ["memory"]},
            {"name": "alice", "gpus": [address(0), address(1)], "held_gpu_seconds": 87.5,
             "busy_gpu_seconds": 60, "energy_joules": 31250, "peak_gpu_memory": 2 * GIB,
             "split_by": ["load", "memory"]},
            {"name": "bob", "held_gpu_seconds": 25, "busy_gpu_seconds": 20,
             "energy_joules": 10000, "split_by": ["load"]},
            {"name": null, "held_gpu_seconds": 50, "busy_gpu_seconds": 0, "energy_joules": 5000}
        ]),
    );
}

#[test]
fn the_table_marks_shares_and_adds_up_to_the_machine() {
    let text = shared_cards().words("--by job");
    for part in [
        "~(no job) carol 1 0.0104 0.0000 100% 1.04 Wh 3.0 GiB\n",
        "*2 bob 0 0.0069 0.0056 20% 2.78 Wh 9.0 GiB\n",
        "(nobody) 0.0139 0.0000 100% 1.39 Wh\n",
        "total 0.0556 0.0222 60% 13.89 Wh\n",
        "split by load",
        "split by memory",
    ] {
        assert_contains(&text, part);
    }
}

#[test]
fn a_window_and_a_gpu_limit_the_usage() {
    assert_has(
        &shared_cards().json("--by user --gpu 1 --since 40 --until 60")["groups"],
        json!([
            {"name": "carol", "held_gpu_seconds": 7.5, "energy_joules": 750},
            {"name": "alice", "held_gpu_seconds": 2.5, "peak_gpu_memory": GIB},
            {"name": null, "held_gpu_seconds": 10}
        ]),
    );
    let mistyped = shared_cards().report("--by user --gpu 7");
    assert_eq!(mistyped.status, 1);
    assert_contains(mistyped.err, "no GPU with the index or address '7'");
}

#[test]
fn usage_goes_out_as_csv() {
    let csv = shared_cards().report("--by user --csv").ok().out;
    let rows = Vec::from_iter(csv.lines());
    assert_eq!(rows.len(), 5);
    assert!(rows[0].starts_with("by,name,gpus,held_gpu_seconds,busy_gpu_seconds,"));
    assert_eq!(
        rows[1],
        "user,carol,0000:02:00.0,37.5,0,1,3750,3221225472,memory,0,"
    );
}

#[test]
fn an_older_recording_gives_what_it_can_and_says_what_it_lacks() {
    let one_gpu = report(&sample(), "--by user --json").ok().json();
    assert_contains(&one_gpu["notes"], "An older gpuwho recorded this");
    let joules = |group: &Value| group["energy_joules"].as_f64().unwrap();
    let sum: f64 = items(&one_gpu["groups"]).iter().map(joules).sum();
    let watt_hours = series(&one_gpu, "gpu-power", "")["total"].as_f64().unwrap();
    assert_within_two_percent(&json!(sum), watt_hours * 3600.0);
    assert_eq!(one_gpu["groups"][0]["name"], "dev");

    let mut script = Script::with_header(json!({}));
    let first = script.gpu(0);
    let second = script.gpu(1);
    script.process(10, "python3", json!({"user": "alice"}));
    let memory = script.process_series("process-gpu-memory", 10, "");
    script.sample(0, 0, json!([first.load, 50, second.load, 0, memory, GIB]));
    script.end(10, None);
    let two_gpus = script.json("--by user");
    assert_contains(&two_gpus["notes"], "without the GPU of each holder");
    assert_has(
        &two_gpus["groups"],
        json!([
            {"name": "alice", "held_gpu_seconds": null, "peak_gpu_memory": GIB},
            {"name": null, "held_gpu_seconds": 20, "busy_gpu_seconds": 5}
        ]),
    );
}

#[track_caller]
fn assert_within_two_percent(got: &Value, want: f64) {
    let number = got.as_f64().unwrap();
    assert!((number - want).abs() <= want * 0.02, "{number}, not {want}");
}

/// What a user should be charged for each second of the scene.
struct Rates {
    user: Value,
    held: f64,
    busy: f64,
    watts: f64,
}

#[test]
fn a_real_recording_is_right_across_a_rotation_and_a_gap() {
    const GAP: Duration = Duration::from_secs(4);
    let machine = nodes::node();
    let card = |bus: u32, used_mib, load: u32, watts: u32| {
        let card = machine.amdgpu(&format!("0000:0{bus}:00.0"), used_mib);
        card.set("gpu_busy_percent", load)
            .hwmon(&format!("power1_average={watts}000000"));
        card
    };
    let own = card(1, 8000, 90, 300);
    let shared = card(2, 8000, 40, 200);
    card(3, 10, 0, 20);
    in_job(&machine, ALICE, 100, "python3 a.py").client(&own, 1, &vram(8000, 0));
    in_job(&machine, BOB, 200, "python3 b.py").client(&shared, 2, &vram(6000, 0));
    in_job(&machine, CAROL, 300, "python3 c.py").client(&shared, 3, &vram(2000, 0));

    let folder = machine.path("log");
    let mut command = machine.command("record --timeout 0.5 --max-size 400k -o");
    let recorder = Recorder::start(command.arg(&folder), &folder);
    recorder.let_pass(2.0);
    // A crowd of new processes fills the file to its limit, an eighth of the folder's.
    let crowd = 1000..1300;
    for pid in crowd.clone() {
        machine
            .process(pid, "cc")
            .stat('S', 1, 0, 9_000_000 + u64::from(pid));
    }
    wait_until("a rotation", || {
        std::fs::read_dir(&folder).unwrap().count() > 1
    });
    for pid in crowd {
        machine.cleared(&format!("proc/{pid}"));
    }
    recorder.let_pass(1.0);
    let worker = recorder.process.worker();
    kill_process(worker, Signal::STOP).unwrap();
    std::thread::sleep(GAP);
    kill_process(worker, Signal::CONT).unwrap();
    recorder.wait_until("the gap", |summary| !items(&summary["notes"]).is_empty());
    recorder.let_pass(2.0);
    let whole = recorder.stop();

    // The GPUs' own series tell for how long there are readings.
    let power = series(&whole, "gpu-power", "");
    let seconds = power["total"].as_f64().unwrap() * 3600.0 / 300.0;
    let unrecorded = whole["duration_seconds"].as_f64().unwrap() - seconds;
    assert!(unrecorded > GAP.as_secs_f64() - 0.2, "{unrecorded}");

    let usage = report(&folder, "--by user --json").ok().json();
    let rates = |user, held, busy, watts| Rates {
        user,
        held,
        busy,
        watts,
    };
    let wanted = [
        rates(json!("bob"), 0.75, 0.3, 150.0),
        rates(json!("carol"), 0.25, 0.1, 50.0),
        rates(json!("alice"), 1.0, 0.9, 300.0),
        rates(json!(null), 1.0, 0.0, 20.0),
    ];
    assert_eq!(items(&usage["groups"]).len(), wanted.len());
    for (group, rates) in items(&usage["groups"]).iter().zip(wanted) {
        assert_eq!(group["name"], rates.user);
        assert_within_two_percent(&group["held_gpu_seconds"], rates.held * seconds);
        assert_within_two_percent(&group["busy_gpu_seconds"], rates.busy * seconds);
        assert_within_two_percent(&group["energy_joules"], rates.watts * seconds);
    }
    let jobs = report(&folder, "--by job --json").ok().json();
    assert_eq!(jobs["groups"][0]["name"], BOB.id.to_string());
}

#[test]
fn the_rows_add_up_while_a_gpu_gives_no_readings() {
    let mut script = Script::of_machine();
    let gpu = script.gpu(0);
    script.process(10, "python3", json!({}));
    let alice = script.holder("holder-memory", 10, 0, json!({"user": "alice"}));
    script.sample(0, 0, json!([gpu.load, 100, alice, GIB]));
    script.sample(40, 40, json!([gpu.load, null]));
    script.end(100, None);
    assert_has(
        &script.json("--by user")["groups"],
        json!([{"held_gpu_seconds": 100, "busy_gpu_seconds": 40}, {"held_gpu_seconds": 0}]),
    );
    let text = script.words("--by user");
    assert_contains(&text, "\ntotal 0.0278 0.0111 0%");
    assert_contains(&text, "a GPU's load is not known");
}

#[test]
fn with_a_pid_all_others_are_one_row() {
    assert_has(
        &shared_cards().json("--by user --pid 20 --gpu 0")["groups"],
        json!([{"name": "(other processes)"}, {"name": "bob", "held_gpu_seconds": 25}, {}]),
    );
}

#[test]
fn hidden_processes_are_not_charged_to_a_visible_one() {
    let machine = Machine::new();
    // A container sees neither the host's processes nor whose the rest of the memory is.
    machine.at("proc/1").link("ns/pid", "pid:[4026532999]");
    let card = machine.amdgpu("0000:03:00.0", 10_000);
    machine
        .process(100, "mine")
        .client(&card, 1, &vram(2000, 0));
    let recorder = Recorder::of(&machine, "--pid 100");
    recorder.let_pass(1.0);
    let path = recorder.path.clone();
    let load = recorder.stop()["run"]["gpu_load"].as_f64().unwrap();
    assert!(load < 10.0, "{load} of the card's 37");
    let text = report(&path, "--by user --width 200").ok().out;
    assert_contains(&text, "(unknown)");
    assert_contains(&text, "hidden from the recorder");
}
