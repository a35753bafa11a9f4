"""Plays a scene on a virtual clock that also moves by the time that the core takes."""

import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import TypeVar

from dibs.simulate.cluster import VirtualCluster
from dibs_core.decisions import Bind, Evict
from dibs_core.records import Outcome, Pod
from perf import Sample, require
from perf.driver import START
from perf.turns.parts import scene_of
from perf.turns.scene import Scene, Started
from perf.usage import peak_mib

_Result = TypeVar("_Result")

_SECONDS = 100
"""Long enough for a preemption's delay, its victims' grace, and several fruitless searches."""
_PATIENCE = 600
"""Preemptors take turns at the credit, so among hundreds a search can come minutes late."""
_COMPLETIONS = 21
_PROBE_EVERY = 0.5
_FACTS_PER_TURN = 200
_QUESTIONS_SHARE = 0.2
"""Of the time, while the core has more to do. A replica gives viewers and explanations that much together."""


class Play(VirtualCluster):
    """A probe, an ordinary pod that fits a node of its own, is submitted twice a second."""

    def __init__(
        self,
        scene: Scene,
        clock: Callable[[], float] = time.process_time,
        seconds: float = _SECONDS,
        completions: int = _COMPLETIONS,
    ) -> None:
        super().__init__(scene.config(), scene.translator.rules, START)
        self._scene, self._clock, self._seconds, self._completions = scene, clock, seconds, completions
        self.spent = self.longest_turn = self.longest_wait = 0.0
        self.most_placeholders = self.evicted = 0
        scene.part = "probe"
        scene.add_nodes(1, cpus=1)
        self._probe = scene.template("10m", "root.probe", nodeSelector={})
        self._probe_at = float("inf")

    def play(self) -> Sample:
        scene = self._scene
        for node in scene.nodes:
            self.set_node(node)
        for pod in scene.running:
            self.store(pod)
        self._rest()
        self.spent, self._probe_at = 0, self.now
        for batch in scene.batches:
            for news in batch:
                if isinstance(news, Pod):
                    self.store(news)
                elif isinstance(news, Started):
                    self._await(news.pods, every=0.1)
                else:
                    self.unheard.append(news)
            self._rest()
            self.now += 0.002
        for pod in scene.questions:
            for question in (self.scheduler.explain, self.scheduler.views.start):
                self._ask(partial(question, pod.uid, self.now))
        self._pass(self._seconds)
        self._await(scene.must_start, every=10)
        running = [pod for pod in scene.running if pod.uid in self.pods]
        costs = [
            self._complete(pod.uid)
            for pod in running[:: len(running) // self._completions or 1][: self._completions]
        ]
        require(not (faults := self.scheduler.audit()), f"the core's books are wrong: {faults[:3]}")
        waiting = [pod.created for pod in self.pods.values() if pod.namespace == "probe"]
        return {
            "seconds": self.spent,
            "turn": 1000 * self.longest_turn,
            "probe": 1000 * max(self.longest_wait, self.now - min(waiting, default=self.now)),
            "completion": 1000 * median(costs or [0]),
            "evicted": self.evicted,
            "placeholders": self.most_placeholders,
        }

    def bind(self, call: Bind) -> None:
        if call.pod.namespace == "probe":
            self.longest_wait = max(self.longest_wait, self.now - call.pod.created)
            self.remove(call.pod.uid)
        else:
            super().bind(call)

    def evict(self, call: Evict) -> None:
        self.evicted += sum(map(len, call.victims))
        super().evict(call)

    def _turn(self, work: Callable[[], _Result]) -> _Result:
        began = self._clock()
        result = work()
        took = self._clock() - began
        self.now, self.spent, self.longest_turn = (
            self.now + took,
            self.spent + took,
            max(self.longest_turn, took),
        )
        return result

    def _ask(self, question: Callable[[], object]) -> None:
        asked_at = self.now
        self._turn(question)
        next_at = asked_at + (self.now - asked_at) / _QUESTIONS_SHARE
        self._round()
        while not self.at_rest and self.now < next_at:
            self._round()

    def _round(self) -> None:
        if self.now >= self._probe_at:
            for pod in [pod for pod in self.pods.values() if pod.leaves_by and pod.leaves_by <= self.now]:
                self.remove(pod.uid)
            self.store(self._scene.single(self._probe, created=self._probe_at))
            self._probe_at = self.now + _PROBE_EVERY
        while self.unheard:
            self._turn(partial(self.hear, _FACTS_PER_TURN))
        for call in self._turn(self.decide):
            self.carry_out(call)
        self.most_placeholders = max(self.most_placeholders, len(self._placeholders))

    def _rest(self) -> None:
        self._round()
        give_up = self.now + _PATIENCE
        while not self.at_rest:
            require(self.now < give_up, "the core does not come to rest")
            self._round()

    def _pass(self, seconds: float) -> None:
        end = self.now + seconds
        while self.now < end:
            self.now = max(self.now, min(end, self._probe_at, self.wake_at or end))
            self._rest()

    def _await(self, pods: list[Pod], every: float) -> None:
        while not all(self.pods[pod.uid].node for pod in pods):
            require(self.now < START + _PATIENCE, "work that should start did not")
            self._pass(every)

    def _complete(self, uid: str) -> float:
        self._pass(1)
        before = self.spent
        self.write(uid, outcome=Outcome.SUCCEEDED, finished=self.now)
        self._rest()
        return self.spent - before


def run(names: list[str], scale: float) -> Sample:
    return Play(scene_of(names, scale)).play() | {"peak": peak_mib(os.getpid())}
