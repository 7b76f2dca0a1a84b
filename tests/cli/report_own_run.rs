//! The report of a recorded command: what it cost, told short and true.

use crate::support::recording::*;
use crate::support::script::{Script, ticks};
use crate::support::*;

/// 30 s of two ranks under a shell, each alone on a GPU at 200 W, beside a larger neighbour on a
/// third. Rank 0 peaks at 6 GiB in the first 10 s, and rank 1 at 5 GiB in the last 10 s.
fn training(starts_at: u64) -> Script {
    let mut script = Script::of_command("launch.sh", starts_at);
    let gpus = [0, 1, 2].map(|gpu| script.gpu(gpu));
    script.process(
        99,
        "hog",
        json!({"root": true, "user": "bob", "recorded": false}),
    );
    script.process(
        10,
        "sh",
        json!({"root": true, "parent": 1, "recorded": true}),
    );
    script.process(11, "train.py", json!({"parent": 10, "recorded": true}));
    script.process(12, "train.py", json!({"parent": 10, "recorded": true}));
    let children = script.process_series("process-cpu", 10, "ended children");
    let [first, second, hog] = [(11, 0), (12, 1), (99, 2)].map(|(pid, gpu)| {
        let keys = match pid {
            99 => json!({"user": "bob"}),
            _ => json!({"rank": gpu}),
        };
        Holder {
            memory: script.process_series("process-gpu-memory", pid, ""),
            rss: script.process_series("process-rss", pid, ""),
            cpu: script.process_series("process-cpu", pid, ""),
            on_gpu: script.holder("holder-memory", pid, gpu, keys),
        }
    });
    for (gpu, load) in gpus.iter().zip([80, 40, 100]) {
        script.sample(0, 0, json!([gpu.load, load, gpu.power, 200]));
    }
    hog.holds(&mut script, 0, 70);
    first.holds(&mut script, 0, 6);
    second.holds(&mut script, 0, 1);
    script.mark(0, "begin", "warm-up");
    script.sample(
        10,
        10,
        json!([first.cpu, 50, second.cpu, 50, hog.cpu, 100, children, 400]),
    );
    first.holds(&mut script, 10, 1);
    script.sample(10, 0, json!([gpus[0].load, 20]));
    script.mark(10, "end", "warm-up");
    script.sample(20, 10, json!([children, 0]));
    second.holds(&mut script, 20, 5);
    script.mark(20, "begin", "left open");
    script.sample(30, 10, json!([]));
    script.end(30, Some(3));
    script
}

/// The ids of a process's series.
struct Holder {
    memory: u64,
    rss: u64,
    cpu: u64,
    on_gpu: u64,
}

impl Holder {
    fn holds(&self, script: &mut Script, at: u64, gib: u64) {
        let bytes = gib * GIB;
        let values = json!([self.memory, bytes, self.on_gpu, bytes, self.rss, bytes / 2]);
        script.sample(at, 0, values);
    }
}

#[test]
fn a_run_costs_the_peak_of_the_sum_and_nothing_of_its_neighbours() {
    assert_has(
        &training(0).json(""),
        json!({
            "run": {"peak_gpu_memory": 7 * GIB, "peak_rss": 7 * GIB / 2, "gpu_load": 40,
                    "cpu_seconds": 70, "energy_joules": 12000},
            "processes": [
                {"pid": 11, "rank": 0, "recorded": true},
                {"pid": 12, "rank": 1, "recorded": true},
                {"pid": 10, "children_cpu_seconds": 40, "recorded": true},
                {"pid": 99, "recorded": false}
            ]
        }),
    );
    let text = training(0).words("");
    assert_contains(&text, "7.0 GiB 3.5 GiB 40% 1m10s 3.33 Wh\n");
    assert_contains(&text, "\n12 train.py 1 ");
    assert_contains(
        &text,
        "1 other process held GPU memory, most of all hog (PID 99) of bob",
    );
    assert_contains(&text, "In all, 3 processes: 1m10s of CPU");
    assert_lacks(&text, "\n99 hog");
    assert!(text.find("This run") < text.find("Peaks and totals"));
}

#[test]
fn each_region_has_its_own_cost() {
    assert_has(
        &training(0).json("")["marks"],
        json!([
            {"name": "warm-up", "gpu_load": 60, "peak_gpu_memory": 7 * GIB, "energy_joules": 4000},
            {"name": "left open", "gpu_load": 30, "peak_gpu_memory": 6 * GIB,
             "energy_joules": 4000}
        ]),
    );
}

