use crate::support::*;

fn fields(text: &str) -> Vec<Vec<&str>> {
    text.lines()
        .map(|line| line.split_whitespace().collect())
        .collect()
}

#[test]
fn every_row_has_one_field_a_column() {
    let machine = Machine::desktop();
    machine.write("proc/5120/comm", "Web Content\t\u{a0}x");
    for command in ["ps", "gpus"] {
        let help = gpuwho(&format!("{command} --help")).ran().out;
        let listed = help
            .split("Columns:\n")
            .nth(1)
            .unwrap()
            .lines()
            .take_while(|line| !line.is_empty());
        let names: Vec<_> = listed
            .filter_map(|line| line.split_whitespace().next())
            .collect();
        let text = machine.text(&format!("{command} -o {}", names.join(",")));
        assert!(
            names.len() > 20 && fields(&text).iter().all(|row| row.len() == names.len()),
            "{text}"
        );
    }
    let text = machine.text("ps -o PID,name -o vram,cpu% --bytes --no-header --pid 5120");
    assert_eq!(
        fields(&text),
        [["5120", "Web_Content?_x", &(742 * MIB).to_string(), "0"]]
    );
    assert_contains(machine.run("ps -o pid,colour").err, "columns among pid, ");
}

#[test]
fn min_free_lists_the_freest_first_and_fails_if_none_has_room() {
    let machine = scenes::kubernetes_node();
    for size in ["20G", "20g", "20 GiB", "20480m", "10.5%"] {
        let ran = machine
            .command("gpus -o index --no-header --min-free")
            .arg(size)
            .ran()
            .ok();
        assert_eq!(ran.out, "6\n7\n4\n5\n", "{size}");
    }
    let none = machine.run("gpus --min-free 1T");
    assert_eq!(none.status, 1);
    assert_eq!(none.out, "");
    assert_eq!(machine.run("gpus --min-free lots").status, 2);
}

#[test]
fn holders_are_everyone_who_must_go_for_the_card_to_be_free() {
    let machine = Machine::new();
    let amd = machine.amdgpu("0000:03:00.0", 50);
    let nvidia = machine.nvidia("0000:04:00.0", 0);
    for (pid, name) in [
        (50, "/lib/systemd/systemd-logind"),
        (100, "owner"),
        (101, "co-holder"),
    ] {
        machine.process(pid, name).client(&amd, 1, &vram(9, 0));
    }
    for (pid, node) in [
        (102, "/dev/kfd"),
        (103, "/dev/nvidiactl"),
        (104, "/dev/nvidia-uvm"),
        (105, &nvidia.node),
        (106, "/dev/tty"),
    ] {
        machine.process(pid, "app").open(3, node, "");
    }
    machine
        .process(107, "mapper")
        .set("maps", format!("7f00-7f10 rw-s 0 00:05 9   {}", amd.node));
    assert_eq!(
        machine.text("ps --holders"),
        "100\n101\n102\n103\n104\n105\n107\n"
    );
    assert_eq!(
        machine.text("ps --holders --all --gpu 0"),
        "50\n100\n101\n102\n107\n"
    );
}

#[test]
fn missing_rows_are_explained() {
    let machine = Machine::desktop();
    assert_contains(
        machine.text("--pid 912"),
        "No GPU memory is credited to a chosen PID",
    );
    assert_lacks(machine.text("--prometheus --pid 5120"), "gpu_evicted_bytes");
    machine.link("proc/1/ns/pid", "pid:[4026532999]");
    assert_contains(machine.run("ps").err, "PID namespace");
    machine.cleared("proc");
    assert_contains(machine.run("ps --holders").err, "/proc");
}

#[test]
fn what_is_piped_into_kill_spares_daemons_and_bystanders() {
    let (machine, smi) = nodes::h100();
    let pids = |flags: &str| smi.command(&machine, &format!("ps {flags}")).ran().ok().out;
    assert_eq!(pids("--holders --gpu 3"), "6000\n");
    assert_eq!(pids("--holders --gpu 3 --all"), "90\n91\n92\n6000\n");
    assert_eq!(pids("--in-use --gpu 1"), "5010\n5011\n5012\n5013\n5014\n");
    assert_eq!(pids("--in-use --gpu 6"), "8001\n");
    assert_eq!(pids("--in-use --gpu 7"), "");
    nodes::in_job(&machine, nodes::BOB, 6001, "/tmp/nv-hostengine").link("fd/3", "/dev/nvidia3");
    assert_eq!(pids("--holders --gpu 3"), "6000\n6001\n");

    let machine = nodes::mi300x();
    let everyone = machine.run("ps --holders --gpu 3").ok();
    assert_eq!(everyone.out.lines().count(), 6);
    assert_contains(
        everyone.err,
        "PID 5000, 5001, 5002, 5004, 5005 of alice may only have opened",
    );
    assert_lacks(machine.run("ps --holders").err, "opened");
    let users = machine.run("ps --in-use --gpu 3").ok();
    assert_eq!(users.out, "5003\n");
    assert_lacks(users.err, "opened");
}

