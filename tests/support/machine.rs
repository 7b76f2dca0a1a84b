//! Builds a fake root, laid out as the kernel lays out `/proc` and `/sys`.

use super::{GIB, MIB, Ran, Runs, Value, bare, gpuwho, repository};
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const FIRST_RENDER_MINOR: u32 = 128;
/// The kernel cuts a process's `comm` to this many bytes.
const LONGEST_COMM: usize = 15;

struct NodeClass {
    name: &'static str,
    dev_folder: &'static str,
    major: u32,
}

const DRM: NodeClass = NodeClass {
    name: "drm",
    dev_folder: "dri",
    major: 226,
};
const ACCEL: NodeClass = NodeClass {
    name: "accel",
    dev_folder: "accel",
    major: 261,
};

pub struct Machine {
    folder: tempfile::TempDir,
    next_node: Cell<u32>,
}

/// A folder of a machine.
#[derive(Clone)]
pub struct Place<'a> {
    pub machine: &'a Machine,
    pub path: String,
}

pub struct Card<'a> {
    pub place: Place<'a>,
    pub address: String,
    pub node: String,
}

impl<'a> std::ops::Deref for Card<'a> {
    type Target = Place<'a>;

    fn deref(&self) -> &Place<'a> {
        &self.place
    }
}

impl Card<'_> {
    /// Removes its DRM nodes from sysfs, as when its driver lets go of it.
    pub fn unbind(&self) {
        for node in fs::read_dir(self.machine.path(&self.file("drm"))).unwrap() {
            let name = node.unwrap().file_name();
            self.machine
                .cleared(&format!("sys/class/drm/{}", name.display()));
        }
    }
}

impl Machine {
    pub fn empty() -> Machine {
        Machine {
            folder: tempfile::tempdir().unwrap(),
            next_node: Cell::new(0),
        }
    }

    pub fn new() -> Machine {
        let machine = Machine::empty();
        machine.write("proc/uptime", "90000.00 170000.00\n");
        machine.write(
            "proc/meminfo",
            "MemTotal: 67108864 kB\nMemAvailable: 50331648 kB\n",
        );
        machine.write("proc/sys/kernel/hostname", "testbox\n");
        machine.write("dev/kmsg", "6,1,5,-;Linux version 6.12\n");
        machine.write(
            "etc/passwd",
            "root:x:0:0::/:/bin/sh\ndev:x:1000:1000::/home/dev:/bin/sh\n",
        );
        fs::create_dir_all(machine.path("sys/class/drm")).unwrap();
        fs::create_dir_all(machine.path("sys/bus/pci/devices")).unwrap();
        machine
            .process(1, "/usr/lib/systemd/systemd")
            .link("ns/pid", "pid:[4026531836]");
        machine
    }

    pub fn desktop() -> Machine {
        let machine = Machine::empty();
        let tree = include_bytes!("../../fixtures/desktop.tree");
        bare("sh")
            .arg(repository().join("fixtures/unpack"))
            .arg(machine.root())
            .fed(tree)
            .ok();
        machine
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root().join(path)
    }

    /// Makes way for a new entry.
    pub fn cleared(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        path
    }