#[test]
fn a_pid_or_a_gpu_narrows_the_run() {
    let script = training(0);
    for narrowed in ["--pid 12", "--gpu 1", "--gpu 02:00.0"] {
        assert_has(
            &script.json(narrowed)["run"],
            json!({"peak_gpu_memory": 5 * GIB, "gpu_load": 40, "energy_joules": 6000}),
        );
    }
    assert_has(
        &script.json("--pid 99")["run"],
        json!({"peak_gpu_memory": 70 * GIB}),
    );
    for options in ["--pid 13", "--pid 12 --pid 13", "--pid 13 --csv"] {
        let missing = script.report(options);
        assert_eq!(missing.status, 1);
        assert_contains(missing.err, "no process with the PID 13");
    }
}

#[test]
fn a_pid_keeps_a_descendant_whose_parent_ended_before_the_window() {
    let mut first = Script::of_machine();
    first.process(10, "sh", json!({"root": true}));
    first.process(11, "launcher", json!({"parent": 10}));
    first.process(12, "train.py", json!({"parent": 11}));
    first.process(13, "helper", json!({"parent": 11, "born": 0}));
    for (pid, born) in [(10, 1), (11, 1), (13, 0)] {
        first.line(json!({"type": "exit", "t": ticks(5), "pid": pid, "born": born}));
    }
    first.line(json!({"type": "end", "t": ticks(600), "continued": true}));
    let keys = json!({"reason": "rotation", "t": ticks(600), "holders": true});
    let mut second = Script::with_header(keys);
    // The second of them has only the PID of a descendant.
    for (pid, gib) in [(12, 2), (13, 5)] {
        second.process(pid, "orphan", json!({"parent": 1, "t": ticks(600)}));
        let rss = second.process_series("process-rss", pid, "");
        second.sample(600, 0, json!([rss, gib * GIB]));
    }
    second.sample(900, 0, json!([]));
    second.end(900, None);

    let machine = Machine::empty();
    machine.write("log/gpuwho-20261225T030000Z.gpuwho", &first.text);
    machine.write("log/gpuwho-20261225T031000Z.gpuwho", &second.text);
    for window in ["", "--since 2026-12-25T03:12:00Z"] {
        let ran = report(&machine.path("log"), &format!("--json --pid 10 {window}"));
        assert_has(&ran.ok().json()["run"], json!({"peak_rss": 2 * GIB}));
    }
}

#[test]
fn many_gpus_get_a_line_each_unless_all_is_asked_for() {
    let script = training(0);
    assert_contains(
        script.words("--gpu 0 --gpu 1 --gpu 2"),
        "\nGPU 2 100% 200 W 1.67 Wh\n",
    );
    assert_contains(script.words("--all"), "\nGPU 2 power 200 W 200 W");
}

#[test]
fn a_shell_is_not_ranked_above_the_child_that_did_the_work() {
    let mut script = Script::of_command("sh", 0);
    script.process(10, "sh", json!({"root": true, "recorded": true}));
    script.process(11, "cc", json!({"parent": 10, "recorded": true}));
    let children = script.process_series("process-cpu", 10, "ended children");
    let own = script.process_series("process-cpu", 11, "");
    script.sample(1, 1, json!([children, 90, own, 10]));
    script.end(1, Some(0));
    assert_has(
        &script.json("")["processes"],
        json!([{"pid": 11}, {"pid": 10}]),
    );
    for form in ["", "-o -"] {
        assert_contains(script.words(form), "No GPU was found");
    }
}

#[test]
fn a_folder_of_several_runs_says_so() {
    let machine = Machine::empty();
    machine.write("runs/gpuwho-20261225T030000Z.gpuwho", training(0).text);
    let later = training(600).text.replace("launch.sh", "eval.sh");
    let later = later.replace("\"born\":1", "\"born\":2");
    machine.write("runs/gpuwho-20261225T031000Z.gpuwho", later);
    let summary = summary(&machine.path("runs"));
    assert_has(
        &summary,
        json!({
            "command": null,
            "exit_status": null,
            "runs": [{"command": "launch.sh", "exit_status": 3}, {"command": "eval.sh"}]
        }),
    );
    assert_contains(&summary["notes"], "These are 2 runs together");
    assert_has(
        &summary["marks"][1],
        json!({"name": "left open", "at": 20, "end_at": 30}),
    );
    assert!(
        report(&machine.path("runs"), "")
            .ok()
            .out
            .starts_with("2 runs on box\n")
    );
}