#[test]
fn owners_are_chosen_by_name_or_id_in_any_case() {
    let machine = nodes::mi300x();
    let id = "c0ffee12".repeat(8);
    machine.write(
        "proc/5005/cgroup",
        format!("0::/system.slice/docker-{id}.scope"),
    );
    for (flags, pids) in [
        ("--user BOB", "5003\n"),
        ("--user 1002", "5003\n"),
        ("--job 488", "5003\n"),
        ("--user alice,bob --job 488", "5003\n"),
        ("--container C0FFEE", "5005\n"),
        (&format!("--container {id}"), "5005\n"),
        ("--job 48", ""),
    ] {
        assert_eq!(
            machine.text(&format!("ps --holders {flags}")),
            pids,
            "{flags}"
        );
    }
    for command in ["", "ps", "--json"] {
        let ran = machine.run(&format!("{command} --user bob,alicia")).ok();
        assert_eq!(ran.err, "gpuwho: no process here matches --user alicia\n");
        assert_contains(&ran.out, "5003");
        assert_lacks(&ran.out, "5000");
    }
    assert_contains(machine.text("--user bob"), "7 empty rows of job 488");
    assert_lacks(machine.text("--pid 5003"), "empty rows");
    assert_contains(
        machine.text("--user nobody"),
        "No visible process of a chosen owner",
    );

    let cluster = scenes::kubernetes_node();
    let rows = cluster.text("ps -o pod --no-header");
    let pod = rows.lines().find(|pod| pod.contains('/')).unwrap();
    for typed in [pod, pod.split('/').nth(1).unwrap()] {
        let rows = cluster.text(&format!("ps -o pod --no-header --container {typed}"));
        assert!(
            !rows.is_empty() && rows.lines().all(|row| row == pod),
            "{rows}"
        );
    }
}

#[test]
fn amounts_are_sorted_down_and_ids_up_in_every_view() {
    let machine = nodes::mi300x();
    machine.write(
        "proc/5004/status",
        "Uid:\t1001\t1001\t1001\t1001\nVmRSS:\t 900000 kB",
    );
    machine.write(
        "proc/5002/status",
        "Uid:\t1001\t1001\t1001\t1001\nVmRSS:\t 800000 kB",
    );
    let by = |column: &str| {
        machine
            .text(&format!("ps --holders --sort {column}"))
            .replace('\n', " ")
    };
    assert_eq!(by("RSS"), "5004 5002 5000 5001 5003 5005 ");
    assert_eq!(by("job"), "5003 5000 5001 5002 5004 5005 ");
    assert_eq!(by("user"), "5000 5001 5002 5004 5005 5003 ");
    assert!(by("gpu%").ends_with("5003 "));
    for flags in ["", "-n 1"] {
        let text = machine.text(&format!("--sort rss {flags}"));
        let places = ["5004", "5002", "5000"].map(|pid| text.find(pid).unwrap());
        assert!(places.is_sorted(), "{text}");
    }
}

#[test]
fn json_is_one_line_with_the_chosen_columns_or_with_everything() {
    let machine = nodes::mi300x();
    let ran = machine.run("gpus --gpu 3 -o host,used,users --json").ok();
    assert_eq!(ran.out.lines().count(), 1);
    assert_eq!(
        ran.json()["devices"],
        json!([{"host": "testbox", "memory_used": 150_280 * MIB, "users": ["bob"]}])
    );
    assert_eq!(
        machine.run("gpus --json").json()["devices"],
        machine.json()["devices"]
    );
    assert_has(
        &machine.run("ps --in-use --gpu 3 --json").json(),
        json!({"hostname": "testbox", "processes": [{"pid": 5003, "gpu": [3], "user": "bob"}]}),
    );
    let none = Machine::new().run("gpus --json");
    assert_eq!((none.status, &none.json()["devices"]), (3, &json!([])));
}
