"""Gives pods and nodes their devices, which follow from other objects and change with them.

A node's own devices are counted by class in what it offers, and a pod's own in its size. So the core treats
them as it does any resource, and the rules only have to say which device it is to be.
"""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from dibs_core.devices import DEVICES, only_devices, without_devices
from dibs_core.facts import Fact, NodeChanged, PodChanged, RulesChanged
from dibs_core.records import GangSpec, GroupSpec, NodeSpec, Pod, Problem, Reason, Shape
from dibs_core.resources import Resources, is_extended
from dibs_shim.devices.amounts import Counted, amounts
from dibs_shim.devices.extended import as_served, claim_name
from dibs_shim.devices.inventory import Survey
from dibs_shim.devices.pools import Pool
from dibs_shim.devices.rules import STEPS_PER_TURN, Devices
from dibs_shim.objects import devices as reading
from dibs_shim.objects import kinds
from dibs_shim.objects.kinds import Catalog, Kind, Presence
from dibs_shim.objects.models import devices as spelled
from dibs_shim.rules.counts import bump
from dibs_shim.rules.device_requests import MOST_DEVICES, ClaimSpec, DeviceUse, Option
from dibs_shim.rules.selectors import selector_of
from dibs_shim.rules.taints import taints_of
from dibs_shim.rules.templates import pod_template
from dibs_shim.rules.traits import Charges, traits_of

_RECORDS_PER_TURN = 200


class _Hindrance(Problem):
    """A problem that is found here, and so is looked at again here."""


def expect_devices(catalog: Catalog, groups: Iterable[GroupSpec]) -> None:
    """Members that claim devices may not be made until their gang has been admitted with those devices."""
    groups = list(groups)
    if any(traits_of(group.traits).devices or only_devices(group.shape.size) for group in groups):
        _want_devices(catalog)
    elif any(is_extended(name) for group in groups for name in group.shape.size):
        _want_once(catalog, kinds.DEVICE_CLASSES)


def _want_devices(catalog: Catalog) -> None:
    catalog.want(*kinds.DEVICE_KINDS)
    _want_once(catalog, kinds.TAINT_RULES)


def _want_once(catalog: Catalog, kind: Kind) -> None:
    """No pod waits for it, so its watch may look for it again at its own pace."""
    if catalog[kind] is Presence.UNKNOWN:
        catalog.want(kind)


