"""The seeded simulation with past use, shortest order, deadlines and Jobs, and a second set of accounts."""

from collections import Counter
from dataclasses import replace

import pytest

from dibs_core.decisions import MARKERS
from dibs_core.history.usage import Part, Usage
from dibs_core.ledger.billing import Billing
from tests.core.cluster import Cluster
from tests.core.machines.base import Machine


class Metered(Cluster):
    """Sums what bound pods request as time passes, and stores the history for the next leader."""

    def __init__(self, *args, **settings):
        self.truth, self.stored, self._now = Counter(), Counter(), None
        super().__init__(*args, **settings)

    @property
    def now(self):
        return self._now

    @now.setter
    def now(self, time):
        for pod in self.pods.values() if self._now else ():
            if pod.node and pod.application and not pod.outcome and pod.group != MARKERS:
                self.truth[pod.admitted_to, pod.user.name] += pod.shape.size["cpu"] * (time - self._now)
        self._now = time

    def save(self):
        if (usage := self.scheduler.history.usage).complete:
            for _, payer, size, part, seconds in usage.take(self.now):
                self.stored[payer.queue, payer.user] += size["cpu"] * seconds * (part is not Part.PREEMPTED)

    def restart(self, shuffle):
        old = self.scheduler.history
        super().restart(shuffle)
        new = self.scheduler.history
        new.usage.since, new.usage.through = old.usage.since, old.usage.through
        new.runs.restore((kind, guess.runs) for kind, guess in old.runs.save())
        new.averages.restore(old.averages.save(self.now), self.now)


class Timed(Machine):
    def __init__(self, seed, explain=True):
        super().__init__(seed, explain, Metered)

    def queues(self):
        random = self.random

        def timed(queue):
            properties = {
                "dibs.share": random.choice(["current", "history", "history"]),
                "dibs.share.halflife": random.choice(["1h", "7d"]),
                "dibs.order.patience": random.choice(["30s", "5m"]),
                "dibs.runtime.max": random.choice(["off", "off", "200s"]),
                **queue.properties,
                **random.choice([{}, {"dibs.order": "shortest"}]),
            }
            return replace(queue, properties=properties, children=tuple(map(timed, queue.children)))

        config = super().queues()
        return replace(config, root=timed(config.root))

    def actions(self):
        more = {self.fail_over: 0.5} if self.mode == "punctual" else {self.next_pod: 4}
        return super().actions() | {self.save: 1} | more

    def submit(self):
        super().submit()
        job, random = self.jobs[-1], self.random
        fields = {"independent": random.random() < 0.6, "series": random.choice(["", "job/a", "job/b"])}
        job.work = job.work.having(**fields)
        for pod in job.pods:
            self.cluster.write(pod.uid, **fields)

    def next_pod(self):
        running = (pod for job in self.live_jobs() if not job.work.spec for pod in job.pods if pod.node)
        for pod in self.pick(pod for pod in running if pod.independent):
            job = next(job for job in self.jobs if job.name == pod.application)
            job.add(None, pod.shape)
            self.cluster.finish(pod)

    def save(self):
        self.cluster.save()

    def fail_over(self):
        """No dibs runs for a while. What was counted since the last save is lost, and made up."""
        cluster = self.cluster
        cluster.now += 5
        cluster.reap()
        self.promised.clear()
        self.restart()

    def check(self):
        super().check()
        for line in self.cluster.scheduler._ctx.backlog.by_queue.values():
            orders = [lane.order for lane in line.firsts(1000)]
            assert orders == sorted(orders), "a line is out of order"

    def finish_what_can(self):
        """A pod may start and meet its queue's deadline unseen, after which its gang starts again."""
        for _ in range(2):
            super().finish_what_can()

    def drain(self):
        cluster = self.cluster
        if self.mode == "punctual":
            cluster.save()
            assert +cluster.stored == pytest.approx(+cluster.truth), "the accounts differ from the pods"
        super().drain()
        cluster.save()
        before = cluster.stored.copy()
        cluster.advance(100)
        cluster.save()
        assert cluster.stored == before, "use is counted with no pod left"
        assert not any(
            isinstance(book, dict) and book for book in vars(cluster.scheduler._ctx.ledger.billing).values()
        )


@pytest.mark.parametrize("seed", [*range(20), 75, 172])
def test_promises_and_accounts_hold(seed):
    Timed(seed).run()


@pytest.mark.parametrize("seed", range(4))
def test_questions_change_no_decision(seed):
    assert Timed(seed).run().cluster.decided == Timed(seed, explain=False).run().cluster.decided


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (Usage, "begin", lambda usage, now: setattr(usage, "through", 0) or setattr(usage, "since", 0)),
        (Billing, "note_freed", lambda billing, allocation: None),
    ],
    ids=["counted twice", "never closed"],
)
def test_wrong_accounts_are_noticed(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match="the accounts differ"):
        [Timed(seed).run() for seed in range(0, 24, 4)]
