//! gpuwho on a fake driver that is compiled from NVIDIA's headers, and beside NVIDIA's own
//! nvidia-smi.

use crate::support::*;
use crate::{installed, shared};
use std::collections::BTreeSet;
use std::process::Command;

fn releases() -> BTreeSet<String> {
    let names = installed("nvidia")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.contains('.')).collect()
}

/// Runs `script` on a machine with that branch and three processes. `$G` is gpuwho.
fn sandbox(branch: &str, settings: &str, script: &str) -> Command {
    let release = releases()
        .into_iter()
        .find(|name| name.starts_with(branch))
        .unwrap();
    let mut command = bare(shared("tools/nvidia/sandbox.sh"));
    command
        .arg(installed("nvidia"))
        .arg(release)
        .arg(shared("tools/nvidia/with-processes.sh"));
    command.args(["sh", "-c", script]).env("G", BINARY);
    command.envs(
        settings
            .split_whitespace()
            .filter_map(|setting| setting.split_once('=')),
    );
    command
}

fn on_fake(branch: &str, settings: &str, arguments: &str) -> Value {
    sandbox(branch, settings, &format!("fakerm $G {arguments} --json"))
        .ran()
        .json()
}

/// What gpuwho sent to the driver, a line for each request.
fn requests(settings: &str, script: &str) -> String {
    sandbox(
        "580",
        settings,
        &format!("export RM_LOG=/run/log; {script} >&2; cat /run/log"),
    )
    .ran()
    .ok()
    .out
}

fn named<'a>(json: &'a Value, name: &str) -> &'a Value {
    let found = items(&json["processes"])
        .iter()
        .find(|process| process["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {json:#}"))
}

#[test]
fn the_driver_gives_what_nvidia_smi_gives() {
    for branch in ["535", "550"] {
        let script = format!(
            "fakerm {} --no-load $G",
            repository().join("tests/hardware").display()
        );
        let printed = sandbox(branch, "", &script).ran().ok().out;
        let same =
            Vec::from_iter(printed.lines().filter(|line| line.starts_with("same"))).join("\n");
        let sensors = if branch == "550" {
            "busy_percent power_watts sclk_mhz temperature"
        } else {
            ""
        };
        for key in "vram_total vram_used vram_free uuid name PID"
            .split(' ')
            .chain(sensors.split_whitespace())
        {
            assert_contains(&same, key);
        }
    }
}

#[test]
fn processes_and_their_loads_are_nvmls() {
    for branch in ["535", "550"] {
        let json = on_fake(branch, "RM_GPUS=1", "--nvidia driver");
        let listing = sandbox(branch, "RM_GPUS=1", "fakerm nvidia-smi pmon -c 1 -s m")
            .ran()
            .ok()
            .out;
        let rows = Vec::from_iter(listing.lines().filter(|line| !line.starts_with('#')));
        assert_eq!(rows.len(), 3);
        for row in rows {
            let words = Vec::from_iter(row.split_whitespace());
            let kind = if words[2] == "G" {
                "graphics"
            } else {
                "compute"
            };
            let in_vram = words[3].parse::<u64>().unwrap() * MIB;
            assert_has(
                named(&json, words[words.len() - 1]),
                json!({"kind": kind, "in_vram": in_vram}),
            );
        }

        let library = installed("nvidia").join(format!("{branch}.*/libnvidia-ml.so.1"));
        let script = format!(
            "fakerm python3 {} {} 0.9",
            shared("tools/nvidia/nvml-load.py").display(),
            library.display()
        );
        let printed = sandbox(branch, "RM_GPUS=1", &script).ran().ok().out;
        let loads = BTreeSet::from_iter(
            printed
                .lines()
                .map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()),
        );
        let loads = Vec::from_iter(loads);
        assert_has(named(&json, "Xorg"), json!({"gpu_percent": loads[0]}));
        assert_has(
            named(&json, "trainer"),
            json!({"gpu_percent": loads[1], "gpu_percent_source": "samples"}),
        );
    }
}

