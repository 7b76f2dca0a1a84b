//! Who used the GPUs: the rows of `report --by`.

use crate::recording::accounts::{Balance, GpuAccount, Group};
use crate::recording::legacy::Lack;
use crate::recording::run::Run;
use crate::recording::ticks;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::shares::GpuTime;

use crate::units::Bytes;
use std::cmp::Reverse;

/// Less than this is left of a GPU's time by rounding.
const MIN_SECONDS: f64 = 0.001;

/// What one owner has had of the GPUs.
pub struct UsageRow {
    /// `None` for the time that nobody is known to have held.
    pub name: Option<String>,
    /// Positions among the run's GPUs.
    pub gpus: Vec<usize>,
    /// `None` where the recording does not say which GPUs it held.
    pub time: Option<GpuTime>,
    pub peak_memory: Option<Bytes>,
    /// How cards that it shared with others were split: by `load`, `memory`, or both.
    pub split_by: Vec<&'static str>,
}

impl UsageRow {
    /// For a GPU without one, its label stands in.
    pub fn addresses<'a>(&self, run: &'a Run) -> Vec<&'a str> {
        let gpus = self.gpus.iter().map(|&gpu| &run.accounts.gpus[gpu]);
        Vec::from_iter(gpus.map(|gpu| gpu.address.as_deref().unwrap_or(&gpu.label)))
    }
}

/// The use of the GPUs by one kind of owner.
pub struct Usage {
    pub kind: OwnerKind,
    /// Worst waste first, and last what nobody held.
    pub rows: Vec<UsageRow>,
    /// The rows add up to this.
    pub machine: GpuTime,
}

impl Usage {
    pub fn of(run: &Run, kind: OwnerKind) -> Usage {
        let Balance { gpus, mut groups } = run.accounts.balance(run.span().end);
        groups.retain(|group| {
            group.kind == kind && (group.time.held_seconds > 0.0 || group.peak_memory() > 0.0)
        });
        groups.sort_by_key(|group| {
            let time = group.time;
            Reverse((
                time.idle_seconds.map(ticks),
                ticks(time.held_seconds),
                group.peak_memory() as u64,
            ))
        });

        let machine = time_of_machine(run, &gpus);
        let mut rest = machine;
        for group in &groups {
            rest.add(group.time, -1.0);
        }
        let mut rows = Vec::from_iter(groups.into_iter().map(|group| row_of(run, group)));
        if !run.accounts.gpus.is_empty() {
            rows.push(UsageRow {
                name: None,
                gpus: Vec::new(),
                time: Some(without_rounding_errors(rest)),
                peak_memory: None,
                split_by: Vec::new(),
            });
        }
        Usage {
            kind,
            rows,
            machine,
        }
    }

    /// What the figures leave out.
    pub fn limitations(&self, run: &Run) -> Vec<&'static str> {
        let mut notes = Vec::from_iter(run.lack.map(Lack::usage_note));
        if self.machine.rated_seconds() < self.machine.held_seconds * 0.98 {
            notes.push(
                "For some of this time a GPU's load is not known. That counts as held, \
                 and neither as busy nor as idle.",
            );
        }
        let mut findings = run.events.iter().map(|event| &event.finding);
        if findings.any(|finding| finding.code.hides_processes()) {
            notes.push(
                "Some processes were hidden from the recorder, so their use has no owner. \
                 Record as root on the host.",
            );
        }
        notes
    }
}

fn row_of(run: &Run, mut group: Group) -> UsageRow {
    group.gpus.sort();
    let mut split_by = Vec::new();
    // A first reading has no loads yet, which is not worth a mark.
    let min_seconds = (group.seconds_split_by_load + group.seconds_split_by_memory) / 20.0;
    if group.seconds_split_by_load > min_seconds {
        split_by.push("load");
    }
    if group.seconds_split_by_memory > min_seconds {
        split_by.push("memory");
    }
    let peak_memory = Some(Bytes(group.peak_memory() as u64)).filter(|&peak| peak > Bytes::ZERO);
    let no_owner = match group.kind {
        kind if kind != OwnerKind::User && run.lack.is_none() => {
            format!("(no {})", kind.name())
        }
        _ => "(unknown)".into(),
    };
    UsageRow {
        name: Some(group.name.unwrap_or(no_owner)),
        gpus: group.gpus,
        time: Some(group.time).filter(|time| time.held_seconds > 0.0),
        peak_memory,
        split_by,
    }
}

/// A GPU counts for as long as anything was known of it, were that only who held it.
fn time_of_machine(run: &Run, gpus: &[GpuAccount]) -> GpuTime {
    let end = run.span().end;
    let mut machine = GpuTime::default();
    for gpu in gpus {
        let series = run
            .series
            .iter()
            .filter(|series| series.process.is_none() && series.label == gpu.label);
        let known_seconds = series.map(|series| series.totals(end).known_seconds);
        let held_seconds = known_seconds.fold(gpu.time.held_seconds, f64::max);
        machine.add(
            GpuTime {
                held_seconds,
                ..gpu.time
            },
            1.0,
        );
    }
    machine
}

fn without_rounding_errors(time: GpuTime) -> GpuTime {
    let cleaned = |amount: f64| if amount < MIN_SECONDS { 0.0 } else { amount };
    let is_rated = cleaned(time.rated_seconds()) > 0.0;
    GpuTime {
        held_seconds: cleaned(time.held_seconds),
        busy_seconds: time.busy_seconds.filter(|_| is_rated).map(cleaned),
        idle_seconds: time.idle_seconds.filter(|_| is_rated).map(cleaned),
        stuck_seconds: cleaned(time.stuck_seconds),
        joules: time.joules.map(cleaned),
    }
}
