"""What a kubelet and its drivers check of a pod's resource claims. The API server checks none of it.

Shares no code with the scheduler, on purpose.
"""

from collections.abc import Callable, Iterable

from dibs.sandbox.admission import Refusal, matches
from dibs.sandbox.api import Object

Device = tuple[str, str, str]


class Drivers:
    """The devices that the accepted pods of all nodes use."""

    def __init__(self) -> None:
        self._users: dict[Device, dict[str, Object]] = {}
        """By pod, the metadata of the claim through which it has the device."""
        self._used: dict[str, list[Device]] = {}

    def prepare(
        self, pod: Object, node: Object, claim: Callable[[str], Object | None], slices: Iterable[Object]
    ) -> Refusal | None:
        """Gives the pod all its devices, or none. `claim` finds one of the pod's namespace by name."""
        uid, published = pod["metadata"]["uid"], _reached(node, slices)
        name = "{namespace}/{name}".format_map(pod["metadata"])
        for claim_name in claim_names(pod):
            if why := self._prepare(uid, claim_name, claim(claim_name) if claim_name else None, published):
                self.release(uid)
                return Refusal(name, node["metadata"]["name"], "FailedPrepareDynamicResources", why)
        return None

    def release(self, uid: str) -> None:
        for device in self._used.pop(uid, ()):
            self._users[device].pop(uid, None)

    def _prepare(self, uid: str, name: str, claim: Object | None, published: set[Device]) -> str | None:
        if claim is None:
            return f"ResourceClaim {name} does not exist" if name else "A ResourceClaim has not been made"
        status = claim.get("status", {})
        if uid not in [consumer["uid"] for consumer in status.get("reservedFor", [])]:
            return f"ResourceClaim {name} is not allocated and reserved for the pod"
        for result in status["allocation"].get("devices", {}).get("results", []):
            device = result["driver"], result["pool"], result["device"]
            if device not in published:
                return f"Device {'/'.join(device)} of ResourceClaim {name} is not on the node"
            if not result.get("adminAccess"):
                users = self._users.setdefault(device, {})
                if rivals := [
                    other["name"] for other in users.values() if other["uid"] != claim["metadata"]["uid"]
                ]:
                    return f"Device {'/'.join(device)} of ResourceClaim {name} is taken by {rivals[0]}"
                users[uid] = claim["metadata"]
                self._used.setdefault(uid, []).append(device)
        return None


def claim_names(pod: Object) -> list[str]:
    """Empty for one that has yet to be made."""
    made = {
        each["name"]: each.get("resourceClaimName") for each in pod["status"].get("resourceClaimStatuses", [])
    }
    names = (
        each.get("resourceClaimName", made.get(each["name"], ""))
        for each in pod["spec"].get("resourceClaims", [])
    )
    return [name for name in names if name is not None]


def _reached(node: Object, slices: Iterable[Object]) -> set[Device]:
    return {
        (spec["driver"], spec["pool"]["name"], device["name"])
        for spec in (piece["spec"] for piece in slices)
        if spec.get("allNodes")
        or spec.get("nodeName") == node["metadata"]["name"]
        or ("nodeSelector" in spec and matches(spec["nodeSelector"], node))
        for device in spec.get("devices") or []
    }
