//! The verdicts in the commands that keep running, and what they do about them.

use crate::support::pty::Terminal;
use crate::support::recording::{Recorder, report, summary};
use crate::*;
use rustix::process::{Pid, Signal, kill_process};
use std::time::Instant;

fn events<'a>(summary: &'a Value, code: &str) -> Vec<&'a Value> {
    let all = items(&summary["findings"]).iter();
    all.filter(|event| event["code"] == code).collect()
}

/// Records a shell command in namespaces of its own, and gives the status and the summary.
fn recorded(flags: &str, command: &str) -> (Job, i32, Value) {
    let mut job = Job::start(&format!(
        "{BINARY} record --no-probe -o run {flags} -- {command} >/dev/null 2>errors; \
         echo $?; pgrep -c python3; sleep 600"
    ));
    let status = job.process.line().trim().parse().unwrap();
    let summary = summary(&job.path("run"));
    (job, status, summary)
}

fn ranks_py(scene: &str) -> String {
    format!("$PYTHON {} {scene} 1", shared("tools/ranks.py").display())
}

#[test]
fn a_recorded_hang_is_one_event_and_a_healthy_job_beside_it_has_none() {
    let _alone = alone();
    let healthy = Job::scene("training");
    let (_launcher, mut pids) = four_ranks(&python(), "blocked");
    let began = Instant::now();
    pids.extend(healthy.ranks());
    let cards = Cards::of(&pids, ONLY_WAITS);
    let path = healthy.path("run");
    let mut command = cards.command(&format!("record -o {}", path.display()));
    let recorder = Recorder::start(&mut command, &path);
    while events(&summary(&path), "stuck").is_empty() {
        assert!(began.elapsed() < Duration::from_secs(90));
        std::thread::sleep(Duration::from_secs(1));
    }
    recorder.let_pass(5.0);
    let summary = recorder.stop();
    let [stuck] = events(&summary, "stuck")[..] else {
        panic!("{:#}", summary["findings"])
    };
    assert_has(
        stuck,
        json!({"pid": pids[2], "gpu": nodes::address(2), "severity": "critical"}),
    );
    assert_contains(&stuck["evidence"], "load_shard");
    assert_contains(&stuck["evidence"], "all_reduce");
    assert!(
        !events(&summary, "waiting").is_empty(),
        "{:#}",
        summary["findings"]
    );

    let usage = report(&path, "--by user --json").ok().json();
    let seconds = |key: &str| usage["groups"][0][key].as_f64().unwrap();
    assert!(
        seconds("stuck_gpu_seconds") > 4.0 * 30.0,
        "{:#}",
        usage["groups"]
    );
    assert!(
        seconds("busy_gpu_seconds") + seconds("stuck_gpu_seconds")
            <= seconds("held_gpu_seconds") + 0.1
    );
}

/// Both jobs evaluate and save while their other ranks wait, and their GPUs look like a hung job's.
#[test]
#[ignore = "it takes an hour"]
fn an_hour_of_healthy_training_gives_no_stuck() {
    let _alone = alone();
    let jobs = [40, 400].map(|period| {
        Job::start(&format!("PERIOD={period} exec $PYTHON $SCENES training")).settled()
    });
    let cards = Cards::of(
        &Vec::from_iter(jobs.iter().flat_map(Job::ranks)),
        ONLY_WAITS,
    );
    let path = jobs[0].path("run");
    let recorder = Recorder::start(
        &mut cards.command(&format!("record -o {}", path.display())),
        &path,
    );
    std::thread::sleep(Duration::from_secs(3600));
    let summary = recorder.stop();
    assert_eq!(events(&summary, "stuck"), [] as [&Value; 0]);
    assert!(
        events(&summary, "waiting").len() >= 8,
        "{:#}",
        summary["findings"]
    );
}

#[test]
fn the_watchdog_ends_the_blocked_scene_and_tells_the_hook() {
    let _alone = alone();
    let (mut job, status, summary) = recorded(
        "--kill-stuck 6 --on-event 'cat >>told'",
        &ranks_py("blocked"),
    );
    assert_eq!((status, job.process.line().trim()), (124, "0"));
    let [stuck] = events(&summary, "stuck")[..] else {
        panic!("{:#}", summary["findings"])
    };
    assert_contains(&stuck["evidence"], "load_shard");
    let told = std::fs::read_to_string(job.path("told")).unwrap();
    let told = Vec::from_iter(told.lines().map(|line| line.parse::<Value>().unwrap()));
    assert_has(
        &json!(told),
        json!([{"code": "stuck", "pid": stuck["pid"]}, {"code": "command-ended"}]),
    );
}

