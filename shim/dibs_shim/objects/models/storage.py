"""Volumes, claims, classes and what CSI drivers publish."""

from msgspec import field

from dibs_shim.objects.models.base import ApiObject, Model, Quantities
from dibs_shim.objects.models.constraints import LabelSelector, NodeSelector


class Named(Model):
    name: str = ""


class DiskSource(Model):
    """The fields that identify a disk, of any in-tree type."""

    read_only: bool = False
    volume_id: str = field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = ""
    image: str = ""


class DiskSources(Model):
    aws_elastic_block_store: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    portworx_volume: DiskSource | None = None
    iscsi: DiskSource | None = None
    rbd: DiskSource | None = None


class Phase(Model):
    phase: str = ""


class CsiSource(Model):
    driver: str = ""
    volume_handle: str = ""


class ClaimReference(Model):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeAffinity(Model):
    required: NodeSelector | None = None


class VolumeSpec(DiskSources):
    capacity: Quantities = field(default_factory=dict)
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity | None = None
    csi: CsiSource | None = None


class VolumeObject(ApiObject):
    spec: VolumeSpec = field(default_factory=VolumeSpec)
    status: Phase = field(default_factory=Phase)


class ClaimResources(Model):
    requests: Quantities = field(default_factory=dict)


class ClaimSpec(Model):
    resources: ClaimResources = field(default_factory=ClaimResources)
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    volume_name: str = ""
    selector: LabelSelector | None = None


class ClaimObject(ApiObject):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: Phase = field(default_factory=Phase)


class TopologyRequirement(Model):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(Model):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClassObject(ApiObject):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class AttachLimit(Model):
    count: int | None = None


class NodeDriver(Model):
    name: str = ""
    allocatable: AttachLimit = field(default_factory=AttachLimit)


class CsiNodeSpec(Model):
    drivers: tuple[NodeDriver, ...] | None = None


class CsiNodeObject(ApiObject):
    spec: CsiNodeSpec = field(default_factory=CsiNodeSpec)


class CsiDriverSpec(Model):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriverObject(ApiObject):
    spec: CsiDriverSpec = field(default_factory=CsiDriverSpec)


class CapacityObject(ApiObject):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: str | None = None
    maximum_volume_size: str | None = None


class AttachmentSource(Model):
    persistent_volume_name: str = ""


class AttachmentSpec(Model):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = field(default_factory=AttachmentSource)


class AttachmentObject(ApiObject):
    spec: AttachmentSpec = field(default_factory=AttachmentSpec)
