"""Builders of API objects for tests. Each returns a plain dictionary for `cluster.create`.

pod("a", memory="1Gi", app="train", queue="root.ml", nodeSelector={"disk": "ssd"})
pod("driver", app="etl", group="driver", groups=[group("driver", 1), group("workers", 3, memory="1Gi")])
job("train", 3, memory="1Gi", sleep=2, min_member=3)
"""

import json

import yaml

from dibs.sandbox import nodes

YK = "yunikorn.apache.org/"


def sizes(cpu=None, memory=None, resources=None):
    given = {"cpu": cpu, "memory": memory, **(resources or {})}
    return {name: str(amount) for name, amount in given.items() if amount is not None}


def node(name, index=0, *, cpu=None, memory=None, resources=None, labels=None, **spec):
    """4 cpus and 1Gi unless told. Other keywords go into `spec`: `taints`, `unschedulable`."""
    built = nodes.node(name, index, sizes(cpu, memory, resources))
    built["metadata"]["labels"] |= labels or {}
    return built | {"spec": spec}


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def container(name="main", *, cpu=None, memory=None, resources=None, sleep=None, **fields):
    requests = sizes(cpu, memory, resources)
    # The API server wants a limit on what cannot be overcommitted.
    limits = {name: amount for name, amount in requests.items() if "/" in name or "hugepages" in name}
    return {
        "name": name,
        "image": "busybox",
        "command": ["sleep", str("infinity" if sleep is None else sleep)],
        "resources": {"requests": requests, "limits": limits},
        **fields,
    }


def group(name, count, *, cpu=None, memory=None, resources=None, **fields):
    """One entry of the task-groups annotation."""
    return {"name": name, "minMember": count, "minResource": sizes(cpu, memory, resources), **fields}


def template(
    *,
    cpu=None,
    memory=None,
    resources=None,
    sleep=None,
    lingers=None,
    app=None,
    queue=None,
    group=None,
    groups=None,
    min_member=None,
    policy=None,
    labels=None,
    annotations=None,
    **spec,
):
    """A pod for dibs that runs until it is told to end, or for `sleep` seconds.

    `groups` is a list of `group(...)` or the annotation's own text, `group` the pod's own, and `policy` the
    text of schedulingPolicyParameters. Once deleted, the pod takes `lingers` seconds to stop.
    Other keywords go into `spec`: `nodeName`, `schedulerName`, `initContainers`, `tolerations`...
    """
    main = container(cpu=cpu, memory=memory, resources=resources, sleep=sleep)
    if lingers:
        main["lifecycle"] = {"preStop": {"sleep": {"seconds": lingers}}}
        spec.setdefault("terminationGracePeriodSeconds", lingers)
    labels = {YK + "app-id": app, YK + "queue": queue, **(labels or {})}
    annotations = {
        YK + "task-group-name": group,
        YK + "task-groups": json.dumps(groups) if isinstance(groups, list) else groups,
        YK + "schedulingPolicyParameters": policy,
        "dibs/min-member": min_member,
        **(annotations or {}),
    }
    return {
        "metadata": {"labels": _given(labels), "annotations": _given(annotations)},
        "spec": {"schedulerName": "dibs", "restartPolicy": "Never", "containers": [main], **spec},
    }


def pod(name, *, namespace=None, **fields):
    """Takes the keywords of `template`."""
    built = template(**fields)
    built["metadata"] |= _given({"name": name, "namespace": namespace})
    return {"apiVersion": "v1", "kind": "Pod", **built}


def gang(app, count, **fields):
    """The pods `app-0`, `app-1`... of a gang of one group, `workers`, that matches their size."""
    size = {key: fields[key] for key in ("cpu", "memory", "resources") if key in fields}
    groups = [group("workers", count, **size)]
    return [pod(f"{app}-{i}", app=app, group="workers", groups=groups, **fields) for i in range(count)]


def job(name, count, *, namespace=None, **fields):
    """A Job that runs `count` pods at once. Takes the keywords of `template`."""
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": _given({"name": name, "namespace": namespace}),
        "spec": {"parallelism": count, "completions": count, "template": template(**fields)},
    }


def storage_class(name, mode="WaitForFirstConsumer", provisioner=nodes.CSI_DRIVER, **fields):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": mode,
        **fields,
    }


def claim(name, storage_class, size="1Gi", **spec):
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {"storageClassName": storage_class, **request, **spec},
    }


def mounting(*claims):
    """A pod's `volumes`."""
    return [{"name": f"volume-{n}", "persistentVolumeClaim": {"claimName": c}} for n, c in enumerate(claims)]


def local_volume(name, node, size="1Gi", **spec):
    """A volume of the class `local` that only one node reaches."""
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    disk = {
        "storageClassName": "local",
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": f"/mnt/{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": disk | spec}


def priority_class(name, value, **fields):
    metadata = {"name": name}
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": metadata,
        "value": value,
    } | fields


def queue(name, *, max=None, guaranteed=None, **fields):
    """One queue of `queue_file`. Other keywords are its keys: `queues`, `properties`..."""
    resources = {key: value for key, value in (("max", max), ("guaranteed", guaranteed)) if value}
    return {"name": name, **({"resources": resources} if resources else {}), **fields}


def queue_file(*queues, properties=None, **partition):
    """The text of a queues.yaml in which anyone may use the queue that their pod names, else root.default."""
    root = {"name": "root", "submitacl": "*", "properties": properties or {}, "queues": list(queues)}
    return yaml.safe_dump(
        {"partitions": [{"name": "default", **partition, "queues": [root]}]}, sort_keys=False
    )


def _given(mapping):
    return {key: str(value) for key, value in mapping.items() if value is not None}
