//! `gpuwho why` on what any machine has. `tests/jobs` judges Python and PyTorch.

use crate::support::*;

fn why(pid: u32, options: &str) -> Ran {
    gpuwho(&format!(
        "why --no-probe --sample 0.6 --pid {pid} {options}"
    ))
    .ran()
}

/// A shell that has become `program`, which is asleep by now.
fn asleep(script: &str, program: &str) -> Background {
    let process = bare("sh").args(["-c", script]).background();
    wait_until("it to sleep", || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.pid())).unwrap();
        stat.contains(&format!("({program}) S"))
    });
    process
}

#[test]
fn a_sleeper_is_idle_and_one_that_opens_a_lonely_pipe_is_stuck() {
    let sleeper = asleep("exec sleep 60", "sleep");
    let ran = why(sleeper.pid(), "").ok();
    assert!(
        ran.out
            .starts_with(&format!("IDLE  sleep, PID {}", sleeper.pid())),
        "{ran:?}"
    );
    assert_contains(
        ran.out,
        "It did nothing in 0.6 s: it is sleeping on a timer.",
    );

    let folder = Machine::empty();
    let pipe = folder.path("pipe");
    let reader = asleep(&format!("mkfifo {0}; exec cat {0}", pipe.display()), "cat");
    let ran = gpuwho(&format!(
        "why --no-probe --sample 0.6 --json --pid {},{}",
        sleeper.pid(),
        reader.pid()
    ))
    .ran();
    assert_eq!(ran.status, 2, "{ran:?}");
    let pids = [reader.pid()];
    let stuck = json!({"verdict": "stuck", "pids": pids, "culprits": pids, "gpus": [], "cause": null, "stacks": [{"pids": pids, "frames": []}]});
    assert_has(&ran.json(), json!({"jobs": [stuck, {"verdict": "idle"}]}));
    crate::docs::assert_keys_are_listed(&ran.json());
}

#[test]
fn a_copied_root_shows_no_movement_so_its_jobs_are_unknown() {
    let machine = nodes::mi300x();
    let jobs = |options: &str| {
        let ran = machine.run(&format!("why --sample 0.5 --json {options}"));
        assert_eq!(ran.status, 3, "{ran:?}");
        Vec::from_iter(
            items(&ran.json()["jobs"])
                .iter()
                .map(|job| format!("{} {}", job["user"], job["verdict"])),
        )
    };
    assert!(jobs("").contains(&r#""alice" "unknown""#.into()));
    for options in ["--user bob", "--job 488", "--gpu 3"] {
        assert_eq!(jobs(options), [r#""bob" "unknown""#], "{options}");
    }
}

#[test]
fn what_cannot_be_found_is_never_a_success() {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 10);
    assert_contains(
        machine.run("why").ok().err,
        "found no job that works on a GPU",
    );
    for (options, message) in [
        ("--pid 77", "there is no process 77"),
        ("--gpu 4", "no GPU matches '4'"),
        ("--user eve", "no process here matches --user eve"),
        ("--sample soon", "--sample"),
    ] {
        let ran = machine.run(&format!("why {options}"));
        assert_eq!(ran.status, 3, "{ran:?}");
        assert_contains(ran.err, message);
    }
}
