"""Selectors, tolerations, affinity and spread, as a pod spec or a task group spells them."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from dibs_shim.objects.models.checked import Checked
from dibs_shim.rules.taints import COMPARISONS, is_comparable

TYPED = "typed"
"""The validation context for text that a person wrote and no API server has checked."""


def _one_of(*known: str) -> AfterValidator:
    def check(value: str, info: ValidationInfo) -> str:
        # From the server, an unknown word is a newer Kubernetes' and must not make the object unreadable.
        if info.context == TYPED and value not in known:
            raise ValueError(f"{value!r} is not one of {', '.join(filter(None, known))}")
        return value

    return AfterValidator(check)


class Typeable(Checked):
    """Typed text is read as Go reads it: keys match in any case, and null means absent."""

    @model_validator(mode="before")
    @classmethod
    def _as_go_reads(cls, data: Any, info: ValidationInfo) -> Any:
        if info.context != TYPED or not isinstance(data, dict):
            return data
        keys = {field.alias.lower(): field.alias for field in cls.model_fields.values() if field.alias}
        return {keys.get(key.lower(), key): value for key, value in data.items() if value is not None}


class LabelRequirement(Typeable):
    key: str
    operator: Annotated[str, _one_of("In", "NotIn", "Exists", "DoesNotExist")]
    values: list[str] = Field(default_factory=list)


class NodeRequirement(Typeable):
    key: str
    operator: Annotated[str, _one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")]
    values: list[str] = Field(default_factory=list)


class LabelSelector(Typeable):
    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: list[LabelRequirement] = Field(default_factory=list)


class NodeSelectorTerm(Typeable):
    match_expressions: list[NodeRequirement] = Field(default_factory=list)
    match_fields: list[NodeRequirement] = Field(default_factory=list)


class NodeSelector(Typeable):
    node_selector_terms: list[NodeSelectorTerm] | None = None


class PreferredNodeTerm(Typeable):
    weight: int = Field(ge=1, le=100)
    preference: NodeSelectorTerm = Field(default_factory=NodeSelectorTerm)


class NodeAffinity(Typeable):
    required: NodeSelector | None = Field(None, alias="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: list[PreferredNodeTerm] = Field([], alias="preferredDuringSchedulingIgnoredDuringExecution")


class PodTerm(Typeable):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: list[str] = Field(default_factory=list)
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] = Field([], exclude=True)
    mismatch_label_keys: list[str] = Field([], exclude=True)


class PreferredPodTerm(Typeable):
    weight: int = Field(ge=1, le=100)
    pod_affinity_term: PodTerm


class PodAffinity(Typeable):
    required: list[PodTerm] = Field([], alias="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: list[PreferredPodTerm] = Field([], alias="preferredDuringSchedulingIgnoredDuringExecution")


class Affinity(Typeable):
    node_affinity: NodeAffinity = Field(default_factory=NodeAffinity)
    pod_affinity: PodAffinity = Field(default_factory=PodAffinity)
    pod_anti_affinity: PodAffinity = Field(default_factory=PodAffinity)


class Toleration(Typeable):
    key: str = ""
    operator: Annotated[str, _one_of("", "Equal", "Exists", *COMPARISONS)] = ""
    value: str = ""
    effect: Annotated[str, _one_of("", "NoSchedule", "PreferNoSchedule", "NoExecute")] = ""
    toleration_seconds: int | None = None

    @model_validator(mode="after")
    def _compares_integers(self, info: ValidationInfo) -> Self:
        if info.context == TYPED and self.operator in COMPARISONS and not is_comparable(self.value):
            raise ValueError(f"operator {self.operator} needs an integer, and {self.value[:40]!r} is none")
        return self


class SpreadConstraint(Typeable):
    max_skew: int = Field(ge=1)
    topology_key: str
    when_unsatisfiable: Annotated[str, _one_of("DoNotSchedule", "ScheduleAnyway")]
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: Annotated[str, _one_of("Honor", "Ignore")] = "Honor"
    node_taints_policy: Annotated[str, _one_of("Honor", "Ignore")] = "Ignore"
    match_label_keys: list[str] = Field([], exclude=True)


class Constraints(Typeable):
    """A dump leaves out `matchLabelKeys`: the server refuses a copy that would be merged twice."""

    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[Toleration] = Field(default_factory=list)
    affinity: Affinity = Field(default_factory=Affinity)
    topology_spread_constraints: list[SpreadConstraint] = Field(default_factory=list)
