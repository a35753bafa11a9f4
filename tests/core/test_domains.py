"""Which rack a gang takes: when it is elastic, and when it has slices."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from dibs_core.records import Role, Slicing, Workload
from tests.core.builders import Work, config, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster


def add_racks(cluster, *places):
    for number, count in enumerate(places):
        cluster.add_nodes(count, {"rack": f"r{number}", "zone": f"z{number // 2}"}, cpu=1)


def racks(cluster, job):
    return Counter(cluster.nodes[node].labels["rack"] for node in job.nodes)


def by_slice(cluster, job, size):
    found = {}
    for pod in job.pods:
        if pod.node:
            found.setdefault(pod.index // size, set()).add(cluster.nodes[pod.node].labels["rack"])
    return found


def sliced(cluster, count, size, indexes=None, fields=None, **policy):
    spec = gang_of(group("workers", count, cpu=1), slicing=Slicing("rack", size), **policy).spec
    job = cluster.submit(Work([], spec, fields or {}))
    arrive(cluster, job, range(count) if indexes is None else indexes)
    return job


def arrive(cluster, job, indexes):
    cluster.manual = True
    for index in indexes:
        job.add("workers", index=index)
    cluster.manual = False
    cluster.settle()
    cluster.advance(1)


def assert_whole(cluster, job, count, size):
    assert job.placed == count
    assert all(len(used) == 1 for used in by_slice(cluster, job, size).values())


@pytest.mark.parametrize(
    ("places", "taken"), [((2, 12, 8), {"r2": 8}), ((2, 6, 3), {"r1": 6}), ((1, 2), {"r1": 2})]
)
@pytest.mark.parametrize("at_once", [8, 2])
def test_an_elastic_gang_takes_the_tightest_rack_for_all_its_pods(cluster, places, taken, at_once):
    add_racks(cluster, *places)
    cluster.describe("train", Workload("Job train", (Role("workers", 8),)))
    work = gang_of(group("workers", 2, cpu=1), topology="rack")
    job = cluster.submit(replace(work, pods=work.pods[:1] * at_once), "train")
    for _ in range(8 - at_once):
        job.add("workers")
    cluster.advance(1)
    assert racks(cluster, job) == taken


def test_pods_beyond_the_minimum_stay_in_the_rack_when_the_members_have_ended(cluster):
    add_racks(cluster, 3, 2)
    work = gang_of(group("workers", 1, cpu=1), topology="rack")
    job = cluster.submit(replace(work, pods=work.pods * 5))
    cluster.finish(job.pods[0])
    assert racks(cluster, job) == {"r0": 3}


@pytest.mark.parametrize("places", [(3, 1), (1, 1, 1, 1), (3,)])
def test_a_gang_whose_slices_do_not_fit_takes_nothing_and_says_why(cluster, places):
    add_racks(cluster, *places)
    job = sliced(cluster, 4, 2)
    assert (job.placed, job.held) == (0, 0)
    assert f"each slice of 2 in one rack; {2 * (places[0] // 2)} fit now" in job.wait.message
    cluster.add_nodes(4, {"rack": "new"}, cpu=1)
    assert_whole(cluster, job, 4, 2)


@pytest.mark.parametrize("seed", range(12))
def test_slices_stay_whole_in_whatever_order_their_members_come(seed):
    random, cluster = Random(seed), Cluster()
    size, count = random.randint(2, 4), random.randint(5, 12)
    slices = [min(size, count - first) for first in range(0, count, size)]
    add_racks(cluster, 1, *(places + random.randrange(2) for places in random.sample(slices, len(slices))))
    order = random.sample(range(count), count)
    first = random.randint(1, count)
    job = sliced(cluster, count, size, order[:first])
    assert job.placed + job.held == count
    for index in order[first:]:
        if random.random() < 0.3:
            cluster.restart()
        arrive(cluster, job, [index])
    assert_whole(cluster, job, count, size)


def test_members_without_an_index_are_sliced_by_their_number(cluster):
    add_racks(cluster, 3, 3, 1)
    assert racks(cluster, sliced(cluster, 4, 2, [None] * 4)) == {"r0": 2, "r1": 2}


def test_slices_stay_within_the_gangs_own_domain(cluster):
    add_racks(cluster, 3, 1, 2, 3)
    assert racks(cluster, sliced(cluster, 4, 2, topology="zone")) == {"r2": 2, "r3": 2}


@pytest.mark.parametrize("restart", [False, True])
def test_a_replacement_goes_to_the_rack_of_its_slice(cluster, restart):
    add_racks(cluster, 2, 2)
    job = sliced(cluster, 4, 2)
    lost = job.pods[3]
    rack = cluster.nodes[lost.node].labels["rack"]
    cluster.add_nodes(1, {"rack": "spare"}, cpu=1)
    cluster.lose_node(lost.node)
    if restart:
        cluster.restart()
    arrive(cluster, job, [lost.index])
    assert job.placed == 3
    cluster.add_nodes(1, {"rack": rack}, cpu=1)
    cluster.advance(1)
    assert_whole(cluster, job, 4, 2)


def test_pods_beyond_the_minimum_begin_a_slice_where_all_of_it_fits(cluster):
    add_racks(cluster, 2, 1, 3, 2)
    assert_whole(cluster, sliced(cluster, 2, 2, range(6)), 6, 2)


def test_preemption_frees_room_for_whole_slices():
    cluster = Cluster(config(queue("a", guaranteed={"cpu": 4}), queue("b")))
    add_racks(cluster, 1, 1, 3, 3)
    for _ in range(8):
        cluster.submit(pods(cpu=1).having(queue="root.b"))
    job = sliced(cluster, 4, 2, fields={"queue": "root.a"})
    cluster.advance(120)
    assert_whole(cluster, job, 4, 2)


def test_a_large_gang_is_sliced(cluster):
    add_racks(cluster, *[5] * 100)
    assert_whole(cluster, sliced(cluster, 400, 4), 400, 4)


def test_waiting_pod_goes_to_another_rack_once_its_gang_has_left_the_first(cluster):
    cluster.add_nodes(1, {"rack": "small"}, cpu=1)
    job = cluster.submit(gang_of(group("workers", 1, cpu=1), topology="rack"))
    (member,) = job.pods
    cluster.add_nodes(1, {"rack": "large"}, cpu=4)
    job.add(size=shape(cpu=4))
    assert racks(cluster, job) == {"small": 1}

    cluster.finish(member)
    cluster.advance(1)
    assert racks(cluster, job) == {"large": 1}
