"""What dibs lists and watches."""

from dataclasses import dataclass

from dibs_shim.objects.models import cluster, pods, storage
from dibs_shim.objects.models.base import ApiObject


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    api: str
    model: type[ApiObject]

    @property
    def path(self) -> str:
        return f"{self.api}/{self.name}"


_CORE = "/api/v1"
_STORAGE = "/apis/storage.k8s.io/v1"

PODS = Kind("pods", _CORE, pods.PodObject)
NODES = Kind("nodes", _CORE, cluster.NodeObject)
NAMESPACES = Kind("namespaces", _CORE, cluster.NamespaceObject)
QUOTAS = Kind("resourcequotas", _CORE, cluster.QuotaObject)
PRIORITY_CLASSES = Kind("priorityclasses", "/apis/scheduling.k8s.io/v1", cluster.PriorityClassObject)
BUDGETS = Kind("poddisruptionbudgets", "/apis/policy/v1", cluster.BudgetObject)
VOLUMES = Kind("persistentvolumes", _CORE, storage.VolumeObject)
CLAIMS = Kind("persistentvolumeclaims", _CORE, storage.ClaimObject)
STORAGE_CLASSES = Kind("storageclasses", _STORAGE, storage.StorageClassObject)
CSI_NODES = Kind("csinodes", _STORAGE, storage.CsiNodeObject)
CSI_DRIVERS = Kind("csidrivers", _STORAGE, storage.CsiDriverObject)
CAPACITIES = Kind("csistoragecapacities", _STORAGE, storage.CapacityObject)
ATTACHMENTS = Kind("volumeattachments", _STORAGE, storage.AttachmentObject)

KINDS = (
    NAMESPACES,
    NODES,
    QUOTAS,
    PRIORITY_CLASSES,
    BUDGETS,
    VOLUMES,
    CLAIMS,
    STORAGE_CLASSES,
    CSI_NODES,
    CSI_DRIVERS,
    CAPACITIES,
    ATTACHMENTS,
    PODS,
)
