//! The note in a capture, which holds what a tree of files cannot: who took it and when, what was
//! denied or hung, and what the vendors' own interfaces said (docs/doctor.md).

use super::allocations;
use crate::collect::sample::{HungRead, Sample};
use crate::os::reader::{Problem, ReadError, Reader};
use crate::time::Timestamp;
use crate::wire::json_reader::Value;
use crate::wire::json_writer::{Spacing, With, Writer, document, each};
use std::ops::ControlFlow;
use std::time::Duration;

pub const FILE: &str = "gpuwho-capture.json";
const FORMAT: u64 = 1;
const ERRORS: [(&str, ReadError); 7] = [
    ("denied", ReadError::Denied),
    ("too-large", ReadError::TooLarge),
    ("not-a-file", ReadError::NotAFile),
    ("link-loop", ReadError::LinkLoop),
    ("garbled", ReadError::Garbled),
    ("slow", ReadError::Skipped),
    ("out-of-descriptors", ReadError::OutOfDescriptors),
];

/// What `doctor` was refused, which leaves no trace in the files.
#[derive(Default)]
pub struct Refusals {
    pub forbidden_nodes: Vec<String>,
    pub log_failure: Option<String>,
}

/// `prefix` is what stands before each path in the sample. `vendors` adds their keys.
pub fn write(
    sample: &Sample,
    refusals: &Refusals,
    prefix: &str,
    vendors: &dyn Fn(&mut Writer),
) -> String {
    let relative = |path: &str| path.strip_prefix(prefix).unwrap_or(path).to_string();
    let unreadable = |out: &mut Writer| {
        for (name, error) in ERRORS {
            let alike = sample
                .problems
                .iter()
                .filter(|problem| problem.error == error);
            out.field(
                name,
                &Vec::from_iter(alike.map(|problem| relative(&problem.path))),
            );
        }
    };
    let fields = |out: &mut Writer| {
        out.fields(&[
            ("format", &FORMAT),
            ("version", &env!("CARGO_PKG_VERSION")),
            ("unix_seconds", &sample.time.unix_seconds),
            ("offset_seconds", &sample.time.offset_seconds),
            ("superuser", &sample.host.superuser),
            ("hidepid", &sample.host.hides_processes),
            ("denied_processes", &sample.denied),
            (
                "unreadable",
                &With(|out: &mut Writer| out.object_with(unreadable)),
            ),
            (
                "hung",
                &Vec::from_iter(sample.hung.iter().map(|read| relative(&read.path))),
            ),
            (
                "hung_seconds",
                &sample.hung.first().map(|read| read.waited.as_secs_f64()),
            ),
            ("forbidden_nodes", &refusals.forbidden_nodes),
            ("log_failure", &refusals.log_failure),
            (
                "allocations",
                &each(sample.allocations.iter(), allocations::write),
            ),
        ]);
        vendors(out);
    };
    document(
        &With(|out: &mut Writer| out.object_with(fields)),
        Spacing::Indented,
    ) + "\n"
}

/// The note of a capture that is used as the root.
pub struct Note(Vec<u8>);

impl Note {
    /// `None` unless the root is a capture.
    pub fn read(reader: &mut Reader) -> Option<Note> {
        if reader.root().has_live_proc() {
            return None;
        }
        let mut note = Note(Vec::new());
        let mut append = |line: &[u8]| {
            note.0.extend_from_slice(line);
            ControlFlow::Continue(())
        };
        reader.lines(FILE, "", &mut append).ok()?;
        if note.value().get("format").unsigned() != Some(FORMAT) {
            reader.report(ReadError::Garbled);
            return None;
        }
        Some(note)
    }

    pub fn value(&self) -> Value<'_> {
        Value::parse(&self.0).unwrap_or(Value::NULL)
    }

    /// Paths stay relative to the root.
    pub fn apply(&self, sample: &mut Sample) {
        let note = self.value();
        let number = |key| note.get(key).number().unwrap_or_default();
        sample.time = Timestamp {
            unix_seconds: number("unix_seconds"),
            offset_seconds: number("offset_seconds") as i32,
        };
        sample.host.superuser = note.get("superuser").is_true();
        sample.host.hides_processes = note.get("hidepid").is_true();
        sample.denied = number("denied_processes") as usize;
        sample.allocations = note
            .get("allocations")
            .items()
            .filter_map(allocations::read)
            .collect();
        for (name, error) in ERRORS {
            let paths = note
                .get("unreadable")
                .get(name)
                .items()
                .filter_map(Value::name);
            sample
                .problems
                .extend(paths.map(|path| Problem { error, path }));
        }
        let waited = Duration::try_from_secs_f64(number("hung_seconds")).unwrap_or_default();
        for path in note.get("hung").items().filter_map(Value::name) {
            sample.hung.push(HungRead {
                path,
                gpu: None,
                waited,
            });
        }
    }

    pub fn refusals(&self) -> Refusals {
        let note = self.value();
        Refusals {
            forbidden_nodes: note
                .get("forbidden_nodes")
                .items()
                .filter_map(Value::name)
                .collect(),
            log_failure: note.get("log_failure").name(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_mutation() {
        let valid = r#"{"format":1,"hung":["a"],"hung_seconds":2,"unreadable":{"denied":["b"]}}"#;
        let allocated = r#"{"allocations":[{"gpu":"a","uid":1,"slurm_job":"2","pod_uid":"c"}]}"#;
        crate::fuzz::check(&[valid, allocated], |bytes| {
            let note = Note(bytes.to_vec());
            note.apply(&mut Sample::default());
            note.refusals()
        });
    }
}
