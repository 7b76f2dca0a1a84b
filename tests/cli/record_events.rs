//! Events as the real recorder and the live view tell them. The slow rules have unit tests.

use crate::support::pty::Terminal;
use crate::support::recording::*;
use crate::support::*;
use std::io::Write;

const CARD: &str = "0000:03:00.0";

#[test]
fn a_holder_comes_is_evicted_and_goes() {
    let machine = Machine::new();
    let card = machine.amdgpu(CARD, 4000);
    let recorder = Recorder::of(&machine, "");
    let job = machine.process(100, "python3 train.py");
    job.client(&card, 1, &vram(3072, 0));
    assert_contains(
        &recorder.wait_for_event("attach")["message"],
        "train.py (PID 100) attached to GPU 0 and took 3.0 GiB",
    );
    job.client(&card, 1, &vram(3012, 60));
    recorder.let_pass(1.0);
    assert_lacks(&summary(&recorder.path)["findings"], "eviction-growing");
    job.client(&card, 1, &vram(2560, 512));
    let eviction = recorder.wait_for_event("eviction-growing");
    assert_has(
        &eviction,
        json!({"certainty": "fact", "pid": 100, "gpu": CARD}),
    );
    assert_contains(&eviction["message"], "evicted 512 MiB");
    std::fs::rename(machine.path("proc/100"), machine.path("ended")).unwrap();
    assert_contains(
        &recorder.wait_for_event("exit")["message"],
        "gave back 2.5 GiB",
    );
}

#[test]
fn a_job_whose_child_waits_for_a_disk_starves_the_gpu() {
    let machine = Machine::new();
    let card = machine.amdgpu(CARD, 4000);
    card.set("gpu_busy_percent", 0);
    machine
        .process(100, "python3 train.py")
        .client(&card, 1, &vram(3072, 0))
        .set("task/100/children", 101);
    machine.process(101, "loader").stat('D', 100, 0, 20_000);
    let starved = Recorder::of(&machine, "").wait_for_event("starved");
    assert_has(
        &starved,
        json!({"certainty": "likely", "pid": 101, "cause": "storage", "gpu": CARD}),
    );
    assert_contains(
        &starved["message"],
        "train.py (PID 100) starves its GPU. For all of",
    );
    assert_contains(&starved["message"], "worker 101 was");
}

#[test]
fn a_fault_in_the_kernel_log_is_told_at_once_and_completed_later() {
    let machine = Machine::new();
    machine.amdgpu(CARD, 100);
    machine.write(
        "dev/kmsg",
        "3,1,1000,-;NVRM: Xid (PCI:0000:01:00): 79, before the recording\n\
 3,2,89999000000,-;NVRM: Xid (PCI:0000:02:00): 31, pid=7, name=over, MMU Fault\n",
    );
    let recorder = Recorder::of(&machine, "");
    let mut log = std::fs::File::options()
        .append(true)
        .open(machine.path("dev/kmsg"))
        .unwrap();
    writeln!(log, "6,2,5000000,-;eth0: ring 3 timeout, resetting").unwrap();
    writeln!(
        log,
        "3,3,6000000,-;amdgpu {CARD}: ring gfx timeout, signaled seq=1, emitted seq=2"
    )
    .unwrap();
    recorder.wait_for_event("gpu-hang");
    writeln!(log, "6,4,7000000,-;amdgpu {CARD}: Ring gfx reset succeeded").unwrap();
    recorder.wait_until("the outcome", |summary| {
        summary["findings"].to_string().contains("recovered")
    });
    let summary = recorder.stop();
    assert_eq!(codes(&summary), ["critical xid", "warning gpu-hang"]);
    assert_contains(
        &finding(&summary, "xid")["message"],
        "before the recording began",
    );
}

#[test]
fn the_live_view_shows_the_latest_events() {
    let machine = Machine::new();
    let card = machine.amdgpu(CARD, 4000);
    let terminal = Terminal::run(&mut machine.command("-r 0.2"), 40, 120);
    terminal.frame_with("q quits");
    machine
        .process(100, "python3 train.py")
        .client(&card, 1, &vram(3072, 0));
    terminal.frame_with("attached to GPU 0 and took 3.0 GiB");
}

#[test]
fn a_rocm_job_that_proc_hides_stays_attached_and_has_its_size() {
    let machine = Machine::desktop();
    machine.cleared("proc/48211");
    let recorder = Recorder::of(&machine, "");
    recorder.let_pass(2.5);
    let summary = recorder.stop();
    assert_lacks(&summary["findings"], "48211) attached");
    assert_has(
        &summary["processes"][0],
        json!({"pid": 48211, "peak_gpu_memory": 20919091200_u64}),
    );
}

#[test]
fn a_process_whose_stat_cannot_be_read_has_not_left_and_loses_no_cpu_time() {
    let machine = Machine::new();
    let card = machine.amdgpu(CARD, 4000);
    let job = machine.process(100, "python3 train.py");
    job.client(&card, 1, &vram(3072, 0));
    let recorder = Recorder::of(&machine, "");
    recorder.let_pass(0.5);
    job.set("stat", "garbled");
    recorder.let_pass(2.5);
    job.stat('R', 1, 200, 10_000);
    recorder.let_pass(1.5);
    let summary = recorder.stop();
    assert_lacks(&summary["findings"], "left GPU");
    assert_lacks(&summary["findings"], "attached");
    assert_has(&summary["processes"], json!([{"pid": 100, "end_at": null}]));
    let cpu_seconds = summary["processes"][0]["cpu_seconds"].as_f64().unwrap();
    assert!((cpu_seconds - 2.0).abs() < 0.02, "{cpu_seconds}");
}

#[test]
fn a_named_process_that_does_not_answer_at_first_is_waited_for() {
    let machine = Machine::new();
    let card = machine.amdgpu(CARD, 4000);
    let job = machine.process(100, "launcher");
    job.client(&card, 1, &vram(3072, 0)).set("stat", "garbled");
    machine.process(101, "loader").stat('S', 100, 0, 20_000);
    let recorder = Recorder::of(&machine, "--pid 100");
    recorder.let_pass(1.2);
    job.stat('S', 1, 0, 10_000);
    recorder.wait_until("its child", |summary| {
        summary["processes"].to_string().contains("loader")
    });
    recorder.let_pass(1.2);
    assert_lacks(&recorder.stop()["findings"], "left GPU");
}

#[test]
fn an_npus_busy_counter_is_read_once_a_second() {
    let machine = Machine::new();
    let npu = machine.card("0000:00:0b.0", "8086:7d1d", "intel_vpu");
    npu.set("class", "0x120000").set("npu_busy_time_us", 0);
    let started = Instant::now();
    let mut live = machine.command("-r 0.2 --json").background();
    // The clock is read together with the counter, and so shows each reading.
    let mut clocks = std::collections::BTreeSet::new();
    for step in 1..=15 {
        npu.set("npu_current_frequency_mhz", step);
        let document = live.document();
        clocks.extend(
            document["devices"][0]["sclk_mhz"]
                .as_f64()
                .map(|mhz| mhz as u64),
        );
    }
    let most = started.elapsed().as_secs_f64() / 0.95 + 2.0;
    assert!(
        clocks.len() >= 2 && clocks.len() as f64 <= most,
        "{clocks:?}"
    );
}
