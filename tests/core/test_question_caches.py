"""The caches that questions keep must tell what fresh ones would, whatever has changed in between."""

from random import Random

import pytest

from dibs_core.facts import PodChanged, PodGone
from dibs_core.records import Pod
from tests.core.builders import shape
from tests.core.cluster import Cluster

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
