//! The live view's keys on a real `/proc`, and with a sensor that really hangs.

use crate::host::isolated;
use crate::support::pty::Terminal;
use crate::support::*;

#[test]
fn a_signal_is_sent_only_after_its_confirmation() {
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 10);
    let job = "import os, signal, sys, time
os.open('/dev/card', os.O_PATH)
def note(number, _):
    print(signal.Signals(number).name, file=open(sys.argv[1], 'a'))
signal.signal(signal.SIGTERM, note)
signal.signal(signal.SIGINT, note)
time.sleep(60)
";
    machine.write("job.py", job);
    let script = "mount -t tmpfs none /dev; mknod /dev/null c 1 3; mknod /dev/card c 226 128; \
                  mount --bind $ROOT/sys /sys; \
                  unshare -pf --kill-child --mount-proc sh -c \
                  'python3 $ROOT/job.py $ROOT/received & $GPUWHO -r 0.2 --no-probe'";
    let mut terminal = Terminal::run(&mut isolated(&machine, script), 24, 80);
    terminal.frame_with("job.py");
    terminal.press("k");
    assert_contains(
        terminal.frame_with("Send SIGTERM to python3 job.py (PID "),
        "of root?",
    );
    // None of these may send the TERM that is on offer.
    for text in ["\r", "task\n", "risky", "\x1b[200~ky\x1b[201~"] {
        terminal.press(text);
        std::thread::sleep(Duration::from_millis(200));
    }
    terminal.press("nk\t\ty");
    terminal.frame_with("Sent SIGINT to python3 job.py");
    let received = wait_for("the signal", || {
        let text = std::fs::read_to_string(machine.path("received")).ok()?;
        text.ends_with('\n').then_some(text)
    });
    assert_eq!(received, "SIGINT\n");
    terminal.press("k\ty");
    terminal.frame_with("No visible process");
    terminal.press("q");
    assert_eq!(terminal.process.status(), 0);
}

#[test]
fn keys_are_answered_while_a_sensor_hangs() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 10);
    // The sensor begins to hang after the first frame, and then holds a reading up.
    machine.write("hanging", "0\n");
    let script = "python3 $HANG $ROOT/hanging 60 $GPUWHO --root $ROOT -r 0.2 --timeout 600";
    let mut terminal = Terminal::run(&mut isolated(&machine, script), 24, 80);
    terminal.frame_with("q quits");
    card.link("gpu_busy_percent", "/hanging");
    let mut earlier = None;
    wait_until("the frames to stop", || {
        std::thread::sleep(std::time::Duration::from_millis(1500));
        let received = Some(terminal.bytes_received());
        std::mem::replace(&mut earlier, received) == received
    });
    terminal.press("?");
    terminal.frame_with("Reverse the order");
    terminal.press("q");
    terminal.screen_where("the ordinary screen", |screen| !screen.alternate_screen());
    assert!(terminal.is_cooked());
}
