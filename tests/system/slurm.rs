//! gpuwho beside a real Slurm, whose four GPUs are the cards of a fake root.

use crate::shared;
use crate::support::*;
use std::os::unix::fs::PermissionsExt;

/// Slurm gives its jobs no cgroups here, so `task` moves itself into one that is named as Slurm's.
/// `gpuwho` on the path reads the fake root.
const PRELUDE: &str = r#"set -eu
cd "$ROOT"
mkdir cgroups && mount -t cgroup2 none cgroups
own=$ROOT/cgroups/$(basename "$ROOT" | tr -d .)
finish() { scancel --me; echo 1 >"$own/cgroup.kill"; sleep 1; find "$own" -depth -type d -delete; }
mkdir "$own" && trap finish EXIT
cat >bin/task <<END
#!/bin/sh
step=$own/slurmstepd.scope/job_\$SLURM_JOB_ID/step_\${SLURM_STEP_ID:-batch}/user/task_\$SLURM_PROCID
mkdir -p \$step && echo \$\$ >\$step/cgroup.procs && touch $ROOT/started.\$SLURM_PROCID && exec "\$@"
END
chmod +x bin/task
PATH=$ROOT/bin:$PATH
await() { for _ in $(seq 200); do "$@" && return; sleep 0.2; done; echo "never: $*"; cat /run/slurm/*.log; exit 1; }
state_is() { sinfo -h -o %T | grep -q "^$1"; }
"#;

fn node() -> Machine {
    let machine = Machine::new();
    for index in 0..4 {
        let card = machine.amdgpu(&nodes::address(index), 10);
        card.files(&format!(
            "gpu_busy_percent=0; unique_id=a00000000000000{index}"
        ));
    }
    machine.write("var/spool/slurmd/x", "");
    machine.process(50, "slurmd");
    let root = machine.root().display().to_string();
    let check = repository().join("src/packaging/slurm-check");
    for (name, line) in [
        (
            "gpuwho",
            format!("exec {BINARY} --root {root} --no-probe \"$@\""),
        ),
        (
            "check",
            format!(
                "PATH={root}/bin SLURM_CONF=/run/slurm/slurm.conf exec {}",
                check.display()
            ),
        ),
    ] {
        machine.write(&format!("bin/{name}"), format!("#!/bin/sh\n{line}\n"));
        std::fs::set_permissions(
            machine.path(&format!("bin/{name}")),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    machine
}

fn beside_slurm(machine: &Machine, script: &str) -> String {
    // By default each job is given all of the node's memory, and so runs alone.
    let tool = std::fs::read_to_string(shared("tools/slurm.sh")).unwrap();
    machine.write(
        "slurm.sh",
        tool.replace("GresTypes=", "SelectTypeParameters=CR_Core\nGresTypes="),
    );
    let mut command = bare("timeout");
    command
        .args(["-s", "KILL", "200", "bash"])
        .arg(machine.path("slurm.sh"))
        .args(["bash", "-c", &format!("{PRELUDE}{script}")]);
    command
        .env("ROOT", machine.root())
        .env("EPILOG", machine.path("bin/check"))
        .ran()
        .ok()
        .out
}

#[test]
fn every_tasks_card_is_its_jobs_and_a_launch_inside_a_job_stays_there() {
    let machine = node();
    let script = r#"
mount -t proc proc proc
srun -n2 --gpus-per-task=1 task sleep 600 2>/dev/null &
await test -e started.0 -a -e started.1
gpuwho gpus -o allocated_to --no-header | xargs
gpuwho gpus --idle -o index --no-header | xargs
srun --gpus=1 task gpuwho gpus --idle -- printenv ROCR_VISIBLE_DEVICES
srun --gpus=1 task gpuwho gpus --idle -n 2 -- true 2>&1 | grep -c 'leaves it out'
"#;
    assert_eq!(
        beside_slurm(&machine, script),
        "job_1 job_1 - -\n2 3\nGPU-a000000000000002\n3\n"
    );
}

#[test]
fn the_epilog_drains_for_a_failed_card_or_leaked_memory_and_passes_other_jobs() {
    let machine = node();
    // The fourth job leaves this process behind.
    let card = machine.amdgpu(&nodes::address(4), 510);
    let job = nodes::SlurmJob { uid: 0, id: 4 };
    nodes::in_job(&machine, job, 900, "python3").client(&card, 1, &vram(500, 0));
    std::fs::rename(machine.path("proc/900"), machine.path("proc/.left")).unwrap();
    let script = r#"
run() { srun "$@" task true; sleep 1; await eval '[ -z "$(squeue -h)" ]'; sinfo -h -o '%T %E' | cut -c1-90; }
echo "3,2,5,-;amdgpu 0000:20:00.0: GPU reset(1) failed" >>dev/kmsg
run
run --gpus=1
echo "6,3,6,-;amdgpu 0000:20:00.0: GPU reset(2) succeeded!" >>dev/kmsg
scontrol update NodeName=n1 State=RESUME; await state_is idle
run --gpus=1
mv proc/.left proc/900
run --gpus=1
mv proc/900 proc/.left
scontrol update NodeName=n1 State=RESUME; await state_is idle
echo $((8 << 30)) >sys/bus/pci/devices/0000:10:00.0/mem_info_vram_used
run --gpus=1
"#;
    let out = beside_slurm(&machine, script);
    let lines = Vec::from_iter(out.lines());
    assert_eq!([lines[0], lines[2]], ["idle none"; 2], "{out}");
    assert_contains(
        lines[1],
        "drained gpuwho: GPU CRITICAL - GPU 1 (0000:20:00.0) needed a reset",
    );
    assert_contains(
        lines[3],
        "drained gpuwho: job 4 left PID 900 on GPU 4, with 500MiB",
    );
    assert_contains(
        lines[4],
        "drained gpuwho: GPU WARNING - GPU 0 has 8.0 GiB of VRAM in use",
    );
}

#[test]
fn the_health_check_drains_a_node_whose_card_fails_between_jobs() {
    let machine = node();
    let script = r#"
printf 'HealthCheckProgram=%s\nHealthCheckInterval=2\n' "$ROOT/bin/check" >>"$SLURM_CONF"
scontrol reconfigure; sleep 5; sinfo -h -o %T
echo "3,2,5,-;amdgpu 0000:20:00.0: GPU reset(1) failed" >>dev/kmsg
await state_is drained; sinfo -h -o %E
"#;
    assert_contains(
        beside_slurm(&machine, script),
        "idle\ngpuwho: GPU CRITICAL - GPU 1 ",
    );
}
