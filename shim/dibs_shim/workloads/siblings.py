"""A controller's pods come one after another and differ in little, so most of one's record holds for all."""

from dataclasses import dataclass, fields
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from dibs_core.records import Pod
from dibs_shim.objects import annotations, names
from dibs_shim.objects.constraints import Constraints
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.objects.topology import INDEXES

_OWN_KEYS = dict.fromkeys((*INDEXES, names.ADMITTED_AT), "")
_POSITIONS = {field.name: position for position, field in enumerate(fields(Pod))}
_values = attrgetter(*_POSITIONS)


@dataclass
class Sample:
    """The last pod that was read in full."""

    model: PodObject
    record: Pod
    constraints: Constraints
    indexed: bool
    """Whether its index is the one of `index_of`."""

    def stands_for(self, pod: PodObject) -> bool:
        """Whether they differ at most in name, uid, index, node, volumes, and when they came and started."""
        meta = pod.metadata
        same_owners = meta.owner_references == self.model.metadata.owner_references
        return same_owners and self.record.controller is not None and _shared(pod) == self._shared

    @cached_property
    def _shared(self) -> object:
        return _shared(self.model)


def amended(pod: Pod, **changes: object) -> Pod:
    """As `dataclasses.replace`, which takes longer than all the rest of reading a sibling."""
    values = list(_values(pod))
    for name, value in changes.items():
        values[_POSITIONS[name]] = value
    return Pod(*values)


def _shared(pod: PodObject) -> object:
    meta, spec = pod.metadata, pod.spec
    return (
        # An id can be made from the uid.
        annotations.given_id(meta),
        meta.namespace,
        meta.deletion_timestamp,
        meta.labels | _OWN_KEYS,
        meta.annotations | _OWN_KEYS,
        bool(spec.node_name),
        replace(spec, node_name="", volumes=()),
        replace(pod.status, start_time=None),
    )
