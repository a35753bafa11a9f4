import pytest

from tests.integration.history import node_of
from tests.integration.manifests import pod
from tests.integration.workloads.cluster import PLACE, PLAIN
from tests.integration.workloads.kinds import PLUGINS_GROUP
from tests.integration.workloads.owners import jobset, replicated_job

RACK = "topology.kubernetes.io/rack"


@pytest.fixture(autouse=True)
def _operator(operators):
    operators.jobset()


def wait_completed(cluster, owner):
    cluster.wait_for(lambda: cluster.read(owner).get("status", {}).get("terminalState") == "Completed")


@pytest.mark.parametrize("source", ["inferred", "all", "3", "pod-group"])
def test_of_two_sets_of_three_on_four_places_one_runs_and_the_other_holds_nothing(cluster, source):
    def submit(name):
        fields = {"queue": PLAIN, "min_member": source}
        if source == "inferred":
            fields = {}
        elif source == "pod-group":
            cluster.create(PLUGINS_GROUP(name, {"minMember": 3}))
            fields = {"queue": PLAIN, "labels": {"scheduling.x-k8s.io/pod-group": name}}
        roles = replicated_job("leader", 1, **fields), replicated_job("workers", 1, jobs=2, **fields)
        return cluster.create(jobset(name, *roles))

    cluster.add_places(4)
    first = submit("first")
    running = cluster.wait_pods("first", 3, "Running")
    second = submit("second")
    cluster.wait_short("second", 1)
    cluster.finish(*running)
    cluster.finish(*cluster.wait_pods("second", 3, "Running"))
    wait_completed(cluster, first)
    wait_completed(cluster, second)


def test_ten_sets_that_come_at_once_all_complete_and_none_ever_runs_beside_another(cluster):
    cluster.add_places(5)
    roles = replicated_job("leader", 1, sleep=1), replicated_job("workers", 2, sleep=1)
    for owner in [cluster.create(jobset(f"set{number}", *roles)) for number in range(10)]:
        wait_completed(cluster, owner)
    order = [name.partition("-")[0] for name in cluster.history.binds()]
    assert order == [name for name in dict.fromkeys(order) for _ in range(3)]


def test_workers_that_follow_a_completed_initializer_are_a_later_gang(cluster):
    cluster.add_places(2)
    roles = replicated_job("init", 1, sleep=0), replicated_job("workers", 3, after={"init": "Complete"})
    owner = cluster.create(jobset("set", *roles))
    cluster.wait_short("set-workers", 2)
    assert cluster.placeholders_ever_bound() == []
    cluster.restart_dibs()
    cluster.add_places(1)
    cluster.finish(*cluster.wait_pods("set-workers", 3, "Running"))
    wait_completed(cluster, owner)


@pytest.mark.parametrize("how", ["InOrder", "dependsOn"])
def test_a_driver_starts_only_with_room_for_the_workers_that_follow_it(cluster, how):
    after = {"driver": "Ready"} if how == "dependsOn" else None
    policy = {} if after else {"startupPolicy": {"startupPolicyOrder": "InOrder"}}
    roles = replicated_job("driver", 1, memory="600Mi"), replicated_job("workers", 2, after=after)
    cluster.create(jobset("set", *roles, **policy))
    cluster.admit_only_whole("set", 3)
    cluster.create(pod("intruder", memory=PLACE))
    cluster.wait_pods("set", 3, "Running")
    assert cluster.placeholders() == []
    assert cluster.node_of("intruder") is None


def test_exclusive_placement_gives_each_job_a_rack_though_its_followers_come_after_its_leader(cluster):
    exclusive = {"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}
    cluster.create(jobset("set", replicated_job("workers", 2, jobs=2), annotations=exclusive))
    cluster.add_places(3)
    cluster.wait_saying("set", "fits? now")
    assert cluster.holding() == []
    cluster.add_places(1)
    cluster.wait_pods("set", 4, "Running")
    racks = [
        {
            cluster.get("Node", node_of(p))["metadata"]["labels"][RACK]
            for p in cluster.pods(f"set-workers-{job}")
        }
        for job in range(2)
    ]
    assert sorted(map(sorted, racks)) == [["rack-1"], ["rack-2"]]


@pytest.mark.parametrize("strategy", ["Recreate", "BlockingRecreate"])
def test_a_set_that_restarts_goes_before_one_that_waited_behind_it(cluster, strategy):
    cluster.add_places(4)
    roles = replicated_job("leader", 1), replicated_job("workers", 2)
    cluster.create(jobset("zulu", *roles, failurePolicy={"maxRestarts": 3, "restartStrategy": strategy}))
    cluster.wait_pods("zulu", 3, "Running")
    cluster.let_a_second_pass()
    cluster.create(jobset("alfa", *roles))
    cluster.wait_short("alfa", 1)

    for restart_dibs in (False, True):
        if restart_dibs:
            cluster.restart_dibs()
        old = cluster.pods("zulu")
        cluster.finish(cluster.holding("zulu-workers")[0], exit_code=1)
        cluster.wait_renewed("zulu", 3, old)
    assert [name for name in cluster.history.binds() if "alfa" in name] == []


def test_a_suspended_set_gives_its_room_back_and_resumes_whole(cluster):
    cluster.add_places(3)
    owner = cluster.create(jobset("set", replicated_job("leader", 1), replicated_job("workers", 2)))
    cluster.wait_pods("set", 3, "Running")
    cluster.create(pod("next", memory=PLACE))
    cluster.change(owner, spec={"suspend": True})
    cluster.wait_running("next")
    cluster.wait_pods("set", 0)

    cluster.change(owner, spec={"suspend": False})
    cluster.wait_short("set", 2)
    cluster.finish("next")
    cluster.wait_pods("set", 3, "Running")


def test_the_deadline_of_a_job_template_bounds_its_pods(cluster):
    cluster.add_places(2)
    role = replicated_job("workers", 2)
    role["template"]["spec"]["activeDeadlineSeconds"] = 600
    cluster.create(jobset("first", role))
    cluster.wait_pods("first", 2, "Running")
    cluster.create(jobset("second", replicated_job("workers", 2)))
    assert 500 < cluster.wait_promise(cluster.wait_pods("second", 2)[0]) < 700


def test_a_set_that_has_failed_for_good_gives_its_room_back(cluster):
    cluster.add_places(3)
    cluster.create(jobset("set", replicated_job("leader", 1), replicated_job("workers", 2)))
    running = cluster.wait_pods("set", 3, "Running")
    cluster.create(jobset("next", replicated_job("workers", 3)))
    cluster.finish(running[0], exit_code=1)
    cluster.wait_pods("next", 3, "Running")


def test_a_preempted_set_restarts_and_waits_whole_until_the_room_is_free_again(cluster):
    cluster.add_places(4)
    roles = replicated_job("leader", 1), replicated_job("workers", 2)
    cluster.create(jobset("borrower", *roles, failurePolicy={"maxRestarts": 3}))
    cluster.wait_pods("borrower", 3, "Running")
    cluster.create(jobset("owner", replicated_job("workers", 2, queue="root.owed")))
    running = cluster.wait_pods("owner", 2, "Running")
    cluster.wait_short("borrower", 2)
    cluster.finish(*running)
    cluster.wait_pods("borrower", 3, "Running")
