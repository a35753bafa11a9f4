"""The constraints of a waiting gang's placeholder, which an autoscaler must judge as it would the member.

A placeholder has none of the workload's labels, so a term that selects members misses their placeholders.
Its twin is the same term, selecting those placeholders by a label of dibs' own.
"""

import hashlib
from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any

from dibs_core.decisions import CreatePlaceholder
from dibs_shim.node_rules import KubernetesRules
from dibs_shim.objects import names
from dibs_shim.rules.labels import Requirement, Requirements, equal_to
from dibs_shim.rules.ports import EVERY_ADDRESS
from dibs_shim.rules.selectors import NodeDemands, selector_of
from dibs_shim.rules.templates import group_template
from dibs_shim.rules.traits import PodQuery, Scope, Term, traits_of

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_MOST_NODE_TERMS = 256


def digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


class PlaceholderConstraints:
    """What a placeholder takes on. Outside a waiting gang, that is its group's constraints as declared."""

    def __init__(self, hold: CreatePlaceholder, rules: KubernetesRules) -> None:
        self.labels: dict[str, str] = {}
        self.ports: list[dict[str, Any]] = []
        self.spec_fields = group_template(hold.group).constraints
        if not (hold.models or hold.topology):
            return
        application = hold.owner.application or ""
        self.labels = {names.GANG: digest(application), names.GROUP: digest(application, hold.group.name)}
        model = next((pod for pod in hold.models if pod.group == hold.group.name), None)
        selector, traits = rules.member_template(hold.group, model, None)
        self._census = rules.census
        self._topology = hold.topology
        self._mirrored = bool(hold.topology) or any(rules.counts_peers(pod.traits) for pod in hold.models)
        self._home = Scope(frozenset([hold.owner.namespace]))
        self._own = traits_of(traits)
        self._groups = {digest(application, pod.group or ""): traits_of(pod.traits) for pod in hold.models}
        self._groups[self.labels[names.GROUP]] = self._own
        self.ports = [
            {"containerPort": number, "hostPort": number, "protocol": protocol}
            | ({} if address == EVERY_ADDRESS else {"hostIP": address})
            for number, protocol, address in dict.fromkeys(self._own.ports)
        ]
        self.spec_fields = self._merge(self.spec_fields, selector_of(selector).demands)

    def _merge(self, declared: Mapping[str, Any], demands: NodeDemands) -> dict[str, Any]:
        """The hard rules are the missing member's. Tolerations and wishes stay the group's."""
        required = {
            "nodeAffinity": _node_affinity(demands),
            "podAffinity": list(map(self._term, self._attractions())),
            "podAntiAffinity": list(map(self._term, self._repulsions())),
        }
        affinity = dict(declared.get("affinity", {}))
        for kind, terms in required.items():
            if terms:
                affinity[kind] = {**affinity.get(kind, {}), _REQUIRED: terms}
        spreads = declared.get("topologySpreadConstraints", ())
        wishes = [spread for spread in spreads if spread["whenUnsatisfiable"] != "DoNotSchedule"]
        return {
            **declared,
            "nodeSelector": {key: "".join(values) for key, _, values in demands.labels},
            "affinity": affinity or None,
            "topologySpreadConstraints": [*self._spreads(), *wishes],
        }

    def _twin(self, pods: PodQuery) -> PodQuery | None:
        """The placeholders of the groups whose members are among these pods."""
        groups = frozenset(
            name for name, traits in self._groups.items() if self._census.matches(pods, traits)
        )
        return PodQuery((Requirement(names.GROUP, "In", groups),), (self._home,)) if groups else None

    def _attractions(self) -> list[Term]:
        """A pod counts only if it matches all the terms, so twins replace theirs, and cannot join others."""
        terms, all_twins = [], True
        for pods, keys in self._own.neighbours.attractions:
            # Unless every slot has a placeholder, another group's members are shown themselves.
            by_placeholders = self._mirrored or self._census.matches(pods, self._own)
            if by_placeholders and not self._census.population(pods).by_node and (twin := self._twin(pods)):
                terms += [Term(twin, key) for key in keys]
            else:
                all_twins = False
                scoped = zip(pods.scopes, keys, strict=True)
                terms += [Term(PodQuery(pods.labels, (scope,)), key) for scope, key in scoped]
        if self._topology and all_twins:
            gang = equal_to({names.GANG: self.labels[names.GANG]})
            terms.append(Term(PodQuery(gang, (self._home,)), self._topology))
        return list(dict.fromkeys(terms))

    def _repulsions(self) -> list[Term]:
        terms = list(self._own.neighbours.repulsions)
        terms += [
            Term(twin, key) for pods, key in self._own.neighbours.repulsions if (twin := self._twin(pods))
        ]
        # Another group's member cannot be given a twin, so the placeholder keeps away from it instead.
        terms += [
            Term(PodQuery(equal_to(other.labels), (self._home,)), key)
            for other in self._groups.values()
            if other is not self._own and other.labels
            for pods, key in other.neighbours.repulsions
            if self._census.matches(pods, self._own)
        ]
        return list(dict.fromkeys(terms))

    def _spreads(self) -> list[dict[str, Any]]:
        """The server allows one hard constraint for each key, so here too a twin replaces its own."""
        return [
            {
                "topologyKey": spread.key,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": _label_selector((self._twin(spread.pods) or spread.pods).labels),
                "maxSkew": spread.max_skew,
                "minDomains": spread.min_domains,
                "nodeAffinityPolicy": "Honor" if spread.honors_affinity else "Ignore",
                "nodeTaintsPolicy": "Honor" if spread.honors_taints else "Ignore",
            }
            for spread in {spread.key: spread for spread in self._own.neighbours.spreads}.values()
        ]

    def _term(self, term: Term) -> dict[str, Any]:
        (scope,) = term.pods.scopes
        spelled: dict[str, Any] = {
            "topologyKey": term.key,
            "labelSelector": _label_selector(term.pods.labels),
        }
        # To name even its own namespace would put the pod under a quota on CrossNamespacePodAffinity.
        if scope != self._home:
            spelled["namespaces"] = sorted(scope.names)
            spelled["namespaceSelector"] = None if scope.selector is None else _label_selector(scope.selector)
        return spelled


def _node_affinity(demands: NodeDemands) -> dict[str, Any] | None:
    """The group's and the member's must both hold, so each term of one is joined with each of the other."""
    affinities = demands.affinities
    if prod(map(len, affinities)) > _MOST_NODE_TERMS:
        affinities = affinities[-1:]
    terms = []
    for parts in product(*affinities):
        labels = _expressions(tuple(each for part in parts for each in part.labels))
        fields = _expressions(tuple(each for part in parts for each in part.fields))
        terms.append({} if labels is None else {"matchExpressions": labels, "matchFields": fields})
    return {"nodeSelectorTerms": terms} if affinities else None


def _label_selector(requirements: Requirements) -> dict[str, Any] | None:
    expressions = _expressions(requirements)
    return None if expressions is None else {"matchExpressions": expressions}


def _expressions(requirements: Requirements) -> list[dict[str, Any]] | None:
    """None for those that stand for an absent selector or an empty term, which match nothing."""
    if not all(requirement.key for requirement in requirements):
        return None
    return [
        {"key": key, "operator": operator, "values": sorted(values)}
        for key, operator, values in dict.fromkeys(requirements)
    ]
