//! Files that gpuwho writes, when others take them away or they cannot be completed.

use crate::support::recording::*;
use crate::support::*;
use rustix::fs::{FlockOperation, flock};
use rustix::process::Signal;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// What it complains of goes to the machine's file `complaints`.
fn record_to(machine: &Machine, target: &str) -> Recorder {
    let mut command = machine.command(&format!("record -o {target}"));
    command.stderr(File::create(machine.path("complaints")).unwrap());
    Recorder::start(command.current_dir(machine.root()), &machine.path(target))
}

fn complaints(machine: &Machine) -> String {
    fs::read_to_string(machine.path("complaints")).unwrap()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    Vec::from_iter(std::collections::BTreeSet::from_iter(paths))
}

fn is_locked(path: &Path) -> bool {
    let file = File::open(path).unwrap();
    flock(file, FlockOperation::NonBlockingLockExclusive).is_err()
}

fn assert_goes_on(machine: &Machine, recorder: Recorder, complaint: &str) {
    wait_until(complaint, || complaints(machine).contains(complaint));
    recorder.wait_until("the job again", |summary| {
        summary["processes"].to_string().contains("train.py")
    });
    recorder.let_pass(1.5);
    let summary = recorder.stop();
    assert_has(&summary, json!({"complete": true}));
    assert_has(series(&summary, "gpu-load", ""), json!({"peak": 94}));
    assert_eq!(complaints(machine).lines().count(), 1);
}

#[test]
fn a_service_goes_on_in_its_folder_whatever_happens_to_its_file() {
    type Mishap = fn(&Path);
    let mishaps: [(&str, Mishap); 4] = [
        ("was deleted", |file| fs::remove_file(file).unwrap()),
        ("was deleted", |file| {
            fs::remove_dir_all(file.parent().unwrap()).unwrap()
        }),
        ("was moved away", |file| {
            fs::rename(file, file.with_extension("old")).unwrap()
        }),
        ("was emptied", |file| fs::write(file, "").unwrap()),
    ];
    for (complaint, mishap) in mishaps {
        let machine = Machine::desktop();
        let recorder = record_to(&machine, "log/");
        mishap(&files_in(&recorder.path)[0]);
        assert_goes_on(&machine, recorder, complaint);
    }
}

#[test]
fn a_single_file_begins_again_when_it_is_deleted_and_goes_on_when_it_is_cut() {
    let machine = Machine::desktop();
    let recorder = record_to(&machine, "run");
    fs::remove_file(&recorder.path).unwrap();
    assert_goes_on(&machine, recorder, "run was deleted");
    assert_contains(&summary(&machine.path("run"))["notes"], "began before this");

    let recorder = record_to(&machine, "cut");
    let file = File::options().write(true).open(&recorder.path).unwrap();
    file.set_len(400).unwrap();
    assert_goes_on(&machine, recorder, "cut was cut short");
}

#[test]
fn a_file_that_takes_the_recordings_place_is_left_alone() {
    let other = fs::read(sample()).unwrap();
    for is_in_place in [false, true] {
        let machine = Machine::new();
        let mut recorder = record_to(&machine, "run");
        if is_in_place {
            let mut file = File::options().write(true).open(&recorder.path).unwrap();
            std::io::Write::write_all(&mut file, &other).unwrap();
        } else {
            machine.write("run", &other);
        }
        assert_eq!(recorder.process.status(), 1);
        assert_contains(complaints(&machine), "another file has taken its place");
        assert!(fs::read(&recorder.path).unwrap() == other);
    }
}

#[test]
fn a_renamed_single_file_is_written_to_its_end() {
    let machine = Machine::new();
    let mut recorder = record_to(&machine, "run");
    recorder.path = machine.path("kept");
    fs::rename(machine.path("run"), &recorder.path).unwrap();
    recorder.let_pass(1.5);
    assert_has(&recorder.stop(), json!({"complete": true}));
    assert!(!machine.path("run").exists());
}