#[test]
fn a_state_that_began_before_the_window_is_told_while_it_holds() {
    let mut script = Script::of_machine();
    let gpu = script.gpu(0);
    script.sample(0, 0, json!([gpu.load, 0]));
    script.event(10, "stalled", 0, "GPU 0 has stalled.");
    script.event(20, "throttled", 0, "GPU 0 is throttled.");
    script.event(40, "throttle-ended", 0, "GPU 0 is free again.");
    script.sample(60, 60, json!([gpu.load, 90]));
    script.sample(70, 10, json!([gpu.load, 0]));
    script.line(json!([ticks(100), ticks(30)]));
    script.end(100, None);
    let messages = |window: &str| {
        let summary = script.json(window);
        let events = items(&summary["findings"]).iter();
        Vec::from_iter(events.map(|event| event["code"].as_str().unwrap().to_string()))
    };
    assert_eq!(messages("--since 30 --until 35"), ["stalled", "throttled"]);
    assert_eq!(messages("--since 45"), ["stalled"]);
    assert!(messages("--since 65").is_empty());
    assert!(messages("--since 80").is_empty());
    assert_contains(
        script.words("--since 45"),
        "This began earlier, and still holds",
    );
}

#[test]
fn a_real_command_is_reported_before_a_neighbour_with_a_gpu() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 9500);
    machine.process(100, "mine").client(&card, 1, &vram(500, 0));
    machine
        .process(200, "theirs")
        .client(&card, 2, &vram(9000, 0));
    let mut command = machine.command("record -o run.gpuwho --pid 100 --duration 1.5");
    command.current_dir(machine.root()).ran().ok();
    let summary = summary(&machine.path("run.gpuwho"));
    assert_has(
        &summary,
        json!({
            "run": {"peak_gpu_memory": 500 * MIB},
            "processes": [{"pid": 100, "recorded": true}, {"pid": 200, "recorded": false}]
        }),
    );
}

#[test]
fn an_older_recording_of_a_command_is_told_from_its_neighbours() {
    let mut script = Script::with_header(json!({"command": "sh"}));
    let gpu = script.gpu(0);
    script.process(
        90,
        "earlier",
        json!({"root": true, "parent": 1, "start": -9000}),
    );
    script.process(10, "sh", json!({"root": true, "parent": 5, "start": -40}));
    script.process(11, "child", json!({"parent": 10}));
    script.process(12, "orphan", json!({"parent": 5, "start": 100}));
    script.process(
        91,
        "later",
        json!({"root": true, "parent": 1, "start": 500}),
    );
    script.process(92, "its-child", json!({"parent": 91, "start": 600}));
    for pid in [90, 11, 91] {
        let memory = script.process_series("process-gpu-memory", pid, "");
        script.sample(0, 0, json!([gpu.load, 50, memory, pid * MIB]));
    }
    script.end(10, Some(0));
    let summary = script.json("");
    assert_has(&summary["run"], json!({"peak_gpu_memory": 11 * MIB}));
    for pid in [10, 11, 12, 90, 91, 92] {
        assert_eq!(process(&summary, pid)["recorded"], pid < 90, "{pid}");
    }
}

#[test]
fn a_sleeping_launcher_stands_for_its_job_in_a_recording_of_the_machine() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 3000);
    machine.process(100, "bash");
    machine.process(110, "torchrun").stat('S', 100, 0, 11_000);
    let rank = machine.process(120, "python3");
    rank.stat('S', 110, 0, 12_000)
        .client(&card, 1, &vram(3000, 0));
    let recorder = Recorder::of(&machine, "");
    recorder.let_pass(0.5);
    let job = report(&recorder.path, "--json --pid 100").ok().json();
    assert_has(&job["run"], json!({"peak_gpu_memory": 3000 * MIB}));
}

#[test]
fn a_region_does_not_inherit_the_reading_before_it() {
    let mut script = Script::of_machine();
    let gpu = script.gpu(0);
    script.sample(0, 0, json!([gpu.memory, 40 * GIB]));
    script.mark(9, "begin", "eval");
    script.sample(10, 10, json!([gpu.memory, 2 * GIB]));
    let probe = json!({"name": "GPUs and servers", "hz": 1, "samples": 20, "bytes": 1});
    script.line(json!({"type": "cost", "seconds": 20, "cpu_seconds": 0, "probes": [probe]}));
    script.end(20, None);
    assert_has(
        &script.json("")["marks"],
        json!([{"peak_gpu_memory": 2 * GIB}]),
    );
}

