//! Crowded Slurm nodes with eight cards.

use super::smi::Smi;
use super::*;

const PASSWD: &str = "root:x:0:0::/:/bin/sh\nalice:x:1001:1::/:/bin/sh\nbob:x:1002:1::/:/bin/sh\n\
                      carol:x:1003:1::/:/bin/sh\ndave:x:1004:1::/:/bin/sh\n";

#[derive(Clone, Copy)]
pub struct SlurmJob {
    pub uid: u32,
    pub id: u32,
}

pub const ALICE: SlurmJob = SlurmJob { uid: 1001, id: 501 };
pub const BOB: SlurmJob = SlurmJob { uid: 1002, id: 488 };
pub const CAROL: SlurmJob = SlurmJob { uid: 1003, id: 507 };
pub const DAVE: SlurmJob = SlurmJob { uid: 1004, id: 350 };

pub fn address(index: u32) -> String {
    format!("0000:{}0:00.0", index + 1)
}

pub fn uuid(index: u32) -> String {
    format!("GPU-0000000{index}-0000-0000-0000-000000000000")
}

pub fn in_job<'a>(machine: &'a Machine, job: SlurmJob, pid: u32, command: &str) -> Place<'a> {
    let SlurmJob { uid, id } = job;
    let process = machine.process(pid, command);
    process
        .set("status", format!("Uid:\t{uid}\t{uid}\t{uid}\t{uid}"))
        .set(
            "cgroup",
            format!("0::/system.slice/slurmstepd.scope/job_{id}/step_0/user/task_0"),
        );
    process
}

fn open_cards(process: &Place<'_>, indexes: impl IntoIterator<Item = u32>) {
    for index in indexes {
        process.link(
            &format!("fd/{}", 10 + index),
            &format!("/dev/nvidia{index}"),
        );
    }
}

pub fn node() -> Machine {
    let machine = Machine::new();
    machine.write("etc/passwd", PASSWD);
    machine
}

/// Alice trains on GPUs 0 to 2. Bob's notebook idles on 3. Carol was given 4 and 5, and uses 4. An
/// orphan of Dave's keeps 6 full. 7 is free. Three daemons have every card open.
pub fn h100() -> (Machine, Smi) {
    let machine = node();
    let mut gpus = "pci.bus_id, uuid, name, memory.total, memory.used, memory.free, \
                    utilization.gpu, temperature.gpu, power.draw\n"
        .to_string();
    let used_and_load = [
        (70010, 100),
        (70010, 98),
        (70010, 100),
        (40010, 0),
        (30010, 65),
        (0, 0),
        (20000, 0),
        (0, 0),
    ];
    for (index, (used, load)) in (0..).zip(used_and_load) {
        machine.nvidia(&address(index), index);
        gpus += &format!(
            "0000{}, {}, NVIDIA H100, 81559, {used}, {}, {load}, {}, {}\n",
            address(index),
            uuid(index),
            81000 - used,
            32 + load / 3,
            70 + 6 * load
        );
    }
    for (pid, name) in (90..).zip(["nvidia-persistenced", "nv-hostengine", "nv-fabricmanager"]) {
        let daemon = machine.process(pid, &format!("/usr/bin/{name}"));
        open_cards(daemon.set("status", "Uid:\t0\t0\t0\t0"), 0..8);
    }

    let mut apps = "gpu_bus_id, pid, used_gpu_memory, process_name\n".to_string();
    let mut list =
        |index, pid, mib| apps += &format!("0000{}, {pid}, {mib}, python3\n", address(index));
    for rank in 0..3 {
        let pid = 5000 + 10 * rank;
        let variables = format!("HF_TOKEN=s3cret\0RANK={rank}\0");
        let trainer = in_job(&machine, ALICE, pid, "python3 pretrain.py");
        open_cards(
            trainer
                .set("comm", "pt_main_thread")
                .set("environ", &variables),
            0..3,
        );
        list(rank, pid, 70000);
        for worker in pid + 1..pid + 5 {
            let worker = in_job(&machine, ALICE, worker, "python3 pretrain.py");
            open_cards(
                worker
                    .set("comm", "pt_data_worker")
                    .stat('S', pid, 0, 600_000),
                0..3,
            );
        }
    }
    let notebook = in_job(
        &machine,
        BOB,
        6000,
        "python3 -m ipykernel_launcher -f /run/k.json",
    );
    open_cards(
        notebook.set("environ", "JPY_SESSION_NAME=/home/bob/eda.ipynb\0"),
        [3],
    );
    list(3, 6000, 40000);
    let finetune = in_job(&machine, CAROL, 7000, "python3 finetune.py");
    open_cards(
        finetune.set("environ", "SLURM_JOB_ID=507\0SLURM_JOB_GPUS=4,5\0"),
        [4],
    );
    list(4, 7000, 30000);
    open_cards(
        in_job(&machine, DAVE, 8001, "python3 old.py").set("comm", "pt_data_worker"),
        [6],
    );

    let smi = Smi::new();
    smi.set("gpu", &gpus).set("compute-apps", &apps);
    (machine, smi)
}

/// Every rank opens all eight cards, and has memory on one. Bob idles on 3. 6 and 7 are free.
pub fn mi300x() -> Machine {
    let machine = node();
    let mut cards = Vec::new();
    for index in 0..8 {
        let load = if index < 6 && index != 3 { 97 } else { 0 };
        let card = machine.amdgpu(&address(index), if index < 6 { 150_280 } else { 280 });
        card.set("product_name", "AMD Instinct MI300X")
            .set("unique_id", format!("00000000c0ffee0{index}"))
            .set("mem_info_vram_total", 192 * GIB)
            .set("gpu_busy_percent", load)
            .hwmon(&format!("power1_average={}000000", 130 + 6 * load));
        cards.push(card);
    }
    for rank in 0..6 {
        let pid = 5000 + rank;
        let process = match rank {
            3 => in_job(&machine, BOB, pid, "python3 explore.py"),
            _ => in_job(&machine, ALICE, pid, "python3 pretrain.py"),
        };
        process.link("fd/3", "/dev/kfd");
        for (index, card) in (0..).zip(&cards) {
            let mib = if index == rank { 150_000 } else { 2 };
            process.client(card, 8 * rank + index, &vram(mib, 0));
            machine.rocm(pid, 16 * (index + 1), mib, 0);
        }
    }
    machine
}
