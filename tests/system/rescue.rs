//! `doctor` on real kernel logs, and captures of real trees.

use crate::host::{AS_NOBODY, isolated};
use crate::support::replay::assert_replays;
use crate::support::*;
use crate::{captures, index, shared};

/// For each file, one entry an incident: severity, code, GPU, PID, and phrases of its message.
fn reading(file: &str) -> &'static [&'static str] {
    match file.trim_end_matches(".txt") {
        "amdgpu-timeout-drm-prefix" => {
            &["warning|gpu-hang|0000:08:00.0|3503|gfx|cosmic-comp|reset succeeded|VRAM were lost"]
        }
        "amdgpu-timeout-7.0" => &[
            "warning|gpu-hang|0000:28:00.0|2288|ring reset failed|full reset succeeded|\
             VRAM were lost",
        ],
        "amdgpu-ring-reset-recovered" => {
            &["warning|gpu-hang|0000:c2:00.0|12519|llama-server|recovered through a ring reset"]
        }
        "amdgpu-compute-timeout" => &[
            "warning|gpu-hang|0000:03:00.0|4087|comp_1|recovered",
            "warning|page-fault|0000:03:00.0|null",
        ],
        "amdgpu-page-fault-inline" => &["warning|page-fault|0000:2b:00.0|5044|wezterm-gui"],
        "amdgpu-page-fault-for-process-next-line" => {
            &["warning|page-fault|0000:c6:00.0|12924|pt_main_thread"]
        }
        "amdgpu-vm-fault-gfx8" => {
            &["warning|page-fault|0005:01:00.0|2828872|Media1190|reset succeeded"]
        }
        "amdgpu-out-of-vram" => &["warning|out-of-memory|null|null"],
        "amdgpu-firmware-missing-fatal" => {
            &["critical|firmware-missing|0000:01:00.0|null|amdgpu/polaris12_mc.bin|did not start"]
        }
        "amdgpu-firmware-missing-harmless" => &["info|firmware-missing|0000:19:00.0|null|harmless"],
        "amdgpu-not-faults" | "raw-dev-kmsg-no-faults" => &[],
        "i915-hang" => &["warning|gpu-hang|0000:00:02.0|2075|MTGS"],
        "i915-hang-old" => &["warning|gpu-hang|0000:00:02.0|2483|kaffeine"],
        "xe-engine-reset" => &[
            "warning|gpu-hang|0000:3d:00.0|2693|python|timed out|engine was reset",
            "warning|gpu-reset|0000:3d:00.0|null|bcs",
        ],
        "nvidia-xid-119" => {
            &["critical|xid|0000:9b:00.0|2024380|Xid 119|GSP|nvidia-smi|cache_mgr_main|gpud"]
        }
        "nvidia-xid-31-old" => &["warning|xid|0000:01:00.0|null|Xid 31|page fault"],
        "nvidia-xid-79-one-line" => &["critical|xid|0000:44:00.0|null|Xid 79|off the bus"],
        "nvidia-fell-off-bus-no-xid" => &["critical|off-bus|0000:b3:00.0|null"],
        _ => panic!("no reading for {file}"),
    }
}

#[test]
fn every_real_log_gives_its_reading() {
    for row in index("kmsg") {
        let json = Machine::new()
            .command("doctor --json --log")
            .arg(shared("data/samples/kmsg").join(&row["file"]))
            .ran()
            .json();
        let found = Vec::from_iter(
            items(&json["findings"])
                .iter()
                .filter(|finding| finding["severity"] != "ok"),
        );
        assert_eq!(
            found.len(),
            reading(&row["file"]).len(),
            "{}: {found:#?}",
            row["reading"]
        );
        for (finding, expected) in found.iter().zip(reading(&row["file"])) {
            let expected = Vec::from_iter(expected.split('|'));
            assert_eq!(
                ["severity", "code", "gpu", "pid"]
                    .map(|key| finding[key].to_string().replace('"', "")),
                expected[..4],
                "{finding}"
            );
            for phrase in &expected[4..] {
                assert_contains(&finding["message"], phrase);
            }
        }
        let machine = Machine::new();
        machine.write("dev/kmsg", &row["text"]);
        let copy = machine.captured("tar", &|_| {});
        assert_eq!(
            copy.run("doctor --json").json()["findings"],
            machine.run("doctor --json").json()["findings"]
        );
    }
}

#[test]
fn every_real_tree_replays_and_is_in_good_health() {
    for (machine, expected) in captures::machines() {
        println!("{}", expected["name"]);
        for tar in ["tar", "busybox tar"] {
            assert_replays(&machine, tar, &|_| {});
        }
        let alarms = codes(&machine.run("doctor --json --ignore no-proc,no-gpu").json());
        assert!(
            alarms.iter().all(|code| code.starts_with("info")),
            "{alarms:?}"
        );
    }
    assert_replays(&scenes::kubernetes_node(), "busybox tar", &|_| {});
}

#[test]
fn a_node_that_may_not_be_opened_is_found_and_replayed() {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 10);
    let script = format!(
        "chmod 660 $ROOT/dev/dri/*; {AS_NOBODY} $GPUWHO capture --root $ROOT > $ROOT/x.tar; \
         {AS_NOBODY} $GPUWHO doctor --root $ROOT --json"
    );
    let json = isolated(&machine, &script).ran().json();
    assert_contains(&finding(&json, "node-denied")["next_step"], "render");
    assert_eq!(
        Machine::unpacked(&machine.path("x.tar"), "tar")
            .run("doctor --json")
            .json()["findings"],
        json["findings"]
    );
}

#[test]
fn a_sensor_that_hangs_is_diagnosed_and_replayed() {
    let machine = Machine::new();
    let sensor = machine
        .amdgpu("0000:03:00.0", 10)
        .file("hwmon/hwmon0/temp1_input");
    let hanging = |command: &str| {
        isolated(
            &machine,
            &format!("python3 $HANG $ROOT/{sensor} 20 $GPUWHO --root $ROOT {command}"),
        )
        .ran()
    };
    assert_contains(hanging("check").out, "CRITICAL - Reading");
    hanging("capture -o $ROOT/x.tar").ok();
    for ran in [
        hanging("doctor --json"),
        Machine::unpacked(&machine.path("x.tar"), "tar").run("doctor --json"),
    ] {
        assert_eq!(codes(&ran.json()), ["critical read-hung"]);
        assert_has(
            finding(&ran.json(), "read-hung"),
            json!({"gpu": "0000:03:00.0"}),
        );
    }
}
