"""What is written on a pod names other work only if that is in the pod's namespace or queue."""

import re
from dataclasses import replace

import pytest

from dibs_core import decisions as do
from dibs_core.controls import Action, Control
from dibs_core.facts import ControlsChanged
from dibs_core.mentions import as_seen_from, in_full, mention
from dibs_core.model.application import Application, Task
from dibs_core.records import User
from tests.core.builders import Needs, config, gang, pods, queue
from tests.core.cluster import Cluster
from tests.core.machines.base import Machine
from tests.core.machines.contention import Contention
from tests.core.machines.pools import PoolsMachine
from tests.core.machines.sharing import Sharing
from tests.core.machines.slices import SlicesMachine
from tests.core.test_consolidation import gpus, scattered

WORK = re.compile(r"job\d+|foreign-\d+")


def told(job):
    return job.cluster.scheduler.explain_to_tenant(job.pending[0], job.cluster.now).message


def of(namespace, leaf, work, **fields):
    return work.having(namespace=namespace, queue=f"root.{leaf}", **fields)


def test_holders_and_the_work_ahead_are_named_within_a_namespace_or_queue_and_to_viewers():
    cluster = Cluster(config(queue("a"), queue("b")))
    (node,) = cluster.add_nodes(1, cpu=9)
    cluster.submit(of("bank", "a", pods(cpu=4), runs_at_most=100), "merger")
    cluster.submit(of("bank", "a", pods(cpu=3), runs_at_most=50), "layoffs")
    agent = cluster.foreign(node, cpu=2)

    stranger = cluster.submit(of("lab", "b", pods(cpu=5)))
    colleague = cluster.submit(of("bank", "b", pods(cpu=6)))
    neighbour = cluster.submit(of("lab", "a", pods(cpu=7)))

    assert "In use by 2 applications in root.a and a pod in another namespace." in told(stranger)
    assert "when an application in root.a ends" in told(stranger)
    assert f"In use by bank/merger, bank/layoffs and other/{agent.name}." in stranger.wait.message
    assert [name for name, _ in stranger.wait.holders][:2] == ["bank/merger", "bank/layoffs"]
    for job in (colleague, neighbour):
        assert "In use by bank/merger, bank/layoffs and a pod in another namespace." in told(job)
    assert f"behind lab/{stranger.name}" in told(colleague)


def guaranteed():
    cluster = Cluster(config(queue("a"), queue("b", guaranteed={"cpu": 4})))
    cluster.add_nodes(1, cpu=4)
    return cluster


def test_a_preemptor_and_each_victim_learn_only_what_they_may_and_the_story_keeps_all():
    cluster = guaranteed()
    cluster.submit(of("bank", "a", pods(cpu=2)), "merger")
    cluster.submit(of("lab", "a", pods(cpu=2)), "sweep")
    owner = cluster.submit(of("lab", "b", gang(2, cpu=2)), "train")
    assert "expects to evict pods of lab/sweep and an application in root.a." in told(owner)

    cluster.advance(31)

    (evict,) = (call for call in cluster.decided if isinstance(call, do.Evict))
    assert {victims[0].namespace: text for victims, text in zip(evict.victims, evict.told, strict=True)} == {
        "bank": "Preempted by an application in root.b, to give queue root.b its guarantee.",
        "lab": "Preempted by lab/train, to give queue root.b its guarantee.",
    }
    assert "lab/train" in evict.message
    assert "of lab/sweep and an application in root.a to" in cluster.notices("Preempting")[0].message
    assert "bank/merger" in str(cluster.scheduler.views.application(("lab", "train")).story)


def test_a_strangers_disruption_budget_is_not_named():
    cluster = guaranteed()
    cluster.allowed_evictions["bank/keep-merger"] = 0
    cluster.submit(of("bank", "a", pods(cpu=4), traits=Needs(budget="bank/keep-merger")), "merger")

    owner = cluster.submit(of("lab", "b", pods(cpu=2)))

    assert "a disruption budget in another namespace protects an application in root.a" in told(owner)
    assert "the disruption budget bank/keep-merger protects bank/merger" in owner.wait.message


def test_the_pod_in_the_way_and_the_work_that_it_is_moved_for_learn_only_each_others_queue():
    cluster, _, _ = scattered(namespace="bank")
    big = cluster.submit(pods(**gpus(8)).having(namespace="lab"), "train")
    assert "it is fragmented: a pod in root.bank on node-" in told(big)

    cluster.advance(30)

    (evict,) = (call for call in cluster.decided if isinstance(call, do.Evict))
    assert evict.told[0].startswith("Moved so that an application in root.lab fits.")
    assert "Moving 1 pod of an application in root.bank" in cluster.notices("Consolidating")[0].message


