//! The shared cases: situations that gpuwho once got wrong, one script each.

use crate::shared;
use crate::support::*;
use std::process::Command;

fn run_cases(folder: &str) {
    let mut command = Command::new(shared("cases/run"));
    command.arg(BINARY).arg(shared(&format!("cases/{folder}")));
    assert_contains(
        command.current_dir(repository()).ran().ok().out,
        " 0 failed",
    );
}

#[test]
fn core() {
    run_cases("core");
}

#[test]
fn nvidia() {
    run_cases("nvidia");
}

#[test]
fn logs() {
    run_cases("logs");
}

#[test]
fn health() {
    run_cases("health");
}

#[test]
fn record() {
    run_cases("record");
}

#[test]
fn verdict() {
    run_cases("verdict");
}

#[test]
fn launch() {
    run_cases("launch");
}

#[test]
fn node() {
    run_cases("node");
}

#[test]
fn reports() {
    run_cases("reports");
}
