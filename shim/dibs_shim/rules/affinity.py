"""Pod affinity, and anti-affinity in both directions."""

from collections.abc import Mapping

from dibs_core.records import NodeSpec
from dibs_core.rules import NodeFilter, Penalty
from dibs_shim.rules.census import Census
from dibs_shim.rules.domains import Layouts, Population, Topology
from dibs_shim.rules.labels import LabelIndex
from dibs_shim.rules.traits import Attraction, PodQuery, PodTraits, Term


class Affinity:
    def __init__(self, census: Census, layouts: Layouts) -> None:
        self._census = census
        self._layouts = layouts
        self.carriers: dict[Term, Population] = {}
        """The placed pods that have each anti-affinity term."""
        self._carried: LabelIndex[Term] = LabelIndex()

    def count(self, repulsions: tuple[Term, ...], node: str, by: int) -> None:
        for term in repulsions:
            carriers = self.carriers.get(term)
            if carriers is None:
                carriers = self.carriers[term] = Population()
                self._carried.add(term, [term.pods.labels])
            carriers.count(node, by)
            if not carriers.by_node:
                del self.carriers[term]
                self._carried.discard(term)

    def attraction_filter(self, pod: PodTraits, attraction: Attraction) -> NodeFilter:
        wanted = [(key, self._matching(attraction.pods, key)) for key in attraction.keys]
        first = not any(counts for _, counts in wanted) and self._census.matches(attraction.pods, pod)

        def node_filter(node: NodeSpec) -> str | None:
            for key, counts in wanted:
                if key not in node.labels:
                    return f"lack the label {key}, which the pod affinity needs"
                if not first and node.labels[key] not in counts:
                    return f"have no pod that the pod affinity asks for (by {key})"
            return None

        return node_filter

    def repulsion_filter(self, pod: PodTraits) -> NodeFilter | None:
        barred = [
            (key, counts, f"have a pod that the anti-affinity rules out (by {key})")
            for pods, key in pod.neighbours.repulsions
            if (counts := self._matching(pods, key))
        ]
        for term in self._carried.candidates(pod.labels):
            if self._census.matches(term.pods, pod):
                counts = self.carriers[term].by_domain(self._layouts.of(Topology(term.key)))
                barred.append((term.key, counts, f"have a pod whose anti-affinity objects (by {term.key})"))

        def node_filter(node: NodeSpec) -> str | None:
            for key, counts, refusal in barred:
                if node.labels.get(key) in counts:
                    return refusal
            return None

        return node_filter if barred else None

    def repulsions_are_local(self, pod: PodTraits) -> bool:
        """Whether its own terms, and those of others that match it, have a domain for each node."""
        theirs = (t for t in self._carried.candidates(pod.labels) if self._census.matches(t.pods, pod))
        layouts = (self._layouts.of(Topology(term.key)) for term in (*pod.neighbours.repulsions, *theirs))
        return all(layout.domains == len(layout.domain_of) for layout in layouts)

    def penalty(self, weight: int, term: Term) -> Penalty | None:
        """From 0 for the domains that a preferred term likes best to 1 for those it likes least."""
        counts = self._matching(term.pods, term.key)
        if not counts:
            return None
        key, most = term.key, max(counts.values())
        if weight > 0:
            return lambda node: 1 - counts.get(node.labels[key], 0) / most if key in node.labels else 1
        fewest = self._layouts.of(Topology(key)).fewest(counts)
        return lambda node: (
            (counts.get(node.labels[key], fewest) - fewest) / most if key in node.labels else 0
        )

    def _matching(self, pods: PodQuery, key: str) -> Mapping[str, int]:
        return self._census.population(pods).by_domain(self._layouts.of(Topology(key)))
