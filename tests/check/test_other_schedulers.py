"""What `dibs check` says of other schedulers' settings, and of Kubernetes' own PodGroup."""

import pytest

from tests.integration.manifests import job, pod
from tests.integration.workloads.native import native_group


@pytest.mark.parametrize(
    ("item", "told"),
    [
        (pod("p", annotations={"gpu-fraction": "0.5"}), "does not act on gpu-fraction"),
        (pod("p", annotations={"pod-group-name": "g"}), "PodGroup (pod-group-name: g), which dibs does not"),
        (pod("p", workloadRef={"name": "g"}), "spec.workloadRef: g"),
        (
            job("j", 2)
            | {"metadata": {"name": "j", "annotations": {"scheduling.volcano.sh/group-min-member": "2"}}},
            "Use the annotation dibs/min-member",
        ),
        (native_group("g", 2) | {"apiVersion": "scheduling.run.ai/v2alpha2"}, "does not read PodGroups of"),
    ],
)
def test_what_dibs_will_not_honour_is_warned_of(check, item, told):
    status, lines = check(w=[item])
    assert status == 0
    assert [told in line for line in lines if ": warning: " in line] == [True]


@pytest.mark.parametrize(("least", "note"), [(3, "a gang of 3, by its pod group"), (None, "; no gang")])
def test_kubernetes_own_pod_group_is_read(check, least, note):
    members = job("j", 4, schedulingGroup={"podGroupName": "g"})
    assert check(w=[members, native_group("g", least)]) == (0, ["w.yaml: ok"])
    assert check.notes[0].endswith(note)
    assert "wait for PodGroup g, which is not in these files" in check(w=[members])[1][0]
