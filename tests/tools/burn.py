"""A process tree that uses known amounts of CPU, memory and I/O: burn.py SCRATCH_FILE"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

MIB = 1 << 20


def spin(seconds: float) -> None:
    while time.process_time() < seconds:
        pass


def fork(name: str, work: Callable[[], object]) -> int:
    if pid := os.fork():
        return pid
    Path("/proc/self/comm").write_text(name)
    work()
    os._exit(0)


def hold_memory() -> None:
    held = b"x" * (300 * MIB)
    time.sleep(1.5)
    del held


def move_bytes() -> None:
    with open(sys.argv[1], "wb", buffering=0) as file, open("/dev/zero", "rb", buffering=0) as zeros:
        for _ in range(32):
            file.write(zeros.read(MIB) * 2)
            time.sleep(0.03)
        os.fsync(file.fileno())
    time.sleep(1.5)


def flicker() -> None:
    """Children that mostly live and die between two samples."""
    for _ in range(40):
        os.waitpid(fork("brief", lambda: spin(0.02)), 0)
    time.sleep(1.5)


def spin_and_rest(seconds: float) -> None:
    spin(seconds)
    time.sleep(1.5)


# Every descendant holds the pipe, so its end of file says that the orphan is done too.
everyone_ended, held_open = os.pipe()
fork("cpu", lambda: spin_and_rest(1.5))
fork("memory", hold_memory)
fork("io", move_bytes)
fork("flicker", flicker)
fork("deserter", lambda: fork("orphan", lambda: spin_and_rest(0.5)))
os.close(held_open)
os.read(everyone_ended, 1)
for _ in range(5):
    os.wait()
print(sum(os.times()[:4]))
