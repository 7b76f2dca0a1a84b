//! What the live view says about its keys: the hints, the list, and the question before a signal.

use super::controls::{Controls, Page, SIGNALS, SignalRequest};
use crate::view::boxes::Options;
use crate::view::boxes::frame::Section;
use crate::view::line::{Line, Style, flow, hang, wrap};

const KEY_WIDTH: usize = 12;
const HINT_GAP: usize = 2;

const KEYS: [(&str, &str); 14] = [
    (
        "Up, Down",
        "Move the selection; also PgUp, PgDn, Home and End",
    ),
    ("Enter", "Open the process, or list the group's processes"),
    ("k", "Send the process a signal, after a confirmation"),
    (
        "/",
        "Filter by name, PID, user, job or model; Enter keeps it",
    ),
    (
        "Esc",
        "Go back; clear the filter, and then the choice of GPU",
    ),
    ("s", "Sort by GPU%, CPU%, PID, name, user, age or memory"),
    ("S", "Reverse the order"),
    ("g", "Group by name, user, job or container"),
    ("Tab", "Show one GPU and its processes, and then the next"),
    ("a", "Show the table of averages"),
    ("c", "Show whole command lines, which can hold keys"),
    ("p", "Pause the picture; averages and events go on"),
    ("?", "This list"),
    ("q", "Quit; also Ctrl+C"),
];

pub fn list_of_keys(room: usize) -> Section {
    let mut section = Section::titled("Keys");
    for (key, meaning) in KEYS {
        let label = Line::of(key, Style::Bold).left_in(KEY_WIDTH);
        section
            .items
            .push(hang(label, wrap(meaning, Style::Plain, room - KEY_WIDTH)));
    }
    section
}

/// As many as fit, the most needed first.
pub fn hints(controls: &Controls, room: usize) -> Line {
    let hints: &[&str] = match controls.page {
        _ if controls.signal_request.is_some() => {
            &["y sends", "n cancels", "Tab chooses the signal"]
        }
        Page::Table if controls.is_typing => &["Enter keeps", "Esc clears"],
        Page::Table => &[
            "q quits",
            "? keys",
            "/ filter",
            "s sort",
            "g group",
            "Enter opens",
            "k signal",
            "Tab GPU",
            "p pause",
        ],
        Page::Process(_) => &["q quits", "Esc goes back", "k signal", "p pause"],
        Page::Help => &["q quits", "Esc goes back"],
    };
    let mut entries = Vec::new();
    if controls.is_paused {
        entries.push(Line::of("PAUSED (p)", Style::Yellow));
    }
    entries.extend(hints.iter().map(|&hint| Line::dim(hint)));
    flow(entries, HINT_GAP, room).swap_remove(0)
}

/// What follows the title of the table, to say how it differs from the whole.
pub fn choices(controls: &Controls, options: Options) -> Line {
    let choice = &controls.choice;
    let mut words = Vec::new();
    if controls.is_typing {
        words.push(format!("/{}_", choice.text));
    } else if !choice.text.is_empty() {
        words.push(format!("/{}", choice.text));
    }
    words.extend(choice.gpu.map(|index| format!("on GPU {index}")));
    words.extend(options.by.map(|grouping| format!("by {}", grouping.name())));
    words.extend(choice.sort.map(|key| format!("sorted by {}", key.name())));
    if choice.is_reversed {
        words.push("reversed".into());
    }
    let mut line = Line::default();
    for word in words {
        line = line.and(" · ", Style::Dim).and(word, Style::Cyan);
    }
    line
}

/// The question before a signal, or else the notice, if there is either.
pub fn message(controls: &Controls, room: usize) -> Option<Section> {
    let lines = match &controls.signal_request {
        Some(request) => question(request, room),
        None => wrap(controls.notice.as_ref()?, Style::Yellow, room),
    };
    Some(Section {
        items: vec![lines],
        ..Section::titled("Signal")
    })
}

fn question(request: &SignalRequest, room: usize) -> Vec<Line> {
    let text = format!("Send SIG{} to {}?", request.signal, request.mention);
    let mut lines = wrap(&text, Style::Yellow, room);
    let choice = |signal: &str| {
        if signal == request.signal {
            Line::of(format!("[{signal}]"), Style::Bold)
        } else {
            Line::dim(format!(" {signal} "))
        }
    };
    lines.extend(flow(SIGNALS.map(choice), 0, room));
    lines
}
