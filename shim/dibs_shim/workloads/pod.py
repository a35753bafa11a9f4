"""From a pod as the API shows it to the core's record."""

from collections.abc import Collection
from functools import lru_cache
from sys import intern

from dibs_core.records import GangSpec, Outcome, Pod, Problem, Reason, Shape, Source
from dibs_core.resources import PODS, Resources
from dibs_shim.objects import annotations, names
from dibs_shim.objects.checkpoints import read_checkpoint
from dibs_shim.objects.classes import class_problem, completes, is_batch
from dibs_shim.objects.features import with_features
from dibs_shim.objects.gangs import read_gang
from dibs_shim.objects.models.pods import PodObject, PodStatus
from dibs_shim.objects.quantity import LONGEST_SECONDS
from dibs_shim.objects.receipts import read_receipt
from dibs_shim.objects.request import effective_limits, effective_request, portions
from dibs_shim.objects.series import series
from dibs_shim.objects.topology import index_of
from dibs_shim.objects.traits import UNCONSTRAINED, read_constraints, read_traits
from dibs_shim.rules.templates import PodTemplate, pod_template
from dibs_shim.rules.traits import traits_of
from dibs_shim.workloads.drivers import is_driver
from dibs_shim.workloads.membership import membership
from dibs_shim.workloads.siblings import Sample, amended

UNKNOWN_SIZE = Resources({PODS: 1})
OUTCOMES = {outcome.value: outcome for outcome in Outcome}

# The deadline counts from when the kubelet takes the pod, a moment after the bind.
_START_SLACK = 2
# Kubernetes removes a pod whose owner of this very type does not exist, or has it disowned.
_DAEMON_SET = "apps/v1", "DaemonSet"
_NO_USER = Problem(
    Reason.QUEUE_REJECTED,
    f'Annotation {names.USER_INFO} is invalid: it must be JSON such as {{"user": "ada", "groups": ["ml"]}}.',
)
_shared_template = lru_cache(maxsize=4096)(PodTemplate)


