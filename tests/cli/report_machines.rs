//! Reports on the recordings of several machines, and `--user` and `--job`.

use crate::support::recording::{Recorder, report, summary};
use crate::support::*;

/// A real recording of the node of eight cards, as the files of machines that ran at the same time.
fn recorded_on(machines: &[&str]) -> (Machine, Value) {
    let node = nodes::mi300x();
    let path = node.path("run.gpuwho");
    let recorder = Recorder::start(
        &mut node.command(&format!("record -o {}", path.display())),
        &path,
    );
    recorder.let_pass(1.5);
    recorder.stop();
    let (text, folder) = (std::fs::read_to_string(&path).unwrap(), Machine::empty());
    for machine in machines {
        folder.write(
            &format!("{machine}.gpuwho"),
            text.replace("testbox", machine),
        );
    }
    (folder, report(&path, "--by user --json").ok().json())
}

fn held(document: &Value, name: &str) -> f64 {
    let row = items(&document["groups"])
        .iter()
        .find(|row| row["name"] == name)
        .unwrap();
    row["held_gpu_seconds"].as_f64().unwrap()
}

#[test]
fn machines_stay_apart_and_by_user_sums_over_them() {
    let (folder, alone) = recorded_on(&["node1", "node2"]);
    let both = report(folder.root(), "--by user --json").ok().json();
    assert_has(
        &both["machines"],
        json!([
            {"hostname": "node1", "duration_seconds": alone["duration_seconds"], "groups": alone["groups"]},
            {"hostname": "node2", "duration_seconds": alone["duration_seconds"]},
        ]),
    );
    assert!((held(&both, "alice") - 2.0 * held(&alone, "alice")).abs() < 0.01);
    assert_eq!(
        items(&both["groups"][0]["gpus"]).len(),
        2 * items(&alone["groups"][0]["gpus"]).len()
    );

    // A file that is named twice counts once.
    let named = format!(
        "{} {} --by user --json",
        folder.path("node2.gpuwho").display(),
        folder.root().display()
    );
    assert_eq!(
        report(&folder.path("node1.gpuwho"), &named).ok().json(),
        both
    );

    assert_contains(
        report(folder.root(), "--by user --width 120").ok().out,
        "node1:3 node2:3",
    );
    assert_contains(
        report(folder.root(), "--by user --csv").ok().out,
        " node2/0000:",
    );
    let text = report(folder.root(), "").ok().out;
    assert_eq!(text.matches("Top processes").count(), 2);
    assert_lacks(text, "overlap");
}

#[test]
fn a_page_or_an_export_asks_which_machine() {
    let (folder, alone) = recorded_on(&["node1", "node2"]);
    for flags in ["--csv", "--perfetto", "-o -"] {
        let ran = report(folder.root(), flags);
        assert_eq!((ran.status, &*ran.out), (1, ""));
        assert_contains(ran.err, "--machine: node1, node2");
        report(folder.root(), &format!("{flags} --machine NODE2")).ok();
    }
    assert_has(
        &report(folder.root(), "--machine node2 --json").ok().json(),
        json!({"hostname": "node2", "end": alone["end"]}),
    );
    assert_contains(
        report(folder.root(), "--machine node3").err,
        "the machines are node1, node2",
    );
}

#[test]
fn user_and_job_choose_processes_and_a_job_has_its_user() {
    let (folder, alone) = recorded_on(&["node1"]);
    let pids = |flags: &str| {
        let json = report(folder.root(), &format!("--json {flags}"))
            .ok()
            .json();
        Vec::from_iter(
            items(&json["processes"])
                .iter()
                .map(|process| process["pid"].as_u64().unwrap()),
        )
    };
    assert_eq!(pids("--user Bob"), [5003]);
    assert_eq!(pids("--job 488"), [5003]);
    assert_eq!(pids("--job 501 --user alice,bob").len(), 5);
    assert_eq!(pids("--user alice --pid 5001,5003"), [5001]);
    assert_contains(
        report(folder.root(), "--user bob --job 501").err,
        "no process of that user or job",
    );

    let of_bob = report(folder.root(), "--user bob --by user --json")
        .ok()
        .json();
    assert_eq!(held(&of_bob, "bob"), held(&alone, "bob"));
    assert_eq!(
        of_bob["run"]["peak_gpu_memory"],
        of_bob["processes"][0]["peak_gpu_memory"]
    );
    assert_has(
        &report(folder.root(), "--by job --json").ok().json()["groups"][0],
        json!({"name": "488", "users": ["bob"]}),
    );
    assert_contains(report(folder.root(), "--by job").ok().out, "bob");
}

#[test]
fn a_machine_without_the_user_is_named_and_the_rest_is_reported() {
    let (folder, _) = recorded_on(&["node1", "node2"]);
    let text = std::fs::read_to_string(folder.path("node2.gpuwho")).unwrap();
    folder.write("node2.gpuwho", text.replace("bob", "carol"));
    let json = report(folder.root(), "--user bob --json").ok().json();
    assert_eq!(items(&json["machines"]).len(), 1);
    assert_contains(&json["notes"][0], "Left out: the recording of node2");
    assert_eq!(report(folder.root(), "--user dave --json").status, 1);
}

#[test]
fn a_recording_that_covers_less_than_was_asked_for_says_so() {
    let (folder, _) = recorded_on(&["node1"]);
    assert_contains(
        &report(folder.root(), "--since 7d --json").ok().json()["notes"][0],
        "covers only",
    );
    assert_lacks(report(folder.root(), "--since +1s").ok().out, "covers only");
    assert_eq!(summary(folder.root())["notes"], json!([]));
}

#[test]
fn a_folder_without_a_recording_is_named() {
    let (folder, _) = recorded_on(&["node1", "node2"]);
    let empty = Machine::empty();
    let arguments = format!("{} --by user --json", empty.root().display());
    for others in [folder.root(), &folder.path("node1.gpuwho")] {
        assert_contains(
            &report(others, &arguments).ok().json()["notes"],
            "holds no recording",
        );
    }
}
