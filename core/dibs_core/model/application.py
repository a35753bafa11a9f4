"""An application, with its pods, its gang and the room that they have. They are one graph, so one file."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from math import inf
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.controls import Action, Control
from dibs_core.history.runs import RunKeys
from dibs_core.mentions import in_full, mention
from dibs_core.model import states
from dibs_core.model.journal import Ending, Journal
from dibs_core.model.refusal import Refusal
from dibs_core.model.states import GANG_MOVES, PLACEHOLDER_MOVES, SLOT_MOVES, Backing, SlotState, Stage
from dibs_core.queues.quota import Account, Accounts, SharedCharge
from dibs_core.queues.tree import Queue
from dibs_core.records import (
    NO_CHECKPOINT,
    Checkpoint,
    GangSpec,
    GroupSpec,
    Leeway,
    Pod,
    Problem,
    Revision,
    Shape,
    Source,
    Traits,
    Use,
    Workload,
)
from dibs_core.resources import NOTHING, Resources, is_extended
from dibs_core.words import shown_id

Key = tuple[str, str]
"""A namespace and an application id."""

GATHERING = 0.5
"""Seconds to wait for pods that are still being created, before making placeholders for them."""

REPAIR = 60.0
"""For how many seconds the slot of a lost member is kept once that has gone, unless its owner owes it."""

MISSING = "missing"
GIVEN_UP = "given up"
"""The kinds of slot that lack a member."""

_STORY_LINES = 40
_UNFILED = None, None


class Step(IntEnum):
    WAITING = 0
    PREPARING = 1
    PREPARED = 2
    BINDING = 3
    BOUND = 4


class Overlay(NamedTuple):
    """What counts for a pod during a rollout, in place of what it says itself."""

    gang: GangSpec | None = None
    group: str | None = None
    problem: Problem | None = None


@dataclass(slots=True, eq=False, repr=False)
class Task:
    """A pod as the core follows it."""

    pod: Pod
    arrival: int
    app: Application | None = None
    live: bool = True
    """Pending or running, and not terminating."""
    step: Step = Step.WAITING
    bound_in_gang: bool = False
    made_here: bool = False
    """A placeholder that this run of dibs asked for."""
    allocation: Allocation | None = None
    group: Group | None = None
    slot: Slot | None = None
    refusal: Refusal | None = None
    removed_at: float | None = None
    """When dibs asked for its deletion, eviction or failure."""
    not_before: float | None = None
    warned: frozenset[str] = frozenset()
    told: Pod | None = None
    """The pod as it was told, where its workload or the core has amended it."""
    guest: Accounts | None = None
    """Its own user's, if that is not its application's."""
    outsider: bool = False
    """Its application is boosted, but the boosted owner did not make it."""
    relabelled: bool = False
    """It names another application, but stays in this one since it runs or is held."""
    oversized: bool = False
    """A resize in place has taken it past a quota."""
    moved_at: float | None = None
    """When the pod that it replaces was moved."""
    revision: Revision | None = None
    """The one that it came with, whatever becomes of its labels."""
    overlay: Overlay | None = None

    @property
    def as_told(self) -> Pod:
        return self.told or self.pod

    @property
    def template_hash(self) -> str:
        return self.revision.hash if self.revision else ""

    @property
    def superseded(self) -> bool:
        return self.overlay is not None and self.overlay.problem is not None

    def __str__(self) -> str:
        """For a sentence, in which a stranger reads only its queue."""
        queue = self.app.queue_path if self.app else ""
        return mention(f"{self.pod.namespace}/{self.pod.name}", "pod", self.pod.namespace, queue)

    @property
    def precedence(self) -> tuple[int, float, int]:
        """Of the pods that declare a gang, the least speaks for the application."""
        return self.pod.gang.source if self.pod.gang else len(Source), self.pod.created, self.arrival

    @property
    def leaving(self) -> bool:
        return self.removed_at is not None or not self.live

    @property
    def marked(self) -> bool:
        """Whether a restart must be told something about this very pod."""
        return self.relabelled or self.oversized or self.moved_at is not None

    @property
    def in_excess(self) -> bool:
        return self.oversized and self.allocation is not None and self.allocation.past_quota

    def warn(self, reason: str) -> bool:
        """Tells whether the pod is yet to be warned for this reason."""
        news = reason not in self.warned
        self.warned |= {reason}
        return news

    def backing_off(self, now: float) -> bool:
        return self.refusal is not None and self.refusal.pending(now)


@dataclass(slots=True, eq=False, repr=False)
class Allocation:
    """Room that is charged to a node. It lasts while a pod occupies it or a slot keeps it."""

    node: Node
    shape: Shape
    traits: Traits
    since: float
    punctual: bool
    """Whether its pod starts at `since`, so that a deadline tells when it ends."""
    app: Application | None = None
    """Whose quotas it counts against."""
    task: Task | None = None
    slot: Slot | None = None
    end: float = inf
    """Infinite unless this is finite work."""
    bounded: bool = False
    """Whether `end` is a bound rather than a guess."""
    entry: tuple[float, int, Allocation] | None = None
    vacated: bool = False
    """Taken off its node by the trial under way."""
    pool: str = ""
    charge: Resources = NOTHING
    """What its quotas are charged, besides its `shares`."""
    shares: tuple[SharedCharge, ...] = ()
    guest: Accounts | None = None
    """Who pays in place of its application's user."""

    @property
    def accounts(self) -> tuple[Account, ...]:
        if self.app is None:
            return ()
        if self.guest is None:
            return self.app.accounts
        return (*self.guest.all, self.app.own) if self.app.own else self.guest.all

    @property
    def limited(self) -> tuple[Account, ...]:
        return (self.guest or self.app).limited if self.app else ()

    @property
    def past_quota(self) -> bool:
        return any(account.overdrawn(self.charge) for account in self.limited)

    @property
    def leaving(self) -> bool:
        return self.slot is None and self.task is not None and self.task.leaving


