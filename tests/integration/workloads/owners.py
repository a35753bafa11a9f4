"""Builders of what users submit. Keywords that are not named go to `manifests.template`."""

from tests.integration import manifests
from tests.integration.workloads import kinds
from tests.integration.workloads.cluster import PLACE


def template(**fields):
    return manifests.template(**{"memory": PLACE} | fields)


def service_template(**fields):
    return template(restartPolicy="Always", **fields)


def replicated_job(name, pods, *, jobs=1, after=None, **fields):
    """`after` maps roles to `Ready` or `Complete`."""
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": template(**fields)}
    role = {"name": name, "replicas": jobs, "template": {"spec": spec}}
    if after:
        role["dependsOn"] = [{"name": other, "status": status} for other, status in after.items()]
    return role


def jobset(name, *roles, annotations=None, **spec):
    return kinds.JOBSET(name, {"replicatedJobs": list(roles), **spec}, annotations=annotations or {})


def leader_worker_set(name, replicas, size, *, startup="LeaderCreated", leader=None, **fields):
    """`leader` has the keywords in which the leader's template differs."""
    templates = {"size": size, "workerTemplate": service_template(**fields)}
    if leader:
        templates["leaderTemplate"] = service_template(**fields | leader)
    spec = {"replicas": replicas, "startupPolicy": startup, "leaderWorkerTemplate": templates}
    return kinds.LEADER_WORKER_SET(name, spec)


def _replica_specs(counts, fields):
    return {role: {"replicas": count, "template": template(**fields)} for role, count in counts.items()}


def pytorch_job(name, workers, **fields):
    roles = _replica_specs({"Master": 1, "Worker": workers}, fields)
    return kinds.PYTORCH_JOB(name, {"pytorchReplicaSpecs": roles})


def tf_job(name, servers, workers, **fields):
    return kinds.TF_JOB(name, {"tfReplicaSpecs": _replica_specs({"PS": servers, "Worker": workers}, fields)})


def mpi_job(name, workers, **fields):
    roles = _replica_specs({"Launcher": 1, "Worker": workers}, fields)
    return kinds.MPI_JOB(name, {"mpiReplicaSpecs": roles, "launcherCreationPolicy": "WaitForWorkersReady"})


def ray_cluster(name, workers, *, least=None, hosts=1, autoscaling=False, owner_labels=None, **fields):
    # More than the init container that KubeRay gives workers, and leaves out of the gangs that it declares.
    fields = {"cpu": 1} | fields
    workers = {
        "groupName": "workers",
        "replicas": workers,
        "minReplicas": workers if least is None else least,
        "maxReplicas": 100,
        "numOfHosts": hosts,
        "rayStartParams": {},
        "template": service_template(**fields),
    }
    spec = {
        "enableInTreeAutoscaling": autoscaling,
        "headGroupSpec": {"rayStartParams": {}, "template": service_template(**fields)},
        "workerGroupSpecs": [workers],
    }
    return kinds.RAY_CLUSTER(name, spec, labels=owner_labels or {})


def replicated(kind, name, replicas, *, labels=None, spec=None, **fields):
    """A Deployment or a StatefulSet."""
    labels = labels or {"app": name}
    pods = {"selector": {"matchLabels": labels}, "template": service_template(labels=labels, **fields)}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"replicas": replicas, **pods, **(spec or {})},
    }
