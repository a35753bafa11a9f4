"""A cluster on a virtual clock, which answers the core's decisions as an API server would."""

from collections import deque
from dataclasses import replace
from itertools import count
from typing import Any, assert_never

from dibs_core import decisions as do
from dibs_core import facts
from dibs_core.config import Config
from dibs_core.records import NodeSpec, Outcome, Pod, Shape
from dibs_core.rules import Rules
from dibs_core.scheduler import Scheduler

GRACE = 30
_START_SLACK = 2


class VirtualCluster:
    """The core hears of a change only in `hear`, and a call has no effect until it is carried out."""

    def __init__(self, config: Config, rules: Rules, now: float) -> None:
        self.scheduler = Scheduler(config, rules)
        self.now = now
        self.wake_at: float | None = None
        self.serial = count(1)
        self.nodes: dict[str, NodeSpec] = {}
        self.pods: dict[str, Pod] = {}
        self.unheard: deque[facts.Fact] = deque()
        self._placeholders: dict[str, str] = {}
        """The uid that bears each name."""

    def set_node(self, node: NodeSpec) -> None:
        self.nodes[node.name] = node
        self.unheard.append(facts.NodeChanged(node))

    def store(self, pod: Pod) -> None:
        self.pods[pod.uid] = pod
        self.unheard.append(facts.PodChanged(pod))

    def write(self, uid: str, **fields: Any) -> None:
        if uid in self.pods:
            self.store(replace(self.pods[uid], **fields))

    def remove(self, uid: str) -> None:
        if pod := self.pods.pop(uid, None):
            self._placeholders.pop(pod.name, None)
            self.unheard.append(facts.PodGone(uid))

    def stop(self, uid: str, **fields: Any) -> None:
        """A pod that runs gets its grace period."""
        if (pod := self.pods.get(uid)) and not pod.node:
            self.remove(uid)
        elif pod and pod.leaves_by is None:
            self.write(uid, leaves_by=self.now + GRACE, **fields)

    def hear(self, most: int | None = None) -> None:
        for _ in range(len(self.unheard) if most is None else min(most, len(self.unheard))):
            self.scheduler.apply(self.unheard.popleft())

    def decide(self, budget: int = 200) -> list[do.Call]:
        decisions = self.scheduler.decide(self.now, budget)
        self.wake_at = decisions[-1].time if decisions and isinstance(decisions[-1], do.WakeAt) else None
        return [decision for decision in decisions if not isinstance(decision, do.WakeAt)]

    @property
    def at_rest(self) -> bool:
        return not self.unheard and (self.wake_at is None or self.wake_at > self.now)

    def carry_out(self, call: do.Call) -> None:
        match call:
            case do.Bind():
                self.bind(call)
            case do.Prepare():
                self.unheard.append(facts.Prepared(call.pod.uid, call.node))
            case do.CreatePlaceholder():
                self.create_placeholder(call)
            case do.Preview(order):
                key, selector = (
                    (order.owner.namespace, order.owner.application or ""),
                    self.admitted(order).selector,
                )
                self.unheard.append(facts.Previewed(*key, order.group, selector))
            case do.DeletePlaceholder():
                self.delete_placeholder(call.pod)
            case do.Evict():
                self.evict(call)
            case do.Fail():
                self.fail(call)
            case do.Save():
                self.write(call.pod.uid, checkpoint=call.checkpoint)
            case do.Unprepare() | do.CreateMarker() | do.Notice() | do.NodeWarning():
                pass
            case _:
                assert_never(call)

    def bind(self, call: do.Bind) -> None:
        marks: dict[str, Any] = {"admitted_at": call.admitted_at, "admitted_to": call.queue}
        if call.deadline is not None:
            marks["runs_at_most"] = call.deadline + call.pod.grace + _START_SLACK
        self.write(call.pod.uid, node=call.node, started=self.now, receipt=call.receipt, **marks)

    def admitted(self, order: do.CreatePlaceholder) -> Shape:
        return Shape.of(order.size, order.group.shape.selector)

    def create_placeholder(self, order: do.CreatePlaceholder) -> Pod | None:
        """None if a pod of its name exists."""
        owner, group = order.owner, order.group.name
        name = f"{owner.application}-{group}-{order.slot}"
        if name in self._placeholders:
            return None
        uid = self._placeholders[name] = f"{name}-{next(self.serial)}"
        pod = Pod(uid, owner.namespace, name, self.admitted(order), created=self.now, placeholder=True)
        self.store(replace(pod, application=owner.application, group=group, slot=order.slot))
        return self.pods[uid]

    def delete_placeholder(self, pod: Pod) -> None:
        self.remove(pod.uid)

    def evict(self, call: do.Evict) -> None:
        for victims in call.victims:
            for pod in victims:
                self.stop(pod.uid, expelled=True)

    def fail(self, call: do.Fail) -> None:
        self.write(call.pod.uid, outcome=Outcome.FAILED)
