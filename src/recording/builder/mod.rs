//! Builds a [`Run`] from records, or from the values of an importer.
//!
//! Each value goes to four consumers: the totals of its [`Series`](super::Series), the accounts of
//! who used which GPU, the page's points, and a [`Listener`] such as an export.

mod annotations;
mod declarations;
mod folding;
mod listener;
mod points;
mod presence;
mod registry;

use super::accounts::Change;
use super::header::Reason;
use super::record::{End, Record, Sample, Segment};
use super::run::{Run, RunPart};
use super::selection::{Selection, Window};
use super::{Point, Ticks, seconds};
use crate::snapshot::panel::{Metric, Timing};
use crate::units::ProcessId;
pub use annotations::Bursts;
use annotations::{Breaks, OpenRegions};
pub use declarations::ChosenFamily;
use folding::Folding;
use listener::Feed;
pub use listener::Listener;
pub use points::KeptPoints;
use points::PointBudget;
use presence::Presence;
use registry::{Registry, SeriesHandle};
use std::time::Duration;

/// The run so far, and what is needed only while it grows.
#[derive(Default)]
pub struct RunBuilder<'a> {
    pub run: Run,
    /// The processes of `--pid`, and their descendants.
    pub family: ChosenFamily,
    registry: Registry,
    /// The series of the current segment, by the numbers that its samples use.
    numbered: Vec<Option<SeriesHandle>>,
    /// A segment has begun, and its end line has not come.
    lacks_end_line: bool,
    /// The time of the latest mark, unless a sample has followed it.
    trailing_mark: Option<Ticks>,
    breaks: Breaks,
    presence: Presence,
    folding: Folding,
    bursts: Bursts,
    regions: OpenRegions,
    points: PointBudget,
    feed: Option<Feed<'a>>,
}

impl<'a> RunBuilder<'a> {
    pub fn new(
        selection: Selection,
        kept: KeptPoints,
        listener: Option<&'a mut dyn Listener>,
    ) -> Self {
        RunBuilder {
            family: ChosenFamily::of(&selection.pids),
            run: Run::new(selection, kept != KeptPoints::None),
            points: PointBudget::keeping(kept),
            feed: listener.map(Feed::new),
            ..RunBuilder::default()
        }
    }

    /// Whether the listener wants no more, so that reading on is useless.
    pub fn is_abandoned(&self) -> bool {
        self.feed.as_ref().is_some_and(Feed::is_abandoned)
    }

    /// For how long marks have gone on after the last sample.
    pub fn time_with_only_marks(&self) -> Duration {
        let length = self.trailing_mark.map_or(0, |at| at - self.run.latest());
        Duration::try_from_secs_f64(seconds(length)).unwrap_or_default()
    }

    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Segment(segment) => self.begin_segment(segment),
            Record::Series(series) => self.declare_series(series),
            Record::Process(process) => self.declare_process(process),
            Record::Exit { process, at } => self.end_process(process, at),
            Record::Peak { process, at, rss } => self.add_peak(process, at, rss),
            Record::Sample(sample) => self.add_sample(sample),
            Record::Event { event, burst } => self.bursts.add(&mut self.run.events, event, burst),
            Record::Cleared(event) => self.run.cleared.push(event),
            Record::Mark { kind, name, at } => {
                self.trailing_mark = Some(at);
                self.regions.add(&mut self.run, kind, name, at);
            }
            Record::Cost(cost) => self.run.cost.add(cost),
            Record::End(end) => self.end_file(end),
            Record::Lack(lack) => self.run.lack = self.run.lack.max(Some(lack)),
        }
    }

    /// Call this after the last record or value.
    pub fn finish(&mut self) {
        self.end_segment();
        if self.lacks_end_line {
            let time = self.run.time(self.run.latest());
            self.run.note(format!(
                "The recording breaks off at {time}: it is still running, or was killed, \
                 or its disk was full. All that was written is shown."
            ));
        }
        if self.run.has_ended {
            self.regions.end_all(&mut self.run);
        }
        self.end_all_missing();
        self.settle_all();
        if let Some(feed) = &mut self.feed {
            feed.finish(&self.run);
        }
        self.points.even_out(&mut self.run);
    }

    fn begin_segment(&mut self, segment: Segment) {
        self.end_segment();
        if self.run.parts.is_empty() {
            self.run.origin = segment.run_origin;
            if segment.reason == Some(Reason::Rotation) && self.run.window.since.is_none() {
                let note = "The recording began before this; \
                            the files of that time are gone or were not given.";
                self.run.note(note.into());
            }
        }
        if let Some(gap) = &segment.break_before {
            // The note that lists the runs tells the time between two commands.
            let is_between_commands =
                segment.has_own_processes && self.run.has_ended && gap.length >= 0;
            if !is_between_commands {
                self.breaks.note(&mut self.run, gap);
            }
            // No value holds across a break, though a process may live through it.
            self.close_missing_series();
            self.bursts = Bursts::default();
        }
        if self.run.window.since >= Some(segment.start) {
            // What earlier segments lack lies before the window.
            self.run.lack = None;
        }
        let is_start = segment.reason == Some(Reason::Start);
        if is_start {
            self.family.forget_living();
        }
        let run = &mut self.run;
        if is_start || run.parts.is_empty() {
            self.regions.end_all(run);
            let end = run.latest();
            if let Some(earlier) = run.parts.last_mut() {
                earlier.end = Some(end);
            }
            run.parts.push(RunPart {
                start: segment.start,
                end: None,
                is_whole: is_start,
                has_own_processes: segment.has_own_processes,
                has_peaks: segment.has_peaks,
                is_command_chosen: !run.selection.chooses_processes(),
                command: segment.command,
                exit_status: None,
            });
        }
        run.cover(segment.start);
        run.hostname = segment.hostname;
        run.has_ended = false;
        self.presence.begin_segment(run.latest());
        self.lacks_end_line = true;
    }

    fn add_sample(&mut self, sample: &Sample) {
        self.trailing_mark = None;
        self.run.cover(sample.at);
        for value in &sample.values {
            // A process that has been folded or dropped can still have its series ended.
            let handle = self.numbered.get(value.series).copied().flatten();
            let Some(position) = handle.and_then(|handle| handle.position_in(&self.run)) else {
                continue;
            };
            match self.run.panels[self.run.series[position].panel].timing {
                Timing::Mean => self.push(position, sample.at - sample.length, value.value),
                Timing::Level if value.value.is_nan() => self.close(position, sample.at),
                Timing::Level => self.push(position, sample.at, value.value),
            }
        }
        self.end_overdue();
        self.settle_due();
    }

    /// The peak is shown for the last tick before the sample that learned of it.
    fn add_peak(&mut self, id: ProcessId, at: Ticks, rss: f64) {
        let Some(process) = self.registry.find_process(id) else {
            return;
        };
        let process = &self.run.processes[process];
        let is_rss = |&position: &usize| {
            let series = &self.run.series[position];
            series.metric() == Some(Metric::ProcessRss) && series.variant.is_empty()
        };
        let Some(position) = process.series.iter().copied().find(is_rss) else {
            return;
        };
        let Window { since, until } = self.run.window;
        if since.is_some_and(|since| at <= since + 1) || until.is_some_and(|until| at >= until) {
            return;
        }
        if process.is_recorded {
            self.run.accounts.together.note_single_peak(rss);
        }
        if let Some(feed) = &mut self.feed {
            feed.enter_window(&self.run);
        }
        let before = self.run.series[position]
            .last
            .map_or(f64::NAN, |last| last.value);
        self.extend_series(
            position,
            Point {
                at: at - 1,
                value: rss,
            },
        );
        self.extend_series(position, Point { at, value: before });
    }

    fn end_file(&mut self, end: End) {
        // Nothing says when that peak was, or whose.
        let Window { since, until } = self.run.window;
        let is_all_chosen = self.run.parts.last().is_some_and(|part| {
            part.is_whole
                && part.is_command_chosen
                && since.is_none_or(|since| since <= part.start)
                && until.is_none_or(|until| until >= self.run.latest())
        });
        if let Some(rss) = end.peak_rss.filter(|_| is_all_chosen) {
            self.run.accounts.together.note_single_peak(rss);
        }
        self.lacks_end_line = false;
        self.run.has_ended = !end.is_continued;
        if let Some(part) = self.run.parts.last_mut() {
            part.exit_status = end.exit_status;
        }
        if let Some(at) = end.at {
            self.run.cover(at);
        }
    }
}

