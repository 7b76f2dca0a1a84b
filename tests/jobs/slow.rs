//! The causes of a slow job.

use crate::*;

fn slow(cause: &str) -> Value {
    json!({"verdict": "slow", "cause": cause})
}

#[test]
fn workers_are_counted_together() {
    let _alone = alone();
    let job = Job::scene("two_busy_workers");
    let found = Cards::of(&job.ranks(), LACKS_WORK).why();
    assert_verdict(&found, slow("loader-cpu"));
    assert_eq!(items(&found["culprits"]).len(), 2);
    assert_verdict(
        &Cards::of(&job.ranks(), WORKS).why(),
        json!({"verdict": "working"}),
    );
    assert_verdict(&job.why(), json!({"verdict": "working"}));
}

#[test]
fn the_main_thread_is_the_limit_only_of_a_gpu_that_lacks_work() {
    let _alone = alone();
    let job = Job::scene("many_calls");
    assert_verdict(
        &Cards::of(&job.ranks(), LACKS_WORK).why(),
        slow("main-thread"),
    );
    assert_verdict(&job.why(), json!({"verdict": "working"}));
}

#[test]
fn an_affinity_mask_is_told_from_a_crowded_host() {
    let _alone = alone();
    let job = Job::start("for i in 1 2 3; do taskset -c 0 $PYTHON $SCENES many_calls & done; wait")
        .settled();
    let found = job.why();
    assert_verdict(&found, slow("cpu-limit"));
    assert_contains(&found["evidence"], "affinity mask allows only 1 CPU: 0.");
    drop(job);
    let job = Job::scene("many_calls");
    let _crowd =
        Job::start("for i in $(seq $((3 * $(nproc)))); do yes >/dev/null & done; echo; wait")
            .settled();
    let found = job.why();
    assert_verdict(&found, slow("cpu-limit"));
    assert_contains(&found["evidence"], "The host is crowded");
}

#[test]
fn a_quota_is_named_with_its_cgroup() {
    let _alone = alone();
    let quota = Cgroup::limited(
        "cpu",
        ["cpu.cfs_quota_us", "30000"],
        ["cpu.max", "30000 100000"],
    );
    let name = quota.0.file_name().unwrap().display().to_string();
    let job = Job::start(&format!(
        "echo 0 > {}/cgroup.procs; exec $PYTHON $SCENES many_calls",
        quota.0.display()
    ))
    .settled();
    let found = job.why();
    assert_verdict(&found, slow("cpu-limit"));
    assert_contains(&found["message"], "allows 0.3 CPUs");
    assert_contains(&found["evidence"], &name);
}

#[test]
fn slow_storage_is_named_with_its_file_and_its_mount() {
    let _alone = alone();
    let job = Job::scene("slow_mount");
    let reader = bare("pgrep").args(["-f", "read_slow_mount"]).ran().out;
    let found = only_job(&mut gpuwho(&format!(
        "why --no-probe --json --sample 2 --pid {reader}"
    )));
    assert_verdict(&found, slow("storage"));
    let file = job.path("shard").display().to_string();
    assert_contains(
        &found["evidence"],
        &format!("reading {file}, on the mount {file} (fuse"),
    );
}
