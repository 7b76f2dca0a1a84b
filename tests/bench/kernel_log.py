"""What a kernel log adds to a snapshot, beside what dmesg takes to print the same log."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from measure import figure, heading, show, side_by_side

LINES = 10_000
OTHERS = [
    "docker0: port {n}(veth{n:x}) entered forwarding state",
    'audit: type=1400 audit(1700000000.{n}:{n}): apparmor="STATUS" operation="profile_load" pid={n}',
    "pci 0000:{b:02x}:00.0: BAR 0 [mem 0xf0000000-0xf0ffffff 64bit pref]",
    "EXT4-fs (nvme0n1p{b}): mounted filesystem with ordered data mode. Quota mode: none.",
]
OF_GPU = [
    "amdgpu 0000:03:00.0: amdgpu: ring comp_1.{b}.0 uses VM inv eng {b} on hub 0",
    "amdgpu 0000:03:00.0: amdgpu: SE {b}, SH per SE 2, CU per SH 10, active_cu_number 96",
    "amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:{b} vmid:8 pasid:{n})",
]
FLOOD = "NVRM: Xid (PCI:0000:03:00): 45, pid={b}, name=python3, Ch {n:08x}"


def usual(number: int) -> str:
    """One line in ten is a GPU driver's, and a third of those tell of faults."""
    return OF_GPU[number // 10 % 3] if number % 10 == 0 else OTHERS[number % 4]


def compare(gpuwho: str, root: Path, scratch: Path, title: str, line: Callable[[int], str]) -> None:
    heading(f"A kernel log of {LINES:,} lines: {title}")
    texts = [line(number).format(n=number, b=number % 7) for number in range(LINES)]
    with_log, for_dmesg = scratch / "with-log", scratch / "dmesg.txt"
    if not with_log.exists():
        subprocess.run(["cp", "-a", root, with_log], check=True)
    records = (f"4,{number},{number * 10**6},-;{text}\n" for number, text in enumerate(texts))
    (with_log / "dev/kmsg").write_text("".join(records))
    for_dmesg.write_text("".join(f"<4>[{number:5}.000000] {text}\n" for number, text in enumerate(texts)))
    commands = [
        [gpuwho, "--root", str(root)],
        [gpuwho, "--root", str(with_log)],
        ["dmesg", "-F", str(for_dmesg)],
    ]
    without, ours, dmesg = side_by_side(commands, rounds=20, runs=[3, 3, 3])
    show("gpuwho without it", without)
    show("gpuwho", ours)
    show("dmesg", dmesg)
    figure("Added CPU against dmesg", (ours.cpu_ms - without.cpu_ms) / dmesg.cpu_ms, "x", most=1)


def both(gpuwho: str, root: Path, scratch: Path) -> None:
    compare(gpuwho, root, scratch, "a tenth from a GPU's driver", usual)
    compare(gpuwho, root, scratch, "nothing but Xids", lambda _: FLOOD)
