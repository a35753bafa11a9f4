"""The device rules together."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import lru_cache, partial
from itertools import islice
from math import ceil

from dibs_core.config import Config
from dibs_core.devices import DEVICES, only_devices
from dibs_core.mentions import mention
from dibs_core.records import NodeSpec
from dibs_core.resources import Resources, is_extended
from dibs_core.rules import NodeFilter
from dibs_shim.devices.amounts import Counted, amounts
from dibs_shim.devices.caps import Caps
from dibs_shim.devices.extended import lay_out
from dibs_shim.devices.holds import Holds, Need
from dibs_shim.devices.inventory import IMPLICIT, Inventory, untolerated
from dibs_shim.devices.judge import Judge, Misses
from dibs_shim.devices.openings import Openings
from dibs_shim.devices.pools import whole_devices
from dibs_shim.devices.reservations import Reservations
from dibs_shim.devices.search import Miss
from dibs_shim.devices.sharing import Sharing
from dibs_shim.rules.device_records import DeviceId, Grant
from dibs_shim.rules.device_requests import (
    MOST_DEVICES,
    WHOLE,
    Cap,
    ClaimSpec,
    DeviceUse,
    Option,
    Portion,
    Share,
)
from dibs_shim.rules.selectors import Selector
from dibs_shim.rules.taints import taints_of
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
        self.openings = Openings(self.inventory, self.holds)
        self.renamed: Callable[[], None] = lambda: None
        """Called when devices are to be offered or charged under other names."""
        self.templates: dict[str, ClaimSpec] = {}
        self.pod_names: dict[str, str] = {}
        """By uid, of the pods that have claims."""
        self.nodes = nodes
        self._spend = spend
        self._misses = Misses(self.inventory, self.holds)

    def configure(self, config: Config) -> None:
        self.caps.configure(config)
        classes = {name.removesuffix(DEVICES) for name in config.equivalents.table if name.endswith(DEVICES)}
        if classes != set(self.inventory.overridden):
            self.inventory.overridden = classes
            self.renamed()

    def serving(self, portions: tuple[Portion, ...]) -> ClaimSpec | None:
        """The claim for those of the requests that some device could serve."""
        inventory, classes = self.inventory, []
        for name in sorted({portion.resource for portion in portions}) if inventory.classes else ():
            of_class = name.removeprefix(IMPLICIT)
            if (
                name.startswith(IMPLICIT)
                and of_class in inventory.classes
                and name not in inventory.resources
            ):
                inventory.resources[name] = of_class
                self.renamed()
            if name in inventory.resources and inventory.has_devices(inventory.resources[name]):
                classes.append((name, inventory.resources[name]))
        return lay_out(portions, tuple(classes)).spec if classes else None

    def serving_size(self, size: Resources) -> tuple[DeviceUse, ...]:
        """The same for a missing member."""
        spec = self.serving(tuple(Portion("", True, *pair) for pair in size.pairs if is_extended(pair[0])))
        return (DeviceUse("", spec=spec, extended=True),) if spec else ()

    def unclaimed(self, size: Resources, pod: PodTraits) -> NodeFilter | None:
        """The core hears that a node serves a resource by claim before it hears of each pod's claim."""
        names = {name for name in self.inventory.resources if name in size}
        for use in pod.devices if names else ():
            names.difference_update(use.spec.resources if use.spec else ())
        if not names:
            return None
        return lambda node: (
            None if names.isdisjoint(taints_of(node).by_claim) else "have only just got their devices"
        )

    def open_to(self, pod: PodTraits) -> Collection[str]:
        if not (self.holds.shares or self.holds.reshared):
            return ()
        specs = (use.spec for use in pod.devices if use.spec and not self.reservations.grant(use.claim))
        return self.openings.nodes_for(option for spec in specs for option in spec.options)

    def closed_to(self, pod: PodTraits) -> Collection[str]:
        """Nodes that have been found to lack its devices, and are as they were then."""
        if not all(use.spec and self._is_new(use) for use in pod.devices):
            return ()
        specs = {use.claim or at: use.spec for at, use in enumerate(pod.devices)}
        return self._misses.standing(tuple(specs.values()))

    def are_local(self, pod: PodTraits) -> bool:
        """Whether its claims are its own, and ask only for devices that are one node's."""
        own = all(use.template or use.extended or not use.claim for use in pod.devices)
        return own and all(map(self.inventory.is_local, classes_of(pod.devices)))

    def _is_new(self, use: DeviceUse) -> bool:
        return use.claim not in self.holds.users and not self.reservations.grant(use.claim)

    def node_changed(self, name: str) -> None:
        self.inventory.node_changed(name)
        self.caps.node_changed()
        self._misses.node_changed(name)

    def slow(self, pod: PodTraits) -> bool:
        """Whether it may have to wait for a device's binding conditions."""
        for use in pod.devices:
            if grant := self.reservations.grant(use.claim):
                if any(result.binding.conditions for result in grant.results):
                    return True
            elif use.spec:
                surveys = (self.inventory.survey(option, until=0)[0] for option in use.spec.options)
                if any(survey and survey.slow for survey in surveys):
                    return True
        return False

    def tainted(self, spec: ClaimSpec, grant: Grant) -> str | None:
        """A device of the allocation for which a pod would be evicted."""
        for result in grant.results:
            device = self.inventory.device(result.device)
            if device and device.taints:
                evicting = [taint for taint in device.taints if taint.effect == "NoExecute"]
                tolerations = [t for o in spec.options if o.name == result.option for t in o.tolerations]
                if taint := untolerated(evicting, tolerations):
                    return f"a device with the taint {taint}"
        return None

    def of_missing_member(
        self, uses: tuple[DeviceUse, ...], selector: Selector | None
    ) -> tuple[tuple[DeviceUse, ...], Resources, Charges]:
        """The claims of a pod like one that has these, and what they come to. Its size needs no selector."""
        claims = []
        for use in uses:
            if use.template or not use.claim:
                spec = (use.spec.whole or use.spec) if use.spec else self.templates.get(use.template)
                claims.append(Counted(DeviceUse("", use.template, spec, extended=use.extended), False))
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
        for request in (request for spec in specs for request in spec.on(taints_of(node).by_claim).requests):
            counts = [len(self.inventory.suiting(option, node)) for option in request]
            if all(found < (option.count or 1) for option, found in zip(request, counts, strict=True)):
                refusal = f"have {'too few' if any(counts) else 'no'} devices {_kinds(request)}"
                refusal += self._proviso(request, node)
                break
        self._spend(5 + self.inventory.steps - began)
        return refusal

    def _proviso(self, request: tuple[Option, ...], node: NodeSpec) -> str:
        taint = next(filter(None, (self.inventory.taint(option, node) for option in request)), None)
        if taint:
            return f" without the taint {taint}"
        return "" if all(pool.sound for pool in self.inventory.pools(node)) else " in a complete, valid pool"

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
                whole = (result.device for result in grant.taken if result.share is None)
                if any(holds.taken.get(device, 0) > (use.claim in holds.fixed) for device in whole):
                    return _always(f"cannot use claim {name}, whose device another claim has too")
                if use.spec and (tainted := self.tainted(use.spec, grant)):
                    return _always(f"cannot use claim {name}, which has {tainted}")
                grants.append((name, grant))
            elif use.spec:
                needs[use.claim or at] = Need(use.spec, users)
            elif use.unsurveyed:
                return _always("cannot give a member its devices while its selectors are still being run")
            else:
                what = f"claim {name}" if name else f"template {use.template.partition('/')[2]}"
                return _always(f"cannot give a member its devices while {what} does not exist")
        caps = [cap for use in pod.devices if not self.reservations.grant(use.claim) for cap in use.caps]
        judge = Judge(self._misses, needs, partial(self._word, needs))

        def node_filter(node: NodeSpec) -> str | None:
            self._spend(4)
            for name, grant in grants:
                if not grant.reaches(node):
                    return f"cannot reach the devices of claim {name}"
            if needs and (refusal := judge.refusal(node)):
                return refusal
            for option, cap in caps:
                if self._exceeds(option, cap, node):
                    return f"have more devices {option} than the pod has been counted for"
            return None

        return node_filter

    def _word(self, needs: Mapping[Hashable, Need], miss: Miss, node: NodeSpec) -> str:
        for holder, need in needs.items():
            if need.nodes and node.name not in need.nodes and miss.request in need.spec.requests:
                return f"cannot reach the devices of claim {str(holder).partition('/')[2]}"
        narrowed = any(need.spec.whole for need in needs.values())
        closed = " (a quota rules out the claim's other alternatives)" if narrowed else ""
        return _refusal(miss) + self._proviso(miss.request, node) + closed

    def _exceeds(self, option: Option, cap: Cap, node: NodeSpec) -> bool:
        """The core hears of a node that would give more before the pod's charge has grown."""
        if option.count is None and cap.devices < min(
            len(self.inventory.suiting(option, node)), MOST_DEVICES
        ):
            return True
        paid = cap.weight_in(self.caps.pool_of(node)) if cap.lighter else cap.weight
        others = (weight for weight in self.inventory.weights(option, node) if weight != paid)
        return any(each.most > paid.most or not each.besides.fits(paid.besides) for each in others)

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
                shares = ((each.id, share) for each in devices for share in holds.held((), each.id))
                free[name] = whole_devices(devices) - sum(self._charge(*pair) for pair in shares)
        return free

    def _charge(self, device: DeviceId, share: Share | None) -> int:
        return (self.inventory.weight(device, share) or WHOLE).most

    def holders(self, pods: Iterable[PodTraits]) -> list[tuple[str, Resources]]:
        uses = [use for pod in pods for use in pod.devices]
        suiting: dict[DeviceId, str] = {}
        nodes = list(filter(self.inventory.pools, self.nodes.values())) if uses else []
        for option in dict.fromkeys(option for use in uses if use.spec for option in use.spec.options):
            on_nodes = filter(None, (self.inventory.suiting(option, node) for node in nodes))
            for devices in islice(on_nodes, _NODES_ASKED):
                suiting |= {each.id: option.device_class + DEVICES for each in self.holds.with_kin(devices)}
        held: dict[str, Counter[str]] = {}
        for device, name in suiting.items():
            keys = [key for key in self.reservations.listing.get(device, ()) if key in self.holds.fixed]
            whole = keys[0] if keys and device in self.holds.taken else self.holds.lent.get(device)
            for (holder, share), count in (
                {(whole, None): 1}.items() if whole else self.holds.shares.get(device, {}).items()
            ):
                held.setdefault(self._holder(holder), Counter())[name] += count * self._charge(device, share)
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
    options = (Option.of(name, name, (), min(ceil(count), MOST_DEVICES)) for name, count in classes)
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
    if miss.constraint:
        return f"have too few free devices {kinds} {miss.constraint}"
    if all(option.count is None for option in miss.request):
        return f"cannot give all their devices {kinds}"
    return f"have too few free devices {kinds}"
