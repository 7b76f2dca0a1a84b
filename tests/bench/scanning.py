"""Snapshots and refreshes on a real /proc, beside other programs that do the same search."""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import Command, Cost, cpu_ms, family, figure, heading, median, private_mib, show, side_by_side

SLEEPER = ["sleep", "3600"]
# Wakes ten times a second, and opens nothing.
RUNNER = ["bash", "-c", "exec 3<> <(:); while :; do read -rt 0.1 -u 3; done"]


@contextmanager
def processes(count: int, descriptors: int, command: Command = SLEEPER) -> Iterator[None]:
    held = [os.open(sys.executable, os.O_RDONLY) for _ in range(descriptors - 3)]
    children = [subprocess.Popen(command, pass_fds=held) for _ in range(count)]
    for descriptor in held:
        os.close(descriptor)
    time.sleep(1)
    try:
        yield
    finally:
        for child in children:
            child.kill()
        for child in children:
            child.wait()


def refresh_cpu_ms(gpuwho: str) -> float:
    """At the default interval, over two rounds of the rolling schedule."""
    refreshes = 9
    with subprocess.Popen([gpuwho, "-r"], stdout=subprocess.PIPE) as run:
        assert run.stdout
        frames = (line for line in run.stdout if not line.strip())
        next(frames)
        pids = family(run)
        before = cpu_ms(pids)
        for _ in range(refreshes):
            next(frames)
        used = cpu_ms(pids) - before
        run.terminate()
    return used / refreshes


def memory(unpaced: str) -> None:
    with subprocess.Popen([unpaced, "-r", "0"], stdout=subprocess.PIPE) as run:
        assert run.stdout
        frames = enumerate((line for line in run.stdout if not line.strip()), 1)
        peaks = {}
        peak = 0.0
        for count, _ in frames:
            # The kernel keeps no peak of private pages, so they are looked at again and again.
            if count <= 20 or (count % 20 == 0 and count <= 10_000):
                peak = peaks[count] = max(peak, private_mib(family(run)))
            if count == 10_000:
                run.terminate()
    figure("Peak private memory over 10,000 refreshes", peak, "MiB", most=1.5)
    figure("  against that after 1,000", peak / peaks[1000], "x", most=1.05)


def quiet(gpuwho: str, floor: str, reference: Command | None) -> None:
    heading("Quiet: 30 processes of 5 descriptors")
    with processes(30, 5):
        if reference:
            bare, ours, theirs = side_by_side([[floor], [gpuwho], reference], rounds=20, runs=[10, 10, 1])
        else:
            bare, ours = side_by_side([[floor], [gpuwho]], rounds=20, runs=[10, 10])
        show("bare scan", bare)
        show("gpuwho", ours)
        if reference:
            show("reference monitor", theirs)
            figure("Faster than the reference", theirs.wall_ms / ours.wall_ms, "x", least=50)


def busy(gpuwho: str, unpaced: str, floor: str, reference: Command | None) -> Cost:
    heading("Busy: 1,000 processes of 100 descriptors")
    with processes(900, 100):
        with processes(100, 100):
            commands = [[floor], [gpuwho], [gpuwho, "--json"]]
            bare, ours, as_json = side_by_side(commands, rounds=11, runs=[1, 1, 1])
            show("bare scan", bare)
            show("gpuwho", ours)
            show("gpuwho --json", as_json)
            for name, arguments in (("fuser", ["/dev/zero"]), ("lsof", ["-nw", "/dev/zero"])):
                if shutil.which(name):
                    show(name, median([name, *arguments], 3, statuses=(0, 1)))
            if reference:
                show("reference monitor", median(reference, 3))
            figure("Snapshot wall, against the bare scan", ours.wall_ms / bare.wall_ms, "x", most=0.7)
            figure("Snapshot CPU", ours.cpu_ms / bare.cpu_ms, "x", most=1.25)
            figure("  with --json", as_json.cpu_ms / bare.cpu_ms, "x", most=1.25)
            figure("Refresh CPU", refresh_cpu_ms(gpuwho) / bare.cpu_ms, "x", most=0.05)
            memory(unpaced)
        with processes(100, 100, RUNNER):
            figure("Refresh CPU, a tenth of them running", refresh_cpu_ms(gpuwho) / bare.cpu_ms, "x")
    return ours


def with_descriptors(root: Path, count: int) -> Command:
    """For machines whose limit on open files is lower."""
    folder = root / "proc/99/fd"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(len(os.listdir(folder)), count):
        (folder / str(number)).symlink_to("/var/log/file")
    return ["--root", str(root)]


def with_clients(root: Path, count: int) -> Command:
    for client in range(count):
        folder = root / f"proc/{100_000 + client // 10}"
        if client % 10 == 0 and not folder.exists():
            shutil.copytree(root / "proc/2671", folder, symlinks=True)
        if not (folder / f"fd/{client + 10}").is_symlink():
            (folder / f"fd/{client + 10}").symlink_to("/dev/dri/renderD128")
            keys = f"drm-client-id:\t{client + 100}\ndrm-resident-vram:\t1 MiB\ndrm-engine-gfx:\t5 ns\n"
            (folder / f"fdinfo/{client + 10}").write_text(keys)
    return ["--root", str(root)]


def scaling(gpuwho: str, root: Path, thousand: Cost) -> None:
    heading("Ten times the input, in CPU time")
    with processes(100, 100):
        figure("1,000 processes against 100", thousand.cpu_ms / median([gpuwho], 15).cpu_ms, "x", most=12)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    most = min(100_000, limit - 100)
    costs = []
    for descriptors in (most // 10, most):
        with processes(1, descriptors):
            costs.append(median([gpuwho], 9).cpu_ms)
    figure(f"One process, {most:,} descriptors against {most // 10:,}", costs[1] / costs[0], "x", most=12)
    costs = [median([gpuwho, *with_descriptors(root, count)], 7).cpu_ms for count in (10_000, 100_000)]
    figure("  100,000 against 10,000, in a copied /proc", costs[1] / costs[0], "x", most=12)
    shutil.rmtree(root / "proc/99")
    costs = [median([gpuwho, *with_clients(root, count)], 7).cpu_ms for count in (1000, 10_000)]
    figure("10,000 clients against 1,000", costs[1] / costs[0], "x", most=12)