    /// By rename, so that a running gpuwho never sees half a file.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let draft = self.path(&format!("draft-{:?}", std::thread::current().id()));
        fs::write(&draft, content).unwrap();
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::rename(draft, self.path(path)).unwrap();
    }

    pub fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.cleared(path)).unwrap();
    }

    pub fn at(&self, path: impl Into<String>) -> Place<'_> {
        Place {
            machine: self,
            path: path.into(),
        }
    }

    /// A device on the bus, with no driver. `ids` is `vendor:device`.
    pub fn pci(&self, address: &str, ids: &str) -> Place<'_> {
        let place = self.at(format!("sys/devices/pci0000:00/{address}"));
        self.link(
            &format!("sys/bus/pci/devices/{address}"),
            &format!("../../../../{}", place.path),
        );
        let (vendor, device) = ids.split_once(':').unwrap();
        place.files(&format!(
            "vendor=0x{vendor}; device=0x{device}; class=0x030000; power/runtime_status=active"
        ));
        place
    }

    /// Without `ids` it is a platform device.
    pub fn card(&self, address: &str, ids: &str, driver: &str) -> Card<'_> {
        let place = if ids.is_empty() {
            self.at(format!("sys/devices/platform/{address}"))
        } else {
            self.pci(address, ids)
        };
        place.link("driver", &format!("/sys/bus/pci/drivers/{driver}"));
        let number = self.next_node.replace(self.next_node.get() + 1);
        let node = if matches!(driver, "amdxdna" | "intel_vpu") {
            self.add_node(&place, &ACCEL, "accel", number)
        } else {
            self.add_node(&place, &DRM, "card", number);
            self.add_node(&place, &DRM, "renderD", FIRST_RENDER_MINOR + number)
        };
        Card {
            place,
            address: address.into(),
            node,
        }
    }

    /// Adds a node of `device` to `/sys` and `/dev`, and returns its path in `/dev`.
    fn add_node(&self, device: &Place<'_>, class: &NodeClass, prefix: &str, minor: u32) -> String {
        let name = format!("{prefix}{minor}");
        let entry = format!("{}/{name}", class.name);
        device
            .set(&format!("{entry}/dev"), format!("{}:{minor}", class.major))
            .link(&format!("{entry}/device"), "../..");
        self.link(
            &format!("sys/class/{entry}"),
            &format!("../../../{}", device.file(&entry)),
        );
        let node = format!("dev/{}/{name}", class.dev_folder);
        self.write(&node, "");
        format!("/{node}")
    }

    /// A 16 GiB card.
    pub fn amdgpu(&self, address: &str, used_mib: u64) -> Card<'_> {
        let card = self.card(address, "1002:73bf", "amdgpu");
        card.set("mem_info_vram_total", 16 * GIB)
            .set("mem_info_vram_used", used_mib * MIB)
            .set("mem_info_gtt_total", 32 * GIB);
        card.files(
            "product_name=Radeon Test; board_info=type : cem; mem_info_gtt_used=52428800; \
             gpu_busy_percent=37",
        );
        card.hwmon(
            "name=amdgpu; temp1_input=55000; temp1_label=edge; temp1_crit=100000; \
             power1_average=120000000",
        );
        card
    }

    /// One with NVIDIA's own driver, and no DRM nodes.
    pub fn nvidia(&self, address: &str, minor: u32) -> Card<'_> {
        let place = self.pci(address, "10de:2330");
        place.link("driver", "/sys/bus/pci/drivers/nvidia");
        let uuid = format!("GPU-{minor}{minor}aa0000-1111-2222-3333-444444444444");
        let information = format!(
            "Model: \t\t NVIDIA H100 80GB HBM3\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}\n"
        );
        self.write(
            &format!("proc/driver/nvidia/gpus/{address}/information"),
            information,
        );
        for node in [
            format!("dev/nvidia{minor}"),
            "dev/nvidiactl".into(),
            "dev/nvidia-uvm".into(),
        ] {
            self.write(&node, "");
        }
        Card {
            place,
            address: address.into(),
            node: format!("/dev/nvidia{minor}"),
        }
    }

    /// Processes start in the order of their PIDs.
    pub fn process(&self, pid: u32, command: &str) -> Place<'_> {
        let place = self.at(format!("proc/{pid}"));
        let program = command.split(' ').next().unwrap();
        let name = program.rsplit('/').next().unwrap().as_bytes();
        self.write(
            &format!("proc/{pid}/comm"),
            &name[..name.len().min(LONGEST_COMM)],
        );
        self.write(
            &format!("proc/{pid}/cmdline"),
            command.replace(' ', "\0") + "\0",
        );
        place
            .stat('S', 1, 0, u64::from(pid) * 100)
            .link("exe", program)
            .link("fd/0", "/dev/null");
        place
            .set("status", "Uid:\t1000\t1000\t1000\t1000\nVmRSS:\t 10240 kB")
            .set("cgroup", "0::/user.slice");
        place
    }

    /// A ROCm allocation on the card at `bus`.
    pub fn rocm(&self, pid: u32, bus: u32, mib: u64, pasid: u32) {
        let node = self.at(format!("sys/class/kfd/kfd/topology/nodes/{bus}"));
        node.set("gpu_id", 1000 + bus)
            .set("properties", format!("location_id {}\ndomain 0", bus << 8));
        self.at(format!("sys/class/kfd/kfd/proc/{pid}"))
            .set("pasid", pasid)
            .set(&format!("vram_{}", 1000 + bus), mib * MIB);
        self.write("dev/kfd", "");
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = gpuwho("--root");
        command.arg(self.root()).args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).ran()
    }

    #[track_caller]
    pub fn text(&self, arguments: &str) -> String {
        self.run(arguments).ok().out
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.run("--json").ok().json()
    }
}

