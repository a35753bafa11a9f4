"""What people are told of an application: its story, its outcome and its events."""

import pytest

from dibs_core.config import Config
from dibs_core.facts import OwnerEnded
from dibs_core.records import Fate, Outcome
from tests.core.builders import config, gang, gang_of, group, pods, queue, shape


def seen(cluster, job):
    return cluster.scheduler.views.find("team", job.name)


def story(cluster, job):
    return [line for _, line in seen(cluster, job).story]


def test_a_gang_of_any_size_has_a_story_of_a_few_lines(cluster):
    cluster.add_nodes(2, cpu=100)
    job = cluster.submit(gang(60, present=1, cpu=1))
    cluster.advance(1)
    for _ in range(59):
        job.add("workers")
    for pod in job.pods[:50]:
        cluster.delete(pod)
    *start, lost = story(cluster, job)
    assert start == [
        "Admitted, with 59 members still to come.",
        "Made 59 placeholders.",
        "Swapped 59 placeholders for 59 members.",
        "The gang is whole, with 60 members.",
    ]
    assert lost.startswith("Lost 50 members, ")


def test_placeholders_that_time_out_get_one_event_and_the_groups_outlive_the_run(cluster):
    cluster.add_nodes(1, cpu=4)
    job = cluster.submit(
        gang_of(group("driver", 1, cpu=1), group("workers", 3, cpu=1), present=2, timeout=30)
    )
    cluster.advance(31)
    assert story(cluster, job)[-1] == "2 placeholders timed out, as no member came."
    assert len(cluster.notices("PlaceholderTimeout")) == 1
    assert not any("whole" in line for line in story(cluster, job))

    cluster.finish(job)
    groups = cluster.scheduler.views.groups(seen(cluster, job).run)
    assert [(g.spec.name, g.bound, g.timed_out) for g in groups] == [("driver", 1, 0), ("workers", 1, 2)]


@pytest.mark.parametrize(
    ("steps", "outcome", "cause"),
    [
        ("succeed succeed", Fate.SUCCEEDED, ""),
        ("fail succeed", Fate.FAILED, "failed: exit 3. Its pods: 1 succeeded and 1 failed."),
        ("fail add succeed succeed", Fate.SUCCEEDED, "Its pods: 2 succeeded and 1 failed."),
        ("fail add fail succeed", Fate.FAILED, "Its pods: 1 succeeded and 2 failed."),
        ("fail delete", Fate.FAILED, "Its pods: 1 failed and 1 deleted."),
        ("succeed delete", Fate.DELETED, "deleted while it ran. Its pods: 1 succeeded and 1 deleted."),
    ],
)
def test_a_failure_is_the_outcome_unless_a_later_pod_makes_up_for_it(cluster, steps, outcome, cause):
    cluster.add_nodes(1, cpu=2)
    job = cluster.submit(pods(2, cpu=1))
    actions = {
        "succeed": cluster.finish,
        "fail": lambda pod: cluster.finish(pod, outcome=Outcome.FAILED, failure="exit 3"),
        "delete": cluster.delete,
        "add": lambda _: job.add(size=shape(cpu=1)),
    }
    for step in steps.split():
        assert seen(cluster, job).outcome is None
        actions[step](job.pods[0])
    assert seen(cluster, job).outcome is outcome
    assert seen(cluster, job).cause.endswith(cause)


def test_a_driver_speaks_for_its_workers(cluster):
    cluster.add_nodes(1, cpu=3)
    job = cluster.submit(pods(cpu=1))
    [driver] = job.pods
    workers = [job.add(size=shape(cpu=1), controller=driver.uid) for _ in range(2)]
    cluster.finish(workers[0], outcome=Outcome.FAILED)
    cluster.finish(driver)
    cluster.delete(workers[1])
    assert seen(cluster, job).outcome is Fate.SUCCEEDED


def test_a_preempted_run_says_by_whom_and_once(cluster):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 3})))
    cluster.add_nodes(3, cpu=1)
    guest = cluster.submit(pods(3, cpu=1))
    cluster.submit(gang(3, cpu=1).having(queue="owner"), "claim")
    cluster.advance(31)
    told = "Preempted by team/claim, to give queue root.owner its guarantee."
    assert (seen(cluster, guest).outcome, seen(cluster, guest).cause) == (Fate.PREEMPTED, told)
    assert story(cluster, guest) == [told]


@pytest.mark.parametrize("asked", ["", "no spaces"])
def test_a_job_that_is_deleted_before_it_starts_leaves_a_trace(cluster, asked):
    job = cluster.submit(pods(cpu=1).having(queue=asked))
    assert bool(seen(cluster, job).rejection) == bool(asked)
    cluster.delete(job)
    assert (seen(cluster, job).outcome, seen(cluster, job).started) == (Fate.DELETED, None)
    assert seen(cluster, job).cause.endswith("was deleted before it started.")


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("root.vison", "but is in root.team. Rule 1 (provided): queue root.vison does not exist"),
        ("vison", "Did you mean root.vision?"),
        ("root.org", "root.org is a parent queue"),
        ("Vision", None),
        ("root.org.a", None),
        ("", None),
    ],
)
def test_a_pod_that_does_not_get_the_queue_that_it_names_is_told_once(cluster, asked, said):
    queues = config(queue("vision"), queue("org", queue("a")))
    cluster.reconfigure(queues)
    job = cluster.submit(pods(2, cpu=1).having(queue=asked))
    cluster.reconfigure(queues)
    messages = [notice.message for notice in cluster.notices("SettingIgnored")]
    assert messages == story(cluster, job)
    assert [said in message for message in messages] == ([True] if said else [])


