"""The memory of a large cluster: API objects as JSON, through the real translator, into the core."""

import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from string import Template
from uuid import NAMESPACE_OID, uuid5

from dibs.sandbox import nodes
from dibs_core.decisions import Notice
from dibs_core.scheduler import Scheduler
from dibs_shim.objects import kinds
from dibs_shim.translate import Translator
from perf import Sample, require, scaled
from perf.driver import Driver, queue_path, queue_tree
from perf.usage import peak_mib
from perf.workloads import SIZES, node_name

_PODS_PER_NODE = 30
_PODS_PER_JOB = 10


def large_cluster(scale: float) -> Sample:
    """Nine Jobs in ten run. The tenth waits, and is placed."""
    # The libraries of `dibs run` are part of its memory.
    for module in ("dibs.daemon", "dibs.web.dashboard", "dibs.web.rest.routes"):
        importlib.import_module(module)
    node_count, queues = scaled(5000, scale, least=10), scaled(1000, scale)
    translator = Translator(["dibs"], trust_user_annotation=False)
    driver = Driver(Scheduler(queue_tree(queues), translator.rules))
    versions: dict[str, str] = {}

    def take(kind: kinds.Kind, text: str) -> None:
        item = kind.model.from_json(text)
        # A watch keeps this much of each object, to tell what a new list has lost.
        versions[f"{item.metadata.namespace}/{item.metadata.name}"] = f"{item.metadata.uid} {len(versions)}"
        for fact in translator.changed(kind, item):
            if not isinstance(fact, Notice):
                driver.scheduler.apply(fact)

    for text in node_texts(node_count):
        take(kinds.NODES, text)
    for text in pod_texts(node_count, queues):
        take(kinds.PODS, text)
    count, waiting = node_count * _PODS_PER_NODE, len(driver.scheduler.waiting())
    driver.decide()
    peak = peak_mib(os.getpid())
    require(driver.scheduler.views.pod_count() == count, "the core does not hold every pod")
    require(len(driver.binds) == waiting, f"{len(driver.binds)} of {waiting} waiting pods were placed")
    driver.check()
    return {"peak": peak}


def node_texts(count: int) -> Iterator[str]:
    for index in range(count):
        node = nodes.node(node_name(index), index, {"cpu": "96", "memory": "384Gi"})
        node["metadata"] |= {"uid": _uid(f"node {index}"), "creationTimestamp": "2026-01-01T00:00:00Z"}
        yield json.dumps(node)


def pod_texts(node_count: int, queues: int, waiting: int = 1) -> Iterator[str]:
    """So many Jobs in ten are `waiting`."""
    running, pending = _templates()
    for index in range(node_count * _PODS_PER_NODE):
        job, member = divmod(index, _PODS_PER_JOB)
        cpu, memory = SIZES[job % len(SIZES)]
        yield (pending if job % 10 >= 10 - waiting else running).substitute(
            job=f"train-{job}",
            job_uid=_uid(f"job {job}"),
            uid=_uid(f"pod {index}"),
            member=member,
            suffix=f"{index:05x}",
            namespace=f"team-{job % queues}",
            queue=queue_path(job % queues),
            node=node_name(index % node_count),
            cpu=cpu,
            memory=memory,
        )


def _uid(name: str) -> str:
    return str(uuid5(NAMESPACE_OID, name))


def _templates() -> tuple[Template, Template]:
    pod = json.loads(Path(__file__).with_name("job-pod.json").read_text())
    running = Template(json.dumps(pod))
    del pod["spec"]["nodeName"], pod["metadata"]["annotations"]["dibs/admitted-at"]
    return running, Template(json.dumps(pod | {"status": {"phase": "Pending", "qosClass": "Burstable"}}))
