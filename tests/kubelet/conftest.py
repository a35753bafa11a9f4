"""One control plane. Each test has two kubelets of its own, and fails if they refuse a pod."""

from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest

from dibs.sandbox.cluster import open_sandbox
from tests.integration.cluster import Cluster
from tests.isolation import require_isolation
from tests.kubelet.running import Kubelets

_numbers = count(1)


@pytest.fixture(scope="session")
def sandbox():
    require_isolation("kubelet")
    with open_sandbox(kubelet=False) as sandbox:
        yield replace(sandbox, kubelet=Kubelets())


@pytest.fixture
def cluster(sandbox):
    with closing(Cluster(sandbox, f"kubelet-{next(_numbers)}")) as cluster:
        try:
            sandbox.kubelet.start(cluster, 2)
            yield cluster
        finally:
            # pytest shows this only for a test that failed.
            print(sandbox.kubelet.log[-6000:])
            sandbox.kubelet.stop(cluster)
