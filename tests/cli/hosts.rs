//! `gpuwho hosts`, through an ssh that runs the other side here. `tests/system` has a real sshd.

use crate::support::http::serve;
use crate::support::pty::Terminal;
use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Machines that are folders: each has a script `login`, and perhaps a `gpuwho` of its own.
struct Lab(Machine);

impl Lab {
    fn new() -> Lab {
        let lab = Lab(Machine::empty());
        lab.script(
            "bin/ssh",
            "echo \"$*\" >>\"$LAB/calls\"; while [ \"$1\" != -- ]; do shift; done\n\
             export HOME=\"$LAB/$2\" XDG_RUNTIME_DIR=\"$LAB/$2/run\" PATH=\"$LAB/$2:$PATH\"\n\
             echo $$ >\"$HOME/pid\"; . \"$HOME/login\"; exec $3",
        );
        lab
    }

    fn script(&self, path: &str, text: &str) {
        self.0.write(path, format!("#!/bin/sh\n{text}\n"));
        std::fs::set_permissions(self.0.path(path), PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn login(&self, name: &str, script: &str) {
        self.0.write(&format!("{name}/login"), script);
    }

    fn host(&self, name: &str, machine: &Machine) {
        self.answering(
            name,
            &format!("exec {BINARY} --root {} \"$@\"", machine.root().display()),
        );
    }

    fn answering(&self, name: &str, script: &str) {
        self.login(name, "");
        self.script(&format!("{name}/gpuwho"), script);
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = gpuwho(&format!("hosts {arguments}"));
        command.env("LAB", self.0.root()).env(
            "PATH",
            format!("{}:/usr/bin:/bin", self.0.path("bin").display()),
        );
        command
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.0.path(path)).unwrap()
    }
}

fn line_of<'a>(text: &'a str, name: &str) -> &'a str {
    let is_it = |line: &&str| {
        line.trim_start_matches([' ', '>'])
            .starts_with(&format!("{name} "))
    };
    text.lines()
        .find(is_it)
        .unwrap_or_else(|| panic!("no {name} in\n{text}"))
}

#[test]
fn each_machine_gets_a_line_and_totals_follow() {
    let (lab, busy, desktop, sick) = (
        Lab::new(),
        nodes::mi300x(),
        Machine::desktop(),
        scenes::sick(),
    );
    lab.host("node01", &busy);
    lab.host("node02", &sick);
    lab.host("studio", &desktop);
    lab.login(
        "studio",
        "echo '{'; printf 'Welcome'; echo 'Authorised use only' >&2",
    );
    let text = lab.command("node[01-02] studio --width 100").ran().ok().out;
    crate::boxes::assert_golden("hosts", &text);

    let json = lab.command("node01 --json").ran().ok().json();
    assert_has(
        &json["hosts"],
        json!([{"name": "node01", "error": null, "free_gpus": [6, 7]}]),
    );
    let own = busy.run("--json --sample 0.2").json();
    assert_eq!(json["hosts"][0]["snapshot"]["findings"], own["findings"]);
    assert_eq!(
        json["hosts"][0]["snapshot"]["devices"][0],
        own["devices"][0]
    );

    let calls = lab.read("calls");
    assert_contains(&calls, "BatchMode=yes");
    assert_lacks(calls.to_lowercase(), "hostkey");
}

#[test]
fn idle_lists_the_free_cards_of_the_freest_machine_first() {
    let (lab, two_free, one_free, full) = (
        Lab::new(),
        nodes::mi300x(),
        Machine::new(),
        Machine::desktop(),
    );
    one_free
        .amdgpu("0000:03:00.0", 10)
        .set("gpu_busy_percent", 0);
    lab.host("full", &full);
    lab.host("one", &one_free);
    lab.host("two", &two_free);
    let listed = lab.command("--idle full one two").ran().ok().out;
    let cards = listed
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace().take(2)).join(" "));
    assert_eq!(
        Vec::from_iter(cards),
        ["HOST GPU", "two 6", "two 7", "one 0"]
    );
    let ran = lab.command("--idle full").ran();
    assert_eq!((ran.status, &*ran.out), (1, ""));
}

