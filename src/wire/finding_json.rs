//! The keys of a finding, which the JSON document, recordings and reports share.

use super::json_writer::{ToJson, Writer, each};
use crate::snapshot::event::Event;
use crate::snapshot::finding::Finding;
use crate::snapshot::progress::Stack;

impl ToJson for Finding {
    fn write(&self, out: &mut Writer) {
        out.object_with(|out| finding_fields(out, self));
    }
}

fn finding_fields(out: &mut Writer, finding: &Finding) {
    out.fields(&[
        ("severity", &finding.severity.name()),
        ("code", &finding.code.name()),
        ("gpu", &finding.gpu),
        ("pid", &finding.pid),
        ("message", &finding.message),
        ("evidence", &finding.evidence),
        ("next_step", &finding.next_step.as_deref()),
    ]);
}

pub fn write_stack(out: &mut Writer, stack: &Stack, with_threads: bool) {
    let frames = each(stack.frames.iter(), |out, frame| {
        out.object(&[
            ("file", &&*frame.file),
            ("line", &frame.line),
            ("function", &&*frame.function),
        ])
    });
    out.object_with(|out| {
        out.fields(&[
            ("pids", &stack.pids),
            ("label", &stack.label),
            ("wait", &stack.wait),
            ("frames", &frames),
        ]);
        if with_threads {
            out.field(
                "threads",
                &each(stack.threads.iter(), |out, thread| {
                    write_stack(out, thread, false)
                }),
            );
        }
    });
}

pub fn event_fields(out: &mut Writer, event: &Event) {
    out.field("certainty", &event.certainty.name());
    finding_fields(out, &event.finding);
    if let Some(cause) = event.finding.cause {
        out.field("cause", &cause.name());
    }
}
