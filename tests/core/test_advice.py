"""Advice that is followed works, from any place in line."""

import re
from random import Random

import pytest

from dibs_core.config import Config, Limit, PlacementRule, Pool
from dibs_core.records import PLAIN
from tests.core.builders import Needs, amounts, config, gang, gang_of, group, pods, queue
from tests.core.cluster import Cluster

GPU = "nvidia.com/gpu"
ORG, A, B = "queue root.org", "queue root.org.a", "queue root.org.b"
ANN, BOB = (f"the limit of user {name} in root.org" for name in ("ann", "bob"))
POOLS = Pool("old", {"model": "old"}), Pool("new", {"model": "new"})
_AMOUNTS = r"[\w./@]+ \d+(?:, [\w./@]+ \d+)*"


def parsed(text):
    return {name: int(amount) for name, amount in map(str.split, text.split(", "))}


class Operator:
    """Does just what a piece of advice says, and all of it at once."""

    def __init__(self, most=(), applications=(), order="backfill", pools=()):
        self.most = {account: dict(dict(most).get(account, {})) for account in (ORG, A, B, ANN, BOB)}
        self.applications = dict.fromkeys(self.most, 0) | dict(applications)
        self.order, self.pools = order, pools
        self.cluster = Cluster(self.queues())

    def queues(self):
        def limited(account):
            return {"max": self.most[account], "max_applications": self.applications[account]}

        limits = tuple(
            Limit(
                users=(user,), max=amounts(**self.most[account]), max_applications=self.applications[account]
            )
            for user, account in (("ann", ANN), ("bob", BOB))
        )
        a = queue("a", **limited(A), properties={"dibs.order": self.order})
        return config(
            queue("org", a, queue("b", **limited(B)), **limited(ORG), limits=limits), pools=self.pools
        )

    def follow(self, fix, job):
        """Returns the kinds of change that it has made."""
        cluster, steps = self.cluster, (self.lift, self.add_nodes, self.let_pass, self.uncordon, self.shorten)
        cluster.manual = True
        made = {step.__name__ for step in steps if step(fix, job)}
        cluster.manual = False
        cluster.settle()
        cluster.advance(1)
        return made

    def lift(self, fix, _):
        account = r"(queue \S+|the limit of user \w+ in \S+)"
        resources = re.findall(rf"{account} by ({_AMOUNTS})", fix)
        for name, more in resources:
            for resource, amount in parsed(more).items():
                self.most[name][resource] += amount
        applications = re.findall(rf"maxapplications of {account} by (\d+)", fix)
        for name, more in applications:
            self.applications[name] += int(more)
        if resources or applications:
            self.cluster.reconfigure(self.queues())
        return resources or applications

    def add_nodes(self, fix, _):
        if not re.search("[Aa]dd (or uncordon )?nodes", fix):
            return False
        rack, pool = re.search(r"rack=(\w+)", fix), re.search(r"in pools? (\w+)", fix)
        labels = {"rack": rack[1] if rack else "z", "disk": "ssd", "model": pool[1] if pool else "new"}
        sizes = [parsed(size) for n, size in re.findall(r"(\d+) x \((.*?)\)", fix) for _ in range(int(n))]
        besides = list(map(parsed, re.findall(rf"and for ({_AMOUNTS}) besides", fix)))
        alike = not besides and all(size == sizes[0] for size in sizes)
        if "each in a new node" in fix or alike:
            sizes += besides
        else:
            sizes = [{name: sum(size.get(name, 0) for size in sizes + besides) for name in ("cpu", GPU)}]
        for size in sizes:
            self.cluster.add_nodes(1, labels, **size)
        return True

    def let_pass(self, fix, _):
        if asked := "et dibs.order to backfill" in fix:
            self.order = "backfill"
            self.cluster.reconfigure(self.queues())
        return asked

    def uncordon(self, fix, _):
        nodes = re.findall(r"node-\d+", fix) if fix.startswith("Uncordon") else []
        for node in nodes:
            self.cluster.change_node(node, taints=None)
        return nodes

    def shorten(self, fix, job):
        seconds = re.search(r"ends within (\d+) s", fix)
        for pod in job.pods if seconds else ():
            self.cluster.change(pod, runs_at_most=int(seconds[1]) + 2)
        return seconds

    def follow_all(self, job):
        """Returns what it took, round by round."""
        rounds = []
        while job.pending and len(rounds) < 4:
            wait, asked = job.wait, job.pending[0].uid
            rounds.append(next(filter(None, (self.follow(fix, job) for fix in wait.fixes)), None))
            assert rounds[-1], f"there is no advice to follow: {wait}"
            if rounds[-1] <= {"shorten", "let_pass", "uncordon"} and self.cluster.pods[asked].node:
                # The gap that a pod gets into need not hold the rest of its application.
                break
        return rounds


