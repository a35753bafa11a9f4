"""Drivers that fill the room which their workers need are named as a deadlock, and get no estimate."""

import pytest

from dibs_core.config import Limit, Pool
from tests.core.builders import amounts, config, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster

FULL = {
    "leaf": (config(queue("org", queue("a", max={"cpu": 12}))), 99, "queue root.org.a has too little cpu"),
    "parent": (config(queue("org", queue("a"), max={"cpu": 12})), 99, "queue root.org has too little cpu"),
    "user": (
        config(queue("org", queue("a"), limits=(Limit(users=("ann",), max=amounts(cpu=12)),))),
        99,
        "the limit of user ann in root.org has too little cpu",
    ),
    "pool": (
        config(queue("org", queue("a", max={"cpu@p": 12})), pools=(Pool("p", {"pool": "p"}),)),
        99,
        "queue root.org.a has too little cpu@p",
    ),
    "nodes": (config(queue("org", queue("a"))), 12, "the nodes have too little room"),
}


def start_drivers(cluster, count=12, **fields):
    driver = pods(cpu=1).having(user="ann", queue="root.org.a", controller=None, **fields)
    return [cluster.submit(driver, f"etl{n}") for n in range(count)]


def ask_for_workers(jobs, cpu=2, **fields):
    return [job.add(size=shape(cpu=cpu), driver=False, controller=job.pods[0].uid, **fields) for job in jobs]


def deadlocked(kind="leaf", **fields):
    queues, cpus, _ = FULL[kind]
    cluster = Cluster(queues)
    cluster.add_nodes(1, {"pool": "p"}, cpu=cpus)
    jobs = start_drivers(cluster, **fields)
    ask_for_workers(jobs)
    return cluster, jobs


def start_of(job):
    return job.cluster.scheduler.views.start(job.pending[0].uid, job.cluster.now)


@pytest.mark.parametrize("kind", FULL)
@pytest.mark.parametrize("framework", [{"driver": True}, {"driver": True, "finite": False}, {}])
def test_deadlock_is_named_with_no_estimate_and_stopping_drivers_ends_it(kind, framework):
    cluster, jobs = deadlocked(kind, **framework)
    late = cluster.submit(pods(cpu=1).having(user="ann", queue="root.org.a"))
    cause = f"Deadlock: {FULL[kind][2]} left beside 12 drivers whose workers cannot start."
    for job in (jobs[0], jobs[7], late):
        assert job.wait.message.startswith(cause) and "estimated" not in job.wait.message
        assert start_of(job) is None
    assert jobs[0].wait.fixes[0].endswith("the newest first: team/etl11, team/etl10, team/etl9 and 9 more.")

    cluster.delete(late, *jobs[-2:])
    assert jobs[0].placed == 2 and "Deadlock" not in jobs[1].wait.message


def test_maxapplications_that_it_advises_prevents_it_and_one_more_does_not():
    assert "set maxapplications of queue root.org.a to 10," in deadlocked()[1][0].wait.fixes[-1]
    for most, workers in ((10, 1), (11, 0)):
        cluster = Cluster(config(queue("org", queue("a", max={"cpu": 12}, max_applications=most))))
        cluster.add_nodes(1, cpu=99)
        jobs = start_drivers(cluster)
        ask_for_workers(jobs[:most])
        assert jobs[0].placed == 1 + workers
    assert jobs[-1].wait.message.startswith(
        "Deadlock: queue root.org.a has none of its maxapplications left beside 11 drivers"
    )


def test_drivers_that_fill_maxapplications_and_whose_workers_are_applications_of_their_own():
    cluster = Cluster(config(queue("org", queue("a", max_applications=12))))
    cluster.add_nodes(1, cpu=99)
    made_by = [job.pods[0].uid for job in start_drivers(cluster)]
    workers = [cluster.submit(pods(cpu=1).having(queue="root.org.a", controller=uid)) for uid in made_by[1:]]
    assert "Deadlock" not in workers[0].wait.message
    cluster.submit(pods(cpu=1).having(queue="root.org.a", controller=made_by[0]))
    assert workers[0].wait.message.startswith("Deadlock:") and start_of(workers[0]) is None
    assert "Raise maxapplications of queue root.org.a by 1." in workers[0].wait.fixes


@pytest.mark.parametrize("other", ["work that ends", "a driver that asks for nothing", "a smaller worker"])
def test_it_is_no_deadlock_while_something_can_end_and_free_enough(other):
    cluster = Cluster(FULL["leaf"][0])
    cluster.add_nodes(1, cpu=99)
    jobs = start_drivers(cluster, 10, driver=True)
    last = cluster.submit(pods(cpu=1).having(queue="root.org.a", driver=other != "work that ends"))
    filler = cluster.submit(pods(cpu=1).having(queue="root.org.a"))
    ask_for_workers(jobs)
    ask_for_workers([last] * (other == "a smaller worker"), cpu=1)
    assert filler.placed and "Deadlock" not in jobs[0].wait.message and start_of(jobs[0])


def test_worker_that_is_too_large_anyway_is_told_that():
    cluster = Cluster(FULL["leaf"][0])
    cluster.add_nodes(1, cpu=99)
    ask_for_workers(jobs := start_drivers(cluster, 2), cpu=13)
    assert jobs[0].wait.message.startswith("It is too large for its quota.")


def test_task_groups_prevent_it():
    cluster = Cluster(FULL["leaf"][0])
    cluster.add_nodes(1, cpu=99)
    work = gang_of(group("driver", 1, cpu=1), group("workers", 1, cpu=2), present=1)
    jobs = [cluster.submit(work.having(queue="root.org.a", driver=True)) for _ in range(12)]
    cluster.advance(1)
    jobs[0].add("workers", driver=False)
    assert jobs[0].placed == 2 and "Deadlock" not in jobs[-1].wait.message


def test_stranger_reads_the_deadlock_without_names():
    cluster, _ = deadlocked("nodes")
    (pod,) = cluster.submit(pods(cpu=1).having(namespace="shop")).pods
    told = cluster.scheduler.explain_to_tenant(pod, cluster.now)
    assert told.message.startswith("Deadlock:") and "etl" not in repr(told)
