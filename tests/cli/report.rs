//! `gpuwho report` and `gpuwho serve FILE`.

use crate::support::http::{get, serve};
use crate::support::pty::Terminal;
use crate::support::recording::*;
use crate::support::*;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

/// From 03:00:00 UTC: load 20 for 10 s, 100 for 10 s, a gap of 5 s, and 60 for 5 s.
/// A process uses half a core for 20 s, and writes 1 MiB a second for 10 s.
const KNOWN: &str = r#"{"type":"header","format":"gpuwho-recording","version":1,"reason":"start","origin":1798167600,"utc_offset":0,"t":0,"hostname":"box","command":"train"}
{"type":"series","id":0,"metric":"gpu-load","label":"GPU 0","ceiling":100}
{"type":"process","t":0,"pid":7,"born":1,"start":0,"parent":1,"root":true,"name":"train","io":true}
{"type":"series","id":1,"metric":"process-cpu","pid":7,"born":1}
{"type":"series","id":2,"metric":"process-io","pid":7,"born":1,"variant":"write"}
[0,0,0,20]
[100000,100000,0,100,1,50,2,1048576]
[200000,100000,0,null,2,0]
[250000,50000,0,60,1,null,2,null]
{"type":"exit","t":250000,"pid":7,"born":1}
{"type":"end","t":300000,"status":0}
"#;

fn saved(machine: &Machine, text: impl AsRef<[u8]>) -> PathBuf {
    machine.write("run.gpuwho", text);
    machine.path("run.gpuwho")
}

#[test]
fn means_and_totals_leave_gaps_out() {
    let machine = Machine::empty();
    assert_has(
        &summary(&saved(&machine, KNOWN)),
        json!({
            "start": "2026-12-25T03:00:00+00:00",
            "duration_seconds": 30,
            "complete": true,
            "notes": [],
            "series": [{"metric": "gpu-load", "mean": 60, "peak": 100, "peak_at": 10}],
            "processes": [
                {
                    "pid": 7,
                    "cpu_seconds": 10,
                    "written_bytes": 10 * MIB,
                    "read_bytes": 0,
                    "end_at": 25
                }
            ]
        }),
    );
}

#[test]
fn a_window_is_typed_in_any_of_its_forms() {
    let machine = Machine::empty();
    let path = saved(&machine, KNOWN);
    for window in [
        "--since +5s --until +15s",
        "--since 5 --until 15",
        "--since 03:00:05 --until 2026-12-25T04:00:15+01:00",
    ] {
        assert_has(
            &report(&path, &format!("--json {window}")).ok().json(),
            json!({
                "duration_seconds": 10,
                "series": [{"mean": 60}],
                "totals": {"cpu_seconds": 5, "written_bytes": 5 * MIB}
            }),
        );
    }
    for window in ["--since 2027-01-01", "--until 02:50", "--since 03:10"] {
        let outside = report(&path, window);
        assert_eq!(outside.status, 1);
        assert_contains(outside.err, "it covers 2026-12-25T03:00:00");
    }
    let mut wider = report(&path, "--json --since 02:50 --until 03:10")
        .ok()
        .json();
    let notes = std::mem::replace(&mut wider["notes"], json!([]));
    assert_contains(notes.to_string(), "covers only");
    assert_eq!(wider, summary(&path));
}

#[test]
fn a_folder_is_read_across_restarts_with_a_note_and_a_gap() {
    let machine = Machine::empty();
    machine.write("log/gpuwho-20261225T030000Z.gpuwho", KNOWN);
    machine.write(
        "log/gpuwho-20261225T031000Z.gpuwho",
        KNOWN
            .replace("1798167600", "1798168200")
            .replace("\"born\":1", "\"born\":2"),
    );
    let whole = summary(&machine.path("log"));
    assert_has(
        &whole,
        json!({"duration_seconds": 630, "series": [{"mean": 60}], "totals": {"cpu_seconds": 20}}),
    );
    assert_contains(&whole["notes"], "A break of 9m30s");
    let later = report(&machine.path("log"), "--json --since 03:05")
        .ok()
        .json();
    assert_has(
        &later,
        json!({"totals": {"cpu_seconds": 10}, "processes": [{"pid": 7}]}),
    );
}

#[test]
fn a_recording_opens_as_people_save_and_send_it() {
    let machine = Machine::empty();
    let clean = summary(&saved(&machine, KNOWN));
    let unknown = KNOWN.replace("[0,0,", "{\"type\":\"from-a-later-release\"}\n[0,0,");
    for text in [
        KNOWN.replace('\n', "\r\n"),
        format!("\u{feff}{KNOWN}"),
        format!("\n{}", KNOWN.replace('\n', "\n\n")),
        KNOWN.trim().into(),
        unknown,
    ] {
        assert_eq!(summary(&saved(&machine, text)), clean);
    }
    assert_eq!(
        gpuwho("report --json -").fed(KNOWN.as_bytes()).ok().json(),
        clean
    );
}

#[test]
fn a_recording_torn_at_any_byte_opens_with_a_note() {
    let machine = Machine::empty();
    for length in KNOWN.find("[200000").unwrap()..KNOWN.len() - 1 {
        let summary = summary(&saved(&machine, &KNOWN[..length]));
        assert_contains(&summary["notes"], "breaks off");
        assert_has(
            &summary,
            json!({"complete": false, "series": [{"peak": 100}]}),
        );
    }
    let damaged = summary(&saved(
        &machine,
        KNOWN.replace("[0,0,", "\0\0[17,ab\n[0,0,"),
    ));
    assert_contains(&damaged["notes"], "Skipped 1 torn or damaged line");
    assert_eq!(damaged["totals"]["cpu_seconds"], 10.0);
    let in_milliseconds = r#"{"type":"mark","time":1798167605000,"kind":"event","name":"x"}"#;
    assert_contains(
        &summary(&saved(&machine, [KNOWN, in_milliseconds].concat()))["notes"],
        "Skipped 1",
    );
}

