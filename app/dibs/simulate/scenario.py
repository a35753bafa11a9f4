"""A short YAML file of nodes and jobs."""

from dataclasses import replace
from pathlib import Path

from dibs.simulate.constraints import labels_at, selector_of, taints_of
from dibs.simulate.values import (
    check_keys,
    entries,
    reservations_at,
    resources_of,
    text_at,
    time_at,
    truth_at,
    whole_at,
    window_at,
)
from dibs.simulate.workload import LATEST, MOST_JOBS, MOST_MEMBERS, MOST_NODES, Job, TraceError, Workload
from dibs_core.records import NodeSpec, User
from dibs_core.resources import PODS, Resources
from dibs_shim.objects.annotations import service_account
from dibs_shim.objects.classes import BATCH, CLASSES
from dibs_shim.queuefile.document import decode, documents, read_bytes
from dibs_shim.queuefile.source import QueueFileError, Source, Spot, quoted

_PODS_OF_A_NODE = 110
_JOB_KEYS = (
    "duration resources name pods submit deadline queue namespace user groups priority "
    "workersAfter timeout count every nodeSelector tolerations class gang"
)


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
        check_keys(scenario, "a scenario", "nodes jobs", required=2)
        nodes, jobs = _nodes(scenario.at("nodes")), _jobs(scenario.at("jobs"))
    except QueueFileError as error:
        raise TraceError(str(error)) from None
    notes = [f"warning: {note}" for note in dict.fromkeys(source.warnings)]
    return Workload(nodes, sorted(jobs, key=lambda job: job.submit), notes)


def _nodes(spot: Spot) -> list[NodeSpec]:
    nodes: list[NodeSpec] = []
    for entry in entries(spot, "nodes"):
        check_keys(entry, "a node", "resources count labels taints maintenance reservation", required=1)
        count = whole_at(entry, "count", default=1, least=0)
        if len(nodes) + count > MOST_NODES:
            raise entry.at("count").error(f"more nodes than the limit of {MOST_NODES:,}")
        allocatable = Resources({PODS: _PODS_OF_A_NODE, **resources_of(entry, shares=False)})
        labels, window = labels_at(entry, "labels"), window_at(entry, "maintenance")
        reserved = reservations_at(entry, "reservation", window)
        nodes += [
            NodeSpec("", allocatable, labels, taints_of(entry), window=window, reservations=reserved)
        ] * count
    if not nodes:
        raise spot.error("a scenario needs at least one node")
    return nodes


def _jobs(spot: Spot) -> list[Job]:
    series, total = [], 0
    for number, entry in enumerate(entries(spot, "jobs"), 1):
        check_keys(entry, "a job", _JOB_KEYS, required=2)
        job, count, every = (
            _job(entry, number),
            whole_at(entry, "count", 1, least=0),
            time_at(entry, "every") or 0,
        )
        if (total := total + count) > MOST_JOBS:
            raise entry.at("count").error(f"more jobs than the limit of {MOST_JOBS:,}")
        if job.submit + (count - 1) * every > LATEST:
            raise entry.at("every").error(f"the last of these jobs comes after the limit of {LATEST:,} s")
        series.append((job, count, every))
    if not total:
        raise spot.error("a scenario needs at least one job")
    return [
        replace(job, name=f"{job.name}-{index + 1}", submit=job.submit + index * every, series=job.name)
        if count > 1
        else job
        for job, count, every in series
        for index in range(count)
    ]


def _job(entry: Spot, number: int) -> Job:
    namespace, user, groups = text_at(entry, "namespace") or "default", text_at(entry, "user"), _groups(entry)
    if groups and not user:
        raise entry.at("groups").error("'groups' needs 'user'")
    job = Job(
        text_at(entry, "name") or f"job-{number}",
        time_at(entry, "submit") or 0,
        time_at(entry, "duration", positive=True) or 0,
        whole_at(entry, "pods", default=1, least=1),
        Resources({**resources_of(entry, shares=True), PODS: 1}),
        time_at(entry, "deadline", positive=True),
        User(user, groups or (user,)) if user else service_account(namespace, ""),
        namespace,
        text_at(entry, "queue"),
        whole_at(entry, "priority", default=0, least=-(2**31)),
        time_at(entry, "workersAfter"),
        time_at(entry, "timeout", positive=True),
        selector_of(entry),
        gang=truth_at(entry, "gang", default=True),
        finite=_class_of(entry) == BATCH,
    )
    if job.pods > MOST_MEMBERS:
        raise entry.at("pods").error(f"more pods than the limit of {MOST_MEMBERS:,} in a gang")
    if job.timeout is not None and not job.gang:
        raise entry.at("timeout").error("only a gang has a 'timeout'")
    if PODS in entry.value["resources"]:
        raise entry.at("resources", PODS).error("'pods' belongs beside 'resources', not under it")
    return job


def _class_of(entry: Spot) -> str:
    given = text_at(entry, "class") or BATCH
    if given not in CLASSES:
        raise entry.at("class").error(f"'class' must be {' or '.join(CLASSES)}, not {quoted(given)}")
    return given


def _groups(entry: Spot) -> tuple[str, ...]:
    spot = entry.at("groups")
    if isinstance(spot.value, list):
        return tuple(filter(None, (text_at(spot, index) for index in range(len(spot.value)))))
    return tuple(text_at(entry, "groups").replace(",", " ").split())
