"""Pods."""

from datetime import datetime
from typing import Any

from msgspec import field

from dibs_shim.objects.models.base import ApiObject, Model, Quantities
from dibs_shim.objects.models.devices import PodClaim
from dibs_shim.objects.models.storage import DiskSources, Named


class Requirements(Model):
    requests: Quantities | None = None
    limits: Quantities | None = None


class Port(Model):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class RestartRule(Model):
    action: str = ""


class Mount(Model):
    bind_mount_options: tuple[str, ...] = ()


class Container(Model):
    name: str = ""
    resources: Requirements | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()


class ClaimSource(Model):
    claim_name: str = ""


class PodVolume(DiskSources):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Model | None = None


class SchedulingGroup(Model):
    pod_group_name: str = ""


class PodSpec(Model):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    service_account_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    host_network: bool = False
    host_users: bool = True
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    workload_ref: Named | None = None
    scheduling_group: SchedulingGroup | None = None
    image_pull_secrets: tuple[Named, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Quantities | None = None
    volumes: tuple[PodVolume, ...] = ()
    # A workload's pods all have the same constraints, so these stay raw and are parsed once for all.
    node_selector: Any = None
    tolerations: Any = None
    affinity: dict[str, Any] | None = None
    topology_spread_constraints: Any = None


class Condition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Terminated(Model):
    finished_at: datetime | None = None
    exit_code: int = 0
    reason: str = ""


class ContainerState(Model):
    terminated: Terminated | None = None


class ContainerStatus(Model):
    name: str = ""
    state: ContainerState | None = None
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Model):
    phase: str = ""
    reason: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim | None = None
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


class PodObject(ApiObject):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)
