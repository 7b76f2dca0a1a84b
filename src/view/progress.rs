//! What `why` prints, and the live view and the recorder repeat.

use super::json::preamble;
use super::line::{Line, Style, hang, wrap};
use super::theme::Theme;
use crate::snapshot::Snapshot;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::progress::{Frame, JobProgress, Stack, Verdict};
use crate::text::{counted, ranges, width};
use crate::wire::json_writer::{Spacing, With, Writer, document, each};

/// More groups of ranks than this are only counted.
const MAX_ROWS: usize = 8;
const INDENT: usize = 2;

pub fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Stuck => Style::Red,
        Verdict::Slow | Verdict::Waiting => Style::Yellow,
        Verdict::Working => Style::Green,
        Verdict::Idle | Verdict::Unknown => Style::Dim,
    }
}

/// With `all`, every frame of every thread is listed.
pub fn text(jobs: &[JobProgress], all: bool, theme: Theme) -> String {
    let mut lines = Vec::new();
    for job in jobs {
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        lines.extend(job_lines(job, all, theme.layout_width()));
    }
    theme.paint(lines)
}

pub fn job_lines(job: &JobProgress, all: bool, room: usize) -> Vec<Line> {
    let verdict = Line::of(
        job.verdict.name().to_ascii_uppercase() + "  ",
        style_of(job.verdict),
    );
    let heading_room = room.saturating_sub(verdict.width());
    let mut lines = hang(verdict, wrap(&heading(job), Style::Bold, heading_room));
    let room = room.saturating_sub(INDENT);
    let lasted = (job.verdict > Verdict::Working
        && job.lasted_seconds >= job.watched_seconds * 2.0 + 1.0)
        .then(|| {
            format!(
                "It has been so for {}.",
                crate::units::rough_span(job.lasted_seconds)
            )
        });
    let sentences = Vec::from_iter(
        std::iter::once(&job.message)
            .chain(&lasted)
            .chain(&job.evidence)
            .map(String::as_str),
    );
    let mut body = wrap(&sentences.join(" "), Style::Plain, room);
    if all {
        body.extend(job.stacks.iter().flat_map(|stack| whole_stack(stack, room)));
    } else {
        body.extend(rows(job, room));
    }
    if let Some(step) = &job.next_step {
        body.extend(hang(
            Line::dim("Next: "),
            wrap(step, Style::Plain, room.saturating_sub("Next: ".len())),
        ));
    }
    lines.extend(hang(Line::spaces(INDENT), body));
    lines
}

