//! `gpuwho hosts`: a line for each machine, the list of free cards, and the JSON.

use super::json::preamble;
use super::line::{Line, Style, flow};
use super::theme::{severity_style, severity_symbol};
use crate::snapshot::finding::{Code, Severity};
use crate::snapshot::gpu::{DeviceKind, Gpu, Health};
use crate::snapshot::owner::user_names;
use crate::snapshot::progress::Verdict;
use crate::snapshot::remote::{Answer, RemoteHost};
use crate::text::{counted, width};
use crate::units::{Bytes, rough_span};
use crate::wire::json_reader::Value;
use crate::wire::json_writer::{Spacing, Writer};
use std::cmp::Reverse;

const GAP: usize = 2;
const CELL_WIDTH: usize = 3;
/// More users than fit are counted.
const USERS_WIDTH: usize = 18;
const LEGEND: [&str; 6] = [
    "97 load in %",
    ". free",
    "S stuck",
    "! suspect",
    "✗ failed",
    "? unknown",
];

/// A table whose rows have one line each.
pub struct Table {
    pub heading: Line,
    pub rows: Vec<Line>,
    /// The totals, and the legend.
    pub footer: Vec<Line>,
}

/// The positions of the machines as they are shown: in the user's order, or else the freest first.
pub fn order(hosts: &[RemoteHost], is_freest_first: bool) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..hosts.len());
    if is_freest_first {
        positions.sort_by_key(|&position| {
            let free = || hosts[position].free_gpus();
            Reverse((
                free().count(),
                free().filter_map(|gpu| gpu.memory.free).sum::<Bytes>(),
            ))
        });
    }
    positions
}

/// The lines may be wider than `room`, which only the footer keeps to.
pub fn table(hosts: &[&RemoteHost], room: usize) -> Table {
    let mut rows = vec![
        ["HOST", "GPUS", "FREE", "USERS", "FINDING"]
            .map(Line::dim)
            .to_vec(),
    ];
    rows.extend(hosts.iter().map(|host| cells(host)));
    let mut lines = aligned(rows);
    let mut footer = flow(totals(hosts), GAP, room);
    footer.extend(flow(LEGEND.map(Line::dim), GAP, room));
    Table {
        heading: lines.remove(0),
        rows: lines,
        footer,
    }
}

/// The last cell of a row takes what room it needs, and widens no column.
fn aligned(rows: Vec<Vec<Line>>) -> Vec<Line> {
    let width_of = |column: usize| {
        rows.iter()
            .filter(|row| column + 1 < row.len())
            .map(|row| row[column].width())
            .max()
    };
    let widths = Vec::from_iter((0..).map_while(width_of));
    let joined = |mut row: Vec<Line>| {
        let last = row.pop().unwrap_or_default();
        let padded = row
            .into_iter()
            .zip(&widths)
            .map(|(cell, width)| cell.left_in(width + GAP));
        padded.fold(Line::default(), Line::then).then(last)
    };
    rows.into_iter().map(joined).collect()
}

fn cells(host: &RemoteHost) -> Vec<Line> {
    let name = Line::of(&host.name, Style::Bold);
    let Some(answer) = &host.answer else {
        return vec![name, trouble(host).unwrap_or(Line::dim("connecting…"))];
    };
    let gpus = Vec::from_iter(
        answer
            .snapshot
            .gpus
            .iter()
            .filter(|gpu| gpu.kind == DeviceKind::Gpu),
    );
    let row = gpus
        .iter()
        .map(|gpu| cell(gpu).right_in(CELL_WIDTH).and(" ", Style::Plain))
        .fold(Line::default(), Line::then);
    if let Some(trouble) = trouble(host) {
        return vec![name, row.styled(Style::Dim), trouble];
    }
    let free = host.free_gpus().count();
    let style = if free > 0 { Style::Green } else { Style::Plain };
    vec![
        name,
        row,
        Line::of(format!("{free}/{}", gpus.len()), style),
        users(&gpus),
        worst_finding(answer),
    ]
}

/// Why its line is not of the present, if it is not.
pub fn trouble_in_words(host: &RemoteHost) -> Option<String> {
    let age = host
        .stale_seconds
        .map(|seconds| format!("{} old", rough_span(seconds)));
    age.into_iter()
        .chain(host.error.clone())
        .reduce(|age, cause| format!("{age}: {cause}"))
}

fn trouble(host: &RemoteHost) -> Option<Line> {
    let severity = if host.error.is_some() {
        Severity::Critical
    } else {
        Severity::Warning
    };
    trouble_in_words(host).map(|words| marked(severity, &words))
}

fn marked(severity: Severity, words: &str) -> Line {
    Line::of(
        format!("{} {words}", severity_symbol(severity)),
        severity_style(severity),
    )
}

fn cell(gpu: &Gpu) -> Line {
    match (gpu.health, gpu.load_over_time()) {
        (Health::Failed, _) => Line::of("✗", Style::Red),
        _ if gpu.progress == Some(Verdict::Stuck) => Line::of("S", Style::Red),
        (Health::Suspect, _) => Line::of("!", Style::Yellow),
        _ if gpu.is_free == Some(true) => Line::of(".", Style::Green),
        (_, Some(load)) => Line::plain(format!("{load:.0}")),
        (_, None) => Line::dim("?"),
    }
}

