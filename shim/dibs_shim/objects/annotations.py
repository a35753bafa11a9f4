"""What labels and annotations say about a pod's application, queue and user, and about a namespace."""

import sys
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from pydantic import Field, TypeAdapter, ValidationError

from dibs_core.records import NamespaceSpec, User
from dibs_core.resources import CPU, MEMORY
from dibs_shim.clock import clock
from dibs_shim.objects import names
from dibs_shim.objects.models.base import Metadata
from dibs_shim.objects.models.checked import CheckedQuantities
from dibs_shim.objects.models.constraints import TYPED, Typeable
from dibs_shim.objects.models.pods import PodSpec
from dibs_shim.objects.quantity import amount, resource_name

_UNIQUE_SUFFIX = "-uniqueautogen"
_CLOCK_SKEW = 3600
_QUANTITIES = TypeAdapter(CheckedQuantities, config={"defer_build": True})


class _UserInfo(Typeable):
    user: str = Field(min_length=1)
    groups: tuple[str, ...] = ()


def given_id(meta: Metadata) -> str | None:
    labels, annotated = meta.labels, meta.annotations.get(names.APP_ID, "").strip()
    # A placeholder's labels are its group's, which may say anything.
    if annotated and _is_own_placeholder(meta):
        return sys.intern(annotated)
    given = (
        labels.get(names.APP_ID)
        or annotated
        or labels.get(names.LEGACY_APP_ID)
        or labels.get(names.SPARK_APP_ID)
    )
    if not given:
        return None
    unique = given.endswith(_UNIQUE_SUFFIX)
    return f"{given.removesuffix(_UNIQUE_SUFFIX)}-{meta.uid}" if unique else sys.intern(given)


def generated_id(name: str, uid: str) -> str:
    """The piece of the uid tells a Job from a Pod of the same name, and from its own successor."""
    return sys.intern(f"{name}~{uid[-6:]}" if uid else name)


def requested_queue(meta: Metadata) -> str:
    annotated = meta.annotations.get(names.QUEUE, "").strip()
    own = meta.labels.get(names.QUEUE) or annotated or meta.labels.get(names.LEGACY_QUEUE)
    return sys.intern(own) if own else foreign_queue(meta)


def foreign_queue(meta: Metadata) -> str:
    """The queue that a pod or its owner asks of Volcano, Kueue or KAI."""
    labels, annotations = meta.labels, meta.annotations
    for key in names.FOREIGN_QUEUES:
        name = labels.get(key) or annotations.get(key, "").strip()
        if name and not (name == names.VOLCANO_DEFAULT_QUEUE and key in names.VOLCANO_QUEUES):
            return sys.intern(name)
    return ""


@lru_cache(maxsize=4096)
def service_account(namespace: str, name: str) -> User:
    groups = ("system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated")
    return User(f"system:serviceaccount:{namespace}:{name or 'default'}", groups)


@lru_cache(maxsize=512)
def annotated_user(text: str) -> User | None:
    """None if the text names no user."""
    try:
        info = _UserInfo.model_validate_json(text, context=TYPED)
    except ValidationError:
        return None
    return User(info.user, info.groups or (info.user,))


def allows_preemption(meta: Metadata) -> bool | None:
    text = meta.annotations.get(names.ALLOW_PREEMPTION)
    return text == "true" if text in ("true", "false") else None


def is_placeholder(meta: Metadata) -> bool:
    # Placeholders get deleted, so a label as common as `placeholder` is not enough to make a pod one.
    return names.TASK_GROUP_NAME in meta.annotations and (
        _is_own_placeholder(meta)
        or meta.labels.get(names.YUNIKORN_PLACEHOLDER_LABEL) == "true"
        or "true" in map(meta.annotations.get, names.YUNIKORN_PLACEHOLDER_ANNOTATIONS)
    )


def _is_own_placeholder(meta: Metadata) -> bool:
    """Either mark will do, in case someone has stripped the other."""
    return names.SLOT in meta.annotations or meta.labels.get(names.PLACEHOLDER) == "true"


def slot_index(meta: Metadata) -> int | None:
    return whole_number(meta.annotations.get(names.SLOT, ""))


def admitted_at(meta: Metadata) -> float | None:
    """The pod's owner can write this too, so a time at which no dibs can have bound it counts as none."""
    moment = _moment(meta.annotations.get(names.ADMITTED_AT, ""))
    return moment if moment is not None and 0 <= moment <= clock.now() + _CLOCK_SKEW else None


@lru_cache(maxsize=16)
def _moment(text: str) -> float | None:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.timestamp() if moment.tzinfo else None
    return None


def misspelt(meta: Metadata) -> str | None:
    """What to tell a pod that has a setting which dibs does not read."""
    for key in meta.annotations:
        if key.startswith("dibs/") and key not in (*names.SETTINGS, *names.WRITTEN):
            return f"dibs ignores the annotation {key}. It reads {', '.join(names.SETTINGS)}."
    for key in names.SETTINGS:
        if key in meta.labels and key not in meta.annotations:
            return f"dibs ignores the label {key}. Make it an annotation."
    return " ".join((unhonoured(meta.annotations) | unhonoured(meta.labels)).values()) or None


def unhonoured(keys: Collection[str]) -> dict[str, str]:
    """What to say of each of these keys that only another scheduler would act on."""
    return {
        key: f"dibs does not act on {key}, which is another scheduler's. {advice}."
        for key, advice in (names.UNHONOURED.items() if keys else ())
        if key in keys
    }


def ignored_pod_group(meta: Metadata, spec: PodSpec) -> str | None:
    """What to tell a pod that names no PodGroup of a dialect that dibs reads, if it names another."""
    if not (pod_group := _foreign_pod_group(meta, spec)):
        return None
    return (
        f"The pod names another scheduler's PodGroup ({pod_group}), which dibs does not read. "
        f"To make it part of a gang, add the annotation {names.MIN_MEMBER} or {names.TASK_GROUPS}."
    )


def _foreign_pod_group(meta: Metadata, spec: PodSpec) -> str | None:
    if spec.workload_ref:
        return f"spec.workloadRef: {spec.workload_ref.name}"
    labels, annotations = meta.labels, meta.annotations
    for key in names.POD_GROUPS:
        if value := labels.get(key) or annotations.get(key):
            return f"{key}: {value[:253]}"
    return None


def namespace_spec(meta: Metadata) -> NamespaceSpec:
    """As in YuniKorn, a bad value counts as absent."""
    annotations = meta.annotations
    deprecated = {
        name: annotations[key]
        for name, key in ((CPU, names.NAMESPACE_MAX_CPU), (MEMORY, names.NAMESPACE_MAX_MEMORY))
        if key in annotations
    }
    return NamespaceSpec(
        meta.name,
        annotations.get(names.PARENT_QUEUE, "").strip(),
        _amounts(annotations.get(names.NAMESPACE_QUOTA) or deprecated),
        _amounts(annotations.get(names.NAMESPACE_GUARANTEED, "")),
        whole_number(annotations.get(names.NAMESPACE_MAX_APPS, "")) or 0,
    )


def _amounts(source: str | CheckedQuantities) -> dict[str, int] | None:
    try:
        texts = _QUANTITIES.validate_json(source) if isinstance(source, str) else source
        named = {resource_name(name): text for name, text in texts.items()}
        return {name: amount(name, text) for name, text in named.items()} or None
    except ValueError:
        return None


def whole_number(text: str) -> int | None:
    text = text.strip()
    return int(text) if text.isdecimal() and len(text) < 19 else None
