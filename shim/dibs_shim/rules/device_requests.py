"""What a claim asks for, and how a pod comes by it."""

from dataclasses import dataclass
from typing import NamedTuple

MOST_DEVICES = 32
"""What one claim's allocation can list."""


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Option:
    """One way to meet a request. Equal is identical."""

    name: str
    """As results spell it: `request`, or `request/alternative`."""
    device_class: str
    selectors: tuple[str, ...]
    count: int | None
    """None for all that match."""
    admin: bool

    def __str__(self) -> str:
        selectors = " && ".join(" ".join(selector.split()) for selector in self.selectors)
        shown = selectors if len(selectors) <= 200 else f"{selectors[:200]}..."
        return f"of class {self.device_class}" + (f" matching `{shown}`" if shown else "")

    def is_among(self, requests: tuple[str, ...]) -> bool:
        """A list of none means all, and a request's name covers its alternatives."""
        return not requests or self.name in requests or self.name.partition("/")[0] in requests


class Constraint(NamedTuple):
    """The devices of these requests have one value of this attribute."""

    attribute: str
    requests: tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class ClaimSpec:
    """Equal is identical, so the claims of one template share theirs."""

    requests: tuple[tuple[Option, ...], ...]
    """For each, the options in order of preference."""
    constraints: tuple[Constraint, ...]
    unsupported: str
    """A feature that it needs and dibs lacks."""
    whole: "ClaimSpec | None" = None
    """The claim as it is written, if quotas have closed some of its alternatives."""

    @property
    def has_alternatives(self) -> bool:
        return any(len(request) > 1 for request in self.requests)

    @property
    def options(self) -> list[Option]:
        return [option for request in self.requests for option in request]


class DeviceUse(NamedTuple):
    """One of a pod's `resourceClaims`."""

    claim: str
    """`namespace/name`. Empty until the claim has been made, as it is for a missing member."""
    template: str = ""
    """`namespace/name`, where each pod has a claim of its own."""
    spec: ClaimSpec | None = None
    """None until the claim or the template is known."""
    undecided: bool = False
    """Whether it has alternatives, and which it takes is up to this pod alone."""
    caps: tuple[tuple[Option, int], ...] = ()
    """For each `All`, the most that a node which the pod may use could give. It is charged for no more."""
    unsurveyed: bool = False
    """Its spec is left out until its selectors have been run on all devices, a turn at a time."""
