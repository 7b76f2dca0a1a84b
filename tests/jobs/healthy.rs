//! Programs that are well must never be called stuck.

use crate::*;

const SCENES: [(&str, &str); 19] = [
    ("sleep", "idle"),
    ("join_sleeping_thread", "idle"),
    ("join_ticking_thread", "idle unknown"),
    ("queue_with_slow_producer", "idle"),
    ("thread_pool", "idle"),
    ("event_and_timer", "unknown"),
    ("lock_held_by_sleeper", "idle"),
    ("event_loop", "idle"),
    ("http_server", "idle"),
    ("server_in_thread", "idle"),
    ("wait_for_child", "idle"),
    ("process_pool", "idle"),
    ("fed_by_parent", "idle"),
    ("read_input", "unknown"),
    ("pause", "idle"),
    ("slow_steps", "working"),
    ("write_file", "working slow"),
    ("one_long_call", "working slow"),
    ("ping_pong", "working"),
];

const COMMANDS: [(&str, &str); 9] = [
    ("sleep 600", "idle"),
    ("while sleep 0.2; do :; done", "working idle"),
    ("touch log; tail -f log | cat", "idle"),
    ("(sleep 600; echo) | cat | cat", "idle"),
    (
        "flock lock sleep 600 & sleep 0.1; flock lock true",
        "idle unknown",
    ),
    ("perl -e 'select undef, undef, undef, 600'", "idle"),
    (
        "prometheus --config.file /dev/null --web.listen-address 127.0.0.1:9090 2>/dev/null",
        "idle working unknown",
    ),
    ("script -qc cat /dev/null", "idle"),
    ("yes", "unknown"),
];

#[test]
fn healthy_programs_of_many_kinds_never_get_stuck() {
    let _alone = alone();
    let of_scenes = SCENES.map(|(name, verdicts)| (name, Job::scene(name), verdicts));
    let of_commands = COMMANDS.map(|(command, verdicts)| (command, Job::start(command), verdicts));
    let jobs = Vec::from_iter(of_scenes.into_iter().chain(of_commands));
    let pids = Vec::from_iter(jobs.iter().map(|(_, job, _)| job.pid().to_string())).join(",");
    std::thread::sleep(Duration::from_secs(1));
    for _ in 0..10 {
        let document = gpuwho(&format!("why --no-probe --json --sample 1.5 --pid {pids}"))
            .ran()
            .json();
        assert_eq!(items(&document["jobs"]).len(), jobs.len());
        for (name, job, verdicts) in &jobs {
            let found = items(&document["jobs"])
                .iter()
                .find(|found| found["pids"][0] == job.pid())
                .unwrap();
            assert!(
                verdicts
                    .split(' ')
                    .any(|verdict| found["verdict"] == verdict),
                "{name}: {found:#}"
            );
        }
    }
}

#[test]
fn a_client_of_a_server_outside_its_job_is_unknown() {
    let _alone = alone();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "import socket; print(flush=True); socket.create_connection(('127.0.0.1', {})).recv(1)",
        server.local_addr().unwrap().port()
    );
    let mut client = bare(python()).args(["-c", &script]).background();
    client.line();
    let _connection = server.accept().unwrap();
    std::thread::sleep(Duration::from_millis(200));
    let job = only_job(&mut gpuwho(&format!(
        "why --no-probe --json --sample 1 --pid {}",
        client.pid()
    )));
    assert_verdict(&job, json!({"verdict": "unknown"}));
    assert_contains(&job["message"], "outside the job");
}
