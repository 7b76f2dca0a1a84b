//! Which part of the source may use which (docs/development.md).

use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// These use only each other, and every folder may use them.
const BASICS: [&str; 3] = ["text", "time", "units"];

const MAY_USE: [(&str, &[&str]); 14] = [
    ("snapshot", &[]),
    ("os", &[]),
    ("kernel", &["snapshot"]),
    ("wire", &["snapshot"]),
    ("collect", &["os", "kernel", "wire", "snapshot"]),
    ("servers", &["os", "kernel", "wire", "collect", "snapshot"]),
    ("model", &["kernel", "collect", "servers", "snapshot"]),
    ("hosts", &["os", "wire", "snapshot"]),
    ("view", &["wire", "snapshot"]),
    ("recording", &["os", "wire", "snapshot"]),
    ("report", &["os", "wire", "snapshot", "view", "recording"]),
    (
        "pipeline",
        &[
            "os",
            "kernel",
            "collect",
            "servers",
            "model",
            "snapshot",
            "recording",
        ],
    ),
    ("cli", &["model", "snapshot", "view", "report"]),
    (
        "commands",
        &[
            "os",
            "wire",
            "cli",
            "hosts",
            "pipeline",
            "model",
            "snapshot",
            "view",
            "recording",
            "report",
        ],
    ),
];

/// The code of each module, such as `collect::scan`, without comments and unit tests.
fn modules() -> BTreeMap<String, String> {
    let source = repository().join("src");
    let mut modules = BTreeMap::new();
    for path in crate::bad_input::entries(&source) {
        let Some(name) = module_name(path.strip_prefix(&source).unwrap()) else {
            continue;
        };
        let text = std::fs::read_to_string(&path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        let code = product
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        modules.insert(name, Vec::from_iter(code).join("\n"));
    }
    assert!(modules.len() > 100);
    modules
}

fn module_name(path: &Path) -> Option<String> {
    let name = path.to_str()?.strip_suffix(".rs")?.trim_end_matches("/mod");
    let is_product = !matches!(name, "main" | "build" | "fuzz") && !name.ends_with("/tests");
    is_product.then(|| name.replace('/', "::"))
}

/// Every path that begins with `crate::` or `super::`, from the crate's root and with braces
/// expanded.
fn paths_in(module: &str, code: &str) -> Vec<String> {
    let parent = module
        .rsplit_once("::")
        .map_or(String::new(), |(parent, _)| format!("{parent}::"));
    let mut paths = Vec::new();
    for (start, prefix) in [("crate::", ""), ("super::", parent.as_str())] {
        for (position, _) in code.match_indices(start) {
            expand(prefix, &mut &code[position + start.len()..], &mut paths);
        }
    }
    paths
}

/// Reads one path from the start of `rest`.
fn expand(prefix: &str, rest: &mut &str, paths: &mut Vec<String>) {
    let end = rest
        .find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':')
        .unwrap_or(rest.len());
    let path = format!("{prefix}{}", &rest[..end]);
    *rest = &rest[end..];
    if !rest.starts_with('{') || !(path.is_empty() || path.ends_with("::")) {
        return paths.push(path);
    }
    while !rest.starts_with('}') {
        *rest = rest[1..].trim_start();
        expand(&path, rest, paths);
        *rest = &rest[rest.find([',', '}']).unwrap()..];
    }
    *rest = &rest[1..];
}

fn folder_of(path: &str) -> &str {
    path.split("::").next().unwrap()
}

#[test]
fn each_folder_uses_only_what_it_may() {
    let mut wrong = BTreeSet::new();
    for (module, code) in modules() {
        let folder = folder_of(&module);
        let row = MAY_USE.iter().find(|(name, _)| *name == folder);
        assert!(
            row.is_some() || BASICS.contains(&folder),
            "{folder} has no row"
        );
        for path in paths_in(&module, &code) {
            let used = folder_of(&path);
            let is_allowed = used == folder
                || BASICS.contains(&used)
                || row.is_some_and(|(_, may)| may.contains(&used));
            if !is_allowed {
                wrong.insert(format!("{module} uses {path}"));
            }
        }
    }
    assert_eq!(wrong, BTreeSet::new());
}

#[test]
fn only_the_drivers_and_the_parsers_name_a_driver() {
    for (module, code) in modules() {
        let may_name = module.starts_with("collect::drivers") || folder_of(&module) == "kernel";
        for name in ["\"amdgpu\"", "\"nvidia\"", "\"i915\"", "\"xe\""] {
            assert!(may_name || !code.contains(name), "{module} names {name}");
        }
    }
}

#[test]
fn the_pure_stages_do_no_input_or_output() {
    for (module, code) in modules() {
        let is_pure = ["kernel", "model", "snapshot", "view"].contains(&folder_of(&module));
        for door in ["std::fs", "std::process", "std::env", "rustix", "TcpStream"] {
            assert!(!is_pure || !code.contains(door), "{module} uses {door}");
        }
    }
}