class Need(NamedTuple):
    """One place to find: for a pod, for a slot, or for a pod in its slot."""

    shape: Shape
    traits: Traits
    task: Task | None = None
    slot: Slot | None = None

    @property
    def group(self) -> Group | None:
        return self.slot.group if self.slot else self.task.group if self.task else None

    @property
    def extended(self) -> bool:
        """Whether it asks for an extended resource or a device."""
        return bool(self.traits.charges) or any(map(is_extended, self.shape.size))


class Batch(NamedTuple):
    """Needs that are alike."""

    sample: Need
    size: int = 1
    slots: Collection[Slot] = ()
    """Whose they are. With none, they are copies of the sample."""


class Awaited(NamedTuple):
    """News of its workload, without which an application does not start."""

    problem: Problem
    until: float


@dataclass(slots=True, eq=False, repr=False)
class Application:
    key: Key
    arrival: int
    created: float
    """Its place in line: when it was submitted, or its owner was if that is earlier."""
    submitted: float
    first_pod: Pod
    """The oldest pod, which names the queue and the user."""
    routing_pod: Pod
    """The pod by which the queue was chosen, and whose user is charged."""
    recovered: bool
    """Found at the start, and yet to be put in a queue."""
    tasks: dict[Task, None] = field(default_factory=dict)
    """The live real pods. The application ends when there is none."""
    gang: Gang | None = None
    declarer: Task | None = None
    """The pod from whose declaration the gang follows, or would."""
    awaited: Awaited | None = None
    control: Control | None = None
    """The one that names it."""
    hold: Control | None = None
    """Its own, or that of a queue above it."""
    queue: Queue | None = None
    rejection: Problem | None = None
    pinned: bool = False
    """Its pods alone would not lead a restart to its queue."""
    checkpoint: Checkpoint = NO_CHECKPOINT
    carriers: tuple[tuple[Task, Checkpoint], ...] = ()
    likeness: RunKeys = ()
    """It follows from its queue, its routing pod and the size of its gang."""
    own: Account | None = None
    """Its usage, kept only in a `fair` leaf."""
    payer: Accounts | None = None
    """Its user's."""
    shared: bool = False
    """It has had a pod of another user."""
    accounts: tuple[Account, ...] = ()
    limited: tuple[Account, ...] = ()
    allocations: dict[Allocation, None] = field(default_factory=dict)
    vacated: int = 0
    started_at: float | None = None
    running: bool = False
    """It has started and not ended, so it counts against `maxapplications`, and passes earmarks."""
    backfilled_at: int = 0
    """If it started ahead of a head, when that was, on the scale of arrivals and seniority."""
    leeway: Leeway | None = None
    """While it is a head."""
    in_the_way: bool = False
    """A late head has waited for it, so its pods may go where like pods of others may not."""
    ended_at: float | None = None
    preempts_from: float = 0
    """It last evicted although the server had refused it, and pauses until then."""
    reclaimed: bool = False
    """It has evicted work that was within all that its guarantee names, and cannot lose its room that way.

    Else three queues that are each guaranteed another resource could evict one another in a ring.
    """
    newly_submitted: bool = True
    """It did not run before this start, and has not been told what a preemption would cost it."""
    cut_short: bool = False
    """Ended by dibs, so its run time says nothing of the next one's."""
    failed: bool = False
    story: tuple[tuple[float, str], ...] = ()
    ending: Ending | None = None
    journal: Journal | None = None
    use: Use | None = None
    """Of its pods that have left their room."""
    worked_through: frozenset[str | None] = frozenset()
    """The controllers that have had an independent pod succeed while others went on."""

    def __str__(self) -> str:
        """For a sentence, in which a stranger reads only its queue."""
        return self.mention(f"{self.key[0]}/{self.name}")

    def mention(self, words: str) -> str:
        return mention(words, "application", self.key[0], self.queue_path)

    @property
    def queue_path(self) -> str:
        return self.queue.path if self.queue else ""

    @property
    def name(self) -> str:
        return shown_id(self.key[1])

    @property
    def has_bound_pod(self) -> bool:
        return any(task.step >= Step.BINDING for task in self.tasks)

    @property
    def boosted(self) -> bool:
        return self.control is not None and self.control.action is Action.BOOST

    def is_held(self, task: Task) -> bool:
        """A hold stops new work. What runs still gets its members, and a driver its workers."""
        if self.hold is None:
            return False
        if not self.running or (self.gang and self.gang.stage in (Stage.WAITING, Stage.RESERVING)):
            return True
        if task.slot:
            return False
        pod = task.pod
        # Its class is the tenant's to choose, so a Job's pod does not get by as a service.
        if task.relabelled or (task.guest and (pod.finite or pod.completes or pod.controller is None)):
            return True
        of_a_job = pod.controller == self.routing_pod.controller or pod.controller in self.worked_through
        return bool(task.group and task.group.extra) or (pod.independent and of_a_job)

    def hindrance(self, now: float) -> Problem | None:
        return (
            self.awaited.problem if self.awaited and now < self.awaited.until and not self.running else None
        )

    def running_pods(self) -> list[Task]:
        return [task for task in self.tasks if task.step >= Step.BINDING and not task.leaving]

    def tell(self, now: float, line: str) -> None:
        self.story = (*self.story[1 - _STORY_LINES :], (now, in_full(line)))


