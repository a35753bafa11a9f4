"""A standby reconciles ahead. When it takes over, it must do what one that had only listened would do."""

import gc
from collections import Counter, deque
from dataclasses import fields, replace
from random import Random

import pytest

from dibs_core import decisions as do
from dibs_core import facts
from dibs_core.backlog.line import Lane
from dibs_core.cluster.node import Node
from dibs_core.config import PlacementRule
from dibs_core.lifecycle import applications, standby
from dibs_core.model.application import Allocation, Application, Gang, Slot, Task
from dibs_core.model.ask import Ask
from dibs_core.queues.tree import Queue
from dibs_core.records import NodeSpec, Pod
from dibs_core.resources import Resources
from dibs_core.scheduler import Scheduler
from tests.core.builders import ToyRules, config, gang, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.machines.base import Machine
from tests.core.machines.controls import ControlsMachine
from tests.core.machines.lifetimes import LifetimeMachine
from tests.core.machines.owners import OwnersMachine
from tests.core.machines.pools import PoolsMachine
from tests.core.machines.rollouts import RolloutsMachine
from tests.core.machines.tenants import TenantsMachine

MACHINES = (
    Machine,
    OwnersMachine,
    ControlsMachine,
    LifetimeMachine,
    RolloutsMachine,
    TenantsMachine,
    PoolsMachine,
)
ANSWERS = (
    facts.Prepared | facts.BindFailed | facts.PlaceholderRefused | facts.Previewed | facts.EvictionRefused
)
"""Only the leader hears these."""


class Failovers:
    """Every restart of a `Cluster` becomes a failover, to a standby that has been there all along."""

    def __init__(self, monkeypatch):
        self.heard, self.first_config, self.taken_over = [], None, 0
        hear = Cluster.hear

        def hear_too(cluster, most=None):
            self.first_config = self.first_config or cluster.config
            news = list(cluster.unheard)[:most]
            self.heard += [(cluster.now, fact) for fact in news if not isinstance(fact, ANSWERS)]
            hear(cluster, most)

        monkeypatch.setattr(Cluster, "hear", hear_too)
        monkeypatch.setattr(Cluster, "restart", lambda cluster, _=None: self.fail_over(cluster))

    def standby(self, cluster, works):
        core, random = Scheduler(self.first_config, ToyRules(cluster.allowed_evictions)), Random(0)
        controls = [fact for _, fact in self.heard if isinstance(fact, facts.ControlsChanged)]
        for now, fact in self.heard:
            if not isinstance(fact, facts.ControlsChanged):
                core.apply(fact)
            if works and random.random() < 0.3:
                core.stand_by(now, random.choice([1, 200]))
        while works and core.stand_by(cluster.now):
            pass
        # Only a leader reads them.
        for fact in controls[-1:]:
            core.apply(fact)
        return core

    def fail_over(self, cluster):
        cluster.hear()
        warm, idle = self.standby(cluster, works=True), self.standby(cluster, works=False)
        assert warm.audit() == []
        self.taken_over += len(warm._standby._ahead)
        assert beginning(warm, cluster.now) == beginning(idle, cluster.now)
        cluster.scheduler, cluster.unheard = self.standby(cluster, works=True), deque()
        cluster.calls.clear()
        cluster._react()


def beginning(core, now):
    """The books once the gathering of pods is over, and all that it has done to pods by then."""
    # An end is guessed once, and by a standby earlier: before the runs that it makes up for here.
    core.history.runs.learn = lambda *_: False
    done = set()
    for time in (now, now + 1):
        decisions = [do.WakeAt(time)]
        while do.WakeAt(time) in decisions:
            decisions = core.decide(time)
            done |= {
                (each.pod.uid, each.node) for each in decisions if isinstance(each, do.Bind | do.Prepare)
            }
            done |= {each.pod.uid for each in decisions if isinstance(each, do.DeletePlaceholder | do.Fail)}
            notices = (each for each in decisions if isinstance(each, do.Notice))
            # Like the leader, and unlike a restart, it may know the gang when it finds a stuck pod.
            done |= {(each.pod.uid, each.reason) for each in notices if each.reason != "MemberStuck"}
    assert core.audit() == []
    books = {
        app.key: (
            app.queue_path,
            app.checkpoint.queue,
            app.created,
            app.started_at,
            app.gang and app.gang.stage,
            Counter((room.node.name, room.shape, room.end) for room in app.allocations),
        )
        for app in core._ctx.registry.apps.values()
    }
    return done, books, {queue.path: Resources(queue.account.used) for queue in core.views.tree.root.walk()}


@pytest.fixture
def failovers(monkeypatch):
    return Failovers(monkeypatch)


def play(machine, failovers, seeds):
    for seed in seeds:
        failovers.heard, failovers.first_config = [], None
        machine(seed).run()


@pytest.mark.parametrize("machine", MACHINES)
def test_promises_hold_and_it_begins_as_one_that_only_listened(machine, failovers):
    play(machine, failovers, (1, 2, 3, 5))
    assert failovers.taken_over


