//! Real PyTorch: ranks on the gloo backend, and a data loader.

use crate::*;

fn torch(launch: &str, scene: &str) -> Job {
    let python = installed("torch/bin/python3");
    Job::start(&format!(
        "export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo; PYTHON={}; exec {launch} {} {scene} 2>log",
        python.display(),
        script("train.py").display()
    ))
    .settled()
}

const TORCHRUN: &str =
    "$PYTHON -m torch.distributed.run --nproc-per-node 4 --master-addr 127.0.0.1";

#[test]
fn a_job_under_torchrun_is_judged_rightly() {
    let _alone = alone();
    for (scene, verdict, culprit) in [
        ("healthy", "working", None),
        ("deadlock", "stuck", Some(2)),
        ("evaluating", "waiting", Some(0)),
        ("straggler", "slow", Some(1)),
    ] {
        let job = torch(TORCHRUN, scene);
        let ranks = job.ranks();
        assert_eq!(ranks.len(), 4);
        let want = json!({"verdict": verdict, "culprits": Vec::from_iter(culprit.map(|rank| ranks[rank]))});
        assert_verdict(&job.why(), want.clone());
        let of_one_rank = only_job(&mut gpuwho(&format!(
            "why --no-probe --json --pid {}",
            ranks[3]
        )));
        assert_verdict(&of_one_rank, want);
        if scene == "deadlock" {
            assert_has(&of_one_rank["stacks"][0], json!({"label": "rank 2"}));
            assert_eq!(
                of_one_rank["stacks"][0]["frames"][0]["function"],
                "load_shard"
            );
        }
    }
}

#[test]
fn ranks_that_torch_has_spawned_are_found_without_their_variables() {
    let _alone = alone();
    let found = torch("$PYTHON", "spawn").why();
    assert_verdict(&found, json!({"verdict": "stuck"}));
    assert_eq!(
        (
            items(&found["ranks"]).len(),
            items(&found["culprits"]).len()
        ),
        (4, 1)
    );
    assert_eq!(found["stacks"][0]["frames"][0]["function"], "load_shard");
}

#[test]
fn a_data_loader_is_judged_by_what_it_is_short_of() {
    let _alone = alone();
    for (launch, scene, verdict, cause) in [
        ("$PYTHON", "fed", "working", None),
        ("$PYTHON", "few_workers", "slow", Some("loader-cpu")),
        (
            "taskset -c 0 $PYTHON",
            "many_workers",
            "slow",
            Some("cpu-limit"),
        ),
        ("$PYTHON", "remote_store", "slow", Some("storage")),
        ("$PYTHON", "worker_hangs", "stuck", None),
    ] {
        let job = torch(launch, scene);
        let found = job.why();
        assert_verdict(&found, json!({"verdict": verdict, "cause": cause}));
        assert!(
            !items(&found["culprits"]).contains(&found["ranks"][0]),
            "{found:#}"
        );
        assert_eq!(items(&found["culprits"]).is_empty(), verdict == "working");
    }
}