@dataclass(slots=True, eq=False, repr=False)
class Slot:
    group: Group
    index: int
    state: SlotState = SlotState.HELD
    backing: Backing = Backing.NONE
    allocation: Allocation | None = None
    member: Task | None = None
    placeholder: Task | None = None
    fitted: Need | None = None
    """What all the rules last found the allocation good for."""
    kept_until: float = inf
    """Open-ended until the gang runs, and while a lost member is still on the room."""
    request_at: float = 0
    """When a placeholder may next be asked for."""
    placeholders_made: int = 0
    filed: tuple[Hashable, Need | None] = _UNFILED
    lost: tuple[GroupSpec, Need] | None = None
    """What its lost member was like, if not like the rest of its group."""

    def move(self, state: SlotState) -> None:
        self.state = states.moved(SLOT_MOVES, self.state, state, self.group.gang.app)
        self.group.file(self)

    def expire(self) -> None:
        if self.keeps_room:
            self.move(SlotState.FORFEITED if self.state is SlotState.REPLACING else SlotState.EXPIRED)

    def move_backing(self, backing: Backing) -> None:
        self.backing = states.moved(PLACEHOLDER_MOVES, self.backing, backing, self.group.gang.app)

    @property
    def keeps_room(self) -> bool:
        return self.state is SlotState.HELD or self.state is SlotState.REPLACING

    @property
    def prospective(self) -> bool:
        return self.group.by_index.get(self.index) is not self

    @property
    def requested(self) -> bool:
        return self.backing is Backing.REQUESTED or self.backing is Backing.OVERDUE

    @property
    def bare(self) -> bool:
        """Whether it does without a placeholder."""
        return self.backing is Backing.SKIPPED or self.backing is Backing.OVERDUE

    @property
    def need(self) -> Need:
        if self.member:
            return Need(self.member.pod.shape, self.member.pod.traits, self.member, self)
        like = self.lost[1] if self.lost else self.group.member_template
        return Need(like.shape, like.traits, None, self)


