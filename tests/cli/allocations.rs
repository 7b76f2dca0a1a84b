//! GPUs that were given to a pod or a job, used or not.

use crate::support::*;

const CHECKPOINT: &str = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

/// The names that each GPU is allocated to, joined by commas.
fn allocated(json: &Value) -> Vec<String> {
    let names = |gpu: &Value| {
        let entries = items(&gpu["allocated_to"]).iter();
        Vec::from_iter(entries.map(|entry| entry["name"].as_str().unwrap())).join(",")
    };
    items(&json["devices"]).iter().map(names).collect()
}

fn pod_uid(number: u32) -> String {
    format!("0000000{number}-1111-2222-3333-44444444444{number}")
}

/// A pod with logs, and with no process.
fn ended_pod(machine: &Machine, number: u32, name: &str) {
    machine.write(
        &format!("var/log/pods/ml_{name}_{}/main/0.log", pod_uid(number)),
        "",
    );
}

fn live_pod(machine: &Machine, number: u32, name: &str) {
    ended_pod(machine, number, name);
    let slice = format!("kubepods-pod{}.slice", pod_uid(number).replace('-', "_"));
    let scope = format!("cri-containerd-{}.scope", scenes::container_id(number));
    machine
        .process(300 + number, "pause")
        .set("cgroup", format!("0::/kubepods.slice/{slice}/{scope}"));
}

fn entry(number: u32, ids: &[&str]) -> Value {
    json!({
        "PodUID": pod_uid(number),
        "ContainerName": "main",
        "DeviceIDs": {"0": ids},
        // This makes the file's one line longer than a reader's buffer.
        "AllocResp": "s3cret".repeat(12_000)
    })
}

fn write_checkpoint(machine: &Machine, entries: &[Value]) {
    machine.write(
        CHECKPOINT,
        json!({"Data": {"PodDeviceEntries": entries}}).to_string(),
    );
}

fn idle_cards(count: u32) -> Machine {
    let machine = Machine::new();
    for index in 0..count {
        machine
            .amdgpu(&nodes::address(index), 10)
            .set("gpu_busy_percent", 0);
    }
    machine
}

fn captured_text(machine: &Machine) -> String {
    replay::assert_replays(machine, "tar", &|_| {});
    String::from_utf8_lossy(&std::fs::read(machine.path("capture.tar")).unwrap()).into()
}

#[test]
fn a_job_claims_the_cards_that_it_uses_and_those_that_it_does_not() {
    let (machine, smi) = nodes::h100();
    let json = smi.json(&machine, "");
    assert_eq!(
        allocated(&json),
        ["", "", "", "", "job 507", "job 507", "", ""]
    );
    assert_has(
        finding(&json, "allocated-unused"),
        json!({"message": "GPU 5 is claimed by job 507 of carol, which does not use it."}),
    );
}

#[test]
fn a_job_without_an_open_gpu_is_found_only_on_a_slurm_node() {
    let machine = idle_cards(2);
    machine.card("0000:02:00.0", "1a03:2000", "ast");
    nodes::in_job(&machine, nodes::BOB, 200, "sleep").set(
        "environ",
        format!(
            "KEY=s3cret\0MODULES={}\0SLURM_JOB_GPUS=1,9\0",
            "x".repeat(200_000)
        ),
    );
    machine
        .process(201, "outsider")
        .set("environ", "SLURM_JOB_GPUS=0\0");
    assert_eq!(allocated(&machine.json()), ["", "", ""]);

    machine.write("var/spool/slurmd/cred_state", "");
    let json = machine.json();
    assert_eq!(allocated(&json), ["", "job 488", ""]);
    assert_has(
        &json["devices"][1]["allocated_to"],
        json!([{"claimed": true, "user": "1002"}]),
    );
    assert_lacks(captured_text(&machine), "s3cret");
}

#[test]
fn only_live_pods_keep_their_cards_and_a_capture_names_no_others() {
    let machine = idle_cards(3);
    live_pod(&machine, 0, "waiting");
    ended_pod(&machine, 1, "finished");
    ended_pod(&machine, 2, "hidden");
    machine.write(
        &format!(
            "sys/fs/cgroup/kubepods/burstable/pod{}/cgroup.procs",
            pod_uid(2)
        ),
        "",
    );
    live_pod(&machine, 3, "networker");
    let addresses = [
        "0000:10:00.0",
        "0000:20:00.0",
        "0000:30:00.0",
        "0000:99:00.1",
    ];
    let entries = (0..)
        .zip(addresses)
        .map(|(number, address)| entry(number, &[address]));
    write_checkpoint(&machine, &Vec::from_iter(entries));

    let json = machine.json();
    assert_eq!(allocated(&json), ["pod ml/waiting", "", "pod ml/hidden"]);
    assert_has(
        &json["devices"][0]["allocated_to"],
        json!([{"claimed": false, "container": "main"}]),
    );
    assert_eq!(codes(&json), ["info allocated-unused"; 2]);
    let capture = captured_text(&machine);
    for private in ["finished", "networker", "s3cret", &pod_uid(1), &pod_uid(3)] {
        assert_lacks(&capture, private);
    }
}

