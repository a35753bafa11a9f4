"""As much of an API server and its claim controller as devices need, in memory."""

import copy
import json
from collections import Counter, defaultdict, deque
from datetime import UTC, datetime
from itertools import count

from dibs.sandbox.admission import quantity
from dibs.sandbox.devices import Drivers, claim_names
from dibs.sandbox.kubelet import is_over
from dibs_shim.api.client import Reply
from tests.integration.devices import FINALIZER, GPU, devices_of

NAMESPACE = "ml"
_NAMESPACED = ("Pod", "ResourceClaim", "ResourceClaimTemplate", "ResourceQuota", "Job")


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _merge(into, patch):
    for key, value in patch.items():
        if value is None:
            into.pop(key, None)
        elif isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = json.loads(json.dumps(value), object_hook=_without_nulls)


def _amounts(owner, values):
    return {(*owner, name): quantity(each["value"]) for name, each in values.items()}


def _without_nulls(fields):
    return {key: value for key, value in fields.items() if value is not None}


class Server:
    """Raises as soon as a device is overdrawn, or a pod is bound that a kubelet would fail."""

    def __init__(self, now):
        self.objects = defaultdict(dict)
        self.events = defaultdict(deque)
        """By kind, what the watch has yet to deliver: the object, and whether it is gone."""
        self._now = now
        self._versions = count(1)
        self._drivers = Drivers()

    def create(self, manifest):
        item = copy.deepcopy(manifest)
        item["metadata"] |= {"uid": f"uid-{next(self._versions):06}", "creationTimestamp": stamp(self._now())}
        if item["kind"] in _NAMESPACED:
            item["metadata"]["namespace"] = NAMESPACE
        item.setdefault("status", {})
        self.objects[item["kind"]][item["metadata"]["name"]] = item
        return self.patch(item["kind"], item["metadata"]["name"], {})

    def patch(self, kind, name, patch):
        item = self.objects[kind][name]
        _merge(item, patch)
        item["metadata"]["resourceVersion"] = str(next(self._versions))
        self.events[kind].append((copy.deepcopy(item), False))
        if kind == "Pod" and is_over(item):
            self._drivers.release(item["metadata"]["uid"])
        if kind == "ResourceClaim":
            self._check_devices()
        return item

    def _check_devices(self):
        """As if a pod ran on every allocation."""
        claims = [claim for claim in self.objects["ResourceClaim"].values() if devices_of(claim)]
        results = [each for claim in claims for each in claim["status"]["allocation"]["devices"]["results"]]
        results = [each for each in results if not each.get("adminAccess")]
        taken = Counter((each["pool"], each["device"], each.get("shareID")) for each in results)
        assert max(taken.values(), default=1) == 1, f"A device is in two claims: {taken}"
        left = Counter()
        for spec in (piece["spec"] for piece in self.objects["ResourceSlice"].values()):
            pool = spec["pool"]["name"]
            for each in spec.get("sharedCounters", []):
                left.update(_amounts((pool, each["name"]), each["counters"]))
            for device in spec.get("devices", []):
                here = [each for each in results if (each["pool"], each["device"]) == (pool, device["name"])]
                for each in device.get("consumesCounters", []) if here else ():
                    left.subtract(_amounts((pool, each["counterSet"]), each["counters"]))
                for name, amount in _amounts((), device.get("capacity", {}) if here else {}).items():
                    used = sum(quantity(each.get("consumedCapacity", {}).get(name[0], 0)) for each in here)
                    left[pool, device["name"], name] = amount - used
        assert not -left, f"More is allocated than there is: {-left}"

    def delete(self, kind, name):
        if item := self.objects[kind].pop(name, None):
            self.events[kind].append((item, True))
            self._drivers.release(item["metadata"]["uid"])

    def answer(self, method, path, body):
        if path.endswith("/resourceclaims"):
            if body["metadata"]["name"] in self.objects["ResourceClaim"]:
                return Reply(409, b"exists")
            return Reply(201, json.dumps(self.create(body)).encode())
        _, _, plural, name, *part = path[path.index("namespaces/") :].split("/")
        kind = {"pods": "Pod", "resourceclaims": "ResourceClaim"}[plural]
        item, asked = self.objects[kind].get(name), (body or {}).get("metadata", {})
        if item is None:
            return Reply(404, b"not found")
        if any(asked.get(key) not in (None, item["metadata"][key]) for key in ("uid", "resourceVersion")):
            return Reply(409, b"conflict")
        if part == ["binding"]:
            if "nodeName" in item["spec"]:
                return Reply(409, b"bound already")
            self._bind(item, body)
        elif method == "DELETE":
            self.delete(kind, name)
        elif method == "PATCH":
            status = body.get("status", {})
            assert not (status.get("allocation") and devices_of(item)), "An allocation cannot be changed"
            self.patch(kind, name, body)
            assert "allocation" in item["status"] or "reservedFor" not in item["status"]
        return Reply(200, json.dumps(item).encode())

    def _bind(self, pod, binding):
        name, node = pod["metadata"]["name"], binding["target"]["name"]
        slices = self.objects["ResourceSlice"].values()
        refusal = self._drivers.prepare(
            pod, self.objects["Node"][node], self.objects["ResourceClaim"].get, slices
        )
        assert refusal is None, refusal
        requests = (each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"])
        lacking = (
            any(GPU in each for each in requests)
            and GPU not in self.objects["Node"][node]["status"]["allocatable"]
        )
        assert name.startswith("dibs-") or not lacking or "extendedResourceClaimStatus" in pod["status"]
        status = {"phase": "Running", "startTime": stamp(self._now())}
        metadata = {"annotations": binding["metadata"]["annotations"]}
        self.patch("Pod", name, {"metadata": metadata, "spec": {"nodeName": node}, "status": status})

    def chores(self):
        """What the claim controller has to do, each as a function."""
        pods = self.objects["Pod"]
        live = {pod["metadata"]["uid"] for pod in pods.values() if not is_over(pod)}
        for name, pod in pods.items():
            made = pod["metadata"]["uid"] not in live or "" not in claim_names(pod)
            entry = None if made else pod["spec"]["resourceClaims"][-1]
            if entry and entry["resourceClaimTemplateName"] in self.objects["ResourceClaimTemplate"]:
                yield lambda name=name, entry=entry: self._generate(name, entry)
        for name, claim in self.objects["ResourceClaim"].items():
            consumers = claim["status"].get("reservedFor", [])
            owners = {owner["uid"] for owner in claim["metadata"].get("ownerReferences", [])}
            if (
                kept := [each for each in consumers if each.get("uid") in live or each["resource"] != "pods"]
            ) != consumers:
                yield lambda name=name, kept=kept: self._clean(name, kept)
            elif owners - live and not consumers:
                yield lambda name=name: self.delete("ResourceClaim", name)

    def _generate(self, pod, entry):
        name, uid = f"{pod}-{entry['name']}", self.objects["Pod"][pod]["metadata"]["uid"]
        if name in self.objects["ResourceClaim"]:
            statuses = [{"name": entry["name"], "resourceClaimName": name}]
            self.patch("Pod", pod, {"status": {"resourceClaimStatuses": statuses}})
            return
        template = self.objects["ResourceClaimTemplate"][entry["resourceClaimTemplateName"]]
        metadata = {"name": name, "ownerReferences": [{"uid": uid, "controller": True}]}
        self.create({"kind": "ResourceClaim", "metadata": metadata, "spec": template["spec"]["spec"]})

    def _clean(self, name, kept):
        patch = {"status": {"reservedFor": kept or None}}
        if not kept and FINALIZER in self.objects["ResourceClaim"][name]["metadata"].get("finalizers", []):
            patch = {"metadata": {"finalizers": None}, "status": {"reservedFor": None, "allocation": None}}
        self.patch("ResourceClaim", name, patch)
