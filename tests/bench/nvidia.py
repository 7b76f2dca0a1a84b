"""Eight GPUs on the fake driver, beside NVIDIA's own nvidia-smi. Run as a script, it is the inner half."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import Cost, cpu_ms, family, figure, heading, show, side_by_side

GPUS = 8
SETTLE_SECONDS = 5


def eight_gpus(gpuwho: str, tools: Path, build: Path, scratch: Path) -> None:
    heading(f"{GPUS} NVIDIA GPUs on the fake driver")
    release = next(build.glob("550.*")).name

    def on_fake_driver(*command: str, **settings: str) -> bytes:
        sandbox = [tools / "sandbox.sh", build, release, tools / "with-processes.sh", "fakerm"]
        environment = os.environ | {"RM_GPUS": str(GPUS)} | settings
        return subprocess.check_output([*map(str, sandbox), *command], env=environment)

    def requests(*command: str) -> int:
        on_fake_driver(*command, RM_LOG=str(scratch / "requests"))
        return len((scratch / "requests").read_text().splitlines())

    ours = [gpuwho, "--nvidia", "driver"]
    devices = json.loads(on_fake_driver(*ours, "--json"))["devices"]
    if [device["power_watts"] is not None for device in devices] != [True] * GPUS:
        raise SystemExit("gpuwho did not read every card")
    costs = json.loads(on_fake_driver(sys.executable, "-B", __file__, *ours))
    smi_cost = show("nvidia-smi", Cost(**costs[0]))
    our_cost = show("gpuwho --nvidia driver", Cost(**costs[1]))
    figure("Faster than nvidia-smi", smi_cost.wall_ms / our_cost.wall_ms, "x", least=4)
    smi_requests = requests("nvidia-smi")
    our_requests = requests(*ours)
    figure(f"Requests, {our_requests} against {smi_requests}", our_requests / smi_requests, "x", most=1 / 3)
    for name, arguments in [("Recording", ["record", "-o", "/run/run.gpuwho"]), ("Live view", ["-r", "1"])]:
        steady = json.loads(on_fake_driver(sys.executable, "-B", __file__, "steady", gpuwho, *arguments))
        figure(f"{name}, runs of nvidia-smi in a minute", steady["runs"], "", most=4)
        figure(f"{name}, CPU", steady["cpu_percent"], "% core", most=1)


def steady_state(command: list[str]) -> dict[str, float]:
    """A minute of a long-running command with the default source. The fake driver is another process."""
    counter, runs = Path("/run/counting/nvidia-smi"), Path("/run/runs")
    counter.parent.mkdir()
    counter.write_text(f'#!/bin/sh\necho >> {runs}\nexec {shutil.which("nvidia-smi")} "$@"\n')
    counter.chmod(0o755)
    environment = os.environ | {"PATH": f"{counter.parent}:{os.environ['PATH']}"}
    front = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(SETTLE_SECONDS)
    pids = family(front)
    cpu_before, runs_before = cpu_ms(pids), runs.stat().st_size
    time.sleep(60)
    result = {"cpu_percent": (cpu_ms(pids) - cpu_before) / 600, "runs": runs.stat().st_size - runs_before}
    front.terminate()
    front.wait()
    return result


if __name__ == "__main__" and sys.argv[1] == "steady":
    print(json.dumps(steady_state(sys.argv[2:])))
elif __name__ == "__main__":
    # The fake driver forgets no object and has room for 4,096, which limits the rounds.
    print(json.dumps([vars(cost) for cost in side_by_side([["nvidia-smi"], sys.argv[1:]], 9, [1, 3])]))
