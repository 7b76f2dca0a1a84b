//! What keeps a server from a GPU altogether.

use super::{Case, Cause, copyable};
use crate::snapshot::finding::Code;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::server::{Blockage, BlockedNode, Variable};

const IGPU_SWITCH: &str = "OLLAMA_IGPU_ENABLE";
/// The PCI device id of gfx1151, the one integrated GPU that Ollama uses through ROCm unasked.
const STRIX_HALO: u64 = 0x1586;

pub fn cpu_option(case: &Case<'_>) -> Option<Cause> {
    let option = case.surroundings.cpu_option?;
    Some(Cause {
        sentence: format!("The server was started with {option}."),
        evidence: vec![format!("its command line has {option}")],
        next_step: format!("Leave out {option}, then {}.", case.restart()),
    })
}

pub fn between(case: &Case<'_>, gpu: &Gpu) -> Option<Cause> {
    let mut all_nodes = case.surroundings.gpus.iter();
    let nodes = all_nodes.find(|nodes| nodes.address == gpu.address);
    let has_rocm = !gpu.partitions.is_empty();
    let is_open = case.snapshot.holders.iter().any(|holder| {
        case.server.pids.contains(&holder.identity.pid) && holder.gpus.contains(&gpu.index)
    });
    let rocm_node = case.surroundings.blocked_rocm_node.as_ref();
    let blocked = nodes
        .and_then(|nodes| nodes.blocked.as_ref())
        .or(rocm_node.filter(|_| has_rocm));
    if let Some(node) = blocked.filter(|_| !is_open) {
        return Some(blocked_node(case, gpu, node));
    }
    if let Some(variable) = by_variable(case, gpu) {
        let setting = format!("{}={}", variable.name, variable.value);
        return Some(Cause {
            sentence: format!("{setting} hides {} from the server.", gpu.label()),
            evidence: vec![format!("its environment has {setting}")],
            next_step: case.in_environment(&format!("Remove or correct {}", variable.name)),
        });
    }
    let is_strix_halo = nodes.is_some_and(|nodes| nodes.device_id == Some(STRIX_HALO));
    let is_used_unasked = gpu.vendor.as_deref() == Some("NVIDIA") || (is_strix_halo && has_rocm);
    integrated_not_enabled(case, gpu, is_used_unasked)
}

fn integrated_not_enabled(case: &Case<'_>, gpu: &Gpu, is_used_unasked: bool) -> Option<Cause> {
    let surroundings = case.surroundings;
    let switch = surroundings.variable(IGPU_SWITCH).and_then(switch);
    let is_dropped = gpu.integrated
        && surroundings.drops_integrated
        && surroundings.variables.is_some()
        && !switch.unwrap_or(is_used_unasked);
    let state = if switch.is_some() { "off" } else { "not set" };
    is_dropped.then(|| Cause {
        sentence: format!(
            "{} is integrated, and Ollama uses it only with {IGPU_SWITCH}=1.",
            gpu.label()
        ),
        evidence: vec![format!("{IGPU_SWITCH} is {state} in its environment")],
        next_step: case.in_environment(&format!("Set {IGPU_SWITCH}=1")),
    })
}

fn blocked_node(case: &Case<'_>, gpu: &Gpu, node: &BlockedNode) -> Cause {
    match &node.reason {
        Blockage::Missing { is_on_host } => missing_node(case, gpu, &node.path, *is_on_host),
        Blockage::Group { gid, name } => wrong_group(case, &node.path, *gid, name.as_deref()),
    }
}

fn missing_node(case: &Case<'_>, gpu: &Gpu, path: &str, is_on_host: bool) -> Cause {
    let is_in_container = case.is_in_container() || case.snapshot.host.in_pid_namespace;
    let options = if path.starts_with("/dev/nvidia") {
        "--gpus all"
    } else if gpu.partitions.is_empty() {
        "--device /dev/dri"
    } else {
        "--device /dev/dri --device /dev/kfd"
    };
    let next_step = if is_in_container {
        format!("Create the container anew with {options}.")
    } else if is_on_host {
        format!(
            "Turn off what gives it a /dev of its own, such as PrivateDevices= in its unit, \
             then {}.",
            case.restart()
        )
    } else {
        Code::NodeMissing.next_step().into()
    };
    let place = if is_in_container { "container" } else { "/dev" };
    let pid = case.server.pid.unwrap_or_default();
    Cause {
        sentence: format!("The server's {place} lacks {path}."),
        evidence: vec![format!("/proc/{pid}/root{path}: no such file")],
        next_step,
    }
}

