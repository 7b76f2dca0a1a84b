//! The `mark` lines of a recording.

use crate::recording::marks::MarkKind;
use crate::recording::run::{Mark, Run};
use crate::recording::{Ticks, ticks};
use crate::wire::json_object::Object;

use std::collections::BTreeMap;

/// About ten years. Scripts write marks too, and one that counts milliseconds is further off.
const FURTHEST_FROM_ORIGIN_SECONDS: f64 = 3e8;

#[derive(Default)]
pub struct MarkReader {
    /// By name, the positions in the run of the regions that have not ended, innermost last.
    open_regions: BTreeMap<String, Vec<usize>>,
}

impl MarkReader {
    /// `shift` is that of the line's segment. Returns `None` for a damaged line.
    pub fn read(&mut self, run: &mut Run, line: &Object<'_>, shift: Ticks) -> Option<()> {
        let since_origin = line.get("time").number()? - run.origin.unix_seconds;
        if since_origin.abs() >= FURTHEST_FROM_ORIGIN_SECONDS {
            return None;
        }
        let at = ticks(since_origin) + shift;
        let name = line.get("name").name()?;
        let kind = line.get("kind");
        if kind.is(MarkKind::Begin.name()) {
            self.begin_region(run, name, at);
        } else if kind.is(MarkKind::End.name()) {
            self.end_region(run, name, at);
        } else {
            run.marks.push(Mark {
                name,
                is_region: false,
                start: at,
                end: None,
            });
        }
        Some(())
    }

    /// A region that was left open ends with its run.
    pub fn end_open_regions(&mut self, run: &mut Run) {
        let end = run.latest();
        for index in std::mem::take(&mut self.open_regions)
            .into_values()
            .flatten()
        {
            let region = &mut run.marks[index];
            region.end = Some(end.max(region.start));
        }
    }

    fn begin_region(&mut self, run: &mut Run, name: String, at: Ticks) {
        let open = self.open_regions.entry(name.clone()).or_default();
        open.push(run.marks.len());
        run.marks.push(Mark {
            name,
            is_region: true,
            start: at,
            end: None,
        });
    }

    fn end_region(&mut self, run: &mut Run, name: String, at: Ticks) {
        match self.open_regions.get_mut(&name).and_then(Vec::pop) {
            Some(index) => {
                let region = &mut run.marks[index];
                region.end = Some(at.max(region.start));
            }
            // The region began before its run did.
            None => run.marks.push(Mark {
                name,
                is_region: true,
                start: run
                    .parts
                    .last()
                    .map_or(run.earliest(), |part| part.start)
                    .min(at),
                end: Some(at),
            }),
        }
    }
}
