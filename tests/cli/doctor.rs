//! `gpuwho doctor` on the machine itself.

use crate::support::*;

fn healthy() -> Machine {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 10);
    machine.write("dev/kmsg", "6,1,5,-;Linux version 6.12\n");
    machine
}

#[track_caller]
fn diagnosis(machine: &Machine, arguments: &str, status: i32) -> Value {
    let ran = machine.run(&format!("doctor --json {arguments}"));
    assert_eq!(ran.status, status, "{ran:?}");
    for finding in items(&ran.json()["findings"])
        .iter()
        .filter(|finding| finding["severity"] != "ok")
    {
        assert!(
            !items(&finding["evidence"]).is_empty() && finding["next_step"].is_string(),
            "{finding}"
        );
    }
    ran.json()
}

#[test]
fn a_healthy_box_gets_a_short_all_clear() {
    let text = healthy().text("doctor");
    assert_eq!(
        text,
        "GPU 0  Radeon Test at 0000:03:00.0, amdgpu: ok\n\n\
         ✓ All clear: no problem found in the readings, bus and device nodes of 1 GPU,\n  \
         and 1 line of kernel log.\n"
    );
}

#[test]
fn every_trouble_of_a_sick_box_is_found() {
    let json = diagnosis(&scenes::sick(), "", 2);
    let expected = "critical pcie-errors,critical off-bus,critical no-driver,warning unreadable,\
                    warning hot,warning vram-unattributed,warning node-missing,\
                    warning holder-stopped,warning holder-blocked,info gpu-hang,info held-open";
    assert_eq!(codes(&json).join(","), expected);
    assert_has(
        finding(&json, "gpu-hang"),
        json!({"gpu": "0000:03:00.0", "pid": 700}),
    );
    assert_has(
        finding(&json, "vram-unattributed"),
        json!({"gpu": "0000:04:00.0"}),
    );
    let held = finding(&json, "held-open");
    assert_contains(
        &held["message"],
        "python3 train (PID 700), viewer (PID 710), module vendor_tool",
    );
    assert_contains(&held["evidence"], "by mapping only: PID 710");
    assert_eq!(
        codes(&diagnosis(
            &scenes::sick(),
            "--gpu 06:00.0 --ignore unreadable",
            2
        ))[0],
        "critical no-driver"
    );
}

#[test]
fn a_missing_driver_is_explained() {
    let cases = [
        ("etc/x", "", "the amdgpu or radeon module is not loaded"),
        ("etc/modprobe.d/a.conf", "blacklist radeon", "is not loaded"),
        (
            "etc/modprobe.d/a.conf.bak",
            "blacklist amdgpu",
            "is not loaded",
        ),
        (
            "proc/cmdline",
            "quiet nomodeset",
            "`nomodeset` in /proc/cmdline",
        ),
        (
            "proc/cmdline",
            "modprobe.blacklist=radeon,amdgpu",
            "amdgpu is blacklisted",
        ),
        (
            "usr/lib/modprobe.d/a.conf",
            "# off\r\nblacklist  amdgpu\r\n",
            "in /usr/lib/modprobe.d/a.conf",
        ),
        (
            "sys/module/amdgpu/refcnt",
            "0",
            "amdgpu is loaded but did not take it",
        ),
        (
            "sys/devices/pci0000:00/0000:03:00.0/driver_override",
            "vfio-pci",
            "reserves it for vfio-pci",
        ),
    ];
    for (file, content, cause) in cases {
        let machine = Machine::new();
        machine.pci("0000:03:00.0", "1002:744c");
        machine.write(file, content);
        let json = diagnosis(&machine, "", 2);
        assert_eq!(codes(&json), ["critical no-driver"]);
        assert_contains(&finding(&json, "no-driver")["message"], cause);
        assert_contains(machine.run("").err, "gpuwho doctor");
    }
}

#[test]
fn passthrough_and_console_adapters_are_no_fault() {
    let machine = healthy();
    machine.pci("0000:01:00.0", "1a03:2000");
    machine
        .pci("0000:09:00.0", "10de:2330")
        .link("driver", "../vfio-pci");
    assert_eq!(codes(&diagnosis(&machine, "", 0)), ["info passed-through"]);
}

