"""Finds the pod templates in a manifest, and reads them as the scheduler would."""

from collections.abc import Collection
from dataclasses import dataclass

from dibs.check.findings import Findings
from dibs.check.keys import (
    GANG_ANNOTATIONS,
    check_outer_keys,
    check_pod_keys,
    has_our_prefix,
    settings,
)
from dibs.check.models import validated
from dibs.check.namespaces import MANAGED, Namespace, Namespaces
from dibs.check.operators import assembled, entries, is_unrendered, meant_kind, sites
from dibs.check.sites import Site, walk
from dibs_core.records import Pod, Reason, Source
from dibs_core.words import listing
from dibs_shim.objects import names, topology
from dibs_shim.objects.annotations import given_id, ignored_pod_group
from dibs_shim.objects.models.base import Metadata, Owner
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.queuefile.source import Spot, quoted, suggestion
from dibs_shim.workloads.manifests import Declared, read_manifest
from dibs_shim.workloads.pod import PodReader
from dibs_shim.workloads.readers import builtin, podgroups

_USUAL_SCHEDULER_NAMES = ("dibs", "yunikorn")
_ONE_APPLICATION = ("FlinkDeployment", "SparkApplication", "ScheduledSparkApplication")
"""Whatever PodGroup their pods name, as with the operators' kinds that have a reader."""


@dataclass(frozen=True, slots=True)
class Template:
    """A Pod, or a template of pods."""

    pod: Pod
    site: Site
    item: Spot
    """The object that it is in."""
    owner: Declared | None
    """That object, if dibs has a reader for it."""
    name: str | None
    """Its application's id, unless that will be made from the object's name."""
    stray: bool
    """Whether it is for the default scheduler, in a namespace that is not known to be managed."""
    meant: bool
    """Whether anything shows that it is meant for dibs."""

    @property
    def spot(self) -> Spot:
        return self.site.spot

    @property
    def roles(self) -> list[str]:
        return _roles(self.owner, self.site)

    def annotation(self, *keys: str) -> Spot:
        """The first of these that the template has."""
        spots = [self.spot.at("metadata", "annotations", key) for key in keys]
        return next((spot for spot in spots if spot.value is not None), self.spot)


def read_templates(
    items: list[Spot], namespaces: Namespaces, findings: Findings, served: Collection[str] = ()
) -> list[Template]:
    """`served` has the scheduler names that dibs is known to have, besides the usual ones."""
    templates: list[Template] = []
    for number, item in enumerate(items):
        kind = item.at("kind").value
        if not isinstance(kind, str):
            findings.error(item, "this is not a Kubernetes object: it has no kind")
            continue
        if (meant := meant_kind(kind)) != kind:
            findings.warn(item.at("kind"), f"unknown kind {quoted(kind)}; did you mean {meant!r}?")
        found = sites(item)
        if not found and kind == "Pod":
            findings.error(item.at("spec"), "a pod needs a list of containers under spec")
        if found:
            templates += _read_object(item, str(number), found, namespaces.of(item), findings, served)
        if kind != "Namespace" and all(site.sized for site in found):
            _check_fragments(item, findings)
    return templates


def _check_fragments(item: Spot, findings: Findings) -> None:
    """Any other labels and annotations may end up on pods, of which nothing else is known."""
    own = item.at("metadata")
    declares = any(own.at("annotations", key).value for key in GANG_ANNOTATIONS)
    for holder in (site.spot for site in walk(item)):
        if holder.value is own.value and not declares:
            continue
        labels, annotations = (
            {
                key: spot
                for name in holder.value
                if name.lower().endswith(part) and name != "matchLabels"
                for key, spot in entries(holder.at(name)).items()
                if has_our_prefix(key) and not is_unrendered(spot)
            }
            for part in ("labels", "annotations")
        )
        if not (labels or annotations):
            continue
        spot = assembled(holder, labels, annotations, {})
        if model := validated(PodObject.from_data, spot, findings):
            check_pod_keys(model.metadata, spot.at("metadata"), findings)
            site = Site(spot, sized=False)
            _report(Template(_pod(model), site, item, None, None, stray=False, meant=True), findings)


