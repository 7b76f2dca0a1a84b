//! What a new user tries first.

use crate::support::pty::Terminal;
use crate::support::*;

#[test]
fn the_words_of_other_monitors_get_a_pointer() {
    for (typed, ours) in [
        ("top", "gpuwho -r"),
        ("watch", "gpuwho -r"),
        ("-l", "gpuwho -r"),
        ("-i 0", "--gpu"),
        ("--usr alice", "--user"),
    ] {
        let ran = gpuwho(typed).ran();
        assert_eq!(ran.status, 2);
        assert_contains(ran.err, &format!("did you mean '{ours}'?"));
    }
}

#[test]
fn the_demo_needs_no_gpu_and_says_that_it_is_made_up() {
    let boxes = gpuwho("--demo").ran().ok().out;
    for part in ["This machine is made up", "alice", " free ", "FAILED"] {
        assert_contains(&boxes, part);
    }
    assert_contains(
        codes(&gpuwho("--demo --json").ran().json()).join(","),
        "demo",
    );

    let mut live = Terminal::run(&mut gpuwho("--demo -r 0.2"), 24, 80);
    assert_contains(live.frame_with("made up"), "host: CPU");
    live.press("k");
    live.frame_with("these processes are made up");
}

#[test]
fn the_gpus_that_are_called_free_are_those_that_idle_offers() {
    for machine in [
        nodes::mi300x(),
        scenes::kubernetes_node(),
        scenes::sick(),
        scenes::laptop(),
    ] {
        let json = machine.run("--json").json();
        let free = items(&json["devices"])
            .iter()
            .filter(|gpu| gpu["is_free"] == true);
        let indexes = String::from_iter(free.map(|gpu| format!("{}\n", gpu["index"])));
        assert_eq!(machine.run("gpus --idle -o index --no-header").out, indexes);
    }
    let boxes = nodes::mi300x().run("").out;
    assert!(
        boxes
            .lines()
            .any(|line| line.contains("192 GiB") && line.contains(" free ")),
        "{boxes}"
    );
}

fn two_runs() -> Machine {
    let machine = Machine::desktop();
    machine.write(
        "proc/48211/cmdline",
        "python3\0train.py\0--lr\x003e-4\0--note\0a b\x1b[2J\0",
    );
    machine
}

#[test]
fn command_lines_show_only_on_request_and_only_as_text() {
    let machine = two_runs();
    let whole = "python3 train.py --lr 3e-4 --note 'a b?[2J'";
    assert_contains(machine.run("--command-lines").ok().out, whole);
    assert_contains(machine.run("ps --command-lines").ok().out, whole);
    for flags in [
        "",
        "ps",
        "--json",
        "ps --json",
        "--prometheus --pid-labels",
        "-n 1",
    ] {
        assert_lacks(machine.run(flags).ok().out, "3e-4");
    }
    for flags in ["--json", "ps --json", "--prometheus"] {
        let ran = machine.run(&format!("{flags} --command-lines"));
        assert_eq!((ran.status, &*ran.out), (2, ""));
    }
    assert_lacks(machine.run("ps --holders --command-lines").out, "python3");

    let mut live = Terminal::run(&mut machine.command("-r 0.2"), 40, 100);
    assert_lacks(live.frame_with("train.py"), "3e-4");
    live.press("c");
    live.frame_with(whole);
    live.press("\x1b[B");
    live.frame_with("> 2204");
}

#[test]
fn the_live_view_has_the_hosts_cpu_and_memory() {
    let machine = Machine::desktop();
    machine.write("proc/stat", "cpu  100 0 0 100 0 0 0 0 0 0\n");
    let live = Terminal::run(&mut machine.command("-r 0.2"), 40, 100);
    live.frame_with("train.py");
    // The file is kept open, so it must change in place.
    let file = std::fs::File::options()
        .write(true)
        .open(machine.path("proc/stat"))
        .unwrap();
    std::os::unix::fs::FileExt::write_at(&file, b"cpu  125 0 0 175", 0).unwrap();
    live.frame_with("host: CPU 25%, RAM 23.2 / 62.5 GiB");
}
