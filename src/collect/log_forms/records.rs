//! Logs that give each message as a record of fields: journalctl's `verbose`, `export` and JSON
//! forms, and `dmesg --json`. Each of the kernel's records becomes a line as in `/dev/kmsg`.
//!
//! They are read line by line, so that an excerpt which lacks its first or last brace still counts.

use crate::kernel::log_line::LEVELS;
use crate::os::lines::LONGEST_LINE;
use crate::wire::json_reader::Value;
use std::io::{self, BufRead, Read};

const DEFAULT_PRIORITY: u64 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Message,
    /// Other programs write JSON with this key too, so it counts only beside a priority.
    DmesgMessage,
    Priority,
    /// It is the kernel's record only if the field has this value.
    Origin(&'static str),
    UnixMicroseconds,
    SecondsSinceBoot,
    Cursor,
    Host,
}

const FIELDS: [(&str, Field); 12] = [
    ("_HOSTNAME", Field::Host),
    ("MESSAGE", Field::Message),
    ("PRIORITY", Field::Priority),
    ("_TRANSPORT", Field::Origin("kernel")),
    ("SYSLOG_IDENTIFIER", Field::Origin("kernel")),
    ("SYSLOG_FACILITY", Field::Origin("0")),
    ("__REALTIME_TIMESTAMP", Field::UnixMicroseconds),
    ("__CURSOR", Field::Cursor),
    ("msg", Field::DmesgMessage),
    ("pri", Field::Priority),
    ("fac", Field::Origin("kern")),
    ("time", Field::SecondsSinceBoot),
];

/// Whether a line was part of a record.
#[derive(PartialEq)]
pub enum Taken {
    Yes,
    /// The line is no part of a record.
    No,
}

#[derive(Default)]
struct Record {
    message: Option<String>,
    needs_priority: bool,
    priority: Option<u64>,
    microseconds: Option<u64>,
    host: String,
    is_from_program: bool,
}

/// Gathers the fields of the current record.
#[derive(Default)]
pub struct Records {
    open: Option<Record>,
    /// How far the last `KEY=value` was indented. The further lines of a value lie deeper.
    field_indent: Option<usize>,
    is_in_message: bool,
    /// The journal writes a message that is not printable as a JSON array, which may span lines.
    unfinished_array: Option<String>,
    finished: Vec<String>,
}

impl Records {
    /// The lines of the records that have ended since the last call.
    pub fn finished(&mut self) -> Vec<String> {
        std::mem::take(&mut self.finished)
    }

    pub fn take(&mut self, line: &str) -> Result<Taken, String> {
        if self.take_json(line.trim())? == Taken::Yes || self.take_field(line) == Taken::Yes {
            return Ok(Taken::Yes);
        }
        // A paste may have a blank line after every line, so the next record ends this one.
        if !line.is_empty() || self.field_indent == Some(0) && self.has_message() {
            self.close();
        }
        Ok(Taken::No)
    }

    /// In an export, a value with a line break follows its bare key as a length and bytes.
    pub fn read_binary_field(&mut self, line: &[u8], source: &mut dyn BufRead) -> io::Result<bool> {
        let key = str::from_utf8(line.trim_ascii_end()).unwrap_or_default();
        if self.field_indent != Some(0) || !is_journal_key(key) {
            return Ok(false);
        }
        let damaged = || io::Error::other("a binary field of the journal's export is damaged");
        let mut length = [0; 8];
        source.read_exact(&mut length).map_err(|_| damaged())?;
        let length = u64::from_le_bytes(length);
        if length > LONGEST_LINE as u64 {
            return Err(damaged());
        }
        let mut value = Vec::new();
        // A line break follows the value.
        source.take(length + 1).read_to_end(&mut value)?;
        self.set(key, String::from_utf8_lossy(&value).trim_end());
        Ok(true)
    }

    pub fn close(&mut self) {
        self.field_indent = None;
        self.is_in_message = false;
        self.finished
            .extend(self.open.take().and_then(Record::into_line));
    }

    fn has_message(&self) -> bool {
        self.open
            .as_ref()
            .is_some_and(|record| record.message.is_some())
    }

    fn take_field(&mut self, line: &str) -> Taken {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        // The verbose form starts each record with its date and cursor.
        if let Some((_date, cursor)) = text.split_once(" [s=") {
            self.set("__CURSOR", cursor.trim_end_matches(']'));
            self.field_indent = Some(usize::MAX);
            return Taken::Yes;
        }
        let field = text.split_once('=').filter(|(key, _)| is_journal_key(key));
        let is_deeper = self.field_indent.is_some_and(|outer| indent > outer);
        match (field, &mut self.open) {
            (_, Some(record)) if is_deeper => {
                if let Some(message) = record.message.as_mut().filter(|_| self.is_in_message) {
                    message.extend(["\n", text]);
                }
            }
            (Some((key, value)), open) if open.is_some() || field_named(key).is_some() => {
                self.set(key, value);
                self.is_in_message = key == "MESSAGE";
                self.field_indent = Some(indent);
            }
            _ => return Taken::No,
        }
        Taken::Yes
    }