impl Place<'_> {
    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }

    pub fn set(&self, name: &str, value: impl ToString) -> &Self {
        self.machine
            .write(&self.file(name), value.to_string() + "\n");
        self
    }

    /// `name=value; name=value`.
    pub fn files(&self, pairs: &str) -> &Self {
        for pair in pairs.split("; ") {
            let (name, value) = pair.split_once('=').unwrap();
            self.set(name, value);
        }
        self
    }

    pub fn hwmon(&self, pairs: &str) -> &Self {
        self.machine.at(self.file("hwmon/hwmon0")).files(pairs);
        self
    }

    pub fn link(&self, name: &str, target: &str) -> &Self {
        self.machine.link(&self.file(name), target);
        self
    }

    pub fn remove(&self, name: &str) -> &Self {
        self.machine.cleared(&self.file(name));
        self
    }

    pub fn stat(&self, state: char, parent: u32, cpu_ticks: u64, start_ticks: u64) -> &Self {
        let pid = &self.path["proc/".len()..];
        let line = format!(
            "{pid} (x) {state} {parent} 0 0 0 -1 0 0 0 0 0 {cpu_ticks} 0 0 0 20 0 1 0 \
             {start_ticks} 0 2560"
        );
        self.set("stat", line)
    }

    /// `fdinfo` has `; ` for its line ends.
    pub fn open(&self, descriptor: u32, node: &str, fdinfo: &str) -> &Self {
        self.set(
            &format!("fdinfo/{descriptor}"),
            format!("pos:\t0\n{}", fdinfo.replace("; ", "\n")),
        );
        let link = format!("fd/{descriptor}");
        let old = fs::read_link(self.machine.path(&self.file(&link)));
        if !old.is_ok_and(|old| old == Path::new(node)) {
            self.link(&link, node);
        }
        self
    }

    /// Descriptor 10 + `id`, with `keys` beside the client's identity.
    pub fn client(&self, card: &Card<'_>, id: u32, keys: &str) -> &Self {
        let address = if card.address.starts_with("0000:") {
            format!("drm-pdev:\t{}; ", card.address)
        } else {
            String::new()
        };
        self.open(
            10 + id,
            &card.node,
            &format!("drm-driver:\tany; drm-client-id:\t{id}; {address}{keys}"),
        )
    }
}

/// amdgpu's keys for a client with this much resident and evicted.
pub fn vram(resident_mib: u64, evicted_mib: u64) -> String {
    let requested = resident_mib + evicted_mib;
    format!(
        "drm-resident-vram:\t{resident_mib} MiB; amd-requested-vram:\t{requested} MiB; \
         amd-evicted-vram:\t{evicted_mib} MiB"
    )
}