#[test]
fn every_branch_is_read_without_nvidia_smi() {
    for release in releases()
        .into_iter()
        .filter(|release| release.as_str() >= "545")
    {
        let json = on_fake(&release, "NVML=none", "");
        let card = json!({
            "source": "driver",
            "driver_version": release,
            "name": "NVIDIA H100 80GB HBM3",
            "vram_total": 81559 * MIB,
            "vram_used": 31000 * MIB,
            "vram_free": 50000 * MIB,
            "busy_percent": 87,
            "memory_busy_percent": 43,
            "temperatures": [["gpu", 61], ["mem", 72]],
            "power_watts": 412.34,
            "power_cap_watts": 650,
            "sclk_mhz": 1755,
            "mclk_mhz": 2619,
            "throttle": ["power"],
            "memory_errors": {"correctable": 17, "uncorrectable": 0},
            "remapped_rows": {"correctable": 3, "uncorrectable": 2, "pending": true},
        });
        assert_has(&json["devices"], json!([card, card]));
        assert_has(
            named(&json, "trainer"),
            json!({"in_vram": 20200 * MIB, "gpu_percent": 64}),
        );
        assert!(
            !codes(&json).iter().any(|code| code.contains("nvidia")),
            "{release}"
        );
    }
}

#[test]
fn under_auto_the_driver_completes_nvidia_smi() {
    let json = on_fake("550", "", "");
    assert_has(
        &json["devices"][0],
        json!({"source": "nvidia-smi", "power_cap_watts": 650}),
    );
    assert_has(
        named(&json, "trainer"),
        json!({"gpu_percent": 64, "parts": [{"source": "nvidia-smi"}]}),
    );
    assert_has(
        named(&json, "Xorg"),
        json!({"in_vram": 7200 * MIB, "parts": [{"source": "driver"}]}),
    );
    assert_eq!(
        items(&json["processes"]).len(),
        3,
        "neither gpuwho nor its nvidia-smi"
    );
}

#[test]
fn a_bad_card_costs_only_itself() {
    for (setting, health) in [
        ("RM_LOST=1", "failed"),
        ("RM_DEAD=1", "failed"),
        ("RM_HANG=1", "failed"),
        ("RM_DENY=1", "unknown"),
    ] {
        for branch in ["535", "550"] {
            for source in ["auto", "driver", "smi"] {
                // nvidia-smi hangs as a whole.
                if source == "smi" && setting == "RM_HANG=1" {
                    continue;
                }
                let settings = format!("RM_GPUS=3 {setting}");
                let json = on_fake(branch, &settings, &format!("--nvidia {source}"));
                println!("{setting} {branch} {source}: {:?}", codes(&json));
                let good = json!({"vram_used": 31000 * MIB});
                assert_has(
                    &json["devices"],
                    json!([good, {"health": health, "vram_used": null}, good]),
                );
                let check = format!("fakerm $G check --expect-gpus 3 --nvidia {source}");
                let verdict = sandbox(branch, &settings, &check).ran().out;
                assert_eq!(
                    verdict.contains("Found 2 of 3"),
                    health == "failed",
                    "{verdict}"
                );
            }
        }
    }
}

#[test]
fn a_card_that_needs_a_reset_is_not_offered() {
    let script = "fakerm $G gpus --min-free 1G -o index --no-header";
    assert_eq!(
        sandbox("580", "RM_RECOVERY=1", script)
            .ran()
            .ok()
            .out
            .trim(),
        "1"
    );
}

#[test]
fn nothing_is_started_woken_or_sent_unasked() {
    let sent = requests("RM_STOPPED=1", "fakerm $G");
    assert_contains(&sent, "open /dev/nvidia0");
    assert_lacks(&sent, "starts it");
    assert_lacks(&sent, "not in the open headers");
    assert_contains(
        sandbox("580", "RM_STOPPED=1", "fakerm $G").ran().ok().out,
        "not started",
    );

    assert_eq!(requests("", "fakerm $G --no-probe"), "");
    let asleep = "echo suspended > /sys/bus/pci/devices/0000:2a:00.0/power/runtime_status";
    assert_eq!(requests("", &format!("{asleep}; fakerm $G")), "");
    let planted = "rm /dev/nvidia1; mknod /dev/nvidia1 c 195 0; fakerm $G";
    assert_eq!(
        requests("", planted).matches("open /dev/nvidia0").count(),
        1
    );
}