    fn take_json(&mut self, line: &str) -> Result<Taken, String> {
        // `json-sse` puts this before each record.
        let line = line.strip_prefix("data: ").unwrap_or(line);
        if let Some(mut member) = self.unfinished_array.take() {
            member += line;
            if line.contains(|c: char| !c.is_ascii_digit() && c != ',') {
                return self.take_json(&member.replace('[', " [ "));
            }
            self.unfinished_array = Some(member);
            return Ok(Taken::Yes);
        }
        let line = line.trim_end_matches(',');
        if matches!(line, "{" | "}" | "},{" | "}, {") {
            self.close();
        } else if line == "\"MESSAGE\" : [" || line == "\"MESSAGE\": [" {
            self.unfinished_array = Some(line.into());
        } else if line.starts_with('{') && line.contains("\":") || line.starts_with("[{") {
            self.close();
            match Value::parse(line.as_bytes()) {
                Some(document) => self.take_document(document),
                None => refuse_if_message(line)?,
            }
        } else if line.starts_with('"') && (line.contains("\":") || line.contains("\" :")) {
            match Value::parse(format!("{{{line}}}").as_bytes()) {
                Some(object) => self.set_members(object),
                None => refuse_if_message(line)?,
            }
        } else if !(self.open.is_some() && self.field_indent.is_none() && is_array_part(line)) {
            return Ok(Taken::No);
        }
        Ok(Taken::Yes)
    }

    /// One record, a list of them, or dmesg's object around a list.
    fn take_document(&mut self, document: Value<'_>) {
        let listed = document.get("dmesg");
        let list = if listed.is_array() { listed } else { document };
        for object in list.items().chain([document]) {
            self.set_members(object);
            self.close();
        }
    }

    fn set_members(&mut self, object: Value<'_>) {
        for (key, value) in object.members() {
            let as_bytes = || {
                let bytes = value
                    .items()
                    .filter_map(Value::unsigned)
                    .map(|byte| byte as u8);
                String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
            };
            let as_number = || value.number().map(|number| format!("{number:.6}"));
            let text = value.string().or_else(as_number).unwrap_or_else(as_bytes);
            let key = key.string().unwrap_or_default();
            // Pretty JSON has braces to part its records, and its cursor comes in any place.
            if key != "__CURSOR" {
                self.set(&key, &text);
            }
        }
    }

    fn set(&mut self, key: &str, value: &str) {
        let Some(field) = field_named(key) else {
            return;
        };
        let is_message = matches!(field, Field::Message | Field::DmesgMessage);
        if field == Field::Cursor || is_message && self.has_message() {
            self.close();
        }
        let record = self.open.get_or_insert_default();
        let number = value.parse::<f64>().ok();
        match field {
            Field::Message | Field::DmesgMessage => {
                record.message = Some(value.into());
                record.needs_priority = field == Field::DmesgMessage;
            }
            Field::Priority => {
                let named = LEVELS.iter().position(|&level| level == value);
                record.priority = number.or(named.map(|level| level as f64)).map(|n| n as u64);
            }
            Field::Origin(of_kernel) => record.is_from_program |= value != of_kernel,
            Field::UnixMicroseconds => record.microseconds = number.map(|time| time as u64),
            Field::SecondsSinceBoot => record.microseconds = number.map(|time| (time * 1e6) as u64),
            Field::Host => record.host = value.replace([',', ';', '\n'], ""),
            Field::Cursor => {
                let time = value.split(';').find_map(|part| part.strip_prefix("t="));
                record.microseconds = time.and_then(|time| u64::from_str_radix(time, 16).ok());
            }
        }
    }
}

impl Record {
    fn into_line(self) -> Option<String> {
        if self.is_from_program || self.needs_priority && self.priority.is_none() {
            return None;
        }
        let message = self.message?.replace('\n', "\\x0a");
        let priority = self.priority.unwrap_or(DEFAULT_PRIORITY);
        let host = self.host;
        Some(match self.microseconds {
            Some(microseconds) if !host.is_empty() => {
                format!("{priority},0,{microseconds},-,host={host};{message}")
            }
            Some(microseconds) => format!("{priority},0,{microseconds},-;{message}"),
            None => format!("<{priority}>{message}"),
        })
    }
}

fn field_named(key: &str) -> Option<Field> {
    let (_, field) = FIELDS.iter().find(|(name, _)| *name == key)?;
    Some(*field)
}

fn is_journal_key(key: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    !key.is_empty() && key.bytes().all(is_allowed)
}

/// A line inside a field of pretty JSON that holds several values.
fn is_array_part(line: &str) -> bool {
    line == "]" || Value::parse(line.as_bytes()).is_some()
}

/// To skip a message that cannot be read might hide the one fault in the log.
fn refuse_if_message(broken_json: &str) -> Result<(), String> {
    let keys = ["\"MESSAGE\"", "\"msg\"", "\"__CURSOR\""];
    if keys.iter().any(|key| broken_json.contains(key)) {
        return Err(
            "has a JSON record that is cut short or wrapped; save it with --no-pager".into(),
        );
    }
    Ok(())
}
