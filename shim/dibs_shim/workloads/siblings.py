"""A controller's pods come one after another and differ in little, so most of one's record holds for all."""

from dataclasses import fields
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from dibs_core.records import Pod
from dibs_shim.objects import annotations, names
from dibs_shim.objects.constraints import Constraints
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.objects.topology import INDEXES

_OWN_KEYS = dict.fromkeys((*INDEXES, names.ADMITTED_AT), "")
_POSITIONS = {field.name: position for position, field in enumerate(fields(Pod))}
_values = attrgetter(*_POSITIONS)


class Sample(NamedTuple):
    """The last pod that was read in full."""

    model: PodObject
    record: Pod
    constraints: Constraints
    indexed: bool
    """Whether its index is the one of `index_of`."""


def differ_only_in_their_own(one: PodObject, other: PodObject) -> bool:
    """A pod's own are its name, uid, index, node, volumes, and when it was made, admitted and started."""
    meta = one.metadata
    if meta.owner_references != other.metadata.owner_references or meta.controller() is None:
        return False
    # An id can be made from the uid.
    return _shared(one) == _shared(other) and annotations.given_id(meta) == annotations.given_id(
        other.metadata
    )


def amended(pod: Pod, **changes: object) -> Pod:
    """As `dataclasses.replace`, which takes longer than all the rest of reading a sibling."""
    values = list(_values(pod))
    for name, value in changes.items():
        values[_POSITIONS[name]] = value
    return Pod(*values)


def _shared(pod: PodObject) -> object:
    meta, spec = pod.metadata, pod.spec
    return (
        meta.namespace,
        meta.deletion_timestamp,
        meta.labels | _OWN_KEYS,
        meta.annotations | _OWN_KEYS,
        bool(spec.node_name),
        replace(spec, node_name="", volumes=()),
        replace(pod.status, start_time=None),
    )
