"""The device rules together."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import islice

from dibs_core.devices import DEVICES, only_devices
from dibs_core.mentions import mention
from dibs_core.records import NodeSpec
from dibs_core.resources import Resources
from dibs_core.rules import NodeFilter
from dibs_shim.devices.amounts import Counted, amounts
from dibs_shim.devices.caps import Caps
from dibs_shim.devices.holds import Holds, Need
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.judge import Judge, Misses
from dibs_shim.devices.reservations import Reservations
from dibs_shim.devices.search import Miss
from dibs_shim.devices.sharing import Sharing
from dibs_shim.rules.device_records import DeviceId, Grant
from dibs_shim.rules.device_requests import MOST_DEVICES, ClaimSpec, DeviceUse, Option
from dibs_shim.rules.selectors import Selector
from dibs_shim.rules.traits import Charges, PodTraits

MOST_CONSUMERS = 256
STEPS_PER_TURN = 20_000
_NODES_ASKED = 100
"""On how many nodes an explanation looks for those who hold devices."""


class Devices:
    def __init__(self, nodes: Mapping[str, NodeSpec], spend: Callable[[int], None]) -> None:
        self.inventory = Inventory()
        self.reservations = Reservations()
        self.holds = Holds(self.inventory, self.reservations, nodes, spend)
        self.caps = Caps(self.inventory, nodes)
        self.sharing = Sharing()
        self.templates: dict[str, ClaimSpec] = {}
        self.pod_names: dict[str, str] = {}
        """By uid, of the pods that have claims."""
        self.nodes = nodes
        self._spend = spend
        self._misses = Misses(self.inventory, self.holds)

    def of_missing_member(
        self, uses: tuple[DeviceUse, ...], selector: Selector | None
    ) -> tuple[tuple[DeviceUse, ...], Resources, Charges]:
        """The claims of a pod like one that has these, and what they come to. Its size needs no selector."""
        claims = []
        for use in uses:
            if use.template or not use.claim:
                spec = (use.spec.whole or use.spec) if use.spec else self.templates.get(use.template)
                claims.append(Counted(DeviceUse("", use.template, spec), False))
            else:
                claim = self.reservations.claims.get(use.claim)
                named = use._replace(spec=claim.spec if claim else None)
                claims.append(Counted(named, True, self.reservations.in_force(use.claim)))
        if selector:
            until = self.inventory.steps + STEPS_PER_TURN
            claims = [self._surveyed(claim, selector, until) for claim in claims]
        return tuple(claim.marked for claim in claims), *amounts(self.inventory, claims)

    def _surveyed(self, claim: Counted, selector: Selector, until: float) -> Counted:
        """The core keeps the static rules' answers, so they cannot put off running a selector."""
        use = claim.use
        options = use.spec.options if use.spec and not claim.grant else ()
        if all(self.inventory.survey(option, until)[0] for option in options):
            return claim._replace(use=self.caps.capped(use, selector, until))
        self.caps.outdated()
        return claim._replace(use=use._replace(spec=None, unsurveyed=True))

    def static_refusal(self, specs: tuple[ClaimSpec, ...], node: NodeSpec) -> str | None:
        began, refusal = self.inventory.steps, None
        for request in (request for spec in specs for request in spec.requests):
            counts = [len(self.inventory.suiting(option, node)) for option in request]
            if all(found < (option.count or 1) for option, found in zip(request, counts, strict=True)):
                refusal = f"have {'too few' if any(counts) else 'no'} devices {_kinds(request)}"
                break
        self._spend(5 + self.inventory.steps - began)
        return refusal

    def filter(self, pod: PodTraits) -> NodeFilter:
        holds = self.holds
        grants: list[tuple[str, Grant]] = []
        needs: dict[Hashable, Need] = {}
        for at, use in enumerate(pod.devices):
            name, users = use.claim.partition("/")[2], holds.users.get(use.claim, {})
            if sum(users.values()) >= MOST_CONSUMERS:
                return _always(
                    f"cannot add a pod to claim {name}, which has the {MOST_CONSUMERS} that it can"
                )
            if grant := self.reservations.grant(use.claim):
                if any(holds.taken.get(device, 0) > (use.claim in holds.fixed) for device in grant.taken):
                    return _always(f"cannot use claim {name}, whose device another claim has too")
                grants.append((name, grant))
            elif use.spec:
                needs[use.claim or at] = Need(use.spec, users)
            elif use.unsurveyed:
                return _always("cannot give a member its devices while its selectors are still being run")
            else:
                what = f"claim {name}" if name else f"template {use.template.partition('/')[2]}"
                return _always(f"cannot give a member its devices while {what} does not exist")
        caps = [cap for use in pod.devices if not self.reservations.grant(use.claim) for cap in use.caps]
        judge = Judge(self._misses, needs)
        narrowed = any(need.spec.whole for need in needs.values())
        closed = " (a quota rules out the claim's other alternatives)" if narrowed else ""

        def node_filter(node: NodeSpec) -> str | None:
            self._spend(4)
            for name, grant in grants:
                if not grant.reaches(node):
                    return f"cannot reach the devices of claim {name}"
            # The core hears of a larger node before the pod's charge has grown.
            for option, most in caps:
                if most < min(len(self.inventory.suiting(option, node)), MOST_DEVICES):
                    return f"have more devices {option} than the pod has been counted for"
            if not (needs and (found := judge.miss(node))):
                return None
            for holder, need in needs.items():
                if need.nodes and node.name not in need.nodes and found.request in need.spec.requests:
                    return f"cannot reach the devices of claim {str(holder).partition('/')[2]}"
            return _refusal(found) + closed

        return node_filter

    def contend(self, pod: PodTraits, other: PodTraits) -> bool:
        """Whether they may want the same device, in a way that their sizes do not show."""
        if not (other.devices and (pod.picky or other.picky)):
            return False
        theirs = classes_of(other.devices)
        return any(not self.inventory.rivals(name).isdisjoint(theirs) for name in classes_of(pod.devices))

    def free(self, names: Iterable[str]) -> dict[str, int]:
        free, holds = {}, self.holds
        for name in names:
            if name.endswith(DEVICES) and not self.inventory.is_local(
                device_class := name.removesuffix(DEVICES)
            ):
                devices = self.inventory.of_class(device_class)
                self._spend(len(devices))
                free[name] = sum(each.id not in holds.taken and each.id not in holds.lent for each in devices)
        return free

    def holders(self, pods: Iterable[PodTraits]) -> list[tuple[str, Resources]]:
        uses = [use for pod in pods for use in pod.devices]
        suiting: dict[DeviceId, str] = {}
        nodes = list(filter(self.inventory.pools, self.nodes.values())) if uses else []
        for option in dict.fromkeys(option for use in uses if use.spec for option in use.spec.options):
            on_nodes = filter(None, (self.inventory.suiting(option, node) for node in nodes))
            for devices in islice(on_nodes, _NODES_ASKED):
                suiting |= {device.id: option.device_class + DEVICES for device in devices}
        held: dict[str, Counter[str]] = {}
        for device, name in suiting.items():
            keys = [key for key in self.reservations.listing.get(device, ()) if key in self.holds.fixed]
            if holder := keys[0] if keys else self.holds.lent.get(device):
                held.setdefault(self._holder(holder), Counter())[name] += 1
        return [(name, Resources(held[name])) for name in sorted(held, key=lambda name: -held[name].total())]

    def _holder(self, key: Hashable) -> str:
        if not isinstance(key, str):
            return "a gang's missing members"
        users = self.reservations.users.get(key, ())
        if len(users) == 1 and key in self.holds.users:
            return named("pod", self.pod_names[next(iter(users))])
        return named("claim", key)