#[test]
fn shares_and_dra_claims_name_their_card() {
    let machine = Machine::new();
    machine.nvidia("0000:10:00.0", 1);
    machine.nvidia("0000:20:00.0", 0);
    for (number, name) in (0..).zip(["a", "b", "c"]) {
        live_pod(&machine, number, name);
    }
    let share = |number| format!("GPU-11aa0000-1111-2222-3333-444444444444::{number}");
    write_checkpoint(
        &machine,
        &[entry(0, &[&share(0), &share(1)]), entry(1, &[&share(2)])],
    );
    let claims = json!({"ClaimInfoStateList": [{
        "PodUIDs": {pod_uid(2): {}},
        "DriverState": {"gpu.nvidia.com": {"Devices": [{"DeviceName": "gpu-0"}]}}
    }]});
    let state = json!({"Data": claims.to_string()});
    machine.write("var/lib/kubelet/dra_manager_state", state.to_string());
    assert_eq!(
        allocated(&machine.json()),
        ["pod ml/a,pod ml/b", "pod ml/c"]
    );
}

#[test]
fn a_garbled_checkpoint_is_reported() {
    let machine = idle_cards(1);
    machine.write(CHECKPOINT, "{\"Data\":");
    assert_contains(&machine.json()["findings"], "kubelet_internal_checkpoint");
}

#[test]
fn no_card_is_idle_while_its_allocation_is_unknown() {
    let machine = idle_cards(2);
    live_pod(&machine, 0, "a");
    write_checkpoint(&machine, &[entry(0, &["0000:10:00.0"])]);
    let idle = "gpus --idle -o index --no-header";
    assert_eq!(machine.text(idle), "1\n");

    machine.write(CHECKPOINT, "{\"Data\":");
    let ran = machine.run(idle);
    assert_eq!((ran.status, ran.out.as_str()), (1, ""));
    assert_contains(ran.err, "given to a job or pod");
    // This asks for room alone.
    assert_eq!(machine.run("gpus --min-free 1G").status, 0);
}

#[test]
fn a_partition_names_its_card() {
    let machine = idle_cards(2);
    machine.card("amdgpu_xcp_7", "", "none");
    for (partition, render_minor) in [(0, 129), (1, 130)] {
        let properties = format!(
            "location_id {}\ndrm_render_minor {render_minor}",
            0x2000 + partition
        );
        machine
            .at(format!("sys/class/kfd/kfd/topology/nodes/{partition}"))
            .set("gpu_id", 50 + partition)
            .set("properties", properties);
    }
    live_pod(&machine, 0, "a");
    write_checkpoint(&machine, &[entry(0, &["amdgpu_xcp_7"])]);
    assert_eq!(allocated(&machine.json()), ["", "pod ml/a"]);

    // Slurm counts each partition as a GPU.
    write_checkpoint(&machine, &[]);
    machine.write("var/spool/slurmd/cred_state", "");
    nodes::in_job(&machine, nodes::BOB, 200, "sleep").set("environ", "SLURM_JOB_GPUS=2\0");
    assert_eq!(allocated(&machine.json()), ["", "job 488"]);
}

#[test]
fn a_live_view_follows_pods_and_jobs_that_come_and_go() {
    let machine = idle_cards(2);
    let mut run = machine.command("-r 0.2 --json").background();
    assert_eq!(allocated(&run.document()), ["", ""]);

    live_pod(&machine, 0, "a");
    write_checkpoint(&machine, &[entry(0, &["0000:10:00.0"])]);
    machine.write("var/spool/slurmd/cred_state", "");
    for pid in [200, 201] {
        nodes::in_job(&machine, nodes::BOB, pid, "sleep").set("environ", "SLURM_STEP_GPUS=1\0");
    }
    run.document_where(|json| allocated(json) == ["pod ml/a", "job 488"]);

    let end = |pid| std::fs::remove_dir_all(machine.path(&format!("proc/{pid}"))).unwrap();
    end(200);
    end(300);
    let json = run.document_where(|json| allocated(json)[0].is_empty());
    assert_eq!(allocated(&json), ["", "job 488"]);
    end(201);
    run.document_where(|json| allocated(json) == ["", ""]);
}
