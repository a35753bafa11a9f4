"""The clock of a replica, the times on objects, and both in the seeded simulation."""

import time
from collections import deque
from dataclasses import replace
from math import inf

import pytest

from dibs_core import facts
from dibs_core.history.history import History
from dibs_core.records import Outcome
from dibs_shim.clock import Clock
from dibs_shim.recovery.stamps import Stamps
from dibs_shim.runtime.timekeeper import Timekeeper
from tests.core.builders import ToyRules, config, gang, pods, queue
from tests.core.machines.base import Machine
from tests.core.test_seeded_accounts import Metered, Timed

STEPS = (-86_400, -7200, -600, 600, 7200, 86_400)


class Site:
    """A replica's clock, this machine's and the API server's, on time that passes only when told to."""

    def __init__(self, monkeypatch, server):
        self.elapsed, self.machine, self.server = 50.0, 1e9, 1e9 + server
        monkeypatch.setattr(time, "monotonic", lambda: self.elapsed)
        monkeypatch.setattr(time, "time", lambda: self.machine + self.elapsed)
        self.clock, self.steps = Clock(), []
        self.keeper = Timekeeper(self.clock, lambda *step: self.steps.append(step))
        self.read()

    def read(self, times=1):
        for _ in range(times):
            self.elapsed += 2
            self.keeper.read((self.server + self.elapsed) // 1, 0.01)

    @property
    def error(self):
        return abs(self.clock.now() - self.server - self.elapsed)


@pytest.mark.parametrize("step", STEPS)
def test_setting_this_machines_clock_changes_nothing(monkeypatch, step):
    site = Site(monkeypatch, 0)
    site.machine += step
    site.read(5)
    assert (site.steps, site.error) == ([], 0)


@pytest.mark.parametrize("skew", STEPS)
def test_replica_with_another_clock_takes_the_servers_at_once(monkeypatch, skew):
    site = Site(monkeypatch, skew)
    assert site.steps == [(pytest.approx(skew, abs=1), inf)]
    assert site.error < 1


@pytest.mark.parametrize("step", STEPS)
def test_step_of_the_server_is_followed_and_timers_do_not_see_it(monkeypatch, step):
    site = Site(monkeypatch, 0)
    before = site.clock.steady()
    site.server += step
    site.read(2)
    assert [size for size, _ in site.steps] == [pytest.approx(step, abs=1)]
    assert site.clock.steady() == pytest.approx(before + 4, abs=1e-3)


def test_drift_and_one_odd_answer_are_no_step(monkeypatch):
    site = Site(monkeypatch, 0)
    for turn in range(10_000):
        site.server += 0.002 + {100: 600, 101: -600}.get(turn, 0)
        site.read()
    assert site.steps == []
    assert site.error < 1.1


def test_servers_that_disagree_cause_few_steps(monkeypatch):
    site = Site(monkeypatch, 0)
    for turn in range(120):
        site.server += 60 if turn % 2 else -60
        site.read(15)
    assert len(site.steps) <= 6


class Stepped(Metered):
    """Its clock can be set. Objects keep the times that were written on them, as in a real cluster."""

    def __init__(self, *args, **settings):
        self.stamps, self.stepped, self.born = Stamps(), 0, {}
        super().__init__(*args, **settings)

    def store(self, pod):
        self.born.setdefault(pod.uid, self.now - self.stepped)
        super().store(pod)

    def hear(self, most=None):
        for _ in range(len(self.unheard) if most is None else min(most, len(self.unheard))):
            self.scheduler.apply(self.stamps.correct(self.unheard.popleft(), self.now))

    def step(self, seconds, unnoticed=0):
        """As a replica does it."""
        self.settle()
        self._now += seconds
        self.stepped += seconds
        self.scheduler._ctx.world.rules = ToyRules(self.allowed_evictions)
        self.scheduler.reset(self.config)
        self.scheduler.history.step(seconds)
        self.calls.clear()
        self.unheard = deque(
            [
                *map(facts.NodeChanged, self.nodes.values()),
                *(facts.NamespaceQuotaChanged(*pair) for pair in self.allowances.items()),
                *map(facts.PodChanged, self.pods.values()),
            ]
        )
        self.stamps.step(self.unheard, seconds, self.now, unnoticed)
        self.settle()
        self.save()

    def _fate(self, pod):
        return super()._fate(self.stamps.correct(facts.PodChanged(pod), self.now).pod)


class Stepping(Timed):
    def __init__(self, seed):
        Machine.__init__(self, seed, cluster=Stepped)

    def actions(self):
        return super().actions() | {self.set_clock: 1.5}

    def set_clock(self):
        seconds = self.random.choice(STEPS)
        self.cluster.step(seconds)
        self.promised.clear()
        for job in self.jobs:
            job.submitted_at += seconds

    def check(self):
        super().check()
        cluster = self.cluster
        for uid, task in cluster.scheduler._ctx.registry.tasks.items():
            age = cluster.now - cluster.stepped - cluster.born[uid]
            if task.app:
                assert cluster.now - task.pod.created == pytest.approx(age, abs=1e-3), "a pod's age is wrong"


@pytest.mark.parametrize("seed", range(12))
def test_ages_bills_and_promises_hold_while_the_clock_is_set(seed):
    assert Stepping(seed).run().done["set_clock"]


@pytest.mark.parametrize(
    ("owner", "complaint"),
    [(History, "the accounts differ"), (Stamps, "age is wrong")],
    ids=["bills", "ages"],
)
def test_step_that_is_not_followed_is_noticed(monkeypatch, owner, complaint):
    monkeypatch.setattr(owner, "step", lambda *_: None)
    with pytest.raises(AssertionError, match=complaint):
        [Stepping(seed).run() for seed in range(0, 12, 4)]


@pytest.mark.parametrize("step", STEPS)
def test_preemption_delay_is_elapsed_time(step):
    cluster = Stepped(config(queue("owner", guaranteed={"cpu": 1}), queue("borrower"), preemption=True))
    cluster.add_nodes(1, cpu=1)
    borrower = cluster.submit(pods(1, cpu=1).having(queue="root.borrower"))
    cluster.submit(pods(1, cpu=1).having(queue="root.owner"))
    cluster.advance(20)
    cluster.step(step)
    cluster.advance(9)
    assert borrower.placed == 1
    cluster.advance(2)
    assert borrower.placed == 0


@pytest.mark.parametrize("step", STEPS)
def test_pod_that_came_before_a_step_was_noticed_is_as_old_as_it_is(step):
    cluster = Stepped()
    (pod,) = cluster.submit(pods(1, cpu=1).having(created=cluster.now + step)).pods
    cluster.advance(2)
    cluster.step(step, unnoticed=4)
    assert cluster.now - cluster.scheduler._ctx.registry.tasks[pod.uid].pod.created == 2


def test_driver_from_the_future_starts_at_once():
    cluster = Stepped()
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, cpu=1).having(created=cluster.now + 600))
    assert job.placed == 2


@pytest.mark.parametrize("skew", [-7200, -600, 600, 7200])
def test_kubelet_with_another_clock_changes_no_bill(skew):
    cluster = Stepped()
    cluster.add_nodes(1, cpu=1)
    (pod,) = cluster.submit(pods(1, cpu=1)).pods
    cluster.change(pod, started=cluster.now + skew)
    cluster.advance(3600)
    cluster.put(replace(cluster.pods[pod.uid], outcome=Outcome.SUCCEEDED, finished=cluster.now + skew))
    cluster.save()
    assert sum(cluster.stored.values()) == 3600 * 1000
