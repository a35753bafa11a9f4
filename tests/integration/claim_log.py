"""Every state of the resource claims during a test. The API server lets one device be in two claims."""

from collections import Counter
from contextlib import contextmanager

from dibs.sandbox import gpus
from dibs.sandbox.mirror import Mirror
from tests.integration.devices import FINALIZER, claim_template, consumers_of, devices_of


class ClaimLog:
    def __init__(self, cluster):
        self.faults = []
        self.ever_allocated = set()
        self._cluster = cluster
        self.mirror = Mirror(cluster.api, "ResourceClaim", self._check)

    def add_nodes(self, *nodes):
        """Each is a list of models."""
        for models in nodes:
            self._cluster.create(gpus.gpu_slice(self._cluster.add_node(), *models))

    def held(self):
        """By the names of their pods, the devices that the allocated claims have now."""
        claims = self._cluster.api.items("ResourceClaim")
        return {" ".join(consumers_of(claim)): devices_of(claim) for claim in claims if devices_of(claim)}

    def _check(self, changed, gone):
        for claim in filter(devices_of, changed):
            self.ever_allocated.update(consumers_of(claim))
            if FINALIZER not in claim["metadata"].get("finalizers", []):
                self.faults.append(f"{claim['metadata']['name']} is allocated without the finalizer")
        taken = Counter(
            (result["pool"], result["device"], result.get("shareID"))
            for claim in self.mirror.objects.values()
            if "adminAccess" not in str(claim["spec"]) and devices_of(claim)
            for result in claim["status"]["allocation"]["devices"]["results"]
        )
        self.faults += [f"{device} is in two claims" for device, count in taken.items() if count > 1]


@contextmanager
def with_gpus(cluster, extended=False):
    """Publishes NVIDIA's class and the template `one`, and fails if a device was ever given twice."""
    cluster.needs("1.34", "resource claims")
    cluster.wait_for(lambda: not cluster.api.items("ResourceClaim"), "an earlier test's claims to go")
    cluster.create(gpus.gpu_class(extended), claim_template("one"))
    log = ClaimLog(cluster)
    log.mirror.start()
    yield log
    log.mirror.catch_up()
    log.mirror.stop()
    assert log.faults == []
