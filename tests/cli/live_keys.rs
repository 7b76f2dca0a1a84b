//! The live view's keys and layout, in a terminal emulator.

use crate::support::pty::Terminal;
use crate::support::smi::Smi;
use crate::support::*;

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const PAGE_UP: &str = "\x1b[5~";
const PAGE_DOWN: &str = "\x1b[6~";
const HOME: &str = "\x1bOH";
const END: &str = "\x1b[F";
const ESCAPE: &str = "\x1b";
const F2: &str = "\x1bOQ";

/// One card and 42 processes. The two largest differ only in their folder.
pub fn crowded_desktop() -> Machine {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 12_000);
    machine.process(30, "bash").set(
        "stat",
        "30 (bash) S 0 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 9 0 1",
    );
    for (pid, folder, mib) in [(900, "comfy", 5000), (901, "tts", 4000)] {
        let job = machine.process(pid, "python3 main.py");
        job.stat('S', 30, 0, 500)
            .link("cwd", &format!("/srv/{folder}"));
        job.client(&card, pid, &(vram(mib, 0) + "; drm-engine-gfx:\t5 ns"));
    }
    for number in 0..40 {
        let name = if number % 2 == 0 { "chrome" } else { "kitty" };
        let keys = vram(u64::from(90 - number), 0);
        machine
            .process(1000 + number, name)
            .client(&card, number, &keys);
    }
    machine
}

fn start(machine: &Machine, interval: &str) -> Terminal {
    let terminal = Terminal::run(&mut machine.command(&format!("-r {interval}")), 24, 80);
    terminal.frame_with("q quits");
    terminal
}

#[track_caller]
fn press_and_see(terminal: &mut Terminal, keys: &str, part: &str) -> String {
    terminal.press(keys);
    terminal.frame_with(part)
}

#[test]
fn a_crowded_desktop_shows_ten_processes_and_one_line_of_averages() {
    let frame = start(&crowded_desktop(), "600").frame_with("comfy");
    let rows = frame.lines().filter(|line| line.contains(" dev ")).count();
    assert!(rows >= 10, "{frame}");
    assert_contains(&frame, "tts");
    assert_eq!(frame.matches("so far").count(), 1, "{frame}");
}

#[test]
fn eight_gpus_and_their_jobs_fit() {
    let (machine, smi) = nodes::h100();
    let mut command = smi.command(&machine, "-r 600");
    let frame = Terminal::run(&mut command, 24, 80).frame_with("q quits");
    for part in [
        "suspect: leak",
        "The likely holder",
        "5000",
        "5010",
        "5020",
        "eda.ipynb",
        "finetune.py",
        "8001",
    ] {
        assert_contains(&frame, part);
    }
}

#[test]
fn the_selection_moves_and_scrolls() {
    let machine = crowded_desktop();
    let mut terminal = start(&machine, "600");
    terminal.frame_with("> 900");
    for (keys, selected) in [
        (DOWN, "> 901"),
        (PAGE_DOWN, ">1012"),
        (END, ">1039"),
        (UP, ">1038"),
        (PAGE_UP, ">1025"),
        (HOME, "> 900"),
    ] {
        press_and_see(&mut terminal, keys, selected);
    }
}

#[test]
fn the_selection_stays_on_its_process() {
    let machine = crowded_desktop();
    let mut terminal = start(&machine, "0.2");
    press_and_see(&mut terminal, &DOWN.repeat(2), ">1000");
    machine.cleared("proc/900/fd/910");
    machine.cleared("proc/901/fd/911");
    let screen = terminal.screen_where("the others gone", |screen| {
        !screen.contents().contains("FOLDER") && screen.contents().contains("(PID 901) left")
    });
    assert_contains(screen.contents(), ">1000");
}

