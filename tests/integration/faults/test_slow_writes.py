"""Writes that hang, as behind a slow admission webhook, hold up no other work."""

import pytest

from tests.integration.faults.constants import with_constant
from tests.integration.manifests import group, pod


@pytest.fixture
def patient(cluster, start, tmp_path):
    """A dibs that never gives up on a call or on a hold, so that only being kept apart can let work pass."""
    cluster.add_nodes(4)
    cluster.add_namespace("elsewhere")
    with_constant(tmp_path, "dibs_shim.api.client", "TIMEOUT", 600)
    with_constant(tmp_path, "dibs_shim.runtime.loop", "_LONGEST_HOLD", 600)
    return start(env=with_constant(tmp_path, "dibs_shim.runtime.loop", "_MOST_CALLS", 60))


def late_workers(app, count, **fields):
    groups = [group("driver", 1, cpu="10m"), group("workers", count, cpu="10m")]
    return pod(app, app=app, group="driver", groups=groups, cpu="10m", **fields)


@pytest.mark.parametrize("slow", ["creates", "binds"])
def test_another_namespaces_gang_starts_while_writes_hang(cluster, proxy, patient, promises, slow):
    promises.passed.add("big")
    pods = f"^POST /api/v1/namespaces/{cluster.namespace}/pods"
    hang = proxy.hang(f"{pods}$" if slow == "creates" else f"{pods}/.*/binding$")
    # Creates do not count towards the calls for which decisions wait, so there are more of them than that.
    cluster.create(late_workers("big", 70 if slow == "creates" else 40))
    cluster.wait_for(lambda: proxy.holding >= 32)

    cluster.create(late_workers("small", 2, namespace="elsewhere"))

    cluster.wait_running("small")
    assert proxy.holding == 32
    hang.lift()
    cluster.wait_running("big")