def random_operator(random, pools=()):
    limits = {ORG: [3, 6, 99], A: [4, 99], B: [2, 99], ANN: [5, 99], BOB: [2, 99]}
    most = {account: {"cpu": random.choice(amounts)} for account, amounts in limits.items()}
    if pools:
        most[random.choice([ORG, A, ANN])][f"{GPU}@new"] = random.choice([1, 3, 99])
    applications = {random.choice(list(limits)): random.choice([1, 2, 0])}
    operator = Operator(most, applications, random.choice(["backfill", "backfill", "strict"]), pools)
    cluster = operator.cluster
    for _ in range(random.randint(1, 5)):
        labels = {"rack": random.choice("xy"), "model": random.choice(["old", "new"])}
        (node,) = cluster.add_nodes(1, labels, cpu=4, **{GPU: 4})
        cluster.foreign(node, cpu=random.choice([0, 1, 3]))
        if random.random() < 0.15:
            cluster.change_node(node, taints="cordon")
    cluster.advance(700)
    return operator


def first_in_line(seed):
    random = Random(seed)
    operator = random_operator(random)
    cluster = operator.cluster
    leaf = random.choice(["root.org.a", "root.org.b"])
    cluster.delete(*cluster.submit(pods(cpu=1).having(user="ann", runs_at_most=9000, queue=leaf)).pending)
    on = random.choice([None, None, {"disk": "ssd"}])
    groups = [
        group(f"g{at}", random.randint(1, 3), on, cpu=random.randint(1, 4))
        for at in range(random.randint(1, 2))
    ]
    work = gang_of(*groups, **random.choice([{}, {}, {"topology": "rack"}]))
    traits = Needs(apart="db") if len(groups) == 1 and random.random() < 0.3 else PLAIN
    job = cluster.submit(work.having(user="ann", queue="root.org.a", traits=traits))
    cluster.advance(1)
    return operator.follow_all(job)


def anywhere_in_line(seed):
    random = Random(seed)
    pools = random.choice([(), POOLS])
    operator = random_operator(random, pools)
    cluster, jobs = operator.cluster, []
    for _ in range(random.randint(3, 14)):
        size = {"cpu": random.choice([1, 1, 2, 4]), GPU: 1 if pools else 0}
        on = random.choice([None, {"model": "new"}]) if pools else None
        work = random.choice([pods(1, on, **size), pods(2, on, **size), gang(2, on=on, **size)])
        fields = {
            "user": random.choice(["ann", "ann", "bob"]),
            "queue": random.choice(["root.org.a", "root.org.a", "root.org.b"]),
            **random.choice([{}, {}, {"runs_at_most": 9000}, {"finite": False}]),
        }
        jobs.append(cluster.submit(work.having(**fields)))
        cluster.advance(1)
    waiting = [job for job in jobs if job.pending and job.wait.fixes]
    return operator.follow_all(random.choice(waiting)) if waiting else []


