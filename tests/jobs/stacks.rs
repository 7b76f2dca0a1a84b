//! Python's stacks, beside those of py-spy.

use crate::*;

/// Each thread's frames as `function file:line`, in a fixed order.
fn sorted<'a>(
    threads: impl Iterator<Item = &'a Value>,
    [function, file]: [&str; 2],
) -> Vec<Vec<String>> {
    let describe = |frame: &Value| {
        format!(
            "{} {}:{}",
            frame[function].as_str().unwrap(),
            frame[file].as_str().unwrap(),
            frame["line"]
        )
    };
    let mut stacks = Vec::from_iter(
        threads.map(|thread| Vec::from_iter(items(&thread["frames"]).iter().map(describe))),
    );
    stacks.sort();
    stacks
}

fn stacks_of(pid: u64) -> Vec<Vec<String>> {
    let job = only_job(&mut gpuwho(&format!(
        "why --no-probe --json --all --sample 0 --pid {pid}"
    )));
    let main = &job["stacks"][0];
    assert_eq!(main["frames"][0]["function"], "größte_深さ", "{job:#}");
    sorted(
        items(&main["threads"]).iter().chain([main]),
        ["function", "file"],
    )
}

fn deep_stack(python: &Path) -> Job {
    Job::start(&format!(
        "exec {} {}",
        python.display(),
        script("deep_stack.py").display()
    ))
    .settled()
}

#[test]
fn frames_equal_those_of_py_spy_on_each_minor_version() {
    let _alone = alone();
    let of_conda = (9..=14).map(|minor| installed(&format!("python-3.{minor}/bin/python3")));
    // Debian's is stripped, and the virtual environment's may keep its runtime in libpython.
    for python in of_conda.chain(["/usr/bin/python3".into(), installed("python/bin/python3")]) {
        let job = deep_stack(&python);
        let pid = job.ranks()[0];
        let dump = bare(installed("python/bin/py-spy"))
            .args(["dump", "--json", "--pid", &pid.to_string()])
            .ran()
            .ok()
            .json();
        assert_eq!(
            stacks_of(pid),
            sorted(items(&dump).iter(), ["name", "filename"]),
            "{python:?}"
        );
    }
}

/// py-spy reads neither, so the oracle is what Python itself says.
#[test]
fn frames_equal_pythons_own_on_the_newest_version_and_without_the_gil() {
    let _alone = alone();
    for name in ["python-3.15", "python-3.13t", "python-3.14t"] {
        let job = deep_stack(&installed(&format!("{name}/bin/python3")));
        let own: Value =
            serde_json::from_str(&std::fs::read_to_string(job.path("frames.json")).unwrap())
                .unwrap();
        assert_eq!(
            stacks_of(job.ranks()[0]),
            sorted(items(&own).iter(), ["function", "file"]),
            "{name}"
        );
    }
}

#[test]
fn a_deleted_interpreter_is_read_and_no_value_or_control_character_is_shown() {
    let _alone = alone();
    let command = "cp /usr/bin/python3 python3; exec ./python3 $SCENES hostile_names";
    let job = Job::start(command).settled();
    std::fs::remove_file(job.path("python3")).unwrap();
    for form in ["--all", "--all --json"] {
        let out = gpuwho(&format!(
            "why --no-probe --sample 0 {form} --pid {}",
            job.pid()
        ))
        .ran()
        .out;
        assert_contains(&out, "/evil?[2J?.py");
        assert_contains(&out, "opening pipe?[0m");
        assert_lacks(&out, "\x1b");
        assert_lacks(&out, "s3cret");
    }
}
