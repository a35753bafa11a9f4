"""A Flink cluster. Its JobManager asks for TaskManagers as it needs them, so no object has their number."""

from sys import intern

from dibs_shim.objects.models.base import Metadata, Owner
from dibs_shim.workloads.readers.interface import Member

_TYPES = ("flink-native-kubernetes", "flink-standalone-kubernetes")


def member(meta: Metadata, _: Owner | None) -> Member | None:
    if meta.labels.get("type") in _TYPES and (cluster := meta.labels.get("app")):
        return Member(intern(f"{cluster}~flink"))
    return None
