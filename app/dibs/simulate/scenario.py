"""A short YAML file of nodes and jobs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dibs.simulate.workload import LATEST, MOST_JOBS, MOST_MEMBERS, MOST_NODES, Job, TraceError, Workload
from dibs_core.records import User
from dibs_core.resources import PODS, Resources
from dibs_shim.objects.annotations import service_account
from dibs_shim.queuefile.amounts import read_amounts
from dibs_shim.queuefile.document import decode, documents, read_bytes
from dibs_shim.queuefile.source import QueueFileError, Source, Spot, quoted, suggestion

_PODS_OF_A_NODE = 110
_LONGEST_TEXT = 253
_JOB_KEYS = (
    "duration resources name pods submit deadline queue namespace user groups priority "
    "workersAfter timeout count every"
)
_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}
_TIME_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([a-z]+) *")
_WHOLE = re.compile(r"[-+]?(?:[0-9]{1,18}|[0-9]{1,3}(?:[,_][0-9]{3}){1,5})(?:\.0)?")


def read_scenario(path: Path) -> Workload:
    source = Source(str(path))
    try:
        found = documents(decode(read_bytes(path), source.name), source)
        if not found:
            raise source.error(1, "the file is empty; a scenario needs 'nodes' and 'jobs'")
        if found[1:]:
            raise found[1].error("a scenario is one YAML document, and here a second begins")
        scenario = found[0]
        if isinstance(scenario.value, dict) and "partitions" in scenario.value:
            raise scenario.error("this is a queue file, not a scenario; give it with --queues")
        _check_keys(scenario, "a scenario", "nodes jobs", required=2)
        nodes, jobs = _nodes(scenario.at("nodes")), _jobs(scenario.at("jobs"))
    except QueueFileError as error:
        raise TraceError(str(error)) from None
    notes = [f"warning: {note}" for note in dict.fromkeys(source.warnings)]
    return Workload(nodes, sorted(jobs, key=lambda job: job.submit), notes)


def _nodes(spot: Spot) -> list[Resources]:
    nodes: list[Resources] = []
    for entry in _entries(spot, "nodes"):
        _check_keys(entry, "a node", "resources count", required=1)
        count = _whole(entry, "count", default=1, least=0)
        if len(nodes) + count > MOST_NODES:
            raise entry.at("count").error(f"more nodes than the limit of {MOST_NODES:,}")
        nodes += [Resources({PODS: _PODS_OF_A_NODE, **_amounts(entry)})] * count
    if not nodes:
        raise spot.error("a scenario needs at least one node")
    return nodes


def _jobs(spot: Spot) -> list[Job]:
    series, total = [], 0
    for number, entry in enumerate(_entries(spot, "jobs"), 1):
        _check_keys(entry, "a job", _JOB_KEYS, required=2)
        job, count, every = (
            _job(entry, number),
            _whole(entry, "count", 1, least=0),
            _time(entry, "every") or 0,
        )
        if (total := total + count) > MOST_JOBS:
            raise entry.at("count").error(f"more jobs than the limit of {MOST_JOBS:,}")
        if job.submit + (count - 1) * every > LATEST:
            raise entry.at("every").error(f"the last of these jobs comes after the limit of {LATEST:,} s")
        series.append((job, count, every))
    if not total:
        raise spot.error("a scenario needs at least one job")
    return [
        replace(job, name=f"{job.name}-{index + 1}", submit=job.submit + index * every) if count > 1 else job
        for job, count, every in series
        for index in range(count)
    ]


def _job(entry: Spot, number: int) -> Job:
    namespace, user, groups = _text(entry, "namespace") or "default", _text(entry, "user"), _groups(entry)
    if groups and not user:
        raise entry.at("groups").error("'groups' needs 'user'")
    job = Job(
        _text(entry, "name") or f"job-{number}",
        _time(entry, "submit") or 0,
        _time(entry, "duration", positive=True) or 0,
        _whole(entry, "pods", default=1, least=1),
        Resources({**_amounts(entry), PODS: 1}),
        _time(entry, "deadline", positive=True),
        User(user, groups or (user,)) if user else service_account(namespace, ""),
        namespace,
        _text(entry, "queue"),
        _whole(entry, "priority", default=0, least=-(2**31)),
        _time(entry, "workersAfter"),
        _time(entry, "timeout", positive=True),
    )
    if job.pods > MOST_MEMBERS:
        raise entry.at("pods").error(f"more pods than the limit of {MOST_MEMBERS:,} in a gang")
    if PODS in entry.value["resources"]:
        raise entry.at("resources", PODS).error("'pods' belongs beside 'resources', not under it")
    return job


def _entries(spot: Spot, key: str) -> Iterator[Spot]:
    if not isinstance(spot.value, list):
        raise spot.error(f"{key!r} must be a list, with a - before each item")
    return (spot.at(index) for index in range(len(spot.value)))


def _check_keys(spot: Spot, noun: str, names: str, required: int) -> None:
    """The required keys come first in `names`."""
    keys = names.split()
    if not isinstance(spot.value, dict):
        raise spot.error(f"{noun} must be a mapping, with keys such as {keys[0]!r} and {keys[1]!r}")
    for key in spot.value:
        if key not in keys:
            hint = suggestion(key, keys) or f"; the keys are {', '.join(keys)}"
            raise spot.at(key).error(f"unknown key {quoted(key)} in {noun}{hint}")
    for key in keys[:required]:
        if spot.value.get(key) in (None, ""):
            raise spot.at(key).error(f"{noun} needs {key!r}")


def _text(entry: Spot, key: str | int) -> str:
    spot, subject = entry.at(key), repr(key) if isinstance(key, str) else "an item"
    if not isinstance(spot.value, str | None):
        raise spot.error(f"{subject} must be a single value")
    if len(spot.value or "") > _LONGEST_TEXT:
        raise spot.error(f"{subject} is longer than the limit of {_LONGEST_TEXT} characters")
    if spot.value and spot.value.isspace():
        raise spot.error(f"{subject} is blank")
    return (spot.value or "").strip()


def _groups(entry: Spot) -> tuple[str, ...]:
    spot = entry.at("groups")
    if isinstance(spot.value, list):
        return tuple(filter(None, (_text(spot, index) for index in range(len(spot.value)))))
    return tuple(_text(entry, "groups").replace(",", " ").split())


def _whole(entry: Spot, key: str, default: int, least: int) -> int:
    if not (text := _text(entry, key)):
        return default
    if not _WHOLE.fullmatch(text):
        raise entry.at(key).error(f"{key!r} must be a whole number, not {quoted(text)}")
    number = int(text.removesuffix(".0").replace(",", ""))
    if number < least:
        raise entry.at(key).error(f"{key!r} must be at least {least}")
    return number


def _time(entry: Spot, key: str, positive: bool = False) -> float | None:
    if not (text := _text(entry, key)):
        return None
    spelt = f"{text}s" if text.replace(".", "").isdecimal() else text.lower()
    parts = _TIME_PART.findall(spelt)
    if _TIME_PART.sub("", spelt) or any(unit not in _UNITS for _, unit in parts):
        raise entry.at(key).error(f"{key!r} must be a time such as 90s, 5m, 1h30m or 2d, not {quoted(text)}")
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
    if seconds > LATEST:
        raise entry.at(key).error(f"{key!r} is beyond the limit of {LATEST:,} s")
    if positive and not seconds:
        raise entry.at(key).error(f"{key!r} must be more than zero")
    return seconds


def _amounts(entry: Spot) -> dict[str, int]:
    spot = entry.at("resources")
    if not isinstance(spot.value, dict):
        raise spot.error("'resources' must be a mapping such as {cpu: 4, memory: 8Gi}")
    return read_amounts({name: _text(spot, name) for name in spot.value}, spot)
