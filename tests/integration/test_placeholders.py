"""The pods that hold a missing member's room: their shape, and that none is ever left behind."""

from tests.integration.books import wait_for_empty_books
from tests.integration.history import name_of, node_of
from tests.integration.manifests import container, group, job, pod, priority_class, taint

WORKERS = [group("workers", 3, memory="1Gi")]


def member(name, **fields):
    return pod(name, **{"memory": "1Gi", "app": "etl", "group": "workers", "groups": WORKERS} | fields)


def uids(pods):
    return {p["metadata"]["uid"] for p in pods}


def test_a_placeholder_passes_restricted_pod_security_and_takes_nothing_else_from_the_workload(cluster):
    cluster.add_namespace("locked", labels={"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.add_node("plain")
    cluster.add_node("special", labels={"pool": "batch"}, taints=[taint("batch")])
    cluster.create(priority_class("urgent", 100))
    cluster.start_dibs(args=["--placeholder-image", "example.com/pause:1"])
    constraints = {"nodeSelector": {"pool": "batch"}, "tolerations": [{"key": "batch", "operator": "Exists"}]}
    workers = group(
        "workers", 1, cpu="1", memory="512Mi", labels={"cost": "ml"}, annotations={"note": "x"}, **constraints
    )
    locked_down = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    driver = cluster.create(
        pod(
            "driver",
            namespace="locked",
            app="etl",
            group="driver",
            groups=[group("driver", 1), workers],
            labels={"service": "web"},
            annotations={"scrape": "true"},
            containers=[container(securityContext=locked_down)],
            securityContext={"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            priorityClassName="urgent",
            imagePullSecrets=[{"name": "registry"}],
        )
    )
    cluster.wait_running("driver")
    [placeholder] = cluster.wait_placeholders(1)

    metadata, spec = placeholder["metadata"], placeholder["spec"]
    size = {"cpu": "1", "memory": "512Mi"}
    assert [(c["image"], c["resources"]) for c in spec["containers"]] == [
        ("example.com/pause:1", {"requests": size, "limits": size})
    ]
    assert (metadata["namespace"], node_of(placeholder), spec["terminationGracePeriodSeconds"]) == (
        "locked",
        "special",
        0,
    )
    assert (spec["priorityClassName"], spec["imagePullSecrets"]) == ("urgent", [{"name": "registry"}])
    # From 1.35, the API server gives each pod its node's zone at the bind.
    metadata["labels"].pop("topology.kubernetes.io/zone", None)
    assert metadata["labels"] == {
        "cost": "ml",
        "dibs/placeholder": "true",
        "sidecar.istio.io/inject": "false",
    }
    assert {"note": "x", "linkerd.io/inject": "disabled"}.items() <= metadata["annotations"].items()
    assert "scrape" not in metadata["annotations"]
    assert [(o["uid"], o["controller"]) for o in metadata["ownerReferences"]] == [
        (driver["metadata"]["uid"], True)
    ]


def test_a_placeholder_that_is_deleted_or_collected_with_its_owner_is_made_again(cluster):
    cluster.add_nodes(3, memory="1Gi")
    cluster.start_dibs()
    cluster.create(member("owner"))
    cluster.wait_placeholders(2)
    cluster.create(member("heir"), pod("intruder", memory="1Gi"))
    cluster.wait_running("owner", "heir")
    [deleted] = cluster.wait_placeholders(1)

    cluster.delete("Pod", name_of(deleted))
    [again] = cluster.wait_placeholders(1)
    assert (name_of(again), node_of(again)) == (name_of(deleted), node_of(deleted))
    assert uids([again]) != uids([deleted])

    owner = again["metadata"]["ownerReferences"][0]["name"]
    cluster.delete("Pod", owner)
    cluster.wait_for(
        lambda: [
            p
            for p in cluster.placeholders()
            if node_of(p) and p["metadata"]["ownerReferences"][0]["name"] != owner
        ]
    )
    assert "intruder" not in cluster.history.binds()


def test_a_gang_whose_placeholder_is_refused_holds_nothing_and_tries_again(cluster):
    cluster.add_nodes(3, memory="1Gi")
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "few"},
        "spec": {"hard": {"pods": "2"}},
    }
    cluster.create(quota)
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "few")["status"].get("used"))
    cluster.add_namespace("elsewhere")
    cluster.start_dibs()
    cluster.create(member("first"))
    cluster.wait_reason("first", "PlaceholderRefused", "exceeded quota: few")

    others = [pod(f"other-{i}", namespace="elsewhere", memory="1Gi") for i in range(3)]
    cluster.create(*others)
    cluster.finish(*map(name_of, others))
    assert "first" not in cluster.history.binds()

    cluster.delete("ResourceQuota", "few")
    cluster.wait_running("first")
    cluster.wait_placeholders(2)


def test_deleting_a_job_at_any_stage_leaves_no_placeholder_and_its_id_can_be_used_again(cluster):
    cluster.add_nodes(3, memory="1Gi")
    dibs = cluster.start_dibs()

    def swapping():
        cluster.wait_placeholders(2)
        cluster.patch("Job", "etl", {"spec": {"parallelism": 2}})
        cluster.wait_pods("etl", 2)

    # Each run declares another size, which only a new gang can take on.
    stages = [
        (3, lambda: cluster.wait_pods("etl", 1)),
        (4, lambda: cluster.wait_reason(*cluster.wait_pods("etl", 1), "Unschedulable", "4 x")),
        (3, lambda: cluster.wait_for(cluster.placeholders)),
        (2, lambda: (cluster.wait_pods("etl", 1, "Running"), cluster.wait_placeholders(1))),
        (3, swapping),
    ]
    for size, reach_stage in stages:
        manifest = job("etl", size, memory="1Gi", app="etl", min_member=size)
        manifest["spec"]["parallelism"] = 1
        cluster.create(manifest)
        reach_stage()
        cluster.delete("Job", "etl")
        cluster.wait_for(lambda: not cluster.items("Pod"))
        wait_for_empty_books(cluster, dibs)


def test_placeholders_go_when_the_application_ends(cluster):
    cluster.add_nodes(3, memory="1Gi")
    dibs = cluster.start_dibs()
    cluster.create(member("driver"))
    cluster.wait_placeholders(2)
    cluster.finish("driver")
    wait_for_empty_books(cluster, dibs)
    assert cluster.phase("driver") == "Succeeded"
