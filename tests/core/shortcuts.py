"""Checks that follow each of the core's shortcuts while it runs, and reach its answer the plain way."""

from contextlib import contextmanager
from dataclasses import replace
from math import inf
from operator import attrgetter

from dibs_core import cycle
from dibs_core.backlog.backlog import Backlog
from dibs_core.backlog.line import lane_key
from dibs_core.backlog.waits import Waits
from dibs_core.cluster import eligible
from dibs_core.cluster.fits import Fits
from dibs_core.cluster.index import Nodes
from dibs_core.cycle import Cycle
from dibs_core.lifecycle import promises
from dibs_core.planning import verdict
from dibs_core.planning.earmarks import earliest, plan
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.departures import Departures
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.resources import Resources, Tally


class Checks:
    """Each `watch_` method wraps what is there, so a lie must be put in place first."""

    def __init__(self, patch):
        self.patch, self.cycle, self.checking = patch, None, False
        run = Cycle.run

        def remembered(running, budget):
            self.cycle = running
            try:
                return run(running, budget)
            finally:
                self.cycle = None

        patch.setattr(Cycle, "run", remembered)
        # Or the earmarks of these small clusters would be too cheap to keep.
        patch.setattr(promises, "_WORTH_KEEPING", 50)
        patch.setattr(eligible, "_NARROW", 2)
        for name in vars(Checks):
            if name.startswith("watch_"):
                getattr(self, name)()

    @property
    def world(self):
        return self.cycle._world

    def after(self, owner, name, check):
        """Has `check` called with each answer and its arguments. What it spends is not counted."""
        real = getattr(owner, name)

        def watched(*arguments, **options):
            answer = real(*arguments, **options)
            if self.cycle and not self.checking:
                meter, self.checking = self.world.meter, True
                steps = meter.steps
                with meter.at_most(inf):
                    check(answer, *arguments, **options)
                meter.steps, self.checking = steps, False
            return answer

        self.patch.setattr(owner, name, watched)

    @contextmanager
    def replaced(self, *patches):
        with self.patch.context() as patch:
            for each in patches:
                patch.setattr(*each)
            yield

    def could_start(self, ask):
        """By packing, beside all earmarks at once."""
        plainly = self.replaced(
            (verdict, "_plain", lambda *_: False),
            (verdict, "_put_off", lambda *_: False),
            (Fits, "may_fit", lambda *_: True),
        )
        with plainly, self.world.nodes.scratch():
            return verdict.assess(self.world, self.cycle.plan, ask).places is not None

    def suited(self, shape):
        return [node for node in self.world.nodes if self.world.nodes.refusal(shape, node) is None]

    def copies(self, shape, room="free"):
        return sum(shape.size.copies(getattr(node, room)) for node in self.suited(shape))

    def watch_kept_earmarks(self):
        def check(leaves, backfill, mark):
            for node in mark.places if leaves else ():
                here = [other for other in (mark, *backfill.earmarks) if node in other.places]
                room = Tally(node.free)
                for allocation in self.world.ledger.on_node(node):
                    if self.world.ends.expected(allocation) <= mark.start:
                        room.add(allocation.shape.size)
                for other in here:
                    if other.start <= mark.start < other.end:
                        room.subtract(Resources(other.places[node]))
                assert all(room[name] >= 0 for name in mark.places[node]), "a kept earmark's place is taken"

        self.after(BackfillFilter, "still_leaves", check)

    def watch_room_beside_earmarks(self):
        def check(room, backfill, mark, node):
            assert room == backfill._beside(replace(mark, beside={}), node), "remembered room differs"

        self.after(BackfillFilter, "_beside", check)

    def watch_earliest_starts(self):
        def check(mark, *arguments, **options):
            with self.replaced(
                (Departures, "_adds_a_place", lambda *_: True),
                (Earmark, "fills", lambda *_: set()),
                (earliest, "_charged_to_full_quotas", lambda *_: None),
            ):
                plain = earliest.earliest(*arguments, **options)
            assert (mark and mark.start) == (plain and plain.start), "an earmark is not the earliest"

        self.after(plan, "earliest", check)

    def watch_verdicts(self):
        def check(found, world, plan, ask):
            if found.cause not in (verdict.Cause.PUT_OFF, verdict.Cause.GAVE_UP):
                assert (found.places is not None) == self.could_start(ask), "packing gives another verdict"

        self.after(cycle, "assess", check)

    def watch_what_is_turned_away(self):
        def none_could_start(blocker, complaint):
            assert not any(self.could_start(lane.first) for lane in list(blocker.lanes)), complaint

        def screened(passable, backlog, blocker, screen):
            if not passable:
                none_could_start(blocker, "what is screened out could start")

        def outdone(answer, waits, blocker):
            if answer:
                none_could_start(blocker, "what is outdone could start")

        self.after(Backlog, "_passable", screened)
        self.after(Waits, "outdone", outdone)

    def watch_fits(self):
        def fitting(_, fits, shape):
            plain = [node for node in self.suited(shape) if shape.size.fits(node.free)]
            assert list(fits.fitting(shape)) == sorted(plain, key=attrgetter("rank")), "other nodes fit"

        def may_fit(answer, fits, counts):
            assert answer or any(self.copies(shape) < n for shape, n in counts), "what is ruled out fits"

        def count(answer, fits, shape):
            assert answer == self.copies(shape), "places are miscounted"

        def could_hold(answer, fits, shape, count):
            assert answer == (self.copies(shape, "free_after_finite") >= count), "lasting room is miscounted"

        def summed_free(total, nodes):
            for name in nodes.capacity:
                plain = sum(max(0, node.free.get(name, 0)) for node in nodes)
                assert total.get(name, 0) == plain, "the sum of free room differs"

        for check in (fitting, may_fit, count, could_hold):
            self.after(Fits, check.__name__, check)
        self.after(Nodes, "summed_free", summed_free)

    def watch_feasibility(self):
        def check(answer, running, ask, found):
            with self.replaced((ask, "feasible", None)):
                assert verdict.could_start(self.world, ask, found) in (answer, None), (
                    "feasibility is out of date"
                )

        self.after(Cycle, "_could_start", check)

    def watch_regrouping(self):
        def check(_, backlog, app):
            for ask in (ask for ask in backlog.lane_of if ask.app is app):
                own = ask.is_next_pod(), backlog._series(ask), lane_key(ask, backlog._rules)
                assert (ask.next_pod, ask.series, backlog.lane_of[ask].key) == own, "a pod is in a wrong lane"

        self.after(Backlog, "regroup", check)

    def watch_stale_plans(self):
        def check(_, kept):
            if kept is self.cycle.plan and kept.stale:
                assert self.world.now < kept._made_at + 1, "a stale plan is kept for long"

        self.after(Plan, "_refresh", check)
