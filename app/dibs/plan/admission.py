"""What the API server, the webhook and Kubernetes' controllers add to a pod before a scheduler sees it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy

from dibs.check.models import without_nulls
from dibs.check.namespaces import Namespaces
from dibs.webhook.review import Object, dig
from dibs_shim.api.client import Client
from dibs_shim.objects import kinds
from dibs_shim.objects.names import USER_INFO
from dibs_shim.queuefile.source import Spot

_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


class Refused(Exception):
    """The API server would not make the pod."""


class Admission:
    """An object in the files stands in for the cluster's of that name."""

    def __init__(self, api: Client, items: Sequence[Spot], namespaces: Namespaces) -> None:
        self.notes: list[str] = []
        self._api, self._items, self._namespaces = api, items, namespaces
        self._listed: dict[tuple[str, str], dict[str, Object]] = {}
        self._stamp = ""

    async def ask_who(self) -> None:
        """Anyone may ask that, and nothing is stored."""
        body = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        reply = await self._api.send("POST", _REVIEWS, body)
        if user := reply.ok and dig(reply.json(), "status", "userInfo"):
            self._stamp = json.dumps({"user": user.get("username"), "groups": user.get("groups") or []})

    def in_files(self, kind: str, namespace: str = "") -> dict[str, Object]:
        return {
            str(item.at("metadata", "name").value): without_nulls(item.value)
            for item in self._items
            if item.at("kind").value == kind and namespace in ("", self._namespaces.of(item).spec.name)
        }

    async def objects(self, kind: str, api: str, plural: str, namespace: str = "") -> dict[str, Object]:
        """By name."""
        if (plural, namespace) not in self._listed:
            reply = await self._api.send(
                "GET", f"{api}{f'/namespaces/{namespace}' * bool(namespace)}/{plural}"
            )
            if not (reply.ok or reply.status == 404):
                self.notes.append(f"The plan does without {plural}, which cannot be listed.")
            found = (reply.json().get("items") or ()) if reply.ok else ()
            live = {item["metadata"]["name"]: item for item in found}
            self._listed[plural, namespace] = live | self.in_files(kind, namespace)
        return self._listed[plural, namespace]

    async def admit(self, template: Spot, namespace: str, scheduler_name: str) -> Object:
        pod = deepcopy(without_nulls(template.value))
        metadata, spec = pod.setdefault("metadata", {}), pod.setdefault("spec", {})
        if self._namespaces[namespace].managed:
            if spec.get("schedulerName", "default-scheduler") == "default-scheduler":
                spec["schedulerName"] = scheduler_name
            if self._stamp:
                metadata.setdefault("annotations", {}).setdefault(USER_INFO, self._stamp)
        await self._give_priority(spec)
        await self._give_requests(spec, namespace)
        await self._give_runtime(spec)
        self._drop_future_volumes(spec, namespace)
        return {"metadata": metadata, "spec": spec}

    async def _give_priority(self, spec: Object) -> None:
        classes = await self.objects("PriorityClass", kinds.PRIORITY_CLASSES.api, "priorityclasses")
        usual = next((name for name, each in classes.items() if each.get("globalDefault")), None)
        if not (name := spec.get("priorityClassName") or usual):
            return
        if name not in classes:
            raise Refused(f"there is no PriorityClass {name}")
        spec["priority"] = classes[name].get("value", 0)
        spec["preemptionPolicy"] = classes[name].get("preemptionPolicy", "")

    async def _give_requests(self, spec: Object, namespace: str) -> None:
        ranges = await self.objects("LimitRange", "/api/v1", "limitranges", namespace)
        limits = [limit for each in ranges.values() for limit in dig(each, "spec", "limits") or ()]
        usual: Object = {}
        for limit in limits:
            for key in (
                ("defaultRequest", "default", "max", "min") if dig(limit, "type") == "Container" else ()
            ):
                usual = (dig(limit, key) or {}) | usual
        for container in (*spec.get("initContainers", ()), *spec.get("containers", ())) if usual else ():
            resources = container.setdefault("resources", {})
            resources["requests"] = usual | resources.get("limits", {}) | resources.get("requests", {})

    async def _give_runtime(self, spec: Object) -> None:
        if not (name := spec.get("runtimeClassName")):
            return
        classes = await self.objects("RuntimeClass", "/apis/node.k8s.io/v1", "runtimeclasses")
        with suppress(KeyError):
            spec["overhead"] = classes[name]["overhead"]["podFixed"]
        scheduling = dig(classes.get(name), "scheduling") or {}
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
        spec["tolerations"] = [*spec.get("tolerations", ()), *scheduling.get("tolerations", ())]

    def _drop_future_volumes(self, spec: Object, namespace: str) -> None:
        coming, volumes = self.in_files("PersistentVolumeClaim", namespace), spec.get("volumes", ())
        spec["volumes"] = [
            volume
            for volume in volumes
            if not (dig(volume, "ephemeral") or dig(volume, "persistentVolumeClaim", "claimName") in coming)
        ]
        if len(spec["volumes"]) < len(volumes):
            self.notes.append("Volumes that the manifest has yet to create are taken to suit any node.")
