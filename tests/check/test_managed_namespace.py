import pytest

from tests.integration.manifests import job, pod, queue, queue_file


def namespace(managed):
    labels = {"dibs/managed": "true"} if managed else {}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml", "labels": labels}}


@pytest.mark.parametrize(
    ("item", "managed", "refused"),
    [
        (job("j", 1, namespace="ml", nodeName="n"), True, True),
        (pod("p", namespace="ml", nodeName="n"), True, True),
        (pod("p", namespace="ml", nodeName="n") | {"status": {"phase": "Running"}}, True, False),
        (job("j", 1, namespace="ml", nodeName="n"), False, False),
    ],
)
def test_a_node_name_is_an_error_where_it_would_be_refused(check, item, managed, refused):
    code, lines = check(w=[namespace(managed), item])
    assert (code, "nodeName is refused" in lines[0]) == (refused, refused)


@pytest.mark.parametrize("managed", [True, False])
def test_a_daemon_set_is_checked_against_its_queue(check, managed):
    daemons = job("d", 1, namespace="ml", cpu=8, schedulerName="default-scheduler")
    daemons |= {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "spec": {"template": daemons["spec"]["template"]},
    }
    code, _ = check(q=queue_file(queue("default", max={"cpu": 1})), w=[namespace(managed), daemons])
    assert code == managed
