"""One sandbox with Karpenter's CRDs. Each test has a Karpenter of its own, and starts with no nodes."""

from contextlib import closing
from itertools import count

import pytest

from dibs.sandbox.cluster import open_sandbox
from tests.integration.cluster import Cluster
from tests.integration.workloads import kinds
from tests.isolation import require_isolation
from tests.karpenter.running import KARPENTER, Karpenter

_numbers = count(1)


@pytest.fixture(scope="session")
def sandbox():
    require_isolation("karpenter")
    with open_sandbox() as sandbox:
        kinds.install(sandbox, KARPENTER.documents("kwok/*/crds/*.yaml"))
        yield sandbox


@pytest.fixture
def cluster(sandbox):
    with closing(Cluster(sandbox, f"karpenter-{next(_numbers)}")) as cluster:
        yield cluster


@pytest.fixture
def karpenter(cluster):
    with closing(Karpenter(cluster)) as karpenter:
        yield karpenter
        # pytest shows this only for a test that failed.
        print(karpenter.log)
