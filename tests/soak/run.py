"""Churn and faults on the sandbox, with the promises checked throughout."""

import time
from collections import Counter
from random import Random

from tests.integration.books import wait_for_empty_books
from tests.integration.faults.promises import Promises, gangs
from tests.integration.faults.proxy import LEASE
from tests.soak import faults
from tests.soak.churn import Churn, queues
from tests.soak.memory import Memory

NODES = 8
GRACE = 10
"""Seconds without a fault for which a gang may look wrong: its binds and deletions are separate calls."""
HANDOVER = 0.35
"""The share of the run after which the survivor leads."""


class Soak:
    def __init__(self, cluster, proxies, seed):
        """The second proxy serves only the survivor, the replica that lives through the whole run."""
        self.cluster, self.proxies = cluster, proxies
        self.random = Random(f"faults {seed}")
        self.churn = Churn(cluster, Random(f"churn {seed}"))
        self.queues = queues(self.random)
        self.survived = Counter()
        self.may_lose_lease = None
        self.nodes = []
        self._calm = 0
        self._wrong_since = {}
        self._began = time.monotonic()
        for _ in range(NODES):
            self.add_node()
        self._kubeconfigs = [cluster.release.write_kubeconfig(proxy.url) for proxy in proxies]
        self._barred = proxies[1].answer(LEASE, 503)
        self.survivor = cluster.start_dibs(self.queues, kubeconfig=self._kubeconfigs[1])
        self.memory = Memory(self.survivor.child.process.pid)
        for _ in range(2):
            cluster.start_dibs(self.queues, kubeconfig=self._kubeconfigs[0])
        cluster.wait_for(self.leader)

    def run(self, seconds):
        self._began = time.monotonic()
        self.run_for(3)
        self._inflict(faults.ENDING_THE_LEADER, seconds * HANDOVER, between=faults.OTHERS)
        self._hand_over()
        self._inflict(faults.OTHERS, seconds)
        self.churn.open = False
        self.until(
            lambda: not self.churn.work and not self.cluster.items("Pod"), "all work to end", 120, calm=True
        )
        wait_for_empty_books(self.cluster, self.survivor)
        self._check_health()
        promises = Promises(self.cluster)
        # With several queues and backfill, gangs rightly pass each other.
        promises.passed.update(self.churn.submitted)
        promises.check()

    def add_node(self):
        self.nodes.append(self.cluster.add_node())

    def replicas(self):
        return [dibs for dibs in self.cluster.schedulers if not dibs.ended_by_test]

    def leader(self):
        return next((d for d in self.replicas() if d.ready() and d.metric("dibs_leader")), None)

    def replace_replicas(self):
        while len(self.replicas()) < 3:
            self.cluster.start_dibs(self.queues, kubeconfig=self._kubeconfigs[0], wait=False)
        self.until(lambda: all(d.ready() for d in self.replicas()) and self.leader(), "a leader")

    def run_for(self, seconds, calm=False):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end, "time to pass", calm=calm)

    def until(self, condition, what, timeout=60, calm=False):
        """Keeps the churn and the checks going."""
        deadline = time.monotonic() + timeout
        while not condition():
            began = time.monotonic()
            assert began < deadline, f"Waited {timeout} s for {what}"
            self._check_processes()
            self.churn.step(pods := self.cluster.history.mirror.snapshot())
            self._check_gangs(pods)
            self.memory.sample()
            time.sleep(0.2)
            self._calm += calm * (time.monotonic() - began)

    def _inflict(self, deck, end, between=None):
        """Deals the whole deck at least once, however short the run."""
        dealt = False
        while True:
            for name in self.random.sample(list(deck), len(deck)):
                if dealt and time.monotonic() - self._began >= end:
                    return
                self._survive(name, deck[name])
                if between:
                    self._survive(*self.random.choice(list(between.items())))
            dealt = True

    def _survive(self, name, fault):
        print(f"{time.monotonic() - self._began:4.0f} s  {name}", flush=True)
        hit = fault(self)
        self.run_for(self.random.uniform(1, 4), calm=True)
        self._check_health()
        self.survived[name] += hit

    def _hand_over(self):
        leader = self.leader()
        for dibs in self.replicas():
            if dibs not in (leader, self.survivor):
                assert dibs.stop() == 0
        self._barred.lift()
        assert leader.stop() == 0
        self.until(self.leader, "the survivor to lead")
        self.cluster.start_dibs(self.queues, kubeconfig=self._kubeconfigs[0])

    def _check_processes(self):
        assert not (refused := self.cluster.sandbox.kubelet.refused), f"The kubelet refused {refused}"
        for dibs in self.replicas():
            if dibs is self.may_lose_lease and dibs.child.process.poll() == 1:
                assert "the lease was not renewed" in dibs.log, dibs.log
                dibs.wait()
                self.survived["lease lost in an outage"] += 1
            else:
                dibs.child.check()

    def _check_gangs(self, pods):
        wrong = {
            f"{app} is {fault}"
            for app, gang in gangs(pods).items()
            for fault in gang.faults()
            if not (fault == "partial" and app in self.churn.short)
        }
        self._wrong_since = {fault: self._wrong_since.get(fault, self._calm) for fault in wrong}
        lasting = [fault for fault, since in self._wrong_since.items() if self._calm - since > GRACE]
        assert not lasting, lasting

    def _check_health(self):
        self.until(self.leader, "a leader")
        checks = self.leader().get("/ws/v1/scheduler/healthcheck").json()["HealthChecks"]
        (books,) = (check for check in checks if check["Name"] == "books")
        assert books["Succeeded"], books
        for dibs in self.cluster.schedulers:
            assert "Traceback" not in dibs.log, dibs.log[dibs.log.find("Traceback") :][:4000]
