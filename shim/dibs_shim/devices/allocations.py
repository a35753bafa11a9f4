"""Writes claims' allocations, and undoes them.

Each claim has one task, which brings it to what its pods want. Every write is made on condition of the
version that the watch has shown, and no device is written while the API still lists it for another claim.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, NamedTuple

import structlog

from dibs_core.records import Pod
from dibs_shim.api import pods
from dibs_shim.api.client import MERGE_PATCH, Client, wait_for
from dibs_shim.clock import clock
from dibs_shim.devices import extended
from dibs_shim.devices.finalizers import protect
from dibs_shim.devices.grants import spell
from dibs_shim.devices.rivals import rival_of
from dibs_shim.devices.rules import Devices, named
from dibs_shim.rules.device_records import FINALIZER, DeviceClaim, Grant
from dibs_shim.rules.device_requests import ClaimSpec, DeviceUse
from dibs_shim.rules.taints import taints_of
from dibs_shim.rules.templates import pod_template
from dibs_shim.rules.traits import traits_of

log = structlog.get_logger()

LEFTOVER_SECONDS = 5
"""How long a pod has to take up the devices that an earlier leader has allocated for it."""
_CONTROLLER_SECONDS = 2
"""How long the claim controller is given to clear an ended pod's claim, before dibs does."""
_BINDING_SECONDS = 600
"""How long a device has to meet its binding conditions, as under kube-scheduler."""
_WATCH_SECONDS = 30


class _Attempt(NamedTuple):
    node: str
    claims: tuple[str, ...]
    outcome: asyncio.Future[str | None]


