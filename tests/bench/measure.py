"""Timing programs, and printing figures beside their budgets."""

import ctypes
import os
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

Command = list[str]
MIB = 1 << 20
missed: list[str] = []


@dataclass
class Cost:
    wall_ms: float
    cpu_ms: float
    peak_bytes: float


def once(command: Command, statuses: tuple[int, ...] = (0,)) -> Cost:
    """Children that the program reaps are included."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    program, environment = shutil.which(command[0]) or command[0], {"PATH": os.environ["PATH"]}
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(program, command, environment, file_actions=quiet), 0)
    wall = time.perf_counter() - started
    if os.waitstatus_to_exitcode(status) not in statuses:
        raise SystemExit(f"{command} ended with {os.waitstatus_to_exitcode(status)}")
    return Cost(wall * 1e3, (usage.ru_utime + usage.ru_stime) * 1e3, usage.ru_maxrss * 1024)


def median_of(costs: list[Cost]) -> Cost:
    return Cost(*(statistics.median(vars(cost)[field] for cost in costs) for field in vars(costs[0])))


def median(command: Command, runs: int, statuses: tuple[int, ...] = (0,)) -> Cost:
    """The first run only warms the caches."""
    return median_of([once(command, statuses) for _ in range(runs + 1)][1:])


def side_by_side(
    commands: list[Command], rounds: int, runs: list[int], statuses: tuple[int, ...] = (0,)
) -> list[Cost]:
    """The commands take turns, so that a machine whose speed drifts favours none of them."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for command in commands:
        once(command, statuses)
    for _ in range(rounds):
        for command, count, measured in zip(commands, runs, costs, strict=True):
            measured.extend(once(command, statuses) for _ in range(count))
    return [median_of(measured) for measured in costs]


def family(front: subprocess.Popen[bytes]) -> list[int]:
    """gpuwho's front and its worker, which is its first child."""
    children = subprocess.run(["pgrep", "-xP", str(front.pid), "gpuwho"], capture_output=True).stdout
    return [front.pid, int(children.split()[0])]


def cpu_ms(pids: list[int]) -> float:
    def of(pid: int) -> float:
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value) * 1e3

    return sum(map(of, pids))


def peak_mib(pids: list[int]) -> float:
    """Pages that the two processes share are counted twice."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def private_mib(pids: list[int]) -> float:
    """Anonymous and dirty pages. One that the two processes still share after the fork counts once."""
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(rollup.split("Pss_Dirty:")[1].split()[0]) for rollup in rollups) / 1024


def heading(title: str) -> None:
    print(f"\n{title}", flush=True)


def show(name: str, cost: Cost) -> Cost:
    print(f"  {name:<46}{cost.wall_ms:>10.1f} ms wall{cost.cpu_ms:>10.1f} ms CPU", flush=True)
    return cost


def figure(name: str, value: float, unit: str, most: float | None = None, least: float | None = None) -> None:
    budget = f"at most {most:g}" if most is not None else f"at least {least:g}" if least is not None else ""
    is_met = (most is None or value <= most) and (least is None or value >= least)
    verdict = f"{budget}: {'met' if is_met else 'MISSED'}" if budget else ""
    print(f"  {name:<46}{value:>10.3f} {unit:<8}{verdict}".rstrip(), flush=True)
    if not is_met:
        missed.append(name)
