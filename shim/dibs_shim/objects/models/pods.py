"""Pods. They are parsed at every change, so their parts are dataclasses, which are quicker than models."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from dibs_shim.objects.models.base import ApiObject, Model, Quantities
from dibs_shim.objects.models.devices import PodClaim
from dibs_shim.objects.models.storage import DiskSources, Named


@dataclass(slots=True)
class Requirements:
    requests: Quantities | None = None
    limits: Quantities | None = None


@dataclass(slots=True)
class Port:
    host_port: int = 0
    host_ip: Annotated[str, Field(alias="hostIP")] = ""
    protocol: str = ""


@dataclass(slots=True)
class RestartRule:
    action: str = ""


@dataclass(slots=True)
class Mount:
    bind_mount_options: tuple[str, ...] = ()


@dataclass(slots=True)
class Container:
    name: str = ""
    resources: Requirements | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()


@dataclass(slots=True)
class ClaimSource:
    claim_name: str = ""


class PodVolume(DiskSources):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Model | None = None


@dataclass(slots=True)
class SchedulingGroup:
    pod_group_name: str = ""


@dataclass(slots=True)
class PodSpec:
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


@dataclass(slots=True)
class Condition:
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


@dataclass(slots=True)
class Terminated:
    finished_at: datetime | None = None
    exit_code: int = 0
    reason: str = ""


@dataclass(slots=True)
class ContainerState:
    terminated: Terminated | None = None


@dataclass(slots=True)
class ContainerStatus:
    name: str = ""
    state: ContainerState | None = None
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


@dataclass(slots=True)
class PodStatus:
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
    spec: PodSpec = Field(default_factory=PodSpec)
    status: PodStatus = Field(default_factory=PodStatus)
