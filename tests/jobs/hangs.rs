//! Jobs that hang, and jobs that only look so.

use crate::*;

#[test]
fn the_four_scenes_get_their_verdicts_with_and_without_gpus() {
    let _alone = alone();
    for (scene, sensors, verdict, culprit) in [
        ("healthy", WORKS, "working", None),
        ("blocked", ONLY_WAITS, "stuck", Some(2)),
        ("evaluating", ONLY_WAITS, "waiting", Some(0)),
        ("straggler", WORKS, "slow", Some(1)),
    ] {
        let (launcher, pids) = four_ranks(&python(), scene);
        let want = json!({"verdict": verdict, "culprits": Vec::from_iter(culprit.map(|rank| pids[rank])), "ranks": pids, "cause": (verdict == "slow").then_some("straggler")});
        for seed in [pids[3], launcher.pid().into()] {
            let job = only_job(&mut gpuwho(&format!(
                "why --no-probe --json --sample 2 --pid {seed}"
            )));
            assert_verdict(&job, want.clone());
            assert_eq!(job["pids"][0], launcher.pid());
        }
        let job = Cards::of(&pids, sensors).why();
        assert_verdict(&job, want);
        assert_eq!(items(&job["gpus"]).len(), 4);
    }
}

#[test]
fn a_hang_is_one_screen_with_the_odd_rank_first_whatever_the_gpus_draw() {
    let _alone = alone();
    let (_launcher, pids) = four_ranks(&python(), "blocked");
    let cards = Cards::of(&pids, ONLY_WAITS);
    let text = cards.command("why --sample 1 --width 110").ran().out;
    let lines = Vec::from_iter(text.lines());
    assert!(
        lines[0].starts_with("STUCK  python3 ranks.py, 4 ranks on GPUs 0-3"),
        "{text}"
    );
    assert_eq!(
        lines[1],
        "  Nothing moved in 1 s. GPUs 0-3 show 100% load at 118 W of 700: they only wait."
    );
    assert!(
        lines[2].starts_with("  rank 2       load_shard  ranks.py:36  opening /tmp/"),
        "{text}"
    );
    assert!(
        lines[3].starts_with("  ranks 0,1,3  all_reduce  ranks.py:30"),
        "{text}"
    );
    assert_contains(
        lines[4],
        &format!("Next: rank 2 (PID {}) never reached the others.", pids[2]),
    );
    cards.set(&pids, WORKS);
    assert_verdict(
        &cards.why(),
        json!({"verdict": "stuck", "culprits": [pids[2]]}),
    );
}

#[test]
fn ranks_that_spin_for_a_missing_one_are_stuck_only_with_proof() {
    let _alone = alone();
    for (scene, without_gpus) in [
        ("spin_in_all_reduce", "stuck"),
        ("spin_in_c", "unknown"),
        ("spin_in_python", "unknown"),
    ] {
        let job = Job::scene(scene);
        let ranks = job.ranks();
        assert_verdict(&job.why(), json!({"verdict": without_gpus}));
        assert_verdict(
            &Cards::of(&ranks, ONLY_WAITS).why(),
            json!({"verdict": "stuck", "culprits": [ranks[1]]}),
        );
    }
}

#[test]
fn sensors_alone_prove_nothing() {
    let _alone = alone();
    for (scene, verdict) in [
        ("one_long_call", "unknown"),
        ("compute", "unknown"),
        ("many_calls", "working"),
    ] {
        let job = Job::scene(scene);
        assert_verdict(
            &Cards::of(&job.ranks(), ONLY_WAITS).why(),
            json!({"verdict": verdict}),
        );
        assert_verdict(
            &Cards::of(&job.ranks(), WORKS).why(),
            json!({"verdict": "working"}),
        );
    }
}

#[test]
fn ranks_that_wait_for_a_sleeper_or_for_another_machine_are_waiting() {
    let _alone = alone();
    let job = Job::scene("one_rank_sleeps");
    assert_verdict(
        &job.why(),
        json!({"verdict": "waiting", "culprits": [job.ranks()[1]]}),
    );
    let job = Job::scene("other_machine").why();
    assert_verdict(&job, json!({"verdict": "waiting", "culprits": []}));
    assert_contains(
        &job["message"],
        "5 of the job's 8 ranks cannot be seen from here",
    );
}

#[test]
fn deadlocks_are_stuck_beside_heartbeats() {
    let _alone = alone();
    for scene in [
        "lock_beside_timer",
        "two_locks",
        "lock_beside_ticking_thread",
        "pipes_both_ways",
        "child_hangs",
        "all_in_barrier",
        "rank_has_gone",
    ] {
        assert_verdict(&Job::scene(scene).why(), json!({"verdict": "stuck"}));
    }
}

#[test]
fn one_stopped_rank_is_a_hang_and_a_stopped_job_is_not() {
    let _alone = alone();
    let (_launcher, pids) = four_ranks(&python(), "healthy");
    let stop = |pid: u64| bare("kill").args(["-STOP", &pid.to_string()]).ran().ok();
    let why = || {
        only_job(&mut gpuwho(&format!(
            "why --no-probe --json --sample 1 --pid {}",
            pids[0]
        )))
    };
    stop(pids[3]);
    // The other ranks come to a halt only after the watch has begun.
    assert_verdict(&why(), json!({"verdict": "stuck", "culprits": [pids[3]]}));
    pids.iter().for_each(|&pid| drop(stop(pid)));
    assert_verdict(&why(), json!({"verdict": "idle"}));
}

#[test]
fn a_job_that_halts_during_the_watch_is_not_called_working() {
    let _alone = alone();
    let job = Job::scene("halts_soon");
    assert_verdict(&job.why(), json!({"verdict": "stuck"}));
}

#[test]
fn a_read_that_hangs_names_its_file_and_its_mount() {
    let _alone = alone();
    let hang = shared("tools/hang-file");
    let job = Job::start(&format!(
        "touch shard; $PYTHON {} $PWD/shard 20 sh -c 'echo; exec cat shard'",
        hang.display()
    ))
    .settled();
    let cat = bare("pgrep")
        .args(["-x", "cat", "--ns", &job.ranks()[0].to_string()])
        .ran()
        .out;
    let found = only_job(&mut gpuwho(&format!(
        "why --no-probe --json --sample 1 --pid {cat}"
    )));
    assert_verdict(&found, json!({"verdict": "stuck"}));
    assert_eq!(
        found["stacks"][0]["wait"],
        format!("reading {}", job.path("shard").display())
    );
    assert_contains(&found["next_step"], "shard (fuse");
}

#[test]
fn without_the_right_to_attach_it_says_what_would_show_more() {
    let _alone = alone();
    let (_launcher, pids) = four_ranks(&python(), "blocked");
    let folder = Machine::empty();
    bare("sh")
        .args(["-c", "cp $0 $1/gpuwho; chmod 755 $1", BINARY])
        .arg(folder.root())
        .ran()
        .ok();
    let as_nobody = ["--reuid", "65534", "--regid", "65534", "--clear-groups"];
    let arguments = [
        "why",
        "--no-probe",
        "--json",
        "--sample",
        "1",
        "--pid",
        &pids[2].to_string(),
    ];
    let job = only_job(
        bare("setpriv")
            .args(as_nobody)
            .arg(folder.path("gpuwho"))
            .args(arguments),
    );
    assert_verdict(&job, json!({"verdict": "unknown"}));
    assert_contains(&job["evidence"], "sudo would show");
}
