"""A queue gets its guarantee back from those who borrowed it, and urgent work displaces lower priority."""

from pathlib import Path

import yaml

from tests.integration.history import name_of
from tests.integration.manifests import gang, job, pod, priority_class, queue, queue_file
from tests.manual.pages import DOCS, blocks

EXAMPLE = Path(__file__).parents[2] / "examples" / "preemption"

QUEUES = queue_file(
    queue("owner", guaranteed={"memory": "4Gi"}),
    queue("borrower"),
    properties={"preemption.delay": "100ms"},
)


def borrow(cluster, *pods):
    cluster.create(*pods)
    cluster.wait_running(*map(name_of, pods))


def borrowing_gang(app, **fields):
    return gang(app, 2, memory="1Gi", queue="borrower", **fields)


def evicted(cluster):
    def by_eviction(pod):
        return any(
            condition["type"] == "DisruptionTarget" for condition in pod["status"].get("conditions", [])
        )

    return sorted(cluster.history.ever(by_eviction))


def protect(cluster, app, most_unavailable):
    """Adds a disruption budget over a gang of two, and waits for its controller."""
    selector = {"matchLabels": {"yunikorn.apache.org/app-id": app}}
    spec = {"minAvailable": 2 - most_unavailable, "selector": selector}
    cluster.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}
    )
    cluster.wait_for(lambda: cluster.get("PodDisruptionBudget", app)["status"]["currentHealthy"] == 2)


def test_the_example_evicts_one_whole_gang_and_tells_both_sides(cluster):
    cluster.add_nodes(4)
    cluster.start_dibs((EXAMPLE / "queues.yaml").read_text())
    cluster.kubectl("apply", "-f", EXAMPLE / "borrower.yaml")
    studies = cluster.wait_pods("study-", 4, "Running")

    cluster.kubectl("apply", "-f", EXAMPLE / "owner.yaml")
    reports = cluster.wait_pods("report-", 2, "Running")
    victims = evicted(cluster)
    study = victims[0].rpartition("-")[0]
    assert victims == sorted(name for name in studies if name.startswith(study))
    for victim in victims:
        assert "report" in cluster.wait_event(victim, "Preempted")["message"]
    told = cluster.wait_for(lambda: [e for name in reports for e in cluster.events(name, "Preempting")])
    assert study in told[0]["message"]
    cluster.wait_running(*set(studies) - set(victims))


def test_single_pods_go_before_gangs_and_the_freed_room_is_kept_for_the_preemptor(cluster):
    cluster.add_nodes(5)
    cluster.start_dibs(QUEUES)
    borrow(cluster, pod("single", memory="1Gi", queue="borrower"))
    borrow(cluster, *borrowing_gang("older"))
    borrow(cluster, *borrowing_gang("younger", lingers=1))
    cluster.create(pod("opportunist", memory="1Gi", queue="borrower"))

    cluster.create(*gang("claim", 3, memory="1Gi", queue="owner"))
    cluster.wait_running("claim-0", "claim-1", "claim-2", "older-0", "older-1")
    assert evicted(cluster) == ["single", "younger-0", "younger-1"]
    first_bind = min(cluster.history.when_bound(f"claim-{n}") for n in range(3))
    assert max(map(cluster.history.when_freed, evicted(cluster))) < first_bind
    assert "opportunist" not in cluster.history.binds()

    cluster.create(*borrowing_gang("younger"))
    cluster.wait_reason("opportunist", "Unschedulable")
    cluster.finish("claim-0", "claim-1", "claim-2")
    cluster.wait_running("opportunist", "younger-0", "younger-1")


def test_a_gang_that_its_budget_lets_go_only_in_part_is_passed_over(cluster):
    cluster.add_nodes(4)
    cluster.start_dibs(QUEUES)
    borrow(cluster, *borrowing_gang("older"))
    borrow(cluster, *borrowing_gang("younger"))
    protect(cluster, "younger", most_unavailable=1)

    cluster.create(*gang("claim", 2, memory="1Gi", queue="owner"))
    cluster.wait_running("claim-0", "claim-1", "younger-0", "younger-1")
    assert evicted(cluster) == ["older-0", "older-1"]


def test_nobody_is_evicted_for_a_gang_that_would_still_not_fit(cluster):
    cluster.add_nodes(4)
    cluster.start_dibs(QUEUES)
    borrow(cluster, *borrowing_gang("open"), *borrowing_gang("guarded"))
    protect(cluster, "guarded", most_unavailable=0)

    cluster.create(*gang("claim", 3, memory="1Gi", queue="owner"))
    cluster.wait_reason("claim-0", "Unschedulable")
    # A gang waits half a second for a missing member, which takes the claim well past its delay.
    cluster.create(gang("clock", 2, queue="borrower")[0])
    cluster.wait_running("clock-0")
    assert evicted(cluster) == []

    cluster.delete("Pod", "claim-0", "claim-1", "claim-2")
    cluster.create(*gang("modest", 2, memory="1Gi", queue="owner"))
    cluster.wait_running("modest-0", "modest-1")
    assert evicted(cluster) == ["open-0", "open-1"]


def test_the_manuals_job_of_eight_survives_a_preemption_for_priority(cluster):
    shown = yaml.safe_load(blocks(DOCS / "run" / "jobs.md")[0].text)["spec"]
    low = job("low", 8, memory="512Mi", queue="team", min_member=8)
    low["spec"]["podFailurePolicy"] = shown["podFailurePolicy"]
    cluster.add_nodes(4)
    urgency = {"preemption.delay": "100ms", "dibs.preemption.priority": "queue"}
    dibs = cluster.start_dibs(queue_file(queue("team"), properties=urgency))
    cluster.create(priority_class("urgent", 100), low)
    first = cluster.wait_pods("low-", 8, "Running")

    cluster.create(pod("fire", memory="1Gi", queue="team", priorityClassName="urgent"))
    cluster.wait_running("fire")
    assert "higher priority (100)" in cluster.wait_event(first[0], "PreemptedByPriority")["message"]
    cluster.wait_for(lambda: dibs.metric("dibs_evictions_total", reason="PreemptedByPriority") == 8)
    cluster.wait_gone(*first)

    # The Job controller waits ten minutes before it makes new pods, so only its count can be seen here.
    def counted():
        status = cluster.get("Job", "low")["status"]
        return (
            not (status.get("active") or status.get("terminating") or status["uncountedTerminatedPods"])
            and status
        )

    status = cluster.wait_for(counted)
    assert not (status.get("failed") or status.get("conditions"))


def test_wait_names_the_priority_that_protects_a_borrower_until_a_fence_hides_it(cluster):
    cluster.add_nodes(1)
    dibs = cluster.start_dibs(QUEUES)
    cluster.create(priority_class("grand", 1000))
    borrow(cluster, pod("holder", memory="1Gi", queue="borrower", priorityClassName="grand", lingers=1))
    cluster.create(pod("claim", memory="1Gi", queue="owner"))
    cluster.wait_reason("claim", "Unschedulable", "holder ranks higher, with priority 1000")
    assert "unmet guarantee of root.owner" in cluster.message("claim")

    dibs.stop()
    fenced = queue("borrower", properties={"priority.policy": "fence"})
    owner = queue("owner", guaranteed={"memory": "4Gi"})
    cluster.start_dibs(queue_file(owner, fenced, properties={"preemption.delay": "100ms"}))
    cluster.wait_running("claim")
    assert cluster.history.ever(lambda pod: pod["status"].get("nominatedNodeName")) == ["claim"]
