//! `report --csv`.

use super::Export;
use crate::recording::run::Run;
use crate::recording::{Point, Series};
use crate::report::usage::Usage;
use crate::time::Timestamp;
use crate::wire::json_writer::compact;
use std::fmt::Write;

/// A spreadsheet runs a cell that begins with one of these, or with its full-width form.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Writes one row for each value.
#[derive(Default)]
pub struct Csv {
    /// The Unix time of the last row, in whole seconds, and how it is written.
    second: i64,
    second_as_text: String,
}

impl Export for Csv {
    fn opening(&self) -> &'static str {
        "time,seconds,metric,gpu,pid,name,variant,value,unit\n"
    }

    fn add_point(&mut self, text: &mut String, run: &Run, series: &Series, point: Point) {
        let panel = &run.panels[series.panel];
        let process = series.process.map(|process| &run.processes[process]);
        self.add_time(text, run.time(point.at));
        let _ = write!(text, ",{:.4}", run.seconds_in(point.at));
        add_name(text, &panel.key);
        add_name(text, series.gpu.as_deref().unwrap_or_default());
        text.push(',');
        if let Some(process) = process {
            text.push_str(itoa::Buffer::new().format(process.pid));
        }
        add_name(
            text,
            process.map_or(&series.label, |process| process.name()),
        );
        add_name(text, &series.variant);
        add_number(text, Some(point.value));
        text.extend([",", panel.unit.name(), "\n"]);
    }

    fn close(&mut self, _text: &mut String, _run: &Run) {}
}

impl Csv {
    /// In UTC, so that a column has one zone even where the clocks go back.
    fn add_time(&mut self, text: &mut String, time: Timestamp) {
        let milliseconds = (time.unix_seconds * 1000.0).round() as i64;
        let second = milliseconds.div_euclid(1000);
        if self.second != second || self.second_as_text.is_empty() {
            let whole = Timestamp {
                unix_seconds: second as f64,
                offset_seconds: 0,
            };
            self.second = second;
            self.second_as_text = whole.to_string();
            self.second_as_text.truncate("2026-12-25T03:00:00".len());
        }
        let fraction = milliseconds.rem_euclid(1000);
        let _ = write!(text, "{}.{fraction:03}Z", self.second_as_text);
    }
}

/// With `--by`. The columns are the keys of the JSON.
pub fn usage(usage: &Usage) -> String {
    let mut text = String::from(
        "by,name,gpus,held_gpu_seconds,busy_gpu_seconds,idle_share,energy_joules,\
         peak_gpu_memory,split_by,stuck_gpu_seconds,users\n",
    );
    for row in &usage.rows {
        text += usage.kind.name();
        add_name(&mut text, row.name.as_deref().unwrap_or_default());
        add_name(&mut text, &row.addresses().join(" "));
        for figure in [
            row.time.map(|time| time.held_seconds),
            row.time.and_then(|time| time.busy_seconds),
            row.time.and_then(|time| time.idle_share()),
            row.time.and_then(|time| time.joules),
            row.peak_memory.map(|peak| peak.0 as f64),
        ] {
            add_number(&mut text, figure);
        }
        add_name(&mut text, &row.split_by.join(" "));
        add_number(&mut text, row.time.map(|time| time.stuck_seconds));
        add_name(&mut text, &row.users.join(" "));
        text += "\n";
    }
    text
}

/// An unknown value is an empty cell.
fn add_number(text: &mut String, number: Option<f64>) {
    text.push(',');
    match number.filter(|number| number.is_finite()) {
        Some(whole) if whole == whole as i64 as f64 => {
            text.push_str(itoa::Buffer::new().format(whole as i64));
        }
        Some(number) => text.push_str(&compact(&number)),
        None => {}
    }
}

/// An apostrophe keeps a spreadsheet from taking a name for a formula. Where the locale parts cells
/// at semicolons, a cell begins after each of those too.
fn add_name(text: &mut String, name: &str) {
    let quote = if name.contains([',', '"']) { "\"" } else { "" };
    text.extend([",", quote]);
    for part in name.split_inclusive(';') {
        let content = part.trim_start_matches(|first: char| first.is_whitespace() || first == '"');
        if content.starts_with(FORMULA_STARTS) {
            text.push('\'');
        }
        for character in part.chars() {
            if character == '"' {
                text.push('"');
            }
            text.push(crate::text::harmless(character));
        }
    }
    text.push_str(quote);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cell(name: &str) -> String {
        let mut text = String::new();
        add_name(&mut text, name);
        text[1..].into()
    }

    #[test]
    fn a_name_is_never_a_formula() {
        assert_eq!(cell("python3 train.py"), "python3 train.py");
        assert_eq!(cell("=1+1"), "'=1+1");
        assert_eq!(cell("-bash"), "'-bash");
        assert_eq!(cell("a; @b"), "a;' @b");
        assert_eq!(cell("=A(\"x\",1)"), "\"'=A(\"\"x\"\",1)\"");
    }

    #[test]
    fn any_name_stays_in_one_cell() {
        crate::fuzz::check_text(&["a,\"b\"\r\n=c;\t+d"], |name| {
            let cell = cell(name);
            assert!(!cell.contains(['\r', '\n']) && !cell.starts_with(FORMULA_STARTS));
            match cell
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
            {
                Some(inside) => assert!(!inside.replace("\"\"", "").contains('"')),
                None => assert!(!cell.contains([',', '"'])),
            }
        });
    }
}
