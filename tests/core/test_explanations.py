import pytest

from dibs_core.records import Reason, Window
from tests.core.builders import Needs, gang, gang_of, group, pods


def test_gang_is_told_what_is_short_what_refuses_it_who_has_the_room_and_when_it_starts(cluster):
    cluster.add_nodes(5, cpu=4, gpu=1)
    for node in cluster.add_nodes(2, cpu=4, gpu=1):
        cluster.change_node(node, taints="cordon")
    (plain,) = cluster.add_nodes(1, cpu=4)
    cluster.foreign(plain, cpu=1)
    cluster.submit(pods(2, cpu=1, gpu=1).having(runs_at_most=600), "etl")
    wait = cluster.submit(gang(5, cpu=2, gpu=1), "train").wait
    assert wait.reason == Reason.UNSCHEDULABLE
    assert wait.message == (
        "The nodes that suit it are short of gpu. "
        "Gang train needs 5 x (cpu 2, gpu 1); 3 fit now, short by gpu 2. "
        "Of 8 nodes, 3 have room only for the pods that fit now, 2 lack gpu, 2 are cordoned "
        "and 1 lacks gpu even when empty. In use by team/etl. "
        "First in root.team; starts by 13:57 UTC, when team/etl ends."
    )


def test_pod_larger_than_any_node_is_told_by_how_much(cluster):
    cluster.add_nodes(1, memory="1Gi")
    cluster.add_nodes(1, memory="2Gi")
    assert cluster.submit(pods(memory="3Gi")).wait.message == (
        "No node that admits it is large enough. "
        "The pod needs memory 3Gi, short by memory 1Gi. Of 2 nodes, 2 lack memory even when empty. "
        "It blocks no one in root.team."
    )


def test_work_further_back_gets_estimates_in_order(cluster):
    cluster.add_nodes(2, cpu=1)
    jobs = [cluster.submit(gang(2, cpu=1).having(runs_at_most=100)) for _ in range(4)]
    starts = [cluster.scheduler.views.start(job.pods[0].uid, cluster.now) for job in jobs[1:]]
    assert [(start.time - cluster.now, start.promised) for start in starts] == [
        (100, True),
        (200, False),
        (300, False),
    ]


def test_deadline_beyond_any_date_is_still_explained(cluster):
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1).having(runs_at_most=2**63))
    assert "starts by 3000-01-01" in cluster.submit(pods(cpu=1)).wait.message


def test_estimate_that_has_passed_is_replaced_without_a_new_fact(cluster):
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1))
    job = cluster.submit(pods(cpu=1))
    before = job.wait
    cluster.now = before.until
    assert ("about 14:47 UTC" in before.message, "about 15:49 UTC" in job.wait.message) == (True, True)


def test_gang_that_no_node_has_the_label_for_is_not_told_to_ask_for_less(cluster):
    cluster.add_nodes(2, cpu=4)
    job = cluster.submit(gang_of(group("workers", 2, cpu=1), topology="rack"))
    assert job.wait.fixes == (
        "Change its constraints, so that more nodes suit it.",
        "Add nodes that suit it with one value of rack, with room for 2 x (cpu 1).",
    )


@pytest.mark.parametrize(
    ("work", "cause", "advice"),
    [
        (pods(1, {"rack": "z"}, cpu=1), "No node admits it.", ["Change", "Add"]),
        (pods(1, {"rack": "cordoned"}, cpu=1), "No node admits it.", ["Uncordon", "Add"]),
        (pods(2, {"rack": "closing"}, cpu=1), "Nodes that have room are closed to it.", ["Set", "Add"]),
        (pods(2, {"rack": "a"}, cpu=4), "The nodes that suit it are short of cpu.", ["Add"]),
        (gang(2, on={"rack": "a"}, cpu=4), "The nodes that suit it are short of cpu.", ["Add", "Ask"]),
        (gang_of(group("w", 2, cpu=3), topology="rack"), "Nodes that have room are closed to it.", ["Add"]),
        (gang_of(group("w", 2, {"disk": "ssd"}, cpu=3), topology="rack"), "No single rack has room", ["Add"]),
        (
            pods(2, {"rack": "a"}, cpu=1).having(traits=Needs(apart="db"), finite=False),
            "The nodes that it could use have a pod that it avoids.",
            ["Change", "Add"],
        ),
    ],
)
def test_wait_opens_with_its_cause_and_advises_only_what_can_help(cluster, work, cause, advice):
    for rack in "ab":
        cluster.add_nodes(1, {"rack": rack, "disk": "ssd"}, cpu=4)
    cluster.change_node(*cluster.add_nodes(1, {"rack": "cordoned"}, cpu=4), taints="cordon")
    window = Window(cluster.now + 600, cluster.now + 9000)
    cluster.change_node(*cluster.add_nodes(1, {"rack": "closing"}, cpu=4), window=window)
    wait = cluster.submit(work).wait
    assert wait.message.startswith(cause)
    assert [fix.split()[0] for fix in wait.fixes] == advice
