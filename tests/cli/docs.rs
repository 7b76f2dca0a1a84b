//! The manual must not drift from the program.

use crate::support::*;

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_readme_shows_the_demo() {
    assert_contains(read("README.md"), &read("tests/golden/desktop-80.txt"));
}

#[test]
fn every_finding_code_is_listed() {
    let source = read("src/snapshot/finding.rs");
    let manual = read("docs/findings.md");
    let rows = source
        .split("codes! {")
        .nth(1)
        .unwrap()
        .lines()
        .skip(1)
        .take_while(|line| *line != "}");
    let codes: Vec<_> = rows.filter_map(|row| row.split('"').nth(1)).collect();
    assert!(codes.len() > 20);
    codes
        .iter()
        .for_each(|code| assert_contains(&manual, &format!("`{code}`")));
}

pub fn assert_keys_are_listed(document: &Value) {
    fn check(value: &Value, manual: &str) {
        for (key, member) in value.as_object().into_iter().flatten() {
            assert!(
                manual.contains(&format!("`{key}`")),
                "docs/json.md lacks {key}"
            );
            if !key.starts_with("engine") {
                check(member, manual);
            }
        }
        value
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|item| check(item, manual));
    }
    check(document, &read("docs/json.md"));
}

#[test]
fn every_json_key_is_listed() {
    assert_keys_are_listed(&Machine::desktop().run("--json --by user").json());
    assert_keys_are_listed(&recording::summary(&recording::sample()));
}

#[test]
fn the_example_of_a_recording_opens() {
    let manual = read("docs/recording-format.md");
    let example = manual
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("json")
        .unwrap();
    let summary = gpuwho("report --json -")
        .fed(example.as_bytes())
        .ok()
        .json();
    assert_has(
        &summary,
        json!({"notes": [], "series": [{"mean": 53}], "marks": [{"at": 0.15}]}),
    );
}

#[test]
fn every_link_in_the_manual_leads_to_a_page_and_a_heading() {
    let pages = std::fs::read_dir(repository().join("docs")).unwrap();
    let pages = pages.map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    for page in pages
        .filter(|page| page.ends_with(".md"))
        .chain(["README.md".into()])
    {
        let folder = if page == "README.md" { "" } else { "docs/" };
        for link in read(&page).split("](").skip(1) {
            let link = link.split(')').next().unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            if link.starts_with("http") || link.ends_with(".png") {
                continue;
            }
            let target = if file.is_empty() {
                page.clone()
            } else {
                format!("{folder}{file}")
            };
            let text = read(&target);
            let slug = |heading: &str| {
                let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
                String::from_iter(heading.to_lowercase().chars().filter(is_kept)).replace(' ', "-")
            };
            let mut headings = text
                .lines()
                .filter_map(|line| line.strip_prefix('#')?.split_once(' '));
            assert!(
                anchor.is_empty() || headings.any(|(_, heading)| slug(heading) == anchor),
                "{page} links to {link}"
            );
        }
    }
}
