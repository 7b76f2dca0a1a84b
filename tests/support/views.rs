//! What each command says of the same machine.

use super::*;
use std::process::Command;

/// Asserts that every view gives each GPU the same health, and returns those. `gpuwho` makes the
/// command for some arguments.
#[track_caller]
pub fn agreed_healths(gpuwho: &dyn Fn(&str) -> Command, case: &str) -> Vec<String> {
    let run = |arguments: &str| gpuwho(arguments).ran();
    let json = run("--json").json();
    let expected = healths(&json);
    for view in ["doctor --json", "gpus --json", "-r 0.2 -n 1 --json"] {
        let document = run(view).json();
        let shown = healths(&document);
        // `gpus` leaves out console adapters, which come last.
        assert_eq!(shown, expected[..shown.len()], "{view}: {case}");
    }
    let metrics = run("--prometheus").out;
    let column = run("gpus -o health --no-header").out;
    for (device, health) in items(&json["devices"]).iter().zip(column.lines()) {
        assert_eq!(device["health"], health, "{case}");
        let series = format!(
            "gpuwho_gpu_health{{gpu={},health=\"{health}\"}} 1",
            device["address"]
        );
        assert_contains(&metrics, &series);
    }
    let status = run("check").status;
    if expected.contains(&"failed") {
        assert_eq!((status, run("doctor").status), (2, 2), "{case}");
    } else if expected.contains(&"suspect") {
        assert!(status != 0 && run("doctor").status != 0, "{case}");
    }
    let boxes = run("--width 1000").out;
    for finding in items(&json["findings"]) {
        if finding["severity"] == "warning" || finding["severity"] == "critical" {
            let message = finding["message"].as_str().unwrap();
            assert_contains(&boxes, &String::from_iter(message.chars().take(60)));
        }
    }
    expected.into_iter().map(String::from).collect()
}
