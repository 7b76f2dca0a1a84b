//! `gpuwho report --csv` and `--perfetto`.

use crate::support::recording::*;
use crate::support::script::{ORIGIN, Script};
use crate::support::*;
use std::fs;

/// Load 20 for 10 s, a gap of 5 s, and 60 for 5 s. A process with a hostile name uses half a core.
fn known() -> Script {
    let mut script = Script::of_command("train", 0);
    let gpu = script.gpu(0);
    script.process(7, "=SUM(1,\"2\")", json!({"root": true}));
    let cpu = script.process_series("process-cpu", 7, "");
    script.sample(0, 0, json!([gpu.load, 20]));
    script.mark(2, "begin", "epoch");
    script.event(5, "stalled", 0, "GPU 0 has stalled.");
    script.sample(10, 10, json!([gpu.load, null, cpu, 50]));
    script.mark(12, "end", "epoch");
    script.sample(15, 5, json!([gpu.load, 60]));
    script.sample(20, 5, json!([]));
    script.end(20, Some(0));
    script
}

#[test]
fn csv_has_one_row_for_each_value() {
    let name = r#""'=SUM(1,""2"")""#;
    let csv = known().report("--csv").ok().out;
    let mut rows = Vec::from_iter(csv.lines());
    assert_eq!(
        rows.remove(0),
        "time,seconds,metric,gpu,pid,name,variant,value,unit"
    );
    assert_eq!(rows.len(), 6);
    let rows = Vec::from_iter(std::collections::BTreeSet::from_iter(rows));
    assert_eq!(
        rows,
        [
            "2026-12-25T03:00:00.000Z,0.0000,gpu-load,0000:01:00.0,,GPU 0,,20,%",
            &format!("2026-12-25T03:00:00.000Z,0.0000,process-cpu,,7,{name},,50,% of a core"),
            "2026-12-25T03:00:10.000Z,10.0000,gpu-load,0000:01:00.0,,GPU 0,,,%",
            "2026-12-25T03:00:15.000Z,15.0000,gpu-load,0000:01:00.0,,GPU 0,,60,%",
            "2026-12-25T03:00:20.000Z,20.0000,gpu-load,0000:01:00.0,,GPU 0,,,%",
            &format!("2026-12-25T03:00:20.000Z,20.0000,process-cpu,,7,{name},,,% of a core"),
        ]
    );
}

#[test]
fn csv_of_a_window_begins_with_the_values_that_hold_then() {
    let csv = known().report("--csv --since 16 --until 18").ok().out;
    let loads = Vec::from_iter(csv.lines().filter(|row| row.contains("gpu-load")));
    assert_eq!(
        loads,
        [
            "2026-12-25T03:00:16.000Z,0.0000,gpu-load,0000:01:00.0,,GPU 0,,60,%",
            "2026-12-25T03:00:18.000Z,2.0000,gpu-load,0000:01:00.0,,GPU 0,,,%",
        ]
    );
}

#[test]
fn a_name_that_ends_in_csv_implies_it_and_is_not_overwritten() {
    let machine = Machine::empty();
    let expected = report(&sample(), "--csv").ok().out;
    for name in ["run.csv", "RUN.CSV"] {
        let path = machine.path(name);
        let export = |more: &str| report(&sample(), &format!("-o {} {more}", path.display()));
        export("").ok();
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
        fs::write(&path, "mine").unwrap();
        assert_contains(export("").err, "--force");
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
        export("--force").ok();
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
    }
}

#[test]
fn a_failed_export_leaves_no_file() {
    let machine = Machine::empty();
    let options = format!("--gpu 5 -o {}", machine.path("run.csv").display());
    assert_eq!(report(&sample(), &options).status, 1);
    assert_eq!(fs::read_dir(machine.root()).unwrap().count(), 0);
}

#[test]
fn formats_exclude_each_other() {
    for options in ["--csv --json", "--perfetto --csv", "--perfetto --by user"] {
        assert_eq!(report(&sample(), options).status, 2, "{options}");
    }
}

#[test]
fn a_trace_is_on_the_wall_clock() {
    let trace = known().report("--perfetto").ok().json();
    let at = |seconds: u64| (ORIGIN + seconds) * 1_000_000;
    let events = |phase: &str, name: &str| {
        let all = items(&trace["traceEvents"]).iter();
        let chosen = all.filter(|event| event["ph"] == phase && event["name"] == name);
        Value::from_iter(chosen.cloned())
    };
    assert_has(
        &events("C", "gpu-load"),
        json!([{"ts": at(0), "args": {"%": 20}}, {"ts": at(15), "args": {"%": 60}}]),
    );
    assert_has(&events("b", "no data: gpu-load"), json!([{"ts": at(10)}]));
    assert_has(
        &events("X", "=SUM(1,\"2\")"),
        json!([{"pid": 7, "ts": at(0), "dur": 20_000_000}]),
    );
    assert_has(&events("b", "epoch"), json!([{"ts": at(2)}]));
    assert_has(&events("e", "epoch"), json!([{"ts": at(12)}]));
    assert_has(&events("i", "GPU 0 has stalled."), json!([{"ts": at(5)}]));
}

#[test]
fn drawing_flags_come_last_in_the_help() {
    let help = gpuwho("report --help").ran().ok().out;
    assert!(help.find("--perfetto").unwrap() < help.rfind("--theme").unwrap());
    assert!(help.rfind("--help").unwrap() < help.rfind("--theme").unwrap());
}

#[test]
fn an_export_of_one_gpu_has_its_events_and_its_holders_steady_values() {
    let mut script = Script::of_machine();
    let gpus = [script.gpu(0), script.gpu(1)];
    script.process(7, "train", json!({}));
    let rss = script.process_series("process-rss", 7, "");
    script.sample(0, 0, json!([gpus[0].load, 0, gpus[1].load, 0, rss, 1234]));
    script.event(1, "stalled", 0, "GPU 0 has stalled.");
    script.event(1, "stalled", 1, "GPU 1 has stalled.");
    let holder = script.holder("holder-memory", 7, 1, json!({}));
    script.sample(5, 5, json!([holder, GIB, gpus[1].load, null]));
    script.end(20, None);
    assert_contains(script.report("--csv --gpu 1").ok().out, ",7,train,,1234,");
    assert_lacks(script.report("--csv --gpu 0").ok().out, "train");
    let trace = script.report("--perfetto --gpu 1 --since 2").ok().out;
    assert_contains(&trace, "GPU 1 has stalled.");
    assert_lacks(&trace, "GPU 0 has stalled.");
    assert_contains(&trace, "no data: gpu-load");
}

#[test]
fn an_interrupted_export_leaves_no_file() {
    use rustix::process::Signal;
    use std::os::unix::process::ExitStatusExt;
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::USR1] {
        let machine = Machine::empty();
        machine.write("out/older.csv", "precious");
        let files = || std::fs::read_dir(machine.path("out")).unwrap().count();
        // It waits for the rest of its input.
        let mut command = gpuwho("report /dev/stdin --force -o out/older.csv");
        command.stdin(std::process::Stdio::piped());
        command.inheriting(signal, SignalState::Default);
        let mut export = command.current_dir(machine.root()).background();
        wait_until("the hidden file", || files() == 2);
        export.signal(signal);
        assert_eq!(export.ending().signal(), Some(signal.as_raw()));
        assert_eq!(files(), 1);
        let older = std::fs::read_to_string(machine.path("out/older.csv"));
        assert_eq!(older.unwrap(), "precious");
    }
}
