//! The Prometheus text format (docs/prometheus.md).

pub mod dashboard;
mod families;
mod text;

use crate::snapshot::Snapshot;
use crate::snapshot::figure::Labelled;
use crate::snapshot::figures::FIGURES;
use crate::snapshot::finding::Severity;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::owner::{Owner, OwnerKind};
use crate::snapshot::panel::Unit;
use crate::snapshot::process::{Part, Process};
use crate::snapshot::process_figures::{PROCESS_FIGURES, ProcessRow};
use crate::snapshot::progress::Verdict;
use crate::snapshot::server::Server;
use crate::snapshot::shares::{Measure, OwnerName, Total};
use crate::units::NANOSECONDS_PER_SECOND;
use families::*;
use text::{Metrics, format_labels};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4";

const HERTZ_PER_MEGAHERTZ: f64 = 1e6;

/// Whether single processes get series of their own.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum MetricDetail {
    #[default]
    Owners,
    Processes,
}

pub fn render(snapshot: &Snapshot, detail: MetricDetail) -> String {
    render_with_totals(snapshot, &[], detail)
}

pub fn render_with_totals(
    snapshot: &Snapshot,
    totals: &[Total<'_>],
    detail: MetricDetail,
) -> String {
    let mut metrics = Metrics::default();
    let version = env!("CARGO_PKG_VERSION");
    metrics.add(BUILD_INFO, &[("version", version)], Some(1.0));
    let working_cards = snapshot.checked.working_cards;
    metrics.add_count(GPUS, &[], working_cards.map(|cards| cards as u64));
    add_findings(&mut metrics, snapshot);
    for gpu in snapshot.accelerators() {
        add_device(&mut metrics, gpu);
    }
    for (process, part) in snapshot.parts() {
        let address = snapshot.gpu(part.gpu).map_or("", |gpu| &gpu.address);
        metrics.shared_labels = format_labels(&[("gpu", address)]);
        add_owners(&mut metrics, &process.identity.info.owner, part);
        // The sum over only the chosen PIDs would not be the GPU's.
        if !snapshot.is_narrowed {
            metrics.add_size(GPU_EVICTED, &[], part.evicted());
        }
        if detail == MetricDetail::Processes {
            add_process(&mut metrics, snapshot, process, part);
        }
    }
    for server in &snapshot.servers {
        add_server(&mut metrics, server);
    }
    for total in totals {
        add_total(&mut metrics, total);
    }
    metrics.into_text()
}

fn add_findings(metrics: &mut Metrics, snapshot: &Snapshot) {
    for severity in Severity::ALL {
        if severity == Severity::Ok {
            continue;
        }
        let mut count = 0;
        for finding in &snapshot.findings {
            if finding.severity == severity {
                let labels = [
                    ("severity", severity.name()),
                    ("code", finding.code.name()),
                    ("gpu", finding.gpu.as_deref().unwrap_or_default()),
                ];
                metrics.add(FINDING, &labels, Some(1.0));
                count += 1;
            }
        }
        metrics.add_count(FINDINGS, &[("severity", severity.name())], Some(count));
    }
}

fn add_device(metrics: &mut Metrics, gpu: &Gpu) {
    metrics.shared_labels = format_labels(&[("gpu", &gpu.address)]);
    let index = gpu.index.to_string();
    let identity = [
        ("index", index.as_str()),
        ("name", &gpu.name),
        ("uuid", gpu.uuid.as_deref().unwrap_or_default()),
        ("vendor", gpu.vendor.as_deref().unwrap_or_default()),
        ("driver", gpu.driver.as_deref().unwrap_or_default()),
        ("kind", gpu.kind.name()),
    ];
    metrics.add(GPU_INFO, &identity, Some(1.0));
    for verdict in Verdict::ALL {
        let holds = gpu.progress.map(|own| f64::from(own == verdict));
        metrics.add(GPU_PROGRESS, &[("verdict", verdict.name())], holds);
    }
    for figure in FIGURES {
        let Some(name) = figure.metric_name else {
            continue;
        };
        let family = MetricFamily {
            name,
            help: figure.title,
        };
        for Labelled { label, number, .. } in figure.numbers(gpu) {
            let value = Some(in_base_unit(number, figure.unit));
            if figure.label_name.is_empty() {
                metrics.add(family, &[], value);
            } else {
                metrics.add(family, &[(figure.label_name, &label)], value);
            }
        }
    }
}

/// Prometheus's convention is ratios and hertz.
fn in_base_unit(number: f64, unit: Unit) -> f64 {
    match unit {
        Unit::Percent => number / 100.0,
        Unit::Megahertz => number * HERTZ_PER_MEGAHERTZ,
        _ => number,
    }
}

fn add_owners(metrics: &mut Metrics, owner: &Owner, part: &Part) {
    let memory = part.memory();
    let name_of = |kind: OwnerKind| kind.of(owner).unwrap_or_default();
    let container = name_of(OwnerKind::Container);
    let job = name_of(OwnerKind::Job);
    let user = name_of(OwnerKind::User);
    let namespace_and_pod = name_of(OwnerKind::Pod);
    let (namespace, pod) = split_pod_name(&namespace_and_pod);

    if !container.is_empty() {
        let labels = [
            ("container", container.as_str()),
            ("pod", pod),
            ("namespace", namespace),
        ];
        metrics.add_size(CONTAINER_MEMORY, &labels, memory);
    }
    if !pod.is_empty() {
        let labels = [("pod", pod), ("namespace", namespace)];
        metrics.add_size(POD_MEMORY, &labels, memory);
    }
    if !job.is_empty() {
        // Prometheus itself sets a label named `job`.
        metrics.add_size(JOB_MEMORY, &[("slurm_job", &job)], memory);
    }
    if !user.is_empty() {
        metrics.add_size(USER_MEMORY, &[("user", &user)], memory);
    }
}

/// The namespace and the name. A pod that is known only by its UID has no namespace.
fn split_pod_name(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("", name))
}

