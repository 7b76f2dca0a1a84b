//! The `event` lines of a recording.

use crate::recording::run::Run;
use crate::recording::{BurstRevision, Ticks, seconds};
use crate::snapshot::event::{Certainty, Event};
use crate::snapshot::finding::{Cause, Code, Finding, Severity};
use crate::text::clean;
use crate::wire::json_object::Object;
use crate::wire::json_reader::Value;

#[derive(Default)]
pub struct EventReader {
    /// The latest burst of kernel faults. No earlier one is ever revised.
    burst: Option<BurstRevision>,
    /// The positions of its events in the run.
    burst_indexes: Vec<usize>,
}

impl EventReader {
    /// Returns `None` for a damaged line.
    pub fn read(&mut self, run: &mut Run, line: &Object<'_>, at: Ticks) -> Option<()> {
        let event = parse_event(line, at)?;
        if let Some(burst) = parse_burst(line) {
            self.enter_burst(run, burst);
            self.burst_indexes.push(run.events.len());
        }
        run.events.push(event);
        Some(())
    }

    pub fn read_cleared(run: &mut Run, line: &Object<'_>, at: Ticks) -> Option<()> {
        run.cleared.push(parse_event(line, at)?);
        Some(())
    }

    /// After a break, the same number may stand for another burst.
    pub fn forget_burst(&mut self) {
        self.burst = None;
    }

    /// A later revision of a burst replaces the events of the one before.
    fn enter_burst(&mut self, run: &mut Run, burst: BurstRevision) {
        let earlier = self.burst.replace(burst);
        if earlier == Some(burst) {
            return;
        }
        if earlier.is_some_and(|earlier| earlier.number == burst.number) {
            for &index in self.burst_indexes.iter().rev() {
                run.events.remove(index);
            }
        }
        self.burst_indexes.clear();
    }
}

fn parse_burst(line: &Object<'_>) -> Option<BurstRevision> {
    Some(BurstRevision {
        number: line.get("burst").unsigned()?,
        revision: line.get("revision").unsigned()?,
    })
}

fn parse_event(line: &Object<'_>, at: Ticks) -> Option<Event> {
    let text = |value: Value<'_>| value.string().map(clean);
    let severity = Severity::ALL
        .into_iter()
        .find(|severity| line.get("severity").is(severity.name()))?;
    let code = Code::named(&line.get("code").string()?).unwrap_or(Code::Other);
    let message = text(line.get("message"))?;
    let pid = line.get("pid").unsigned();
    let finding = Finding {
        gpu: line.get("gpu").name(),
        pid: pid.and_then(|pid| pid.try_into().ok()),
        evidence: line.get("evidence").items().filter_map(text).collect(),
        cause: line
            .get("cause")
            .string()
            .and_then(|name| Cause::named(&name)),
        next_step: text(line.get("next_step")).map(Into::into),
        ..Finding::new(severity, code, message)
    };
    let certainty = if line.get("certainty").is("fact") {
        Certainty::Fact
    } else {
        Certainty::Likely
    };
    Some(Event {
        seconds: seconds(at),
        certainty,
        lasts: line.get("lasts").is_true(),
        finding,
    })
}