def _read_object(
    item: Spot, uid: str, found: list[Site], namespace: Namespace, findings: Findings, served: Collection[str]
) -> list[Template]:
    """Without the templates that cannot be read, that are another scheduler's, or that are placeholders."""
    models = [validated(PodObject.from_data, site.spot, findings) for site in found]
    if not (outer := validated(Metadata.from_data, item.at("metadata"), findings)):
        return []
    # A fault in a template would be told a second time.
    own_findings = findings if all(models) else Findings()
    owner = validated(lambda data: read_manifest(data, namespace.spec.name), item, own_findings)
    name = outer.name or str(item.at("metadata", "generateName").value or "(unnamed)")
    owner = owner and owner._replace(ref=owner.ref._replace(name=name))
    templates = []
    for site, model in zip(found, models, strict=True):
        if model:
            model.metadata.name, model.metadata.uid = name, uid
            model.metadata.namespace = namespace.spec.name
            templates.append(_read_template(item, site, model, owner, namespace.managed, findings, served))
    return [template for template in templates if template and not template.pod.placeholder]


def _read_template(
    item: Spot,
    site: Site,
    model: PodObject,
    owner: Declared | None,
    managed: bool,
    findings: Findings,
    served: Collection[str],
) -> Template | None:
    spot, kind, metadata, scheduler = (
        site.spot,
        item.at("kind").value,
        model.metadata,
        model.spec.scheduler_name,
    )
    group = podgroups.named(metadata, model.spec.scheduling_group)
    has_gang = bool(group) or any(key in metadata.annotations for key in GANG_ANNOTATIONS)
    open_to_webhook = scheduler == "default-scheduler"
    taken = open_to_webhook and managed
    meant = has_gang or taken or scheduler in (*_USUAL_SCHEDULER_NAMES, *served)
    check_pod_keys(metadata, spot.at("metadata"), findings, exported=not site.around)
    for holder in site.around:
        check_outer_keys(holder.at("metadata"), metadata, meant, findings)
    _check_scheduler_name(scheduler, spot.at("spec", "schedulerName"), findings)
    # A pod that was exported from a cluster got its node from a scheduler.
    if managed and model.spec.node_name and (site.around or not item.at("status").value):
        text = f"nodeName is refused in a namespace labelled {MANAGED}; use a nodeSelector"
        findings.error(spot.at("spec", "nodeName"), text)
    stray = open_to_webhook and not taken
    if stray and (has_gang or settings(metadata)):
        what = "gangs" if has_gang else listing([quoted(key) for key in settings(metadata)])
        remedy = f"unless the namespace is labelled {MANAGED}, "
        findings.warn(
            spot.at("spec"), f"{remedy}the default scheduler ignores {what}; add schedulerName: dibs"
        )
    if not has_gang and (ignored := ignored_pod_group(metadata, model.spec)):
        findings.warn(spot.at("metadata"), ignored)
    if not (meant or open_to_webhook):
        return None

    owner = owner if _roles(owner, site) else None
    exported = metadata.controller() is not None
    if site.around:
        metadata.owner_references = (Owner(name=metadata.name, controller=True),)
    pod = _pod(model, Source.INFERRED if owner and owner.ref.kind.inferable else None)
    plain = owner.ref.kind in builtin.KINDS if owner else kind not in _ONE_APPLICATION
    name = pod.application if given_id(metadata) or exported or (group and plain) else None
    template = Template(pod, site, item, owner, name, stray, meant)
    if meant:
        _report(template, findings)
    return template


def _roles(owner: Declared | None, site: Site) -> list[str]:
    return [role for role, path in owner.templates.items() if path == site.path] if owner else []


def _pod(model: PodObject, implied: Source | None = None) -> Pod:
    return PodReader([model.spec.scheduler_name], trust_user_annotation=False).read(model, implied)


def _check_scheduler_name(name: str, spot: Spot, findings: Findings) -> None:
    """dibs can serve any name, so only a near miss is suspect."""
    if not name.startswith(_USUAL_SCHEDULER_NAMES) and (hint := suggestion(name, _USUAL_SCHEDULER_NAMES)):
        findings.warn(spot, f"these pods wait for a scheduler named {quoted(name)}{hint}")


def _report(template: Template, findings: Findings) -> None:
    findings.checked.add(template.spot.source.name)
    if problem := template.pod.problem:
        spot = template.spot.at("spec")
        if problem.reason is Reason.INVALID_TASK_GROUPS:
            keys = (*GANG_ANNOTATIONS, *topology.KEYS)
            spot = template.annotation(
                *(key for key in keys if problem.message.startswith(f"Annotation {key} "))
            )
        elif problem.message.startswith(f"Annotation {names.CLASS} "):
            spot = template.annotation(names.CLASS)
        findings.error(spot, problem.message)
