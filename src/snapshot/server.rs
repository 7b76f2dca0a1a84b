//! A model server, and the models that it holds.

use super::owner::Owner;
use crate::time::Timestamp;
use crate::units::{Bytes, Pid};
use std::time::Instant;

/// A model server that is running.
#[derive(Default)]
pub struct Server {
    /// `Ollama`, `vLLM` and so on.
    pub kind: &'static str,
    pub is_ollama: bool,
    /// It is a proxy, whose models may run in containers that are not its child processes.
    pub is_proxy: bool,
    /// `None` if it was found by its address alone.
    pub pid: Option<Pid>,
    /// All of its processes.
    pub pids: Vec<Pid>,
    /// The descriptors of all those processes can be seen.
    pub descriptors_visible: bool,
    /// Empty if it is not known.
    pub address: String,
    pub remote: bool,
    /// Why there is no answer, or only part of one.
    pub trouble: Option<String>,
    /// `ready`, `loading`, `sleeping` or `needs-key`; `None` if it did not say.
    pub state: Option<&'static str>,
    /// It lists its models, but wants an API key for anything else.
    pub locked: bool,
    pub models: Vec<Model>,
    pub load: ServerLoad,
    pub tokens_per_second: Option<f64>,
    /// What the kernel says its processes hold.
    pub gpu_memory: Option<Bytes>,
    /// Known only if it has a model on the CPU.
    pub surroundings: Option<Surroundings>,
}

/// How busy a server says that it is.
#[derive(Clone, Copy, Default)]
pub struct ServerLoad {
    pub running: Option<u64>,
    pub waiting: Option<u64>,
    /// How full the KV cache is, from 0 to 1.
    pub kv_cache: Option<f64>,
    pub tokens: Option<TokenCount>,
}

/// How many tokens a server has generated since it started.
#[derive(Clone, Copy)]
pub struct TokenCount {
    pub total: u64,
    pub read_at: Instant,
}

/// Whether a model is ready.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ModelState {
    #[default]
    Loaded,
    Loading,
    Sleeping,
}

impl ModelState {
    pub fn name(self) -> &'static str {
        match self {
            ModelState::Loaded => "loaded",
            ModelState::Loading => "loading",
            ModelState::Sleeping => "sleeping",
        }
    }
}

/// A model that a server holds.
#[derive(Clone, Default)]
pub struct Model {
    pub name: String,
    pub state: ModelState,
    pub size: Option<Bytes>,
    /// How much of it is on the GPU, according to the server.
    pub size_vram: Option<Bytes>,
    pub context: Option<u64>,
    pub quantization: Option<String>,
    pub expires: Option<Timestamp>,
    /// Identifies the contents. It changes when another model is stored under the same name.
    pub digest: Option<String>,
    /// The file, alias or port to look for on the command line of the process that runs it. It is
    /// never shown.
    pub key: Option<String>,
    /// The processes that hold it.
    pub pids: Vec<Pid>,
    /// What the kernel says those processes hold. It is unknown if they also hold another model.
    pub gpu_memory: Option<Bytes>,
}

impl Model {
    /// A [`Model::gpu_share`] from here on is shown as 100%, and counts as all of the model.
    pub const WHOLLY_ON_GPU: f64 = 0.995;

    /// How much of it the server claims to have on the GPU, from 0 to 1.
    pub fn gpu_share(&self) -> Option<f64> {
        let size = self.size.filter(|&size| size > Bytes::ZERO)?;
        Some(self.size_vram?.share_of(size).min(1.0))
    }
}

/// Read only for a server that has a model on the CPU.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub owner: Owner,
    /// Those that choose GPUs. `None` if its environment cannot be read.
    pub variables: Option<Vec<Variable>>,
    /// An option that keeps every layer off the GPU, such as `-ngl 0`.
    pub cpu_option: Option<&'static str>,
    /// It is an Ollama from 0.30 on, which leaves most integrated GPUs unused unless told to.
    pub drops_integrated: bool,
    pub gpus: Vec<GpuNodes>,
    /// ROCm's node, which serves all of its GPUs, if the server cannot use it.
    pub blocked_rocm_node: Option<BlockedNode>,
    /// The module that has the `pages_limit` setting.
    pub ttm_module: &'static str,
    /// The GTT's size was set outright, so it does not follow `pages_limit`.
    pub has_fixed_gtt_size: bool,
}

/// A variable of a server's environment that chooses GPUs.
#[derive(Clone)]
pub struct Variable {
    pub name: &'static str,
    /// Each part between commas that is not known to be harmless is [`Variable::WITHHELD`].
    pub value: String,
}

impl Variable {
    pub const WITHHELD: &str = "?";
}

/// Whether a server can open the nodes of one GPU.
#[derive(Clone)]
pub struct GpuNodes {
    pub address: String,
    pub device_id: Option<u64>,
    /// The first of its nodes that the server cannot use.
    pub blocked: Option<BlockedNode>,
}

/// A node that it cannot open.
#[derive(Clone)]
pub struct BlockedNode {
    pub path: String,
    pub reason: Blockage,
}

/// Why it cannot.
#[derive(Clone)]
pub enum Blockage {
    /// It is not in the `/dev` that the server sees.
    Missing { is_on_host: bool },
    /// Only its group may open it, and the server is not in that group.
    Group { gid: u32, name: Option<String> },
}

impl Surroundings {
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        let mut variables = self.variables.iter().flatten();
        variables.find(|variable| variable.name == name)
    }
}
