"""Gangs whose every pod fills one of the default nodes."""

from tests.integration import manifests
from tests.integration.history import node_of
from tests.integration.manifests import group, pod

WHOLE_NODE = {"memory": "1Gi"}


def gang(app, count, **fields):
    return manifests.gang(app, count, **WHOLE_NODE, **fields)


def driver(app, workers, **fields):
    """`app-driver`, alone: it gets a placeholder for each worker."""
    groups = [group("driver", 1, **WHOLE_NODE), group("workers", workers, **WHOLE_NODE)]
    return pod(f"{app}-driver", app=app, group="driver", groups=groups, **WHOLE_NODE, **fields)


def workers(app, count):
    return [pod(f"{app}-{index}", app=app, group="workers", **WHOLE_NODE) for index in range(count)]


def names(app, count):
    return [f"{app}-{index}" for index in range(count)]


def start_workers(cluster, app, count):
    cluster.create(*workers(app, count))
    cluster.wait_running(*names(app, count))


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def nodes(pods):
    return {node_of(pod) for pod in pods}