fn wrong_group(case: &Case<'_>, path: &str, gid: u32, name: Option<&str>) -> Cause {
    let user = OwnerKind::User
        .of(&case.surroundings.owner)
        .unwrap_or_default();
    let number = gid.to_string();
    // The host's names for groups mean nothing in a container.
    let group = name.filter(|_| !case.is_in_container()).unwrap_or(&number);
    let next_step = if case.is_in_container() {
        format!("Create the container anew with --group-add {gid}.")
    } else {
        // A session keeps the groups that it began with.
        let login = if case.service().is_some() {
            ""
        } else {
            "log in anew and "
        };
        format!(
            "Run `usermod -aG {} {}` as root, then {login}{}.",
            copyable(group).unwrap_or(&number),
            copyable(&user).unwrap_or("USER"),
            case.restart()
        )
    };
    let pid = case.server.pid.unwrap_or_default();
    Cause {
        sentence: format!("The server runs as {user} without group {group}, which {path} needs."),
        evidence: vec![format!(
            "the mode of {path} admits only its owner and group {gid}, which is not in \
             /proc/{pid}/status"
        )],
        next_step,
    }
}

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";

/// A variable that leaves the server none of the GPUs of this one's driver.
pub fn by_variable<'a>(case: &Case<'a>, gpu: &Gpu) -> Option<&'a Variable> {
    let variable = |name: &str| case.surroundings.variable(name);
    let names = gpu.capabilities.visibility_variables;
    let is_rocm_gpu = names.contains(&HIP);
    for &name in names {
        // HIP looks at CUDA's variable only if its own is not set.
        let is_overridden = name == CUDA && is_rocm_gpu && variable(HIP).is_some();
        if let Some(variable) = variable(name).filter(|_| !is_overridden)
            // ROCm's releases differ on what an empty value means.
            && !(is_rocm_gpu && variable.value.is_empty())
            && names_no_gpu(case, gpu, &variable.value)
        {
            return Some(variable);
        }
    }
    let has_only_vulkan = names.is_empty() || (is_rocm_gpu && gpu.partitions.is_empty());
    let switched_off = variable("OLLAMA_VULKAN")
        .filter(|variable| case.server.is_ollama && switch(variable) == Some(false));
    // Vulkan numbers the devices of all vendors together, so only a negative id is surely wrong.
    let none_chosen =
        variable("GGML_VK_VISIBLE_DEVICES").filter(|variable| variable.value.starts_with('-'));
    switched_off.or(none_chosen).filter(|_| has_only_vulkan)
}

/// As Ollama reads a switch. `None` if it is empty, and true if it is not understood.
pub fn switch(variable: &Variable) -> Option<bool> {
    let value = variable.value.to_ascii_lowercase();
    (!value.is_empty()).then_some(!matches!(value.as_str(), "0" | "f" | "false"))
}

/// A runtime takes the ids up to the first that is invalid, so only the first one decides.
fn names_no_gpu(case: &Case<'_>, gpu: &Gpu, value: &str) -> bool {
    let first = value.split(',').next().unwrap_or_default();
    let all = case.snapshot.gpus.iter();
    let mut peers = all.filter(|peer| peer.driver == gpu.driver);
    if let Ok(index) = first.parse::<usize>() {
        let devices_in = |peer: &Gpu| peer.partitions.len().max(peer.mig_instances.len()).max(1);
        return index >= peers.map(devices_in).sum();
    }
    if first.starts_with("GPU-") {
        // The start of a UUID is enough. A GPU whose UUID is unknown may be the one.
        let wanted = first.to_ascii_lowercase();
        let is_other = |uuid: &String| !uuid.to_ascii_lowercase().starts_with(&wanted);
        return peers
            .all(|peer| peer.partitions.len() <= 1 && peer.uuid.as_ref().is_some_and(is_other));
    }
    // What was withheld may be an id of a form that is not known here. `all` is none, but is
    // common in containers whose GPUs work.
    !first.starts_with("MIG-") && first != Variable::WITHHELD && first != "all"
}
