"""What each operator makes of its object, step by step, so that a test decides when.

Each function takes the owner as the server stored it. tests/operators runs the real operators.
"""

from copy import deepcopy
from hashlib import sha1

from tests.integration.history import name_of
from tests.integration.manifests import container
from tests.integration.workloads.owners import template

_JOBSET = "jobset.sigs.k8s.io/"
_LWS = "leaderworkerset.sigs.k8s.io/"
_KUBEFLOW = "training.kubeflow.org/"
_ARGO = "workflows.argoproj.io/"
FLINK = {"type": "flink-native-kubernetes"}


def _prefixed(prefix, values):
    return {prefix + key: str(value) for key, value in values.items()}


def _marked(item, labels, annotations=None):
    item = deepcopy(item)
    metadata = item.setdefault("metadata", {})
    metadata["labels"] = metadata.get("labels", {}) | labels
    metadata["annotations"] = metadata.get("annotations", {}) | (annotations or {})
    return item


def _child(owner, api_version, kind, name, body):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": name_of(owner), "uid": owner["metadata"]["uid"], "controller": True}
    metadata = body.get("metadata", {}) | {"name": name, "ownerReferences": [reference]}
    return body | {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _pod(owner, name, pod_template, labels, annotations=None):
    return _child(owner, "v1", "Pod", name, _marked(pod_template, labels, annotations))


def jobs_of(jobset, *roles, attempt=0):
    """The Jobs of these roles, or of all."""
    jobs = []
    for role in jobset["spec"]["replicatedJobs"]:
        for index in range(role["replicas"] if role["name"] in roles or not roles else 0):
            marks = {
                "jobset-name": name_of(jobset),
                "jobset-uid": jobset["metadata"]["uid"],
                "replicatedjob-name": role["name"],
                "replicatedjob-replicas": role["replicas"],
                "job-index": index,
                "restart-attempt": attempt,
            }
            marks = _prefixed(_JOBSET, marks)
            job = _marked(role["template"], marks, marks)
            job["spec"] |= {
                "completionMode": "Indexed",
                "template": _marked(job["spec"]["template"], marks, marks),
            }
            jobs.append(_child(jobset, "batch/v1", "Job", f"{name_of(jobset)}-{role['name']}-{index}", job))
    return jobs


def start_leaders(cluster, lws):
    """Returns the leaders' pods."""
    name, templates = name_of(lws), lws["spec"]["leaderWorkerTemplate"]
    labels = {"name": name, "worker-index": 0}
    pods = {f"{name}-{group}": _group_labels(name, group) for group in range(lws["spec"]["replicas"])}
    leader = templates.get("leaderTemplate", templates["workerTemplate"])
    return _start_stateful_set(cluster, lws, leader, labels, {"size": templates["size"]}, pods, first=0)


def start_workers(cluster, lws, leader):
    name, templates = name_of(leader), lws["spec"]["leaderWorkerTemplate"]
    labels = {"name": name_of(lws), **_group_labels(name_of(lws), name.rpartition("-")[2])}
    annotations = {"size": templates["size"], "leader-name": name}
    pods = {f"{name}-{index}": {"worker-index": index} for index in range(1, templates["size"])}
    _start_stateful_set(cluster, leader, templates["workerTemplate"], labels, annotations, pods, first=1)


def _group_labels(name, group):
    return {"group-index": group, "group-key": sha1(f"{name}-{group}".encode()).hexdigest()}


def _start_stateful_set(cluster, owner, pod_template, labels, annotations, pods, first):
    """The operator's webhook labels each pod as it is made. Here a gate hides it until it has its labels."""
    labels = _prefixed(_LWS, labels)
    revision = {_LWS + "template-revision-hash": "5b7c9"}
    pod_template = _marked(pod_template, labels | revision, _prefixed(_LWS, annotations))
    pod_template["spec"]["schedulingGates"] = [{"name": "example.com/unlabelled"}]
    spec = {
        "replicas": len(pods),
        "ordinals": {"start": first},
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": pod_template,
    }
    body = {"metadata": {"labels": labels}, "spec": spec}
    cluster.create(_child(owner, "apps/v1", "StatefulSet", name_of(owner), body))
    cluster.wait_for(lambda: all(cluster.get("Pod", name) for name in pods))
    lifted = {"spec": {"schedulingGates": None}}
    return [
        cluster.patch("Pod", name, lifted | {"metadata": {"labels": _prefixed(_LWS, own)}})
        for name, own in pods.items()
    ]


def training_pods(job, *roles):
    """The pods of one of the training operator's jobs: of these roles, or of all."""
    (specs,) = (specs for key, specs in job["spec"].items() if key.endswith("ReplicaSpecs"))
    pods = []
    for role in roles or specs:
        for index in range(specs[role]["replicas"]):
            labels = {
                "job-name": name_of(job),
                "operator-name": f"{job['kind'].lower()}-controller",
                "replica-type": role.lower(),
                "replica-index": index,
            }
            if role == "Master":
                labels["job-role"] = "master"
            name = f"{name_of(job)}-{role.lower()}-{index}"
            pods.append(pod := _pod(job, name, specs[role]["template"], _prefixed(_KUBEFLOW, labels)))
            if role == "Worker" and "Master" in specs:
                pod["spec"]["initContainers"] = [container("init-pytorch", cpu="50m", memory="10Mi", sleep=0)]
    return pods


def _mpi_labels(job, role):
    return _prefixed(_KUBEFLOW, {"job-name": name_of(job), "operator-name": "mpi-operator", "job-role": role})


def mpi_workers(job):
    spec = job["spec"]["mpiReplicaSpecs"]["Worker"]
    return [
        _pod(
            job,
            f"{name_of(job)}-worker-{index}",
            spec["template"],
            _mpi_labels(job, "worker") | {_KUBEFLOW + "replica-index": str(index)},
        )
        for index in range(spec["replicas"])
    ]


def mpi_launcher(job):
    pod_template = _marked(
        job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"], _mpi_labels(job, "launcher")
    )
    return _child(job, "batch/v1", "Job", f"{name_of(job)}-launcher", {"spec": {"template": pod_template}})


def ray_pods(ray):
    """The head, then the workers."""

    def pod(name, spec, node_type, group):
        labels = {"cluster": name_of(ray), "node-type": node_type, "group": group}
        return _pod(ray, f"{name_of(ray)}-{name}", spec["template"], _prefixed("ray.io/", labels))

    return [pod("head", ray["spec"]["headGroupSpec"], "head", "headgroup")] + [
        pod(f"{group['groupName']}-{index}", group, "worker", group["groupName"])
        for group in ray["spec"]["workerGroupSpecs"]
        for index in range(group["replicas"] * group["numOfHosts"])
    ]


def argo_pod(workflow, name, node, **fields):
    """`node` is Argo's node name after the workflow's: `[0].train(1:b)`, or `.train` in a DAG."""
    labels = _prefixed(_ARGO, {"workflow": name_of(workflow), "completed": "false"})
    annotations = _prefixed(_ARGO, {"node-name": name_of(workflow) + node, "node-id": name})
    return _pod(workflow, name, template(**fields), labels, annotations)


def task_manager(job_manager, index, **fields):
    """Flink's job manager makes these, and gives them its own Deployment as their controller."""
    name = name_of(job_manager)
    labels = FLINK | {"app": name, "component": "taskmanager"}
    return _pod(job_manager, f"{name}-taskmanager-1-{index}", template(**fields), labels)


def volcano_pods(job, task):
    annotations = {"scheduling.k8s.io/group-name": name_of(job), "volcano.sh/task-spec": task["name"]}
    names = (f"{name_of(job)}-{task['name']}-{index}" for index in range(task["replicas"]))
    return [_pod(job, name, task["template"], {}, annotations) for name in names]


def ray_cluster_of(ray_job):
    body = {"spec": ray_job["spec"]["rayClusterSpec"]}
    return _child(ray_job, "ray.io/v1", "RayCluster", f"{name_of(ray_job)}-x7k2p", body)


def ray_submitter(ray_job):
    body = {"spec": {"template": ray_job["spec"]["submitterPodTemplate"]}}
    return _child(ray_job, "batch/v1", "Job", name_of(ray_job), body)
