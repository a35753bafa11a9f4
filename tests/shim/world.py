"""A translator and its rules, fed with manifests. The builders are in tests/integration/manifests.py."""

import json
from itertools import count
from typing import NamedTuple

from dibs_core.facts import NodeChanged
from dibs_core.records import Shape, Traits
from dibs_shim.objects.kinds import KINDS
from dibs_shim.translate import OPTIONAL_KINDS, Translator
from tests.integration import manifests

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_NAMESPACED = (
    "Pod",
    "PersistentVolumeClaim",
    "ResourceQuota",
    "PodDisruptionBudget",
    "ResourceClaim",
    "ResourceClaimTemplate",
)


def kind_of(manifest):
    name = manifest["kind"].lower()
    api = f"/{manifest['apiVersion']}" if "apiVersion" in manifest else ""
    plurals = (f"{name}s", f"{name}es", f"{name[:-1]}ies")
    return next(kind for kind in (*KINDS, *OPTIONAL_KINDS) if kind.name in plurals and kind.api.endswith(api))


def api_object(kind, name, metadata=None, **fields):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def owned(manifest, kind, name, uid="owner-0a1b2c"):
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": uid, "controller": True}]
    return manifest


class StandIn(NamedTuple):
    """A missing member: as much of a pod as the rules look at."""

    shape: Shape
    traits: Traits


class World:
    def __init__(self, trust_user_annotation=False):
        self.translator = Translator(["dibs"], trust_user_annotation)
        self.rules = self.translator.rules
        self.nodes = {}
        self._numbers = count()

    def put(self, *objects):
        """Returns the news."""
        news = []
        for manifest in objects:
            metadata, kind = manifest["metadata"], kind_of(manifest)
            metadata.setdefault("uid", f"uid-{next(self._numbers):06}")
            if manifest["kind"] in _NAMESPACED:
                metadata.setdefault("namespace", "ml")
            news += self.translator.changed(kind, kind.model.from_json(json.dumps(manifest)))
        for fact in news:
            if isinstance(fact, NodeChanged):
                self.nodes[fact.node.name] = fact.node
                self.rules.set_node(fact.node)
        return news

    def remove(self, manifest):
        return self.translator.removed(kind_of(manifest), manifest["metadata"]["uid"])

    def add_node(self, name, labels=None, **spec):
        self.put(api_object("Node", name, {"labels": {HOST: name, **(labels or {})}}, spec=spec))

    def read(self, manifest):
        self.put(manifest)
        return self.translator.pods[manifest["metadata"]["uid"]]

    def pod(self, name="p", **fields):
        return self.read(manifests.pod(name, **fields))

    def place(self, node, pod=None, **fields):
        pod = pod or self.pod(**fields)
        self.rules.add(pod.traits, node)
        return pod

    def verdicts(self, pod):
        judge = self.rules.filter(pod.shape, pod.traits) or (lambda node: None)
        return {
            name: self.rules.static_filter(pod.shape.selector, n) or judge(n)
            for name, n in self.nodes.items()
        }

    def suits(self, pod=None, **fields):
        """The names of the nodes that no rule refuses, run together."""
        return "".join(
            name for name, refusal in self.verdicts(pod or self.pod(**fields)).items() if not refusal
        )

    def prefers(self, **fields):
        """The names of the nodes with no penalty, run together; None if no soft rule applies."""
        pod = self.pod(**fields)
        penalty = self.rules.penalty(pod.shape, pod.traits)
        return penalty and "".join(name for name, node in self.nodes.items() if penalty(node) == 0)