@pytest.mark.parametrize("scene", [first_in_line, anywhere_in_line])
def test_one_piece_of_advice_starts_the_work(scene):
    taken = {seed: scene(seed) for seed in range(200)}
    assert {seed: rounds for seed, rounds in taken.items() if len(rounds) > 1} == {}
    changes = [change for rounds in taken.values() for change in rounds]
    assert all(kind in changes for kind in ({"lift"}, {"add_nodes"}, {"lift", "add_nodes"}))


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(735, id="new nodes are kept for a later gang"),
        pytest.param(1002, id="work ahead waits for a pool's quota, and others pass it"),
        pytest.param(1162, id="no deadline gets two pods past maxapplications"),
    ],
)
def test_one_piece_of_advice_is_enough_in_these_rare_cases(seed):
    assert len(anywhere_in_line(seed)) == 1


def line_of(cluster, count, work):
    return [cluster.submit(work) for _ in range(count)]


@pytest.mark.parametrize(
    ("limits", "cpus", "advice"),
    [
        ({"most": {A: {"cpu": 2}}}, 99, f"Raise the maximum of {A} by cpu 48."),
        ({"most": {ANN: {"cpu": 2}}}, 99, f"Raise {ANN} by cpu 48."),
        ({"applications": {A: 2}}, 99, f"Raise maxapplications of {A} by 48."),
        ({}, 2, "Add nodes that suit it, with room for 48 x (cpu 1)."),
        (
            {"most": {A: {"cpu": 2}, ORG: {"cpu": 40}}},
            10,
            f"Raise the maximum of {A} by cpu 48 and the maximum of {ORG} by cpu 10, "
            "and add nodes that suit it, with room for 40 x (cpu 1).",
        ),
    ],
)
@pytest.mark.parametrize("finite", [True, False])
def test_place_48_is_told_what_it_takes_with_the_47_ahead_and_no_more(limits, cpus, advice, finite):
    operator = Operator(**limits)
    operator.cluster.add_nodes(1, cpu=cpus)
    work = pods(cpu=1).having(user="ann", queue="root.org.a", finite=finite)
    *_, job, behind = line_of(operator.cluster, 51, work)
    assert job.wait.fixes == (f"{advice} That counts 47 applications that may go first.",)
    operator.follow(advice, job)
    assert (job.placed, behind.placed) == (1, 0)


def test_work_that_could_not_use_the_quota_is_not_counted():
    operator = Operator({ORG: {"cpu": 3}, B: {"cpu": 1}, BOB: {"cpu": 1}})
    cluster = operator.cluster
    cluster.add_nodes(8, cpu=8)
    line_of(cluster, 5, pods(cpu=1).having(user="cy", queue="root.org.b"))
    line_of(cluster, 5, pods(cpu=1).having(user="bob", queue="root.org.a"))
    for mistake in (pods(cpu=99), gang(9, cpu=1), pods(1, {"disk": "tape"}, cpu=1)):
        cluster.submit(mistake.having(user="ann", queue="root.org.a"))
    *_, job = line_of(cluster, 2, pods(cpu=1).having(user="ann", queue="root.org.a"))
    assert job.wait.fixes == (f"Raise the maximum of {ORG} by cpu 1.",)
    assert operator.follow_all(job) == [{"lift"}]


def test_advice_covers_the_like_pods_of_an_application():
    operator = Operator({A: {"cpu": 1}})
    operator.cluster.add_nodes(1, cpu=9)
    job = operator.cluster.submit(pods(5, cpu=1).having(queue="root.org.a"))
    assert job.wait.fixes == (f"Raise the maximum of {A} by cpu 4. That counts 4 pods of this application.",)


def test_long_line_is_counted_for_one_question_but_not_for_a_list_or_a_condition():
    operator = Operator({A: {"cpu": 1}})
    cluster = operator.cluster
    cluster.add_nodes(1, cpu=1, memory="1Ti")
    cluster.manual = True
    jobs = [cluster.submit(pods(cpu=1, memory=f"{n + 1}Mi").having(queue="root.org.a")) for n in range(400)]
    cluster.settle()
    (pod,), scheduler = jobs[-1].pods, cluster.scheduler
    assert f"{A} by cpu 399, and add nodes" in jobs[-1].wait.fixes[0]
    (brief,) = scheduler.explain(pod.uid, cluster.now, in_a_list=True).fixes
    assert brief.startswith(f"Raise the maximum of {A}, for it and for the work that may go first")
    assert scheduler.explain_to_tenant(pod, cluster.now).fixes == ()