fn add_total(metrics: &mut Metrics, total: &Total<'_>) {
    let families = match total.measure {
        Measure::HeldSeconds => &HELD,
        Measure::BusySeconds => &BUSY,
        Measure::IdleSeconds => &IDLE,
        Measure::Joules => &ENERGY,
    };
    let value = Some(total.value);
    metrics.shared_labels = format_labels(&[("gpu", &total.key.gpu)]);
    match &total.key.owner {
        OwnerName::User(user) => metrics.add(families.user, &[("user", user)], value),
        OwnerName::Job(job) => metrics.add(families.job, &[("slurm_job", job)], value),
        OwnerName::Pod(name) => {
            let (namespace, pod) = split_pod_name(name);
            let labels = [("pod", pod), ("namespace", namespace)];
            metrics.add(families.pod, &labels, value);
        }
    }
}

fn add_process(metrics: &mut Metrics, snapshot: &Snapshot, process: &Process, part: &Part) {
    let identity = &process.identity;
    let container = OwnerKind::Container.of(&identity.info.owner);
    metrics.shared_labels += &format_labels(&[
        ("pid", &identity.pid.to_string()),
        ("name", &identity.title()),
        ("user", &identity.user().unwrap_or_default()),
        ("container", &container.unwrap_or_default()),
    ]);
    let row = ProcessRow::of(snapshot, process, std::slice::from_ref(part));
    for figure in PROCESS_FIGURES {
        if let Some(name) = figure.metric_name {
            let value = (figure.get)(&row)
                .number()
                .map(|number| in_base_unit(number, figure.unit));
            metrics.add(
                MetricFamily {
                    name,
                    help: figure.title,
                },
                &[],
                value,
            );
        }
    }
    for engine in part.clients.iter().flat_map(|client| &client.engines) {
        let seconds = engine.busy_ns.map(|ns| ns as f64 / NANOSECONDS_PER_SECOND);
        metrics.add(PROCESS_BUSY_TIME, &[("engine", &engine.name)], seconds);
    }
}

fn add_server(metrics: &mut Metrics, server: &Server) {
    let load = server.load;
    metrics.shared_labels = format_labels(&[("server", server.kind), ("address", &server.address)]);
    metrics.add_count(SERVER_REQUESTS, &[("state", "running")], load.running);
    metrics.add_count(SERVER_REQUESTS, &[("state", "waiting")], load.waiting);
    metrics.add_count(SERVER_TOKENS, &[], load.tokens.map(|tokens| tokens.total));
    for model in &server.models {
        metrics.add_size(MODEL_MEMORY, &[("model", &model.name)], model.gpu_memory);
        metrics.add_size(MODEL_CLAIMED, &[("model", &model.name)], model.size_vram);
    }
}
