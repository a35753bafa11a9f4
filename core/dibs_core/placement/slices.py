"""Keeping each slice of a gang in one domain, whether its members exist yet or not."""

from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

from dibs_core.cluster.node import Node, by_label
from dibs_core.model.application import Allocation, Gang, Group, Need, Slot, Task
from dibs_core.model.ask import Ask, Kind, Places
from dibs_core.placement.packing import pack
from dibs_core.placement.trial import Trial
from dibs_core.records import Shape

_ORDERS_TRIED = 4

_Among = Group | None
"""The group whose slots a slice's members have. None where slices run through all groups."""


@dataclass(slots=True, eq=False)
class _Slice:
    among: _Among
    size: int
    domain: str | None = None
    known: int = 0
    """How many of its members exist."""
    placed: int = 0
    needs: list[Need] = field(default_factory=list)
    loose: bool = False
    """It stands for the pods that are in no slice."""


class Layout:
    """Where a gang's slices are. Slots without a member belong to none until one takes them."""

    def __init__(self, gang: Gang, moving: Collection[Allocation] = ()) -> None:
        assert gang.spec.slicing
        self._gang, self._slicing = gang, gang.spec.slicing
        self._slices: dict[Hashable, _Slice] = {}
        self.spare: Counter[tuple[_Among, str | None]] = Counter()
        """By domain: the places that the gang has for anyone, less those that the slices there still need."""
        self.taken: set[str | None] = set()
        self._open: dict[str | None, list[Slot]] | None = None
        for task in gang.app.tasks:
            if own := self._slice_of(task):
                own.known += 1
                own.size += self._slicing.lead if task.pod.index == 0 else 0
        for room in filterfalse(set(moving).__contains__, gang.app.allocations):
            if room.slot:
                self._count(room.slot.member, room.slot.group, room.node)
            elif room.task and not (room.task.leaving or room.task.pod.placeholder):
                self._count(room.task, room.task.group, room.node)
        for own in self._slices.values():
            if own.domain is not None:
                self.spare[own.among, own.domain] -= max(0, own.size - own.placed)

    def slots_for(self, task: Task, open_slots: Collection[Slot]) -> list[Slot]:
        """Those that are where the member's slice is, or could be. Failing that, those that have no room."""
        own = self._slice_of(task)
        if own is None:
            return []
        if self._open is None:
            self._open = {}
            for slot in open_slots:
                domain = slot.allocation.node.label(self._slicing.label) if slot.allocation else None
                self._open.setdefault(domain, []).append(slot)
        for domain in (*self._homes(own), None):
            self._open[domain] = [slot for slot in self._open.get(domain, ()) if slot in open_slots]
            if self._open[domain]:
                return self._open[domain]
        return []

    def _homes(self, own: _Slice) -> list[str | None]:
        if own.domain is not None:
            return [own.domain]
        left = {at: n - own.size for (among, at), n in self.spare.items() if among is own.among}
        # A slice that is shorter than the others takes the places that were found for it.
        return sorted(
            (at for at in left if left[at] >= 0), key=lambda at: (left[at] % self._slicing.size, at or "")
        )

    def seat(self, task: Task, node: Node) -> bool:
        """Notes that a member has taken a slot there, and tells whether that is where its slice is."""
        own, domain = self._slice_of(task), node.label(self._slicing.label)
        if own and own.domain is None:
            own.domain = domain
            self.spare[own.among, domain] -= own.size
        return own is None or own.domain == domain

    def divide(self, needs: Sequence[Need]) -> list[_Slice]:
        """The slices that the needs make up, those that are begun first."""
        anyone: dict[_Among, deque[Need]] = {}
        loose = []
        for need in needs:
            if need.task and (own := self._slice_of(need.task)):
                own.needs.append(need)
            elif self._is_sliced(need.task, need.group):
                anyone.setdefault(self._among(need.group), deque()).append(need)
            else:
                loose.append(need)
        slices = sorted([*self._slices.values(), *self._nameless()], key=lambda each: each.domain is None)
        for each in slices:
            missing = each.size - each.known
            if each.domain is not None and each.known:
                missing = min(missing, -self.spare[each.among, each.domain] - len(each.needs))
            elif each.domain is None and not each.needs:
                continue
            waiting = anyone.get(each.among, deque())
            each.needs += [waiting.popleft() for _ in range(min(missing, len(waiting)))]
            if each.domain is not None:
                self.spare[each.among, each.domain] += len(each.needs)
        for among, waiting in anyone.items():
            rest, size = list(waiting), self._slicing.size
            whole = size if any(need.task for need in rest) else 0
            slices += (_Slice(among, whole, needs=rest[at : at + size]) for at in range(0, len(rest), size))
        asking = [each for each in slices if each.needs]
        asking.sort(key=lambda each: (each.domain is None, -len(each.needs)))
        return [*asking, _Slice(None, 0, needs=loose, loose=True)] if loose else asking

    def _count(self, task: Task | None, group: Group | None, node: Node) -> None:
        if not self._is_sliced(task, group):
            return
        domain = node.label(self._slicing.label)
        self.taken.add(domain)
        if task and (own := self._slice_of(task)):
            own.placed += 1
            own.domain = min(filter(None, (own.domain, domain)), default=None)
        else:
            self.spare[self._among(group), domain] += 1

    def _nameless(self) -> Iterator[_Slice]:
        """The rest of the slices that are begun by members with no index, or by slots alone."""
        for (among, domain), places in sorted(self.spare.items(), key=lambda pair: pair[0][1] or ""):
            if domain is not None and places > 0 and places % self._slicing.size:
                yield _Slice(among, -places % self._slicing.size, domain)

    def _among(self, group: Group | None) -> _Among:
        return None if self._slicing.gang_wide else group

    def _is_sliced(self, task: Task | None, group: Group | None) -> bool:
        """A launcher, or the only pod of another role, is in no slice."""
        if task and task.pod.index is not None and task.pod.index < 0:
            return False
        lone = group is not None and group.spec.count + group.extra == 1 and len(self._gang.groups) > 1
        return self._slicing.gang_wide or not lone

    def _slice_of(self, task: Task) -> _Slice | None:
        pod, slicing, among = task.pod, self._slicing, self._among(task.group)
        if pod.index is None or task.leaving or not self._is_sliced(task, task.group):
            return None
        number = max(0, pod.index - slicing.lead) // slicing.size
        key = number if slicing.gang_wide else (among, pod.role, pod.controller, number)
        if key not in self._slices:
            size = slicing.size
            members = among.spec.count + among.extra if among else self._gang.members
            whole = self._gang.wanted <= self._gang.members and not slicing.gang_wide
            if whole and 0 < members - number * size < size:
                size = members - number * size
            self._slices[key] = _Slice(among, size)
        return self._slices[key]


