"""CRDs that accept anything, and one dibs for all tests. Each test has a namespace and nodes of its own."""

from contextlib import closing
from itertools import count

import pytest

from tests.integration.workloads import kinds
from tests.integration.workloads.cluster import WorkloadCluster

_numbers = count(1)


@pytest.fixture(scope="package")
def spare(sandbox):
    kinds.install(sandbox, map(kinds.crd, kinds.KINDS))
    yield (spare := [])
    for dibs in spare:
        dibs.kill()
    kinds.uninstall(sandbox, kinds.KINDS)


@pytest.fixture
def cluster(sandbox, spare):
    with closing(WorkloadCluster(sandbox, f"workloads-{next(_numbers)}", spare)) as cluster:
        yield cluster
