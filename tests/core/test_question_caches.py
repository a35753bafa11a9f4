"""The caches that questions keep must tell what fresh ones would, whatever has changed in between."""

from random import Random

import pytest

from dibs_core.facts import PodChanged, PodGone
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.records import Pod
from dibs_core.report import finding
from tests.core.builders import pods, shape
from tests.core.cluster import Cluster
from tests.core.machines.base import Machine
from tests.core.machines.pools import PoolsMachine
from tests.core.machines.slices import SlicesMachine

SHAPES = [shape(cpu=cpu) for cpu in (1, 2, 3, 5)]


def known(nodes):
    return [(list(nodes.fits.fitting(each)), nodes.fits.count(each)) for each in SHAPES]


@pytest.mark.parametrize("seed", range(8))
def test_kept_fits_agree_with_fresh_ones(seed):
    random, cluster = Random(seed), Cluster()
    cluster.add_nodes(6, cpu=4)
    scheduler, there = cluster.scheduler, []
    nodes = scheduler._ctx.world.nodes
    for step in range(1500):
        if there and random.random() < len(there) / 20:
            scheduler.apply(PodGone(there.pop(random.choice((-1, 0)))))
        else:
            there.append(uid := f"pod-{step}")
            node = random.choice(list(nodes.by_name))
            scheduler.apply(PodChanged(Pod(uid, "other", uid, random.choice(SHAPES[:2]), node=node)))
        # Between these steps, the log outgrows what is kept of it.
        unasked = 300 < step < 1200
        if unasked or random.random() < 0.4:
            known(nodes)
        if not unasked and random.random() < 0.6:
            with nodes.scratch():
                fresh = known(nodes)
            with nodes.question():
                assert known(nodes) == fresh


def gist(found):
    return found.verdict.cause, found.possible, found.lack, found.short, found.holders


@pytest.mark.parametrize("kind", [Machine, PoolsMachine, SlicesMachine])
@pytest.mark.parametrize("seed", range(3))
def test_a_finding_does_not_depend_on_earlier_questions(kind, seed):
    compared = []

    def findings(world):
        return finding.Findings(later := world.at(world.now), Plan(later), Candidates())

    class Asking(kind):
        def check(self):
            world = self.cluster.scheduler._ctx.world
            shared = findings(world)
            for lane in dict.fromkeys(world.backlog.lane_of.values()):
                with world.nodes.question():
                    found = shared.of(lane)
                with world.nodes.scratch():
                    assert gist(found) == gist(findings(world).of(lane))
                compared.append(found)

    Asking(seed).run(80)
    assert compared


def test_like_pods_of_many_queues_take_one_look_at_the_nodes(monkeypatch):
    cluster, looks, shortage = Cluster(), [], finding.shortage
    cluster.add_nodes(2, cpu=4)
    cluster.submit(pods(2, cpu=4))
    jobs = [cluster.submit(pods(cpu=1 + n % 2).having(namespace=f"team-{n}")) for n in range(10)]
    monkeypatch.setattr(finding, "shortage", lambda *given: looks.append(given) or shortage(*given))
    waits = [cluster.scheduler.explain(job.pending[0].uid, cluster.now + 60) for job in jobs]
    assert ([wait.short["cpu"] for wait in waits], len(looks)) == ([1000, 2000] * 5, 2)
