//! What both test binaries use: fake machines, and running the real program.
#![allow(dead_code)]

pub mod http;
pub mod machine;
pub mod mock;
pub mod nodes;
pub mod pty;
pub mod recording;
pub mod replay;
pub mod run;
pub mod scenes;
pub mod script;
pub mod smi;
pub mod views;

pub use machine::*;
pub use run::*;
pub use serde_json::{Value, json};
pub use std::time::{Duration, Instant};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// This only ends a test that would otherwise wait for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Compares only the keys that `want` has; arrays must be equally long.
#[track_caller]
pub fn assert_has(got: &Value, want: Value) {
    if let Some(difference) = difference(got, &want, String::new()) {
        panic!("{difference}");
    }
}

/// The first place at or below `path` where `got` is not as wanted.
fn difference(got: &Value, want: &Value, path: String) -> Option<String> {
    match (got, want) {
        (Value::Object(got), Value::Object(want)) => {
            want.iter().find_map(|(key, want)| match got.get(key) {
                Some(got) => difference(got, want, format!("{path}.{key}")),
                None => Some(format!("{path}.{key} is missing")),
            })
        }
        (Value::Array(got), Value::Array(want)) if got.len() == want.len() => {
            (0..got.len()).find_map(|at| difference(&got[at], &want[at], format!("{path}[{at}]")))
        }
        (Value::Number(got), Value::Number(want)) if got.as_f64() == want.as_f64() => None,
        _ if got == want => None,
        _ => Some(format!("{path}: got {got}, want {want}")),
    }
}

pub fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("not an array: {value}"))
}

/// `severity code` of every finding but the all-clear ones.
pub fn codes(document: &Value) -> Vec<String> {
    let mut codes = Vec::new();
    for finding in items(&document["findings"]) {
        let severity = finding["severity"].as_str().unwrap();
        let code = finding["code"].as_str().unwrap();
        if severity != "ok" {
            codes.push(format!("{severity} {code}"));
        }
    }
    codes
}

pub fn healths(document: &Value) -> Vec<&str> {
    items(&document["devices"])
        .iter()
        .map(|device| device["health"].as_str().unwrap())
        .collect()
}

#[track_caller]
pub fn finding<'a>(document: &'a Value, code: &str) -> &'a Value {
    let found = items(&document["findings"])
        .iter()
        .find(|finding| finding["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {:#}", document["findings"]))
}

#[track_caller]
pub fn process(document: &Value, pid: u32) -> &Value {
    let found = items(&document["processes"])
        .iter()
        .find(|process| process["pid"] == pid);
    found.unwrap_or_else(|| panic!("no process {pid} in {:#}", document["processes"]))
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "{part:?} in:\n{text}");
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(
            started.elapsed() < LONGEST_WAIT,
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_ready: impl FnMut() -> bool) {
    wait_for(what, || if is_ready() { Some(()) } else { None });
}

pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A file of `../shared`.
pub fn shared(path: &str) -> std::path::PathBuf {
    let folder = std::env::var_os("GPUWHO_SHARED")
        .map_or(repository().join("../shared"), std::path::PathBuf::from);
    folder
        .join(path)
        .canonicalize()
        .unwrap_or_else(|error| panic!("{path} in {folder:?}: {error}"))
}

/// Something that `.ci/run` installed.
pub fn installed(path: &str) -> std::path::PathBuf {
    let path = repository().join("target/ci").join(path);
    assert!(path.exists(), "{path:?} is missing; .ci/run installs it");
    path
}