/// Such as `python3 train.py, 4 ranks on GPUs 0-3, alice, job 4101`.
fn heading(job: &JobProgress) -> String {
    let mut processes = match job.ranks[..] {
        [only] => format!("PID {}", only.pid),
        _ => counted(job.ranks.len(), "rank"),
    };
    if !job.gpus.is_empty() {
        let noun = if job.gpus.len() == 1 { "GPU" } else { "GPUs" };
        processes += &format!(
            " on {noun} {}",
            ranges::compress(job.gpus.iter().map(|gpu| gpu.index.0 as u32))
        );
    }
    let parts = [
        Some(job.title.clone()),
        Some(processes),
        OwnerKind::User.of(&job.owner),
        job.owner.summary(),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// One row for each group: its innermost frame and its wait, and below that the user's own frame.
fn rows(job: &JobProgress, room: usize) -> Vec<Line> {
    let stacks = Vec::from_iter(job.stacks.iter().filter(|stack| !stack.is_minor));
    let mut table: Vec<[String; 4]> = Vec::new();
    for stack in stacks.iter().take(MAX_ROWS) {
        let cells = |frame: Option<&Frame>| {
            frame.map_or(Default::default(), |frame| {
                [frame.function.to_string(), frame.short_place()]
            })
        };
        let [function, place] = cells(stack.frames.first());
        table.push([
            stack.label.clone(),
            function,
            place,
            stack.wait.clone().unwrap_or_default(),
        ]);
        if let Some(own @ 1..) = stack.frames.iter().position(Frame::is_users_own) {
            let [function, place] = cells(stack.frames.get(own));
            table.push(["  from".into(), function, place, String::new()]);
        }
    }
    let widths = [0, 1, 2].map(|column| {
        table
            .iter()
            .map(|row| width(&row[column]))
            .max()
            .unwrap_or(0)
            .min(room / 3)
    });
    let mut lines = Vec::new();
    for [cells @ .., wait] in &table {
        let mut line = Line::default();
        for ((cell, columns), style) in cells
            .iter()
            .zip(widths)
            .zip([Style::Plain, Style::Cyan, Style::Plain])
            .filter(|((_, columns), _)| *columns > 0)
        {
            line = line
                .then(Line::of(cell, style).left_in(columns))
                .and("  ", Style::Plain);
        }
        let below = line.width() + width(wait) > room;
        lines.push(trimmed(
            line.and(if below { "" } else { wait }, Style::Dim)
                .cut(room),
        ));
        if below {
            lines.extend(hang(
                Line::spaces(INDENT),
                wrap(wait, Style::Dim, room.saturating_sub(INDENT)),
            ));
        }
    }
    if stacks.len() > MAX_ROWS {
        lines.push(Line::dim(format!(
            "and {} (--all)",
            counted(stacks.len() - MAX_ROWS, "more place")
        )));
    }
    lines
}

fn trimmed(mut line: Line) -> Line {
    while line
        .spans
        .last()
        .is_some_and(|span| span.text.trim().is_empty())
    {
        line.spans.pop();
    }
    line
}

fn whole_stack(stack: &Stack, room: usize) -> Vec<Line> {
    let with_frames = |title: String, stack: &Stack, room: usize| {
        let wait = stack
            .wait
            .as_ref()
            .map_or(String::new(), |wait| format!(": {wait}"));
        let mut lines = wrap(&(title + &wait), Style::Bold, room);
        for frame in stack.frames.iter() {
            let function = Line::spaces(INDENT)
                .and(&*frame.function, Style::Cyan)
                .and("  ", Style::Plain);
            let place = wrap(
                &frame.place(),
                Style::Plain,
                room.saturating_sub(function.width()).max(room / 3),
            );
            lines.extend(hang(function, place));
        }
        lines
    };
    let mut lines = with_frames(stack.label.clone(), stack, room);
    for thread in &stack.threads {
        let noun = if thread.pids.len() == 1 {
            "thread"
        } else {
            "threads"
        };
        let title = format!(
            "{noun} {} ({})",
            ranges::compress(thread.pids.iter().copied()),
            thread.label
        );
        lines.extend(hang(
            Line::spaces(INDENT),
            with_frames(title, thread, room.saturating_sub(INDENT)),
        ));
    }
    lines
}

/// The keys are a promise (docs/json.md).
pub fn json(snapshot: &Snapshot, jobs: &[JobProgress], all: bool) -> String {
    let fill = |out: &mut Writer| {
        preamble(out);
        out.fields(&[
            ("timestamp", &snapshot.time),
            ("hostname", &snapshot.host.hostname),
            (
                "jobs",
                &each(jobs.iter(), |out, job| write_job(out, job, all)),
            ),
        ]);
    };
    document(
        &With(|out: &mut Writer| out.object_with(fill)),
        Spacing::Indented,
    ) + "\n"
}

fn write_job(out: &mut Writer, job: &JobProgress, all: bool) {
    let stacks = job.stacks.iter().filter(|stack| all || !stack.is_minor);
    out.object(&[
        ("name", &job.title),
        ("user", &OwnerKind::User.of(&job.owner)),
        ("owner", &job.owner.summary()),
        ("pids", &job.pids),
        (
            "ranks",
            &Vec::from_iter(job.ranks.iter().map(|rank| rank.pid)),
        ),
        (
            "gpus",
            &Vec::from_iter(job.gpus.iter().map(|gpu| &gpu.address)),
        ),
        ("verdict", &job.verdict.name()),
        ("cause", &job.cause.map(|cause| cause.name())),
        ("culprits", &job.culprits),
        ("message", &job.message),
        ("evidence", &job.evidence),
        ("next_step", &job.next_step),
        ("watched_seconds", &job.watched_seconds),
        (
            "stacks",
            &each(stacks, |out, stack| {
                crate::wire::finding_json::write_stack(out, stack, all)
            }),
        ),
    ]);
}
