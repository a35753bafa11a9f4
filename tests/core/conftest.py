import pytest

from tests.core.cluster import Cluster


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    assert cluster.overcommitted == []
    cluster.slow_volumes = False
    cluster.finalized.clear()
    for application in cluster.workloads:
        cluster.describe(application, None)
    cluster.delete(*cluster.pods.values())
    assert not cluster.pods
    assert cluster.usage() == {}
    assert not any(cluster.scheduler.views.allocated().values())