#[test]
fn an_empty_machine_says_what_it_lacks() {
    assert_eq!(
        codes(&diagnosis(&Machine::empty(), "", 2)),
        ["critical no-sys", "warning no-proc", "info log-unread"]
    );
    assert_contains(
        &finding(&diagnosis(&Machine::new(), "", 2), "no-gpu")["message"],
        "none on the PCI bus",
    );
}

#[test]
fn seven_of_eight_is_never_an_all_clear() {
    let spoilers: [fn(&Machine); 5] = [
        |_| {},
        |machine| {
            machine
                .pci("0000:80:00.0", "1002:73bf")
                .link("driver", "../vfio-pci");
        },
        |machine| {
            machine.card("0000:00:02.0", "8086:7d55", "i915");
        },
        |machine| {
            machine
                .amdgpu("0000:10:00.1", 0)
                .link("physfn", "../0000:10:00.0");
        },
        |machine| {
            machine
                .card("0000:00:0b.0", "8086:7d1d", "intel_vpu")
                .set("class", "0x120000");
        },
    ];
    for spoil in spoilers {
        let machine = Machine::new();
        machine.card("0000:02:00.0", "1a03:2000", "ast");
        for bus in 1..=7 {
            machine.amdgpu(&format!("0000:{bus}0:00.0"), 0);
        }
        spoil(&machine);
        assert_contains(
            &finding(&diagnosis(&machine, "--expect-gpus 8", 2), "gpu-count")["message"],
            "7 of 8",
        );
        diagnosis(&machine, "--expect-gpus 7", 0);
        assert_eq!(machine.run("check --expect-gpus 8").status, 2);
    }
}

#[test]
fn a_narrow_link_is_a_fault_and_a_slow_one_is_not() {
    for (width, status) in [(16, 0), (4, 1)] {
        let machine = Machine::desktop();
        let slot = machine.at("sys/devices/pci0000:00/0000:00:01.1");
        slot.files("max_link_width=16; 0000:03:00.0/current_link_speed=2.5 GT/s PCIe")
            .set("0000:03:00.0/current_link_width", width);
        diagnosis(&machine, "--ignore low-memory,evicted,node-missing", status);
    }
}

#[test]
fn a_sleeping_card_is_not_asked_whether_it_answers() {
    let machine = healthy();
    machine.write("sys/devices/pci0000:00/0000:03:00.0/config", [0xff; 64]);
    machine.write(
        "sys/devices/pci0000:00/0000:03:00.0/power/runtime_status",
        "suspended\n",
    );
    diagnosis(&machine, "", 0);
}

#[test]
fn a_container_without_the_device_is_told_to_pass_it_in() {
    let machine = healthy();
    machine.link("proc/1/ns/pid", "pid:[4026532999]");
    machine.cleared("dev/dri");
    assert_contains(
        &finding(&diagnosis(&machine, "", 1), "node-missing")["next_step"],
        "--device",
    );
}

#[test]
fn nvidias_library_must_match_its_driver() {
    for (linked, status) in [("550.127.08", 0), ("570.86.15", 2)] {
        let machine = Machine::new();
        machine.nvidia("0000:01:00.0", 0);
        machine.write(
            "proc/driver/nvidia/version",
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.127.08  Tue\n\
             GCC version: 12.2.0\n",
        );
        machine
            .at("usr/lib64")
            .files("libnvidia-ml.so.550.127.08=; libnvidia-ml.so.570.86.15=");
        machine.link(
            "usr/lib64/libnvidia-ml.so.1",
            &format!("libnvidia-ml.so.{linked}"),
        );
        assert_eq!(
            codes(&diagnosis(&machine, "", status)).contains(&"critical nvidia-mismatch".into()),
            status == 2
        );
        replay::assert_replays(&machine, "tar", &|_| {});
    }
}

#[test]
fn with_nothing_to_check_it_does_not_say_all_clear() {
    let machine = Machine::new();
    machine.cleared("dev/kmsg");
    let text = machine.text("doctor --ignore no-gpu");
    assert_contains(&text, "Nothing was checked: there is no GPU");
    assert_lacks(text, "All clear");
}
