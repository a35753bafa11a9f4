"""The webhook gives new Jobs the rule that ignores disruptions."""

import json

from tests.integration.manifests import job, pod, queue, queue_file
from tests.integration.tenants import move_in


def test_a_job_outlasts_a_preemption_of_more_pods_than_it_has_retries(webhook, cluster):
    sue = move_in(cluster, "cluster-admin")
    cluster.add_nodes(1, cpu=8)
    owner = queue("owner", guaranteed={"cpu": 8})
    cluster.start_dibs(queue_file(queue("default"), owner, properties={"preemption.delay": "100ms"}))
    sweep = job("sweep", 8, cpu=1)
    sweep["spec"] |= {"completionMode": "Indexed", "backoffLimitPerIndex": 0}
    sue.create(sweep)
    before = cluster.wait_pods("sweep", 8, "Running")

    sue.create(pod("claim", cpu=8, queue="owner"))

    cluster.wait_running("claim")
    cluster.wait_for(lambda: not {found["metadata"]["name"] for found in cluster.pods()} & set(before))
    status = cluster.get("Job", "sweep")["status"]
    assert not (status.get("failed") or status.get("conditions") or cluster.events(reason="FailsIfPreempted"))


def test_only_jobs_that_leave_the_choice_open_get_the_rule(webhook, cluster, tmp_path):
    sue = move_in(cluster, "cluster-admin")

    def idle(name, template=None, **spec):
        made = job(name, 1, **template or {})
        return made | {"spec": made["spec"] | {"suspend": True} | spec}

    def actions(name):
        return [
            r["action"] for r in cluster.get("Job", name)["spec"].get("podFailurePolicy", {}).get("rules", [])
        ]

    counting = {"rules": [{"action": "Count", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    sue.create(idle("plain", {"schedulerName": None}))
    sue.create(idle("own", podFailurePolicy=counting))
    sue.create(idle("restarts", {"restartPolicy": "OnFailure"}))
    sue.create(idle("foreign", {"schedulerName": "other"}))
    for name, options in [("applied", []), ("served", ["--server-side"])]:
        for suffix, spec in [("", {}), ("-early", {"podReplacementPolicy": "TerminatingOrFailed"})]:
            (path := tmp_path / "job.json").write_text(json.dumps(idle(name + suffix, **spec)))
            cluster.kubectl("apply", *options, "-f", path)
            cluster.kubectl("apply", *options, "-f", path)

    assert list(map(actions, ["plain", "applied", "served", "own"])) == [["Ignore"]] * 3 + [["Count"]]
    assert list(map(actions, ["restarts", "foreign", "applied-early", "served-early"])) == [[]] * 4
