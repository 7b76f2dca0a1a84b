//! Recordings of many files and processes, and times that cannot be right.

use crate::support::recording::*;
use crate::support::script::{Script, ticks};
use crate::support::*;

fn header(origin: u64, reason: &str, t: u64) -> String {
    let header = json!({"type": "header", "format": "gpuwho-recording", "version": 1,
                        "reason": reason, "origin": origin, "t": t});
    format!(
        "{header}\n{}\n",
        json!({"type": "series", "id": 0, "metric": "gpu-load", "label": "GPU 0"})
    )
}

/// A process with the series `id` for its CPU, and the next for its memory.
fn declare(pid: u64, name: &str, t: u64, id: u64) -> String {
    let process = format!(r#""pid":{pid},"born":1"#);
    format!(
        "{{\"type\":\"process\",\"t\":{t},{process},\"start\":{t},\"name\":\"{name}\"}}\n\
         {{\"type\":\"series\",\"id\":{id},\"metric\":\"process-cpu\",{process}}}\n\
         {{\"type\":\"series\",\"id\":{},\"metric\":\"process-rss\",{process}}}\n",
        id + 1
    )
}

fn summary_of(text: &str, options: &str) -> Value {
    let machine = Machine::empty();
    machine.write("run.gpuwho", text);
    report(&machine.path("run.gpuwho"), &format!("--json {options}"))
        .ok()
        .json()
}

#[test]
fn brief_processes_are_folded_and_totals_stay_exact() {
    const COUNT: u64 = 26_000;
    let mut text = header(1_798_167_600, "start", 0);
    for number in 0..COUNT {
        let t = number * 10_000;
        let id = 1 + 2 * number;
        let (name, rss) = if number == 7 {
            ("large", 4 * GIB)
        } else {
            ("cc", MIB)
        };
        text += &declare(100 + number, name, t, id);
        text += &format!("[{},5000,{id},50,{},{rss}]\n", t + 5000, id + 1);
        text += &format!(
            "{{\"type\":\"exit\",\"t\":{},\"pid\":{},\"born\":1}}\n",
            t + 9000,
            100 + number
        );
        text += &format!("[{},4000,{id},null,{},null]\n", t + 9000, id + 1);
    }
    let machine = Machine::empty();
    machine.write("run.gpuwho", text);
    let path = machine.path("run.gpuwho");

    let folded = report(&path, "--width 200").ok().out;
    for part in [
        "25999 brief, small processes are folded",
        "25999 x cc",
        " large ",
    ] {
        assert_contains(&folded, part);
    }
    // Each used half a core for half a second.
    assert_contains(&folded, "In all, 26000 processes: 1h48m of CPU");
    let json = summary(&path);
    assert_eq!(items(&json["processes"]).len() as u64, COUNT);
    assert_eq!(json["totals"]["cpu_seconds"], 6500.0);

    let window = report(&path, "--since +1h --until +2h --width 200")
        .ok()
        .out;
    assert_lacks(&window, "folded");
    assert_contains(&window, "In all, 3601 processes: 15m00s of CPU");
}

#[test]
fn in_a_thinned_run_only_a_long_region_has_a_cost() {
    const SECONDS: u64 = 33_000;
    let mut script = Script::of_machine();
    let loads = Vec::from_iter((0..100).map(|gpu| script.gpu(gpu).load));
    let values =
        [20, 60].map(|load| String::from_iter(loads.iter().map(|id| format!(",{id},{load}"))));
    for second in 0..SECONDS {
        script.text += &format!("[{},0{}]\n", ticks(second), values[second as usize % 2]);
    }
    for (name, start, end) in [("short", 100, 110), ("long", 1000, 30_000)] {
        script.mark(start, "begin", name);
        script.mark(end, "end", name);
    }
    script.end(SECONDS, None);

    let json = script.json("");
    assert_contains(&json["notes"], "thinned");
    assert_has(
        &json["marks"][0],
        json!({"name": "short", "gpu_load": null}),
    );
    let load = json["marks"][1]["gpu_load"].as_f64().unwrap();
    assert!((load - 40.0).abs() < 0.1, "{load}");
}

#[test]
fn a_damaged_time_costs_only_its_line() {
    let line = |second: u64| format!("[{},10000,0,{}]\n", second * 10_000, 40 + second % 2);
    let clean = header(1_798_167_600, "start", 0) + &String::from_iter((1..=100).map(line));
    let end = "{\"type\":\"end\",\"t\":1000000}\n";
    for damaged in [
        clean.replace("[400000,", "[9400000,") + end,
        clean.replace("[900000,", "[9000,") + end,
        clean.replace("[1000000,", "[91000000,") + end,
        clean.clone() + "[91010000,10000]\n",
        clean.clone() + &end.replace("1000000", "91000000"),
    ] {
        let summary = summary_of(&damaged, "");
        assert_eq!(summary["duration_seconds"], 100.0);
        assert_contains(&summary["notes"], "Skipped 1 torn or damaged line");
    }

    // After a real gap the times go on from there.
    let summary = summary_of(&(clean + &line(900) + &line(901)), "");
    assert_eq!(summary["duration_seconds"], 901.0);
    assert_lacks(&summary["notes"], "Skipped");
}

#[test]
fn since_finds_what_follows_a_step_of_the_clock() {
    let samples = |load| {
        String::from_iter((1..30_000).map(move |step| format!("[{},1000,0,{load}]\n", step * 1000)))
    };
    for later_origin in [1_798_190_000, 1_798_160_000] {
        let text = header(1_798_167_600, "start", 0)
            + &samples(5)
            + &header(later_origin, "clock", 0)
            + &samples(60);
        let duration = summary_of(&text, "")["duration_seconds"].as_f64().unwrap();
        let last_minutes = summary_of(&text, &format!("--since +{}s", duration as u64 - 600));
        assert_has(&last_minutes, json!({"series": [{"mean": 60}]}));
    }
}

#[test]
fn a_process_that_the_next_file_leaves_out_has_ended() {
    let text = header(1_798_167_600, "start", 0)
        + &declare(7, "leaves", 0, 1)
        + &declare(8, "stays", 0, 3)
        + "[100000,100000,1,100,3,100]\n"
        + &header(1_798_167_600, "rotation", 100_000)
        + &declare(8, "stays", 100_000, 1)
        + "[900000,800000,1,100]\n";
    assert_has(
        &summary_of(&text, "")["processes"],
        json!([{"pid": 8, "cpu_seconds": 90, "end_at": null}, {"pid": 7, "cpu_seconds": 10, "end_at": 10}]),
    );
}

#[test]
fn a_short_file_from_a_wrong_clock_hides_nothing_of_the_file_around_it() {
    let samples = |count, load| {
        String::from_iter((1..=count).map(move |step| format!("[{},1000,0,{load}]\n", step * 1000)))
    };
    let machine = Machine::empty();
    let stray = header(1_798_168_200, "start", 0) + &samples(5, 5);
    machine.write("log/gpuwho-20261225T031000Z.gpuwho", stray);
    let hour = header(1_798_167_600, "start", 0) + &samples(30_000, 60);
    machine.write("log/gpuwho-20261225T031001Z.gpuwho", hour);
    let window = "--json --since 2026-12-25T03:20:00Z --until 2026-12-25T03:30:00Z";
    assert_has(
        &report(&machine.path("log"), window).ok().json(),
        json!({"duration_seconds": 600, "series": [{"mean": 60}]}),
    );
}
