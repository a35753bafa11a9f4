"""Whether anything in the cluster can refuse a bind. If nothing can, rehearsing one is a wasted call."""

from collections.abc import Callable

from msgspec import field

from dibs_shim.api.watch import Unreadable
from dibs_shim.objects.models.base import ApiObject, Model

PATHS = (
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
)


class _Rule(Model):
    api_groups: frozenset[str] = frozenset()
    operations: frozenset[str] = frozenset()
    resources: frozenset[str] = frozenset()

    def covers_binds(self) -> bool:
        return bool(
            self.api_groups & {"*", ""}
            and self.operations & {"*", "CREATE"}
            # A bare "*" covers no subresource.
            and self.resources & {"pods/binding", "pods/*", "*/binding", "*/*"}
        )


class _Webhook(Model):
    rules: tuple[_Rule, ...] = ()


class _Constraints(Model):
    resource_rules: tuple[_Rule, ...] = ()


class _PolicySpec(Model):
    match_constraints: _Constraints = field(default_factory=_Constraints)


class Gatekeeper(ApiObject):
    """An admission policy, or a configuration of webhooks."""

    spec: _PolicySpec = field(default_factory=_PolicySpec)
    webhooks: tuple[_Webhook, ...] = ()


class Gatekeepers:
    model = Gatekeeper

    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell = tell
        self._uids: set[str] = set()

    def changed(self, item: Gatekeeper) -> None:
        rules = [*item.spec.match_constraints.resource_rules]
        rules += (rule for webhook in item.webhooks for rule in webhook.rules)
        self._set(item.metadata.uid, any(rule.covers_binds() for rule in rules))

    def unreadable(self, item: Unreadable) -> None:
        self._set(item.metadata.uid, True)

    def gone(self, uid: str) -> None:
        self._set(uid, False)

    def _set(self, uid: str, covers: bool) -> None:
        (self._uids.add if covers else self._uids.discard)(uid)
        self._tell(bool(self._uids))
