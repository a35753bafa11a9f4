"""Claims and their pods: what the API shows, what dibs is writing, and so which devices a claim has."""

from collections.abc import Callable, Mapping

from dibs_shim.rules.counts import bump_row
from dibs_shim.rules.device_records import FINALIZER, DeviceClaim, DeviceId, Grant


class Reservations:
    """All is by the claim's `namespace/name`, and then by the pod's uid."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[str], None]] = []
        """Each is called with a claim of which anything here has changed."""
        self.claims: dict[str, DeviceClaim] = {}
        self.users: dict[str, dict[str, bool]] = {}
        """The live pods that name the claim, and whether they are bound."""
        self.wanted: dict[str, dict[str, Mapping[str, str]]] = {}
        """The pods that have room and are not bound yet, as `reservedFor` is to list them."""
        self.released: dict[str, set[str]] = {}
        """Pods that have ended or given their room back, and that `reservedFor` lists or is about to."""
        self.plans: dict[str, Grant] = {}
        """The devices that wanted pods count on."""
        self.listing: dict[DeviceId, dict[str, int]] = {}
        """The claims that list a device in the API, or may do so after a write that is under way."""
        self._writing: dict[str, Grant | None] = {}

    def set_claim(self, key: str, claim: DeviceClaim | None) -> None:
        old = self.claims.pop(key, None)
        if claim:
            self.claims[key] = claim
        if not (old and claim and old.uid == claim.uid):
            self.plans.pop(key, None)
        self._list(key, old.grant if old else None, -1)
        self._list(key, claim.grant if claim else None, 1)
        self._changed(key)

    def enter(self, key: str, uid: str, bound: bool) -> None:
        if self.users.setdefault(key, {}).get(uid) != bound:
            self.users[key][uid] = bound
            if bound:
                self.wanted.get(key, {}).pop(uid, None)
                self.released.get(key, set()).discard(uid)
            self._changed(key)

    def leave(self, key: str, uid: str) -> None:
        self.users.get(key, {}).pop(uid, None)
        self.release(key, uid)

    def want(self, key: str, consumer: Mapping[str, str], plan: Grant) -> None:
        self.wanted.setdefault(key, {})[consumer["uid"]] = consumer
        self.plans[key] = plan
        self._changed(key)

    def release(self, key: str, uid: str) -> None:
        self.wanted.get(key, {}).pop(uid, None)
        if not self.users.get(key, {}).get(uid):
            self.released.setdefault(key, set()).add(uid)
        self._changed(key)

    def reinstate(self, key: str) -> None:
        """The released pods could not be taken off the claim, so it keeps its devices."""
        self.released.pop(key, None)
        self._changed(key)

    def begin_write(self, key: str, grant: Grant | None) -> None:
        self._writing[key] = grant
        self._list(key, grant, 1)

    def end_write(self, key: str) -> None:
        """The watch shows what has come of it."""
        self._list(key, self._writing.pop(key), -1)
        self._changed(key)

    def in_force(self, key: str) -> Grant | None:
        """The allocation in the API, unless all its pods are released, so that it is about to be cleared."""
        claim = self.claims.get(key)
        if not (claim and claim.grant):
            return None
        released = self.released.get(key)
        void = released and FINALIZER in claim.finalizers and released.issuperset(claim.consumers)
        return None if void and claim.consumers and not any(self.users.get(key, {}).values()) else claim.grant

    def grant(self, key: str) -> Grant | None:
        return self.in_force(key) or self.plans.get(key)

    def listed(self, key: str) -> Grant | None:
        """What puts the claim in `listing`."""
        claim = self.claims.get(key)
        return (claim.grant if claim else None) or self._writing.get(key)

    def outlasts_pods(self, key: str) -> bool:
        """Whether the claim would keep its devices if all pods that have room left."""
        if not self.in_force(key):
            return False
        claim, users = self.claims[key], self.users.get(key, {})
        wanted, released = self.wanted.get(key, ()), self.released.get(key, ())
        followed = (users.get(uid) or uid in wanted or uid in released for uid in claim.consumers)
        return not (FINALIZER in claim.finalizers and claim.consumers and all(followed))

    def leftovers(self, key: str) -> list[str]:
        """Waiting pods for which an earlier leader has reserved the claim."""
        claim, users = self.claims.get(key), self.users.get(key, {})
        wanted, released = self.wanted.get(key, ()), self.released.get(key, ())
        consumers = claim.consumers if claim else ()
        return [
            uid for uid in consumers if users.get(uid) is False and not (uid in wanted or uid in released)
        ]

    def _list(self, key: str, grant: Grant | None, by: int) -> None:
        for result in grant.taken if grant else ():
            bump_row(self.listing, result.device, key, by)

    def _changed(self, key: str) -> None:
        if key in self.released and key not in self._writing:
            self.released[key].intersection_update(self.claims[key].consumers if key in self.claims else ())
        for table in (self.users, self.wanted, self.released):
            if key in table and not table[key]:
                del table[key]
        if key not in self.wanted:
            self.plans.pop(key, None)
        for listener in self.listeners:
            listener(key)
