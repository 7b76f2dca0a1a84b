//! What only a real kernel can show: chroots, hanging reads, device numbers and permissions.

use crate::shared;
use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// A shell in mount and network namespaces of its own.
/// The program is in `$GPUWHO`, and the root in `$ROOT`.
pub fn isolated(machine: &Machine, script: &str) -> Command {
    // The build folder may be closed to the unprivileged users that some scripts become.
    std::fs::set_permissions(machine.root(), std::fs::Permissions::from_mode(0o755)).unwrap();
    // An earlier run's worker may still be leaving, and a running program cannot be overwritten.
    if !machine.path("gpuwho").exists() {
        bare("cp")
            .arg(BINARY)
            .arg(machine.path("gpuwho"))
            .ran()
            .ok();
    }
    let mut command = bare("unshare");
    command
        .args(["-m", "-n", "sh", "-ec", script])
        .env("GPUWHO", machine.path("gpuwho"))
        .env("ROOT", machine.root());
    command.env("HANG", shared("tools/hang-file"));
    command
}

pub const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

#[test]
fn it_runs_alone_in_an_empty_chroot() {
    let machine = Machine::desktop();
    for folder in ["etc", "var", "dev"] {
        machine.cleared(folder);
    }
    assert_contains(
        isolated(&machine, "chroot $ROOT /gpuwho").ran().ok().out,
        "python3 train.py",
    );
}

#[test]
fn a_hanging_read_costs_only_its_own_fields() {
    let sensor = "sys/devices/pci0000:00/0000:00:01.1/0000:03:00.0/hwmon/hwmon2/temp2_input";
    for file in [sensor, "proc/5120/fdinfo/9", "proc/5120/cmdline"] {
        // hang-file exits with 124 if the pipeline is still open when it gives up.
        let script =
            format!("python3 $HANG $ROOT/{file} 20 sh -c '$GPUWHO --root $ROOT --json | cat'");
        let json = isolated(&Machine::desktop(), &script).ran().ok().json();
        assert_has(finding(&json, "read-hung"), json!({"severity": "critical"}));
        assert_contains(&finding(&json, "read-hung")["message"], file);
        assert_has(
            &json["devices"][0],
            json!({"busy_percent": 94, "power_watts": 312}),
        );
        assert_eq!(
            items(&json["devices"][0]["temperatures"]).len(),
            if file == sensor { 2 } else { 3 }
        );
        assert_eq!(process(&json, 48211)["script"], "train.py");
    }
}

#[test]
fn what_is_hidden_is_said_only_when_it_applies() {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 10);
    let cases = [
        ("", "", "info pid-namespace"),
        ("", AS_NOBODY, "info not-root,info pid-namespace"),
        (
            "mount -o remount,hidepid=invisible /proc;",
            AS_NOBODY,
            "info hidepid,info pid-namespace",
        ),
        (
            "",
            "setpriv --bounding-set -sys_ptrace",
            "info no-ptrace,info pid-namespace",
        ),
    ];
    for (setup, wrapper, expected) in cases {
        let inner = format!(
            "{setup} mount --bind /proc $ROOT/proc; {wrapper} $GPUWHO --root $ROOT --json; true"
        );
        let json = isolated(
            &machine,
            &format!("unshare -pf --mount-proc sh -c '{inner}'"),
        )
        .ran()
        .ok()
        .json();
        assert_eq!(codes(&json).join(","), expected);
    }
}

#[test]
fn it_needs_no_dev_null_when_standard_descriptors_are_closed() {
    let machine = Machine::desktop();
    machine.cleared("dev");
    let ran = isolated(&machine, "chroot $ROOT /gpuwho <&- 2>&-").ran();
    assert_contains(ran.ok().out, "python3 train.py");
}

#[test]
fn a_hold_that_keeps_an_unused_card_for_long_is_named_as_waste() {
    let machine = Machine::new();
    machine
        .amdgpu("0000:03:00.0", 10)
        .files("gpu_busy_percent=0; unique_id=a1");
    let mut job = machine
        .command("gpus --idle -- sh -c")
        .arg("echo; exec sleep 600")
        .background();
    job.line();
    assert_eq!(codes(&machine.json()), [""; 0]);

    // This is the same hold, taken a quarter of an hour ago.
    let info = std::fs::read_to_string(format!("/proc/{}/fdinfo/100", job.pid())).unwrap();
    let byte: i64 = info.split_whitespace().last().unwrap().parse().unwrap();
    const MINUTES: i64 = ((1 << 19) - 1) << 23;
    let earlier = (byte & !MINUTES & !1) | ((byte - (15 << 23)) & MINUTES);
    let lock = format!(
        "import fcntl, os, time; fcntl.lockf(os.open('sys', 0), fcntl.LOCK_SH, 1, {earlier}); \
         print(flush=True); time.sleep(600)"
    );
    let mut old = bare("python3")
        .args(["-c", &lock])
        .current_dir(machine.root())
        .background();
    old.line();
    let json = machine.json();
    assert_contains(
        &finding(&json, "allocated-unused")["message"],
        "was taken 14m ago",
    );
    assert_eq!(healths(&json), ["ok"]);
}

#[test]
fn a_served_recording_is_for_its_readers_and_those_with_the_key() {
    let script = format!(
        "ip link set lo up; cd $ROOT; install -m 600 {} run
         $GPUWHO serve run --root $ROOT 2>printed & server=$!
         $GPUWHO serve run --root $ROOT --public --port 9847 2>public & public=$!
         until grep -q http printed && grep -q http public; do sleep 0.1; done
         get() {{ $1 curl -s -o /dev/null -w '%{{http_code}} ' $2; }}
         for path in '' run.json {}/run.json metrics; do get '{AS_NOBODY}' 127.0.0.1:9846/$path; done
         get '{AS_NOBODY}' $(grep -o 'http://[^ ]*/[0-9a-f]\\{{32\\}}/' printed)run.json
         get '{AS_NOBODY}' 127.0.0.1:9847/run.json
         get '' 127.0.0.1:9846/run.json
         chmod 644 run; get '{AS_NOBODY}' 127.0.0.1:9846/run.json
         kill $server $public",
        recording::sample().display(),
        "0".repeat(32)
    );
    let statuses = isolated(&Machine::desktop(), &script).ran().out;
    assert_eq!(statuses, "403 403 403 200 200 200 200 200 ");
}
