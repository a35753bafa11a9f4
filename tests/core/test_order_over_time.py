"""Order by past use and by expected work, queues' deadlines, a Job's next pods, and run-time guesses."""

from collections import Counter
from contextlib import nullcontext
from random import Random

import pytest

from dibs.simulate.replay import Replay
from dibs.simulate.workload import Job, Workload
from dibs_core.decisions import Bind
from dibs_core.history.runs import Basis
from dibs_core.queues.policy import PROPERTIES
from dibs_core.records import NodeSpec, Outcome, Source, User
from tests.core.builders import config, gang, pods, queue, shape
from tests.core.owners import Owner, role

HOUR, DAY = 3600, 86_400
HISTORY, SHORTEST = {"dibs.share": "history"}, {"dibs.order": "shortest"}


def shares(queues, hours, deadlines=False, days=30, by="queue"):
    """Each team always has jobs of its own length waiting, and each job takes the whole cluster."""
    size, jobs = shape(cpu=4).size, []
    for team, length in hours.items():
        whose = {"queue": f"root.{team}"} if by == "queue" else {"user": User(team)}
        for at in range(int(days * 24 / length)):
            submit = max(0, at - 2) * length * HOUR
            jobs.append(Job(team, submit, length * HOUR, 1, size, length * HOUR, **whose))
    workload = Workload([NodeSpec("node", size)], sorted(jobs, key=lambda job: job.submit))
    used = Counter()
    for run in Replay(workload, queues, deadlines).play():
        used[run.job.name] += max(0, min(run.end, days * DAY) - run.start)
        assert not run.broken
    return [round(100 * used[team] / (days * DAY)) for team in hours]


@pytest.mark.parametrize("deadlines", [False, True])
@pytest.mark.parametrize(("guarantees", "expected"), [((0, 0), 50), ((2, 1), 67), ((1, 2), 33)])
def test_teams_get_their_shares_whatever_the_length_of_their_jobs(guarantees, expected, deadlines):
    teams = [queue(name, guaranteed={"cpu": cpu}) for name, cpu in zip("ab", guarantees, strict=True)]
    long, short = shares(config(*teams, properties=HISTORY), {"a": 24, "b": 1}, deadlines)
    assert (long, short) == pytest.approx((expected, 100 - expected), abs=5)


def test_by_default_teams_take_turns_by_job():
    assert shares(config(queue("a"), queue("b")), {"a": 24, "b": 1}, days=10)[0] > 90


def test_users_of_a_fair_leaf_get_equal_shares():
    queues = config(queue("default", properties={"application.sort.policy": "fair", **HISTORY}))
    assert shares(queues, {"a": 24, "b": 2, "c": 6}, by="user") == pytest.approx([33] * 3, abs=5)


def test_history_within_one_subtree_takes_nothing_from_its_siblings():
    def tree(**properties):
        return config(queue("org", queue("a"), queue("b"), properties=properties), queue("c"))

    hours = {"org.a": 2, "org.b": 2, "c": 2}
    assert shares(tree(**HISTORY), hours, days=5) == pytest.approx(shares(tree(), hours, days=5), abs=5)
    long, short, _ = shares(tree(**HISTORY), hours | {"org.a": 12})
    assert long == pytest.approx(short, abs=5)


def test_little_past_use_gives_no_right_to_a_siblings_guarantee(cluster):
    cluster.reconfigure(config(*(queue(name, guaranteed={"cpu": 2}) for name in "ab"), properties=HISTORY))
    cluster.add_nodes(4, cpu=1)
    running = cluster.submit(gang(4, cpu=1).having(namespace="a"))
    cluster.advance(DAY)
    heavy, light = (cluster.submit(pods(4, cpu=1).having(namespace=name)) for name in "ab")
    cluster.finish(running)
    assert (heavy.placed, light.placed) == (2, 2)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("dibs.share.halflife", "1d12h", 36 * HOUR),
        ("dibs.runtime.max", " 90.5s", 90),
        ("dibs.runtime.max", "Off", None),
        ("dibs.runtime.max", "500ms", ValueError),
        ("dibs.runtime.max", "25000d", ValueError),
        ("dibs.order.patience", "24", ValueError),
        ("preemption.delay", "1d", DAY),
    ],
)
def test_durations(key, text, value):
    with pytest.raises(ValueError, match="must be") if value is ValueError else nullcontext():
        assert PROPERTIES[key][1](text) == value


def run_for(cluster, work, seconds):
    job = cluster.submit(work)
    cluster.advance(seconds)
    cluster.finish(job)