class Group:
    def __init__(self, gang: Gang, spec: GroupSpec) -> None:
        self.gang = gang
        self.spec = spec
        """Its count is what has been admitted, once the gang runs."""
        self.extra = 0
        """How many members its owner has added since."""
        self.slots: list[Slot] = []
        """A slot is made when it first has a member, a placeholder or room. Declaring one costs nothing."""
        self.unmade = spec.count
        self.next_slot = Slot(self, -1)
        """Stands for the unmade ones in an ask."""
        self.by_index: dict[int, Slot] = {}
        self._free_index = 0
        self.open: OrderedDict[Slot, None] = OrderedDict()
        """The slots that are made and lack a member."""
        self.kinds: dict[Hashable, dict[Slot, None]] = {}
        """The slots by what they ask for, so that a waiting gang's ask need not look at each."""
        self.unassigned: dict[Task, None] = {}
        """Pods that name the group and have no slot: beyond `minMember`, or refused."""
        self.member_template = Need(spec.shape, spec.traits)
        self.size = spec.shape.size
        """What a missing member is expected to request."""
        self.typical: Pod | None = None
        """A member whose constraints the missing ones will have."""
        self.served: Hashable = None
        """The selector that the server gives to its placeholders, once that is known."""
        self.preview_at = 0.0
        self.formed = False
        """Whether it is past the match rule: it has been complete, or was found running."""
        self.complete = False
        """Whether it has ever had its `minMember` members, so that one which is missing was lost."""
        self.started = False
        """Whether a member has been bound."""
        self.enlarged = False
        """Whether its first members have turned out larger than its slots were made."""
        self.growing = False
        """Its members are larger than declared, and none is bound until all its slots have grown."""
        self.collected = 0
        """How many of its succeeded pods have been deleted."""

    @property
    def missing(self) -> int:
        return len(self.open) + self.unmade

    def take_in(self, count: int) -> None:
        """So many of the extra members get slots."""
        self.spec = replace(self.spec, count=self.spec.count + count)
        self.unmade, self.extra = self.unmade + count, self.extra - count

    def cut(self, slots: Collection[Slot], unmade: int) -> None:
        """Does away with slots that have no room. Their members stay as pods beyond the count."""
        gang = self.gang
        for slot in slots:
            if member := slot.member:
                slot.member = member.slot = None
                self.unassigned[member] = None
            self._refile(slot, None, None)
            del self.by_index[slot.index]
            for listed in (self.open, gang.dirty, gang.shown, gang.unready):
                listed.pop(slot, None)
        self.slots, self._free_index = list(self.by_index.values()), 0
        self.unmade -= unmade
        self.spec = replace(self.spec, count=len(self.slots) + self.unmade)
        gang.revision += 1

    def seat(self, slot: Slot, task: Task) -> None:
        del self.open[slot], self.unassigned[task]
        slot.member, task.slot, slot.lost = task, slot, None
        self.file(slot)

    def make_slot(self, index: int | None = None) -> Slot:
        while index is None and self._free_index in self.by_index:
            self._free_index += 1
        slot = Slot(self, self._free_index if index is None else index)
        self.slots.append(slot)
        self.by_index[slot.index], self.open[slot], self.unmade = slot, None, self.unmade - 1
        if self.gang.running:
            slot.kept_until = self.gang.expires_at
            slot.move(SlotState.REPLACING if self.complete else SlotState.HELD)
        self.file(slot)
        return slot

    def new_slots(self) -> Iterator[Slot]:
        while self.unmade:
            yield self.make_slot()

    def file(self, slot: Slot) -> None:
        """Called when the slot's state or member has changed."""
        member = slot.member
        kind: Hashable = None
        if member is None and slot.state is not SlotState.DONE:
            kind = MISSING if slot.keeps_room else GIVEN_UP
        elif member and slot.keeps_room and not member.allocation:
            pod, traits = member.pod, member.pod.traits
            rules = traits.stateful, traits.exclusion, traits.charges
            kind = (pod.shape, rules, pod.priority, pod.ends, pod.runs_at_most, pod.ends_by)
        self._refile(slot, kind, slot.need if member and kind else None)

    def _refile(self, slot: Slot, kind: Hashable, need: Need | None) -> None:
        before, filed = slot.filed, (kind, need) if kind else _UNFILED
        self.gang.revision += filed != before
        slot.filed = filed
        if kind != before[0]:
            if before[0]:
                del self.kinds[before[0]][slot]
                if not self.kinds[before[0]]:
                    del self.kinds[before[0]]
            if kind:
                self.kinds.setdefault(kind, {})[slot] = None

    def batches(self) -> list[Batch]:
        """All that it asks for while its gang waits."""
        made = (slots for kind, slots in self.kinds.items() if kind is not GIVEN_UP)
        return [*(Batch(next(iter(slots)).need, len(slots), slots) for slots in made), *self.unmade_batch()]

    def unmade_batch(self) -> list[Batch]:
        return [Batch(self.next_slot.need, self.unmade)] if self.unmade else []


