"""Measures gpuwho against its budgets: main.py GPUWHO UNPACED_GPUWHO [PART...]

`make bench` runs this as the first process of new PID, mount and network namespaces, so that /proc holds
only what is started here and /sys can be the demo machine's.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import fleet
import kernel_log
import nvidia
import scanning
import stacks
import weeks
from measure import MIB, figure, heading, missed

import recording

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
SHARED = Path(os.environ.get("GPUWHO_SHARED", REPOSITORY.parent / "shared"))


def main(scratch: Path) -> None:
    gpuwho, unpaced = (str(Path(path).resolve()) for path in sys.argv[1:3])
    parts = sys.argv[3:] or ["nvidia", "record", "page", "week", "log", "stacks", "hosts", "quiet", "busy"]
    os.environ.pop("OLLAMA_HOST", None)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # The kernel log has a budget of its own, so the others are measured without this machine's.
    if Path("/dev/kmsg").exists():
        subprocess.run(["mount", "--bind", "/dev/null", "/dev/kmsg"], check=True)
    root, floor = scratch / "root", str(scratch / "floor")
    with open(REPOSITORY / "fixtures/desktop.tree") as tree:
        subprocess.run([REPOSITORY / "fixtures/unpack", root], stdin=tree, check=True)
    source = SHARED / "tools/scan-floor.c"
    subprocess.run(
        ["cc", "-O2", "-static", "-o", floor, source if source.exists() else HERE / "floor.c"], check=True
    )
    script = SHARED / "reference/amd_gpu_monitor.py"
    reference = [sys.executable, "-B", str(script)] if script.exists() else None

    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    heading(f"{len(os.sched_getaffinity(0))} cores of {model}, Linux {os.uname().release}")
    figure("Binary", Path(gpuwho).stat().st_size / MIB, "MiB", most=3)
    nvidia_build = REPOSITORY / "target/ci/nvidia"
    if "nvidia" in parts and nvidia_build.exists() and SHARED.exists():
        nvidia.eight_gpus(gpuwho, SHARED / "tools/nvidia", nvidia_build, scratch)
    elif "nvidia" in parts:
        heading("Not measured: NVIDIA, which needs what .ci/install fetches")
    if "page" in parts:
        recording.long_run(gpuwho, scratch)
    if "week" in parts and SHARED.exists():
        weeks.a_week(gpuwho, SHARED / "tools", scratch)
    elif "week" in parts:
        heading("Not measured: a week, which needs the shared tools")
    if "log" in parts:
        kernel_log.both(gpuwho, root, scratch)
    py_spy = REPOSITORY / "target/ci/python/bin/py-spy"
    if "stacks" in parts and py_spy.exists():
        stacks.eight_processes(gpuwho, py_spy, REPOSITORY / "tests/jobs/deep_stack.py", scratch)
    elif "stacks" in parts:
        heading("Not measured: stacks, which need the py-spy that .ci/install fetches")
    if "hosts" in parts and Path("/usr/sbin/sshd").exists() and Path("/etc/ssh").stat().st_uid == 0:
        fleet.fifty_machines(gpuwho, REPOSITORY / "tests/tools/ssh-lab", scratch)
    elif "hosts" in parts:
        heading("Not measured: hosts, which needs sshd and real root")
    if "record" in parts:
        (scratch / "sys/class/drm").mkdir(parents=True)
        (scratch / "sys/bus/pci/devices").mkdir(parents=True)
        (scratch / "sys/block").mkdir()
        for disk in Path("/sys/block").glob("*/device"):
            (scratch / "sys/block" / disk.parent.name / "device").mkdir(parents=True)
        subprocess.run(["mount", "--bind", scratch / "sys", "/sys"], check=True)
        recording.overhead(gpuwho, scratch)
        subprocess.run(["umount", "/sys"], check=True)
    subprocess.run(["mount", "--bind", root / "sys", "/sys"], check=True)
    if "quiet" in parts:
        scanning.quiet(gpuwho, floor, reference)
    if "busy" in parts:
        scanning.scaling(gpuwho, root, scanning.busy(gpuwho, unpaced, floor, reference))
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nEvery budget that was measured is met.")


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder))
sys.exit(1 if missed else 0)
