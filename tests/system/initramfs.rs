//! A real Debian kernel under QEMU, with nothing but busybox and gpuwho.

use crate::installed;
use crate::support::*;

#[test]
fn it_works_in_an_initramfs() {
    let work = Machine::empty();
    let mut boot = bare("sh");
    boot.arg(repository().join("tests/tools/boot-initramfs"))
        .arg(installed("kernel"))
        .arg(BINARY)
        .arg(work.root());
    let console = boot.ran().ok().out.replace('\r', "");
    let step = |name: &str| {
        let (_, text) = console
            .split_once(&format!("@begin {name}\n"))
            .unwrap_or_else(|| panic!("no {name} in {console}"));
        let (out, rest) = text.split_once("@status ").unwrap();
        Ran {
            status: rest.lines().next().unwrap().parse().unwrap(),
            out: out.into(),
            err: String::new(),
        }
    };

    assert_eq!(
        codes(&step("nothing-mounted").json())[..2],
        ["critical no-sys", "warning no-proc"]
    );
    assert_eq!(step("no-sys").status, 3);
    assert_contains(step("no-sys").out, "/sys is missing or not mounted");

    let snapshot = step("snapshot").ok().json();
    assert_has(&snapshot["devices"][0], json!({"driver": "virtio_gpu"}));
    assert_contains(step("holders").ok().out, "sleep");

    let doctor = step("doctor");
    assert_eq!(doctor.status, 2);
    assert_eq!(
        codes(&doctor.json()).join(","),
        "critical no-driver,warning holder-stopped,info held-open"
    );
    assert_contains(
        &finding(&doctor.json(), "no-driver")["message"],
        "module is not loaded",
    );
    assert_contains(
        &finding(&doctor.json(), "held-open")["message"],
        "virtio_gpu is kept open by sleep",
    );
    assert_contains(step("check").out, "GPU CRITICAL - AMD");

    // Under Yama, only an ancestor may read the path that the command is opening.
    assert_eq!(step("watchdog").status, 124);
    assert_contains(step("watchdog-report").out, "opening /work/pipe");

    // Outside a virtual machine, the OOM killer might take more than the test's own process.
    assert_eq!(step("greedy").status, 137);
    assert_contains(
        &finding(&step("greedy-report").json(), "killed")["message"],
        "the OOM killer; its cgroup allows 30",
    );

    step("capture").ok();
    assert_eq!(
        step("replayed-doctor").json()["findings"],
        doctor.json()["findings"]
    );
    assert_eq!(
        step("replayed-snapshot").json()["devices"],
        snapshot["devices"]
    );
    let warning =
        "gpuwho: --root is a copy, so these PIDs are not this machine's; do not kill them\n";
    assert_eq!(
        step("replayed-holders").out,
        warning.to_string() + &step("holders").out
    );
}
