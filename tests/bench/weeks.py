"""A flight recorder's folder of a week: its report, its page, and `serve`."""

import fcntl
import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from measure import MIB, family, figure, heading, once, peak_mib, show, side_by_side

HOURS = 7 * 24
MOST_MIB = 100


def resident_mib(pids: list[int]) -> float:
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
    return pages * 4096 / MIB


def a_day(gpuwho: str, files: list[Path], scratch: Path) -> None:
    day = scratch / "day"
    day.mkdir()
    for file in files[:24]:
        (day / file.name).hardlink_to(file)
    report = [gpuwho, "report", str(day)]
    commands = [["jq", "empty", *map(str, files[:24])], report, [*report, "--by", "user"]]
    jq, ours, by_user = side_by_side(commands, 7, [1, 1, 1])
    show("A day: jq empty", jq)
    show("A day: report", ours)
    figure("A day's CPU time against jq's", ours.cpu_ms / jq.cpu_ms, "x", most=1 / 3)
    figure("The same with --by user", by_user.cpu_ms / jq.cpu_ms, "x", most=1 / 3)


def served(gpuwho: str, files: list[Path]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The last seconds come in while the page is open.
    last = files[-1].read_bytes()
    cut = last.index(b"\n", len(last) - 1000) + 1
    files[-1].write_bytes(last[: last.index(b"\n", len(last) - 2000) + 1])
    recorders_file = open(files[-1], "ab", buffering=0)
    fcntl.flock(recorders_file, fcntl.LOCK_SH)
    command = [gpuwho, "serve", "--no-probe", "--port", str(port), str(files[0].parent)]
    server = subprocess.Popen(command, stderr=subprocess.PIPE)
    assert server.stderr
    server.stderr.readline()

    def get(query: str = "") -> bytes:
        while True:
            time.sleep(0.3)
            answer: bytes = urllib.request.urlopen(f"http://127.0.0.1:{port}/run.json{query}").read()
            if not answer.startswith(b'{"waiting"'):
                return answer

    revision = json.loads(get())["revision"]
    recorders_file.write(last[recorders_file.tell() : cut])
    poll = get(f"?after={revision}")
    if json.loads(poll)["isTooOld"]:
        raise SystemExit("serve read the folder anew, though it had only grown")
    figure("A poll with two new seconds", len(poll) / 1024, "KiB", most=16)
    pids = family(server)
    figure("Peak memory of serve", peak_mib(pids), "MiB", most=MOST_MIB)
    before = resident_mib(pids)
    for old in files[:-1]:
        old.unlink()
    get()
    figure("Its memory once only an hour is left", resident_mib(pids) / before, "x", most=0.5)
    recorders_file.close()
    server.terminate()
    server.wait()


def a_week(gpuwho: str, tools: Path, scratch: Path) -> None:
    heading("A week of 8 GPUs at 1 Hz, with a new process each second")
    week, page = scratch / "week", scratch / "week.html"
    subprocess.run([sys.executable, "-B", tools / "week.py", week, str(HOURS)], check=True)
    files = sorted(week.iterdir())
    a_day(gpuwho, files, scratch)
    forms = [("report", []), ("report --by user", ["--by", "user"]), ("report -o", ["-o", str(page)])]
    forms += [(f"report {flag}", [flag]) for flag in ("--json", "--csv", "--perfetto")]
    for name, options in forms:
        cost = show(f"A week: {name}", once([gpuwho, "report", str(week), *options]))
        figure(f"Peak memory of {name}", cost.peak_bytes / MIB, "MiB", most=MOST_MIB)
    figure("Size of the page", page.stat().st_size / MIB, "MiB", most=20)
    served(gpuwho, files)
