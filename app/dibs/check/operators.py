"""Kinds whose operator puts a pod together from several places. Each part keeps its line."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from unicodedata import normalize

from dibs.check.keys import is_for_dibs
from dibs.check.sites import Site, templates
from dibs_shim.objects import names
from dibs_shim.queuefile.source import LinedDict, Spot
from dibs_shim.workloads.membership import KINDS

_Entries = dict[str, Spot]

_ARGO_PODS = ("container", "script", "containerSet", "resource", "data")


def sites(item: Spot) -> list[Site]:
    read = _READERS.get(item.at("kind").value)
    return (read and list(read(item))) or templates(item)


def meant_kind(kind: str) -> str:
    """The known kind that differs from this only in case, width or stray marks, or else itself."""
    plain = normalize("NFKC", kind).strip(" .").lower()
    kinds = ("Pod", "Namespace", "CronJob", *(known.singular for known in KINDS), *_READERS)
    return next((known for known in kinds if known.lower() == plain), kind)


def entries(spot: Spot, prefix: str = "") -> _Entries:
    """Those of a mapping that have a value and whose keys have the prefix, without it."""
    keys = [key for key in spot.value if key.startswith(prefix)] if isinstance(spot.value, dict) else []
    return {key.removeprefix(prefix): spot.at(key) for key in keys if spot.value[key] is not None}


def assembled(at: Spot, labels: _Entries, annotations: _Entries, spec: _Entries) -> Spot:
    metadata = _mapping(at, {"labels": _mapping(at, labels), "annotations": _mapping(at, annotations)})
    return _mapping(at, {"metadata": metadata, "spec": _mapping(at.at("spec"), spec)})


def is_unrendered(spot: Spot) -> bool:
    return isinstance(spot.value, str) and "{{" in spot.value


def _mapping(at: Spot, parts: Mapping[str, Spot]) -> Spot:
    value = LinedDict((key, part.value) for key, part in parts.items())
    value.lines = {key: part.line for key, part in parts.items()}
    return replace(at, value=value)


def _merged(key: str, *holders: Spot) -> _Entries:
    """Later holders win."""
    return {name: spot for holder in holders for name, spot in entries(holder.at(key)).items()}


def _spec(schedulers: list[Spot], accounts: list[Spot]) -> _Entries:
    """Later spots win."""
    fields = {"schedulerName": schedulers, "serviceAccountName": accounts}
    return {key: spot for key, spots in fields.items() for spot in spots if spot.value}


def _spark(item: Spot) -> Iterator[Site]:
    spec = item.at("spec", "template") if item.at("spec", "template").value else item.at("spec")
    conf, batch = spec.at("sparkConf"), spec.at("batchScheduler")
    for name in ("driver", "executor"):
        role, prefix = spec.at(name), f"spark.kubernetes.{name}."
        # The first is Kubeflow's operator, the second Apache's.
        pod = role.at("template") if role.value else spec.at(f"{name}Spec", "podTemplateSpec")
        labels = _merged("labels", pod.at("metadata"), item.at("metadata"), role)
        if batch.value == "yunikorn" and (queue := spec.at("batchSchedulerOptions", "queue")).value:
            labels[names.LEGACY_QUEUE] = queue
        annotations = _merged("annotations", pod.at("metadata"), role)
        schedulers = [conf.at("spark.kubernetes.scheduler.name"), conf.at(f"{prefix}scheduler.name")]
        account = conf.at("spark.kubernetes.authenticate.driver.serviceAccountName")
        fields = _spec(
            [pod.at("spec", "schedulerName"), *schedulers, role.at("schedulerName"), batch],
            [pod.at("spec", "serviceAccountName"), account, role.at("serviceAccount")],
        )
        labels = entries(conf, f"{prefix}label.") | labels
        annotations = entries(conf, f"{prefix}annotation.") | annotations
        spot = assembled(role, labels, annotations, fields)
        yield Site(spot, sized=False, around=(item,), declared_later=bool(batch.value))


def _flink(item: Spot) -> Iterator[Site]:
    spec = item.at("spec")
    for name in ("jobManager", "taskManager"):
        pods = [spec.at("podTemplate"), spec.at(name, "podTemplate")]
        labels, annotations = (
            _merged(key, *(pod.at("metadata") for pod in pods))
            | _flink_pairs(spec.at("flinkConfiguration", f"kubernetes.{name.lower()}.{key}"))
            for key in ("labels", "annotations")
        )
        fields = _spec(
            [pod.at("spec", "schedulerName") for pod in pods],
            [*(pod.at("spec", "serviceAccountName") for pod in pods), spec.at("serviceAccount")],
        )
        yield Site(assembled(spec.at(name), labels, annotations, fields), sized=False, around=(item,))


def _flink_pairs(option: Spot) -> _Entries:
    """From `key:value,key:value`, unless it uses Flink's own quoting."""
    if not isinstance(option.value, str) or {"'", '"'} & set(option.value):
        return {}
    pairs = (pair.partition(":") for pair in option.value.split(","))
    return {key.strip(): replace(option, value=value.strip()) for key, _, value in pairs}


