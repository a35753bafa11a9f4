"""Turns what the watches see into facts for the core, and keeps the rules' own knowledge up to date."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

from dibs_core.decisions import Notice
from dibs_core.facts import (
    Fact,
    NamespaceChanged,
    NamespaceGone,
    NamespaceQuotaChanged,
    NodeChanged,
    NodeGone,
    NomineeChanged,
    PodChanged,
    PodGone,
    RulesChanged,
)
from dibs_core.records import NamespaceSpec, NodeSpec, Pod, Problem, Reason, Shape, Source
from dibs_shim.devices.tracker import DeviceTracker
from dibs_shim.node_rules import KubernetesRules
from dibs_shim.objects import annotations, kinds, names, storage
from dibs_shim.objects.cluster import read_budget, read_node, read_quota
from dibs_shim.objects.kinds import Catalog, Kind, Presence
from dibs_shim.objects.models.base import ApiObject
from dibs_shim.objects.models.cluster import NodeObject, QuotaObject
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.objects.owners import Bystander, bystander
from dibs_shim.rules.taints import NodeTaints, Taint
from dibs_shim.rules.templates import PodTemplate, pod_template
from dibs_shim.workloads import membership
from dibs_shim.workloads.pod import OUTCOMES, UNKNOWN_SIZE, PodReader
from dibs_shim.workloads.readers import podgroups
from dibs_shim.workloads.readers.interface import WorkloadKind, WorkloadObject
from dibs_shim.workloads.tracker import News, Tracker

_Record = TypeVar("_Record")
_Handler = Callable[[str, Any], list[Fact]]
"""Takes an object's `name` or `namespace/name`, and the object, or None if it is gone."""

OPTIONAL_KINDS = (*kinds.DEVICE_KINDS, kinds.TAINT_RULES, *membership.KINDS)
REVIEWS_PER_TURN = 500

_UNREADABLE_POD = Problem(Reason.UNSUPPORTED, "The pod has a field that dibs cannot read.")
_UNREADABLE_NODE = NodeTaints(hard=(Taint("dibs/unreadable", "", "NoSchedule"),), cordoned=True)