def named(kind: str, key: str) -> str:
    """For a sentence, in which a tenant of another namespace reads only the kind."""
    return mention(f"{kind} {key}", kind, key.partition("/")[0])


@lru_cache(maxsize=1024)
def declared_uses(size: Resources) -> tuple[DeviceUse, ...]:
    """Claims for the devices in a `minResource`. A count alone would not stop a claim that no size shows."""
    classes = ((name.removesuffix(DEVICES), count) for name, count in only_devices(size).pairs)
    options = (Option(name, name, (), min(count, MOST_DEVICES), admin=False) for name, count in classes)
    return tuple(DeviceUse("", spec=ClaimSpec(((option,),), (), "")) for option in options)


def classes_of(uses: tuple[DeviceUse, ...]) -> set[str]:
    return {option.device_class for use in uses if use.spec for option in use.spec.options}


def _always(refusal: str) -> NodeFilter:
    return lambda node: refusal


@lru_cache(maxsize=64)
def _kinds(request: tuple[Option, ...]) -> str:
    return " or ".join(dict.fromkeys(map(str, request)))


def _refusal(miss: Miss) -> str:
    kinds = _kinds(miss.request)
    if miss.gave_up:
        return f"would take too long to search for devices {kinds}"
    if miss.attribute:
        return f"have too few free devices {kinds} with one {miss.attribute}"
    if all(option.count is None for option in miss.request):
        return f"cannot give all their devices {kinds}"
    return f"have too few free devices {kinds}"
