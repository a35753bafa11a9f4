"""Builders of Kubernetes' own PodGroups and of their pods."""

from tests.integration.manifests import pod
from tests.integration.workloads.cluster import PLACE
from tests.integration.workloads.kinds import NATIVE_GROUP


def native_group(name, least=None, *, topology=None, **spec):
    spec["schedulingPolicy"] = {"gang": {"minCount": least}} if least else {"basic": {}}
    if topology:
        spec["schedulingConstraints"] = {"topology": [{"key": topology}]}
    return NATIVE_GROUP(name, spec)


def native_members(group, count, **fields):
    fields = {"memory": PLACE, "schedulingGroup": {"podGroupName": group}} | fields
    return [pod(f"{group}-{index}", **fields) for index in range(count)]