#[test]
fn a_bad_host_costs_only_its_own_line_which_names_the_cause() {
    let (lab, busy) = (Lab::new(), nodes::mi300x());
    lab.host("good", &busy);
    lab.login("dead", "echo 'A banner' >&2; echo 'ssh: connect to host dead port 22: No route to host' >&2; exit 255");
    lab.login("hung", "sleep 600 & echo $! >\"$HOME/pid\"; wait");
    lab.login("chatty", "exec yes");
    lab.login("other", "");
    lab.script("other/uname", "echo Linux riscv64");
    lab.answering("slow", "exec sleep 600");
    lab.answering("garbled", "printf '\\033]0;x\\007{\"program\": 1\\n'");
    lab.answering("endless", "exec cat /dev/zero");
    lab.answering("evil", "printf 'no \\033[2J\\n' >&2; exit 2");
    let ran = lab
        .command("--timeout 5 dead hung chatty other slow garbled endless evil good")
        .ran();
    assert_eq!(ran.status, 1);
    for (name, cause) in [
        ("dead", "No route to host"),
        ("hung", "no answer within 5"),
        ("chatty", "no answer within 5"),
        ("other", "this one is not for Linux riscv64"),
        ("slow", "from gpuwho there"),
        ("garbled", "not gpuwho's JSON"),
        ("endless", "too large"),
        ("evil", "no ?[2J"),
        ("good", "2/8"),
    ] {
        assert_contains(line_of(&ran.out, name), cause);
    }
    assert_contains(ran.out, "no answer from 8 hosts");
    let sleeper = format!("/proc/{}/cmdline", lab.read("hung/pid").trim());
    wait_until("ssh's child to end", || {
        std::fs::read(&sleeper).unwrap_or_default().is_empty()
    });
}

#[test]
fn a_wrong_name_is_refused_before_ssh_runs() {
    let lab = Lab::new();
    for name in ["-- -oProxyCommand=x", "a;b", "node[3-1]"] {
        assert_eq!(lab.command(name).ran().status, 2);
    }
    assert!(!lab.0.path("calls").exists());
}

#[test]
fn a_host_that_turns_a_login_away_is_tried_again() {
    let (lab, busy) = (Lab::new(), nodes::mi300x());
    lab.host("crowded", &busy);
    lab.login("crowded", "mkdir \"$HOME/tried\" 2>/dev/null && echo 'kex_exchange_identification: read: Connection reset' >&2 && exit 255");
    assert_contains(lab.command("crowded").ran().ok().out, "2/8");
}

#[test]
fn an_older_release_is_read_and_not_called_plainly_ok() {
    let (lab, busy) = (Lab::new(), nodes::mi300x());
    lab.answering(
        "old",
        &format!(
            "{BINARY} --root {} \"$@\" | grep -v '\"is_free\"\\|\"progress\"'",
            busy.root().display()
        ),
    );
    let text = lab.command("old").ran().ok().out;
    assert_contains(line_of(&text, "old"), "2/8");
    assert_contains(line_of(&text, "old"), "older gpuwho");
}

#[test]
fn a_running_serve_is_read_over_http() {
    let machine = nodes::mi300x();
    let server = serve(&mut machine.command("serve"));
    let (name, silent) = (
        format!("http://{}", server.address),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let silent = (format!("http://{}", silent.local_addr().unwrap()), silent);
    let ran = gpuwho(&format!("hosts --timeout 4 {name} {}", silent.0)).ran();
    assert_eq!(ran.status, 1);
    assert_contains(line_of(&ran.out, &name), "alice,bob");
    assert_contains(line_of(&ran.out, &silent.0), "no answer within 4");

    let lines = gpuwho(&format!("hosts -r 0.2 -n 3 --json {name}"))
        .ran()
        .ok()
        .out;
    assert_eq!(
        lines
            .lines()
            .map(|line| line.parse::<Value>().unwrap()["hosts"][0]["free_gpus"].clone())
            .collect::<Value>(),
        json!([[6, 7], [6, 7], [6, 7]])
    );
}

#[test]
fn the_live_view_keeps_one_connection_reconnects_and_opens_a_machine() {
    let (lab, busy, desktop) = (Lab::new(), nodes::mi300x(), Machine::desktop());
    lab.host("node", &busy);
    lab.host("studio", &desktop);
    let mut live = Terminal::run(&mut lab.command("-r 0.3 node studio"), 30, 110);
    let showing = |live: &Terminal, part: &str| {
        live.screen_where(part, |screen| screen.contents().contains(part))
            .contents()
    };
    showing(&live, "9 GPUs on 2 hosts");
    live.press("\x1b[B\r");
    assert_contains(live.frame_with("python3 train.py"), "840 MiB");
    live.press("k");
    live.frame_with("on another machine");
    live.press("\x1b");
    showing(&live, ">studio");
    assert_eq!(lab.read("calls").lines().count(), 2);

    lab.login("node", "echo 'No route to host' >&2; exit 255");
    let pid = rustix::process::Pid::from_raw(lab.read("node/pid").trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    let screen = showing(&live, "s old: No route to host");
    assert_contains(screen, "1 GPU on 1 host:  0 free");
    lab.login("node", "");
    showing(&live, "9 GPUs on 2 hosts");
    live.press("q");
    assert_eq!(live.process.status(), 0);
}
