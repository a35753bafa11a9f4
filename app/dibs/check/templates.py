"""Finds the pod templates and namespaces in a manifest, and reads them as the scheduler would."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dibs.check.findings import Findings
from dibs.check.keys import GANG_ANNOTATIONS, check_namespace_keys, check_pod_keys
from dibs_core.records import NamespaceSpec, Pod, Reason
from dibs_shim.objects import names
from dibs_shim.objects.annotations import namespace_spec
from dibs_shim.objects.models.base import Metadata, Owner
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.objects.pod import PodReader
from dibs_shim.queuefile.source import Spot, quoted, suggestion

_Model = TypeVar("_Model", bound=BaseModel)

_USUAL_SCHEDULER_NAMES = ("dibs", "yunikorn")


@dataclass(frozen=True, slots=True)
class Template:
    """A Pod, or a template of pods."""

    pod: Pod
    spot: Spot

    def annotation(self, *keys: str) -> Spot:
        """The first of these that the template has."""
        spots = [self.spot.at("metadata", "annotations", key) for key in keys]
        return next((spot for spot in spots if spot.value is not None), self.spot)


def read_namespaces(manifest: list[Spot], findings: Findings) -> dict[str, NamespaceSpec]:
    specs = {}
    for item in manifest:
        spot = item.at("metadata")
        if item.at("kind").value == "Namespace" and (metadata := _validated(Metadata, spot, findings)):
            specs[metadata.name] = namespace_spec(metadata)
            check_namespace_keys(metadata, spot, findings)
    return specs


def read_templates(manifest: list[Spot], findings: Findings) -> list[Template]:
    templates = []
    for item in manifest:
        if not isinstance(item.at("kind").value, str):
            findings.error(item, "this is not a Kubernetes object: it has no kind")
            continue
        spots = list(_pod_shaped(item))
        if not spots and item.at("kind").value == "Pod":
            findings.error(item.at("spec"), "a pod needs a list of containers under spec")
        for spot in spots:
            if spot is not item:
                _check_outer_annotations(item, spot, findings)
            if pod := _read_pod(item, spot, findings):
                templates.append(Template(pod, spot))
                _report_problem(templates[-1], findings)
                _check_parallelism(item, templates[-1], findings)
    return templates


def _pod_shaped(spot: Spot) -> Iterator[Spot]:
    """Goes by shape, so that the kinds of every operator are covered."""
    if isinstance(spot.at("spec", "containers").value, list):
        yield spot
    elif isinstance(spot.value, dict | list):
        for step in spot.value if isinstance(spot.value, dict) else range(len(spot.value)):
            yield from _pod_shaped(spot.at(step))


def _check_outer_annotations(item: Spot, template: Spot, findings: Findings) -> None:
    for key in GANG_ANNOTATIONS:
        outer = item.at("metadata", "annotations", key)
        if outer.value is not None and template.at("metadata", "annotations", key).value is None:
            findings.warn(outer, f"{key} has no effect here; move it to the annotations of the pod template")


def _read_pod(item: Spot, spot: Spot, findings: Findings) -> Pod | None:
    """None if the pod cannot be read, or is not meant for dibs."""
    model = _validated(PodObject, spot, findings)
    outer = model and _validated(Metadata, item.at("metadata"), findings)
    if not model or not outer:
        return None
    check_pod_keys(model.metadata, spot.at("metadata"), findings)
    scheduler = model.spec.scheduler_name
    _check_scheduler_name(scheduler, spot.at("spec", "schedulerName"), findings)
    if not any(key in model.metadata.annotations for key in GANG_ANNOTATIONS):
        if scheduler not in _USUAL_SCHEDULER_NAMES:
            return None
    elif scheduler == "default-scheduler":
        findings.warn(spot.at("spec"), "the default scheduler ignores gangs; add schedulerName: dibs")
    # One object's pods share a controller, and so an application unless they name one.
    uid = f"{spot.source.name}:{item.line}:{item.at('kind').value}"
    name = outer.name or "(unnamed)"
    model.metadata.name, model.metadata.uid = name, uid
    model.metadata.namespace = outer.namespace or "default"
    if not model.metadata.controller():
        model.metadata.owner_references = (Owner(name=f"{uid}/{name}", controller=True),)
    return PodReader([scheduler], trust_user_annotation=False).read(model)


def _check_scheduler_name(name: str, spot: Spot, findings: Findings) -> None:
    """dibs can serve any name, so only a near miss is suspect."""
    if not name.startswith(_USUAL_SCHEDULER_NAMES) and (hint := suggestion(name, _USUAL_SCHEDULER_NAMES)):
        findings.warn(spot, f"these pods wait for a scheduler named {quoted(name)}{hint}")


def _check_parallelism(item: Spot, template: Template, findings: Findings) -> None:
    """A Job that names its application may get members from other objects, and is let be."""
    pod = template.pod
    if item.at("kind").value != "Job" or not pod.gang or pod.application != f"{pod.uid}/{pod.name}":
        return
    given = item.at("spec", "parallelism").value
    parallelism = 1 if given is None else given
    members = sum(group.count for group in pod.gang.groups if group.name == pod.group)
    if isinstance(parallelism, int) and 0 < parallelism < members:
        findings.warn(
            template.annotation(names.TASK_GROUPS, names.MIN_MEMBER),
            f"the gang has {members} of these pods, but the Job's parallelism is {parallelism}; "
            "it would start without the rest, and placeholders would hold their room",
        )


def _report_problem(template: Template, findings: Findings) -> None:
    if problem := template.pod.problem:
        spot = template.spot.at("spec")
        if problem.reason is Reason.INVALID_TASK_GROUPS:
            keys = (*GANG_ANNOTATIONS, names.TOPOLOGY, names.PREFERRED_TOPOLOGY)
            spot = template.annotation(
                *(key for key in keys if problem.message.startswith(f"Annotation {key} "))
            )
        findings.error(spot, problem.message)


def _validated(model: type[_Model], spot: Spot, findings: Findings) -> _Model | None:
    try:
        return model.model_validate(_without_nulls(spot.value or {}))
    except ValidationError as failure:
        for error in failure.errors(include_url=False):
            at = spot.at(*error["loc"])
            subject = quoted(
                next((step for step in reversed(error["loc"]) if isinstance(step, str)), "metadata")
            )
            if error["type"] == "string_type":
                findings.error(at, f"the value of {subject} must be text; put it in quotes")
            elif error["type"] in ("tuple_type", "model_type", "dict_type"):
                findings.error(
                    at, f"expected a {'list' if error['type'] == 'tuple_type' else 'mapping'} in {subject}"
                )
            else:
                findings.error(at, f"{subject}: {error['msg'].lower()}")
        return None


def _without_nulls(value: Any) -> Any:
    """The API server takes a key with no value as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(inner) for inner in value]
    return str(value) if isinstance(value, str) else value
