"""YuniKorn's routes, as a script written for it reads them."""

import hashlib
import time

import pytest
import urllib3
import yaml

from tests.integration.manifests import pod
from tests.integration.observing.scene import GPU, QUEUES, data

P = "/ws/v1/partition/default"
GI = 2**30
ML_USER = "system:serviceaccount:ml:default"


def read(dibs, path):
    answer = dibs.get(path)
    assert answer.status == 200, answer.data
    assert answer.headers["Content-Type"].startswith("application/json")
    return answer.json()


def ids(apps):
    return sorted(app["applicationID"] for app in apps)


def test_the_partition_counts_in_millicores_and_bytes(dibs):
    (partition,) = read(dibs, "/ws/v1/partitions")
    capacity = partition["capacity"]
    assert (capacity["capacity"]["vcore"], capacity["capacity"]["memory"]) == (352_000, 2176 * GI)
    assert capacity["usedCapacity"] == {"vcore": 202_000, "memory": 1236 * GI, GPU: 21, "pods": 16}
    assert capacity["utilization"][GPU] == 87
    assert partition["applications"] == {"Running": 5, "Accepted": 4, "total": 9}
    assert (partition["name"], partition["totalNodes"], partition["totalContainers"]) == ("default", 16, 16)
    assert partition["nodeSortingPolicy"] == {"type": "fair", "resourceWeights": {"vcore": 1, "memory": 1}}
    assert partition["quotaPreemptionEnabled"] is False


def test_a_queue_has_yunikorns_fields_and_leaves_out_the_empty_ones(dibs):
    queue = read(dibs, f"{P}/queue/root.data.adhoc")
    assert queue.pop("headroom")["vcore"] == 2000
    assert queue == {
        "queuename": "root.data.adhoc",
        "parent": "root.data",
        "partition": "default",
        "status": "Active",
        "isLeaf": True,
        "isManaged": True,
        "maxResource": {"vcore": 12_000},
        "allocatedResource": {"vcore": 10_000, "memory": 30 * GI, "pods": 1},
        "pendingResource": {"vcore": 4000, "memory": 12 * GI, "pods": 1},
        "absUsedCapacity": {"vcore": 83},
        "maxRunningApps": 5,
        "runningApps": 1,
        "currentPriority": 0,
        "sortingPolicy": "fifo",
        "prioritySorting": True,
        "preemptionEnabled": False,
        "preemptionDelay": "30s",
        "isPreemptionFence": False,
        "isPriorityFence": False,
    }
    idle = read(dibs, f"{P}/queue/root.data.ETL")
    assert (idle["currentPriority"], idle["preemptionDelay"]) == (-(2**31), "1m30s")


def test_children_are_nested_in_the_whole_tree_or_on_request(dibs):
    root = read(dibs, f"{P}/queues")
    assert root["maxResource"]["vcore"] == 352_000
    assert root["pendingResource"][GPU] == 24 + 8 + 2
    assert root["children"][0] == read(dibs, f"{P}/queue/root.data?subtree")
    assert [leaf["queuename"] for leaf in root["children"][0]["children"]] == [
        "root.data.adhoc",
        "root.data.etl",
    ]
    alone = read(dibs, f"{P}/queue/root.data")
    assert "children" not in alone
    assert alone["childNames"] == ["root.data.adhoc", "root.data.etl"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("applications/active?status=accepted", ["finetune", "notebook", "pretrain", "sweep"]),
        ("applications/active?status=Running", ["distill", "evaluate", "report", "segment", "spark-nightly"]),
        ("applications/active?status=failing", []),
        ("applications/completed", ["cleanup"]),
        ("queue/root.data.adhoc/applications", ["notebook", "report"]),
        ("queue/root.data.adhoc/applications/active?status=running", ["report"]),
    ],
)
def test_applications_are_listed_by_state_and_queue(dibs, path, expected):
    assert ids(read(dibs, f"{P}/{path}")) == expected


def test_an_application_shows_its_allocations_and_placeholders(busy, dibs):
    app = read(dibs, f"{P}/application/spark-nightly")
    assert app == read(dibs, f"{P}/queue/root.data.etl/application/spark-nightly")
    assert app["usedResource"] == {"vcore": 34_000, "memory": 102 * GI, "pods": 5}
    assert (
        app["submissionTime"] / 1e9
        <= app["startTime"] / 1e3
        <= time.time()
        < app["submissionTime"] / 1e9 + 600
    )
    assert [entry["applicationState"] for entry in app["stateLog"]] == ["Accepted", "Running"]
    assert {"requests", "pendingResource", "finishedTime"}.isdisjoint(app)
    size = {"vcore": 8000, "memory": 24 * GI, "pods": 1}
    assert app["placeholderData"][1] == {
        "taskGroupName": "executor",
        "count": 8,
        "minResource": size,
        "replaced": 4,
    }

    assert sum(allocation.get("placeholder", False) for allocation in app["allocations"]) == 4
    uid = busy.pod("spark-exec-0")["metadata"]["uid"]
    (executor,) = (allocation for allocation in app["allocations"] if allocation["allocationKey"] == uid)
    assert (executor["nodeId"], executor["resource"]) == (busy.node_of("spark-exec-0"), size)
    assert (executor["priority"], executor["placeholderUsed"]) == ("0", True)
    assert executor["allocationTags"]["kubernetes.io/meta/podName"] == "spark-exec-0"
    assert executor["allocationTags"]["kubernetes.io/label/yunikorn.apache.org/queue"] == "root.data.etl"


def test_a_waiting_application_shows_its_requests_and_why_they_wait(dibs):
    app = read(dibs, f"{P}/application/pretrain")
    assert (len(app["requests"]), app["pendingResource"][GPU], app["hasReserved"]) == (6, 24, True)
    assert "Gang pretrain needs 6 x" in app["requests"][0]["allocationLog"][0]["message"]


