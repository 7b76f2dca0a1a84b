//! Ties each model to the processes that hold its GPU memory.

use crate::servers::answer::{Answer, Report, Trouble};
use crate::servers::catalog::OtherPorts;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::process::{Part, Process};
use crate::snapshot::server::{Model, ModelState, Server};
use crate::units::{Bytes, sum_known};
use std::cmp::Reverse;

/// A process that holds less has only probed the GPU, and holds no model.
const SMALLEST_MODEL: Bytes = Bytes::mib(1);

/// A process of the server that uses a GPU, and so may hold a model.
struct GpuWorker<'a> {
    process: &'a mut Process,
    /// The model file, alias and port on its command line.
    keys: &'a [String],
}

impl GpuWorker<'_> {
    fn memory(&self) -> Option<Bytes> {
        sum_known(self.process.parts.iter().map(Part::memory))
    }

    fn names(&self, model: &Model) -> bool {
        self.keys
            .iter()
            .any(|key| Some(key) == model.key.as_ref() || *key == model.name)
    }
}

/// To the kernel, a runner that uses Vulkan looks like any game. Only the catalog can tell that it
/// computes.
pub fn count_as_compute(report: &Report, processes: &mut [Process], gpus: &mut [Gpu]) {
    for process in processes.iter_mut() {
        if !runs_models(report, process) {
            continue;
        }
        for part in &mut process.parts {
            if part.is_compute || part.size() < SMALLEST_MODEL {
                continue;
            }
            part.is_compute = true;
            part.compute_in_vram = part.in_vram;
            part.compute_estimated = std::mem::take(&mut part.graphics_estimated);
            if let Some(gpu) = gpus.iter_mut().find(|gpu| Some(gpu.index) == part.gpu) {
                let sum = gpu.compute_used + part.in_vram;
                gpu.compute_used = sum.min(gpu.vram.used.unwrap_or(sum));
            }
        }
    }
    processes.sort_by_key(|process| (!process.is_compute(), Reverse(process.sum(Part::size))));
}

fn runs_models(report: &Report, process: &Process) -> bool {
    let mut members = report.members.iter();
    let Some(member) = members.find(|member| member.pid == process.identity.pid) else {
        return false;
    };
    match report.kind.engines {
        // The child of a server that is a single process is something else, such as a browser.
        [] => member.is_in_catalog || report.kind.other_ports != OtherPorts::None,
        engines => engines.contains(&process.identity.info.name.as_str()),
    }
}

/// Builds the server from its report, and adds to each process the models that it holds.
pub fn join(report: &Report, processes: &mut [Process]) -> Server {
    let mut candidates = Vec::new();
    for process in processes {
        if let Some(member) = report
            .members
            .iter()
            .find(|member| member.pid == process.identity.pid)
        {
            candidates.push(GpuWorker {
                process,
                keys: &member.keys,
            });
        }
    }
    let gpu_memory = sum_known(candidates.iter().map(GpuWorker::memory));
    prefer(&mut candidates, &|process| {
        process.sum(Part::size) >= SMALLEST_MODEL
    });
    // Such a server starts a child for each model, so the models are not in its main process.
    if report.kind.other_ports == OtherPorts::OfChildren {
        prefer(&mut candidates, &|process| {
            Some(process.identity.pid) != report.pid
        });
    }

    let answer = &report.answer;
    Server {
        kind: report.kind.label,
        is_ollama: report.is_ollama(),
        is_proxy: report.kind.is_proxy,
        pid: report.pid,
        pids: report.members.iter().map(|member| member.pid).collect(),
        descriptors_visible: report.descriptors_visible,
        address: report.address.clone(),
        remote: report.remote,
        trouble: answer.trouble.map(|trouble| trouble.to_string()),
        state: state(answer),
        locked: answer.locked,
        models: place_models(report, &mut candidates),
        load: answer.load,
        tokens_per_second: None,
        gpu_memory,
        surroundings: report.surroundings.clone(),
    }
}

/// Keeps only the candidates that pass `test`, unless none does.
fn prefer(candidates: &mut Vec<GpuWorker<'_>>, test: &dyn Fn(&Process) -> bool) {
    if candidates.iter().any(|candidate| test(candidate.process)) {
        candidates.retain(|candidate| test(candidate.process));
    }
}

fn place_models(report: &Report, candidates: &mut [GpuWorker<'_>]) -> Vec<Model> {
    let mut models = report.answer.models.clone();
    let is_resident = |model: &Model| model.state != ModelState::Sleeping;
    let resident_count = models.iter().filter(|model| is_resident(model)).count();
    // A server with a single engine holds all of its models and adapters in the same processes. One
    // that starts a runner for each model does not, so only a key can show which runner is whose.
    let has_runners = report.kind.other_ports == OtherPorts::OfChildren;
    let needs_key = resident_count > 1 && has_runners;
    for model in models.iter_mut().filter(|model| is_resident(model)) {
        let is_named = candidates.iter().any(|candidate| candidate.names(model));
        for candidate in candidates.iter_mut() {
            let holds_model = if is_named {
                candidate.names(model)
            } else {
                !needs_key
            };
            if !holds_model {
                continue;
            }
            candidate.process.models.push(model.name.clone());
            model.pids.push(candidate.process.identity.pid);
            // Memory that several models share cannot be divided among them.
            if is_named || resident_count == 1 {
                model.gpu_memory = sum_known([model.gpu_memory, candidate.memory()]);
            }
        }
    }
    models
}

fn state(answer: &Answer) -> Option<&'static str> {
    let all_are =
        |state| !answer.models.is_empty() && answer.models.iter().all(|model| model.state == state);
    match answer.trouble {
        Some(Trouble::Loading) => Some("loading"),
        Some(Trouble::NeedsKey) => Some("needs-key"),
        Some(_) => None,
        None if answer.locked => Some("needs-key"),
        None if all_are(ModelState::Loading) => Some("loading"),
        None if all_are(ModelState::Sleeping) => Some("sleeping"),
        None => Some("ready"),
    }
}