def _argo(item: Spot) -> Iterator[Site]:
    spec = item.at("spec", "workflowSpec") if item.at("spec", "workflowSpec").value else item.at("spec")
    listed, defaults = spec.at("templates"), spec.at("templateDefaults")
    for step in map(listed.at, range(len(listed.value) if isinstance(listed.value, list) else 0)):
        holders = (spec.at("podMetadata"), defaults.at("metadata"), step.at("metadata"))
        labels, annotations = _merged("labels", *holders), _merged("annotations", *holders)
        fields = _spec(
            [holder.at("schedulerName") for holder in (spec, defaults, step)],
            [holder.at("serviceAccountName") for holder in (spec, defaults, step)],
        )
        read = [spot for key, spot in (labels | annotations).items() if is_for_dibs(key)]
        # A parameter has no value until the workflow runs.
        if any(step.at(key).value for key in _ARGO_PODS) and not any(
            map(is_unrendered, [*read, *fields.values()])
        ):
            name = str(step.at("name").value)
            yield Site(assembled(step, labels, annotations, fields), sized=False, around=(item,), step=name)


def _inheriting(item: Spot, labels: _Entries, annotations: _Entries, scheduler: Spot) -> Iterator[Site]:
    """Its templates, with what the operator hands down to those that lack it."""
    for site in templates(item):
        if labels or annotations or scheduler.value:
            own = site.spot.at("metadata")
            spot = assembled(
                site.spot,
                labels | _merged("labels", own),
                annotations | _merged("annotations", own),
                _spec([scheduler], []) | entries(site.spot.at("spec")),
            )
            yield replace(site, spot=spot)
        else:
            yield site


def _ray(item: Spot) -> Iterator[Site]:
    """These labels are for KubeRay's YuniKorn mode, which also sets the scheduler's name."""
    own = _merged("labels", item.at("metadata"))
    labels = {key: own[key] for key in (names.APP_ID, names.QUEUE) if key in own}
    return _inheriting(item, labels, {}, replace(item, value="yunikorn" if labels else None))


def _dask(item: Spot) -> Iterator[Site]:
    labels, annotations = (_merged(key, item.at("metadata")) for key in ("labels", "annotations"))
    return _inheriting(item, labels, annotations, replace(item, value=None))


def _job(item: Spot) -> list[Site]:
    """Volcano's Job names the scheduler once for all its tasks, and its controller makes a PodGroup."""
    if not item.at("spec", "tasks").value:
        return templates(item)
    found = _inheriting(item, {}, {}, item.at("spec", "schedulerName"))
    return [replace(site, declared_later=True) for site in found]


_READERS: dict[str, Callable[[Spot], Iterable[Site]]] = {
    **dict.fromkeys(("SparkApplication", "ScheduledSparkApplication"), _spark),
    **dict.fromkeys(("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"), _argo),
    **dict.fromkeys(("RayCluster", "RayJob", "RayService"), _ray),
    **dict.fromkeys(("DaskCluster", "DaskJob", "DaskWorkerGroup"), _dask),
    "FlinkDeployment": _flink,
    "Job": _job,
}