#[test]
fn what_cannot_be_opened_is_refused_with_its_cause() {
    let machine = Machine::empty();
    for (text, cause) in [
        (
            KNOWN.replace("\"version\":1", "\"version\":2").as_bytes(),
            "format version 2",
        ),
        (b"", "is empty"),
        (b"time,load\n1,2\n", "not a gpuwho recording"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        (KNOWN.lines().next().unwrap().as_bytes(), "no samples"),
    ] {
        let ran = report(&saved(&machine, text), "");
        assert_eq!(ran.status, 1);
        assert_eq!(ran.out, "");
        assert_contains(ran.err, cause);
    }
    assert_contains(report(&sample(), "-o - --panels gpu-lod").err, "gpu-load");
}

#[test]
fn the_sample_of_format_1_opens_whole() {
    let summary = summary(&sample());
    assert_has(
        &summary,
        json!({"complete": true, "notes": [], "hostname": "studio"}),
    );
    assert_eq!(
        ["series", "processes", "marks", "findings"].map(|key| items(&summary[key]).len()),
        [16, 13, 5, 8]
    );
    crate::boxes::assert_golden("report", &report(&sample(), "--width 100").ok().out);
}

#[test]
fn a_long_read_shows_progress_on_a_terminal_only() {
    let machine = Machine::empty();
    let path = saved(&machine, KNOWN);
    let slowly = |until: &str| {
        let script = format!(r#"(cat "$1"; {until}; echo) | "$0" report -"#);
        let mut command = bare("sh");
        command.args(["-c", &script, BINARY]).arg(&path);
        command
    };
    assert_eq!(slowly("sleep 0.5").ran().ok().err, "");
    let terminal = Terminal::run(
        &mut slowly(r#"while [ -e "$1" ]; do sleep 0.05; echo; done"#),
        40,
        100,
    );
    terminal.screen_where("progress", |screen| screen.contents().contains("Reading: "));
    fs::remove_file(&path).unwrap();
    let report = terminal.screen_where("the report", |screen| {
        screen.contents().contains("Top processes")
    });
    assert_lacks(report.contents(), "Reading: ");
}

#[test]
fn a_page_replaces_only_a_page() {
    let machine = Machine::empty();
    let recording = saved(&machine, KNOWN);
    let page = machine.path("page.html");
    let write = |target: &PathBuf, options: &str| {
        gpuwho(&format!("report {options} -o"))
            .arg(target)
            .arg(&recording)
            .ran()
    };
    write(&page, "").ok();
    assert_contains(write(&page, "").ok().out, "Peaks and totals");
    assert_eq!(
        fs::read_to_string(&page).unwrap(),
        report(&recording, "-o -").ok().out
    );
    machine.write("page.html", "mine");
    assert_contains(write(&page, "").err, "exists already");
    assert_eq!(fs::read(&page).unwrap(), b"mine");
    write(&page, "--force").ok();
    assert_contains(write(&recording, "--force").err, "the recording itself");
    assert_eq!(fs::read_to_string(&recording).unwrap(), KNOWN);
}

#[test]
fn a_name_is_neither_markup_nor_an_escape_sequence() {
    let machine = Machine::empty();
    let path = saved(
        &machine,
        KNOWN.replace("\"train\"", r#""</script><!--&lt;\u001b[2J""#),
    );
    let page = report(&path, "-o -").ok().out;
    assert_eq!(page.matches("</script").count(), 2);
    assert_eq!(page.matches("<!--").count(), 0);
    assert_lacks(page, "&lt;");
    assert_lacks(report(&path, "").ok().out, "\x1b");
}

#[test]
fn serve_waits_for_its_file_follows_it_and_gives_nothing_else_away() {
    let machine = Machine::new();
    let served = serve(machine.command("serve").arg(machine.path("run.gpuwho")));
    let data = |query: &str| {
        serde_json::from_str::<Value>(&served.get(&format!("/run.json{query}"))).unwrap()
    };
    assert_contains(served.get("/"), "\"isLive\":true");
    assert_contains(&data("")["waiting"], "run.gpuwho");
    let (early, late) = KNOWN.split_at(KNOWN.find("[200000").unwrap() + 4);
    let path = saved(&machine, early);
    let first = wait_for("the file", || {
        Some(data("")).filter(|data| data["run"]["hasEnded"] == false)
    });
    let after = format!("?after={}", first["revision"]);
    assert_eq!(data(&after), Value::Null);
    let mut file = fs::File::options().append(true).open(path).unwrap();
    file.write_all(late.as_bytes()).unwrap();
    let last = wait_for("the end", || {
        Some(data(&after)).filter(|data| data["run"]["hasEnded"] == true)
    });
    assert_eq!(
        last["run"]["notes"],
        json!([]),
        "a line that came in two parts is whole"
    );
    assert_contains(served.get("/metrics"), "gpuwho_");
    for path in ["/run.gpuwho", "/etc/passwd", "/../run.gpuwho"] {
        assert_eq!(get(&served.address, path).unwrap().0, 404);
    }
}
