"""The real translator, core and writer on the server of server.py, on a virtual clock.

Watches, calls, the controller and decisions each take one step at a time, in an order that a seed can set.
"""

import asyncio
import json
from functools import partial
from unittest.mock import Mock

from dibs.sandbox import gpus
from dibs.sandbox.kubelet import is_over
from dibs_core import decisions as do
from dibs_core.scheduler import Scheduler
from dibs_shim import queuefile
from dibs_shim.api.client import Reply
from dibs_shim.objects import kinds
from dibs_shim.translate import REVIEWS_PER_TURN, Translator
from dibs_shim.writes.constraints import PlaceholderConstraints
from dibs_shim.writes.manifest import manifest
from dibs_shim.writes.writer import Writer
from tests.integration import manifests
from tests.integration.devices import GPUS, claim_template, consumers_of, devices_of
from tests.shim.devices.server import Server, stamp
from tests.shim.world import kind_of

START = 1_800_000_000.0


class _Loop(asyncio.SelectorEventLoop):
    elapsed = 0.0

    def time(self):
        return self.elapsed

    def run_ready(self):
        self.call_soon(int)
        while self._ready:
            self.call_soon(self.stop)
            self.run_forever()


class Rig:
    def __init__(self, random=None):
        self.server = Server(lambda: self.now)
        self.queues = manifests.queue_file(manifests.queue("default"))
        self.random = random
        self.paused = set()
        """Of "controller", "calls" and the kinds that are watched."""
        self.refused = lambda path: False
        self.decided = []
        self._loop, self._running = _Loop(), None
        self.restart()
        self.create(gpus.gpu_class(), claim_template("one"))

    @property
    def now(self):
        return START + self._loop.elapsed

    def restart(self, queues=None):
        """As after a kill. The calls that the server has not taken yet are lost."""
        self._stop()
        self.queues = queues or self.queues
        self.translator = Translator(["dibs"], False)
        self.core = Scheduler(queuefile.parse(self.queues.encode(), "queues").config, self.translator.rules)
        self._calls, self._stirred, self._wake_at = [], True, None
        events = Mock(run=asyncio.Event().wait)
        self._writer = Writer(self, self.translator, events, Mock(), "", self._tell, _raise)
        self.server.events.clear()
        listed = [item for items in self.server.objects.values() for item in items.values()]
        for item in self.random.sample(listed, len(listed)) if self.random else listed:
            self._deliver(item, False)
        while self.translator.behind:
            self._review()
        self._running = self._loop.create_task(self._writer.run())
        self._run()

    def close(self):
        self._stop()
        self._loop.close()

    # What tests do

    def create(self, *objects):
        for item in objects:
            self.server.create(item)
        self.settle()

    def add_nodes(self, *nodes, **fields):
        """Each is a list of models. They are called a, b, c..."""
        for models in nodes:
            name = chr(ord("a") + len(self.server.objects["Node"]))
            self.create(manifests.node(name, **{"cpu": 64, **fields}), gpus.gpu_slice(name, *models))

    def finish(self, *names):
        for name in names:
            self.server.patch("Pod", name, {"status": {"phase": "Succeeded"}})
        self.settle()

    def delete(self, kind, *names):
        for name in names:
            self.server.delete(kind, name)
        self.settle()

    def wait(self, seconds):
        end = self._loop.elapsed + seconds
        while self._loop.elapsed < end:
            self.tick(min(1, end - self._loop.elapsed))
            self.settle()

    # What tests ask

    def pods(self, placeholders=False):
        found = self.server.objects["Pod"].items()
        return {n: p for n, p in found if not is_over(p) and n.startswith("dibs-") == placeholders}

    @property
    def placed(self):
        return {
            name: pod["spec"]["nodeName"] for name, pod in self.pods().items() if "nodeName" in pod["spec"]
        }

    @property
    def held(self):
        """By the names of their pods, the devices of the allocated claims."""
        claims = self.server.objects["ResourceClaim"].values()
        return {" ".join(consumers_of(claim)): devices_of(claim) for claim in claims if devices_of(claim)}

    def why(self, name):
        return self.core.explain(self.pods()[name]["metadata"]["uid"], self.now)

    def used(self, queue="root.default", resource=GPUS):
        return next(q for q in self.core.views.tree.root.walk() if q.path == queue).account.used.get(
            resource, 0
        )

    # Steps

    def tick(self, seconds):
        self._loop.elapsed += seconds
        self._run()

    def steps(self):
        found = [
            partial(self._watch, kind)
            for kind, due in self.server.events.items()
            if due and kind not in self.paused
        ]
        found += [self._review] * self.translator.behind
        found += [self._decide] * (self._stirred or (self._wake_at is not None and self._wake_at <= self.now))
        found += [] if "calls" in self.paused else [partial(self._answer, call) for call in self._calls]
        return found + ([] if "controller" in self.paused else list(self.server.chores()))

    def step(self):
        if steps := self.steps():
            self._run(self.random.choice(steps) if self.random else steps[0])
        return bool(steps)

    def settle(self):
        assert any(not self.step() for _ in range(20_000)), "It does not come to rest"
        assert self.core.audit() == []

    async def call(self, method, path, body=None, **options):
        """Stands for the client. A call lands when its turn comes, even if its caller has left."""
        self._calls.append(call := (method, path, body, self._loop.create_future()))
        return await call[-1]

    def _run(self, work=int):
        async def in_loop():
            work()

        self._loop.run_until_complete(in_loop())
        self._loop.run_ready()
        if self._running.done():
            self._running.result()

    def _stop(self):
        if self._running:
            self._running.cancel()
            self._loop.run_ready()

    def _answer(self, call):
        self._calls.remove(call)
        method, path, body, future = call
        refused = method != "GET" and self.refused(path)
        reply = Reply(403, b"refused") if refused else self.server.answer(method, path, body)
        if not future.done():
            future.set_result(reply)

    def _watch(self, kind):
        self._deliver(*self.server.events[kind].popleft())

    def _deliver(self, item, gone):
        kind = kind_of(item)
        if gone:
            self._tell(*self.translator.removed(kind, item["metadata"]["uid"]))
        else:
            self._tell(*self.translator.changed(kind, kind.model.from_json(json.dumps(item))))
        while self.translator.catalog.wanted:
            self._tell(*self.translator.answered(self.translator.catalog.wanted.pop(), kinds.Presence.SERVED))

    def _review(self):
        self._tell(*self.translator.review(REVIEWS_PER_TURN))

    def _tell(self, *news):
        for fact in news:
            if not isinstance(fact, do.Notice):
                self.core.apply(fact)
                self._stirred = True

    def _decide(self):
        self._stirred, self._wake_at = False, None
        for decision in self.core.decide(self.now):
            self.decided.append(decision)
            match decision:
                case do.WakeAt(time):
                    self._wake_at = time
                case do.Prepare() | do.Unprepare() | do.Bind():
                    self._writer.carry_out(decision)
                case do.CreatePlaceholder(size=size):
                    assert GPUS not in size
                    shares = [{name: amount for name, amount in size.pairs if name != "pods"}]
                    built = manifest(
                        decision, "pause", PlaceholderConstraints(decision, self.translator.rules), shares
                    )
                    if built["metadata"]["name"] not in self.server.objects["Pod"]:
                        text = json.dumps(
                            built | {"kind": "Pod", "spec": {k: v for k, v in built["spec"].items() if v}}
                        )
                        self.server.create(json.loads(text))
                case do.DeletePlaceholder(pod):
                    if self.server.objects["Pod"].get(pod.name, {}).get("metadata", {}).get("uid") == pod.uid:
                        self.server.delete("Pod", pod.name)
                case do.Evict(victims):
                    for pod in (pod for pods in victims for pod in pods if pod.name in self.pods()):
                        self.server.patch(
                            "Pod", pod.name, {"metadata": {"deletionTimestamp": stamp(self.now + 30)}}
                        )

    @property
    def leaving(self):
        return sorted(name for name, pod in self.pods().items() if "deletionTimestamp" in pod["metadata"])


def _raise(fault, _):
    raise fault.__cause__
