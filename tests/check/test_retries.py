import pytest

from tests.integration.manifests import job, queue, queue_file

QUEUES = queue_file(queue("default"), queue("owner", guaranteed={"cpu": 1}))
MANAGED = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "default", "labels": {"dibs/managed": "true"}},
}


@pytest.mark.parametrize(
    ("manifests", "warned"),
    [
        ([job("j", 300, cpu=1)], True),
        ([job("j", 6, cpu=1)], False),
        ([job("j", 2, cpu=1, min_member=2)], True),
        ([MANAGED, job("j", 300, cpu=1)], False),
        ([MANAGED, job("j", 2, cpu=1, min_member=2)], False),
        ([MANAGED, job("j", 300, cpu=1, restartPolicy="OnFailure")], True),
    ],
)
def test_job_is_warned_if_one_preemption_could_fail_it(check, manifests, warned):
    _, lines = check(queues=QUEUES, job=manifests)
    assert ("can be preempted" in str(lines)) == warned
