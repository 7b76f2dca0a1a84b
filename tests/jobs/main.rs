//! The verdicts on real programs. These need root, `../shared` and what `.ci/run` installs. They
//! measure who gets the CPUs, so each has the machine to itself.

#[path = "../support/mod.rs"]
mod support;

mod hangs;
mod healthy;
mod slow;
mod stacks;
mod torch;
mod watching;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use support::smi::Smi;
use support::*;

fn alone() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn python() -> PathBuf {
    installed("python-3.12/bin/python3")
}

fn script(name: &str) -> PathBuf {
    repository().join("tests/jobs").join(name)
}

/// A job in PID and network namespaces of its own, as in a container. All of it ends with the test.
struct Job {
    process: Background,
    folder: tempfile::TempDir,
}

impl Job {
    /// `command` is for a shell, which has `$PYTHON` and `$SCENES`. Its input stays open and empty.
    fn start(command: &str) -> Job {
        let folder = tempfile::tempdir().unwrap();
        let process = bare("unshare")
            .args(["-n", "-p", "-f", "--kill-child", "--mount-proc", "sh", "-c"])
            .arg(format!("ip link set lo up; {command}"))
            .env("PYTHON", python())
            .env("SCENES", script("scenes.py"))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .current_dir(folder.path())
            .stdin(std::process::Stdio::piped())
            .background();
        Job { process, folder }
    }

    /// Starts a function of `scenes.py`, and waits until it has settled.
    fn scene(name: &str) -> Job {
        Job::start(&format!("exec $PYTHON $SCENES {name}")).settled()
    }

    /// Waits for its first line.
    fn settled(mut self) -> Job {
        self.process.line();
        std::thread::sleep(Duration::from_millis(300));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn pid(&self) -> u32 {
        self.process.pid()
    }

    fn why(&self) -> Value {
        only_job(&mut gpuwho(&format!(
            "why --no-probe --json --sample 2 --pid {}",
            self.pid()
        )))
    }

    /// The PIDs of its ranks as this machine counts them, in the order of their numbers.
    fn ranks(&self) -> Vec<u64> {
        let job = only_job(&mut gpuwho(&format!(
            "why --no-probe --json --sample 0 --pid {}",
            self.pid()
        )));
        let mut pids = Vec::from_iter(items(&job["ranks"]).iter().filter_map(Value::as_u64));
        pids.sort_by_key(|&pid| rank_of(pid));
        pids
    }
}

fn rank_of(pid: u64) -> Option<u32> {
    let variables = std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    variables
        .split('\0')
        .find_map(|entry| entry.strip_prefix("RANK=")?.parse().ok())
}

/// Also checks that the exit status is the verdict's.
#[track_caller]
fn only_job(command: &mut Command) -> Value {
    let ran = command.ran();
    let document = ran.json();
    let [job] = items(&document["jobs"]) else {
        panic!("{ran:?}")
    };
    let status = match job["verdict"].as_str().unwrap() {
        "working" | "idle" => 0,
        "slow" | "waiting" => 1,
        "stuck" => 2,
        _ => 3,
    };
    assert_eq!(ran.status, status, "{ran:?}");
    job.clone()
}

#[track_caller]
fn assert_verdict(job: &Value, want: Value) {
    for (key, value) in want.as_object().unwrap() {
        assert_eq!(&job[key], value, "{key} of {job:#}");
    }
}

/// A cgroup of either version, which is removed when the test ends.
struct Cgroup(PathBuf);

impl Cgroup {
    /// Each limit is a file and its content.
    fn limited(controller: &str, in_v1: [&str; 2], in_v2: [&str; 2]) -> Cgroup {
        let top = Path::new("/sys/fs/cgroup");
        let (parent, [file, value]) = match top.join(controller) {
            own if own.exists() => (own, in_v1),
            _ => (top.into(), in_v2),
        };
        let group = Cgroup(parent.join(format!("gpuwho-test-{}", std::process::id())));
        std::fs::create_dir(&group.0).unwrap();
        std::fs::write(group.0.join(file), value).unwrap();
        group
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_until("the cgroup to empty", || {
            std::fs::remove_dir(&self.0).is_ok()
        });
    }
}

/// What a fake card reads: percent, percent and watts of 700.
#[derive(Clone, Copy)]
struct Sensors {
    load: u32,
    memory_load: u32,
    watts: u32,
}

const ONLY_WAITS: Sensors = Sensors {
    load: 100,
    memory_load: 0,
    watts: 118,
};
const WORKS: Sensors = Sensors {
    load: 100,
    memory_load: 45,
    watts: 610,
};
const LACKS_WORK: Sensors = Sensors {
    load: 35,
    memory_load: 10,
    watts: 250,
};

/// Fake NVIDIA cards under the real `/proc`.
struct Cards {
    machine: Machine,
    smi: Smi,
}

impl Cards {
    /// One card for each process.
    fn of(pids: &[u64], sensors: Sensors) -> Cards {
        let cards = Cards {
            machine: Machine::new(),
            smi: Smi::new(),
        };
        for index in 0..pids.len() as u32 {
            // The real `/proc` will hide the files of the driver there.
            cards
                .machine
                .card(&nodes::address(index), "10de:2330", "nvidia");
        }
        cards.set(pids, sensors);
        cards
    }

    fn set(
        &self,
        pids: &[u64],
        Sensors {
            load,
            memory_load,
            watts,
        }: Sensors,
    ) {
        let mut gpus = "pci.bus_id, uuid, memory.total, memory.used, memory.free, utilization.gpu, utilization.memory, power.draw, power.limit, enforced.power.limit\n".to_string();
        let mut apps = "gpu_bus_id, pid, used_gpu_memory, process_name\n".to_string();
        for (index, pid) in (0..).zip(pids) {
            let (address, uuid) = (nodes::address(index), nodes::uuid(index));
            gpus += &format!(
                "0000{address}, {uuid}, 81559, 60010, 21000, {load}, {memory_load}, {watts}, 700, 700\n"
            );
            apps += &format!("0000{address}, {pid}, 60000, python3\n");
        }
        self.smi.set("gpu", &gpus).set("compute-apps", &apps);
    }

    /// `arguments` begin with the command, and are for a shell.
    fn command(&self, arguments: &str) -> Command {
        let (command, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        let mut shell = bare("unshare");
        shell
            .args(["-m", "-n", "sh", "-ec"])
            .arg(format!("ip link set lo up; mount --rbind /proc $ROOT/proc; PATH=$SMI:$PATH exec $0 {command} --root $ROOT --probe {rest}"))
            .arg(BINARY)
            .env("ROOT", self.machine.root())
            .env("SMI", self.smi.folder());
        shell
    }

    fn why(&self) -> Value {
        only_job(&mut self.command("why --json --sample 2"))
    }
}

/// `../shared/tools/ranks.py`, whose scene has begun, and the PIDs of its ranks.
fn four_ranks(python: &Path, scene: &str) -> (Background, Vec<u64>) {
    let mut job = bare(python)
        .arg(shared("tools/ranks.py"))
        .args([scene, "0.5"])
        .stderr(std::process::Stdio::null())
        .background();
    let pids = job
        .line()
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .collect();
    job.line();
    std::thread::sleep(Duration::from_millis(400));
    (job, pids)
}