class PodReader:
    def __init__(self, scheduler_names: Collection[str], trust_user_annotation: bool) -> None:
        self.scheduler_names = frozenset(scheduler_names)
        self._trust_user_annotation = trust_user_annotation
        self.spared_classes: set[str] = set()
        """The PriorityClasses with `allow-preemption: "false"`."""
        self._sample: Sample | None = None

    def read(self, pod: PodObject, implied: Source | None = None) -> Pod:
        """Never raises: what is wrong becomes its `problem`. `implied` stands in for operators' labels."""
        sample = self._sample
        if sample and not implied and sample.stands_for(pod):
            return self._read_sibling(pod, sample) or self._read(pod, implied)
        return self._read(pod, implied)

    def _read_sibling(self, pod: PodObject, sample: Sample) -> Pod | None:
        meta, status, like = pod.metadata, pod.status, sample.record
        traits = read_traits(pod, like.namespace, meta.controller(), sample.constraints)
        if traits.neighbours != traits_of(like.traits).neighbours:
            # Its gang is made in its image.
            return None
        return amended(
            like,
            uid=meta.uid,
            name=meta.name,
            traits=traits,
            created=meta.created(),
            node=intern(pod.spec.node_name) or None,
            index=index_of(meta) if sample.indexed else like.index,
            admitted_at=annotations.admitted_at(meta) if like.node else None,
            started=status.start_time.timestamp() if status.start_time else None,
            evict_last=self.spares(pod_template(like)),
        )

    def _read(self, pod: PodObject, implied: Source | None) -> Pod:
        meta, spec, status = pod.metadata, pod.spec, pod.status
        ours = spec.scheduler_name in self.scheduler_names
        namespace, node = intern(meta.namespace), intern(spec.node_name) or None
        controller = meta.controller()
        problem = None
        try:
            size, constraints = effective_request(spec, status), read_constraints(spec, ours)
        except ValueError as error:
            size, constraints = UNKNOWN_SIZE, UNCONSTRAINED
            problem = Problem(
                Reason.UNSUPPORTED, f"The pod cannot be read: {' '.join(str(error).split())[:600]}."
            )
        shape = Shape.of(size, with_features(constraints.selector, spec) if ours else constraints.selector)
        traits = read_traits(pod, namespace, controller, constraints)
        leaves_by = meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None
        outcome = OUTCOMES.get(status.phase)
        daemon = controller is not None and (controller.api_version, controller.kind) == _DAEMON_SET
        basics = (meta.uid, namespace, meta.name, shape, traits, meta.created(), node)
        if not ours:
            return Pod(
                *basics,
                priority=spec.priority,
                problem=problem,
                outcome=outcome,
                leaves_by=leaves_by,
                finite=is_batch(pod),
                daemon=daemon,
            )

        account = annotations.service_account(namespace, spec.service_account_name)
        stamp = meta.annotations.get(names.USER_INFO) if self._trust_user_annotation else None
        user = annotations.annotated_user(stamp) if stamp else account
        # A person's pod that posed as one would run in the slot of a colleague's gang.
        placeholder = annotations.is_placeholder(meta) and (not user or user.name.startswith("system:"))
        member = membership(meta, controller, spec.scheduling_group, spec.priority)
        source = member.implied or implied
        gang, group = read_gang(
            meta.annotations, source, member.topology, namespace, shape, constraints, traits.neighbours
        )
        indexed = member.number is None and bool(gang or group)
        index = index_of(meta) if indexed else member.number
        if placeholder:
            gang, group = None, meta.annotations[names.TASK_GROUP_NAME]
        # On a bound pod a problem would close the node, and none of these is a reason to.
        if not node and not problem:
            if isinstance(gang, Problem):
                problem = gang
            elif not user and not placeholder:
                problem = _NO_USER
            elif not placeholder:
                problem = class_problem(pod)
        template = _shared_template(
            spec.scheduler_name,
            spec.priority_class_name,
            tuple([secret.name for secret in spec.image_pull_secrets]),
            controller.kind if controller else "",
            controller.name if controller else "",
            annotations.allows_preemption(meta),
            effective_limits(spec) if gang or group else None,
            None if placeholder else member.ties,
            tuple([key for key in names.PROTECTIONS if key in meta.annotations]),
            () if placeholder or size is UNKNOWN_SIZE else portions(spec, size),
            made.resource_claim_name if (made := status.extended_resource_claim_status) else "",
        )
        deadline = spec.active_deadline_seconds
        grace = min(spec.termination_grace_period_seconds, LONGEST_SECONDS)
        record = Pod(
            *basics,
            application=member.application,
            queue=annotations.requested_queue(meta),
            user=user or account,
            runs_as=account.name if stamp else "",
            origin=member.origin,
            priority=spec.priority,
            controller=intern(controller.uid) if controller else None,
            revision=None if placeholder else member.revision,
            group=group and intern(group),
            gang=gang if isinstance(gang, GangSpec) else None,
            role=None if placeholder else member.role,
            index=None if placeholder else index,
            typical=not placeholder and bool(controller or source or names.MIN_MEMBER in meta.annotations),
            problem=problem,
            placeholder=placeholder,
            slot=annotations.slot_index(meta) if placeholder else None,
            outcome=outcome,
            failure=_failure(status, leaves_by) if leaves_by or outcome is Outcome.FAILED else "",
            expelled=_expelled(status),
            leaves_by=leaves_by,
            finite=is_batch(pod),
            completes=completes(pod),
            runs_at_most=deadline and deadline + grace + _START_SLACK,
            grace=grace,
            independent=controller is not None and controller.kind in ("Job", "Workflow"),
            series=series(controller, meta.labels, meta.annotations),
            receipt=read_receipt(meta.annotations.get(names.RECEIPT, "")),
            # On an unbound pod these annotations can only be copies from an earlier run.
            admitted_at=annotations.admitted_at(meta) if node else None,
            admitted_to=intern(meta.annotations.get(names.ADMITTED_TO, "")) if node else "",
            checkpoint=read_checkpoint(status.conditions),
            started=status.start_time.timestamp() if status.start_time else None,
            finished=_finished(status) if outcome else None,
            preempts=spec.preemption_policy != "Never",
            evict_last=self.spares(template),
            driver=is_driver(meta.labels),
            daemon=daemon,
            template=template,
        )
        self._sample = None if placeholder or implied else Sample(pod, record, constraints, indexed)
        return record

    def spares(self, template: PodTemplate) -> bool:
        if template.allow_preemption is None:
            return template.priority_class_name in self.spared_classes
        return not template.allow_preemption


def _expelled(status: PodStatus) -> bool:
    for condition in status.conditions:
        if condition.reason == "PreemptionByScheduler" and condition.type == "DisruptionTarget":
            return condition.status == "True" or status.reason == "DeadlineExceeded"
    return status.reason == "DeadlineExceeded"


def _failure(status: PodStatus, leaves_by: float | None) -> str:
    """How the containers of a terminating pod exit says nothing of why it goes."""
    disruptions = (c.reason for c in status.conditions if c.type == "DisruptionTarget" and c.status == "True")
    reason = status.reason or next(disruptions, "")
    if reason or leaves_by:
        return reason[:200]
    for container in status.init_container_statuses + status.container_statuses:
        if container.state and (end := container.state.terminated) and end.exit_code:
            told = f" ({end.reason[:200]})" if end.reason not in ("", "Error") else ""
            return f"container {container.name} exited with code {end.exit_code}{told}"
    return ""


def _finished(status: PodStatus) -> float | None:
    states = (container.state for container in status.container_statuses + status.init_container_statuses)
    ends = (state.terminated.finished_at for state in states if state and state.terminated)
    return max((end.timestamp() for end in ends if end), default=None)