/// Hands each new value of a series to its consumers.
impl RunBuilder<'_> {
    /// Gives a series a value from `at` on; NaN begins a gap. A value from before the window moves
    /// to the window's start, because it may still hold there.
    pub fn push(&mut self, position: usize, at: Ticks, value: f64) {
        let window = self.run.window;
        if window.until.is_some_and(|until| at >= until) {
            return;
        }
        let mut point = Point { at, value };
        if let Some(since) = window.since.filter(|&since| at <= since) {
            self.run.accounts.note_value_before_window(position, point);
            point.at = since;
        } else if let Some(feed) = &mut self.feed {
            feed.enter_window(&self.run);
        }
        self.account_for(position, point);
        self.extend_series(position, point);
    }

    /// Tells every consumer but the accounts.
    fn extend_series(&mut self, position: usize, point: Point) {
        let series = &mut self.run.series[position];
        let points_before = series.points.len();
        let has_changed = series.push(point);
        self.points.count += series.points.len() - points_before;
        if has_changed && let Some(feed) = &mut self.feed {
            feed.hand_over_last(&self.run, position);
        }
        self.points.enforce(&mut self.run);
    }

    /// Begins a gap. The last value is made to last at least one tick, or a spike in the last
    /// sample would be lost. The exception is a value that was moved to the start of the window.
    pub fn close(&mut self, position: usize, mut at: Ticks) {
        if let Some(last) = self.run.series[position].last
            && Some(last.at) != self.run.window.since
        {
            at = at.max(last.at + 1);
        }
        self.push(position, at, f64::NAN);
    }

    /// Call this when more has become known about a process that has values already.
    pub(super) fn account_again_for(&mut self, process: usize, at: Ticks) {
        let start = self.run.span().start;
        let at = at.min(self.run.window.until.unwrap_or(at)).max(start);
        for number in 0..self.run.processes[process].series.len() {
            let position = self.run.processes[process].series[number];
            if let Some(last) = self.run.series[position].open_point() {
                self.account_for(
                    position,
                    Point {
                        at: at.max(last.at),
                        ..last
                    },
                );
            }
        }
    }

    fn account_for(&mut self, series: usize, point: Point) {
        let process = self.run.series[series].process;
        self.points.count += self.run.accounts.observe(Change {
            series,
            process,
            is_recorded: process.is_some_and(|process| self.run.processes[process].is_recorded),
            at: point.at,
            value: point.known_value(),
        });
    }
}
