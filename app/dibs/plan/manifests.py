"""Shows the core the pods that manifests would lead to, as if they had just been submitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from uuid import uuid4

from dibs.check.applications import by_application, deadline_spots
from dibs.check.files import Files
from dibs.check.findings import Findings
from dibs.check.gangs import count_of, named_groups, workload_for
from dibs.check.namespaces import MANAGED, read_namespaces
from dibs.check.templates import Template, read_templates
from dibs.plan.admission import Admission, Refused
from dibs.plan.reading import CannotRead
from dibs.plan.rehearsal import Key
from dibs.webhook.review import Object, dig
from dibs_core.facts import PodChanged, WorkloadChanged
from dibs_core.queues.sources import at_once
from dibs_core.records import GangSpec, Pod, Source, Workload
from dibs_shim.api.client import Client
from dibs_shim.api.times import timestamp
from dibs_shim.clock import clock
from dibs_shim.objects import kinds
from dibs_shim.objects.annotations import generated_id
from dibs_shim.objects.gangs import MOST_MEMBERS
from dibs_shim.objects.models.base import Misfit
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.runtime.loop import Loop
from dibs_shim.runtime.replica import Settings
from dibs_shim.workloads.manifests import read_manifest
from dibs_shim.workloads.pod import PodReader

_COMPANIONS = {"ResourceClaim": kinds.DEVICE_CLAIMS, "ResourceClaimTemplate": kinds.CLAIM_TEMPLATES}
_CONTROLLERS = {"CronJob": "Job", "JobSet": "Job"}


@dataclass(frozen=True, slots=True)
class Submitted:
    key: Key
    subject: str
    """As in "Job train"."""
    pods: list[Pod]


class Manifests:
    def __init__(self, api: Client, files: Files, namespace: str, settings: Settings) -> None:
        self.notes: list[str] = []
        self._items, self._settings, self._findings = files.items, settings, Findings()
        self._namespaces = read_namespaces(files.items, self._findings, namespace)
        self._admission = Admission(api, files.items, self._namespaces)
        self._reader = PodReader(settings.scheduler_names, settings.trust_user_annotation)
        self._applications: list[list[Template]] = []

    async def prepare(self) -> tuple[kinds.Kind, ...]:
        """Returns the optional kinds that the pods need."""
        if self._settings.trust_user_annotation:
            await self._admission.ask_who()
        live = await self._admission.objects("Namespace", kinds.NAMESPACES.api, "namespaces")
        for namespace in map(self._namespaces.of, self._items):
            namespace.managed = dig(live.get(namespace.spec.name), "metadata", "labels", MANAGED) == "true"
        names = self._settings.scheduler_names
        templates = read_templates(self._items, self._namespaces, self._findings, names)
        if errors := [str(finding) for finding in self._findings.found if finding.is_error]:
            raise CannotRead("\n".join(dict.fromkeys(errors)))
        self._applications = list(by_application(templates).values())
        claims = any(each.spot.at("spec", "resourceClaims").value for each in templates)
        return kinds.DEVICE_KINDS if claims else ()

    async def submit(self, loop: Loop) -> list[Submitted]:
        submitted = []
        try:
            for item in self._items:
                kind, namespace = str(item.at("kind").value), self._namespaces.of(item).spec.name
                if kind in _COMPANIONS or kind == "Namespace":
                    inside = namespace * (kind != "Namespace")
                    raw = self._admission.in_files(kind, inside)[str(item.at("metadata", "name").value)]
                    _create(loop, _COMPANIONS.get(kind, kinds.NAMESPACES), raw, inside)
            for members in self._applications:
                submitted += await self._submit(loop, members)
        except (Refused, Misfit) as error:
            raise CannotRead(f"the API server would refuse this: {' '.join(str(error).split())}") from None
        self.notes += self._admission.notes
        return submitted

    async def _submit(self, loop: Loop, members: list[Template]) -> list[Submitted]:
        first = members[0]
        kind, name, namespace = str(first.item.at("kind").value), first.pod.name, first.pod.namespace
        subject = f"template {first.site.step} of " * bool(first.site.step) + f"{kind} {name}"
        names = self._settings.scheduler_names
        admitted = [await self._admission.admit(member.spot, namespace, names[0]) for member in members]
        if not any(dig(pod, "spec", "schedulerName") in names for pod in admitted):
            self.notes.append(f"{subject} is for another scheduler. Give it schedulerName: {names[0]}.")
            return []
        workload = await self._workload(members)
        sized = all(member.site.sized or _declared_size(member, members) for member in members)
        if not sized:
            self.notes.append(
                f"{subject} is left out, since its operator works out its requests. Give it task groups."
            )
            return []
        sets = first.item.at("spec", "replicas").value if kind == "LeaderWorkerSet" else None
        submitted = []
        for index in range(min(sets, MOST_MEMBERS) if isinstance(sets, int) else 1):
            uid, own = str(uuid4()), name + f"-{index}" * (sets is not None)
            key = namespace, first.name or generated_id(own, uid)
            pods = await self._pods(loop, members, admitted, key, own)
            if workload:
                loop.tell(WorkloadChanged(*key, workload))
            pods = [pod for pod in pods if pod.application]
            for pod in pods:
                loop.translator.pods[pod.uid] = loop.translator.devices.pod(pod)
                loop.tell(PodChanged(loop.translator.pods[pod.uid]))
            if pods:
                submitted.append(Submitted(key, subject + f", group {index}" * (sets is not None), pods))
            else:
                self.notes.append(f"{subject} makes no pod.")
        return submitted

    async def _workload(self, members: list[Template]) -> Workload | None:
        namespace = self._namespaces[members[0].pod.namespace]
        for ref in named_groups(members):
            if ref not in namespace.pod_groups:
                kind, name = ref.kind, namespace.spec.name
                raw = (await self._admission.objects(kind.title, kind.api, kind.name, name)).get(ref.name)
                head = {"apiVersion": kind.api_version, "kind": kind.singular}
                if raw and (group := read_manifest(raw | head, name)):
                    namespace.pod_groups[ref] = group
        workload = workload_for(members, namespace)
        seconds = [spot.value for member in members for spot in deadline_spots(member, with_own=False)]
        if seconds and len(seconds) >= len(members):
            return replace(workload or Workload(""), deadlines={None: clock.now() + min(seconds)})
        return workload

    async def _pods(
        self, loop: Loop, members: list[Template], admitted: list[Object], key: Key, name: str
    ) -> list[Pod]:
        pods: list[Pod] = []
        for member, raw in zip(members, admitted, strict=True):
            kind = str(member.item.at("kind").value)
            owner = {
                "kind": _CONTROLLERS.get(kind, kind),
                "name": name,
                "uid": str(uuid4()),
                "controller": True,
            }
            owned = bool(member.site.around)
            implied = Source.INFERRED if member.owner and member.owner.ref.kind.inferable else None
            for role in _roles(member):
                if len(pods) >= MOST_MEMBERS:
                    raise CannotRead(
                        f"{kind} {name} has more pods than the {MOST_MEMBERS:,} that a plan tries"
                    )
                metadata = raw["metadata"] | {
                    "name": f"{name}-{len(pods)}" if owned else member.pod.name,
                    "namespace": key[0],
                    "uid": str(uuid4()),
                    "creationTimestamp": timestamp(clock.now()),
                    "ownerReferences": [owner] * owned,
                }
                status = {"resourceClaimStatuses": await self._claims(loop, metadata, raw["spec"])}
                model = PodObject.from_data({"metadata": metadata, "spec": raw["spec"], "status": status})
                pod = self._reader.read(model, implied)
                if pod.application:
                    pod = replace(pod, application=key[1], role=role, created=clock.now())
                if not member.site.sized and (gang := _declared_size(member, members)):
                    pod = replace(
                        pod, shape=next(each.shape for each in gang.groups if each.name == pod.group)
                    )
                pods.append(pod)
        return pods

    async def _claims(self, loop: Loop, metadata: Object, spec: Object) -> list[Object]:
        """Makes a pod's claims from their templates, and returns what its status then says."""
        made, kind, namespace = [], kinds.CLAIM_TEMPLATES, metadata["namespace"]
        for entry in spec.get("resourceClaims", ()):
            templates = await self._admission.objects("ResourceClaimTemplate", kind.api, kind.name, namespace)
            if template := templates.get(entry.get("resourceClaimTemplateName")):
                name = f"{metadata['name']}-{entry.get('name')}-{metadata['uid'][:5]}"
                owner = {"kind": "Pod", "name": metadata["name"], "uid": metadata["uid"], "controller": True}
                claim = {"metadata": {"name": name, "ownerReferences": [owner]}}
                _create(loop, kinds.DEVICE_CLAIMS, claim | {"spec": dig(template, "spec", "spec")}, namespace)
                made.append({"name": entry.get("name"), "resourceClaimName": name})
        return made


def _create(loop: Loop, kind: kinds.Kind, raw: Object, namespace: str) -> None:
    model = kind.model.from_data(raw)
    model.metadata.namespace, model.metadata.uid = namespace, str(uuid4())
    for news in loop.translator.changed(kind, model):
        loop.tell(news)


def _roles(member: Template) -> Iterator[str | None]:
    """One for each pod that the template has at first."""
    roles = member.owner and member.owner.known.reading.roles
    if not roles:
        count = count_of(member)
        yield from (None for _ in range(1 if count is None else count))
    for role in at_once(roles or (), ()):
        if role.name in member.roles:
            yield from (role.name for _ in range(role.count))


def _declared_size(member: Template, members: list[Template]) -> GangSpec | None:
    """The task groups that give its size, if any do."""
    gangs = (each.pod.gang for each in members if each.pod.gang)
    declared = (gang for gang in gangs if gang.source is Source.TASK_GROUPS)
    return next((gang for gang in declared if any(g.name == member.pod.group for g in gang.groups)), None)
