use crate::support::*;

#[test]
fn mistakes_are_named_and_exit_2() {
    let cases = [
        ("--jsno", "did you mean '--json'?"),
        (
            "--width wide",
            "--width needs a number from 20 to 1000, not 'wide'",
        ),
        ("--timeout", "--timeout needs a value"),
        ("--by team", "one of container, pod, job, user, unit"),
        ("--json=yes", "--json"),
        ("--sample nan", "not 'nan'"),
        ("ps --usre bob", "did you mean '--user'?"),
        ("ps --sort size", "--sort needs columns among pid, "),
        ("--by user --sort rss", "takes no --sort"),
        ("gpus --count 2", "add --idle or --min-free"),
        ("gpus -- true", "add --idle or --min-free"),
        ("gpus --idle 2", "unexpected argument '2'"),
        ("gpus --idle --count 0", "a number from 1"),
        ("gpus --idle --json -- true", "takes no -o or --json"),
    ];
    for (arguments, message) in cases {
        let ran = gpuwho(arguments).ran();
        assert_eq!(ran.status, 2, "{arguments}");
        assert_eq!(ran.out, "", "{arguments}");
        assert_contains(ran.err, message);
    }
}

#[test]
fn only_a_close_flag_of_the_same_command_is_suggested() {
    for arguments in [
        "--holder",
        "ps --pod",
        "--top",
        "--node",
        "gpus --users",
        "--wombat",
    ] {
        let ran = gpuwho(arguments).ran();
        assert_contains(&ran.err, "unknown option");
        assert_lacks(&ran.err, "did you mean");
    }
}

#[test]
fn help_and_version_go_to_standard_output() {
    assert_contains(gpuwho("--help").ran().ok().out, "Examples:");
    assert_eq!(
        gpuwho("-V").ran().ok().out,
        format!("gpuwho {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn the_reason_for_an_empty_answer_is_given() {
    let flattened = Machine::new();
    flattened.write("sys/class/drm/card0", "../../devices/card0");
    for (machine, message) in [
        (Machine::new(), "No GPU found"),
        (Machine::empty(), "/sys is missing"),
        (flattened, "symbolic link"),
    ] {
        let boxes = machine.run("");
        let json = machine.run("--json");
        assert_eq!(boxes.status, 3);
        assert_eq!(boxes.out, "");
        assert_eq!(json.status, 3);
        assert_contains(boxes.err, message);
        assert_has(&json.json(), json!({"schema": 1, "devices": []}));
    }
    let missing = gpuwho("--root /no/such/folder").ran();
    assert_eq!(missing.status, 1);
    assert_contains(missing.err, "/no/such/folder: No such file");
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    let machine = Machine::desktop();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(machine.command("").stdout(writer).ran().err, "");
    let full = machine
        .command("")
        .stdout(std::fs::File::create("/dev/full").unwrap())
        .ran();
    assert_eq!(full.status, 1);
    assert_contains(full.err, "No space left");
}

#[test]
fn times_carry_their_offset() {
    let json = Machine::desktop()
        .command("--json")
        .env("TZ", "XXX-5:30")
        .ran()
        .json();
    assert!(
        json["timestamp"].as_str().unwrap().ends_with("+05:30"),
        "{}",
        json["timestamp"]
    );
}
