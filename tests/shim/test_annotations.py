import pytest

from dibs_core.records import Reason, Style, User
from dibs_shim.rules.templates import group_template
from tests.integration.manifests import YK, group, pod
from tests.shim.world import HOST, REQUIRED, World, api_object, owned

JOBSET = "jobset.sigs.k8s.io/jobset-"


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    ("labels", "annotations", "application"),
    [
        ({YK + "app-id": "a", "applicationId": "c"}, {YK + "app-id": "b"}, "a"),
        ({YK + "app-id": "", "applicationId": "c"}, {YK + "app-id": "b"}, "b"),
        ({"applicationId": "c", "spark-app-selector": "d"}, {}, "c"),
        ({"spark-app-selector": "d", JOBSET + "name": "e"}, {}, "d"),
        ({JOBSET + "name": "e"}, {}, "e"),
        ({JOBSET + "name": "e", JOBSET + "uid": "1234-abcdef"}, {}, "e~abcdef"),
        ({"applicationId": "c-uniqueautogen"}, {}, "c-uid-000000"),
        ({}, {}, "train~0a1b2c"),
        ({"dibs/placeholder": "true", YK + "app-id": "a"}, {YK + "app-id": "b"}, "b"),
    ],
)
def test_application_id(world, labels, annotations, application):
    manifest = owned(pod("p", labels=labels, annotations=annotations), "Job", "train")
    assert world.read(manifest).application == application


def test_namesakes_and_successors_are_different_applications(world):
    pods = [pod("train"), owned(pod("p"), "Job", "train"), owned(pod("q"), "Job", "train", "owner-second")]
    assert len({world.read(manifest).application for manifest in pods}) == 3


@pytest.mark.parametrize(
    ("labels", "annotations", "queue"),
    [
        ({YK + "queue": "a", "queue": "c"}, {YK + "queue": "b"}, "a"),
        ({"queue": "c"}, {YK + "queue": "b\n"}, "b"),
        ({"queue": "c"}, {}, "c"),
    ],
)
def test_queue(world, labels, annotations, queue):
    assert world.pod(labels=labels, annotations=annotations).queue == queue


def test_the_user_annotation_counts_only_when_trusted():
    fields = {"annotations": {YK + "user.info": '{"User": "ada"}'}, "serviceAccountName": "etl"}
    groups = ("system:serviceaccounts", "system:serviceaccounts:ml", "system:authenticated")
    assert World().pod(**fields).user == User("system:serviceaccount:ml:etl", groups)
    assert World(trust_user_annotation=True).pod(**fields).user == User("ada", ("ada",))


def test_a_trusted_user_annotation_that_names_no_one_keeps_the_pod_waiting():
    problem = World(trust_user_annotation=True).pod(annotations={YK + "user.info": "ada"}).problem
    assert problem.reason == Reason.QUEUE_REJECTED
    assert "user.info" in problem.message