class Translator:
    """Each method returns only news: nothing, where no record that the core reads has changed."""

    def __init__(self, scheduler_names: Collection[str], trust_user_annotation: bool) -> None:
        self.rules = KubernetesRules()
        self.pods: dict[str, Pod] = {}
        """By uid, what the core has been told."""
        self.bystanders: dict[str, Bystander] = {}
        """By uid, so that people can be told why dibs does not schedule them."""
        self.outdated: list[str] = []
        """The uids of pods that another object's change may bear on: too many for one turn."""
        self.catalog = Catalog()
        self.workloads = Tracker(self.catalog, self.pods)
        if names.VOLCANO in scheduler_names:
            # Its groups come before their pods.
            self.catalog.want(podgroups.VOLCANO)
        self._reader = PodReader(scheduler_names, trust_user_annotation)
        self._nodes: dict[str, NodeSpec] = {}
        self._namespaces: dict[str, NamespaceSpec] = {}
        self._nominees: dict[str, Pod] = {}
        self._keys: dict[str, str] = {}
        self._uids: dict[tuple[Kind, str], str] = {}
        self.devices = DeviceTracker(self.rules.devices_by_claim, self.catalog, self.pods, self._nodes)
        volumes = self.rules.volumes
        self._handlers: dict[Kind, _Handler] = {
            kinds.NODES: self._node,
            kinds.NAMESPACES: self._namespace,
            kinds.QUOTAS: self._quota,
            kinds.PRIORITY_CLASSES: self._priority_class,
            kinds.BUDGETS: _for_rules(read_budget, self.rules.disruption_budgets.set),
            kinds.VOLUMES: _for_rules(storage.read_volume, volumes.set_volume),
            kinds.CLAIMS: _for_rules(storage.read_claim, volumes.set_claim),
            kinds.STORAGE_CLASSES: _for_rules(storage.read_class, volumes.set_class),
            kinds.CSI_NODES: _for_rules(storage.read_limits, volumes.set_limits),
            kinds.CSI_DRIVERS: _for_rules(storage.read_driver, volumes.set_driver),
            kinds.CAPACITIES: _for_rules(storage.read_capacity, volumes.set_capacity),
            kinds.ATTACHMENTS: _for_rules(storage.read_attachment, volumes.set_attachment),
            **self.devices.handlers,
        }

    @property
    def behind(self) -> bool:
        """Whether `review` has something to do."""
        return bool(self.outdated or self.workloads.outdated or self.devices.behind)

    def changed(self, kind: Kind, obj: ApiObject) -> News:
        """`obj` was listed, added or modified, and is a `kind.model`."""
        if isinstance(obj, PodObject):
            return [*self._pod(obj), *self._tell_nominee(obj.metadata.uid, self._nominee(obj))]
        if isinstance(kind, WorkloadKind) and isinstance(obj, WorkloadObject):
            return [*self.workloads.changed(kind, obj)]
        meta = obj.metadata
        key = f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name
        # After a relist, an object's successor can arrive before the news that it is gone.
        self._keys.pop(self._uids.get((kind, key), ""), None)
        self._keys[meta.uid], self._uids[kind, key] = key, meta.uid
        return [*self._handlers[kind](key, obj)]

    def removed(self, kind: Kind, uid: str) -> list[Fact]:
        if kind is kinds.PODS:
            self.bystanders.pop(uid, None)
            return [*self._forget_pod(uid), *self._tell_nominee(uid, None)]
        if isinstance(kind, WorkloadKind):
            return self.workloads.removed(uid)
        key = self._keys.pop(uid, None)
        if key is None:
            return []
        del self._uids[kind, key]
        return self._handlers[kind](key, None)

    def unreadable(self, kind: Kind, raw: Mapping[str, Any]) -> list[Fact]:
        """Its model refused it. A pod waits or closes its node, a node closes, the rest stay as last seen."""
        uid, name = _text(raw, "metadata", "uid"), _text(raw, "metadata", "name")
        if kind is kinds.NODES and name in self._nodes:
            return self._tell_node(replace(self._nodes[name], taints=_UNREADABLE_NODE))
        if kind is not kinds.PODS or not uid:
            return []
        node, scheduler = _text(raw, "spec", "nodeName"), _text(raw, "spec", "schedulerName")
        ours = scheduler in self._reader.scheduler_names
        if _text(raw, "status", "phase") in OUTCOMES or not (node or ours):
            return self.removed(kind, uid)
        pod = self.pods.get(uid) or Pod(
            uid, _text(raw, "metadata", "namespace"), name, Shape.of(UNKNOWN_SIZE)
        )
        if not node and not pod.application:
            template = PodTemplate(scheduler, "", (), "", "")
            pod = replace(pod, application=annotations.generated_id(name, uid), template=template)
        told = self._tell_pod(replace(pod, node=node or None, problem=_UNREADABLE_POD))
        return [*told, *self._tell_nominee(uid, None)]

    def answered(self, kind: Kind, presence: Presence) -> list[Fact]:
        """An optional kind has been looked for. If it is lacking, its objects have been `removed`."""
        before, self.catalog[kind] = self.catalog[kind], presence
        if isinstance(kind, WorkloadKind):
            self.workloads.answered(kind, before)
        self.devices.answered(kind, before)
        return []

    def surroundings(self) -> list[Fact]:
        """All that the core has been told, but for the pods."""
        quotas = self.rules.quotas
        return [
            *map(NamespaceChanged, self._namespaces.values()),
            *(NamespaceQuotaChanged(name, quotas.left(name)) for name in quotas.namespaces()),
            *map(NodeChanged, self._nodes.values()),
            *(NomineeChanged(uid, pod) for uid, pod in self._nominees.items()),
            *self.workloads.facts(),
        ]

    def review(self, most: int) -> News:
        """Brings so many of the outdated pods and applications up to date."""
        return [*self._review_pods(most), *self.workloads.review(most), *self.devices.review()]

    def _review_pods(self, most: int) -> list[Fact]:
        pods = [self.pods.get(self.outdated.pop()) for _ in range(min(most, len(self.outdated)))]
        return [
            fact
            for pod in pods
            if pod and pod.application and pod.evict_last != self._reader.spares(pod_template(pod))
            for fact in self._tell_pod(replace(pod, evict_last=not pod.evict_last))
        ]

    def _pod(self, obj: PodObject) -> News:
        meta, spec = obj.metadata, obj.spec
        ours = spec.scheduler_name in self._reader.scheduler_names
        if aside := bystander(obj, ours):
            self.bystanders[meta.uid] = aside
        else:
            self.bystanders.pop(meta.uid, None)
        if ours:
            matters = spec.node_name or not (spec.scheduling_gates or meta.deletion_timestamp)
        else:
            matters = spec.node_name and obj.status.phase not in OUTCOMES
        if not matters:
            return [*self._forget_pod(meta.uid)]
        new = meta.uid not in self.pods
        pod = self._reader.read(obj)
        told = self._tell_pod(pod)
        ties = cast("membership.Ties | None", pod_template(pod).ties) if ours else None
        before, after = self.workloads.pod_changed(pod, ties)
        news = [*before, *told, *after]
        declared = pod.gang and pod.gang.source is not Source.INFERRED
        alone = new and not (pod.node or pod.outcome or declared or pod.group or pod.problem)
        if alone and (message := annotations.ignored_pod_group(meta, spec)):
            news.append(Notice(pod, "PodGroupIgnored", message, warning=True))
        if new and not (pod.node or pod.outcome) and (mistake := annotations.misspelt(meta)):
            news.append(Notice(pod, "SettingIgnored", mistake, warning=True))
        return news

    def _nominee(self, obj: PodObject) -> Pod | None:
        spec, status = obj.spec, obj.status
        if (
            not status.nominated_node_name
            or spec.node_name
            or spec.scheduler_name in self._reader.scheduler_names
        ):
            return None
        if spec.scheduling_gates or obj.metadata.deletion_timestamp or status.phase in OUTCOMES:
            return None
        return replace(self._reader.read(obj), node=status.nominated_node_name)

    def _tell_nominee(self, uid: str, pod: Pod | None) -> list[Fact]:
        old = self._nominees.pop(uid, None)
        if pod:
            self._nominees[uid] = pod
        return [] if old == pod else [NomineeChanged(uid, pod)]

    def _forget_pod(self, uid: str) -> list[Fact]:
        self.devices.forget(uid)
        return [PodGone(uid), *self.workloads.pod_gone(uid)] if self.pods.pop(uid, None) else []

    def _tell_pod(self, pod: Pod) -> list[Fact]:
        old, pod = self.pods.get(pod.uid), self.devices.pod(pod)
        # Gangs that compare equal can still differ in what their placeholders carry.
        same = old is not None and old.node == pod.node and old.gang is pod.gang and old == pod
        # The bind must not overwrite what the pod has come to say to autoscalers.
        if old and same and (pod.node or old.template == pod.template):
            return []
        self.pods[pod.uid] = pod
        return [PodChanged(pod)]

    def _node(self, name: str, obj: NodeObject | None) -> list[Fact]:
        if obj:
            return self._tell_node(read_node(obj))
        del self._nodes[name]
        return [NodeGone(name)]

    def _tell_node(self, node: NodeSpec) -> list[Fact]:
        node = self.devices.node(node)
        if self._nodes.get(node.name) == node:
            return []
        self._nodes[node.name] = node
        return [NodeChanged(node)]

    def _namespace(self, name: str, obj: ApiObject | None) -> list[Fact]:
        relabelled = self.rules.census.set_namespace(name, obj.metadata.labels if obj else None)
        facts: list[Fact] = [RulesChanged()] if relabelled else []
        old = self._namespaces.pop(name, None)
        if not obj:
            return [*facts, NamespaceGone(name)]
        spec = self._namespaces[name] = annotations.namespace_spec(obj.metadata)
        return facts if spec == old else [*facts, NamespaceChanged(spec)]

    def _quota(self, key: str, obj: QuotaObject | None) -> list[Fact]:
        namespace = key.partition("/")[0]
        changed = self.rules.quotas.set(key, read_quota(obj) if obj else None)
        return [NamespaceQuotaChanged(namespace, self.rules.quotas.left(namespace))] if changed else []

    def _priority_class(self, name: str, obj: ApiObject | None) -> list[Fact]:
        spared = obj is not None and annotations.allows_preemption(obj.metadata) is False
        if spared == (name in self._reader.spared_classes):
            return []
        self._reader.spared_classes ^= {name}
        self.outdated = list(self.pods)
        return self._review_pods(REVIEWS_PER_TURN)


def _for_rules(read: Callable[[Any], _Record], store: Callable[[str, _Record | None], bool]) -> _Handler:
    return lambda key, obj: [RulesChanged()] if store(key, read(obj) if obj else None) else []


def _text(raw: Mapping[str, Any], section: str, field: str) -> str:
    fields = raw.get(section)
    value = fields.get(field) if isinstance(fields, dict) else None
    return value if isinstance(value, str) else ""
