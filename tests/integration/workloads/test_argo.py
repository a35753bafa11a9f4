"""Each step of an Argo Workflow is an application, with all the items of its loop."""

import pytest

from tests.integration.workloads.kinds import WORKFLOW
from tests.integration.workloads.stand_ins import argo_pod


@pytest.mark.parametrize(
    "node",
    ["[0].{step}({item}:{item})", ".{step}({item}:lr:0.1,data:s3://a.b/c)", "[0].{step}({item}:x)(0)"],
    ids=["steps", "dag", "retried"],
)
def test_of_two_parallel_steps_of_two_on_three_places_one_runs(cluster, node):
    workflow = cluster.create(WORKFLOW("flow", {}))
    for step in ("left", "right"):
        for item in range(2):
            cluster.create(
                argo_pod(workflow, f"{step}-{item}", node.format(step=step, item=item), min_member=2)
            )
    cluster.wait_applications(2, 2)
    cluster.add_places(3)
    cluster.wait_running("left-0", "left-1")
    cluster.wait_short("right", 1)
    cluster.finish("left-0", "left-1")
    cluster.wait_running("right-0", "right-1")


def test_a_later_step_gets_the_queue_that_it_names(cluster):
    cluster.add_places(2)
    workflow = cluster.create(WORKFLOW("flow", {}))
    cluster.create(argo_pod(workflow, "serve", "[0].serve"))
    cluster.wait_running("serve")
    cluster.create(argo_pod(workflow, "report", "[1].report", queue="root.other"))
    cluster.wait_running("report")
    assert cluster.pod("report")["metadata"]["annotations"]["dibs/queue"] == "root.other"


def test_an_item_whose_queue_is_overruled_by_its_steps_is_told(cluster):
    cluster.add_places(2)
    workflow = cluster.create(WORKFLOW("flow", {}))
    cluster.create(argo_pod(workflow, "item-0", "[0].train(0:a)"))
    cluster.wait_running("item-0")
    cluster.create(argo_pod(workflow, "item-1", "[0].train(1:b)", queue="root.other"))
    message = cluster.wait_event("item-1", "SettingIgnored")["message"]
    assert "root.other" in message and "root.default" in message and "app-id" in message
