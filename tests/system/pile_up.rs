//! Runs that follow one another while a sensor hangs, as under `watch`.

use crate::host::{AS_NOBODY, isolated};
use crate::support::*;

/// Lists the threads of this test's copy of gpuwho, by the program that each runs.
const THREADS: &str = "find /proc/[0-9]*/task/*/exe -lname $GPUWHO 2>/dev/null";

/// What `script` prints while the temperature of a card cannot be read.
fn with_hung_sensor(script: &str) -> String {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 10);
    let sensor = card.file("hwmon/hwmon0/temp1_input");
    machine.write("script", script);
    let hanging = format!("python3 $HANG $ROOT/{sensor} 60 sh $ROOT/script");
    isolated(&machine, &hanging).ran().out
}

#[test]
fn later_runs_report_the_hang_at_once_and_leave_nothing_behind() {
    let out = with_hung_sensor(&format!(
        "$GPUWHO check --root $ROOT --timeout 1; sleep 2
         for run in 1 2 3 4; do timeout 4 $GPUWHO check --root $ROOT --timeout 9; done
         sleep 0.5; echo stuck: $({THREADS} | wc -l)"
    ));
    assert_eq!(out.matches("GPU CRITICAL - Reading").count(), 5, "{out}");
    assert_contains(out, "stuck: 1\n");
}

#[test]
fn root_does_not_take_the_word_of_another_users_run() {
    let out = with_hung_sensor(&format!(
        "{AS_NOBODY} $GPUWHO check --root $ROOT --timeout 1; sleep 1
         umount -l $(find $ROOT/sys/devices -name temp1_input)
         echo root: $($GPUWHO check --root $ROOT)
         echo same user: $({AS_NOBODY} $GPUWHO check --root $ROOT)"
    ));
    assert_contains(&out, "root: GPU OK");
    assert_contains(&out, "same user: GPU CRITICAL - Reading");
}

#[test]
fn the_hang_is_reported_in_time_when_no_second_lane_can_start() {
    // The three tasks are the front, the worker and one lane.
    let out = with_hung_sensor(
        "setpriv --reuid 54329 --regid 54329 --clear-groups prlimit --nproc=3 \
         $GPUWHO check --root $ROOT --timeout 1",
    );
    assert_contains(out, "GPU CRITICAL - Reading");
}

#[test]
fn nvidia_smi_is_not_started_while_an_earlier_one_cannot_be_killed() {
    let machine = Machine::new();
    machine.nvidia("0000:01:00.0", 0);
    machine.write("wedged", "");
    let programs = smi::Smi::new();
    programs.prelude(&format!("read line < {}", machine.path("wedged").display()));
    let folder = programs.folder().display();
    let check = format!("PATH={folder} $GPUWHO check --root $ROOT --probe --timeout 1");
    let count = format!("wc -l < {folder}/runs");
    machine.write(
        "script",
        format!(
            "{check}; sleep 0.5; first=$({count}); {check}; {check}
             echo new: $(($({count}) - first))"
        ),
    );
    let hanging = "python3 $HANG $ROOT/wedged 60 sh $ROOT/script";
    let out = isolated(&machine, hanging).ran().out;
    assert_eq!(out.matches("[nvidia-smi]").count(), 3, "{out}");
    assert_contains(out, "new: 0\n");
}