class DeviceTracker:
    def __init__(
        self, devices: Devices, catalog: Catalog, pods: dict[str, Pod], nodes: dict[str, NodeSpec]
    ) -> None:
        """`pods` and `nodes` are as the core has been told them."""
        self.handlers: dict[Kind, Callable[[str, Any], list[Fact]]] = {
            kinds.DEVICE_CLASSES: self._class,
            kinds.SLICES: self._slice,
            kinds.TAINT_RULES: self._taint_rule,
            kinds.DEVICE_CLAIMS: self._claim,
            kinds.CLAIM_TEMPLATES: self._template,
        }
        self.stir: Callable[[], None] = lambda: None
        """Asks for a `review` after a change that no watch has brought, such as a write that is undone."""
        self._catalog, self._pods, self._nodes = catalog, pods, nodes
        self._devices = devices
        self._inventory, self._reservations = self._devices.inventory, self._devices.reservations
        self._uses: dict[str, tuple[frozenset[str], frozenset[str]]] = {}
        """By pod, its claims, and the classes in which it has charges."""
        self._uncounted: dict[str, int] = {}
        """The classes and extended resources of which some pod takes devices that its size does not show."""
        self._plain: dict[str, None] = {}
        """The waiting pods that request an extended resource, which a class may come to serve."""
        self._seen: dict[str, object] = {}
        self._last_gang: GangSpec | None = None
        self._stale_pods: OrderedDict[str, None] = OrderedDict()
        self._stale_nodes: dict[str, None] = {}
        self._waiting_are_stale = self._all_are_stale = self._templates_are_stale = False
        self._revision = 0
        self._until = STEPS_PER_TURN
        """How far selectors may work before the next turn, so that a costly one holds up only its pods."""
        self._reservations.listeners.append(self._claim_changed)
        self._devices.caps.outdated = self._caps_changed
        self._devices.renamed = self._renamed

    @property
    def behind(self) -> bool:
        """Whether `review` has work to do."""
        stale = self._waiting_are_stale or self._all_are_stale or self._templates_are_stale
        return bool(
            stale or self._stale_pods or self._stale_nodes or self._revision != self._devices.holds.revision
        )

    @property
    def device_classes(self) -> Collection[str] | None:
        """None unless they are being watched."""
        return self._inventory.classes if self._catalog[kinds.DEVICE_CLASSES] is Presence.SERVED else None

    def review(self) -> list[Fact]:
        """Takes one turn at what other objects' changes have outdated."""
        self._until = self._inventory.steps + STEPS_PER_TURN
        if self._all_are_stale:
            self._stale_nodes = dict.fromkeys(self._nodes)
            self._stale_pods.update(dict.fromkeys(uid for uid in self._uses if self._pods[uid].node))
        if self._all_are_stale or self._waiting_are_stale:
            self._stale_pods.update(dict.fromkeys(uid for uid in self._uses if not self._pods[uid].node))
            self._stale_pods.update(self._plain if self._inventory.resources else ())
        self._all_are_stale = self._waiting_are_stale = False
        facts: list[Fact] = []
        for _ in range(_RECORDS_PER_TURN):
            if self._stale_nodes:
                # Even with the same counts, other devices may suit a selector now.
                if node := self._nodes.get(self._stale_nodes.popitem()[0]):
                    node = self._nodes[node.name] = self.node(node)
                    facts.append(NodeChanged(node))
            elif self._stale_pods:
                old = self._pods[next(iter(self._stale_pods))]
                if (pod := self.pod(old)) != old:
                    self._pods[pod.uid] = pod
                    facts.append(PodChanged(pod))
            if self._inventory.steps >= self._until:
                break
        if self._templates_are_stale or self._revision != self._devices.holds.revision:
            facts.append(RulesChanged(templates=self._templates_are_stale))
        self._revision, self._templates_are_stale = self._devices.holds.revision, False
        return facts

    def answered(self, kind: Kind, before: Presence) -> None:
        self._waiting_are_stale |= kind in self.handlers and self._catalog[kind] is not before

    def node(self, node: NodeSpec) -> NodeSpec:
        """With the devices that it has now."""
        self._inventory.node_changed(node.name)
        counts = {name + DEVICES: count for name, count in self._inventory.counts(node).items()}
        offered = without_devices(node.allocatable)
        taints = taints_of(node)
        if taints.by_claim:
            offered = Resources({name: n for name, n in offered.pairs if name not in taints.by_claim})
        served = {name: n for name, n in self._inventory.served(node).items() if n and name not in offered}
        if counts or served:
            offered += Resources(counts | served)
            # Whether a selector's error concerns a pod depends on the nodes that the pod may use.
            self._waiting_are_stale |= node.name not in self._nodes
        if taints.by_claim != served.keys():
            node = replace(node, taints=taints._replace(by_claim=frozenset(served)))
        return node if offered is node.allocatable else replace(node, allocatable=offered)

    def pod(self, pod: Pod) -> Pod:
        """With the devices that its claims come to now."""
        if pod.gang and pod.gang is not self._last_gang and not pod.outcome and pod.uid not in self._pods:
            self._last_gang = pod.gang
            expect_devices(self._catalog, pod.gang.groups)
        traits = traits_of(pod.traits)
        portions = pod_template(pod).portions if pod.template else ()
        if pod.outcome or not (traits.devices or portions):
            self.forget(pod.uid)
            return pod
        named = tuple(use for use in traits.devices if not use.extended)
        if pod.application is not None and pod.uid not in self._pods and named:
            _want_devices(self._catalog)
        uses = named + self._for_requests(pod) if portions else named
        if uses or traits.devices:
            pod = self._with_uses(pod, uses)
        if not uses:
            self.forget(pod.uid)
        self._plain.pop(pod.uid, None)
        if portions and not pod.node:
            self._plain[pod.uid] = None
        return pod

    def _for_requests(self, pod: Pod) -> tuple[DeviceUse, ...]:
        """The claim that serves its extended resources, or would on a node that lacks them."""
        template = pod_template(pod)
        if pod.node and not template.extended_claim:
            return ()
        _want_once(self._catalog, kinds.DEVICE_CLASSES)
        key = f"{pod.namespace}/{template.extended_claim if pod.node else claim_name(pod)}"
        spec = self._devices.serving(template.portions)
        return (DeviceUse(key, spec=spec, extended=True),) if spec or pod.node else ()

    def _with_uses(self, pod: Pod, uses: tuple[DeviceUse, ...]) -> Pod:
        traits = traits_of(pod.traits)
        for use in uses:
            if use.claim:
                self._reservations.enter(use.claim, pod.uid, bound=pod.node is not None)
        if (pod.gang or pod.group is not None) and self._devices.sharing.note(pod, uses):
            self._waiting_are_stale = self._templates_are_stale = True
        self._stale_pods.pop(pod.uid, None)
        claims = [self._counted(pod, use) for use in uses]
        problem = None if isinstance(pod.problem, _Hindrance) else pod.problem
        if pod.node:
            # It makes no difference any more, and a change would have the books charge it anew.
            before = traits_of(self._pods.get(pod.uid, pod).traits)
            picky = before.picky and not before.charges
        else:
            surveys = self._surveys(pod, claims)
            problem = problem or self._hindrance(pod, claims, surveys)
            picky = not all(self._is_plain(claim, surveys) for claim in claims)
        size, charges = amounts(self._inventory, claims)
        self._follow(pod, frozenset(use.claim for use in uses if use.claim), charges)
        # A charge under a second name says nothing of where the pod fits.
        unplaced = any(only_devices(charge) for _, charge in charges) and not all(
            use.extended for use in uses
        )
        wanted = (
            ()
            if pod.node
            else tuple(claim.use.spec for claim in claims if claim.use.spec and not claim.grant)
        )
        return replace(
            pod,
            shape=Shape.of(
                without_devices(pod.shape.size) + size, selector_of(pod.shape.selector).with_devices(wanted)
            ),
            traits=traits.with_devices(tuple(claim.marked for claim in claims), charges, picky or unplaced),
            problem=problem,
        )

    def forget(self, uid: str) -> None:
        self._plain.pop(uid, None)
        self._stale_pods.pop(uid, None)
        if followed := self._uses.pop(uid, None):
            self._count_uncounted(followed[1], -1)
            for key in followed[0]:
                self._reservations.leave(key, uid)
            self._devices.sharing.forget(uid)
            del self._devices.pod_names[uid]

    def _follow(self, pod: Pod, claims: frozenset[str], charges: Charges) -> None:
        classes = frozenset(name.removesuffix(DEVICES) for _, amount in charges for name in amount)
        old_claims, old_classes = self._uses.get(pod.uid, (frozenset(), frozenset()))
        self._uses[pod.uid] = claims, classes
        self._devices.pod_names[pod.uid] = f"{pod.namespace}/{pod.name}"
        self._count_uncounted(classes, 1)
        self._count_uncounted(old_classes, -1)
        for key in old_claims - claims:
            self._reservations.leave(key, pod.uid)

    def _count_uncounted(self, classes: frozenset[str], by: int) -> None:
        before = len(self._uncounted)
        for name in classes:
            bump(self._uncounted, name, by)
        self._waiting_are_stale |= len(self._uncounted) != before

    def _counted(self, pod: Pod, use: DeviceUse) -> Counted:
        reservations = self._reservations
        claim = reservations.claims.get(use.claim)
        for_gang = self._devices.sharing.may_share(pod, use.claim)
        shared = for_gang or len(reservations.users.get(use.claim, ())) > 1
        # While its allocation is being written, a pod stays what it was when it got its room.
        placed = pod.uid in reservations.wanted.get(use.claim, ()) and not shared
        grant = None if placed else reservations.in_force(use.claim)
        spec = claim.spec if claim else None
        if use.extended:
            spec = as_served(spec, pod_template(pod).portions) if spec and pod.node else use.spec
        use = use._replace(spec=spec, caps=())
        if not grant:
            use = self._devices.caps.capped(use, selector_of(pod.shape.selector), self._until)
        return Counted(use, shared, grant, bound=pod.node is not None)

    def _surveys(self, pod: Pod, claims: list[Counted]) -> dict[Option, Survey | None]:
        surveys = {}
        for use, _, grant, _ in claims:
            for option in use.spec.options if use.spec and not grant else ():
                surveys[option], current = self._inventory.survey(option, self._until)
                if not current:
                    self._stale_pods[pod.uid] = None
        return surveys

    def _is_plain(self, claim: Counted, surveys: dict[Option, Survey | None]) -> bool:
        """Whether any node that has suitable devices, and by count has room, has them free."""
        spec = claim.use.spec
        if not spec or claim.grant or spec.constraints or spec.has_alternatives:
            return False
        return all(
            option.count is not None
            and not option.admin
            and (survey := surveys[option]) is not None
            and survey.whole
            and not survey.slow
            and self._uncounted.keys().isdisjoint(spec.resources or (option.device_class,))
            and len(self._inventory.rivals(option.device_class)) == 1
            for option in spec.options
        )

    def _hindrance(
        self, pod: Pod, claims: list[Counted], surveys: dict[Option, Survey | None]
    ) -> Problem | None:
        for kind in kinds.DEVICE_KINDS:
            if (presence := self._catalog[kind]).lacking:
                need = "They need Kubernetes 1.34 or later, and the ClusterRole of dibs' chart."
                return _unsupported(f"The pod has resourceClaims, but {kind.title} {presence.value}. {need}")
        found = [self._of_claim(pod, use) for use, *_ in claims]
        found += [
            self._of_spec(pod, use, use.spec, surveys)
            for use, _, grant, _ in claims
            if use.spec and not grant
        ]
        return min(filter(None, found), key=lambda problem: problem.brief, default=None)

    def _of_claim(self, pod: Pod, use: DeviceUse) -> Problem | None:
        claim = self._reservations.claims.get(use.claim)
        name, template = use.claim.partition("/")[2], use.template.partition("/")[2]
        if use.extended:
            return None
        if claim is None and not use.template:
            return _waiting(f"ResourceClaim {name} does not exist.")
        if claim is None and use.template not in self._devices.templates:
            return _waiting(f"ResourceClaimTemplate {template} does not exist.")
        if claim is None:
            hint = "If this lasts, the pod's events say why."
            return _waiting(f"Its claim has not been made from template {template} yet. {hint}", brief=True)
        if claim.deleting:
            return _waiting(f"ResourceClaim {name} is being deleted.")
        if use.template and claim.controller != pod.uid:
            return _waiting(f"ResourceClaim {name} was made for another pod.")
        return None

    def _of_spec(
        self, pod: Pod, use: DeviceUse, spec: ClaimSpec, surveys: dict[Option, Survey | None]
    ) -> Problem | None:
        # The pods of one template get one message.
        who = (
            f"template {use.template.partition('/')[2]}"
            if use.template
            else f"claim {use.claim.partition('/')[2]}"
        )
        if use.extended:
            return self._of_selectors(pod, f"the pod's {' and '.join(set(spec.resources))}", spec, surveys)
        if spec.unsupported:
            return _unsupported(f"The {who} uses {spec.unsupported}, which dibs lacks.")
        if sum(min(option.count or 1 for option in request) for request in spec.requests) > MOST_DEVICES:
            return _unsupported(
                f"The {who} asks for more than the {MOST_DEVICES} devices that a claim can have."
            )
        for option in spec.options:
            if option.device_class not in self._inventory.classes:
                return _waiting(f"DeviceClass {option.device_class} of {who} does not exist.")
        return self._of_selectors(pod, who, spec, surveys)

    def _of_selectors(
        self, pod: Pod, who: str, spec: ClaimSpec, surveys: dict[Option, Survey | None]
    ) -> Problem | None:
        for option in spec.options:
            if (survey := surveys[option]) is None:
                return _waiting(f"The selectors of {who} are still being run on the devices.", brief=True)
            for name, fault in survey.faults.items():
                node = self._nodes.get(name)
                if not name or (node and not selector_of(pod.shape.selector).refusal(node)):
                    where = f"Request {option.name} of {who} (class {option.device_class})"
                    if fault.unsupported:
                        return _unsupported(f"{where}: selector {fault.message}.")
                    return _waiting(f"{where}: on device {fault.device}, selector {fault.message}.")
        return None

    def _claim_changed(self, key: str) -> None:
        claim, users = self._reservations.claims.get(key), self._reservations.users.get(key)
        basics = claim and (claim.spec, claim.deleting, claim.controller)
        before = self._seen.pop(key, None)
        if users:
            self._seen[key] = basics, self._reservations.in_force(key), len(users) > 1
            if self._seen[key] != before:
                self._stale_pods.update(dict.fromkeys(users))
        if self.behind:
            self.stir()

    def _caps_changed(self) -> None:
        self._waiting_are_stale = self._templates_are_stale = True
        self.stir()

    def _renamed(self) -> None:
        if self._inventory.resources:
            _want_devices(self._catalog)
        self._all_are_stale = self._templates_are_stale = True
        self.stir()

    def _class(self, name: str, obj: spelled.DeviceClassObject | None) -> list[Fact]:
        if self._inventory.set_class(name, reading.read_class(obj) if obj else None):
            self._renamed()
        return []

    def _slice(self, name: str, obj: spelled.SliceObject | None) -> list[Fact]:
        return self._pools_changed(self._inventory.set_slice(name, reading.read_slice(obj) if obj else None))

    def _taint_rule(self, name: str, obj: spelled.TaintRuleObject | None) -> list[Fact]:
        return self._pools_changed(
            self._inventory.set_rule(name, reading.read_taint_rule(obj) if obj else None)
        )

    def _pools_changed(self, pools: list[Pool]) -> list[Fact]:
        for pool in pools:
            self._devices.holds.pool_changed(pool)
            self._stale_nodes.update(dict.fromkeys(pool.nodes))
            for key in (key for each in pool.devices for key in self._reservations.listing.get(each, ())):
                self._stale_pods.update(dict.fromkeys(self._reservations.users.get(key, ())))
            self._all_are_stale |= "" in pool.nodes
            self._waiting_are_stale = self._templates_are_stale = True
        return []

    def _claim(self, key: str, obj: spelled.DeviceClaimObject | None) -> list[Fact]:
        self._reservations.set_claim(key, reading.read_claim(obj) if obj else None)
        return []

    def _template(self, key: str, obj: spelled.ClaimTemplateObject | None) -> list[Fact]:
        self._devices.templates.pop(key, None)
        if obj:
            self._devices.templates[key] = reading.read_template(obj)
        self._waiting_are_stale = self._templates_are_stale = True
        return []


def _waiting(message: str, brief: bool = False) -> Problem:
    return _Hindrance(Reason.WAITING_FOR_DEVICES, message, brief)


def _unsupported(message: str) -> Problem:
    return _Hindrance(Reason.UNSUPPORTED, message)
