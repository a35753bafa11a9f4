"""Follows owners and PodGroups, and tells the core when what they say of an application changes."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from dibs_core.decisions import Notice
from dibs_core.facts import Fact, OwnerEnded, WorkloadChanged
from dibs_core.records import Pod, Source, Workload
from dibs_shim.clock import clock
from dibs_shim.devices.tracker import expect_devices
from dibs_shim.objects import annotations, names
from dibs_shim.objects.kinds import Catalog, Presence
from dibs_shim.workloads.describe import KnownOwner, describe, newest_template, speaker
from dibs_shim.workloads.membership import KINDS, PARENTS, Ties
from dibs_shim.workloads.readers.interface import Ref, WorkloadKind, WorkloadObject
from dibs_shim.workloads.readers.podgroups import GroupStatus, NativeGroupObject, NativeStatus, PodGroupObject

PATIENCE = 5
"""Seconds for which a gang's pods wait for an owner that is not there."""

_RESTART_SECONDS = 60
_FEW_APPLICATIONS = 50
_FEW_TIES, _MOST_TIES = 8, 2000
"""Of one application: beyond the first, changes are gathered, and beyond the second, the rest go unread."""
_NO_TIES = Ties()

Key = tuple[str, str]
"""A namespace, and a name or an application's id."""
Address = tuple[WorkloadKind, str, str]
News = list[Fact | Notice]


class _Link(NamedTuple):
    source: Source | None
    ties: Ties


@dataclass(slots=True, eq=False)
class _Application:
    key: Key
    live: Counter[_Link] = field(default_factory=Counter)
    ended: Counter[_Link] = field(default_factory=Counter)
    """Of the pods that have finished, or are terminating."""
    links: list[_Link] = field(default_factory=list)
    """Those that it was last described by."""
    told: Workload | None = None
    read: set[Address] = field(default_factory=set)
    """What was looked for, to describe it."""
    speakers: tuple[Address, ...] = ()
    """The first two owners that it has had. If there is only one, that gives it its outcome."""
    patient_until: float = 0
    kept_until: float = 0
    """Once it has no pods: until when its owner may be making them anew."""
    due: float = 0
    ignored: Ref | None = None
    """A PodGroup of a kind that the cluster lacks."""
    unwarned: set[str] = field(default_factory=set)
    """The waiting pods that would have to be told of that."""


class _Entry(NamedTuple):
    app: _Application
    link: _Link
    live: bool


_shared_entry = lru_cache(64)(_Entry)
"""The pods of one controller come together, and are all alike."""


