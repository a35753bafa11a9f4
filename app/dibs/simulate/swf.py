"""The Standard Workload Format of the Parallel Workloads Archive."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from math import isfinite
from pathlib import Path

from dibs.simulate.workload import LATEST, MOST_JOBS, MOST_MEMBERS, MOST_NODES, Job, TraceError, Workload
from dibs_core.records import NodeSpec, User
from dibs_core.resources import CPU, PODS, Resources

MOST_CHARACTERS = 256 * 1024 * 1024
MOST_LINES = 2_000_000
LONGEST_LINE = 10_000

_GZIP = b"\x1f\x8b"
_FIELDS = 18
_ONE_CPU = Resources({CPU: 1000, PODS: 1})
_PARTS = (2, 3, 4)
"""The statuses of rows that repeat one stretch of a job that was swapped out."""
_SIZE = re.compile(r"""[;#"\s]*(MaxProcs|MaxNodes)[";,\s]*:[";,\s]*(\d{1,3}(?:,\d{3})+\b|\d+)""", re.I)


class _Unusable(Exception):
    """Completes "3 rows ..."."""


def read_swf(path: Path) -> Workload:
    sizes: dict[str, int] = {}
    rows: list[tuple[int, Job]] = []
    unusable: dict[str, list[int]] = {}
    for number, line in _lines(path):
        if size := _SIZE.match(line):
            sizes.setdefault(size[1].lower(), int(size[2].replace(",", "")[:18]))
        elif line.strip('",; \t') and not line.lstrip('"').startswith((";", "#")):
            try:
                rows.append((number, _job(line)))
            except _Unusable as cause:
                _count(unusable, str(cause), number)
            if len(rows) + sum(count for count, _ in unusable.values()) > MOST_JOBS:
                raise TraceError(f"{path}:{number}: more rows than the limit of {MOST_JOBS:,}")
    nodes = sizes.get("maxprocs") or sizes.get("maxnodes") or 0
    jobs = []
    for number, job in rows:
        if nodes and job.pods > nodes:
            _count(unusable, "more processors than the machine has", number)
        elif job.pods > MOST_MEMBERS:
            _count(unusable, f"more processors than the limit of {MOST_MEMBERS:,} pods in a gang", number)
        else:
            jobs.append(job)
    notes = [
        f"{count:,} unusable row{'s' * (count != 1)} with {cause} (first on line {first})"
        for cause, (count, first) in unusable.items()
    ]
    if not jobs:
        found = "; ".join(notes) or "it has no rows"
        raise TraceError(f"{path}: no job to replay: {found}. A scenario's name must end in .yaml")
    if not nodes:
        raise TraceError(
            f"{path}: the size of the machine is not given; add a line such as '; MaxProcs: 128'"
        )
    if nodes > MOST_NODES:
        raise TraceError(f"{path}: MaxProcs is {nodes:,}, and the limit is {MOST_NODES:,}")
    return Workload([NodeSpec("", _ONE_CPU)] * nodes, sorted(jobs, key=lambda job: job.submit), notes)


def _count(unusable: dict[str, list[int]], cause: str, line: int) -> None:
    unusable.setdefault(cause, [0, line])[0] += 1


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open("rb") as file:
            unpacked = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
            text = io.TextIOWrapper(unpacked, encoding="utf-8-sig", errors="replace")
            read = 0
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 2), ""), 1):
                read += len(line)
                if "\0" in line:
                    raise TraceError(f"{path}:{number}: this is not UTF-8 text, plain or gzipped")
                if len(line.rstrip("\n")) > LONGEST_LINE:
                    raise TraceError(f"{path}:{number}: longer than the limit of {LONGEST_LINE:,} characters")
                if read > MOST_CHARACTERS or number > MOST_LINES:
                    raise TraceError(f"{path}: larger than the limit of 256 MiB or {MOST_LINES:,} lines")
                yield number, line.strip()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TraceError(f"{path}: the gzip file is damaged or cut off: {error}") from None
    except OSError as error:
        raise TraceError(f"{path}: cannot be read: {error.strerror}") from None


def _numbers(line: str) -> list[float]:
    """A spreadsheet saves the row with commas or semicolons."""
    splits = (line.replace('"', "").split(separator) for separator in (None, ";", ","))
    fields = next((fields for fields in splits if len(fields) >= _FIELDS), None)
    if fields is None:
        raise _Unusable(f"fewer than {_FIELDS} fields")
    try:
        numbers = [float(field.rstrip(",;")) for field in fields[:_FIELDS]]
    except ValueError:
        numbers = []
    if not numbers or not all(map(isfinite, numbers)):
        raise _Unusable("a field that is not a number")
    return numbers


def _job(line: str) -> Job:
    name, submit, _, run, allocated, _, _, requested, limit, _, status, user, group, _, queue, *_ = _numbers(
        line
    )
    processors = requested if requested > 0 else allocated
    if submit < 0:
        raise _Unusable("no submit time")
    if run <= 0:
        raise _Unusable("no run time")
    if processors <= 0 or not processors.is_integer():
        raise _Unusable("no whole number of processors")
    if max(submit, run, limit) > LATEST:
        raise _Unusable(f"a time beyond the limit of {LATEST:,} s")
    if status in _PARTS:
        raise _Unusable("only a part of a job (status 2, 3 or 4)")
    owner = _owner(user, group)
    return Job(
        f"{name:.15g}",
        submit,
        run,
        int(processors),
        _ONE_CPU,
        deadline=limit if limit > 0 else None,
        user=owner,
        namespace=owner.groups[0] if owner.groups else "default",
        queue=f"queue{queue:.0f}" if queue >= 0 else "",
    )


@lru_cache(maxsize=4096)
def _owner(user: float, group: float) -> User:
    return User(f"user{user:.0f}" if user >= 0 else "nobody", (f"group{group:.0f}",) if group >= 0 else ())