def test_neither_the_name_nor_the_reason_of_a_strangers_boost_is_told():
    cluster = Cluster(config(queue("a"), queue("b")))
    cluster.add_nodes(1, cpu=4)
    cluster.submit(of("lab", "b", pods(cpu=4), runs_at_most=100))
    waiting = cluster.submit(of("lab", "b", pods(cpu=4)))
    boosted = cluster.submit(of("bank", "a", pods(cpu=4)), "merger")

    uids = frozenset([boosted.controller])
    cluster.tell(ControlsChanged((Control(Action.BOOST, "bank", "merger", cluster.now, "audit", uids),)))

    assert "An operator has boosted an application in root.a" in told(waiting)
    assert not re.search("merger|audit", told(waiting))
    assert "audit" in told(boosted)


def test_a_guess_in_a_tenants_own_text_is_left_alone_and_no_name_can_break_out():
    secret = mention("bank/a\ufdd2b\ufdd0c", "application", "bank", "root.a")
    text = f"Gang bank/merger\ufdd0 waits. {secret} goes first."

    assert (
        as_seen_from("lab", "", text) == "Gang bank/merger\ufdd0 waits. An application in root.a goes first."
    )
    assert "bank/a\ufffdb\ufffdc goes first" in in_full(text)


class Tenants:
    """A seeded machine whose work comes from five namespaces, and whose every message is read."""

    def __init__(self, seed):
        super().__init__(seed)
        self.homes, self.heard, self.withheld = {}, 0, 0
        submit = self.cluster.submit

        def in_some_namespace(work):
            name = f"job{next(self.cluster.serial)}"
            namespace = self.random.choice(["team", "n1", "n2", "n3", "n4"])
            self.homes[name] = namespace, work.fields["queue"]
            user = User("ann" if work.fields.get("user") == User("ann") else f"owner-of-{name}")
            return submit(work.having(namespace=namespace, user=user), name)

        self.cluster.submit = in_some_namespace

    def check(self):
        super().check()
        self.read_decisions()

    def rest(self):
        super().rest()
        self.read_waits()

    def read_decisions(self):
        for call in self.cluster.decided[self.heard :]:
            if isinstance(call, do.Notice | do.Fail):
                self.read(call.pod, call.message)
            elif isinstance(call, do.Evict):
                for victims, text in zip(call.victims, call.told, strict=True):
                    self.read(victims[0], text)
        self.heard = len(self.cluster.decided)

    def read_waits(self):
        scheduler, now = self.cluster.scheduler, self.cluster.now
        for pod in scheduler.waiting():
            if wait := scheduler.explain_to_tenant(pod, now):
                self.read(pod, str(replace(wait, cause="")))
                full = scheduler.explain(pod.uid, now)
                assert "\\ufdd0" not in ascii(replace(full, cause="")), "a viewer gets marks"
                self.withheld += full.message != wait.message

    def read(self, pod, text):
        namespace, leaf = self.homes[pod.application]
        for name in WORK.findall(text):
            home = self.homes.get(name, ("other", None))
            assert home[0] == namespace or home[1] == leaf, f"{name} is named to {pod.name}: {text}"


class Plain(Tenants, Machine):
    pass


class Pooled(Tenants, PoolsMachine):
    pass


class Sliced(Tenants, SlicesMachine):
    pass


class Contending(Tenants, Contention):
    """Its own checks, which are run elsewhere, know of one namespace only."""

    def check_eviction(self, _):
        self.seen["evictions"] += 1

    def check_guarantee(self, _):
        pass

    def pass_time(self, seconds):
        self.read_waits()
        super().pass_time(seconds)
        self.read_decisions()


class Fair(Contending, Sharing):
    pass


@pytest.mark.parametrize("machine", [Plain, Pooled, Sliced, Contending, Fair])
def test_no_message_of_a_seeded_run_names_a_stranger(machine):
    assert sum(machine(seed).run().withheld for seed in range(12)) > 100


@pytest.mark.parametrize("named", [Application, Task])
def test_the_check_notices_a_name_that_is_not_marked(monkeypatch, named):
    marked = named.__str__
    monkeypatch.setattr(named, "__str__", lambda it: in_full(marked(it)))

    with pytest.raises(AssertionError, match="is named to"):
        [Plain(seed).run() for seed in range(2, 200, 4)]
