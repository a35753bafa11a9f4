from itertools import accumulate, islice
from pathlib import Path

import pytest

from dibs.simulate import replay as replay_module
from dibs.simulate.figures import Figures
from dibs.simulate.remarks import remarks
from dibs.simulate.replay import ONE_QUEUE, Replay
from dibs.simulate.runs import Fate
from dibs.simulate.swf import read_swf
from dibs.simulate.workload import Job, TraceError, Workload
from dibs_core.decisions import CreatePlaceholder, DeletePlaceholder, WakeAt
from dibs_core.records import NodeSpec
from dibs_core.resources import Resources
from dibs_shim.queuefile import load, parse

REPO = Path(__file__).parents[2]
KTH = REPO.parent / "shared" / "traces" / "KTH-SP2.swf"
ONE_CPU = Resources({"cpu": 1000, "pods": 1})
HOUR, DAY = 3600, 86400


def job(name, submit, duration, pods=1, **fields):
    return Job(name, submit, duration, pods, ONE_CPU, **fields)


def on_four_nodes(*jobs):
    return Workload([NodeSpec("", ONE_CPU)] * 4, sorted(jobs, key=lambda job: job.submit))


def queues(text):
    return parse(
        f"partitions: [{{queues: [{{name: root, submitacl: '*', queues: {text}}}]}}]".encode(), "q"
    ).config


def played(workload, config=ONE_QUEUE, deadlines=True):
    replay = Replay(workload, config, deadlines)
    runs = replay.play()
    assert replay.scheduler.audit() == []
    return {run.job.name: run for run in runs}


def figures(workload, runs):
    return Figures(workload, runs, Replay(workload).scheduler.views.capacity())


def test_the_sample_gives_the_figures_that_follow_from_the_rules():
    workload = read_swf(Path(__file__).with_name("sample.swf"))
    runs = list(played(workload).values())
    assert [(r.start, r.end) for r in runs] == [
        (0, 1000),
        (1000, 1500),
        (1500, 3500),
        (30, 330),
        (1600, 1604),
    ]
    assert [run.promised for run in runs] == [None, 1200, 1600, None, None]
    assert runs[3].fate is Fate.KILLED

    total = figures(workload, runs).total
    assert total.utilisation == {"cpu": pytest.approx((3000 + 2000 + 2000 + 300 + 8) / (4 * 3500))}
    assert (total.wait(0.5), total.wait(1)) == (0, 1480)
    assert total.slowdown == pytest.approx((1 + 1490 / 500 + 3480 / 2000 + 1 + 1) / 5)


def test_slowdown_counts_a_short_job_as_ten_seconds_long():
    runs = played(on_four_nodes(job("first", 0, 98, 4), job("short", 0, 2, 4)))
    assert runs["short"].slowdown == 10


def test_hidden_deadlines_still_end_jobs_but_bring_no_promise():
    workload = on_four_nodes(job("first", 0, 900, 4, deadline=600), job("second", 1, 10, 4, deadline=60))
    runs = played(workload, deadlines=False)
    assert (runs["second"].start, runs["second"].promises) == (600, 0)
    assert played(workload)["second"].promises == 1


def test_a_pod_that_has_run_for_days_does_not_idle_the_other_nodes():
    small = [job(f"small-{n}", 3 * DAY + 60 + n * HOUR, HOUR / 2, 3) for n in range(48)]
    runs = played(on_four_nodes(job("old", 0, 10 * DAY), job("whole", 3 * DAY, HOUR, 4), *small))
    assert {runs[job.name].wait for job in small} == {0}
    assert runs["whole"].start == 10 * DAY


def test_a_promise_that_a_higher_priority_breaks_is_counted():
    workload = on_four_nodes(
        job("first", 0, 100, 4, deadline=100),
        job("promised", 1, 10, 4, deadline=10),
        job("urgent", 2, 50, 4, deadline=50, priority=9),
    )
    runs = played(workload)
    assert (runs["promised"].promised, runs["promised"].start) == (100, 150)
    assert "Promised starts: 2 made, 1 broken." in remarks(figures(workload, list(runs.values())))


def test_a_preempted_job_is_submitted_again_and_its_lost_time_is_reported():
    config = queues("[{name: borrower}, {name: owner, resources: {guaranteed: {cpu: 4}}}]")
    workload = on_four_nodes(
        job("borrower", 0, DAY, 4, queue="borrower"), job("owner", 70, 50, 2, queue="owner")
    )
    runs = played(workload, config)
    assert [loss[:3] for loss in runs["borrower"].lost] == [(0, 100, "Preempted")]
    assert [(run.start, run.end) for run in runs.values()] == [(150, 150 + DAY), (100, 150)]
    said = "\n".join(remarks(figures(workload, list(runs.values()))))
    assert "Preempted: 1 job, 1 time in all, losing 100 s of run time." in said
    assert "Job borrower of root.borrower lost 100 s. Preempted by default/owner" in said


def test_placeholders_keep_the_room_of_late_workers():
    replay = Replay(on_four_nodes(job("spark", 0, 100, 4, workers_after=30), job("later", 5, 10)))
    decide, seen = replay.scheduler.decide, []

    def recording(now, budget):
        decisions = decide(now, budget)
        seen.extend((type(d), now) for d in decisions if isinstance(d, CreatePlaceholder | DeletePlaceholder))
        return decisions

    replay.scheduler.decide = recording
    assert [run.start for run in replay.play()] == [0.5, 100.5]
    assert seen == [(CreatePlaceholder, 0.5)] * 3 + [(DeletePlaceholder, 30.5)] * 3
    assert replay.scheduler.views.pod_count() == 0