#[test]
fn everything_is_closed_between_readings() {
    // The sandbox has a PID namespace of its own, so the newest gpuwho is this one's worker.
    let script = "fakerm $G -r 100 --json | (read -r line; worker=$(pgrep -nx gpuwho); \
                  ls -l /proc/$worker/fd; cat /proc/$worker/maps; kill -KILL $worker)";
    let open = sandbox("580", "", script).ran().out;
    assert_contains(&open, "pipe:");
    assert_lacks(&open, "memfd:nvidia");
}

#[test]
fn sensors_that_are_refused_or_never_filled_are_a_remark() {
    for (branch, setting) in [
        ("580", "RM_NO_RUSD=1"),
        ("580", "RM_UNPOLLED=1"),
        ("535", ""),
    ] {
        let json = on_fake(branch, setting, "--nvidia driver");
        assert_has(
            &json["devices"][0],
            json!({"vram_used": 31000 * MIB, "temperatures": [], "busy_percent": 72}),
        );
        assert_eq!(finding(&json, "nvidia-driver")["severity"], "info");
    }
}

#[test]
fn a_launch_judges_and_holds_mig_instances_one_by_one() {
    let launch = "$G gpus --gpu 0 --nvidia driver --min-free";
    let script = format!(
        "fakerm sh -c \"{launch} 1G -- sh -c 'printenv CUDA_VISIBLE_DEVICES; exec sleep 3' & sleep 1; \
         {launch} 1G -- printenv CUDA_VISIBLE_DEVICES; {launch} 30G -- true\""
    );
    let ran = sandbox("580", "RM_MIG=1", &script).ran();
    let uuids = [1, 2].map(|id| format!("MIG-0000000{id}-0000-0000-0000-000000000000\n"));
    assert_eq!(ran.out, uuids.concat(), "{ran:?}");
    assert_contains(ran.err, "GPU 0, instance 2: it has too little free memory");
}

#[test]
fn mig_instances_have_their_memory_uuids_and_processes() {
    for branch in ["535", "550", "595"] {
        let json = on_fake(branch, "RM_MIG=1", "--nvidia driver");
        let instance = |id| {
            let uuid = format!("MIG-0000000{id}-0000-0000-0000-000000000000");
            json!({"id": id, "uuid": uuid, "memory_used": 15500 * MIB})
        };
        assert_has(
            &json["devices"][0],
            json!({"mig": true, "busy_percent": null, "mig_instances": [instance(1), instance(2)]}),
        );
        assert_has(
            named(&json, "trainer"),
            json!({"in_vram": 20200 * MIB, "parts": [{"mig_instance": 1}]}),
        );
        assert_has(
            named(&json, "blender"),
            json!({"parts": [{"mig_instance": 2}]}),
        );
    }
}

#[test]
fn a_pod_that_was_given_a_mig_device_has_its_card() {
    let checkpoint = json!({"Data": {"PodDeviceEntries": [
        {"PodUID": "u1", "DeviceIDs": ["MIG-00000002-0000-0000-0000-000000000000"]}
    ]}});
    // The sandbox has mounts of its own.
    let script = format!(
        "set -e; mount -t tmpfs none /var/lib; plugins=/var/lib/kubelet/device-plugins; \
         mkdir -p $plugins /sys/fs/cgroup/kubepods/podu1; \
         echo '{checkpoint}' > $plugins/kubelet_internal_checkpoint; \
         fakerm $G --nvidia driver --json"
    );
    let json = sandbox("580", "RM_MIG=1", &script).ran().json();
    assert_has(
        &json["devices"],
        json!([{"allocated_to": [{"claimed": false}]}, {"allocated_to": []}]),
    );
}

#[test]
fn a_capture_replays_either_source() {
    for source in ["auto", "driver", "smi"] {
        let settings = "RM_GPUS=3 RM_MIG=1 RM_DEAD=2";
        let script = format!(
            "cd /run; mkdir copy; fakerm $G capture -o c.tar >&2; tar -xf c.tar -C copy; \
             $G --root copy --json --nvidia {source}"
        );
        let replayed = sandbox("550", settings, &script).ran().json();
        let live = on_fake("550", settings, &format!("--nvidia {source}"));
        assert_eq!(replayed["devices"], live["devices"], "{source}");
        assert_eq!(
            named(&replayed, "trainer")["parts"],
            named(&live, "trainer")["parts"]
        );
    }
}

