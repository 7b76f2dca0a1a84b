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

/// What a GPU is called.
#[derive(Clone)]
pub struct GpuName {
    /// `None` in a report of one machine.
    pub machine: Option<String>,
    pub label: String,
    /// For a GPU without one, its label stands in.
    pub address: String,
}

/// What one owner has had of the GPUs.
#[derive(Clone, Default)]
pub struct UsageRow {
    /// `None` for the time that nobody is known to have held.
    pub name: Option<String>,
    pub gpus: Vec<GpuName>,
    /// Those of a job.
    pub users: Vec<String>,
    /// `None` where the recording does not say which GPUs it held.
    pub time: Option<GpuTime>,
    pub peak_memory: Option<Bytes>,
    /// How cards that it shared with others were split: by `load`, `memory`, or both.
    pub split_by: Vec<&'static str>,
}

impl UsageRow {
    /// Among several machines, each has its machine's name and a `/` in front.
    pub fn addresses(&self) -> Vec<String> {
        let address = |gpu: &GpuName| match &gpu.machine {
            Some(machine) => format!("{machine}/{}", gpu.address),
            None => gpu.address.clone(),
        };
        self.gpus.iter().map(address).collect()
    }

    /// Peaks on two machines may lie at different times, so they do not add up.
    fn add(&mut self, other: UsageRow) {
        self.gpus.extend(other.gpus);
        add_new(&mut self.users, other.users);
        add_new(&mut self.split_by, other.split_by);
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        if let Some(time) = other.time {
            self.time.get_or_insert_default().add(time, 1.0);
        }
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: Vec<T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// The use of the GPUs by one kind of owner.
pub struct Usage {
    pub kind: OwnerKind,
    /// Worst waste first, and last what nobody held.
    pub rows: Vec<UsageRow>,
    /// The rows add up to this.
    pub machine: GpuTime,
    /// The recording says which GPU each process held.
    pub is_placed: bool,
    /// What the figures leave out.
    pub limitations: Vec<&'static str>,
}

impl Usage {
    pub fn of(run: &Run, kind: OwnerKind) -> Usage {
        let Balance { gpus, mut groups } = run.accounts.balance(run.span().end);
        groups.retain(|group| {
            group.kind == kind && (group.time.held_seconds > 0.0 || group.peak_memory() > 0.0)
        });
        let machine = time_of_machine(run, &gpus);
        let mut rest = machine;
        for group in &groups {
            rest.add(group.time, -1.0);
        }
        let mut rows = Vec::from_iter(groups.into_iter().map(|group| row_of(run, group)));
        if !run.accounts.gpus.is_empty() {
            rows.push(UsageRow {
                time: Some(without_rounding_errors(rest)),
                ..UsageRow::default()
            });
        }
        let mut usage = Usage {
            kind,
            rows,
            machine,
            is_placed: run.lack != Some(Lack::HolderGpus),
            limitations: Usage::limitations(run, machine),
        };
        usage.sort();
        usage
    }

    /// For a sum over machines, to which none has been added yet.
    pub fn empty(kind: OwnerKind) -> Usage {
        Usage {
            kind,
            rows: Vec::new(),
            machine: GpuTime::default(),
            is_placed: true,
            limitations: vec!["Peak memory is the highest on one machine."],
        }
    }

    /// Adds the rows of another machine to those of the same names.
    pub fn add(&mut self, machine: &str, other: Usage) {
        for mut row in other.rows {
            row.gpus
                .iter_mut()
                .for_each(|gpu| gpu.machine = Some(machine.into()));
            match self.rows.iter_mut().find(|known| known.name == row.name) {
                Some(known) => known.add(row),
                None => self.rows.push(row),
            }
        }
        self.machine.add(other.machine, 1.0);
        self.is_placed &= other.is_placed;
        add_new(&mut self.limitations, other.limitations);
        self.sort();
    }

    fn sort(&mut self) {
        self.rows.sort_by_key(|row| {
            let time = row.time.unwrap_or_default();
            Reverse((
                row.name.is_some(),
                time.idle_seconds.map(ticks),
                ticks(time.held_seconds),
                row.peak_memory,
            ))
        });
    }

    fn limitations(run: &Run, machine: GpuTime) -> Vec<&'static str> {
        let mut notes = Vec::from_iter(run.lack.map(Lack::usage_note));
        if machine.rated_seconds() < machine.held_seconds * 0.98 {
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

fn name_of(gpu: &GpuAccount) -> GpuName {
    GpuName {
        machine: None,
        label: gpu.label.clone(),
        address: gpu.address.clone().unwrap_or(gpu.label.clone()),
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
        gpus: group
            .gpus
            .iter()
            .map(|&gpu| name_of(&run.accounts.gpus[gpu]))
            .collect(),
        users: group.users,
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