def test_a_pod_is_told_when_no_rule_reads_its_queue(cluster):
    cluster.reconfigure(Config())
    cluster.submit(pods(cpu=1).having(queue="root.ml"))
    [notice] = cluster.notices("SettingIgnored")
    assert notice.message.endswith("but is in root.team. The first placement rule sends it there.")


DEADLINE = "Job train failed: DeadlineExceeded."


@pytest.mark.parametrize("removed_first", [0, 1, 3])
@pytest.mark.parametrize("work", [gang(3, cpu=1), pods(3, cpu=1)])
def test_an_owner_that_ends_and_removes_its_pods_gives_the_outcome(cluster, work, removed_first):
    cluster.add_nodes(1, cpu=3)
    job = cluster.submit(work)
    for pod in job.pods[:removed_first]:
        cluster.terminate(pod)
    cluster.tell(OwnerEnded("team", job.name, Fate.FAILED, DEADLINE))
    for pod in job.pods:
        cluster.terminate(pod)
    assert (seen(cluster, job).outcome, seen(cluster, job).cause) == (Fate.FAILED, DEADLINE)
    assert not any("Lost" in line for line in story(cluster, job))


def test_the_owners_end_is_heeded_when_it_comes_together_with_the_last_pods(cluster):
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(pods(cpu=1))
    cluster.manual = True
    cluster.delete(job)
    cluster.tell(OwnerEnded("team", job.name, Fate.FAILED, DEADLINE))
    cluster.settle()
    assert seen(cluster, job).outcome is Fate.FAILED


def test_a_pod_says_more_of_a_failure_than_its_owner(cluster):
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(pods(cpu=1))
    cluster.finish(job, outcome=Outcome.FAILED, failure="exit 3")
    cluster.tell(OwnerEnded("team", job.name, Fate.FAILED, "Job train failed: BackoffLimitExceeded."))
    assert seen(cluster, job).cause.endswith("failed: exit 3.")


@pytest.mark.parametrize(("driver_at", "pause"), [(0, 0), (0, 100), (1, 0), (2, 0)])
@pytest.mark.parametrize(
    "work", [gang_of(group("driver", 1, cpu=1), group("workers", 2, cpu=1)), pods(3, cpu=1)]
)
def test_removing_unowned_workers_around_their_drivers_success_is_no_loss(cluster, work, driver_at, pause):
    cluster.add_nodes(1, cpu=3)
    job = cluster.submit(work.having(controller=None))
    driver, *order = job.pods
    order.insert(driver_at, driver)
    for pod in order:
        (cluster.finish if pod is driver else cluster.delete)(pod)
        cluster.advance(pause)
    assert seen(cluster, job).outcome is Fate.SUCCEEDED
    assert not any("Lost" in line for line in story(cluster, job))


@pytest.mark.parametrize("work", [gang(4, cpu=1), pods(4, cpu=1)])
def test_failures_and_evictions_have_lines_at_their_own_time(cluster, work):
    cluster.add_nodes(1, cpu=4)
    job = cluster.submit(work)
    first, second, third, _ = job.pods
    cluster.now += 500
    cluster.finish(first, outcome=Outcome.FAILED, failure="exit 3")
    assert (cluster.now, f"Pod {first.name} failed: exit 3.") in seen(cluster, job).story
    cluster.finish(second, outcome=Outcome.FAILED, failure="exit 4")
    cluster.change(third, leaves_by=cluster.now + 30, failure="DeletionByTaintManager")
    cluster.delete(job)
    assert story(cluster, job)[-2:] == [
        f"2 pods failed. The last of them: Pod {second.name} failed: exit 4.",
        f"Pod {third.name} was evicted from node {third.node}: DeletionByTaintManager.",
    ]


def test_a_loss_that_the_other_members_die_of_stays_in_the_story(cluster):
    cluster.add_nodes(1, cpu=2)
    job = cluster.submit(gang(2, cpu=1))
    cluster.delete(job.pods[0])
    cluster.finish(job, outcome=Outcome.FAILED)
    assert any(line.startswith("Lost member") for line in story(cluster, job))


def test_a_partly_preempted_job_is_marked_until_its_pods_are_back(cluster):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 2})))
    cluster.add_nodes(4, cpu=1)
    guest = cluster.submit(pods(4, cpu=1))
    claim = cluster.submit(pods(2, cpu=1).having(queue="owner"), "claim")
    cluster.advance(100)
    assert seen(cluster, guest).lost == ((Fate.PREEMPTED, 2),)
    assert seen(cluster, guest).cause.startswith("Preempted by team/claim")

    cluster.finish(claim.pods[0])
    for _ in range(2):
        guest.add(size=shape(cpu=1))
    assert (guest.placed, seen(cluster, guest).lost) == (3, ((Fate.PREEMPTED, 2),))
    cluster.finish(claim)
    assert (guest.placed, seen(cluster, guest).lost, seen(cluster, guest).cause) == (4, (), "")


def test_history_begins_at_the_restart_or_with_the_oldest_run_that_is_kept(cluster):
    cluster.advance(100)
    cluster.restart()
    restarted = cluster.now
    cluster.advance(50)
    assert cluster.scheduler.views.history_begins() == restarted
    for _ in range(1000):
        cluster.delete(cluster.submit(pods(cpu=1)))
    assert cluster.scheduler.views.history_begins() == restarted + 50