def test_a_job_with_a_timeout_fails_and_blocks_no_one():
    runs = played(
        on_four_nodes(job("long", 0, DAY, 3), job("hasty", 10, 5, 4, timeout=60), job("next", 99, DAY))
    )
    assert (runs["hasty"].fate, runs["hasty"].given_up) == (Fate.TIMED_OUT, 70)
    assert runs["next"].wait == 0


def test_jobs_that_can_never_start_are_reported_with_the_reason():
    config = queues("[{name: small, resources: {max: {cpu: 1}}}, {name: open}]")
    workload = on_four_nodes(
        job("wide", 0, 5, 5, queue="open"),
        job("capped", 0, 5, 2, queue="small"),
        job("astray", 0, 5, queue="missing"),
        job("fine", 1, 5, queue="open"),
    )
    wide, capped, astray, fine = played(workload, config).values()
    assert {wide.fate, capped.fate, astray.fate} == {Fate.NEVER_STARTED}
    assert "5 x" in wide.reason
    assert "root.small" in capped.reason
    assert (astray.queue, astray.reason[:16]) == ("(no queue)", "No queue accepts")
    assert fine.wait == 0


def test_a_sweep_that_takes_many_rounds_to_preempt_is_played_to_its_end():
    config = queues("[{name: owner, resources: {guaranteed: {vcore: 100}}}, {name: guest}]")
    jobs = [
        Job("borrower", 0, DAY, 100, Resources({"cpu": 2000, "pods": 1}), gang=False, queue="guest"),
        job("sweep", HOUR, HOUR, pods=100, gang=False, queue="owner"),
    ]
    runs = played(Workload([NodeSpec("", ONE_CPU * 8)] * 25, jobs), config)
    assert 2 * HOUR + 30 <= runs["sweep"].end <= 2 * HOUR + 60


def test_a_scheduler_that_never_rests_ends_the_replay():
    replay = Replay(on_four_nodes(job("a", 7, 1)))
    replay.scheduler.decide = lambda now, budget: [WakeAt(now)]
    with pytest.raises(TraceError, match="does not come to rest at 7 s"):
        replay.play()


def test_too_many_pods_at_once_are_refused(monkeypatch):
    monkeypatch.setattr(replay_module, "MOST_LIVE_PODS", 7)
    with pytest.raises(TraceError, match="with job b, more pods wait or run at once than the limit of 7"):
        played(on_four_nodes(job("a", 0, 9, 4), job("b", 1, 9, 4)))


@pytest.mark.skipif(not KTH.exists(), reason="the KTH trace is absent")
@pytest.mark.parametrize(("by_group", "deadlines"), [(False, True), (False, False), (True, True)])
def test_a_real_trace_runs_whole_without_overcommit_or_a_broken_promise(tmp_path, by_group, deadlines):
    with KTH.open() as lines:
        (tmp_path / "t.swf").write_text("".join(islice(lines, 270)))
    workload = read_swf(tmp_path / "t.swf")
    config = load(REPO / "queues.yaml").config if by_group else ONE_QUEUE
    runs = played(workload, config, deadlines).values()
    assert all(run.wait >= 0 and run.end - run.start == pytest.approx(run.job.run_time) for run in runs)
    changes = sorted(change for r in runs for change in ((r.start, r.job.pods), (r.end, -r.job.pods)))
    assert max(accumulate(pods for _, pods in changes)) <= 100
    assert (any(run.promises for run in runs), any(run.broken for run in runs)) == (deadlines, False)


def test_guesses_are_judged_against_the_runs_that_followed():
    times = (100, 100, 100, 400, 25)
    workload = on_four_nodes(*(job(f"n{n}", 1000 * n, seconds) for n, seconds in enumerate(times)))
    assert (
        "Run-time guesses: 4 of 5 jobs had earlier runs to go by. The median error is a factor of 2.5; "
        "50% were within a factor of 2, and 25% outran the longest guess."
    ) in remarks(figures(workload, list(played(workload).values())))


def test_a_queues_longest_run_time_ends_its_jobs():
    config = queues("[{name: short, properties: {dibs.runtime.max: 1h}}]")
    workload = on_four_nodes(job("long", 0, DAY, 4, queue="short"), job("next", 1, 60, queue="short"))
    long, after = played(workload, config, deadlines=False).values()
    assert (long.fate, long.end, after.start, after.fate) == (Fate.KILLED, HOUR, HOUR, Fate.FINISHED)
    assert (after.promises, after.broken) == (1, 0)
    assert figures(workload, [long, after]).total.utilisation["cpu"] == 60 / (4 * (HOUR + 60))


def test_starts_that_were_told_are_judged_against_the_waits():
    workload = on_four_nodes(*(job(f"n{n}", n, HOUR, 4, deadline=3 * HOUR) for n in range(4)))
    assert (
        "Starts told on arrival: 3 checked, of which 0% were within a factor of 2 of the wait. "
        "The median error is a factor of 3.0. For the 2 rough ones it is 3.0."
    ) in remarks(figures(workload, list(played(workload).values())))
