"""The core as others see it. The same facts at the same times give the same decisions."""

from collections.abc import Callable, Iterator
from typing import assert_never

from dibs_core import facts
from dibs_core.config import Config
from dibs_core.controls import Control
from dibs_core.cycle import Cycle
from dibs_core.decisions import Decision, WakeAt
from dibs_core.faults import on_behalf
from dibs_core.history.history import History
from dibs_core.lifecycle import controls, eviction, nodes, outcomes, placeholders, pods, queues, workloads
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.discarding import discard
from dibs_core.lifecycle.standby import Standby
from dibs_core.mentions import in_full
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.world import World
from dibs_core.records import NodeSpec, Outcome, Pod, Progress
from dibs_core.report.advice import IN_BRIEF, IN_FULL
from dibs_core.report.audit import audit
from dibs_core.report.discretion import tenant_of, word_decision, word_wait
from dibs_core.report.explain import Explainer
from dibs_core.report.playout import Playouts
from dibs_core.report.views import Views
from dibs_core.report.wait import Wait
from dibs_core.rules import Rules


class Scheduler:
    def __init__(self, config: Config, rules: Rules) -> None:
        self.history = History()
        """It outlasts a reset."""
        self._ctx = Context(World(config, rules, self.history))
        self._cycle, self._standby = Cycle(self._ctx), Standby(self._ctx)
        self._explainer: tuple[int, Explainer] | None = None
        self._candidates = Candidates()
        """For questions. Those of the cycle must not depend on what was asked."""
        self._playouts = Playouts()
        self.views = Views(self._ctx.world, self._ctx.registry, self._explain_at)
        self.revision = 0
        """Grows whenever an explanation may have changed."""

    def reset(self, config: Config) -> Iterator[None]:
        """Forgets every fact, as a restart does. The rules must forget what was placed, too.

        Returns the small steps that free the old books. Else they stay until a full garbage collection.
        """
        steps = discard(self._ctx)
        self._ctx = Context(World(config, self._ctx.world.rules, self.history))
        self._cycle, self._standby = Cycle(self._ctx), Standby(self._ctx)
        self._explainer, self._candidates, self._playouts = None, Candidates(), Playouts()
        self.views.follow(self._ctx.world, self._ctx.registry)
        self.revision += 1
        return steps

    def apply(self, fact: facts.Fact) -> None:
        ctx = self._ctx
        self.revision += 1
        self._standby.expect(fact)
        match fact:
            case facts.PodChanged():
                on_behalf(fact.pod.key, pods.pod_changed, ctx, fact.pod)
            case facts.PodGone():
                self._about(fact.uid, pods.pod_gone, fact.uid)
            case facts.NomineeChanged():
                self._nominee(fact.uid, fact.pod)
            case facts.WorkloadChanged():
                key = fact.namespace, fact.application
                on_behalf(key, workloads.changed, ctx, key, fact.workload)
            case facts.OwnerEnded():
                outcomes.owner_ended(ctx, (fact.namespace, fact.application), fact.fate, fact.cause)
            case facts.NodeChanged():
                self._node(fact.node.name, fact.node)
            case facts.NodeGone():
                self._node(fact.name, None)
            case facts.Prepared():
                self._about(fact.uid, pods.prepared, fact.uid, fact.node)
            case facts.BindFailed():
                self._about(fact.uid, pods.bind_failed, fact.uid, fact.node, fact.message)
            case facts.PlaceholderRefused():
                key = fact.namespace, fact.application
                on_behalf(key, pods.placeholder_refused, ctx, key, fact.message)
            case facts.Previewed():
                key = fact.namespace, fact.application
                on_behalf(key, pods.previewed, ctx, key, fact.group, fact.selector)
            case facts.EvictionRefused():
                self._about(fact.spared[0], eviction.refused, fact.spared, fact.refusals)
            case facts.RulesChanged():
                ctx.ledger.changes.rules = True
                if fact.templates:
                    placeholders.review_templates(ctx)
            case facts.NamespaceChanged():
                if queues.namespace_changed(ctx, fact.namespace):
                    self._cycle.plan.forget()
            case facts.NamespaceGone():
                ctx.world.tree.namespaces.pop(fact.name, None)
                ctx.registry.namespace_quotas.pop(fact.name, None)
            case facts.NamespaceQuotaChanged():
                ctx.registry.namespace_quotas[fact.namespace] = fact.left
                if fact.namespace in ctx.registry.gangs:
                    ctx.agenda.quota_changed[fact.namespace] = None
            case facts.ConfigReplaced():
                queues.configure(ctx, fact.config)
                self._cycle.plan.forget()
            case facts.ControlsChanged():
                controls.changed(ctx, fact.controls)
            case _:
                assert_never(fact)
        if ctx.registry.recovering:
            ctx.ledger.changes.clear()

    def stand_by(self, now: float, budget: int = 200) -> bool:
        """Does ahead what the first `decide` would have to, but decides nothing. True if there is more."""
        ctx = self._ctx
        ctx.world.now = ctx.world.ends.now = max(now, ctx.now)
        return ctx.registry.recovering and self._standby.work(budget)

    def decide(self, now: float, budget: int = 200) -> list[Decision]:
        """Stops after about `budget` pods' worth of work, and ends with `WakeAt(now)` if there is more."""
        ctx, cycle = self._ctx, self._cycle
        ctx.world.now = ctx.world.ends.now = max(now, ctx.now)
        if ctx.registry.recovering:
            ctx.registry.recovering, ctx.registry.began = False, now
            placeholders.rehome(ctx)
            self._standby.take_over()
        wake_at = now if cycle.run(budget) else cycle.next_at()
        self.revision += cycle.worked
        decisions = [word_decision(ctx.registry, decision) for decision in ctx.outbox]
        ctx.outbox = []
        if wake_at is not None:
            decisions.append(WakeAt(wake_at))
        return decisions

    def waiting(self) -> list[Pod]:
        """Every unbound pod, placeholders too, with no bind in flight."""
        return [task.pod for task in self._ctx.registry.unbound]

    def _explain_at(self, now: float) -> Explainer:
        """Answers questions on the state as of the last `decide`. Good until the next fact or decision."""
        if self._explainer is None or self._explainer[0] != self.revision or self._explainer[1].aged(now):
            self._explainer = (
                self.revision,
                Explainer(self._ctx.world, self._ctx.registry, self._candidates, self._playouts, now),
            )
        return self._explainer[1]

    def explain(self, uid: str, now: float, in_a_list: bool = False) -> Wait | None:
        """Why the pod waits, with all names, for viewers. None if it does not, or is about to be bound."""
        wait = self._wait(uid, now, IN_BRIEF if in_a_list else IN_FULL)
        return word_wait(wait, in_full) if wait else None

    def explain_to_tenant(self, pod: Pod, now: float) -> Wait | None:
        """The same as it may be written on the pod, which has no place for advice."""
        wait = self._wait(pod.uid, now, steps=0)
        return word_wait(wait, tenant_of(self._ctx.registry, pod)) if wait else None

    def _wait(self, uid: str, now: float, steps: int) -> Wait | None:
        task = self._ctx.registry.tasks.get(uid)
        return self._explain_at(now).pod(task, steps) if task else None

    def progress(self, namespace: str, application: str) -> Progress:
        """Costs one pass over the application's pods."""
        return workloads.progress(self._ctx, (namespace, application))

    def in_force(self, control: Control) -> bool:
        """Whether its application is there. A queue may yet come."""
        return not control.namespace or controls.in_force(self._ctx, control)

    def may_retry(self, control: Control) -> bool:
        """Whether a pod of its application has failed, which the controller may replace after a pause."""
        finished = self._ctx.registry.finished.get(control.key, {}).values()
        return any(pod.outcome is Outcome.FAILED and pod.controller in control.uids for pod in finished)

    def audit(self) -> list[str]:
        return list(map(in_full, audit(self._ctx.world, self._ctx.registry)))

    def _about(self, uid: str, take: Callable[..., None], *arguments: object) -> None:
        task = self._ctx.registry.tasks.get(uid)
        on_behalf(task.pod.key if task else ("", uid), take, self._ctx, *arguments)

    def _nominee(self, uid: str, pod: Pod | None) -> None:
        world = self._ctx.world
        if node := world.nodes.by_name.get(world.nominees.set(uid, pod) or ""):
            world.ledger.changes.freed[node] = None
        world.ledger.changes.replan = True

    def _node(self, name: str, spec: NodeSpec | None) -> None:
        nodes.node_changed(self._ctx, name, spec)
        self._cycle.plan.forget()
        self._cycle.age_nodes_at = 0