def test_wait_for_past_use_gives_the_figures_and_fades(cluster):
    cluster.reconfigure(config(properties={**HISTORY, "dibs.share.halflife": "1d"}))
    cluster.add_nodes(1, cpu=4)
    run_for(cluster, pods(cpu=4).having(namespace="heavy"), DAY)
    running = cluster.submit(pods(cpu=1).having(namespace="light"))
    heavy, light = (cluster.submit(pods(cpu=4).having(namespace=name)) for name in ("heavy", "light"))
    cluster.advance(DAY)
    assert (
        "Past use puts root.light first (dibs.share): with a half-life of 24 h, "
        "it has averaged 12.5% of the cluster's cpu, and root.heavy 25% of the cluster's cpu."
    ) in heavy.wait.message
    assert "Past use" not in light.wait.message
    cluster.advance(DAY)
    assert "Past use puts root.heavy first" in light.wait.message
    cluster.finish(running)
    assert (heavy.placed, light.placed) == (1, 0)


def test_wait_for_a_users_past_use_says_so(cluster):
    fair = queue("team", guaranteed={"cpu": 2}, properties={"application.sort.policy": "fair", **HISTORY})
    cluster.reconfigure(config(fair))
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1).having(user="ann"))
    cluster.advance(7 * DAY)
    again, _ = (cluster.submit(pods(cpu=1).having(user=user)) for user in ("ann", "bo"))
    assert "it has averaged nothing, and user ann 25% of the queue's guaranteed cpu." in again.wait.message


def test_history_never_evicts_and_yields_to_priority_and_promises(cluster):
    cluster.reconfigure(config(properties=HISTORY))
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1).having(runs_at_most=DAY))
    promised = cluster.submit(pods(cpu=1).having(runs_at_most=10))
    cluster.advance(HOUR)
    light = cluster.submit(pods(cpu=1).having(namespace="light"))
    cluster.advance(DAY - HOUR)
    assert promised.placed == 1
    urgent = cluster.submit(pods(cpu=1).having(priority=1))
    cluster.advance(10)
    assert (urgent.placed, light.placed) == (1, 0)


def test_least_size_by_time_goes_first_until_patience_ends(cluster):
    cluster.reconfigure(config(properties={**SHORTEST, "dibs.order.patience": "2h"}))
    cluster.add_nodes(1, cpu=4)
    for user, seconds in [("slow", 900), *(("quick", n) for n in (100, 5000, 120))]:
        run_for(cluster, pods(cpu=4).having(user=user), seconds)
    running = cluster.submit(pods(cpu=4))
    slow = cluster.submit(pods(cpu=4).having(user="slow"), "slow")
    cluster.advance(60)
    quick = cluster.submit(pods(cpu=4).having(user="quick"), "quick")
    assert (
        "The least size x time goes first (dibs.order): team/quick needs cpu 4 for about 2 min, by its "
        "user's runs of this size, and this work cpu 4 for about 15 min, by its user's runs of this size. "
        "From 17:29 UTC it goes before later work."
    ) in slow.wait.message
    cluster.advance(2 * HOUR - 30)
    assert "team/slow goes first, having waited over 2 h (dibs.order.patience)." in quick.wait.message
    cluster.finish(running)
    assert (slow.placed, quick.placed) == (1, 0)


def test_end_of_patience_starts_work_that_fits_with_no_other_news(cluster):
    cluster.reconfigure(config(properties={**SHORTEST, "dibs.order.patience": "10m"}))
    cluster.add_nodes(1, cpu=2)
    cluster.submit(pods(cpu=1))
    first = cluster.submit(pods(cpu=2).having(runs_at_most=60))
    long, _ = (cluster.submit(pods(cpu=n).having(runs_at_most=s)) for n, s in ((1, DAY), (2, 60)))
    cluster.delete(first)
    assert long.placed == 0
    cluster.advance(600)
    assert long.placed == 1


def test_new_guess_reorders_what_waits(cluster):
    cluster.reconfigure(config(properties=SHORTEST))
    cluster.add_nodes(2, cpu=1)
    running, lesson = cluster.submit(pods(cpu=1)), cluster.submit(pods(cpu=1).having(user="bo"))
    first, second = (cluster.submit(gang(2, cpu=1).having(user=user)) for user in ("ann", "bo"))
    cluster.advance(30)
    cluster.finish(lesson)
    cluster.advance(2)
    cluster.finish(running)
    assert (first.placed, second.placed) == (0, 2)


