//! A model that does not fit: how much memory is lacking, and what stands in the way.

use super::{Case, Cause, copyable};
use crate::snapshot::gpu::Gpu;
use crate::snapshot::process::Process;
use crate::text::bytes::number;
use crate::units::{Bytes, sum_known};
use std::cmp::Reverse;

/// With less than this free, a server may put no layer at all on a GPU.
const ROOM_FOR_A_LAYER: Bytes = Bytes::gib(2);
/// A GPU with less than this share free counts as taken.
const MOSTLY_TAKEN: f64 = 0.25;
const SMALLEST_HOLDER: Bytes = Bytes::mib(256);
const MAX_HOLDERS: usize = 3;
/// A server leaves about this much of a GPU unused.
const HEADROOM: Bytes = Bytes::gib(1);
/// No GTT limit is proposed that would leave the rest of the machine less than this.
const LEFT_FOR_THE_SYSTEM: Bytes = Bytes::gib(4);
/// The APUs' processors have no other page size.
const PAGE: Bytes = Bytes::kib(4);
/// From this release on, the GTT is known to be as large as `ttm.pages_limit`.
const GTT_FOLLOWS_LIMIT: [u32; 2] = [6, 12];

struct Rival<'a> {
    process: &'a Process,
    memory: Bytes,
}

/// `gpus` are those that the server can use.
pub fn lack(case: &Case<'_>, gpus: &[&Gpu]) -> Option<Cause> {
    let size = case.model.size?;
    let on_gpu = case.model.size_vram?;
    let mut free = Bytes::ZERO;
    let mut total = Bytes::ZERO;
    let mut evidence = Vec::new();
    for gpu in gpus {
        let own_free = gpu.memory.free?;
        let own_total = gpu.memory.total?;
        evidence.push(format!(
            "{} has {own_free} of {own_total} free",
            gpu.label()
        ));
        free += own_free;
        total += own_total;
    }
    if on_gpu > Bytes::ZERO && size - on_gpu + HEADROOM <= free {
        return Some(Cause {
            sentence: "The rest would fit now.".into(),
            evidence,
            next_step: format!(
                "Lift any limit on its layers (num_gpu), then {}.",
                reload(case)
            ),
        });
    }
    let lacking = size - on_gpu - free;
    // A server that had found so much room would have put a part of the model there.
    let left_room_unused =
        on_gpu == Bytes::ZERO && free >= ROOM_FOR_A_LAYER && free.share_of(total) >= MOSTLY_TAKEN;
    if gpus.is_empty() || lacking == Bytes::ZERO || left_room_unused {
        return None;
    }

    let rivals = rivals(case, gpus);
    let mut sentence = format!("There is no room: {lacking} more is needed");
    for (position, rival) in rivals.iter().enumerate() {
        let lead = if position == 0 { "; " } else { ", " };
        sentence += &format!("{lead}{} holds {}", rival.name(), rival.memory);
    }
    let mut cause = Cause {
        sentence: sentence + ".",
        evidence,
        next_step: "Use a smaller model or quantization, or a shorter context.".into(),
    };
    if let Some(step) = making_room(case, &rivals, lacking).filter(|_| size <= total) {
        cause.next_step = step;
    } else if let [gpu] = gpus {
        add_gtt_limit(case, gpu, lacking, &mut cause);
    }
    Some(cause)
}

impl Rival<'_> {
    fn name(&self) -> String {
        match self.process.models.first() {
            Some(model) => format!("model {model} (PID {})", self.process.identity.pid),
            None => self.process.identity.mention(),
        }
    }
}

/// The largest of the others who hold memory there, be they the same server's other models.
fn rivals<'a>(case: &Case<'a>, gpus: &[&Gpu]) -> Vec<Rival<'a>> {
    let mut rivals = Vec::new();
    for process in &case.snapshot.processes {
        let may_hold_the_model = case.server.pids.contains(&process.identity.pid)
            && (process.models.is_empty() || process.models.contains(&case.model.name));
        let parts = process.parts.iter();
        let there = parts.filter(|part| gpus.iter().any(|gpu| Some(gpu.index) == part.gpu));
        let memory = sum_known(there.map(|part| part.memory())).unwrap_or_default();
        if !may_hold_the_model && memory >= SMALLEST_HOLDER {
            rivals.push(Rival { process, memory });
        }
    }
    rivals.sort_by_key(|rival| Reverse(rival.memory));
    rivals.truncate(MAX_HOLDERS);
    rivals
}

/// `None` if ending the rivals would not be enough. Nobody is told to end their desktop.
fn making_room(case: &Case<'_>, rivals: &[Rival<'_>], lacking: Bytes) -> Option<String> {
    let mut names = Vec::new();
    let mut freed = Bytes::ZERO;
    for rival in rivals {
        if freed < lacking && !rival.process.identity.is_desktop {
            names.push(rival.name());
            freed += rival.memory;
        }
    }
    (freed >= lacking).then(|| format!("Stop {}, then {}.", names.join(" and "), reload(case)))
}

/// A server does not move a model that it has loaded.
fn reload(case: &Case<'_>) -> String {
    if case.server.is_ollama {
        let name = copyable(&case.model.name).unwrap_or("MODEL");
        format!("run `ollama stop {name}`, so that the next request loads it anew")
    } else {
        "load the model anew".into()
    }
}

/// Adds nothing unless the limit is what stands in the way, and not the machine's memory.
fn add_gtt_limit(case: &Case<'_>, gpu: &Gpu, lacking: Bytes, cause: &mut Cause) -> Option<()> {
    let host = &case.snapshot.host;
    let memory = host.memory?;
    let limit = gpu.gtt.total?;
    let gibibytes = (limit + lacking + HEADROOM).0.div_ceil(Bytes::gib(1).0);
    let wanted = Bytes::gib(gibibytes);
    let is_in_the_way = gpu.integrated
        && gpu.capabilities.has_gtt_quota
        && gpu.gtt.free? < memory.available?
        && wanted + LEFT_FOR_THE_SYSTEM <= memory.total;
    if !is_in_the_way {
        return None;
    }
    let module = match case.surroundings.ttm_module {
        "" => "ttm",
        module => module,
    };
    let mut setting = format!("{module}.pages_limit={}", wanted.0 / PAGE.0);
    let release = host.kernel.as_deref().and_then(release);
    let is_old = release.is_some_and(|release| release < GTT_FOLLOWS_LIMIT);
    if is_old || case.surroundings.has_fixed_gtt_size {
        setting += &format!(" amdgpu.gttsize={}", wanted.0 / Bytes::mib(1).0);
    }
    cause.sentence += &format!(" The GTT limit is {limit}; {setting} raises it to {wanted}.");
    cause.evidence.push(format!(
        "mem_info_gtt_total is {limit}, and the machine has {}",
        memory.total
    ));
    cause.next_step = format!(
        "Add `{setting}` to the kernel's command line, and reboot. Or use a smaller model."
    );
    Some(())
}

/// The first two numbers of a kernel's release.
fn release(kernel: &str) -> Option<[u32; 2]> {
    let mut numbers = kernel.split(['.', '-']).map(|part| number(part.as_bytes()));
    Some([numbers.next()??, numbers.next()??])
}
