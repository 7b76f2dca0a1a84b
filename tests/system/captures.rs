//! Real machines' sysfs trees against the readings that come with them.

use crate::shared;
use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};

/// Copies the tree. Some trees were stored with each link as a file that holds the target, and
/// those files become links again.
fn restore(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let source = entry.path();
        let copy = to.join(entry.file_name());
        if let Some(target) = link_target(&source) {
            std::os::unix::fs::symlink(target, copy).unwrap();
        } else if source.is_dir() {
            restore(&source, &copy);
        } else {
            fs::copy(source, copy).unwrap();
        }
    }
}

fn link_target(path: &Path) -> Option<PathBuf> {
    if let Ok(target) = fs::read_link(path) {
        return Some(target);
    }
    let text = fs::read_to_string(path).ok()?;
    let is_target = text.starts_with("../") && !text.contains('\n');
    is_target.then(|| text.into())
}

/// Each machine with its `expected.json`.
pub fn machines() -> Vec<(Machine, Value)> {
    let mut machines = Vec::new();
    for entry in fs::read_dir(shared("data/captures")).unwrap() {
        let folder = entry.unwrap().path();
        if folder.join("root").is_dir() {
            let machine = Machine::empty();
            restore(&folder.join("root"), machine.root());
            let expected = fs::read(folder.join("expected.json")).unwrap();
            machines.push((machine, serde_json::from_slice(&expected).unwrap()));
        }
    }
    assert!(machines.len() >= 28);
    machines
}

fn first_of(object: &Value, keys: &[&str]) -> Value {
    keys.iter()
        .map(|key| object[key].clone())
        .find(|value| !value.is_null())
        .unwrap_or_default()
}

fn expected_device(gpu: &Value) -> Value {
    let power_cap = first_of(&gpu["power_w"], &["power1_cap", "power1_max", "power2_max"]);
    let mut want = json!({
        "sclk_mhz": first_of(&gpu["clocks_mhz"], &["sclk", "freq1", "gt_act", "tile0_gt0_act"]),
        "mclk_mhz": gpu["clocks_mhz"]["mclk"],
        "fan_rpm": gpu["fans_rpm"]["fan1"],
        "power_watts": first_of(&gpu["power_w"], &["power1_average", "power1_input"]),
        "power_cap_watts": Some(power_cap).filter(|cap| *cap != 0.0),
    });
    for key in [
        "address",
        "driver",
        "runtime_status",
        "vram_total",
        "vram_used",
        "gtt_total",
        "gtt_used",
        "busy_percent",
    ] {
        want[key] = gpu[key].clone();
    }
    if gpu["apu"].is_boolean() {
        want["integrated"] = gpu["apu"].clone();
    }
    let limit = |value: &Value| value.as_f64().filter(|limit| (1.0..200.0).contains(limit));
    let expected_sensor = |sensor: &Value| {
        json!({
            "channel": sensor["channel"],
            "celsius": sensor["celsius"],
            "crit": limit(&sensor["crit"]),
            "emergency": limit(&sensor["emergency"])
        })
    };
    want["temperature_sensors"] = gpu["temps"]
        .as_array()
        .into_iter()
        .flatten()
        .map(expected_sensor)
        .collect();
    want
}

#[test]
fn every_capture_gives_its_expected_reading() {
    for (machine, expected) in machines() {
        println!("{}", expected["name"]);
        let ran = machine.run("--json");
        let status = if expected["name"] == "vm-cirrus" {
            3
        } else {
            0
        };
        assert_eq!(ran.status, status);
        let json = ran.json();
        let gpus = items(&expected["gpus"]);
        assert_eq!(items(&json["devices"]).len(), gpus.len());
        for gpu in gpus {
            let device = items(&json["devices"])
                .iter()
                .find(|device| device["address"] == gpu["address"])
                .unwrap();
            assert_has(device, expected_device(gpu));
            assert_lacks(&device["name"], "device ");
            if let Some(count) = gpu["kfd_partitions"].as_u64() {
                let sizes = items(&device["partitions"])
                    .iter()
                    .map(|partition| partition["memory_total"].as_u64());
                assert_eq!(sizes.len() as u64, count);
                assert_eq!(
                    json!(sizes.sum::<Option<u64>>()),
                    gpu["kfd_mem_bank_bytes_sum"].clone()
                );
            }
        }
        let alarms = codes(&json).into_iter().filter(|code| {
            !code.starts_with("info") && !code.ends_with("no-proc") && !code.ends_with("no-gpu")
        });
        assert_eq!(Vec::from_iter(alarms), [""; 0], "{:#}", json["findings"]);
    }
}

#[test]
fn the_json_agrees_with_the_reference_monitor() {
    let ran = bare("python3")
        .arg(shared("tools/compare-reference"))
        .args([BINARY, "0", "200"])
        .ran()
        .ok();
    assert_contains(ran.out, "200 passed, 0 failed");
}

#[test]
fn real_logs_on_real_machines_get_one_verdict_in_every_view() {
    let machines = machines();
    let with_gpu = machines
        .iter()
        .filter(|(machine, _)| machine.run("--json").status == 0);
    for (row, (machine, _)) in crate::index("kmsg-whole").iter().zip(with_gpu.cycle()) {
        machine.write("dev/kmsg", "6,1,5,-;Linux version 6.12\n");
        let warnings = || {
            let mut codes = codes(&machine.json());
            codes.retain(|code| !code.starts_with("info"));
            codes
        };
        let without_log = warnings();
        machine.write("dev/kmsg", &row["text"]);
        views::agreed_healths(&|arguments| machine.command(arguments), &row["file"]);
        if row["label"] == "healthy" {
            assert_eq!(warnings(), without_log, "{}", row["file"]);
        }
        let given = Machine::new()
            .command("doctor --log -")
            .fed(row["text"].as_bytes());
        if given.status == 2 {
            assert_eq!(machine.run("check").status, 2, "{}", row["file"]);
            assert_ne!(warnings(), without_log, "{}", row["file"]);
        }
    }
}