#[test]
fn rows_are_sorted_filtered_and_grouped() {
    let machine = crowded_desktop();
    let mut terminal = start(&machine, "600");
    let frame = press_and_see(&mut terminal, &format!("ssss{HOME}"), "sorted by name");
    assert_contains(frame, ">1000  chrome");
    press_and_see(&mut terminal, &format!("S{HOME}"), "> 901");
    terminal.press("Sssss");

    // A `q` that is typed into the filter is text.
    let frame = press_and_see(&mut terminal, "/q\x7fTTs", "/tts_");
    assert!(
        frame.contains(">901") && !frame.contains("comfy"),
        "{frame}"
    );
    assert_lacks(press_and_see(&mut terminal, "\r", "? keys"), "chrome");
    press_and_see(&mut terminal, ESCAPE, "chrome");

    let frame = press_and_see(&mut terminal, "g", "by name");
    assert_eq!(frame.matches("kitty").count(), 1, "{frame}");
    let frame = press_and_see(&mut terminal, &format!("{END}\r"), "/kitty");
    assert_lacks(frame, "chrome");
    for grouping in ["by name", "by user", "by job", "by container"] {
        press_and_see(&mut terminal, "g", grouping);
    }
}

#[test]
fn tab_picks_a_gpu() {
    let machine = nodes::mi300x();
    let mut terminal = start(&machine, "600");
    let frame = press_and_see(&mut terminal, "\t\t\t\t", "on GPU 3");
    assert!(
        frame.contains("GPU 3 ·") && frame.contains("explore.py"),
        "{frame}"
    );
    assert_lacks(frame, "pretrain.py");
    press_and_see(&mut terminal, "\x1b[Z", "on GPU 2");
    press_and_see(&mut terminal, ESCAPE, "8 x AMD");
}

#[test]
fn averages_the_list_of_keys_and_a_process_each_have_a_key() {
    let machine = crowded_desktop();
    let mut terminal = start(&machine, "0.2");
    press_and_see(&mut terminal, "a", "15 min");
    press_and_see(&mut terminal, "?", "Reverse the order");
    press_and_see(&mut terminal, ESCAPE, "chrome");
    let frame = press_and_see(&mut terminal, "\r", "gfx 0%");
    for part in [
        "main.py (PID 900)",
        "user dev",
        "bash (PID 30)",
        "VRAM 4.9 GiB",
        "folder comfy",
        "History",
    ] {
        assert_contains(&frame, part);
    }
    machine.cleared("proc/900/fd/910");
    terminal.frame_with("It has ended");
    press_and_see(&mut terminal, ESCAPE, "chrome");
}

#[test]
fn a_pause_holds_the_picture_and_sends_nothing() {
    let machine = crowded_desktop();
    let mut terminal = start(&machine, "0.2");
    press_and_see(&mut terminal, "p", "PAUSED");
    let received = terminal.bytes_received();
    machine.write("proc/1000/comm", "renamed");
    let stat = ["proc/uptime".to_string()];
    for _ in 0..2 {
        wait_until("a reading", || {
            let pause = || std::thread::sleep(std::time::Duration::from_millis(250));
            !crate::devices::opened(&machine, &stat, pause).is_empty()
        });
    }
    assert_eq!(terminal.bytes_received(), received);
    press_and_see(&mut terminal, "p", "renamed");
}

#[test]
fn only_the_lines_that_changed_are_drawn() {
    let machine = crowded_desktop();
    let mut terminal = start(&machine, "600");
    let whole_frame = terminal.bytes_received();
    press_and_see(&mut terminal, DOWN, "> 901");
    assert!(terminal.bytes_received() - whole_frame < whole_frame / 6);
}

#[test]
fn unknown_keys_do_nothing_and_no_signal_leaves_a_copy() {
    let machine = crowded_desktop();
    let mut terminal = start(&machine, "600");
    press_and_see(&mut terminal, &format!("{F2}\x1b[1;2Q\x1bqky"), "q quits");
    press_and_see(&mut terminal, "k", "Signals are off");
    terminal.press("q");
    assert_eq!(terminal.process.status(), 0);
}

