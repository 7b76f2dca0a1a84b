//! What the files before a window still mean within it: a state that one of their events began may
//! hold, and once a parent has ended, no later line ties its children to `--pid`.

use super::builder::{Bursts, ChosenFamily, RunBuilder};
use super::header::Reason;
use super::listing;
use super::reader::Reader;
use super::record::Record;
use crate::os::files;
use crate::os::lines::Lines;
use std::path::PathBuf;

/// Tells `builder` of all since the recorder last started. A file that cannot be read is passed
/// over, since nothing of it was asked for.
pub fn read(paths: &[PathBuf], builder: &mut RunBuilder<'_>) {
    let is_start = |path: &PathBuf| {
        listing::first_header(path).is_some_and(|header| header.reason == Some(Reason::Start))
    };
    let first = paths.iter().rposition(is_start).unwrap_or(0);
    let run = &mut builder.run;
    let named = &run.selection.pids;
    let mut wanted = vec!["header", "event", "cleared"];
    if !named.is_empty() {
        wanted.extend(["process", "exit"]);
    }
    let mut family = ChosenFamily::of(named);
    let mut bursts = Bursts::default();
    let mut on_record = |record: Record<'_>| match record {
        Record::Segment(segment) if segment.reason == Some(Reason::Start) => {
            run.events.clear();
            bursts = Bursts::default();
            family = ChosenFamily::of(named);
        }
        Record::Event { event, burst } => bursts.add(&mut run.events, event, burst),
        Record::Cleared(event) => run.cleared.push(event),
        Record::Process(process) => _ = family.admits(process.id.pid, process.parent),
        Record::Exit { process, .. } => family.note_exit(process.pid),
        _ => {}
    };
    for file in paths[first..]
        .iter()
        .filter_map(|path| files::open(path).ok())
    {
        let mut reader = Reader::counting_from(run.origin);
        let _ = Lines::new(Box::new(file)).finish(&mut |line| {
            // The recorder writes the type first, so most lines need not be parsed.
            let may_be_wanted = match line.strip_prefix(b"{\"type\":\"") {
                Some(kind) => wanted
                    .iter()
                    .any(|wanted| kind.starts_with(wanted.as_bytes())),
                None => !line.starts_with(b"["),
            };
            if may_be_wanted {
                let _ = reader.feed(line, &mut on_record);
            }
        });
    }
    if family.is_alive() {
        builder.family = family;
    }
}
