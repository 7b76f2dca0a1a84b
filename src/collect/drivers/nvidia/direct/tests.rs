use super::fake::{DESKTOP, FakeDriver, GPU_ID, TRAINER};
use super::one_card::{Question, Reply, WaitLimit};
use super::{list_cards, one_card};
use crate::kernel::nvidia::report::Quantity::*;
use crate::os::device_calls::CallError;
use crate::snapshot::gpu::{MigInstance, Presence};
use crate::units::Bytes;
use std::time::{Duration, Instant};

fn question(driver: &mut FakeDriver) -> Question {
    let listing = list_cards(driver).unwrap();
    Question {
        card: listing.cards[0].clone(),
        release: listing.release,
        with_processes: true,
        in_pid_namespace: false,
        wait_limit: WaitLimit {
            until: Instant::now() + Duration::from_secs(5),
            is_called_off: Default::default(),
        },
    }
}

fn ask(driver: &mut FakeDriver) -> Reply {
    let question = question(driver);
    one_card::ask(driver, &question)
}

#[test]
fn listing_the_cards_opens_none_of_them() {
    let mut driver = FakeDriver::new("550.163.01");
    let listing = list_cards(&mut driver).unwrap();
    assert_eq!(listing.cards[0].address, "0000:18:00.0");
    assert_eq!(listing.started_ids, [GPU_ID]);
    assert_eq!(driver.opened, ["dev/nvidiactl"]);
}

#[test]
fn an_old_release_is_sent_no_control() {
    let mut driver = FakeDriver::new("530.41.03");
    assert!(
        list_cards(&mut driver)
            .err()
            .unwrap()
            .contains("older than 535")
    );
    assert_eq!(driver.controls, 0);
}

#[test]
fn a_card_gives_its_figures_and_processes() {
    for version in ["545.29.06", "550.163.01", "570.211.01", "595.45.04"] {
        let reply = ask(&mut FakeDriver::new(version));
        let card = &reply.card;
        assert_eq!(card.uuid.as_deref(), Some("GPU-fake"));
        assert!(
            card.name
                .as_ref()
                .is_some_and(|name| name.ends_with("H100") && !name.contains('\u{1b}'))
        );
        assert_eq!(card.get(MemoryTotal), Some(8000.0 * 1024.0));
        assert_eq!(card.get(MemoryUsed), Some(6900.0 * 1024.0));
        assert_eq!(card.get(BusyPercent), Some(87.0));
        assert_eq!(card.get(Celsius), Some(61.0));
        assert_eq!(card.get(Watts), None, "its block was never written");
        let summary = Vec::from_iter(reply.processes.iter().map(|process| {
            (
                process.pid,
                process.is_compute,
                process.memory,
                process.busy_percent,
            )
        }));
        assert_eq!(
            summary,
            [
                (TRAINER, true, Some(Bytes(107)), Some(40.0)),
                (DESKTOP, false, Some(Bytes(207)), Some(0.0))
            ]
        );
    }
}

#[test]
fn an_unknown_branch_has_sizes_tried_in_turn_and_no_sensors() {
    let mut driver = FakeDriver::new("620.10");
    driver.layout_branch = 560;
    let reply = ask(&mut driver);
    assert_eq!(reply.card.get(MemoryTotal), Some(8000.0 * 1024.0));
    assert_eq!(reply.card.get(BusyPercent), Some(40.0), "from the samples");
    assert_eq!(reply.card.get(Celsius), None);
    assert!(reply.sensor_gap.unwrap().contains("branch 620"));
}

#[test]
fn more_processes_than_one_request_holds_all_get_their_memory() {
    let mut driver = FakeDriver::new("580.142");
    driver.trainers = 450;
    let processes = ask(&mut driver).processes;
    assert_eq!(processes.len(), 451);
    assert!(
        processes
            .iter()
            .all(|process| process.memory == Some(Bytes(u64::from(process.pid) + 7)))
    );
}

#[test]
fn a_hosts_pid_in_the_samples_does_not_make_a_containers_job_look_idle() {
    for (version, load) in [("550.163.01", None), ("570.211.01", Some(0.0))] {
        let mut driver = FakeDriver::new(version);
        driver.sampled_pid = 77_777;
        let question = Question {
            in_pid_namespace: true,
            ..question(&mut driver)
        };
        assert_eq!(
            one_card::ask(&mut driver, &question).processes[0].busy_percent,
            load
        );
    }
}

#[test]
fn a_broken_card_is_told_from_a_hidden_one() {
    let mut lost = FakeDriver::new("580.142");
    lost.status = Some(0x0f);
    assert!(ask(&mut lost).card.presence.is_broken());
    assert_eq!(
        lost.controls, 3,
        "nothing is sent after the first such answer"
    );

    let mut sick = FakeDriver::new("550.163.01");
    sick.status = Some(0x62);
    assert_eq!(ask(&mut sick).card.get(RecoveryAction), Some(1.0));

    let presence_after = |error| {
        let mut driver = FakeDriver::new("580.142");
        driver.open_error = Some(error);
        ask(&mut driver).card.presence
    };
    assert!(presence_after(CallError::InputOutput).is_broken());
    assert_eq!(presence_after(CallError::Denied), Presence::Hidden);
    assert_eq!(presence_after(CallError::NoNode), Presence::Hidden);
}

#[test]
fn mig_instances_are_read_as_far_as_the_capabilities_go() {
    for (may_monitor, pids) in [(true, &[TRAINER, DESKTOP][..]), (false, &[TRAINER])] {
        let mut driver = FakeDriver::new("580.142");
        driver.is_mig = true;
        driver.may_monitor = may_monitor;
        let reply = ask(&mut driver);
        let own = MigInstance {
            id: 5,
            uuids: vec!["MIG-fake".into()],
            memory_total: Some(Bytes::kib(4000)),
            memory_used: Some(Bytes::kib(2900)),
        };
        assert_eq!(
            reply.card.mig_instances,
            [
                own,
                MigInstance {
                    id: 6,
                    ..MigInstance::default()
                }
            ]
        );
        assert_eq!(
            Vec::from_iter(reply.processes.iter().map(|process| process.pid)),
            pids
        );
        assert_eq!(reply.processes[0].mig_instance, Some(5));
        assert_eq!(reply.card.get(BusyPercent), None);
    }
}