class Allocations:
    def __init__(
        self,
        api: Client,
        known_pods: Mapping[str, Pod],
        devices: Devices,
        start: Callable[[Coroutine[None, None, None]], object],
    ) -> None:
        self._api, self._pods, self._start = api, known_pods, start
        self._devices = devices
        self._reservations = self._devices.reservations
        self._attempts: dict[str, _Attempt] = {}
        """By pod, from `prepare` until it is bound or gives its room back."""
        self._working: set[str] = set()
        self._changes: dict[str, asyncio.Event] = {}
        self._leftovers: dict[str, float] = {}
        self._stirred = asyncio.Event()

    async def run(self) -> None:
        """Undoes what an earlier leader has left half done."""
        self._reservations.listeners.append(self._changed)
        try:
            for key in self._reservations.claims:
                self._changed(key)
            while True:
                due = next(iter(self._leftovers.values()), None)
                await wait_for(self._stirred, due and due - _now())
                self._stirred.clear()
                for key in [key for key, due in self._leftovers.items() if due <= _now()]:
                    del self._leftovers[key]
                    self._start(self._sweep(key))
        finally:
            self._reservations.listeners.remove(self._changed)

    async def prepare(self, pod: Pod, node: str) -> str | None:
        """None once the watch shows all its claims reserved for the pod, else why not. See `release`."""
        uses = traits_of(pod.traits).devices
        claims = tuple(use.claim for use in uses if not use.extended)
        for use in (use for use in uses if use.extended):
            made = await self._extend(pod, use, node)
            if isinstance(made, str):
                return made
            claims += made
        if not claims:
            return None
        attempt = self._attempts[pod.uid] = _Attempt(node, claims, asyncio.Future())
        for key in claims:
            placed = node in self._devices.holds.users.get(key, ())
            if not (placed and (plan := self._devices.holds.plan(key))):
                return f"Claim {_name(key)} can no longer get its devices on node {node}."
            self._reservations.want(key, {"resource": "pods", "name": pod.name, "uid": pod.uid}, plan)
        for key in claims:
            self._work_on(key)
        if self._awaited(claims):
            began = min(self._reservations.claims[key].allocated_at or clock.now() for key in claims)
            await asyncio.wait([attempt.outcome], timeout=began + _BINDING_SECONDS - clock.now())
            if not attempt.outcome.done() and (awaited := self._awaited(claims)):
                return f"After {_BINDING_SECONDS // 60} minutes, {awaited}."
        return await attempt.outcome

    async def _extend(self, pod: Pod, use: DeviceUse, node: str) -> tuple[str, ...] | str:
        """Makes the claim for its extended resources, and returns it if the node needs one. Or why not."""
        assert use.spec
        key, spec, template = use.claim, self._devices.nodes.get(node), pod_template(pod)
        served = use.spec.on(taints_of(spec).by_claim if spec else frozenset())
        if not (served.requests or template.extended_claim or key in self._reservations.claims):
            return ()
        if served.requests and (refusal := await self._make(pod, key, served)):
            return refusal
        status = extended.pod_status(_name(key), use.spec, template.portions, served.resources)
        reply = await pods.patch_status(self._api, pod, status)
        if not reply.ok:
            return f"The server refused to name claim {_name(key)} in the pod's status: {reply.message[:600]}"
        return (key,) if served.requests else ()

    async def _make(self, pod: Pod, key: str, spec: ClaimSpec) -> str | None:
        claims, name = self._reservations.claims, _name(key)
        if key not in claims:
            reply = await self._api.call(
                "POST", _path(key).rpartition("/")[0], extended.manifest(pod, name, spec)
            )
            if not (reply.ok or reply.status == 409):
                return f"The server refused to create claim {name}: {reply.message[:600]}"
            if key not in claims:
                await self._change(key, _WATCH_SECONDS)
        claim = claims.get(key)
        if claim is None or claim.deleting:
            return f"ResourceClaim {name} is not there yet."
        if claim.controller != pod.uid:
            return f"ResourceClaim {name} was made for another pod."
        if (claim.spec.requests, claim.spec.constraints, claim.config) != (spec.requests, (), ()):
            await self._api.call("DELETE", _path(key), {"preconditions": {"uid": claim.uid}})
            return f"ResourceClaim {name} was made for another node, and is made anew."
        return None

    def release(self, uid: str, uses: tuple[DeviceUse, ...] = ()) -> None:
        """The pod is not bound, and nothing that is under way can bind it."""
        attempt = self._attempts.pop(uid, None)
        for key in attempt.claims if attempt else (use.claim for use in uses):
            self._reservations.release(key, uid)
            self._work_on(key)

    def binding(self, uid: str) -> None:
        """From here on only the bind's failure releases its claims."""
        self._attempts.pop(uid, None)

    def release_all(self) -> None:
        for uid in list(self._attempts):
            self.release(uid)

    def _changed(self, key: str) -> None:
        if changed := self._changes.pop(key, None):
            changed.set()
        if key in self._reservations.wanted:
            self._work_on(key)
        if not self._reservations.leftovers(key):
            self._leftovers.pop(key, None)
        elif key not in self._leftovers:
            self._leftovers[key] = _now() + LEFTOVER_SECONDS
            self._stirred.set()

    async def _change(self, key: str, seconds: float | None = None) -> None:
        await wait_for(self._changes.setdefault(key, asyncio.Event()), seconds)

    async def _sweep(self, key: str) -> None:
        for uid in self._reservations.leftovers(key):
            # The earlier leader's bind may have landed unseen.
            found = await pods.fetch(self._api, pod) if (pod := self._pods.get(uid)) else None
            if found and not found["spec"].get("nodeName") and uid in self._reservations.leftovers(key):
                self._reservations.release(key, uid)
        self._changed(key)
        self._work_on(key)

    def _work_on(self, key: str) -> None:
        if key not in self._working:
            self._working.add(key)
            self._start(self._work(key))

    async def _work(self, key: str) -> None:
        try:
            while await self._step(key):
                pass
        except Exception as error:
            if not (waiting := self._waiting(key)):
                raise
            for attempt in waiting.values():
                attempt.outcome.set_exception(error)
        finally:
            self._working.discard(key)

    async def _step(self, key: str) -> bool:
        """Tells whether there may be more to do."""
        reservations = self._reservations
        claim, plan = reservations.claims.get(key), reservations.plans.get(key)
        wanted, released = reservations.wanted.get(key, {}), reservations.released.get(key, set())
        if claim is None or (wanted and not (claim.grant or plan)):
            return self._fail(key, f"ResourceClaim {_name(key)} is gone.")
        if claim.grant is None:
            return await self._allocate(key, claim, plan) if plan else False
        self._answer(key)
        consumers = {uid: consumer for uid, consumer in claim.consumers.items() if uid not in released}
        void = reservations.in_force(key) is None
        if not void or (plan and plan.results == claim.grant.results):
            consumers |= {uid: each for uid, each in wanted.items() if uid not in released}
        if consumers.keys() == claim.consumers.keys():
            return False
        status: dict[str, Any] = {"reservedFor": list(consumers.values()) or None}
        if void and not consumers:
            # The controller clears only an allocation whose last pod it has taken off itself.
            status |= {"allocation": None, "devices": None}
        return await self._write(key, claim, None, status)

    async def _allocate(self, key: str, claim: DeviceClaim, plan: Grant) -> bool:
        if rival := self._rival(key, plan):
            other, device = rival
            if self._reservations.in_force(other) and other not in self._working:
                return self._fail(key, f"Device {device} is taken by {named('claim', other)}.")
            began = _now()
            await self._change(other, _CONTROLLER_SECONDS)
            if _now() >= began + _CONTROLLER_SECONDS:
                self._work_on(other)
            return True
        allocation = spell(plan, claim, self._devices.inventory.classes)
        consumers = list(self._reservations.wanted[key].values())
        return await self._write(key, claim, plan, {"allocation": allocation, "reservedFor": consumers})

    async def _write(
        self, key: str, claim: DeviceClaim, grant: Grant | None, status: Mapping[str, Any]
    ) -> bool:
        reservations = self._reservations
        path = _path(key)
        reservations.begin_write(key, grant)
        versions, reply = [claim.version], None
        # Without the finalizer, the controller would never free the devices.
        if (
            grant
            and FINALIZER not in claim.finalizers
            and (reply := await protect(self._api, path, claim)).ok
        ):
            versions.append(reply.json()["metadata"]["resourceVersion"])
        if reply is None or reply.ok:
            body = {"metadata": {"resourceVersion": versions[-1]}, "status": status}
            reply = await self._api.call("PATCH", f"{path}/status", body, content_type=MERGE_PATCH)
        # A write that the server has made nothing of, as a webhook can see to, would be waited for in vain.
        done = (
            reply.json()["metadata"]["resourceVersion"] not in versions
            if reply.ok
            else reply.status in (404, 409)
        )
        while done and (seen := reservations.claims.get(key)) and seen.version in versions:
            await self._change(key)
        reservations.end_write(key)
        if not done:
            cause = "the write changed nothing" if reply.ok else reply.message[:600]
            log.warning("cannot write a claim", claim=key, error=cause)
            self._fail(key, f"The server refused to allocate claim {_name(key)}: {cause}")
            reservations.reinstate(key)
        return done

    def _rival(self, key: str, grant: Grant) -> tuple[str, str] | None:
        return rival_of(self._devices.inventory, self._reservations, key, grant)

    def _waiting(self, key: str) -> dict[str, _Attempt]:
        attempts = {uid: self._attempts.get(uid) for uid in self._reservations.wanted.get(key, ())}
        return {uid: attempt for uid, attempt in attempts.items() if attempt and not attempt.outcome.done()}

    def _fail(self, key: str, message: str) -> bool:
        for attempt in self._waiting(key).values():
            attempt.outcome.set_result(message)
        return False

    def _answer(self, key: str) -> None:
        for uid, attempt in self._waiting(key).items():
            if all(self._is_reserved(each, uid) for each in attempt.claims):
                objections = (self._objection(each, attempt.node) for each in attempt.claims)
                objection = next(filter(None, objections), None)
                if objection or not self._awaited(attempt.claims):
                    attempt.outcome.set_result(objection)

    def _awaited(self, claims: Iterable[str]) -> str | None:
        """A binding condition that is not met yet."""
        for key in claims:
            claim, grant = self._reservations.claims.get(key), self._reservations.grant(key)
            for result in grant.results if grant else ():
                for condition in result.binding.conditions:
                    if claim and (result.device, condition) not in claim.conditions:
                        return f"device {'/'.join(result.device)} has yet to report {condition}"
        return None

    def _is_reserved(self, key: str, uid: str) -> bool:
        claim = self._reservations.claims.get(key)
        return bool(claim and uid in claim.consumers and uid not in self._reservations.released.get(key, ()))

    def _objection(self, key: str, node: str) -> str | None:
        """Another scheduler may have been quicker, with this claim or with one of its devices."""
        claim, spec = self._reservations.claims[key], self._devices.nodes.get(node)
        grant = claim.grant
        if not (grant and spec and grant.reaches(spec)):
            return f"Node {node} cannot reach the devices of claim {_name(key)}."
        for result in grant.results:
            for failure in result.binding.failures:
                if (result.device, failure) in claim.conditions:
                    return f"Device {'/'.join(result.device)} of claim {_name(key)} reports {failure}."
        if tainted := self._devices.tainted(claim.spec, grant):
            return f"Claim {_name(key)} has {tainted}."
        rival = self._rival(key, grant)
        return f"Device {rival[1]} is also given to {named('claim', rival[0])}." if rival else None


def _path(key: str) -> str:
    return "/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims/{}".format(*key.split("/"))


def _name(key: str) -> str:
    return key.partition("/")[2]


def _now() -> float:
    return asyncio.get_running_loop().time()