class Tracker:
    def __init__(self, catalog: Catalog, pods: Mapping[str, Pod]) -> None:
        self.clock: Callable[[], float] = clock.steady
        self.outdated: dict[_Application, None] = {}
        """Those that must be described again: too many, or too large, for one turn."""
        self.groups: dict[Address, GroupStatus | NativeStatus] = {}
        """Every PodGroup, with the status that it shows."""
        self.group_changes = 0
        self._catalog = catalog
        self._pods = pods
        self._owners: dict[Address, KnownOwner] = {}
        self._addresses: dict[str, Address] = {}
        self._apps: dict[Key, _Application] = {}
        self._entries: dict[str, _Entry] = {}
        self._readers: dict[Address, set[_Application]] = {}
        self._spoken_for: dict[Address, _Application] = {}
        """By owner at work. It outlasts the pods, which an owner may remove before it says why."""
        self._doubting: dict[WorkloadKind, set[_Application]] = {kind: set() for kind in KINDS}
        """Those whose pods may show that a lacking kind has come, until it has been looked for again."""
        self._timers: list[tuple[float, Key]] = []

    @property
    def due(self) -> float | None:
        """When `review` will have something to do."""
        return self._timers[0][0] if self._timers else None

    def facts(self) -> Iterator[Fact]:
        return (WorkloadChanged(*key, app.told) for key, app in self._apps.items() if app.told)

    def members(self, group: Address) -> list[Key]:
        """The applications whose pods name the PodGroup."""
        return [app.key for app in self._readers.get(group, ())]

    def groups_of(self, key: Key) -> list[Address]:
        app = self._apps.get(key)
        return [address for address in app.read if address in self.groups] if app else []

    def owner(self, address: Address) -> KnownOwner:
        return self._owners[address]

    def at_work(self, uid: str) -> bool:
        """Whether that owner is known to want pods."""
        return uid in self._addresses

    def pod_changed(self, pod: Pod, ties: Ties | None) -> tuple[list[Fact], News]:
        """What must be told before the pod, so that it does not start alone, and what after."""
        old, source = self._entries.get(pod.uid), pod.gang.source if pod.gang else None
        live = not pod.outcome and pod.leaves_by is None
        if ties is None or not _matters(source, ties, live):
            return [], [*self.pod_gone(pod.uid)]
        link = _Link(source, ties)
        if old and (old.app.key, old.link, old.live) == (pod.key, link, live):
            if pod.node:
                old.app.unwarned.discard(pod.uid)
            return [], []
        app = self._apps.get(pod.key) or self._apps.setdefault(pod.key, _Application(pod.key))
        counts = app.live if live else app.ended
        changed = link not in counts
        waits = live and not pod.node and self._arrive(app, link)
        counts[link] += 1
        after = self.pod_gone(pod.uid) if old and old.app is not app else []
        if old and old.app is app:
            changed |= _leave(old, pod.uid)
        if live and not pod.node and source is Source.POD_GROUP:
            app.unwarned.add(pod.uid)
        self._entries[pod.uid] = _shared_entry(app, link, live)
        before = self._describe(app) if waits else self._touch(app) if changed else []
        return before, [*after, *self._warn(app)]

    def pod_gone(self, uid: str) -> list[Fact]:
        entry = self._entries.pop(uid, None)
        return self._touch(entry.app) if entry and _leave(entry, uid) else []

    def changed(self, kind: WorkloadKind, obj: WorkloadObject) -> list[Fact]:
        return [*self._ended(kind, obj), *self._changed(kind, obj)]

    def _ended(self, kind: WorkloadKind, obj: WorkloadObject) -> list[Fact]:
        meta = obj.metadata
        address = kind, meta.namespace, meta.name
        app = self._spoken_for.get(address)
        ending = obj.ending() if app and self._addresses.get(meta.uid) == address else None
        if not (app and ending) or app.speakers != (address,) or self._apps.get(app.key, app) is not app:
            return []
        return [OwnerEnded(*app.key, ending.fate, ending.cause(Ref(kind, meta.name)))]

    def _changed(self, kind: WorkloadKind, obj: WorkloadObject) -> list[Fact]:
        meta = obj.metadata
        if obj.idle() or meta.deletion_timestamp:
            return self.removed(meta.uid)
        address, reading = (kind, meta.namespace, meta.name), obj.read()
        if not reading.queue and (queue := annotations.foreign_queue(meta)):
            reading = reading._replace(queue=queue)
        controller = meta.controller()
        parent = next(filter(None, (each.ref(controller) for each in PARENTS)), None)
        old, new = self._owners.get(address), KnownOwner(meta.uid, meta.created(), parent, reading)
        if isinstance(obj, PodGroupObject | NativeGroupObject):
            self.groups[address] = obj.status
            self.group_changes += 1
        if old == new:
            return []
        if old:
            del self._addresses[old.uid]
        self._owners[address], self._addresses[meta.uid] = new, address
        return self._reread(address)

    def removed(self, uid: str) -> list[Fact]:
        if not (address := self._addresses.pop(uid, None)):
            return []
        del self._owners[address]
        self.groups.pop(address, None)
        self._spoken_for.pop(address, None)
        for app in self._readers.get(address, ()):
            if app.live:
                # Its pods are about to be deleted, and must not start singly in the meantime.
                app.patient_until = self.clock() + PATIENCE
        return self._reread(address)

    def answered(self, kind: WorkloadKind, before: Presence) -> None:
        """The catalog has the answer."""
        self.outdated |= dict.fromkeys(self._doubting[kind])
        self._doubting[kind].clear()
        if self._catalog[kind] is before:
            return
        for app in {app for address, apps in self._readers.items() if address[0] is kind for app in apps}:
            self.outdated[app] = None
            if app.patient_until and self._catalog[kind] is Presence.SERVED:
                # A watch that resumes has yet to bring what it missed.
                app.patient_until = self.clock() + PATIENCE

    def review(self, most: int) -> News:
        now = self.clock()
        while self._timers and self._timers[0][0] <= now:
            if app := self._apps.get(heapq.heappop(self._timers)[1]):
                self.outdated[app] = None
        apps = [self.outdated.popitem()[0] for _ in range(min(most, len(self.outdated)))]
        return [news for app in apps for news in (*self._describe(app), *self._warn(app))]

    def _arrive(self, app: _Application, link: _Link) -> bool:
        """A pod waits. Tells whether its application must now wait for an object that it names."""
        source, ties = link
        if source is None or source < Source.ALL:
            return False
        waits = False
        for ref in (ties.owner, ties.group):
            if not isinstance(ref, Ref) or self._find(app.key[0], ref):
                continue
            if self._catalog[ref.kind].lacking:
                self._catalog.want(ref.kind)
                if not app.live:
                    self._doubting[ref.kind].add(app)
                    waits = True
            if ref is ties.owner:
                app.patient_until, waits = self.clock() + PATIENCE, True
        return waits

    def _find(self, namespace: str, ref: Ref) -> KnownOwner | None:
        owner = self._owners.get((ref.kind, namespace, ref.name))
        return owner if owner and ref.uid in ("", owner.uid) else None

    def _reread(self, address: Address) -> list[Fact]:
        apps = list(self._readers.get(address, ()))
        self.outdated |= dict.fromkeys(apps[_FEW_APPLICATIONS:])
        return [news for app in apps[:_FEW_APPLICATIONS] for news in self._touch(app)]

    def _touch(self, app: _Application) -> list[Fact]:
        if len(app.live or app.ended) <= _FEW_TIES:
            return self._describe(app)
        self.outdated[app] = None
        return []

    def _describe(self, app: _Application) -> list[Fact]:
        inquiry, workload = _Inquiry(self, app), None
        if present := app.live or app.ended:
            app.links, app.kept_until = list(islice(present, _MOST_TIES)), 0
        else:
            app.kept_until = app.kept_until or self.clock() + _RESTART_SECONDS
        if present or (_restarts(app.told) and inquiry.before(app.kept_until)):
            ties = [link.ties for link in app.links]
            newest = newest_template(ties, inquiry)
            workload = describe(app.key[1], _source(app.links, newest), ties, inquiry, newest)
        if workload and workload.problem and not app.live:
            # A restart may take the PodGroup with it, and no pod waits.
            workload = replace(workload, problem=None)
        if present or _restarts(workload):
            self._follow(app, inquiry)
        else:
            self._forget(app)
            workload = None
        # A gang that is known stays as it is while an owner is awaited.
        if workload == app.told or (inquiry.waits and app.told and app.told.roles and not app.told.problem):
            return []
        app.told = workload
        if workload and workload.roles:
            expect_devices(self._catalog, (role.template for role in workload.roles if role.template))
        return [WorkloadChanged(*app.key, workload)]

    def _follow(self, app: _Application, inquiry: "_Inquiry") -> None:
        self._subscribe(app, inquiry.read)
        if inquiry.until and inquiry.until != app.due:
            app.due = inquiry.until
            heapq.heappush(self._timers, (app.due, app.key))
        for link in app.links if len(app.speakers) < 2 else ():
            if ref := link.ties.owner and speaker(link.ties.owner, inquiry):
                self._note_speaker(app, (ref.kind, app.key[0], ref.name))
        groups = (link.ties.group for link in app.links if isinstance(link.ties.group, Ref))
        app.ignored = next((ref for ref in groups if inquiry.presence(ref).lacking), None)

    def _note_speaker(self, app: _Application, address: Address) -> None:
        if address not in app.speakers and address in self._owners:
            app.speakers = (*app.speakers[:1], address)
            self._spoken_for[address] = app

    def _forget(self, app: _Application) -> None:
        self._subscribe(app, set())
        del self._apps[app.key]
        self.outdated.pop(app, None)
        for apps in self._doubting.values():
            apps.discard(app)

    def _subscribe(self, app: _Application, read: set[Address]) -> None:
        for address in app.read - read:
            self._readers[address].remove(app)
            if not self._readers[address]:
                del self._readers[address]
        for address in read - app.read:
            self._readers.setdefault(address, set()).add(app)
            if self._catalog[address[0]] is Presence.UNKNOWN:
                self._catalog.want(address[0])
        app.read = read

    def _warn(self, app: _Application) -> News:
        if not (app.unwarned and (group := app.ignored)):
            return []
        message = (
            f"The pod names {group}, but {group.kind.title} {self._catalog[group.kind].value}. "
            f"To make it part of a gang without that, add the annotation {names.MIN_MEMBER}."
        )
        uids, app.unwarned = sorted(app.unwarned), set()
        return [Notice(self._pods[uid], "PodGroupIgnored", message, warning=True) for uid in uids]


