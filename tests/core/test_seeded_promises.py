import re
from itertools import product

import pytest

from dibs_core.backlog.heads import Heads
from dibs_core.backlog.line import Line
from dibs_core.backlog.waits import Waits
from dibs_core.decisions import Unprepare
from dibs_core.faults import ApplicationFault
from dibs_core.ledger.ends import Ends
from dibs_core.ledger.ledger import Ledger
from dibs_core.lifecycle import placeholders, resizing, slots
from dibs_core.model import states
from dibs_core.model.application import Gang, Need
from dibs_core.model.choices import Choice
from dibs_core.placement.packing import pack_some
from dibs_core.planning import verdict
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.nominees import Nominees
from dibs_core.queues.quota import Account
from dibs_core.records import Window
from dibs_core.resources import Resources
from tests.core.builders import Needs, ToyRules, gang, pods
from tests.core.cluster import Cluster
from tests.core.machines.base import MODES, Machine, run
from tests.core.machines.owners import OwnersMachine
from tests.core.machines.pools import PoolsMachine


@pytest.mark.parametrize("seed", [*range(80), 154, 1571])
def test_promises_hold_after_every_step_and_all_feasible_work_ends(seed):
    assert run(seed).bound


@pytest.mark.parametrize("seed", [*range(1, 16), 147])
def test_promises_hold_while_owners_scale_roll_out_and_go_through_stages(seed):
    assert run(seed, OwnersMachine).done["own"]


@pytest.mark.parametrize(
    ("complaint", "step", "broken"),
    [
        (
            "is partial",
            "absorb",
            lambda gang, _: [group.take_in(group.extra) for group in gang.groups.values()],
        ),
        ("not of the size|holds more", "amend", lambda ctx, gang, spec: setattr(gang, "spec", spec)),
    ],
)
def test_checks_notice_a_gang_that_does_not_follow_its_owner(monkeypatch, complaint, step, broken):
    monkeypatch.setattr(resizing, step, broken)
    with pytest.raises(AssertionError, match=complaint):
        [run(seed, OwnersMachine) for seed in range(1, 200, 4)]


@pytest.mark.parametrize("seed", range(24))
def test_promises_hold_in_pools_and_with_preemption_for_priority(seed):
    assert run(seed, PoolsMachine).bound


@pytest.mark.parametrize(
    ("complaint", "owner", "name", "broken"),
    [
        ("in two pools", Need, "extended", False),
        ("exceeds a quota", Choice, "charge", lambda _, ask: ask.charge),
        ("books differ", Ledger, "repool", lambda *_: None),
        ("within a window", Window, "bars", lambda *_: False),
    ],
)
def test_checks_notice_a_core_that_ignores_pools_or_windows(monkeypatch, complaint, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        [run(seed, PoolsMachine) for seed in range(60)]


def test_illegal_move_raises_with_the_applications_story(monkeypatch):
    cluster = Cluster()
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, present=1, cpu=1), "train")
    monkeypatch.setitem(states.GANG_MOVES, states.Stage.RESERVING, ())
    with pytest.raises(ApplicationFault, match="team/train") as fault:
        job.add("workers")
    assert re.search(
        r"reserving cannot become running in team/train.\n.* Admitted", str(fault.value.__cause__)
    )


class Curious(Cluster):
    """Asks all that can be asked, after each fact and each round, as of now and of a later time."""

    def hear(self, most=None):
        for _ in range(len(self.unheard) if most is None else most):
            super().hear(1)
            self.ask(self.now)

    def decide(self, budget=200):
        super().decide(budget)
        self.ask(self.now + 400 * (len(self.decided) % 3))

    def ask(self, now):
        views = self.scheduler.views
        for uid in self.pods:
            self.scheduler.explain(uid, now), views.start(uid, now), views.pod(uid)
        for app in views.applications():
            views.detail(app.run), views.groups(app.run), views.speakers(app.run, 4)
        for queue in views.tree.root.walk():
            views.line(queue, 10)
        list(views.earmarks(now)), list(views.usage()), views.victims()


@pytest.mark.parametrize(("driver", "seed"), [*product([Machine], range(8)), (OwnersMachine, 2)])
def test_asking_at_any_moment_changes_no_decision(driver, seed):
    asked, unasked = (driver(seed, False, kind).run() for kind in (Curious, Cluster))
    assert (asked.cluster.decided, asked.cluster.now) == (unasked.cluster.decided, unasked.cluster.now)
    assert asked.cluster.decided


def admit_in_part(patch):
    patch.setattr(verdict, "find_places", lambda trial, ask: pack_some(trial, ask.needs) or None)
    patch.setattr(Gang, "lacking", lambda gang: [])
    patch.setattr(
        slots, "reconcile", lambda c, slot, q, real=slots.reconcile: not slot.allocation or real(c, slot, q)
    )


def count_twice(add):
    def broken(line, *arguments):
        line.pods += 1
        return add(line, *arguments)

    return broken


SABOTAGE = {
    "overcommitted": lambda patch: patch.setattr(Resources, "fits", lambda *_: True),
    "exceeds a quota": lambda patch: patch.setattr(Account, "allows", lambda *_: True),
    "nominee's room": lambda patch: patch.setattr(Nominees, "against", lambda *_: []),
    "is partial": admit_in_part,
    "books differ": lambda patch: patch.setattr(Ledger, "free_if_unused", lambda *_: None),
    "leaked": lambda patch: patch.setattr(
        placeholders, "DeletePlaceholder", lambda pod, swap: Unprepare(pod.uid)
    ),
    "wake-up is lost|wait for nothing|never starts": lambda patch: patch.setattr(
        Waits, "note", lambda *_: None
    ),
    "books differ: .*blocked": lambda patch: patch.setattr(Waits, "unpark", lambda *_: None),
    "books differ: .*heads": lambda patch: patch.setattr(Heads, "remove", lambda *_: None),
    "books differ: .*miscounted": lambda patch: patch.setattr(Line, "add", count_twice(Line.add)),
    "node rule is broken": lambda patch: patch.setattr(ToyRules, "filter", lambda *_: None),
}


@pytest.mark.parametrize("complaint", SABOTAGE)
def test_checks_notice_a_core_that_is_broken_on_purpose(monkeypatch, complaint):
    SABOTAGE[complaint](monkeypatch)

    def complaints():
        for seed in range(200):
            try:
                run(seed)
            except Exception as error:
                yield str(error.__cause__ or error)

    assert any(re.search(complaint, text) for text in complaints())


@pytest.mark.parametrize(
    ("later", "owner", "name", "broken"),
    [
        (pods(cpu=1).having(runs_at_most=1000), BackfillFilter, "room", lambda *_: None),
        (
            pods(cpu=1).having(runs_at_most=60, traits=Needs(volume=True)),
            Ends,
            "punctual",
            lambda _, ask: ask.time_limit is not None,
        ),
    ],
    ids=["long work", "work that waits for a volume"],
)
def test_checks_notice_backfill_that_breaks_a_promise(monkeypatch, later, owner, name, broken):
    def play():
        machine = Machine(MODES.index("punctual"))
        cluster = machine.cluster = Cluster()
        cluster.add_nodes(1, cpu=4)
        cluster.slow_volumes = True
        for work in (pods(cpu=2).having(runs_at_most=100), pods(cpu=3), later, later):
            cluster.submit(work)
            machine.check()
        cluster.advance(200)
        machine.check()

    play()
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=r"the promise .* is broken"):
        play()
