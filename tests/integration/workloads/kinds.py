"""The custom kinds, and CRDs for them that accept any content."""

from typing import NamedTuple


class Kind(NamedTuple):
    api_version: str
    name: str

    @property
    def plural(self):
        return f"{self.name.lower()}s"

    @property
    def crd_name(self):
        return f"{self.plural}.{self.api_version.partition('/')[0]}"

    def path(self, namespace=None, name=""):
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/apis/{self.api_version}{scope}/{self.plural}/{name}".removesuffix("/")

    def __call__(self, name, spec, **metadata):
        """An object of this kind."""
        metadata = {"name": name, **metadata}
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, "spec": spec}


JOBSET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet")
LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
PYTORCH_JOB = Kind("kubeflow.org/v1", "PyTorchJob")
TF_JOB = Kind("kubeflow.org/v1", "TFJob")
JAX_JOB = Kind("kubeflow.org/v1", "JAXJob")
XGBOOST_JOB = Kind("kubeflow.org/v1", "XGBoostJob")
PADDLE_JOB = Kind("kubeflow.org/v1", "PaddleJob")
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
NATIVE_GROUP = Kind("scheduling.k8s.io/v1beta1", "PodGroup")
MPI_JOB = Kind("kubeflow.org/v2beta1", "MPIJob")
RAY_JOB = Kind("ray.io/v1", "RayJob")
RAY_CLUSTER = Kind("ray.io/v1", "RayCluster")
WORKFLOW = Kind("argoproj.io/v1alpha1", "Workflow")
PLUGINS_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup")
VOLCANO_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup")

OWNERS = (JOBSET, LEADER_WORKER_SET, PYTORCH_JOB, TF_JOB, MPI_JOB, RAY_JOB, RAY_CLUSTER, WORKFLOW)
KINDS = (*OWNERS, JAX_JOB, XGBOOST_JOB, PADDLE_JOB, VOLCANO_JOB, PLUGINS_GROUP, VOLCANO_GROUP)

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def crd(kind):
    group, version = kind.api_version.split("/")
    served = {"name": version, "served": True, "storage": True}
    if kind == VOLCANO_GROUP:
        # Volcano's has no status subresource, and fills in a queue.
        spec = _ANYTHING | {"properties": {"queue": {"type": "string", "default": "default"}}}
        served["schema"] = {"openAPIV3Schema": _ANYTHING | {"properties": {"spec": spec}}}
    else:
        served |= {"schema": {"openAPIV3Schema": _ANYTHING}, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.crd_name},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [served],
        },
    }


def install(sandbox, crds):
    def established(name):
        conditions = sandbox.api.call("GET", f"{_CRDS}/{name}")["status"].get("conditions") or []
        return any(c["type"] == "Established" and c["status"] == "True" for c in conditions)

    names = [sandbox.api.call("POST", _CRDS, manifest)["metadata"]["name"] for manifest in crds]
    sandbox.control_plane.children["kube-apiserver"].wait_until(lambda: all(map(established, names)))


def uninstall(sandbox, kinds):
    def gone():
        return not any(sandbox.api.get("CustomResourceDefinition", kind.crd_name) for kind in kinds)

    for kind in kinds:
        sandbox.api.delete("CustomResourceDefinition", kind.crd_name)
    sandbox.control_plane.children["kube-apiserver"].wait_until(gone)
