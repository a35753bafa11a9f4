"""Words the core's messages for their readers: all that goes on a pod is read by that pod's tenant."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from dibs_core.decisions import Decision, Evict, Fail, NodeWarning, Notice
from dibs_core.lifecycle.registry import Registry
from dibs_core.mentions import as_seen_from, in_full
from dibs_core.records import Pod
from dibs_core.report.wait import Wait

Reader = Callable[[str], str]


def tenant_of(registry: Registry, pod: Pod) -> Reader:
    task = registry.tasks.get(pod.uid)
    return partial(as_seen_from, pod.namespace, task.app.queue_path if task and task.app else "")


def word_decision(registry: Registry, decision: Decision) -> Decision:
    match decision:
        case Notice() | Fail():
            return replace(decision, message=tenant_of(registry, decision.pod)(decision.message))
        case Evict():
            told = tuple(tenant_of(registry, pods[0])(decision.message) for pods in decision.victims)
            return replace(decision, message=in_full(decision.message), told=told)
        case NodeWarning():
            # A node's events are in the namespace `default`, which tenants often share.
            return replace(decision, message=as_seen_from("", "", decision.message))
    return decision


def word_wait(wait: Wait, reader: Reader) -> Wait:
    return replace(
        wait,
        message=reader(wait.message),
        holders=tuple((reader(name), held) for name, held in wait.holders),
        ahead=wait.ahead and reader(wait.ahead),
        fixes=tuple(map(reader, wait.fixes)),
    )
