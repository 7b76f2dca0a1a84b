//! The names of the metrics. Users depend on them: add new ones, but never rename or remove one.

/// A metric with all of its series. Those of a GPU's figures are in the table of figures.
#[derive(Clone, Copy)]
pub struct MetricFamily {
    /// Without the `gpuwho_` that every name begins with.
    pub name: &'static str,
    pub help: &'static str,
}

pub const BUILD_INFO: MetricFamily = MetricFamily {
    name: "build_info",
    help: "The version of gpuwho",
};
pub const GPUS: MetricFamily = MetricFamily {
    name: "gpus",
    help: "Physical cards that answer and have a driver",
};
pub const FINDINGS: MetricFamily = MetricFamily {
    name: "findings",
    help: "How many findings there are",
};
pub const FINDING: MetricFamily = MetricFamily {
    name: "finding",
    help: "Findings of one code, while they last",
};
pub const GPU_INFO: MetricFamily = MetricFamily {
    name: "gpu_info",
    help: "What the GPU is",
};
pub const GPU_PROGRESS: MetricFamily = MetricFamily {
    name: "gpu_progress",
    help: "1 for the verdict that holds on the GPU's jobs",
};
pub const GPU_EVICTED: MetricFamily = MetricFamily {
    name: "gpu_evicted_bytes",
    help: "Memory evicted from VRAM",
};
pub const CONTAINER_MEMORY: MetricFamily = MetricFamily {
    name: "container_memory_bytes",
    help: "GPU memory by container",
};
pub const POD_MEMORY: MetricFamily = MetricFamily {
    name: "pod_memory_bytes",
    help: "GPU memory by pod",
};
pub const JOB_MEMORY: MetricFamily = MetricFamily {
    name: "job_memory_bytes",
    help: "GPU memory by job",
};
pub const USER_MEMORY: MetricFamily = MetricFamily {
    name: "user_memory_bytes",
    help: "GPU memory by user",
};

pub const PROCESS_BUSY_TIME: MetricFamily = MetricFamily {
    name: "process_engine_busy_seconds_total",
    help: "Busy time by process",
};
pub const SERVER_REQUESTS: MetricFamily = MetricFamily {
    name: "server_requests",
    help: "Requests in progress",
};
pub const SERVER_TOKENS: MetricFamily = MetricFamily {
    name: "server_tokens_total",
    help: "Tokens generated",
};
pub const MODEL_MEMORY: MetricFamily = MetricFamily {
    name: "model_memory_bytes",
    help: "GPU memory by model, as the kernel counts it",
};
pub const MODEL_CLAIMED: MetricFamily = MetricFamily {
    name: "model_claimed_bytes",
    help: "GPU memory by model, as its server says",
};

/// One measure's counters, for each kind of tenant.
pub struct TotalFamilies {
    pub user: MetricFamily,
    pub job: MetricFamily,
    pub pod: MetricFamily,
}

macro_rules! by_owner {
    ($name:literal, $help:literal) => {
        TotalFamilies {
            user: MetricFamily {
                name: concat!("user_", $name),
                help: $help,
            },
            job: MetricFamily {
                name: concat!("job_", $name),
                help: $help,
            },
            pod: MetricFamily {
                name: concat!("pod_", $name),
                help: $help,
            },
        }
    };
}

pub const HELD: TotalFamilies = by_owner!("gpu_held_seconds_total", "GPU time held");
pub const BUSY: TotalFamilies = by_owner!("gpu_busy_seconds_total", "GPU time held and used");
pub const IDLE: TotalFamilies = by_owner!("gpu_idle_seconds_total", "GPU time held and not used");
pub const ENERGY: TotalFamilies = by_owner!("gpu_energy_joules_total", "Energy of the GPUs held");
