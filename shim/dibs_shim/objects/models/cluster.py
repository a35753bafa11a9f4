"""Nodes, quotas, priority classes and disruption budgets."""

from msgspec import field

from dibs_shim.objects.models.base import ApiObject, Model, Quantities
from dibs_shim.objects.models.constraints import LabelSelector


class NodeTaint(Model):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSettings(Model):
    unschedulable: bool = False
    taints: tuple[NodeTaint, ...] = ()


class NodeCondition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class NodeStatus(Model):
    conditions: tuple[NodeCondition, ...] = ()
    allocatable: Quantities = field(default_factory=dict)
    declared_features: tuple[str, ...] = ()


class NodeObject(ApiObject):
    spec: NodeSettings = field(default_factory=NodeSettings)
    status: NodeStatus = field(default_factory=NodeStatus)


class NamespaceObject(ApiObject):
    pass


class PriorityClassObject(ApiObject):
    pass


class ScopeRequirement(Model):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(Model):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class QuotaSpec(Model):
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = field(default_factory=ScopeSelector)


class QuotaStatus(Model):
    hard: Quantities = field(default_factory=dict)
    used: Quantities = field(default_factory=dict)


class QuotaObject(ApiObject):
    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)


class BudgetSpec(Model):
    selector: LabelSelector | None = None


class BudgetStatus(Model):
    disruptions_allowed: int = 0


class BudgetObject(ApiObject):
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)
