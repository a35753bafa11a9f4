"""What dibs lists and watches."""

from dataclasses import dataclass
from enum import Enum

from dibs_shim.objects.models import cluster, devices, pods, storage
from dibs_shim.objects.models.base import ApiObject


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    api: str
    model: type[ApiObject]
    advisory: bool = False
    """Whether decisions go on while it cannot be listed. That is safe only if its objects hold no room."""

    @property
    def path(self) -> str:
        return f"{self.api}/{self.name}"

    @property
    def title(self) -> str:
        """As kubectl names it: `jobs.batch`."""
        return f"{self.name}.{self.api.split('/')[2]}" if self.api != _CORE else self.name


class Presence(Enum):
    """Of an optional kind."""

    UNKNOWN = "has yet to be read"
    SERVED = "is served"
    ABSENT = "is not installed"
    FORBIDDEN = "may not be read by dibs"

    @property
    def lacking(self) -> bool:
        return self in (Presence.ABSENT, Presence.FORBIDDEN)


class Catalog:
    """Which optional kinds the cluster has. A kind is followed from when it is first wanted."""

    def __init__(self) -> None:
        self.wanted: set[Kind] = set()
        """To be looked for. The feed takes them."""
        self._presence: dict[Kind, Presence] = {}

    def __getitem__(self, kind: Kind) -> Presence:
        return self._presence.get(kind, Presence.UNKNOWN)

    def __setitem__(self, kind: Kind, presence: Presence) -> None:
        self._presence[kind] = presence

    def want(self, *kinds: Kind) -> None:
        self.wanted.update(kind for kind in kinds if self[kind] is not Presence.SERVED)


_CORE = "/api/v1"
_STORAGE = "/apis/storage.k8s.io/v1"
_RESOURCE = "/apis/resource.k8s.io/v1"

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
DEVICE_CLASSES = Kind("deviceclasses", _RESOURCE, devices.DeviceClassObject)
SLICES = Kind("resourceslices", _RESOURCE, devices.SliceObject)
TAINT_RULES = Kind("devicetaintrules", _RESOURCE, devices.TaintRuleObject)
DEVICE_CLAIMS = Kind("resourceclaims", _RESOURCE, devices.DeviceClaimObject)
CLAIM_TEMPLATES = Kind("resourceclaimtemplates", _RESOURCE, devices.ClaimTemplateObject)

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

DEVICE_KINDS = (DEVICE_CLASSES, SLICES, DEVICE_CLAIMS, CLAIM_TEMPLATES)
"""A cluster may lack these, or keep them from dibs: see `Catalog`."""