#[test]
fn each_scene_of_the_stand_in_library_has_its_status() {
    for branch in ["470", "535", "550"] {
        for (scene, status, code) in [
            ("", "ok", ""),
            ("capped", "ok", ""),
            ("unified", "ok", ""),
            ("hot", "warning", "throttled"),
            ("sick", "critical", "row-remap"),
            ("reset", "critical", "needs-recovery"),
            ("lost", "critical", "gpu-failed"),
        ] {
            let settings = format!("NVML=standin NVML_SCENE={scene}");
            let json = sandbox(branch, &settings, "$G doctor --expect-gpus 2 --json")
                .ran()
                .json();
            println!("{branch} {scene}: {:?}", codes(&json));
            assert_eq!(json["status"], status);
            assert!(code.is_empty() || codes(&json).contains(&format!("{status} {code}")));
            if scene == "capped" {
                assert!(codes(&json).contains(&"info throttled".into()));
            }
        }
    }
}

/// `$SMI_FILTER` changes what the genuine nvidia-smi prints, and each run adds a line to
/// `/run/runs`.
const WRAPPED_SMI: &str = "mkdir /run/wrapped; \
    printf '#!/bin/sh\\necho >>/run/runs; %s \"$@\" | sed \"%s\"' $(command -v nvidia-smi) \"$SMI_FILTER\" >/run/wrapped/nvidia-smi; \
    chmod 755 /run/wrapped/nvidia-smi; export PATH=/run/wrapped:$PATH";

/// The eighth reading of a live view, and how often nvidia-smi ran.
fn after_seven_seconds(branch: &str, settings: &str) -> (Value, u32) {
    let script =
        format!("{WRAPPED_SMI}; fakerm $G -r 1 --json | sed -n '8{{p;q}}'; wc -l </run/runs");
    let out = sandbox(branch, settings, &script).ran().ok().out;
    let (json, runs) = out.trim().split_once('\n').unwrap();
    (json.parse().unwrap(), runs.parse().unwrap())
}

#[test]
fn once_the_two_sources_agree_nvidia_smi_is_spared() {
    let (json, runs) = after_seven_seconds("550", "");
    assert!(runs <= 4, "{runs}");
    assert_has(
        &json["devices"][0],
        json!({"source": "driver", "busy_percent": 87}),
    );
    assert_has(named(&json, "trainer"), json!({"in_vram": 20200 * MIB}));
    assert_lacks(codes(&json).join(" "), "nvidia");
    // This branch's driver has no sensors.
    let (_, runs) = after_seven_seconds("535", "NVML=standin");
    assert!(runs >= 14, "{runs}");
}

#[test]
fn a_figure_on_which_they_disagree_comes_from_nvidia_smi_with_a_remark() {
    let (json, runs) = after_seven_seconds("550", "SMI_FILTER=s/\\b87\\b/12/");
    assert!(runs >= 14, "{runs}");
    assert_has(
        &json["devices"][0],
        json!({"source": "driver", "busy_percent": 12}),
    );
    let remark = finding(&json, "nvidia-disagreement");
    assert_contains(
        &remark["evidence"],
        "busy_percent: nvidia-smi 12, driver 87",
    );
    assert_contains(&remark["next_step"], "capture");
}

#[test]
fn the_recorder_keeps_open_only_the_card_that_a_job_holds() {
    let script = "fakerm $G record -o /run/run & sleep 3; worker=$(pgrep -nx gpuwho); \
                  for look in 1 2 3; do sleep 0.3; grep -c memfd:nvidia /proc/$worker/maps; done | sort | head -1; \
                  kill $worker; $G report /run/run --json";
    let out = sandbox("580", "NVML=none RM_GPUS=3", script).ran().out;
    let (pages, summary) = out.split_once('\n').unwrap();
    assert_eq!(pages, "1");
    assert_contains(summary, "gpu-power");
}

#[test]
fn the_nodes_of_the_gpu_operators_driver_container_are_found() {
    let script = "mkdir -p /run/nvidia/driver/dev; mv /dev/nvidia* /run/nvidia/driver/dev; \
                  fakerm $G --json; fakerm $G doctor >&2";
    let ran = sandbox("580", "NVML=none", script).ran();
    assert_has(
        &ran.json()["devices"][0],
        json!({"source": "driver", "busy_percent": 87}),
    );
    assert_lacks(ran.err, "node-missing");
}