fn users(gpus: &[&Gpu]) -> Line {
    let owners = gpus.iter().flat_map(|gpu| {
        gpu.users
            .iter()
            .chain(gpu.allocated_to.iter().map(|given| &given.owner))
    });
    let names = user_names(&Vec::from_iter(owners.cloned()));
    let listing = |shown: usize| match names.len() - shown {
        0 => names.join(","),
        more => format!("{} +{more}", names[..shown].join(",")),
    };
    let fitting = (1..=names.len().min(USERS_WIDTH))
        .rev()
        .map(listing)
        .find(|text| width(text) <= USERS_WIDTH);
    Line::known(fitting.or((!names.is_empty()).then(|| listing(1)))).cut(USERS_WIDTH)
}

/// "ok" is said only of GPUs that were read, and with what could not be.
fn worst_finding(answer: &Answer) -> Line {
    let snapshot = &answer.snapshot;
    let mut warnings = snapshot
        .findings
        .iter()
        .filter(|finding| finding.severity >= Severity::Warning);
    if let Some(worst) = warnings.next() {
        let count = match warnings.count() {
            0 => String::new(),
            more => format!(" (+{more})"),
        };
        return marked(worst.severity, &worst.message).and(count, Style::Dim);
    }
    let unknown = snapshot
        .accelerators()
        .filter(|gpu| gpu.health != Health::Ok)
        .count();
    if snapshot.gpus.is_empty() {
        Line::dim("no GPU")
    } else if unknown > 0 {
        Line::dim(format!("{} not checked", counted(unknown, "GPU")))
    } else if answer.is_of_older_release {
        Line::dim("ok; its older gpuwho reads no kernel log")
    } else if snapshot.has_finding(Code::LogUnread) {
        Line::dim("ok; kernel log not read")
    } else {
        Line::of("ok", Style::Green)
    }
}

fn totals(hosts: &[&RemoteHost]) -> Vec<Line> {
    let gpus = || hosts.iter().flat_map(|host| host.gpus());
    let count = |test: fn(&&Gpu) -> bool| gpus().filter(test).count();
    let answering = hosts.iter().filter(|host| host.current().is_some()).count();
    let mut totals = vec![
        Line::of(
            format!(
                "{} on {}:",
                counted(gpus().count(), "GPU"),
                counted(answering, "host")
            ),
            Style::Bold,
        ),
        Line::plain(format!("{} free", count(|gpu| gpu.is_free == Some(true)))),
    ];
    let silent = hosts
        .iter()
        .filter(|host| host.current().is_none() && !host.is_awaited())
        .count();
    for (number, words, style) in [
        (
            count(|gpu| gpu.progress == Some(Verdict::Stuck)),
            "stuck",
            Style::Red,
        ),
        (
            count(|gpu| gpu.health == Health::Suspect),
            "suspect",
            Style::Yellow,
        ),
        (
            count(|gpu| gpu.health == Health::Failed),
            "failed",
            Style::Red,
        ),
    ] {
        totals.extend((number > 0).then(|| Line::of(format!("{number} {words}"), style)));
    }
    totals.extend((silent > 0).then(|| {
        Line::of(
            format!("no answer from {}", counted(silent, "host")),
            Style::Red,
        )
    }));
    totals
}

/// For `--idle`. As in `gpus`, no cell holds a blank.
pub fn free_cards(hosts: &[&RemoteHost]) -> Vec<Line> {
    let mut rows = vec![["HOST", "GPU", "FREE", "NAME"].map(Line::plain).to_vec()];
    for host in hosts {
        rows.extend(host.free_gpus().map(|gpu| {
            vec![
                Line::plain(&host.name),
                Line::plain(gpu.index.to_string()),
                Line::known(
                    gpu.memory
                        .free
                        .map(|free| free.to_string().replace(' ', "")),
                ),
                Line::plain(gpu.name.replace(char::is_whitespace, "_")),
            ]
        }));
    }
    if rows.len() > 1 {
        aligned(rows)
    } else {
        Vec::new()
    }
}

/// Gives the document to `print` a machine at a time.
pub fn json(hosts: &[&RemoteHost], spacing: Spacing, print: &mut dyn FnMut(String)) {
    let mut out = Writer::new(spacing);
    out.object_with(|out| {
        preamble(out);
        out.begin_field("hosts");
        out.array_with(|out| {
            for host in hosts {
                out.begin_item();
                out.object(&[
                    ("name", &host.name),
                    ("error", &host.error),
                    ("stale_seconds", &host.stale_seconds),
                    (
                        "free_gpus",
                        &Vec::from_iter(host.free_gpus().map(|gpu| gpu.index.0)),
                    ),
                    (
                        "snapshot",
                        &host
                            .answer
                            .as_ref()
                            .and_then(|answer| Value::parse(&answer.json)),
                    ),
                ]);
                print(out.take_text());
            }
        });
    });
    print(out.take_text() + "\n");
}
