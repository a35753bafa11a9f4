"""Labels and annotations that are meant for dibs, but that it would pass over in silence."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import lru_cache

from dibs.check.findings import Findings
from dibs_core.records import NamespaceSpec
from dibs_shim.objects import names, topology
from dibs_shim.objects.annotations import namespace_spec, unhonoured
from dibs_shim.objects.models.base import Metadata
from dibs_shim.queuefile.source import Spot, quoted

GANG_ANNOTATIONS = (names.TASK_GROUPS, names.MIN_MEMBER, names.TASK_GROUP_NAME)

_POD_LABELS = (names.APP_ID, names.QUEUE)
_POD_ANNOTATIONS = (
    *_POD_LABELS,
    *GANG_ANNOTATIONS,
    names.SCHEDULING_PARAMETERS,
    names.ALLOW_PREEMPTION,
    names.USER_INFO,
    *topology.OURS,
    names.CLASS,
)
_SYNONYMS = ((names.QUEUE, names.LEGACY_QUEUE), (names.APP_ID, names.LEGACY_APP_ID))
_WRITTEN_LABELS = (names.PLACEHOLDER, names.GANG, names.GROUP)
_WRITTEN_ANNOTATIONS = (*names.WRITTEN, *names.YUNIKORN_PLACEHOLDER_ANNOTATIONS)
_NAMESPACE_ANNOTATIONS = {
    names.PARENT_QUEUE: "a queue",
    names.NAMESPACE_QUOTA: 'JSON such as {"cpu": "64", "memory": "100Gi"}',
    names.NAMESPACE_GUARANTEED: 'JSON such as {"cpu": "64", "memory": "100Gi"}',
    names.NAMESPACE_MAX_CPU: "a quantity",
    names.NAMESPACE_MAX_MEMORY: "a quantity",
    names.NAMESPACE_MAX_APPS: "a whole number above 0",
}
_PARAMETER = re.compile(r"placeholderTimeoutInSeconds=\+?0*[1-9][0-9]{0,17}|gangSchedulingStyle=(Hard|Soft)")
_OUR_PREFIXES = ("yunikorn.apache.org", "dibs")


def is_for_dibs(key: str) -> bool:
    return key in (names.LEGACY_QUEUE, names.LEGACY_APP_ID) or has_our_prefix(key)


@lru_cache(maxsize=4096)
def has_our_prefix(key: str) -> bool:
    """Or one that is nearly ours."""
    return bool(get_close_matches(key[:320].lower().rpartition("/")[0], _OUR_PREFIXES, cutoff=0.85))


def settings(metadata: Metadata) -> list[str]:
    """The keys that show a pod to be meant for dibs, so not those that admission stamps on any pod."""
    labels = (*_POD_LABELS, names.LEGACY_QUEUE, names.LEGACY_APP_ID)
    annotations = [key for key in _POD_ANNOTATIONS if key not in (names.USER_INFO, names.ALLOW_PREEMPTION)]
    return [
        *(key for key in labels if key in metadata.labels),
        *(key for key in annotations if key in metadata.annotations),
    ]


def check_outer_keys(outer: Spot, pod: Metadata, ours: bool, findings: Findings) -> None:
    """`outer` is the metadata of an object or a template that the pod's template lies in."""
    if not (outer.at("labels").value or outer.at("annotations").value):
        return
    _check_foreign_keys(outer, findings)
    own = {*pod.labels, *pod.annotations}
    own.update(*(keys for keys in _SYNONYMS if own.intersection(keys)))
    plain = (names.LEGACY_QUEUE, names.LEGACY_APP_ID) if ours else ()
    for key in (*_POD_ANNOTATIONS, *plain):
        for part in ("labels", "annotations"):
            if key not in own and (spot := outer.at(part, key)).value is not None:
                home = "labels" if key in (*_POD_LABELS, *plain) else "annotations"
                findings.warn(spot, f"{key} has no effect here; move it to the {home} of the pod template")


def check_pod_keys(metadata: Metadata, spot: Spot, findings: Findings, *, exported: bool = False) -> None:
    """Only a Pod can have been `exported`, with the marks that dibs has put on it."""
    _check_foreign_keys(spot, findings)
    passed = (*_POD_LABELS, *(_WRITTEN_LABELS if exported else ()))
    labels = {key: value for key, value in metadata.labels.items() if key not in passed}
    for key in labels.keys() & _POD_ANNOTATIONS:
        findings.warn(spot.at("labels", key), f"{key} has no effect as a label; make it an annotation")
    _check_spelling(labels, _POD_ANNOTATIONS, spot.at("labels"), findings)
    written = _WRITTEN_ANNOTATIONS if exported else ()
    annotations = {key: value for key, value in metadata.annotations.items() if key not in written}
    _check_spelling(annotations, _POD_ANNOTATIONS, spot.at("annotations"), findings)
    for item in metadata.annotations.get(names.SCHEDULING_PARAMETERS, "").split():
        if not _PARAMETER.fullmatch(item):
            findings.warn(
                spot.at("annotations", names.SCHEDULING_PARAMETERS),
                f"{quoted(item)} is none of placeholderTimeoutInSeconds=N, gangSchedulingStyle=Hard "
                "and gangSchedulingStyle=Soft",
            )


def check_namespace_keys(metadata: Metadata, spot: Spot, findings: Findings) -> None:
    _check_spelling(metadata.annotations, _NAMESPACE_ANNOTATIONS, spot.at("annotations"), findings)
    for key, expected in _NAMESPACE_ANNOTATIONS.items():
        if text := metadata.annotations.get(key):
            findings.checked.add(spot.source.name)
        if text and namespace_spec(Metadata(annotations={key: text})) == NamespaceSpec(""):
            findings.warn(spot.at("annotations", key), f"{key} is ignored: it must be {expected}")


def _check_foreign_keys(metadata: Spot, findings: Findings) -> None:
    for part in (metadata.at("labels"), metadata.at("annotations")):
        for key, message in unhonoured(part.value if isinstance(part.value, dict) else ()).items():
            findings.warn(part.at(key), message)


def _check_spelling(given: Mapping[str, str], known: Collection[str], spot: Spot, findings: Findings) -> None:
    by_name = {key.rpartition("/")[2].lower(): key for key in known}
    for key in given:
        if key not in known and has_our_prefix(key):
            close = get_close_matches(key[:320].lower().rpartition("/")[2], by_name, n=1, cutoff=0.7)
            hint = f"; did you mean {by_name[close[0]]!r}?" if close else ""
            findings.warn(spot.at(key), f"dibs does not act on {quoted(key)}{hint}")
