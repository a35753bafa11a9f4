"""Rebuilding the core after a fault, and the rule that bounds how often one tenant can cause that."""

import asyncio
import time
from itertools import count
from types import SimpleNamespace

import pytest

from dibs_core.config import Config
from dibs_core.decisions import Bind, Notice, WakeAt
from dibs_core.facts import BindFailed
from dibs_core.faults import ApplicationFault
from dibs_core.lifecycle import pods, workloads
from dibs_shim.metrics import Metrics
from dibs_shim.recovery import isolation, keeper
from dibs_shim.recovery.keeper import Keeper
from tests.integration.manifests import container, job, node, pod
from tests.shim.workloads.scene import pod_of
from tests.shim.world import World


class Kept:
    def __init__(self, runner):
        self.world = World()
        self.keeper = Keeper(Config(), self.world.translator, Metrics(), tuple)
        self.isolation = self.keeper.isolation
        self._runner = runner
        self._running = runner.get_loop().create_task(self.keeper.run())

    def put(self, *manifests):
        for manifest in manifests:
            for fact in self.world.put(manifest):
                if not isinstance(fact, Notice):
                    self.keeper.apply(fact)
        return manifests[-1]

    def remove(self, manifest):
        for fact in self.world.remove(manifest):
            self.keeper.apply(fact)

    def fault(self, application, namespace="ml"):
        self.keeper.set_aside(ApplicationFault((namespace, application)))

    def turn(self):
        self._runner.run(asyncio.sleep(0))
        if self._running.done():
            self._running.result()

    def binds(self):
        """The node of each pod that is bound next."""
        found, now = {}, time.time()
        while True:
            while not self.keeper.sound.is_set():
                self.turn()
            decisions = self.keeper.decide(now)
            found |= {bind.pod.name: bind.node for bind in decisions if isinstance(bind, Bind)}
            if WakeAt(now) not in decisions:
                assert self.keeper.scheduler.audit() == []
                return found

    def wait(self, manifest):
        return self.keeper.explain(self.world.translator.pods[manifest["metadata"]["uid"]])


@pytest.fixture
def kept():
    with asyncio.Runner() as runner:
        kept = Kept(runner)
        kept.put(node("n", memory="2Gi"))
        yield kept


def break_on(monkeypatch, condition):
    real = pods.pod_changed

    def broken(ctx, changed):
        real(ctx, changed)
        if condition(changed):
            raise ValueError("broken on purpose")

    monkeypatch.setattr(pods, "pod_changed", broken)


def with_port(name, **fields):
    return pod(name, containers=[container(ports=[{"hostPort": 80}])], **fields)


def test_the_rules_count_a_placed_pod_once_in_the_new_books(kept):
    holder = kept.put(with_port("holder", app="bad", nodeName="n"))
    kept.put(with_port("next"))
    kept.fault("bad")
    assert kept.binds() == {}

    kept.remove(holder)

    assert (kept.binds(), kept.isolation.applications) == ({"next": "n"}, {})


def test_the_new_books_know_what_owners_say(kept):
    owner = kept.put(job("whole", 3, namespace="ml", memory="1Gi", min_member="all"))
    member = kept.put(pod_of(owner, "member"))
    kept.put(pod("other", app="bad"))
    kept.fault("bad")
    assert kept.binds() == {}
    assert "needs 3" in kept.wait(member).message


def test_an_application_that_is_set_aside_loses_its_workload_too(kept, monkeypatch):
    def broken(ctx, key, workload):
        assert workload is None

    monkeypatch.setattr(workloads, "changed", broken)
    kept.put(pod_of(kept.put(job("bad", 1, min_member="all", app="bad")), "member"), pod("other"))
    assert (kept.binds(), list(kept.isolation.applications)) == ({"other": "n"}, [("ml", "bad")])


def test_what_happens_during_the_replay_is_not_lost(kept, monkeypatch):
    ticks = count()
    monkeypatch.setattr(keeper, "time", SimpleNamespace(monotonic=lambda: next(ticks) * 0.01))
    leaving = [kept.put(pod(f"old-{n}", nodeName="n", memory="64Mi")) for n in range(32)]
    kept.fault("bad")
    while kept.keeper.scheduler.views.pod_count() < 2:
        kept.turn()
    assert 0 < kept.keeper.scheduler.views.pod_count() < len(leaving)

    for manifest in leaving:
        kept.remove(manifest)
    kept.put(pod("new", memory="2Gi"))

    assert kept.binds() == {"new": "n"}


def test_a_bind_that_the_watch_has_not_shown_outlasts_two_cores_and_an_edit(kept):
    first = kept.put(pod("first", memory="2Gi"))
    assert kept.binds() == {"first": "n"}
    second = kept.put(pod("second", memory="2Gi"))
    for culprit in "ab":
        kept.fault(culprit)
        assert kept.binds() == {}
    first["metadata"]["labels"]["edited"] = "yes"
    kept.put(first)
    assert kept.binds() == {}

    kept.remove(second)
    kept.keeper.apply(BindFailed(first["metadata"]["uid"], "n", "denied"))

    assert kept.binds() == {"first": "n"}


def test_an_application_is_trusted_again_once_its_pods_are_gone(kept):
    old = kept.put(pod("old", app="bad"))
    kept.fault("bad")
    late = kept.put(pod("late", app="bad"))
    kept.remove(old)
    assert (kept.binds(), kept.wait(late).reason) == ({}, "SetAside")

    kept.remove(late)
    kept.put(pod("new", app="bad"))

    assert kept.binds() == {"new": "n"}


def test_a_fault_that_stripping_does_not_cure_is_raised(kept, monkeypatch):
    break_on(monkeypatch, lambda changed: changed.name == "cursed")
    kept.put(pod("cursed", nodeName="n"))
    with pytest.raises(ApplicationFault):
        kept.binds()


def test_a_namespace_that_keeps_faulting_is_set_aside_until_it_is_calm(kept, monkeypatch):
    break_on(monkeypatch, lambda changed: changed.queue == "bug")
    resets, reset = [], kept.keeper.scheduler.reset
    monkeypatch.setattr(kept.keeper.scheduler, "reset", lambda config: resets.append(config) or reset(config))
    for index in range(20):
        kept.put(pod(f"bad-{index}", queue="bug", nodeName="n"))
        assert kept.binds() == {}
    innocent = kept.put(pod("other", namespace="elsewhere"), pod("innocent"))
    assert (len(resets), kept.binds(), kept.isolation.namespaces) == (5, {"other": "n"}, ["ml"])
    assert "needs no change" in kept.wait(innocent).message
    assert kept.keeper.scheduler.views.allocated()["pods"] == 21

    monkeypatch.undo()
    later = time.monotonic() + isolation.CALM_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: later + real())
    for _ in range(5):
        kept.turn()

    assert (kept.binds(), kept.isolation.namespaces) == ({"innocent": "n"}, [])