#[test]
fn only_the_file_that_is_being_written_is_locked() {
    let machine = Machine::desktop();
    let recorder = record_to(&machine, "log/");
    let file = files_in(&recorder.path).remove(0);
    assert!(is_locked(&file));
    recorder.process.signal(Signal::KILL);
    wait_until("the lock to go", || !is_locked(&file));

    let folder = machine.path("rotating");
    let mut command = machine.command("record --max-size 40k -o");
    let _recorder = Recorder::start(command.arg(&folder), &folder);
    let first = File::open(&files_in(&folder)[0]).unwrap();
    wait_until("the first file to be let go", || {
        flock(&first, FlockOperation::NonBlockingLockExclusive).is_ok()
    });
}

#[test]
fn a_command_that_outlives_the_recording_does_not_keep_its_lock() {
    let machine = Machine::new();
    let script = "until [ -e done ]; do sleep 0.05; done";
    let mut command = machine.command("record -o run --duration 0.3 -- sh -c");
    command.arg(script).current_dir(machine.root());
    let mut recorder = Recorder::start(&mut command, &machine.path("run"));
    wait_until("the lock to go", || !is_locked(&recorder.path));
    machine.write("done", "");
    assert_eq!(recorder.process.status(), 0);
}

#[test]
fn a_size_limit_leaves_no_part_of_a_file_and_spares_the_older_one() {
    let machine = Machine::desktop();
    fs::copy(sample(), machine.path("sample")).unwrap();
    machine.write("out/old", "precious");
    for (blocks, command) in [
        (2, "capture --root ."),
        (2, "report sample"),
        (0, "record --root . --duration 0.1"),
    ] {
        for output in ["-o out/new", "--force -o out/old"] {
            let script = format!(r#"ulimit -f {blocks}; exec "$0" {command} {output}"#);
            let mut shell = bare("sh");
            shell.args(["-c", &script, BINARY]);
            let ran = shell.current_dir(machine.root()).ran();
            assert_eq!(ran.status, 1, "{script}");
            assert_contains(ran.err, "File too large");
            assert_eq!(files_in(&machine.path("out")), [machine.path("out/old")]);
            assert_eq!(fs::read(machine.path("out/old")).unwrap(), b"precious");
        }
    }
}

#[test]
fn a_mark_does_not_follow_a_link_in_a_folder() {
    let machine = Machine::new();
    machine.write("empty", "");
    fs::create_dir(machine.path("log")).unwrap();
    let planted = machine.path("log/gpuwho-20990101T000000Z.gpuwho");
    let mark = || gpuwho("mark x --file").arg(machine.path("log")).ran();

    fs::hard_link(machine.path("empty"), &planted).unwrap();
    assert_contains(mark().err, "is not a gpuwho recording");
    fs::remove_file(&planted).unwrap();
    std::os::unix::fs::symlink("../empty", &planted).unwrap();
    assert_contains(mark().err, "holds no recording");

    let own = machine.path("log/gpuwho-20200101T000000Z.gpuwho");
    fs::write(&own, fs::read(sample()).unwrap()).unwrap();
    mark().ok();
    assert_contains(fs::read_to_string(own).unwrap(), r#""name":"x""#);
    assert_eq!(fs::read(machine.path("empty")).unwrap(), b"");
}

#[test]
fn a_second_recorder_refuses_the_folder_until_the_first_has_gone() {
    let machine = Machine::new();
    let first = record_to(&machine, "log/");
    let second = || {
        let mut command = machine.command("record -o log --max-size 16k -- touch ran");
        command.current_dir(machine.root()).ran()
    };
    let before = files_in(&first.path);
    let refused = second();
    assert_ne!(refused.status, 0);
    assert_contains(refused.err, "another recorder is writing to log");
    assert!(!machine.path("ran").exists());
    assert_eq!(files_in(&first.path), before);
    assert_has(&first.stop(), json!({"complete": true}));

    // A recorder on another machine shows only by the lock on its file.
    let foreign = File::open(&before[0]).unwrap();
    flock(&foreign, FlockOperation::LockShared).unwrap();
    assert_contains(second().err, "another recorder");
    drop(foreign);
    second().ok();
}