#[test]
fn keys_are_answered_while_a_reading_waits() {
    let machine = crowded_desktop();
    machine.nvidia("0000:0a:00.0", 0);
    let smi = Smi::new();
    let mut terminal = Terminal::run(&mut smi.command(&machine, "-r 0.2 --timeout 600"), 24, 80);
    terminal.frame_with("q quits");
    smi.prelude(": > $here/waiting; exec /bin/sleep 600");
    wait_until("a reading that waits", || {
        smi.folder().join("waiting").exists()
    });
    press_and_see(&mut terminal, END, ">1039");
    terminal.resize(30, 100);
    terminal.screen_where("the new size", |screen| {
        screen.cell(0, 99).unwrap().contents() == "╮"
    });
    terminal.press("q");
    assert_eq!(terminal.process.status(), 0);
    assert!(terminal.is_cooked());
}

#[test]
fn a_tall_window_has_charts_with_a_scale() {
    let machine = crowded_desktop();
    let terminal = Terminal::run(&mut machine.command("-r 2"), 50, 100);
    let frame = terminal.frame_with("Trend of GPU 0");
    for part in ["100% ┤", "50% ┤", "16.0 GiB ┤", "8.0 GiB ┤", "-1m", "now"] {
        assert_contains(&frame, part);
    }
}

#[test]
fn after_bg_nothing_is_drawn_until_fg() {
    let machine = crowded_desktop();
    let root = machine.root().display();
    let script = format!("{BINARY} -r 0.2 --root {root}; bg; sleep 1; echo prompt; read line; fg");
    let mut terminal = Terminal::run(bare("bash").args(["-mc", &script]), 24, 80);
    terminal.frame_with("q quits");
    terminal.press("\x1a");
    wait_until("the shell's turn", || terminal.is_cooked());
    machine.write("proc/1000/comm", "renamed");
    let shell = terminal.screen_where("the prompt", |screen| screen.contents().contains("prompt"));
    assert!(!shell.alternate_screen());
    terminal.press("\n");
    terminal.frame_with("renamed");
    wait_until("the keyboard", || !terminal.is_cooked());
    terminal.press("q");
    assert_eq!(terminal.process.status(), 0);
}

#[test]
fn the_readme_shows_the_live_view() {
    let machine = nodes::mi300x();
    let mut terminal = start(&machine, "600");
    let frame = press_and_see(&mut terminal, &DOWN.repeat(3), ">5003");
    crate::boxes::assert_golden("live", &(frame + "\n"));
    let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    assert_contains(read("README.md"), &read("tests/golden/live.txt"));
}

#[test]
fn a_small_window_keeps_its_hints_and_scrolls_the_other_pages() {
    let machine = crowded_desktop();
    let mut terminal = Terminal::run(&mut machine.command("-r 600"), 5, 40);
    assert_contains(terminal.frame_with("? keys"), "> 900");
    assert_lacks(press_and_see(&mut terminal, "?", "Up, Down"), "Ctrl+C");
    press_and_see(&mut terminal, END, "Ctrl+C");
    press_and_see(&mut terminal, ESCAPE, "> 900");
    assert_lacks(press_and_see(&mut terminal, "\r", "user dev"), "VRAM");
    press_and_see(&mut terminal, &PAGE_DOWN.repeat(3), "VRAM 4.9 GiB");
}

#[test]
fn a_group_opens_to_its_own_processes_only() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 900);
    machine.process(100, "code").client(&card, 1, &vram(500, 0));
    machine
        .process(101, "encoder")
        .client(&card, 2, &vram(300, 0));
    let mut terminal = start(&machine, "600");
    terminal.press("g\r");
    terminal.screen_where("only the group's process", |screen| {
        screen.contents().contains("/code") && !screen.contents().contains("encoder")
    });
    press_and_see(&mut terminal, "/\r", "encoder");
}