#[test]
fn a_window_between_two_runs_is_about_the_second() {
    let machine = Machine::empty();
    machine.write("runs/a.gpuwho", training(0).text);
    let later = training(600).text.replace("launch.sh", "eval.sh");
    let later = later.replace("\"kind\":\"begin\",\"name\":\"warm-up", "\"name\":\"ready");
    machine.write("runs/b.gpuwho", later.replace("\"born\":1", "\"born\":2"));
    let second = report(&machine.path("runs"), "--json --since +5m")
        .ok()
        .json();
    assert_has(&second, json!({"command": "eval.sh", "exit_status": 3}));
    let whole = summary(&machine.path("runs"));
    let mut marks = items(&whole["marks"]).iter();
    let without_begin = marks.rfind(|mark| mark["name"] == "warm-up").unwrap();
    assert_has(without_begin, json!({"at": 600, "end_at": 610}));
}

#[test]
fn a_warning_is_told_for_as_long_as_it_lasts() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 10);
    card.hwmon("temp1_input=104000");
    let recorder = Recorder::of(&machine, "");
    let seconds = |summary: Value| summary["duration_seconds"].as_f64().unwrap();
    recorder.let_pass(1.5);
    card.hwmon("temp1_input=50000");
    recorder.let_pass(2.5);
    let path = recorder.path.clone();
    let end = seconds(recorder.stop());
    let is_hot_from = |since: f64| {
        let summary = report(&path, &format!("--json --since {since:.1}"))
            .ok()
            .json();
        codes(&summary).contains(&"critical hot".into())
    };
    assert!(is_hot_from(1.0));
    assert!(!is_hot_from(end - 0.5));
}

#[test]
fn a_starvation_is_over_once_the_gpu_works_or_its_cause_rests() {
    for (load, cpu, holds) in [(0, 100, true), (90, 100, false), (0, 0, false)] {
        let mut script = Script::of_machine();
        let gpu = script.gpu(0);
        script.process(7, "loader", json!({}));
        let used = script.process_series("process-cpu", 7, "");
        script.line(json!({
            "type": "event", "t": 0, "severity": "warning", "code": "starved", "pid": 7,
            "gpu": script::address(0), "message": "GPU 0 is starved: loader pins a CPU."
        }));
        script.sample(10, 10, json!([gpu.load, load, used, cpu]));
        script.sample(30, 20, json!([]));
        script.end(30, None);
        assert_eq!(script.words("--since 20").contains("starved"), holds);
    }
}

#[test]
fn a_peak_between_samples_counts_for_its_process_and_is_not_added_to_others() {
    let mut script = Script::with_header(json!({"tree": true, "peaks": true}));
    let rss = [10, 11].map(|pid| {
        script.process(pid, "job", json!({"recorded": true}));
        script.process_series("process-rss", pid, "")
    });
    script.sample(0, 0, json!([rss[0], GIB, rss[1], GIB]));
    for (pid, gib) in [(10, 5), (11, 4)] {
        script
            .line(json!({"type": "peak", "t": ticks(10), "pid": pid, "born": 1, "rss": gib * GIB}));
    }
    script.sample(10, 10, json!([]));
    script.sample(20, 10, json!([]));
    script.end(20, Some(0));
    assert_has(
        &script.json(""),
        json!({
            "rss_peaks_are_sampled": false,
            "run": {"peak_rss": 5 * GIB},
            "processes": [{"peak_rss": 5 * GIB}, {"peak_rss": 4 * GIB}]
        }),
    );
    assert_has(
        &script.json("--since 12"),
        json!({"run": {"peak_rss": 2 * GIB}, "processes": [{"peak_rss": GIB}, {"peak_rss": GIB}]}),
    );
    assert_has(
        &training(0).json(""),
        json!({"rss_peaks_are_sampled": true}),
    );
    assert_contains(training(0).words(""), "Peaks are sampled.\n");
}

#[test]
fn the_kernels_peak_is_recorded_in_the_middle_of_a_command_and_at_its_very_end() {
    let grow = r#"x=$(head -c 30000000 /dev/zero | tr '\0' x)"#;
    let machine = Machine::empty();
    let record = |script: String| {
        let mut command = gpuwho("record --no-probe --force --hz 0.5 -o run -- bash -c");
        command.arg(script).current_dir(machine.root()).ran().ok();
        summary(&machine.path("run"))
    };
    let is_large = |bytes: &Value| bytes.as_u64().unwrap() > 30_000_000;
    let in_between = record(format!("sleep 0.3; {grow}; unset x; sleep 2.5; true"));
    let shell = items(&in_between["processes"])
        .iter()
        .find(|process| process["name"] == "bash");
    assert!(is_large(&shell.unwrap()["peak_rss"]), "{in_between}");
    assert!(is_large(
        &record(format!("sleep 0.3; {grow}"))["run"]["peak_rss"]
    ));
    let run = machine.path("run");
    assert!(is_large(
        &report(&run, "--json --since 1h").ok().json()["run"]["peak_rss"]
    ));
    assert_contains(report(&run, "--width 200").ok().out, "just before it ended");
}

