"""The stacks of eight Python processes, beside py-spy's."""

import subprocess
import sys
import time
from pathlib import Path

from measure import figure, heading, show, side_by_side

PROCESSES = 8


def eight_processes(gpuwho: str, py_spy: Path, program: Path, scratch: Path) -> None:
    heading(f"The stacks of {PROCESSES} Python processes")
    quiet = subprocess.DEVNULL
    running = [
        subprocess.Popen([sys.executable, program], cwd=scratch, stdout=quiet) for _ in range(PROCESSES)
    ]
    time.sleep(3)
    pids = [str(process.pid) for process in running]
    ours = [gpuwho, "why", "--no-probe", "--all", "--sample", "0", "--pid", ",".join(pids)]
    if subprocess.run(ours, capture_output=True, text=True).stdout.count("generator  ") != PROCESSES:
        raise SystemExit("gpuwho did not show every stack")
    dumps = [[str(py_spy), "dump", "--pid", pid] for pid in pids]
    *theirs, own = side_by_side([*dumps, ours], rounds=10, runs=[1] * (PROCESSES + 1), statuses=(0, 3))
    show("py-spy dump, one of them", theirs[0])
    show("gpuwho why --all --sample 0", own)
    figure("Faster than py-spy on each", sum(cost.wall_ms for cost in theirs) / own.wall_ms, "x", least=5)
    for process in running:
        process.kill()
        process.wait()