@pytest.mark.parametrize("order", ["backfill", "strict"])
def test_following_advice_gets_work_past_a_head(order):
    operator = Operator(order=order)
    cluster = operator.cluster
    cluster.add_nodes(2, cpu=1)
    works = pods(cpu=1).having(runs_at_most=600), gang(2, cpu=1), pods(cpu=1)
    *_, job = (cluster.submit(work.having(queue="root.org.a")) for work in works)
    assert operator.follow_all(job) == [{"shorten"} if order == "backfill" else {"let_pass", "shorten"}]
    assert job.placed == 1


def test_scattered_room_is_not_taken_off_the_advice(cluster):
    for node in cluster.add_nodes(4, memory="1Gi"):
        cluster.foreign(node, memory="768Mi")
    job = cluster.submit(gang(2, memory="1Gi"))
    assert job.wait.fixes[0] == "Add nodes that suit it, with room for 2 x (memory 1Gi)."


def test_gang_with_missing_members_is_not_told_to_set_a_deadline(cluster):
    cluster.add_nodes(3, cpu=1)
    cluster.submit(pods(cpu=1).having(runs_at_most=600))
    cluster.submit(gang(3, cpu=1))
    job = cluster.submit(gang(2, present=1, cpu=1))
    assert "would delay" in job.wait.message and "activeDeadlineSeconds" not in " ".join(job.wait.fixes)


def full_pools(most):
    operator = Operator(most, pools=POOLS)
    for model in ("old", "new"):
        operator.cluster.add_nodes(1, {"model": model}, **{GPU: 1})
        operator.cluster.submit(pods(1, {"model": model}, **{GPU: 1}).having(runs_at_most=9000))
    return operator


def test_work_whose_quota_closes_a_pool_does_not_count_for_new_nodes_there():
    operator = full_pools({B: {f"{GPU}@new": 0}})
    cluster = operator.cluster
    line_of(cluster, 3, pods(**{GPU: 1}).having(queue="root.org.b"))
    *_, job = line_of(cluster, 2, pods(1, {"model": "new"}, **{GPU: 1}).having(queue="root.org.a"))
    assert job.wait.fixes == (
        f"Add nodes that suit it in pool new, with room for 2 x ({GPU} 1). "
        "That counts 1 application that may go first.",
    )
    assert operator.follow_all(job) == [{"add_nodes"}]


def test_quota_in_a_pool_that_it_cannot_use_is_not_raised():
    operator = full_pools({A: {f"{GPU}@old": 1, f"{GPU}@new": 0}})
    cluster = operator.cluster
    line_of(cluster, 3, pods(**{GPU: 1}).having(queue="root.org.a"))
    job = cluster.submit(pods(1, {"model": "new"}, **{GPU: 1}).having(queue="root.org.a"))
    assert job.wait.fixes[0].startswith(f"Raise the maximum of {A} by {GPU}@new 4, and add nodes")
    assert operator.follow_all(job) == [{"lift", "add_nodes"}]


def test_like_pods_are_given_whole_beside_others():
    operator = Operator()
    cluster = operator.cluster
    cluster.add_nodes(1, cpu=2)
    works = pods(cpu=2), pods(cpu=2), pods(4, cpu=1)
    *_, job = (cluster.submit(work.having(queue="root.org.a")) for work in works)
    assert "with room for 4 x (cpu 1), and for cpu 2 besides." in job.wait.fixes[0]
    assert operator.follow_all(job) == [{"add_nodes"}]


@pytest.mark.parametrize(("asked", "advice"), [("", "Name a queue on"), ("root.b", "Name another queue on")])
def test_rejected_pod_is_told_which_queue_to_name(asked, advice):
    cluster = Cluster(Config(config(queue("a")).root, (PlacementRule("provided"),)))
    job = cluster.submit(pods(cpu=1).having(queue=asked))
    assert job.wait.fixes[0].startswith(advice)
