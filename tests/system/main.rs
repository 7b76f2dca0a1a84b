//! The real binary against the real thing: captures, the reference monitor, servers, a kernel, a
//! browser. These need root, `../shared` and what `.ci/run` installs. Whatever cannot start fails;
//! nothing is skipped.

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod captures;
mod cases;
mod exports;
mod host;
mod hosts;
mod initramfs;
mod live_view;
mod nvidia_driver;
mod nvidia_headers;
mod nvidia_machines;
mod packaging;
mod pile_up;
mod profiler;
mod prometheus;
mod recorder;
mod refresh;
mod rescue;
mod samples;
mod servers;
mod slurm;
mod status_bars;

use support::{installed, shared};

/// The rows of a sample folder's `INDEX.tsv`, each with its file's text under `text`.
fn index(kind: &str) -> Vec<std::collections::BTreeMap<String, String>> {
    let folder = shared(&format!("data/samples/{kind}"));
    let table = std::fs::read_to_string(folder.join("INDEX.tsv")).unwrap();
    let mut lines = table
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split('\t').map(String::from));
    let header = lines.next().unwrap();
    let mut rows: Vec<std::collections::BTreeMap<_, _>> = lines
        .map(|cells| header.clone().zip(cells).collect())
        .collect();
    for row in &mut rows {
        row.insert(
            "text".into(),
            std::fs::read_to_string(folder.join(&row["file"])).unwrap(),
        );
    }
    assert!(rows.len() > 10);
    rows
}
