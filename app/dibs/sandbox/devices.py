"""What a kubelet and its drivers check of a pod's resource claims. The API server checks none of it.

Shares no code with the scheduler, on purpose.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dibs.sandbox.admission import Refusal, matches, quantity
from dibs.sandbox.api import Object

Device = tuple[str, str, str]


class _Use(NamedTuple):
    claim: str
    """Its uid."""
    name: str
    result: Object


class Drivers:
    """The devices that the accepted pods of all nodes use."""

    def __init__(self) -> None:
        self._users: dict[Device, dict[str, list[_Use]]] = {}
        """By pod."""
        self._used: dict[str, list[Device]] = {}

    def prepare(
        self, pod: Object, node: Object, claim: Callable[[str], Object | None], slices: Iterable[Object]
    ) -> Refusal | None:
        """Gives the pod all its devices, or none. `claim` finds one of the pod's namespace by name."""
        uid, names = pod["metadata"]["uid"], claim_names(pod)
        specs = [piece["spec"] for piece in slices] if names else []
        claims = {name: claim(name) if name else None for name in names}
        whys = (self._prepare(uid, name, found, node, specs) for name, found in claims.items())
        if why := next(filter(None, whys), None) or _short_containers(pod, claims):
            self.release(uid)
            name = "{namespace}/{name}".format_map(pod["metadata"])
            return Refusal(name, node["metadata"]["name"], "FailedPrepareDynamicResources", why)
        return None

    def release(self, uid: str) -> None:
        for device in self._used.pop(uid, ()):
            self._users[device].pop(uid, None)

    def _prepare(
        self, uid: str, name: str, claim: Object | None, node: Object, specs: list[Object]
    ) -> str | None:
        if claim is None:
            return f"ResourceClaim {name} does not exist" if name else "A ResourceClaim has not been made"
        status = claim.get("status", {})
        if uid not in [consumer["uid"] for consumer in status.get("reservedFor", [])]:
            return f"ResourceClaim {name} is not allocated and reserved for the pod"
        for result in _results(claim):
            key = _key(result)
            pool = [spec for spec in specs if (spec["driver"], spec["pool"]["name"]) == key[:2]]
            device = next((each for each in _reached(node, pool) if each["name"] == key[2]), None)
            why = _unready(device, result, status) if device else "is not on the node"
            if device and not (why or result.get("adminAccess")):
                use = _Use(claim["metadata"]["uid"], name, result)
                self._users.setdefault(key, {}).setdefault(uid, []).append(use)
                self._used.setdefault(uid, []).append(key)
                why = self._overshared(key, device, use) or self._overdrawn(key, device, pool)
            if why:
                return f"Device {'/'.join(key)} of ResourceClaim {name} {why}"
        return None

    def _uses(self, device: Device) -> list[_Use]:
        """Once each, however many pods have the claim."""
        uses = (use for each in self._users.get(device, {}).values() for use in each)
        return list({(use.claim, use.result["request"]): use for use in uses}.values())

    def _overshared(self, key: Device, device: Object, own: _Use) -> str | None:
        uses = self._uses(key)
        if not device.get("allowMultipleAllocations"):
            return next((f"is taken by {use.name}" for use in uses if use.claim != own.claim), None)
        if len({use.result.get("shareID") for use in uses} - {None}) < len(uses):
            return "has a share without an ID of its own"
        for name, capacity in device.get("capacity", {}).items():
            amounts = (use.result.get("consumedCapacity", {}).get(name, capacity["value"]) for use in uses)
            if sum(map(quantity, amounts)) > quantity(capacity["value"]):
                return f"has too little {name} left"
        return None

    def _overdrawn(self, key: Device, device: Object, pool: list[Object]) -> str | None:
        if not device.get("consumesCounters"):
            return None
        left = Counter(dict(pair for spec in pool for pair in _counters(spec.get("sharedCounters", []))))
        for other in (each for spec in pool for each in spec.get("devices") or []):
            if self._uses((*key[:2], other["name"])):
                left.subtract(dict(_counters(other.get("consumesCounters", []))))
        return next((f"overdraws the counter {name}" for name, amount in left.items() if amount < 0), None)


def claim_names(pod: Object) -> list[str]:
    """Empty for one that has yet to be made."""
    made = {
        each["name"]: each.get("resourceClaimName") for each in pod["status"].get("resourceClaimStatuses", [])
    }
    names = [
        each.get("resourceClaimName", made.get(each["name"], ""))
        for each in pod["spec"].get("resourceClaims", [])
    ]
    names.append(pod["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName"))
    return [name for name in names if name is not None]


def _short_containers(pod: Object, claims: dict[str, Object | None]) -> str | None:
    """Where a claim serves an extended resource, each container must get all that it requests."""
    status = pod["status"].get("extendedResourceClaimStatus")
    if not status:
        return None
    per_request = Counter(result["request"] for result in _results(claims[status["resourceClaimName"]] or {}))
    given: Counter[tuple[str, str]] = Counter()
    for mapping in status["requestMappings"]:
        given[mapping["containerName"], mapping["resourceName"]] += per_request[mapping["requestName"]]
    for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
        resources = container.get("resources", {})
        asked = resources.get("limits", {}) | resources.get("requests", {})
        for name in {name for _, name in given}:
            if given[container["name"], name] < quantity(asked.get(name, 0)):
                return f"Container {container['name']} gets too few devices for {name}"
    return None


def _results(claim: Object) -> list[Object]:
    results: list[Object] = claim["status"]["allocation"].get("devices", {}).get("results", [])
    return results


def _key(entry: Object) -> Device:
    return entry["driver"], entry["pool"], entry["device"]


def _unready(device: Object, result: Object, status: Object) -> str | None:
    entries = (entry for entry in status.get("devices") or [] if _key(entry) == _key(result))
    met = {
        each["type"]
        for entry in entries
        for each in entry.get("conditions") or []
        if each["status"] == "True"
    }
    return next((f"is not {name}" for name in device.get("bindingConditions", []) if name not in met), None)


def _counters(sets: list[Object]) -> Iterator[tuple[str, int]]:
    """In thousandths."""
    for each in sets:
        for name, counter in each["counters"].items():
            yield f"{each.get('name') or each['counterSet']}/{name}", int(quantity(counter["value"]) * 1000)


def _reached(node: Object, specs: list[Object]) -> Iterator[Object]:
    for spec in specs:
        for device in spec.get("devices") or []:
            where = device if spec.get("perDeviceNodeSelection") else spec
            own = where.get("allNodes") or where.get("nodeName") == node["metadata"]["name"]
            if own or ("nodeSelector" in where and matches(where["nodeSelector"], node)):
                yield device
