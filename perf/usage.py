"""What a process has used, from /proc."""

import asyncio
import os
import time
from pathlib import Path

_QUIET_SHARE = 0.1
_LOOK_SECONDS = 0.5
_PATIENCE_SECONDS = 60


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def until_quiet(*pids: int) -> None:
    """So that what is left of a start or of earlier writes does not fall into a timed stretch."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        before = sum(map(cpu_seconds, pids))
        await asyncio.sleep(_LOOK_SECONDS)
        if sum(map(cpu_seconds, pids)) - before < _QUIET_SHARE * _LOOK_SECONDS:
            return
