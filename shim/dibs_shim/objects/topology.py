"""The annotations that keep an application's pods near each other, in dibs' spelling and in Kueue's."""

import re
from typing import NamedTuple

from dibs_core.records import Slicing
from dibs_shim.objects import names
from dibs_shim.objects.annotations import whole_number
from dibs_shim.objects.models.base import Metadata
from dibs_shim.rules.labels import Labels

_KUEUE = "kueue.x-k8s.io/podset-"
_REQUIRED = (names.TOPOLOGY, _KUEUE + "required-topology")
_PREFERRED = (names.PREFERRED_TOPOLOGY, _KUEUE + "preferred-topology")
_SLICE_LABEL = (names.SLICE_TOPOLOGY, _KUEUE + "slice-required-topology")
_SLICE_SIZE = (names.SLICE_SIZE, _KUEUE + "slice-size")
KEYS = (*_REQUIRED, *_PREFERRED, *_SLICE_LABEL, *_SLICE_SIZE)
OURS = tuple(key for key in KEYS if not key.startswith(_KUEUE))

INDEXES = (
    "training.kubeflow.org/replica-index",
    "batch.kubernetes.io/job-completion-index",
    "apps.kubernetes.io/pod-index",
    "kueue.x-k8s.io/pod-group-pod-index",
)
_LABEL_KEY = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


class Topology(NamedTuple):
    required: str | None = None
    preferred: tuple[str, ...] = ()
    slicing: Slicing | None = None


ANYWHERE = Topology()


class InvalidAnnotation(Exception):
    """Has the key and the cause."""


def asks_topology(annotations: Labels) -> bool:
    return any(annotations[key].strip() for key in annotations.keys() & KEYS)


def read_topology(annotations: Labels, operators: Topology) -> Topology:
    """What the pod says goes before what its operator does."""
    if annotations.keys().isdisjoint(KEYS):
        return operators
    required = _labels(annotations, _REQUIRED)
    return Topology(
        required[0] if required else operators.required,
        _labels(annotations, _PREFERRED, several=True),
        _slicing(annotations, operators.slicing),
    )


def index_of(meta: Metadata) -> int | None:
    """Its number among the pods of its role and controller."""
    for key in INDEXES:
        if text := meta.labels.get(key) or meta.annotations.get(key):
            return whole_number(text)
    return None


def _slicing(annotations: Labels, operators: Slicing | None) -> Slicing | None:
    label, (key, text) = _labels(annotations, _SLICE_LABEL), _first(annotations, _SLICE_SIZE)
    if not (label or text):
        return operators
    if not label:
        raise InvalidAnnotation(key, f"it needs {_SLICE_LABEL[_SLICE_SIZE.index(key)]}, a node label")
    if not text:
        key = _first(annotations, _SLICE_LABEL)[0]
        raise InvalidAnnotation(key, f"it needs {_SLICE_SIZE[_SLICE_LABEL.index(key)]}, a number of pods")
    if not (size := whole_number(text)):
        raise InvalidAnnotation(key, f"{text[:40]!r} is not a number of pods above 0")
    return Slicing(label[0], size)


def _labels(annotations: Labels, keys: tuple[str, ...], several: bool = False) -> tuple[str, ...]:
    key, text = _first(annotations, keys)
    labels = [label.strip() for label in (text.split(",") if several else [text]) if label.strip()]
    for label in labels:
        if not _LABEL_KEY.fullmatch(label):
            raise InvalidAnnotation(key, f"{label[:100]!r} is not the key of a node label")
    return tuple(dict.fromkeys(labels))


def _first(annotations: Labels, keys: tuple[str, ...]) -> tuple[str, str]:
    given = ((key, annotations.get(key, "").strip()) for key in keys)
    return next((pair for pair in given if pair[1]), ("", ""))
