"""Quotas, users and namespaces decide who runs."""

import json

import yaml

from tests.integration.manifests import YK, gang, group, pod, queue, queue_file

SUE = {YK + "user.info": json.dumps({"user": "sue", "groups": ["admins"]})}


def closed_file(*queues, rules=()):
    """Only the queues' own ACLs admit anyone."""
    return yaml.safe_dump({"partitions": [{"placementrules": list(rules), "queues": list(queues)}]})


def test_a_namespace_sets_and_changes_the_quota_of_its_dynamic_queue(cluster):
    cluster.add_nodes(3)
    cluster.add_namespace("capped", annotations={YK + "namespace.quota": '{"memory": "1Gi"}'})
    cluster.add_namespace("serial", annotations={YK + "namespace.maxApps": "1"})
    cluster.start_dibs()
    cluster.create(*(pod(name, namespace="capped", memory="1Gi") for name in ("a", "b")))
    cluster.create(*(pod(name, namespace="serial") for name in ("x", "y")))
    cluster.wait_running("a", "x")
    cluster.wait_reason("b", "QuotaExceeded", "root.capped")
    cluster.wait_reason("y", "QuotaExceeded", "root.serial")

    raised = {YK + "namespace.quota": '{"memory": "2Gi"}'}
    cluster.kubectl("annotate", "--overwrite", "namespace", "capped", *map("=".join, raised.items()))
    cluster.kubectl("annotate", "namespace", "serial", YK + "namespace.maxApps-")
    cluster.wait_running("a", "b", "x", "y")


def test_a_namespace_picks_its_parent_queue_and_gets_its_template(cluster):
    by_parent = {"name": "tag", "value": "namespace.parentqueue"}
    rule = {"name": "tag", "value": "namespace", "create": True, "parent": by_parent}
    template = {"resources": {"max": {"memory": "1Gi"}}}
    cluster.add_nodes(2)
    cluster.start_dibs(
        closed_file(queue("teams", parent=True, submitacl="*", childtemplate=template), rules=[rule])
    )
    cluster.create(pod("a", memory="1Gi"), pod("b", memory="1Gi"))
    cluster.wait_reason("b", "QueueRejected", "parentqueue")

    cluster.kubectl("annotate", "namespace", cluster.namespace, YK + "parentqueue=root.teams")
    cluster.wait_running("a")
    cluster.wait_reason("b", "QuotaExceeded", f"root.teams.{cluster.namespace}")


def test_the_user_is_the_service_account_and_the_annotation_counts_only_when_trusted(cluster):
    trainer = f"system:serviceaccount:{cluster.namespace}:trainer.v2"
    queues = closed_file(
        queue("ml", submitacl=trainer),
        queue("team", submitacl=f" system:serviceaccounts:{cluster.namespace}"),
        queue("people", submitacl=" admins"),
    )
    cluster.add_nodes(1)
    dibs = cluster.start_dibs(queues)
    cluster.create(
        pod("by-user", queue="ml", serviceAccountName="trainer.v2"),
        pod("by-group", queue="team"),
        pod("stranger", queue="ml"),
        pod("claims-sue", queue="people", annotations=SUE),
    )
    cluster.wait_running("by-user", "by-group")
    for name in ("stranger", "claims-sue"):
        cluster.wait_reason(name, "QueueRejected", f"system:serviceaccount:{cluster.namespace}:default")
    assert "names only people" in dibs.log

    dibs.stop()
    cluster.start_dibs(queues, args=["--trust-user-annotation"])
    cluster.wait_running("claims-sue")
    assert cluster.node_of("stranger") is None


def test_the_user_rule_gives_a_long_service_account_name_its_own_queue(cluster):
    account = "nightly.training." + "x" * 60
    root = queue("root", submitacl="*", childtemplate={"maxapplications": 1})
    cluster.add_nodes(1)
    cluster.start_dibs(closed_file(root, rules=[{"name": "user", "create": True}]))
    cluster.create(pod("a", serviceAccountName=account), pod("b", serviceAccountName=account), pod("other"))
    cluster.wait_running("a", "other")
    cluster.wait_reason("b", "QuotaExceeded", account.replace(".", "_dot_"))


def test_a_user_limit_counts_placeholders_and_whole_gangs(cluster):
    each = {"users": ["*"], "maxresources": {"memory": "3Gi"}}
    groups = [group("driver", 1, memory="1Gi"), group("workers", 2, memory="1Gi")]
    cluster.add_nodes(8)
    cluster.start_dibs(queue_file(queue("default", limits=[each])))
    cluster.create(
        pod("driver", app="etl", group="driver", groups=groups, memory="1Gi", serviceAccountName="ann")
    )
    cluster.wait_placeholders(2)
    cluster.create(
        pod("more", memory="1Gi", serviceAccountName="ann"),
        *gang("huge", 4, memory="1Gi", serviceAccountName="bob"),
        pod("unnamed", memory="1Gi"),
    )
    cluster.wait_running("unnamed")
    cluster.wait_reason("more", "QuotaExceeded", f"{cluster.namespace}:ann")
    cluster.wait_reason("huge-0", "QuotaExceeded", f"{cluster.namespace}:bob")

    cluster.finish("driver")
    cluster.wait_running("more")
    assert cluster.history.binds() == ["driver", "unnamed", "more"]


def test_maxapplications_counts_applications_at_every_level(cluster):
    leaves = [queue(name, maxapplications=2) for name in ("a", "b")]
    cluster.add_nodes(1)
    cluster.start_dibs(queue_file(queue("team", maxapplications=2, queues=leaves)))
    cluster.create(*gang("first", 2, queue="root.team.a"), pod("second", queue="root.team.b"))
    cluster.wait_running("first-0", "first-1", "second")
    cluster.create(pod("third", queue="root.team.b"), pod("first-extra", app="first"))
    cluster.wait_running("first-extra")
    cluster.wait_reason("third", "QuotaExceeded", "root.team")

    cluster.finish("second")
    cluster.wait_running("third")
    assert cluster.history.when_freed("second") < cluster.history.when_bound("third")


def test_a_backlog_is_served_in_proportion_to_guarantees(cluster):
    cluster.add_nodes(4)
    cluster.create(*(pod(f"{team}{n}", queue=team, memory="1Gi") for team in "ab" for n in range(4)))
    cluster.start_dibs(
        queue_file(queue("a", guaranteed={"memory": "1Gi"}), queue("b", guaranteed={"memory": "3Gi"}))
    )
    assert sorted(cluster.wait_pods("", 4, "Running")) == ["a0", "b0", "b1", "b2"]