#[test]
fn the_watchdog_spares_the_other_scenes_and_a_job_that_sleeps() {
    let _alone = alone();
    let start = |command: String| {
        Job::start(&format!(
            "{BINARY} record --no-probe -o run --kill-stuck 6 -- {command} >/dev/null"
        ))
    };
    let commands = ["healthy", "evaluating", "straggler"].map(ranks_py);
    let mut jobs = Vec::from_iter(commands.into_iter().chain(["sleep 600".into()]).map(start));
    std::thread::sleep(Duration::from_secs(20));
    for job in &mut jobs {
        assert_eq!(job.process.child.try_wait().unwrap(), None);
        assert!(events(&summary(&job.path("run")), "stuck").is_empty());
    }
}

#[test]
fn the_watchdog_waits_while_the_job_is_stopped_and_kills_what_ignores_term() {
    let _alone = alone();
    let job = Job::start(&format!(
        "sleep 600 & mkfifo pipe; {BINARY} record --no-probe -o run --kill-stuck 6 -- \
         sh -c 'trap \"\" TERM; kill -STOP $$; exec cat pipe'; echo $? $(pgrep -c cat) $(pgrep -c sleep) >ended"
    ));
    std::thread::sleep(Duration::from_secs(12));
    assert!(!job.path("ended").exists());
    let stopped = bare("pgrep")
        .args([
            "-r",
            "T",
            "-f",
            "kill -STOP",
            "--ns",
            &first_child(job.pid()),
        ])
        .ran()
        .ok();
    // As a shell's `fg` does, this continues gpuwho too, which has stopped with its command.
    for pid in stopped.out.lines() {
        kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::CONT).unwrap();
    }
    std::thread::sleep(Duration::from_secs(15));
    let ended = wait_for("its end", || {
        std::fs::read_to_string(job.path("ended"))
            .ok()
            .filter(|text| text.ends_with('\n'))
    });
    assert_eq!(ended, "124 0 1\n");
}

fn first_child(parent: u32) -> String {
    bare("pgrep")
        .args(["-o", "-P", &parent.to_string()])
        .ran()
        .ok()
        .out
        .trim()
        .into()
}

#[test]
fn a_killed_process_says_by_what() {
    let _alone = alone();
    let (_job, _, summary) = recorded("", "sh -c 'sleep 60 & sleep 1.5; kill -SEGV $!; sleep 1'");
    assert_contains(&finding(&summary, "killed")["message"], "killed by SIGSEGV");

    let full = "sh -c 'mount -t tmpfs -o size=4m none /dev/shm; $PYTHON $SCENES fill_shared_memory; sleep 1'";
    let (_job, _, summary) = recorded("", full);
    assert_contains(&finding(&summary, "killed")["message"], "its /dev/shm of 4");
}

#[test]
fn the_live_view_and_the_metrics_have_the_verdict_and_only_the_view_has_stacks() {
    let _alone = alone();
    let (_launcher, pids) = four_ranks(&python(), "blocked");
    let cards = Cards::of(&pids, ONLY_WAITS);
    let mut live = Terminal::run(&mut cards.command("-r1"), 50, 130);
    let (served, folder) = (
        cards.command("serve").background(),
        tempfile::tempdir().unwrap(),
    );
    let scrape = |path: &str| {
        let mut curl = bare("nsenter");
        curl.args(["-n", "-t", &served.pid().to_string(), "curl", "-s"]);
        curl.arg(format!("http://127.0.0.1:9846{path}"))
            .current_dir(folder.path())
            .ran()
            .out
    };
    let is_stuck = |line: &&str| {
        line.starts_with("gpuwho_gpu_progress{") && line.ends_with("verdict=\"stuck\"} 1")
    };
    wait_until("the metric", || {
        scrape("/metrics").lines().filter(is_stuck).count() == 4
    });
    let snapshot = scrape("/snapshot.json");
    assert_eq!(
        snapshot.parse::<Value>().unwrap()["devices"][0]["progress"],
        "stuck"
    );
    assert_lacks(snapshot + &scrape("/metrics"), "load_shard");

    live.frame_with("stuck");
    live.press("j\r");
    assert_contains(live.frame_with("load_shard"), "all_reduce");
}

#[test]
fn a_command_on_a_terminal_is_followed_by_five_lines() {
    let _alone = alone();
    let folder = tempfile::tempdir().unwrap();
    let mut command = gpuwho("record --no-probe -o run -- timeout 4 sha256sum /dev/zero");
    let terminal = Terminal::run(command.current_dir(folder.path()), 24, 120);
    let has_last_line =
        |screen: &vt100::Screen| screen.contents().contains("gpuwho report run -o run.html");
    let screen = terminal.screen_where("last line", has_last_line).contents();
    assert_contains(&screen, "and ended with status 124");
    assert_contains(&screen, "of CPU time");
    assert_contains(&screen, "verdict: working");
}