def test_shorter_work_does_not_break_a_promise(cluster):
    cluster.reconfigure(config(properties=SHORTEST))
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1).having(runs_at_most=100))
    long = cluster.submit(pods(cpu=1).having(runs_at_most=DAY))
    assert "starts by" in long.wait.message
    cluster.submit(pods(cpu=1).having(runs_at_most=10))
    cluster.advance(100)
    assert long.placed == 1


@pytest.mark.parametrize(
    ("fields", "deadline"),
    [({}, 600), ({"runs_at_most": 633}, 600), ({"runs_at_most": 632}, None), ({"finite": False}, None)],
)
def test_queue_gives_its_deadline_to_finite_pods_with_none_or_a_longer_one(cluster, fields, deadline):
    cluster.reconfigure(config(properties={"dibs.runtime.max": "10m"}))
    cluster.add_nodes(3, cpu=1)
    cluster.submit(gang(3, present=2, cpu=1).having(**fields))
    cluster.advance(1)
    binds = [(call.pod.placeholder, call.deadline) for call in cluster.decided if isinstance(call, Bind)]
    assert binds == [(True, None), (False, deadline), (False, deadline)]


def test_under_a_queues_deadline_every_start_is_promised_and_kept(cluster):
    cluster.reconfigure(config(properties={"dibs.runtime.max": "10m"}))
    cluster.add_nodes(2, cpu=1)
    jobs = [cluster.submit(work) for work in (pods(cpu=1), gang(2, cpu=1), gang(2, cpu=1))]
    for job in jobs[1:]:
        assert "starts by" in job.wait.message
        cluster.advance(cluster.scheduler.views.promise().time - cluster.now)
        assert job.placed == 2


def test_pod_that_ran_before_its_queue_had_a_deadline_is_no_bound(cluster):
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1))
    cluster.reconfigure(config(properties={"dibs.runtime.max": "10m"}))
    assert "estimated" in cluster.submit(pods(cpu=1)).wait.message


def work_through(cluster, job, rounds, **fields):
    """One pod after the other succeeds, and its controller makes the next."""
    for _ in range(rounds):
        cluster.advance(60)
        if done := next((pod for pod in job.pods if pod.node and pod.independent), None):
            cluster.finish(done)
            job.add(done.group, done.shape, **fields)


@pytest.mark.parametrize("order", ["backfill", "strict", "shortest"])
@pytest.mark.parametrize("namespace", ["team", "other"])
@pytest.mark.parametrize("work", [pods(3, cpu=1), gang(3, cpu=1)], ids=["plain", "gang"])
def test_job_with_many_completions_does_not_starve_a_gang(cluster, work, namespace, order):
    cluster.reconfigure(config(properties={"dibs.order": order, "dibs.order.patience": "1m"}))
    cluster.add_nodes(3, cpu=1)
    sweep = cluster.submit(work.having(independent=True))
    big, start = cluster.submit(gang(3, cpu=1).having(namespace=namespace)), cluster.now
    while not sweep.pending and cluster.now < start + 600:
        work_through(cluster, sweep, 1)
    assert "each further pod waits like new work" in sweep.wait.message
    cluster.restart()
    work_through(cluster, sweep, 7)
    assert (big.placed, sweep.placed) == (3, 0)
    cluster.finish(big)
    assert sweep.placed == 3


@pytest.mark.parametrize("source", [None, Source.ALL])
@pytest.mark.parametrize("seconds", [10, 600])
def test_job_whose_pods_outrun_their_guesses_cannot_starve_a_gang(cluster, seconds, source):
    random, run_times, big = Random(1), {}, None
    cluster.add_nodes(20, cpu=1)
    sweep = Owner(
        cluster, role("w", 20, cpu=1), source=source or Source.INFERRED, remaining=True, created=None
    )
    for step in range(100):
        sweep.make("w", 20 - len(sweep.pods), independent=True)
        cluster.advance(seconds / 10)
        for pod in sweep.pods:
            run_time = run_times.setdefault(pod.uid, seconds * random.uniform(0.5, 1.5))
            if pod.node and pod.started + run_time <= cluster.now:
                cluster.finish(pod)
        big = big or (cluster.submit(gang(20, cpu=1)) if step == 30 else None)
    assert big.placed == 20


def test_second_job_of_an_application_passes_until_it_works_through_completions(cluster):
    cluster.add_nodes(3, cpu=1)
    jobset = cluster.submit(pods(cpu=1))
    cluster.submit(gang(3, cpu=1))
    for _ in range(2):
        jobset.add(size=shape(cpu=1), controller="workers", independent=True, runs_at_most=DAY)
    assert jobset.placed == 3
    work_through(cluster, jobset, 1, controller="workers", independent=True, runs_at_most=DAY)
    assert jobset.placed == 2
    cluster.restart()
    assert jobset.placed == 2