class Gang:
    def __init__(self, app: Application, spec: GangSpec, now: float) -> None:
        self.app = app
        self.spec = spec
        self.groups = {group.name: Group(self, group) for group in spec.groups}
        self.stage = Stage.WAITING
        self.gathered_at = now + GATHERING
        self.turn_at: float | None = None
        self.tried = False
        self.admitted_at: float | None = None
        self.added: tuple[Hashable, dict[Task, Pod]] = None, {}
        """What its addition was last worked out from, and the pods that it named."""
        self.restarts_by = -inf
        """Until when it goes before all waiting work, as one that ran until its owner made its pods anew."""
        self.newly_admitted = False
        """It was admitted since this start, and has not been told what a preemption would cost it."""
        self.revision = 0
        """Grows when a slot's need changes."""
        self.dirty: dict[Slot, None] = {}
        self.shown: dict[Slot, None] = {}
        """The slots that have, or are to have, an unbound placeholder while it waits."""
        self.prospects: dict[tuple[str | None, int | None], Slot] = {}
        """While an addition waits: stand-ins for its missing members' slots, only to show placeholders."""
        self.prospects_stand_until = -inf
        self.unready: dict[Slot, None] = {}
        """What the barrier waits for."""
        self.short: dict[Slot, float] = {}
        """While it runs, the slots whose lost member is not back yet, and since when."""
        self.mending: dict[Slot, None] = {}
        """Those of them that ask for room together."""
        self.unrepaired = ""
        """Why it is not requeued, although it has been short for its repair timeout."""
        self.troubled: dict[Task, None] = {}
        """Pods with a problem or a refused bind."""
        self.obstacle: Task | None = None
        """The pod that keeps a waiting gang out of line."""
        self.refusal: Refusal | None = None
        self.mirrored = spec.topology is not None
        """While it waits, placeholders speak for its members, to show what binds them all together."""
        self.expired = 0
        self.pod_group: Workload | None = None
        """Set where only a PodGroup says what it is. Then its members must exist before it is admitted."""
        self.owner_runs: int | None = None
        """How many pods its owner runs, if fewer than `dibs/min-member` says."""
        self.wanted = 0
        """How many pods its owner is known to run, with those beyond the gang."""

    @property
    def min_resources(self) -> Resources:
        """Its PodGroup's `minResources`, which must be free when it is admitted, and is not held."""
        return self.pod_group.min_resources if self.pod_group else NOTHING

    @property
    def declared(self) -> bool:
        """Whether the user wrote the sizes of its members. Otherwise they are only expected."""
        return self.spec.source is Source.TASK_GROUPS

    def group_of(self, pod: Pod) -> Group | None:
        if self.spec.by_role:
            return self.groups.get(pod.role or "")
        if self.spec.source > Source.MIN_MEMBER and pod.own_group:
            return next(iter(self.groups.values()))
        sibling = (declarer := self.app.declarer) and pod.controller == declarer.pod.controller
        if sibling and pod.role and not (pod.gang or self.declared):
            # A rollout is adding the gang to its controller's template, or taking it off.
            return next(iter(self.groups.values()), None)
        return self.groups.get(pod.group or "")

    def move(self, stage: Stage) -> None:
        self.stage = states.moved(GANG_MOVES, self.stage, stage, self.app)

    @property
    def members(self) -> int:
        return sum(group.spec.count for group in self.groups.values())

    def dismantle(self) -> None:
        """It is used no more. Circles of references would keep its pods until a full garbage collection."""
        for slot in self.slots:
            slot.fitted, slot.filed = None, _UNFILED
        for group in self.groups.values():
            group.slots, group.by_index, group.open, group.kinds = [], {}, OrderedDict(), {}
            del group.next_slot
        self.groups, self.dirty, self.shown, self.unready = {}, {}, {}, {}

    @property
    def slots(self) -> Iterator[Slot]:
        return (slot for group in self.groups.values() for slot in group.slots)

    def slot_named(self, name: str | None, index: int | None, make: bool = False) -> Slot | None:
        if (group := self.groups.get(name or "")) is None or index is None:
            return None
        if prospect := self.prospects.get((name, index)):
            return prospect
        # The slots that are left when an owner has shrunk keep their numbers.
        if self.declared and not 0 <= index < group.spec.count:
            return None
        return group.by_index.get(index) or (group.make_slot(index) if make and group.unmade else None)

    @property
    def missing(self) -> int:
        return sum(group.missing for group in self.groups.values())

    @property
    def expires_at(self) -> float:
        """When a running gang stops keeping room for members that never came."""
        return self.admitted_at + self.spec.timeout if self.running and self.admitted_at is not None else inf

    @property
    def running(self) -> bool:
        return self.stage is Stage.RUNNING or self.stage is Stage.RECOVERING

    @property
    def admitted(self) -> bool:
        return self.stage is Stage.RESERVING or self.running

    @property
    def owner(self) -> Pod:
        """The pod with which its placeholders go."""
        return next((task.pod for task in self.app.tasks if not task.leaving), self.app.first_pod)

    def batches(self) -> list[Batch]:
        return [batch for group in self.groups.values() for batch in group.batches()]

    def lacking(self) -> list[Slot]:
        roomless = (slot for slot in self.slots if not slot.allocation and slot.keeps_room)
        return [slot for slot in roomless if not (slot.member and slot.member.allocation)]