def pack_slices(
    trial: Trial, ask: Ask, needs: Sequence[Need], nodes: Sequence[Node], partial: bool
) -> Places:
    """Each slice in the tightest domain that holds it. If one finds none, its kind goes first next time."""
    assert ask.app.gang
    trial.meter.spend(2 * (len(ask.app.tasks) + len(needs)))
    layout = Layout(ask.app.gang, ask.replaces)
    slices, best = layout.divide(needs), Places()
    kinds = {each: (each.domain, each.loose, len(each.needs), each.needs[-1].shape) for each in slices}
    for _ in range(min(_ORDERS_TRIED, len(set(kinds.values())))):
        places, stuck = _in_order(trial, slices, _Domains(trial, ask, layout, nodes), partial)
        best = max(best, places, key=len)
        if stuck is None or kinds[stuck] == kinds[slices[0]]:
            break
        slices.sort(key={each: kinds[each] != kinds[stuck] for each in slices}.__getitem__)
    return best


def _in_order(
    trial: Trial, slices: list[_Slice], domains: "_Domains", partial: bool
) -> tuple[Places, _Slice | None]:
    """The places, and the first slice that found none. Unless `partial`, it stops there."""
    mark, places, stuck = trial.mark(), Places(), None
    for each in slices:
        found = domains.place(each)
        for need, node in found:
            trial.place(need.shape, need.traits, node)
        places += found
        stuck = stuck or (None if found else each)
        if stuck and not partial:
            break
    trial.rollback(mark)
    return places, stuck


class _Domains:
    def __init__(self, trial: Trial, ask: Ask, layout: Layout, nodes: Sequence[Node]) -> None:
        assert ask.app.gang
        spec = ask.app.gang.spec
        assert spec.slicing
        trial.meter.spend(2 * len(nodes))
        self._trial, self._spare, self._taken, self._all = trial, layout.spare, set(layout.taken), nodes
        self._apart, self._in_order = spec.slicing.apart, bool(spec.preferred_topology)
        self._nodes = by_label(nodes, spec.slicing.label)
        self._open = self._unshared(ask) if self._apart and ask.kind is Kind.GANG else list(self._nodes)
        self._ranked: dict[tuple[Shape, int, int], dict[str, None]] = {}

    def place(self, each: _Slice) -> Places:
        if each.loose:
            return pack(self._trial, each.needs, self._all) or []
        if each.domain is not None:
            return pack(self._trial, each.needs, self._nodes.get(each.domain, ())) or []
        alike = Counter(need.shape for need in each.needs).most_common(1)[0]
        key = (*alike, each.size - len(each.needs))
        if key not in self._ranked:
            self._ranked[key] = self._rank(each.among, *key)
        ranked, full, places = self._ranked[key], [], None
        for domain in ranked:
            self._trial.meter.spend(1)
            taken = self._apart and domain in self._taken
            if not taken and (places := pack(self._trial, each.needs, self._nodes[domain])):
                self._taken.add(domain)
                break
            # What a rule or another mix of pods keeps out says nothing of the next slice.
            if taken or (alike[1] == len(each.needs) and not self._trial.refused_by_rule):
                full.append(domain)
        for domain in full:
            del ranked[domain]
        return places or []

    def _rank(self, among: _Among, shape: Shape, count: int, later: int) -> dict[str, None]:
        """Of the domains with room for so many, those first that would hold the `later` members too."""
        copies, spare = self._trial.copies, self._spare
        rooms = {domain: sum(copies(shape, node) for node in self._nodes[domain]) for domain in self._open}

        def preference(domain: str) -> tuple[bool, int]:
            whole = rooms[domain] + spare[among, domain] >= count + later
            return not whole, 0 if self._in_order else rooms[domain] if whole else -rooms[domain]

        return dict.fromkeys(sorted((domain for domain in rooms if rooms[domain] >= count), key=preference))

    def _unshared(self, ask: Ask) -> list[str]:
        """The members that are yet to be made will keep away from other gangs' slices as the first does."""
        first = next((task.pod for task in ask.members if (task.pod.index or 0) >= 0), None)
        refusal = self._trial.rules.filter(first.shape, first.traits) if first else None
        return [
            domain
            for domain, nodes in self._nodes.items()
            if not refusal or any(node.spec and refusal(node.spec) is None for node in nodes)
        ]
