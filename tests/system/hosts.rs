//! `gpuwho hosts` through OpenSSH.

use crate::support::pty::Terminal;
use crate::support::*;
use std::process::Command;

/// The shell's script has the binary as `$G`.
fn in_lab(folder: &Machine, script: &str) -> Command {
    let mut command = bare(repository().join("tests/tools/ssh-lab"));
    command
        .arg(folder.root())
        .args([BINARY, "sh", "-c", script])
        .env("G", BINARY);
    command
}

#[test]
fn hosts_answer_or_say_why_not_and_nothing_is_left_behind() {
    let lab = Machine::empty();
    let script = "$G hosts --json --timeout 15 'node[01-02]' bare behind dead hung stranger locked; \
                  echo $? >&2; ls -A /dev/shm >&2; sleep 1; pgrep -x 'ssh|gpuwho|4' >&2";
    let ran = in_lab(&lab, script).ran();
    assert_eq!(ran.err, "1\n");
    let json = ran.json();
    let hosts = items(&json["hosts"]);
    for host in &hosts[..2] {
        assert_has(host, json!({"error": null, "free_gpus": [6]}));
    }
    for host in &hosts[2..4] {
        assert_eq!(host["error"], Value::Null);
        assert_eq!(host["snapshot"]["devices"][0]["driver"], "amdgpu");
    }
    let causes = [
        "Connection refused",
        "no answer within 15",
        "Host key verification failed",
        "Permission denied",
    ];
    for (host, cause) in hosts[4..].iter().zip(causes) {
        assert_contains(&host["error"], cause);
    }
    assert_eq!(lab.path("tmp").read_dir().unwrap().count(), 0);
    assert_eq!(lab.path("home").read_dir().unwrap().count(), 1);
    assert_lacks(
        std::fs::read_to_string(lab.path("known_hosts")).unwrap(),
        "stranger",
    );
}

#[test]
fn on_a_terminal_nothing_prompts_and_the_live_view_logs_in_once() {
    let lab = Machine::empty();
    let script = "$G hosts -r 0.5 bare locked stranger; sleep 2; echo left: $(pgrep -cx 'ssh|gpuwho|4'); sleep 60";
    let mut live = Terminal::run(&mut in_lab(&lab, script), 30, 120);
    let showing = |live: &Terminal, part: &str| {
        live.screen_where(part, |screen| screen.contents().contains(part))
    };
    for part in [
        "1 GPU on 1 host",
        "Permission denied",
        "Host key verification failed",
    ] {
        showing(&live, part);
    }
    live.press("\r");
    live.frame_with("Radeon");
    std::thread::sleep(std::time::Duration::from_secs(2));
    live.press("q");
    showing(&live, "left: 0");
    let log = std::fs::read_to_string(lab.path("log22")).unwrap();
    assert_eq!(log.matches("Accepted publickey").count(), 1, "{log}");
}
