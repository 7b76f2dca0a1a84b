//! An nvidia-smi that is slow, hangs, or comes late.

use crate::nvidia::{GPUS, answering, node};
use crate::support::http::serve;
use crate::support::smi::Smi;
use crate::support::*;
use rustix::process::Signal;

#[test]
fn a_timeout_is_a_warning_that_names_persistence_mode() {
    let json = answering()
        .prelude("exec /bin/sleep 600")
        .json(&node(), "--timeout 1");
    assert_eq!(codes(&json), ["warning nvidia-smi"]);
    assert_contains(
        &finding(&json, "nvidia-smi")["next_step"],
        "nvidia-persistenced",
    );
    assert_eq!(process(&json, 100)["name"], "python3");
}

#[test]
fn after_a_timeout_a_scrape_has_the_figures_of_its_own_run() {
    let machine = node();
    let smi = answering();
    smi.prelude("exec /bin/sleep 600");
    let server = serve(&mut smi.command(&machine, "serve --timeout 2"));
    assert_lacks(server.get("/metrics"), "gpuwho_gpu_power_watts{");
    smi.prelude("");
    wait_until("figures", || server.get("/metrics").contains("631.95"));

    smi.set("gpu", &GPUS.replace("631.95", "123.5"));
    std::thread::sleep(Duration::from_millis(1200));
    assert_contains(server.get("/metrics"), "123.5");
}

#[test]
fn a_run_that_outlasts_the_timeout_still_serves_a_live_view() {
    let machine = node();
    let smi = answering();
    smi.prelude("/bin/sleep 1.2");
    let mut live = smi
        .command(&machine, "--json -r 0.2 --timeout 1")
        .background();
    let late = live.document_where(|json| {
        json["devices"][0]["power_watts"] == 631.95
            && codes(json).contains(&"info nvidia-smi".into())
    });
    assert_contains(&finding(&late, "nvidia-smi")["message"], "old");
}

#[test]
fn one_that_is_installed_later_is_found() {
    let machine = node();
    let smi = Smi::not_installed();
    smi.set("gpu", GPUS);
    let mut live = smi.command(&machine, "--json -r 0.2").background();
    assert_eq!(live.document()["devices"][0]["source"], "kernel");
    smi.install();
    live.document_where(|json| json["devices"][0]["source"] == "nvidia-smi");
}

#[test]
fn neither_it_nor_its_children_outlive_gpuwho() {
    let machine = node();
    let smi = answering();
    smi.prelude("case $1 in --query-gpu*) /bin/sleep 600 & echo $$ $! > $here/pids; wait;; esac");
    let mut gpuwho = smi.command(&machine, "--timeout 500").background();
    let pids = wait_for("its start", || {
        std::fs::read_to_string(smi.folder().join("pids"))
            .ok()
            .filter(|pids| pids.ends_with('\n'))
    });
    gpuwho.signal(Signal::TERM);
    gpuwho.status();
    for pid in pids.split_whitespace() {
        wait_until("its end", || {
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .map_or(true, |stat| stat.contains(") Z "))
        });
    }
}

#[test]
fn a_late_figure_belongs_to_the_process_that_had_the_pid() {
    let machine = node();
    let smi = answering();
    let mut live = smi.command(&machine, "--json -r 0.2").background();
    let name = process(&live.document(), 100)["name"].clone();
    machine.cleared("proc/100");
    for _ in 0..8 {
        assert_eq!(process(&live.document(), 100)["name"], name);
    }
}