class _Inquiry:
    """Answers the questions about one application, and notes what the answers rest on."""

    def __init__(self, tracker: Tracker, app: _Application) -> None:
        self.read: set[Address] = set()
        self.until: float | None = None
        """When time alone will change an answer."""
        self.waits = False
        """Whether an owner is expected."""
        self._tracker = tracker
        self._app = app
        self._now = tracker.clock()

    def find(self, ref: Ref) -> KnownOwner | None:
        namespace = self._app.key[0]
        self.read.add((ref.kind, namespace, ref.name))
        return self._tracker._find(namespace, ref)

    def presence(self, ref: Ref) -> Presence:
        doubted = self._app in self._tracker._doubting[ref.kind]
        return Presence.UNKNOWN if doubted else self._tracker._catalog[ref.kind]

    def expected(self, ref: Ref) -> bool:
        if not self._app.live:
            return False
        presence = self.presence(ref)
        late = presence is Presence.UNKNOWN or (not presence.lacking and self.before(self._app.patient_until))
        self.waits |= late
        return late

    def just_made(self, owner: KnownOwner) -> bool:
        made = owner.created - clock.stepped
        # One that is made in the future is from before the clock was set back.
        return made < self._now + PATIENCE and self.before(made + PATIENCE)

    def before(self, moment: float) -> bool:
        if self._now < moment:
            self.until = min(moment, self.until or moment)
        return self._now < moment


def _source(links: list[_Link], newest: str | None) -> Source | None:
    """The first of those that the newest template has, or else any."""
    ranked = ((ties.template_hash != newest, source) for source, ties in links if source is not None)
    return min(ranked, default=(False, None))[1]


def _restarts(workload: Workload | None) -> bool:
    return workload is not None and workload.created is not None


def _matters(source: Source | None, ties: Ties, live: bool) -> bool:
    if ties.group or source is Source.ALL:
        return True
    return ties != _NO_TIES and (live or source is not None)


def _leave(entry: _Entry, uid: str) -> bool:
    """Tells whether the pod was the last with its link."""
    app, link, live = entry
    counts = app.live if live else app.ended
    app.unwarned.discard(uid)
    counts[link] -= 1
    if not counts[link]:
        del counts[link]
    return link not in counts