def test_that_check_fails_if_a_change_takes_nothing_back(failovers, monkeypatch):
    monkeypatch.setattr(standby.Standby, "expect", lambda *_: None)
    with pytest.raises(AssertionError):
        play(Machine, failovers, (1, 2, 3, 5))


def state(core):
    def plain(value):
        if isinstance(value, dict):
            return list(map(plain, value))
        return type(value) if isinstance(value, Application | Task | Allocation | Node) else value

    tasks = core._ctx.registry.tasks.values()
    things = [*core._ctx.registry.apps.values(), *tasks, *filter(None, (task.allocation for task in tasks))]
    unlike = ("entry", "journal")
    return [
        {f.name: plain(getattr(each, f.name)) for f in fields(each) if f.name not in unlike}
        for each in things
    ]


@pytest.mark.parametrize("machine", [OwnersMachine, TenantsMachine])
def test_taking_back_restores_every_field(machine, failovers):
    def compare(cluster):
        warm, idle = failovers.standby(cluster, works=True), failovers.standby(cluster, works=False)
        failovers.taken_over += len(warm._standby._ahead)
        for key in list(warm._standby._ahead):
            warm._standby._changes(key)
        serials = {"arrival": 0, "ending": None}
        assert [each | serials for each in state(warm)] == [each | serials for each in state(idle)]

    failovers.fail_over = compare
    play(machine, failovers, (1, 2, 3))
    assert failovers.taken_over


def test_only_what_has_just_changed_is_left_for_the_first_decision(cluster, failovers, monkeypatch):
    cluster.add_nodes(20, cpu=1)
    running = [cluster.submit(gang(2, cpu=1)) for _ in range(10)]
    waiting = [cluster.submit(gang(2, cpu=1)) for _ in range(10)]
    cluster.advance(100)
    cluster.scheduler = failovers.standby(cluster, works=True)
    while cluster.scheduler.stand_by(cluster.now + 100):
        pass
    reconciled, reconcile = set(), applications.reconcile

    def counted(ctx, app, news):
        reconciled.add(app.key[1])
        return reconcile(ctx, app, news)

    monkeypatch.setattr(applications, "reconcile", counted)
    cluster.finish(running[0])

    assert waiting[0].placed == 2
    assert reconciled == {waiting[0].name, waiting[1].name}


def test_work_in_a_queue_that_its_file_does_not_have_yet_gets_there(cluster, failovers):
    cluster.add_nodes(1, cpu=1)
    cluster.reconfigure(config(queue("default"), queue("new")))
    job = cluster.submit(pods(cpu=1).having(queue="root.new"))
    failovers.heard.sort(key=lambda heard: isinstance(heard[1], facts.ConfigReplaced))
    reload = failovers.heard.pop()
    cluster.scheduler = failovers.standby(cluster, works=True)

    cluster.tell(reload[1])

    assert (job.placed, cluster.usage("root.new")["cpu"]) == (1, 1000)


def count(*kinds):
    return Counter(type(each).__name__ for each in gc.get_objects() if isinstance(each, kinds))


def test_it_keeps_nothing_of_work_and_queues_that_have_gone():
    core = Scheduler(replace(config(), rules=(PlacementRule("provided", create=True),)), ToyRules({}))
    core.apply(facts.NodeChanged(NodeSpec("n", shape(cpu=1).size)))
    core.apply(
        facts.PodChanged(Pod("stays", "team", "stays", shape(cpu=99), application="s", queue="root.q0"))
    )

    def come_and_go(numbers):
        for n in numbers:
            pod = Pod(f"p{n}", "team", "p", shape(cpu=n), application=f"a{n}", queue=f"root.q{n % 2 * n}")
            for fact in (
                facts.PodChanged(pod),
                facts.PodChanged(replace(pod, node="n")),
                facts.PodGone(pod.uid),
            ):
                core.apply(fact)
                core.stand_by(core._ctx.now + 1)
                assert isinstance(fact, facts.PodGone) or pod.key in core._standby._ahead
        gc.collect()
        return count(Application, Task, Lane, Queue)

    early = come_and_go(range(1, 10))
    assert (come_and_go(range(10, 100)) - early).total() < 10


@pytest.mark.parametrize("machine", [Machine, LifetimeMachine, RolloutsMachine])
def test_books_that_are_given_up_are_freed_without_the_garbage_collector(machine):
    kinds = Task, Allocation, Slot, Gang, Ask, Application
    played = machine(3)
    played.drain = lambda: None
    core = played.run().cluster.scheduler
    gc.collect()
    gc.disable()
    try:
        before = count(*kinds)
        list(core.reset(config()))
        freed_by_steps = before - count(*kinds)
        gc.collect()
        assert freed_by_steps == before - count(*kinds)
        assert freed_by_steps["Task"]
    finally:
        gc.enable()
