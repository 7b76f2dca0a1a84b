//! Joins the page's modules into one script, because a page must be one file.

use std::fs;

/// A module must come after those whose top-level values it uses.
const PAGE_MODULES: &str = "format dom theme tip series run address choices view canvas layout \
    navigation labels tree colours contents ranking scale raster crowd plot rows picker legend \
    readout backdrop panel bars strips verdicts timeline evidence events story board sheet \
    picture toolbar pointer live main";

/// The modules share a scope in the script, so imports and exports are dropped. This works line by
/// line: an import must fit on one.
fn main() {
    println!("cargo::rerun-if-changed=src/report/web");
    let mut script = String::new();
    for module in PAGE_MODULES.split(' ') {
        let source = fs::read_to_string(format!("src/report/web/{module}.js")).expect(module);
        for line in source.lines().filter(|line| !line.starts_with("import ")) {
            script.push_str(line.trim_start_matches("export "));
            script.push('\n');
        }
    }
    let folder = std::env::var("OUT_DIR").expect("cargo sets it");
    fs::write(format!("{folder}/page.js"), script).expect("page.js");
}
