//! The extra reads that can explain why a server has a model on the CPU.

use super::answer::Report;
use super::catalog::flag_value;
use super::reach::Reach;
use super::variables;
use crate::collect::processes::{read_all, with_cmdline};
use crate::collect::threads::memory_lock;
use crate::os::reader::{ProcessFolder, Reader};
use crate::snapshot::server::{Model, ModelState, Surroundings};
use crate::text::bytes::contains;
use crate::units::Pid;

pub fn are_needed(report: &Report, gpu_holders: &[Pid]) -> bool {
    let mut members = report.members.iter();
    let holds_a_gpu = members.any(|member| gpu_holders.contains(&member.pid));
    let is_on_cpu = |model: &Model| match model.gpu_share() {
        _ if model.state != ModelState::Loaded => false,
        Some(share) => share < Model::WHOLLY_ON_GPU,
        None => report.descriptors_visible && !holds_a_gpu,
    };
    // A proxy's own surroundings are not those of the servers that it starts.
    !report.kind.is_proxy && report.answer.models.iter().any(is_on_cpu)
}

/// `None` if the server is not among the processes.
pub fn read(reader: &mut Reader, report: &Report) -> Option<Surroundings> {
    let pid = report.pid?;
    let mut identified = read_all(reader, &[pid], &Default::default());
    let owner = identified.processes.remove(&pid)?.info.owner;
    let variables = reader.in_group(memory_lock(), |reader| {
        variables::parse(reader.environment(&ProcessFolder::new(pid)).ok()?)
    });
    let reach = Reach::of(reader, pid, owner.cgroup.container.is_some());
    // Before 0.30, Ollama ran its models in workers of its own, and not in llama-server.
    let has_own_runner = report.members.iter().any(|member| member.is_worker);
    // AMD's own packages of the driver bring a renamed copy of the module.
    let has_amds_module = reader.exists("sys/module/amdttm", "");
    Some(Surroundings {
        owner,
        variables,
        cpu_option: with_cmdline(reader, pid, cpu_option),
        drops_integrated: report.is_ollama() && !has_own_runner,
        gpus: reach.gpus(reader),
        blocked_rocm_node: reach.blocked(reader, "kfd"),
        ttm_module: if has_amds_module { "amdttm" } else { "ttm" },
        has_fixed_gtt_size: has_fixed_gtt_size(reader),
    })
}

fn cpu_option(line: &[u8]) -> Option<&'static str> {
    if flag_value(line, &["-ngl", "--gpu-layers", "--n-gpu-layers"]) == Some(b"0") {
        Some("-ngl 0")
    } else if flag_value(line, &["-dev", "--device"]) == Some(b"none") {
        Some("--device none")
    } else {
        None
    }
}

fn has_fixed_gtt_size(reader: &mut Reader) -> bool {
    match reader.bytes("sys/module/amdgpu/parameters", "gttsize") {
        Ok(value) => value.trim_ascii() != b"-1",
        // Only root may read the parameter.
        Err(_) => reader
            .bytes("proc/cmdline", "")
            .is_ok_and(|line| contains(line, b"amdgpu.gttsize=")),
    }
}
