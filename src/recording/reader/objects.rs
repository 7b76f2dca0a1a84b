//! The keys of each kind of line but samples and headers. Each function returns `None` for a
//! damaged line.

use crate::recording::header::parse_ticks;
use crate::recording::marks::MarkKind;
use crate::recording::record::{
    Holder, MetricName, OwnerNames, ProcessDeclaration, Record, SeriesDeclaration,
};
use crate::recording::recorded::{Cost, ProbeCost};
use crate::recording::{BurstRevision, Ticks, seconds, ticks};
use crate::snapshot::event::{Certainty, Event};
use crate::snapshot::finding::{Cause, Code, Finding, Severity};
use crate::snapshot::panel::Metric;
use crate::text::clean;
use crate::time::Timestamp;
use crate::units::ProcessId;
use crate::wire::json_reader::{Object, Value};

const MAX_PROBES: usize = 16;
/// About ten years. Scripts write marks too, and one that counts milliseconds is further off.
const MAX_MARK_SECONDS: f64 = 3e8;

/// Where a segment lies on the run's time axis.
#[derive(Clone, Copy)]
pub struct Axis {
    pub run_origin: Timestamp,
    /// Added to the segment's ticks, to get the run's.
    pub offset: Ticks,
    /// The part of the offset that keeps the segment from overlapping the one before.
    pub shift: Ticks,
}

impl Axis {
    /// Reads a time of the segment, and returns it in the run's ticks.
    pub fn time(&self, value: Value<'_>) -> Option<Ticks> {
        Some(parse_ticks(value)? + self.offset)
    }
}

pub fn series(line: &Object<'_>, axis: Axis) -> Option<SeriesDeclaration> {
    let key = line.get("metric");
    let spelled = key.raw_string()?;
    let metric = match Metric::ALL
        .iter()
        .find(|metric| metric.key().as_bytes() == spelled)
    {
        Some(&known) => MetricName::Known(known),
        None => MetricName::Unknown(key.name()?),
    };
    let holder = (metric == MetricName::Known(Metric::HolderMemory)).then(|| {
        Box::new(Holder {
            owners: OwnerNames::read(line),
            owner: line.get("owner").name(),
            rank: small_number(line.get("rank")),
        })
    });
    let process = process_id(line);
    let mut label = line.get("label").name();
    let gpu_address = line.get("gpu").name();
    Some(SeriesDeclaration {
        number: small_number(line.get("id"))? as usize,
        metric,
        process,
        process_name: process.and_then(|_| label.take()),
        label: label.unwrap_or_default(),
        is_of_gpu: gpu_address.is_some(),
        gpu_address,
        variant: line.get("variant").name().unwrap_or_default(),
        ceiling: line
            .get("ceiling")
            .number()
            .filter(|&ceiling| ceiling > 0.0),
        zero_since: axis.time(line.get("zero_since")),
        holder,
    })
}

pub fn process(line: &Object<'_>, axis: Axis) -> Option<ProcessDeclaration> {
    Some(ProcessDeclaration {
        id: process_id(line)?,
        at: axis.time(line.get("t"))?,
        start: axis.time(line.get("start"))?,
        name: line.get("name").name()?,
        parent: small_number(line.get("parent")),
        is_root: line.get("root").is_true(),
        is_recorded: line.get("recorded").boolean(),
        rank: small_number(line.get("rank")),
        user: line.get("user").name(),
        owner: line.get("owner").name(),
        knows_io: line.get("io").is_true(),
    })
}

pub fn exit(line: &Object<'_>, axis: Axis) -> Option<Record<'static>> {
    Some(Record::Exit {
        process: process_id(line)?,
        at: axis.time(line.get("t"))?,
    })
}

pub fn peak(line: &Object<'_>, axis: Axis) -> Option<Record<'static>> {
    Some(Record::Peak {
        process: process_id(line)?,
        at: axis.time(line.get("t"))?,
        rss: line.get("rss").unsigned()? as f64,
    })
}

pub fn event(line: &Object<'_>, axis: Axis) -> Option<Event> {
    let text = |value: Value<'_>| value.string().map(clean);
    let severity = Severity::ALL
        .into_iter()
        .find(|severity| line.get("severity").is(severity.name()))?;
    let code = Code::named(&line.get("code").string()?).unwrap_or(Code::Other);
    let finding = Finding {
        gpu: line.get("gpu").name(),
        pid: small_number(line.get("pid")),
        cause: line
            .get("cause")
            .string()
            .and_then(|name| Cause::named(&name)),
        evidence: line.get("evidence").items().filter_map(text).collect(),
        next_step: text(line.get("next_step")).map(Into::into),
        ..Finding::new(severity, code, text(line.get("message"))?)
    };
    let is_fact = line.get("certainty").is(Certainty::Fact.name());
    Some(Event {
        certainty: if is_fact {
            Certainty::Fact
        } else {
            Certainty::Likely
        },
        lasts: line.get("lasts").is_true(),
        ..finding.fact_at(seconds(axis.time(line.get("t"))?))
    })
}

/// `None` if the event is not part of a burst.
pub fn burst(line: &Object<'_>) -> Option<BurstRevision> {
    Some(BurstRevision {
        number: line.get("burst").unsigned()?,
        revision: line.get("revision").unsigned()?,
    })
}

pub fn mark(line: &Object<'_>, axis: Axis) -> Option<Record<'static>> {
    let since_origin = line.get("time").number()? - axis.run_origin.unix_seconds;
    let kind = [MarkKind::Begin, MarkKind::End]
        .into_iter()
        .find(|kind| line.get("kind").is(kind.name()));
    (since_origin.abs() < MAX_MARK_SECONDS).then_some(Record::Mark {
        kind: kind.unwrap_or(MarkKind::Event),
        name: line.get("name").name()?,
        at: ticks(since_origin) + axis.shift,
    })
}

pub fn cost(line: &Object<'_>) -> Option<Cost> {
    let probe = |probe: Value<'_>| {
        Some(ProbeCost {
            name: probe.get("name").name()?,
            hz: probe.get("hz").number()?,
            samples: probe.get("samples").unsigned()?,
            bytes: probe.get("bytes").unsigned()?,
        })
    };
    Some(Cost {
        seconds: line.get("seconds").number()?,
        cpu_seconds: Some(line.get("cpu_seconds").number()?),
        probes: line
            .get("probes")
            .items()
            .take(MAX_PROBES)
            .map(probe)
            .collect::<Option<_>>()?,
    })
}

fn process_id(line: &Object<'_>) -> Option<ProcessId> {
    Some(ProcessId {
        pid: small_number(line.get("pid"))?,
        born: line.get("born").unsigned()?,
    })
}

fn small_number(value: Value<'_>) -> Option<u32> {
    value.unsigned()?.try_into().ok()
}