def test_a_node_tells_our_pods_from_others_and_shows_earmarks(dibs):
    nodes = {node["nodeID"]: node for node in read(dibs, f"{P}/nodes")}
    assert len(nodes) == 16
    shared = read(dibs, f"{P}/node/cpu-1")
    assert shared == nodes["cpu-1"]
    assert shared["occupied"] == {"vcore": 4000, "memory": 16 * GI, "pods": 1}
    assert shared["foreignAllocations"][0]["allocationTags"]["kubernetes.io/meta/podName"] == "web-1"
    for node in nodes.values():
        parts = (node.get(part, {}).get("vcore", 0) for part in ("allocated", "occupied", "available"))
        assert sum(parts) == node["capacity"]["vcore"]
    assert [name for name, node in nodes.items() if not node["schedulable"]] == ["cpu-10"]
    assert {name for name, node in nodes.items() if node["isReserved"]} == {f"gpu-{n}" for n in range(1, 7)}


def test_usage_is_by_user_and_by_limited_group(dibs):
    user = read(dibs, f"{P}/usage/user/{ML_USER}")
    assert user in read(dibs, f"{P}/usage/users")
    (research,) = user["queues"]["children"]
    assert (research["resourceUsage"][GPU], research["maxResources"]) == (21, {GPU: 48})
    assert sorted(research["runningApplications"]) == ["distill", "evaluate", "segment"]

    (group,) = read(dibs, f"{P}/usage/groups")
    assert group == read(dibs, f"{P}/usage/group/system:serviceaccounts:data")
    assert sorted(group["applications"]) == ["report", "spark-nightly"]
    assert group["queues"]["children"][0]["maxApplications"] == 10


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/ws/v1/partition/other/queues", 404, "Partition not found"),
        (f"{P}/queue/root.absent", 404, "Queue not found"),
        (f"{P}/queue/root.no%20good/applications", 400, "Invalid queue name 'no good'"),
        (f"{P}/application/cleanup", 404, "Application not found"),
        (f"{P}/queue/root.data.etl/application/report", 404, "Application not found"),
        (f"{P}/node/absent", 404, "Node not found"),
        (f"{P}/usage/user/absent", 404, "User not found"),
        (f"{P}/usage/group/absent", 404, "Group not found"),
        (f"{P}/applications/asleep", 400, "active, rejected, completed"),
        (f"{P}/applications/active?status=asleep", 400, "new, accepted"),
        (f"{P}/queue/root.data.etl/applications/completed", 400, "active"),
        ("/ws/v1/dibs/why", 400, "pod, job, app"),
    ],
)
def test_errors_have_yunikorns_form(dibs, path, status, message):
    answer = dibs.get(path)
    error = answer.json()
    assert answer.status == error["status_code"] == status
    assert message in error["message"] == error["description"]


def test_health_and_metrics(dibs):
    health = read(dibs, "/ws/v1/scheduler/healthcheck")
    assert health["Healthy"] is True
    assert {check["Name"]: check["Succeeded"] for check in health["HealthChecks"]}["books"] is True
    assert b'dibs_queue_used{queue="root.data.adhoc",resource="cpu"} 10.0' in dibs.get("/ws/v1/metrics").data


def validate(dibs, body):
    answer = urllib3.request("POST", f"{dibs.url}/ws/v1/validate-conf", body=body)
    assert answer.status == 200
    return answer.json()


def test_the_config_comes_back_as_yaml_that_validates_or_as_json(dibs):
    text = dibs.get("/ws/v1/config").data
    checksum = hashlib.sha256(QUEUES.encode()).hexdigest().upper()
    assert yaml.safe_load(text)["checksum"] == checksum
    assert validate(dibs, text) == {"allowed": True}

    config = urllib3.request("GET", f"{dibs.url}/ws/v1/config", headers={"Accept": "application/json"}).json()
    (root,) = config["Partitions"][0]["Queues"]
    assert (config["Checksum"], root["SubmitACL"]) == (checksum, "*")
    assert root["Properties"] == {"preemption.policy": "disabled"}
    adhoc = {"Name": "adhoc", "Resources": {"Max": {"vcore": "12"}}, "MaxApplications": 5}
    assert root["Queues"][0]["Queues"][0] == adhoc


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (QUEUES.replace("submitacl", "submitacls").encode(), "submitacls"),
        (b"\xff\x00", "text"),
        (b"#" * (2**22 + 9), "4 MiB"),
    ],
    ids=["a misspelt key", "not text", "too large"],
)
def test_a_bad_queue_file_is_refused_with_its_cause(dibs, body, reason):
    verdict = validate(dibs, body)
    assert verdict["allowed"] is False
    assert reason in verdict["reason"]


def test_an_id_that_two_namespaces_use_finds_the_older_unless_told(busy, dibs):
    busy.create(pod("twin", **data("adhoc", 4, app="sweep")), pod("lost", app="lost", queue="root.absent"))
    try:
        message = busy.wait_reason("lost", "QueueRejected")
        assert read(dibs, f"{P}/application/sweep")["queueName"] == "root.research.vision"
        assert read(dibs, f"{P}/application/sweep?namespace=data")["queueName"] == "root.data.adhoc"

        (rejected,) = read(dibs, f"{P}/applications/rejected")
        assert (rejected["applicationID"], rejected["rejectedMessage"]) == ("lost", message)
        assert "lost" not in ids(read(dibs, f"{P}/applications/active"))
    finally:
        busy.delete("Pod", "twin", namespace="data")
        busy.delete("Pod", "lost")
        busy.wait_for(lambda: read(dibs, f"{P}/applications/rejected") == [])
