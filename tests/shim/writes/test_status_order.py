"""Which conditions are written first, on an event loop whose time passes only in its sleeps."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from dibs_core.records import Pod, Reason
from dibs_core.report.wait import Wait
from dibs_shim.api.client import Reply
from dibs_shim.writes.status import Status
from tests.core.builders import shape

WAITING = 1000


class Scene:
    def __init__(self, monkeypatch):
        self.now = self.cpu = 0.0
        monkeypatch.setattr(time, "monotonic", lambda: 1000 + self.now)
        monkeypatch.setattr(time, "thread_time", lambda: self.cpu)
        self.scheduler = SimpleNamespace(revision=0)
        pods = {f"p{n}": Pod(f"p{n}", "ml", f"p{n}", shape(cpu=1)) for n in range(WAITING)}
        self.waits = dict.fromkeys(pods, Wait(Reason.WAITING_IN_QUEUE, "first", "line"))
        self.written = []
        events = SimpleNamespace(post=lambda *_, **__: None)
        self.status = Status(self, self, pods, events, ["dibs"], lambda: False, lambda: asyncio.sleep(0))
        for uid in pods:
            self.status.observe_unreadable(SimpleNamespace(uid=uid, resource_version="1"))

    def explain(self, pod):
        self.cpu += 0.0001
        return self.waits[pod.uid]

    async def send(self, method, path, body, **_):
        self.written.append((path.split("/")[-2], body["status"]["conditions"][0]["message"]))
        return Reply(200, b"")

    def change(self, message, **others):
        self.waits = dict.fromkeys(self.waits, Wait(Reason.WAITING_IN_QUEUE, message, "line")) | others
        self.scheduler.revision += 1
        self.status.stir()

    async def until(self, condition, meanwhile=lambda: None):
        give_up = self.now + 300
        while not condition():
            assert self.now < give_up
            self.now += 0.02
            meanwhile()
            await asyncio.sleep(0)

    def play(self, script):
        async def main():
            running = asyncio.create_task(self.status.run())
            await self.until(lambda: len(self.written) == WAITING)
            self.now += 100
            self.written.clear()
            await script()
            running.cancel()

        asyncio.run(main())


@pytest.mark.parametrize("late", [0, 200], ids=["with the rewordings", "amid them"])
@pytest.mark.parametrize(
    "urgent",
    [Wait(Reason.UNSCHEDULABLE, "urgent", "room"), Wait(Reason.WAITING_IN_QUEUE, "urgent", "line", node="a")],
    ids=["reason", "nomination"],
)
def test_new_reason_or_node_does_not_wait_for_rewordings(monkeypatch, urgent, late):
    scene, last = Scene(monkeypatch), f"p{WAITING - 1}"

    async def script():
        scene.change("second")
        await scene.until(lambda: len(scene.written) >= late)
        before = len(scene.written)
        scene.change("second", **{last: urgent})
        await scene.until(lambda: (last, "urgent") in scene.written)
        assert scene.written.index((last, "urgent")) - before <= 32
        await scene.until(lambda: len(set(scene.written)) == WAITING)
        assert len(scene.written) == WAITING

    scene.play(script)


def test_every_pod_is_reworded_while_the_cluster_never_rests(monkeypatch):
    scene = Scene(monkeypatch)

    async def script():
        await scene.until(
            lambda: len({uid for uid, _ in scene.written}) == WAITING, lambda: scene.change(f"at {scene.now}")
        )

    scene.play(script)
