"""`gpuwho hosts` on fifty machines of which one hangs. Run as a program, this is the part inside the lab."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import family, figure, heading, peak_mib

TIMEOUT_SECONDS = 10


def fifty_machines(gpuwho: str, lab: Path, scratch: Path) -> None:
    heading("Fifty machines of eight GPUs behind a real sshd, of which one hangs")
    (scratch / "lab").mkdir()
    inside = [sys.executable, "-B", __file__, gpuwho]
    output = subprocess.run(
        [lab, scratch / "lab", gpuwho, *inside], stdout=subprocess.PIPE, check=True
    ).stdout
    measured = json.loads(output)
    figure("Machines that answered", measured["answered"], "", least=49)
    figure("Time beyond --timeout", measured["seconds"] - TIMEOUT_SECONDS, "s", most=1)
    figure("Peak memory, ssh aside", measured["mib"], "MiB", most=20)


def measure_inside(gpuwho: str) -> None:
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        command = [gpuwho, "hosts", "--json", "--timeout", str(TIMEOUT_SECONDS), "node[01-49]", "hung"]
        front = subprocess.Popen(command, stdout=output)
        time.sleep(1)
        pids, mib = family(front), 0.0
        while front.poll() is None:
            try:
                mib = peak_mib(pids)
            except (OSError, IndexError):
                # The worker has ended.
                pass
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        output.seek(0)
        answered = sum(host["error"] is None for host in json.load(output)["hosts"])
    print(json.dumps({"answered": answered, "seconds": seconds, "mib": mib}))


if __name__ == "__main__":
    measure_inside(sys.argv[1])
