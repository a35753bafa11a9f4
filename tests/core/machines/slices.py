"""The state machine with gangs in slices, on nodes that are packed by their GPUs."""

from dataclasses import replace
from itertools import count

from dibs_core.records import Slicing
from tests.core.cluster import Cluster
from tests.core.machines.base import Machine

GPU = "x/gpu"
SLICING = Slicing("rack", 2)


class Indexing(Cluster):
    """Slices every gang, and gives each new member the first index that its group lacks."""

    def submit(self, work, name=None):
        return super().submit(replace(work, spec=work.spec and replace(work.spec, slicing=SLICING)), name)

    def put(self, pod):
        if pod.group and pod.uid not in self.pods:
            peers = [p for p in self.pods.values() if (p.controller, p.group) == (pod.controller, pod.group)]
            taken = {p.index for p in peers if p.leaves_by is None and (p.completed or not p.outcome)}
            pod = replace(pod, index=next(index for index in count() if index not in taken))
        super().put(pod)


class SlicesMachine(Machine):
    def __init__(self, seed):
        self.pairs = 0
        super().__init__(seed, cluster=Indexing)

    def size(self):
        return super().size() | {GPU: self.random.choice([0, 1, 1, 2])}

    def room(self, cpu):
        return {"cpu": cpu, GPU: cpu}

    def bind_elsewhere(self):
        """No leader would bind a member outside its slice."""

    def check(self):
        super().check()
        cluster, racks = self.cluster, {}
        for job in (job for job in self.jobs if job.work.spec):
            groups = job.work.spec.groups
            sliced = {group.name for group in groups if group.count > 1 or len(groups) == 1}
            for pod in (pod for pod in job.pods if pod.node and pod.group in sliced):
                key, rack = (
                    (job, pod.group, pod.index // SLICING.size),
                    cluster.nodes[pod.node].labels["rack"],
                )
                self.pairs += key in racks
                assert racks.setdefault(key, rack) == rack, "a slice is in two racks"

    def feasible(self, job):
        return not job.work.spec and super().feasible(job)

    def drain(self):
        # A slice's rack may have no node left that its members can use.
        for job in self.jobs:
            if job.work.spec and job.odd:
                self.cluster.delete(job)
        super().drain()