def test_replacement_in_a_jobs_gang_still_passes(cluster):
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, cpu=1).having(independent=True))
    cluster.submit(gang(2, cpu=1))
    cluster.finish(job.pods[0], outcome=Outcome.FAILED)
    job.add("workers")
    assert job.placed == 2


@pytest.mark.parametrize("order", ["backfill", "strict"])
def test_job_is_not_held_for_a_head_that_waits_for_it_to_end(cluster, order):
    cluster.reconfigure(config(queue("team", max_applications=1, properties={"dibs.order": order})))
    cluster.add_nodes(2, cpu=1)
    sweep = cluster.submit(pods(2, cpu=1).having(independent=True))
    head = cluster.submit(pods(cpu=1))
    work_through(cluster, sweep, 3)
    assert (sweep.placed, head.placed) == (2, 0)


def guess(cluster, work):
    job = cluster.submit(work.having(priority=-1))
    found = cluster.scheduler.views.guess(job.pods[0].uid)
    cluster.manual = True
    cluster.write(job.pods[0].uid, expelled=True, leaves_by=cluster.now)
    cluster.settle()
    cluster.manual = False
    cluster.delete(job)
    return found.longest, found.basis


@pytest.mark.parametrize("restart", [False, True])
def test_guess_goes_by_the_series_then_the_size_then_the_user(cluster, restart):
    cluster.add_nodes(1, cpu=8)
    for seconds, work in [
        (50, pods(cpu=1).having(series="cronjob/a")),
        (70, pods(cpu=1)),
        (900, pods(cpu=2)),
    ]:
        run_for(cluster, work, seconds)
    if restart:
        cluster.restart()
    assert guess(cluster, pods(cpu=3).having(series="cronjob/a")) == (50, Basis.SERIES)
    assert guess(cluster, pods(cpu=1).having(series="cronjob/b")) == (70, Basis.SIZE)
    assert guess(cluster, pods(cpu=3)) == (900, Basis.USER)
    assert guess(cluster, pods(cpu=1).having(user="new")) == (HOUR, Basis.NONE)


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("work", [pods(cpu=2), gang(2, cpu=1)], ids=["pod", "gang"])
def test_preempted_run_teaches_nothing(cluster, work, independent):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 2}), queue("team")))
    cluster.add_nodes(1, cpu=2)
    victim = cluster.submit(work.having(independent=independent))
    owner = cluster.submit(pods(cpu=2).having(namespace="owner"))
    cluster.advance(40)
    cluster.finish(*(pod for pod in cluster.pods.values() if pod.application == victim.name))
    assert owner.placed == 1
    assert guess(cluster, pods(cpu=2))[1] is Basis.NONE
    cluster.restart()
    assert guess(cluster, pods(cpu=2))[1] is Basis.NONE


def test_job_is_guessed_by_its_pods_and_not_by_its_whole_length(cluster):
    cluster.add_nodes(2, cpu=1)
    sweep = cluster.submit(pods(2, cpu=1).having(independent=True))
    work_through(cluster, sweep, 20)
    cluster.finish(sweep)
    assert guess(cluster, pods(cpu=1)) == (120, Basis.SIZE)


def test_users_latest_work_shortens_a_guess_by_size_but_not_below_its_shortest_run(cluster):
    cluster.add_nodes(1, cpu=2)
    for cpu, seconds in [(2, 500), (2, 9000), (1, 10), (1, 700), (1, 10)]:
        run_for(cluster, pods(cpu=cpu), seconds)
    assert guess(cluster, pods(cpu=2)) == (700, Basis.SIZE)
    for _ in range(2):
        run_for(cluster, pods(cpu=1), 10)
    assert guess(cluster, pods(cpu=2)) == (500, Basis.SIZE)


def test_job_is_held_for_a_head_that_another_applications_end_will_admit(cluster):
    cluster.reconfigure(config(queue("team", max_applications=2)))
    cluster.add_nodes(3, cpu=1)
    sweep = cluster.submit(pods(2, cpu=1).having(independent=True, runs_at_most=600))
    cluster.submit(pods(cpu=1).having(runs_at_most=300))
    cluster.submit(gang(3, cpu=1).having(runs_at_most=600))
    cluster.advance(300)
    cluster.submit(pods(cpu=1).having(runs_at_most=200))
    work_through(cluster, sweep, 1)
    assert sweep.placed == 1
