"""What the shim keeps of a pod or a task group beside the core's record, which it rides in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from dibs_core.records import GroupSpec, Pod
from dibs_core.resources import Resources
from dibs_shim.rules.device_requests import Portion


@dataclass(frozen=True, slots=True)
class GroupTemplate:
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    constraints: Mapping[str, Any]
    """Pod spec fields: `nodeSelector`, `tolerations`, `affinity`, `topologySpreadConstraints`."""


class PodTemplate(NamedTuple):
    """The pods of one controller mostly share one."""

    scheduler_name: str
    priority_class_name: str
    image_pull_secrets: tuple[str, ...]
    controller_kind: str
    controller_name: str
    allow_preemption: bool | None = None
    """The pod's own annotation, which overrides its PriorityClass's."""
    limits: Resources | None = None
    """Known only for a pod that declares a gang or names a group."""
    ties: object = None
    """A `workloads.membership.Ties`, which is opaque in this layer. None for a placeholder."""
    own_protections: tuple[str, ...] = ()
    """The autoscalers' annotations to which the pod has given a value itself."""
    portions: tuple[Portion, ...] = ()
    """Its containers' extended resources, in the order in which they start. None for a placeholder."""
    extended_claim: str = ""
    """The name of the claim that serves them, by its status."""


def pod_template(pod: Pod) -> PodTemplate:
    """Every pod with an application has one."""
    return cast(PodTemplate, pod.template)


def group_template(group: GroupSpec) -> GroupTemplate:
    return cast(GroupTemplate, group.template)