#[test]
fn a_short_region_has_the_rss_of_its_own_samples() {
    let mut script = Script::of_command("job", 0);
    script.process(10, "job", json!({"root": true, "recorded": true}));
    let rss = script.process_series("process-rss", 10, "");
    script.mark(0, "begin", "short");
    script.sample(1, 0, json!([rss, GIB]));
    script.sample(3, 0, json!([rss, null]));
    script.mark(4, "end", "short");
    let probe = |name, hz| json!({"name": name, "hz": hz, "samples": 1, "bytes": 1});
    let probes = [probe("GPUs and servers", 0.1), probe("processes", 1.0)];
    script.line(json!({"type": "cost", "seconds": 4, "cpu_seconds": 0, "probes": probes}));
    script.end(4, Some(0));
    assert_has(&script.json("")["marks"], json!([{"peak_rss": GIB}]));
}

#[test]
fn the_verdict_on_the_command_is_not_told_of_a_neighbour() {
    let mut script = training(0);
    let verdict = script.series("progress", json!({"variant": "idle"}));
    script.sample(30, 0, json!([verdict, 1]));
    script.end(35, Some(3));
    assert_contains(script.words("--pid 10"), "Verdicts: idle");
    assert_lacks(script.words("--user bob"), "Verdicts");
}

#[test]
fn a_region_keeps_its_length_after_the_samples_and_one_without_an_end_says_so() {
    let mut script = training(0);
    script.mark(40, "begin", "late");
    script.mark(47, "end", "late");
    script.mark(50, "begin", "never");
    let text = script.words("");
    for part in [
        "late 40.0 s 1 7.00 s\n",
        "left open 20.0 s 1 10.0 s, no end ",
        "never 50.0 s 1 no end\n",
    ] {
        assert_contains(&text, part);
    }
    assert_has(
        &script.json("")["marks"],
        json!([{"ended": true}, {"ended": false}, {"ended": true, "end_at": 47}, {"ended": false}]),
    );
    let trace = script.report("--perfetto").ok().json();
    let times = |name: &str| {
        let events = items(&trace["traceEvents"])
            .iter()
            .filter(|event| event["name"] == name);
        Vec::from_iter(events.map(|event| event["ts"].as_u64().unwrap()))
    };
    assert_eq!(times("late")[1] - times("late")[0], 7_000_000);
    assert_eq!(times("left open (no end)").len(), 2);
}

#[test]
fn the_text_leaves_out_the_gpus_and_events_of_others_unless_a_card_has_failed() {
    let mut script = training(0);
    script.event(5, "hot", 0, "Ours is hot.");
    script.event(6, "hot", 2, "Theirs is hot.");
    for (severity, message) in [
        ("info", "The hog took a GPU."),
        ("critical", "A card has failed."),
    ] {
        script.line(
            json!({"type": "event", "t": ticks(7), "severity": severity, "code": "attach",
                           "pid": 99, "message": message}),
        );
    }
    let text = script.words("");
    for part in [
        "GPU 1 load",
        "Ours is hot",
        "A card has failed",
        "1 GPU and 2 events",
    ] {
        assert_contains(&text, part);
    }
    for part in ["GPU 2 load", "Theirs is hot", "The hog took"] {
        assert_lacks(&text, part);
        assert_contains(script.words("--all"), part);
    }
}

#[test]
fn a_process_has_the_name_that_it_had_longest() {
    let mut script = Script::of_command("bash", 0);
    for (pid, renamed_at) in [(10, 25), (11, 2)] {
        script.process(pid, "bash", json!({"recorded": true}));
        script.process(
            pid,
            "last",
            json!({"recorded": true, "t": ticks(renamed_at)}),
        );
    }
    let rss = script.process_series("process-rss", 10, "");
    script.sample(0, 0, json!([rss, GIB]));
    script.sample(30, 30, json!([]));
    script.end(30, Some(0));
    assert_has(
        &script.json("")["processes"],
        json!([{"name": "bash", "names": ["bash", "last"]}, {"name": "last"}]),
    );
}