def test_task_groups_are_read_as_go_reads_them(world):
    typed = """
        [{"Name": "w", "MINMEMBER": 2, "minresource": {"vcore": 0.5, "memory": "1024Mi"}, "color": 1,
          "labels": null, "Tolerations": [{"Key": "spot", "Operator": "Exists"}]},
         {"name": "idle", "minMember": 0, "minResource": {}}]
    """
    workers, idle = world.pod(groups=typed).gang.groups
    assert (workers.name, workers.count, idle.count) == ("w", 2, 0)
    assert workers.shape.size == {"cpu": 500, "memory": 2**30, "pods": 1}
    assert group_template(workers).constraints == {"tolerations": [{"key": "spot", "operator": "Exists"}]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"groups": "[{"}, "not valid JSON"),
        ({"groups": "[" * 50_000}, "not valid JSON"),
        ({"groups": '{"name": "w"}'}, "must be a list of groups"),
        ({"groups": [{"name": "w", "minResource": {}}]}, "group 1, minMember: field required"),
        ({"groups": [group("v", 1), {"name": "w", "minMember": 1}]}, "group 2, minResource: field required"),
        ({"groups": [group("", 1)]}, "group 1, name"),
        ({"groups": [group("w", -1)]}, "minMember: input should be greater than or equal to 0"),
        ({"groups": [group("w", 1, memory="-1Gi")]}, "group w: memory '-1Gi' is negative"),
        ({"groups": [group("w", 1, memory="1GB")]}, "unknown unit 'GB'"),
        ({"groups": [group("w", 1, cpu="1e30")]}, "overflows"),
        ({"groups": [group("w", 9, memory="1Ei")]}, "total of memory is too large"),
        ({"groups": [group("w", 1, resources={"pods": 2})]}, "cannot name pods"),
        ({"groups": [group("w", 1, cpu=1, resources={"vcore": 1})]}, "cpu and vcore"),
        ({"groups": [group("w", 1), group("w", 2)]}, "2 groups are named w"),
        ({"groups": [group("w", 1, tolerations=[{"operator": "exists"}])]}, "'exists' is not one of Equal"),
        ({"groups": [group("w", 1, tolerations=[{"operator": "Gt", "value": "0.9"}])]}, "needs an integer"),
        ({"groups": [group("w", 1, affinity="ssd")]}, "affinity: input should be an object"),
        ({"groups": [group(f"g{n}", 1) for n in range(101)]}, "101 groups, and the limit is 100"),
        ({"groups": [group("v", 25_000), group("w", 25_001)]}, "50,001 members, and the limit is 50,000"),
        ({"min_member": 50_001}, "the limit is 50,000"),
        ({"min_member": "three"}, "'three' is not a number"),
        ({"min_member": "-1"}, "'-1' is not a number"),
        ({"min_member": 2, "groups": [group("w", 2)]}, "keep one of the two"),
        ({"min_member": 2, "annotations": {"dibs/topology": "rack,zone"}}, "not the key of a node label"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_gang_keeps_its_pod_waiting_but_never_closes_a_node(world, fields, cause):
    waiting = world.pod(**fields)
    assert (waiting.gang, waiting.problem.reason) == (None, Reason.INVALID_TASK_GROUPS)
    assert cause in waiting.problem.message
    assert world.pod(nodeName="a", **fields).problem is None


@pytest.mark.parametrize(
    ("policy", "timeout", "style"),
    [
        (None, 900, None),
        ("placeholderTimeoutInSeconds=30", 30, Style.SOFT),
        ("gangSchedulingStyle=Hard", 900, Style.HARD),
        ("gangSchedulingStyle=hard", 900, Style.SOFT),
        ("junk  gangSchedulingStyle=Hard\nplaceholderTimeoutInSeconds=5 a=b=c", 5, Style.HARD),
        ("placeholderTimeoutInSeconds=-5", 900, None),
    ],
)
def test_scheduling_parameters(world, policy, timeout, style):
    gang = world.pod(min_member=2, policy=policy).gang
    assert (gang.timeout, gang.style) == (timeout, style)


def test_topology(world):
    gang = world.pod(
        min_member=2, annotations={"dibs/topology": "a", "dibs/preferred-topology": "x.io/b, c,"}
    ).gang
    assert (gang.topology, gang.preferred_topology) == ("a", ("x.io/b", "c"))


def test_shorthand_is_one_group_like_the_pod_but_without_its_labels(world):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "x"}}}
    away = {"podAntiAffinity": {REQUIRED: [term | {"matchLabelKeys": ["run"]}]}}
    member = world.pod(min_member=" 3\n", cpu=1, labels={"app": "x"}, nodeSelector={"a": "b"}, affinity=away)
    [members] = member.gang.groups
    assert (member.group, member.typical) == ("members", True)
    assert (members.name, members.count, members.shape) == ("members", 3, member.shape)
    template = group_template(members)
    assert template.labels == {}
    assert template.constraints["nodeSelector"] == {"a": "b"}
    assert template.constraints["affinity"] == {"podAntiAffinity": {REQUIRED: [term]}}


@pytest.mark.parametrize("gang", [{"min_member": 2}, {"groups": [group("w", 2)]}])
def test_the_pods_of_a_gang_share_one_parsed_gang(world, gang):
    assert world.pod(labels={"index": 0}, **gang).gang is world.pod(labels={"index": 1}, **gang).gang


@pytest.mark.parametrize(
    ("fields", "placeholder", "slot"),
    [
        ({"group": "w", "labels": {"dibs/placeholder": "true"}, "annotations": {"dibs/slot": 7}}, True, 7),
        ({"group": "w", "annotations": {"internal.yunikorn.apache.org/placeholder": "true"}}, True, None),
        ({"group": "w", "annotations": {YK + "placeholder": "true"}}, True, None),
        ({"group": "w", "annotations": {"dibs/slot": 7}}, True, 7),
        ({"group": "w", "labels": {"placeholder": "true"}}, True, None),
        ({"group": "w", "labels": {"placeholder": "false"}}, False, None),
        ({"labels": {"placeholder": "true"}}, False, None),
    ],
)
def test_placeholders_are_recognised_and_declare_no_gang(world, fields, placeholder, slot):
    record = world.pod(groups=[group("w", 8)], **fields)
    assert (record.placeholder, record.slot, record.gang is None) == (placeholder, slot, placeholder)


@pytest.mark.parametrize(
    ("annotations", "field", "value"),
    [
        ({"parentqueue": "root.ml"}, "parent_queue", "root.ml"),
        ({"namespace.quota": '{"cpu": "2"}', "namespace.max.memory": "1G"}, "max", {"cpu": 2000}),
        ({"namespace.max.cpu": "1", "namespace.max.memory": "1k"}, "max", {"cpu": 1000, "memory": 1000}),
        ({"namespace.quota": '{"vcore@A100": "1.5"}'}, "max", {"cpu@a100": 1500}),
        ({"namespace.quota": '{"cpu": "lots"}'}, "max", None),
        ({"namespace.guaranteed": '{"nvidia.com/gpu": 4}'}, "guaranteed", {"nvidia.com/gpu": 4}),
        ({"namespace.guaranteed": "[1]"}, "guaranteed", None),
        ({"namespace.maxApps": "3"}, "max_applications", 3),
        ({"namespace.maxApps": "-3"}, "max_applications", 0),
    ],
)
def test_namespace_annotations(world, annotations, field, value):
    metadata = {"annotations": {YK + key: text for key, text in annotations.items()}}
    assert getattr(world.put(api_object("Namespace", "ml", metadata))[-1].namespace, field) == value
