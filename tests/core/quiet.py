"""When the core is quiet, a fresh core that is given the same facts starts nothing.

A restart rightly forgets whose turn came first, what was promised, and the pauses after refusals. So the
check has two halves. A fresh core may start only what the quiet one holds back for such a reason. And that
reason must stand: with the same turns and promises, but nothing else remembered, no ask in line can start.
"""

from itertools import cycle

from dibs_core.decisions import Bind, Prepare, WakeAt
from dibs_core.lifecycle.timers import Chore
from dibs_core.planning.credit import Credit
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.verdict import Cause, assess
from dibs_core.scheduler import Scheduler
from tests.core.builders import ToyRules


class SecondPlan(Plan):
    """Works every earmark out again, but for those that the core keeps on purpose while they hold."""

    def __init__(self, world, first):
        super().__init__(world)
        self.first = first

    def _threatened(self, head):
        """A promise stands until the core next plans."""
        return head.promise is None

    def _work_out(self, head, ahead):
        mark, until = self.first._kept.get(head, (None, 0))
        heads = self._world.backlog.heads
        kept = self._world.now < until and head is not heads.first and heads.wants_room(head)
        if (
            kept
            and head.earmarked is mark.places
            and BackfillFilter(self._world, head, ahead).still_leaves(mark)
        ):
            return mark
        return super()._work_out(head, ahead)


class Watch:
    """To be called whenever a cluster has settled. A fresh core is costly, so not each time gets one."""

    def __init__(self, fresh_every=10):
        self.gets_fresh_core = cycle([False] * (fresh_every - 1) + [True])

    def __call__(self, cluster):
        if not cluster.calls and cluster.scheduler.waiting():
            verdicts = _second_look(cluster)
            if next(self.gets_fresh_core):
                _fresh_core(cluster, verdicts)


def _second_look(cluster):
    ctx = cluster.scheduler._ctx
    world, verdicts = ctx.world.at(ctx.now), {}
    plan = SecondPlan(world, cluster.scheduler._cycle.plan)
    with world.nodes.scratch():
        for ask in world.backlog.lane_of:
            world.credit = Credit()
            verdict = verdicts[ask] = assess(world, plan, ask)
            could = verdict.places is not None and not polled(cluster, ask)
            assert not could, f"a wake-up is lost: {ask.app} could start"
    return verdicts


def polled(cluster, ask):
    """Work that is overdue moves the earmarks all the time. Unless a pod ends, a timer follows that."""
    ctx = cluster.scheduler._ctx
    waits = ctx.backlog.waits
    held = waits.blocker_of.get(ctx.backlog.lane_of[ask]) in (*waits.held, waits.anything)
    ended = any(pod.node and pod.finished == cluster.now for pod in cluster.pods.values())
    return held and not ended and ctx.world.ends.any_overdue() and Chore.REPLAN in ctx.agenda.timers._set


def _fresh_core(cluster, verdicts):
    for pod in _first_starts(cluster) if _books_follow_from_facts(cluster) else ():
        app = cluster.scheduler._ctx.registry.tasks[pod.uid].app
        held_back = any(_remembered(verdict) for ask, verdict in verdicts.items() if ask.app is app)
        excused = held_back or _pauses(app, cluster.now) or _has_a_choice_of_members(app)
        assert excused, f"a wake-up is lost: a fresh core starts {pod.name}"


def _books_follow_from_facts(cluster):
    """A fresh core knows of no room that no pod is on, and of no application that runs without a pod."""
    ctx = cluster.scheduler._ctx
    rooms = (allocation for node in ctx.world.nodes for allocation in ctx.ledger.on_node(node))
    running = (app for app in ctx.registry.apps.values() if app.running and app.limited)
    return all(room.task and room.task.pod.node for room in rooms) and all(a.running_pods() for a in running)


def _pauses(app, now):
    refusals = (holder.refusal for holder in (*app.tasks, app.gang) if holder)
    return any(refusal and refusal.pending(now) for refusal in refusals)


def _has_a_choice_of_members(app):
    """Which of its unlike pods have the slots depends on the order in which they came."""
    members = [task for task in app.tasks if task.group]
    unlike = len({(task.group, task.pod.shape) for task in members}) > len({task.group for task in members})
    return unlike and not all(task.slot for task in members)


def _remembered(verdict):
    return verdict.cause in (None, Cause.EARMARK, Cause.STRICT) or any(map(_remembered, verdict.others))


def _first_starts(cluster):
    """What it starts later may only follow from that."""
    fresh = Scheduler(cluster.config, ToyRules(cluster.allowed_evictions))
    for fact in cluster.listing():
        fresh.apply(fact)
    while True:
        decisions = fresh.decide(cluster.now, budget=1)
        if pods := [call.pod for call in decisions if isinstance(call, Bind | Prepare)]:
            return pods
        if WakeAt(cluster.now) not in decisions:
            return []
