"""The workloads. Sizes are those of a full run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dibs_core.budgets import Budget, Exhausted, Period
from dibs_core.config import Limit, Pool, QueueConfig
from dibs_core.facts import Fact, NodeGone, PodGone, WorkloadChanged
from dibs_core.records import Pod, Role, Source, User, Window, Workload
from dibs_core.resources import CPU, Resources
from perf.driver import START
from perf.turns.devices import device_alternatives, device_search, device_shares, devices
from perf.turns.pinned import pinned_pods
from perf.turns.placement import packed_gpus, sliced_gang
from perf.turns.scene import PREFERRED, Scene, Started


def _leaves(scene: Scene, number: int) -> list[str]:
    return scene.add_queues([QueueConfig(f"q{at}") for at in range(number)])


def _fill(scene: Scene, nodes: list[str], queues: list[str], per_node: int, priority: int = 0) -> None:
    template = scene.template(f"{16_000 // per_node}m", queues[0], priority=priority)
    for at in range(len(nodes) * per_node):
        scene.run(scene.single(template, queue=queues[at % len(queues)]), nodes[at // per_node])


def _gangs_apart(scene: Scene, gangs: int, leaves: int) -> list[Pod]:
    queues = _leaves(scene, leaves)
    _fill(scene, scene.add_nodes(scene.sized(200, least=4)), queues, per_node=4)
    members = scene.sized(50, least=2)
    return [
        scene.arrive(scene.gang(members, "2", queues[at % leaves], affinity=scene.apart()))[0]
        for at in range(gangs)
    ]


def anti_affinity(scene: Scene) -> None:
    _gangs_apart(scene, gangs=8, leaves=8)


def questions(scene: Scene) -> None:
    scene.questions += reversed(_gangs_apart(scene, gangs=12, leaves=1))


def many_victims(scene: Scene) -> None:
    borrower, owner = scene.add_queues(
        [QueueConfig("borrower"), QueueConfig("owner", guaranteed={CPU: 16_000})]
    )
    nodes, template = scene.add_nodes(scene.sized(2000)), scene.template("1", borrower)
    for at in range(16 * len(nodes)):
        scene.run(scene.single(template), nodes[at % len(nodes)])
    scene.must_start += scene.arrive([scene.copy(scene.template("16", owner))])


def preempting_gang(scene: Scene) -> None:
    """A gang of 1,000 evicts 8,000 pods, of a queue that has a guarantee of its own."""
    nodes = scene.add_nodes(2 * scene.sized(500))
    half = {CPU: 8000 * len(nodes)}
    borrower, owner = scene.add_queues([QueueConfig(name, guaranteed=half) for name in ("borrower", "owner")])
    _fill(scene, nodes, [borrower], per_node=16)
    scene.must_start += scene.arrive(scene.gang(len(nodes), "8", owner))


def gathering_gang(scene: Scene) -> None:
    """A gang of 200 whole nodes, on 1,000 that each have three small pods which may be moved."""
    (queue,) = scene.add_queues([QueueConfig("q")], properties={"dibs.consolidate": "enabled"})
    nodes, template = scene.add_nodes(5 * scene.sized(200)), scene.template("2", queue)
    for node in nodes * 3:
        scene.run(scene.single(template), node)
    scene.must_start += scene.arrive(scene.gang(len(nodes) // 5, "16", queue))


def fair_shares(scene: Scene) -> None:
    """One queue holds all. In each of 200 others, of three weights, a pod evicts for its fair share."""
    weighted = [
        QueueConfig(f"q{at}", properties={"dibs.weight": str(1 + at % 3)}) for at in range(scene.sized(200))
    ]
    fair = {"dibs.preemption.fairshare": "enabled"}
    *queues, holder = scene.add_queues([*weighted, QueueConfig("holder")], properties=fair)
    _fill(scene, scene.add_nodes(scene.sized(2000, least=4)), [holder], per_node=4)
    template = scene.template("8", queues[0])
    scene.must_start += scene.arrive([scene.single(template, queue=queue) for queue in queues])
    scene.questions += scene.must_start[-2:]


def outranked(scene: Scene) -> None:
    number = scene.sized(200)
    owners = [QueueConfig(f"owner{at}", guaranteed={CPU: 8000}) for at in range(number)]
    queues = scene.add_queues([*owners, *(QueueConfig(f"q{at}") for at in range(number))])
    _fill(scene, scene.add_nodes(scene.sized(2000)), queues[number:], per_node=4, priority=1000)
    template = scene.template("8", queues[0])
    scene.arrive([scene.single(template, queue=queue) for queue in queues[:number]])


def priorities(scene: Scene) -> None:
    """In each queue a pod waits that outranks nothing, and one that outranks all that runs."""
    urgency = {"dibs.preemption.priority": "cluster"}
    queues = scene.add_queues([QueueConfig(f"q{at}") for at in range(scene.sized(200))], properties=urgency)
    _fill(scene, scene.add_nodes(scene.sized(2000)), queues, per_node=4, priority=10)
    low, high = (scene.template("8", queues[0], priority=priority) for priority in (10, 20))
    scene.arrive([scene.single(low, queue=queue) for queue in queues])
    scene.must_start += scene.arrive([scene.single(high, queue=queue) for queue in queues])
    scene.questions += scene.must_start[-2:]


def pools(scene: Scene) -> None:
    """Ten full pools. Each queue has a maximum in all and a guarantee in one, for which a gang preempts."""
    names, number = [f"pool{at}" for at in range(10)], scene.sized(100, least=2)
    scene.pools += [Pool(name, {"pool": name}) for name in names]
    most = {f"{CPU}@{name}": 800_000 for name in names}
    owners = [
        QueueConfig(f"q{at}", max=most, guaranteed={f"{CPU}@{names[at % 10]}": 16_000})
        for at in range(number)
    ]
    *queues, borrower = scene.add_queues([*owners, QueueConfig("borrower")])
    for name in names:
        _fill(scene, scene.add_nodes(scene.sized(200, least=2), pool=name), [borrower], per_node=4)
    for queue in queues:
        scene.must_start += scene.arrive(scene.gang(2, "8", queue))
    template = scene.template("4", queues[0])
    scene.questions += scene.arrive([scene.single(template, queue=queue) for queue in queues * 20])[-2:]


def maintenance(scene: Scene) -> None:
    """Half of the nodes are empty and under maintenance, each until another time. Gangs wait for them."""
    queues, nodes = _leaves(scene, 20), scene.add_nodes(scene.sized(2000, least=40))
    _fill(scene, nodes[::2], queues, per_node=4)
    for at in range(1 - len(nodes), 0, 2):
        scene.nodes[at] = replace(scene.nodes[at], window=Window(START - 60, START + 7200 + at))
    for at in range(scene.sized(200)):
        gang = scene.arrive(scene.gang(1 + at % 16, "16", queues[at % 20], activeDeadlineSeconds=600 + at))
    scene.questions.append(gang[0])


def reservations(scene: Scene) -> None:
    """Half of the full nodes are reserved, for five queues. Their gangs evict what overruns."""
    queues, nodes = _leaves(scene, 20), scene.add_nodes(scene.sized(2000, least=40))
    _fill(scene, nodes, queues[5:], per_node=4)
    for at in range(1 - len(nodes), 0, 2):
        window = Window(START - 60, START + 86_400, queues[at // 2 % 5])
        scene.nodes[at] = replace(scene.nodes[at], reservations=(window,))
    for at in range(scene.sized(200)):
        gang = scene.arrive(scene.gang(1 + at % 4, "16", queues[at % 20]))
        scene.must_start += gang * (at < 5)
    scene.questions.append(gang[0])


def huge_declarations(scene: Scene) -> None:
    (queue,) = _leaves(scene, 1)
    scene.add_nodes(10)
    pods = [scene.gang(50_000, "1", queue, present=1)[0] for _ in range(scene.sized(100))]
    scene.questions += scene.arrive(pods)[:2]


def many_placeholders(scene: Scene) -> None:
    queues = _leaves(scene, 10)
    scene.add_nodes(10)
    scene.arrive([scene.gang(1000, "1", queues[at % 10], present=1)[0] for at in range(scene.sized(100))])


def slow_arrivals(scene: Scene) -> None:
    (queue,) = _leaves(scene, 1)
    _fill(scene, scene.add_nodes(scene.sized(200)), [queue], per_node=4)
    scene.arrive(scene.gang(scene.sized(2000), "1", queue), at_once=1)


def _preferring(scene: Scene, gang: bool) -> None:
    (queue,) = _leaves(scene, 1)
    number = scene.sized(5000, least=10)
    scene.add_nodes(number - number // 10)
    scene.add_nodes(number // 10, disk="ssd")
    term = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term}]}}
    pods = scene.gang(number, "8", queue, affinity=affinity)
    template = scene.template("8", queue, affinity=affinity)
    scene.must_start += (
        scene.arrive(pods, len(pods)) if gang else scene.arrive([scene.copy(template) for _ in pods])
    )


def preferring_gang(scene: Scene) -> None:
    _preferring(scene, gang=True)


def preferring_pods(scene: Scene) -> None:
    _preferring(scene, gang=False)


def user_limits(scene: Scene) -> None:
    """Each user runs all that the limit allows, and has 150 more pods waiting."""
    users, leaves = scene.sized(300), [QueueConfig(f"q{at}") for at in range(scene.sized(200))]
    queues = scene.add_queues(leaves, limits=(Limit(users=("*",), max={CPU: 96_000}),))
    nodes, template = scene.add_nodes(scene.sized(2000, least=7 * users)), scene.template("4", queues[0])

    def pod(at: int) -> Pod:
        user = at % users
        return scene.single(template, user=User(f"user{user}"), queue=queues[user % len(queues)])

    for at in range(24 * users):
        scene.run(pod(at), nodes[at // 4])
    scene.arrive([pod(at) for at in range(150 * users)])


def distinct_sizes(scene: Scene) -> None:
    queues = _leaves(scene, 10)
    _fill(scene, scene.add_nodes(scene.sized(2000)), queues, per_node=4)
    template, number = scene.template("1", queues[0]), scene.sized(6000)
    sizes = (1000 + at * 7919 % number * 6000 // number for at in range(number))
    scene.arrive([scene.single(template, size, queue=queues[at % 10]) for at, size in enumerate(sizes)])


def forged_admission(scene: Scene) -> None:
    """Bound pods that claim to be running gangs, admitted at the end of time."""
    (queue,) = _leaves(scene, 1)
    annotations = {"dibs/admitted-at": "9999-12-31T23:59:59-23:00"}
    for at, node in enumerate(scene.add_nodes(scene.sized(100, least=2))):
        members = 50_000 if at % 2 else 2
        scene.arrive(scene.gang(members, "8", queue, present=1, annotations=annotations, nodeName=node))


def _owned(scene: Scene, queue: str, source: Source) -> Pod:
    (pod,) = scene.gang(1, "1", queue)
    return replace(pod, gang=pod.gang and replace(pod.gang, source=source), group=None)


def _describe(scene: Scene, pod: Pod, **said: Any) -> None:
    scene.batches.append([WorkloadChanged(*pod.key, Workload("owner", **said))])


def scaling_owner(scene: Scene) -> None:
    """A running gang doubles and then shrinks in 20 steps. It doubles again, pod by pod, with no room."""
    (queue,) = _leaves(scene, 1)
    size = 16 * len(scene.add_nodes(scene.sized(125, least=2)))
    pod = _owned(scene, queue, Source.ALL)
    for count in (size // 2, size):
        _describe(scene, pod, roles=(Role("", count),))
        added = scene.arrive([scene.copy(pod) for _ in range(size // 2)])
        scene.batches.append([Started(added)])
    for count in range(size, size - 20, -1):
        _describe(scene, pod, roles=(Role("", count),))
    _describe(scene, pod, roles=(Role("", 2 * size),))
    scene.questions += scene.arrive([scene.copy(pod) for _ in range(size)], at_once=1)[:2]


def short_gangs(scene: Scene) -> None:
    """Each gang loses two of its four nodes, and half of them must go for the others."""
    timeout = {"dibs.gang.repair.timeout": "30s"}
    queues = scene.add_queues([QueueConfig(f"q{at}") for at in range(20)], properties=timeout)
    lost, replacements = list[Fact](), list[Pod]()
    for at in range(2 * scene.sized(200)):
        members, nodes = (
            scene.gang(6, "16", queues[at % 20], annotations={"dibs/min-member": "4"}),
            scene.add_nodes(4),
        )
        _describe(scene, members[0], lockstep=True, wanted=4)
        for member, node in zip(members, nodes, strict=False):
            scene.run(member, node)
        lost += [*map(NodeGone, nodes[:2]), *(PodGone(member.uid) for member in members[:2])]
        replacements += members[4:]
    scene.batches += [lost[first : first + 200] for first in range(0, len(lost), 200)]
    scene.questions += scene.arrive(replacements)[:2]


def min_resources(scene: Scene) -> None:
    """Each PodGroup's pod fits, and its total does not."""
    queues = _leaves(scene, 20)
    nodes = scene.add_nodes(scene.sized(2000, least=20))
    _fill(scene, nodes[1:], queues, per_node=4)
    total = Resources({CPU: 1600 * len(nodes)})
    for at in range(scene.sized(400)):
        pod = _owned(scene, queues[at % 20], Source.POD_GROUP)
        _describe(scene, pod, min_member=1, min_resources=total)
        scene.arrive([pod])
    scene.questions.append(pod)


def past_use(scene: Scene) -> None:
    """Every queue and every user of one `fair` leaf holds room and waits, and is ranked anew each minute."""
    crowd = QueueConfig("crowd", properties={"application.sort.policy": "fair"})
    leaves = [*(QueueConfig(f"q{at}") for at in range(scene.sized(1000))), crowd]
    *queues, shared = scene.add_queues(leaves, properties={"dibs.share": "history"})
    nodes, template = scene.add_nodes(2 * len(queues)), scene.template("4", shared)

    def pod(at: int) -> Pod:
        queue = queues[at // 2 % len(queues)] if at % 2 else shared
        return scene.single(template, queue=queue, user=User(f"user{at % 4000}"))

    for at in range(4 * len(nodes)):
        scene.run(pod(at), nodes[at // 4])
    scene.questions += scene.arrive([pod(at) for at in range(4 * len(nodes))])[-2:]


def shortest_first(scene: Scene) -> None:
    """Thousands of series wait in one leaf, and all run out of patience."""
    properties = {"dibs.order": "shortest", "dibs.order.patience": "30s", "dibs.runtime.max": "1h"}
    (queue,) = scene.add_queues([QueueConfig("q", properties=properties)])
    _fill(scene, scene.add_nodes(scene.sized(2000)), [queue], per_node=4)
    template = scene.template("4", queue)
    pods = [scene.single(template, 4000 - at % 50, series=f"job/{at}") for at in range(scene.sized(6000))]
    scene.questions += scene.arrive(pods)[-2:]


def budgets(scene: Scene) -> None:
    """A thousand busy queues spend their budgets within a minute, and then their parent does."""
    number = scene.sized(1000)
    kinds = list(Exhausted)
    leaves = [
        QueueConfig(f"q{at}", budget=Budget(Period.MONTH, {CPU: 32_000 * (20 + at % 50)}, kinds[at % 2]))
        for at in range(number)
    ]
    queues = scene.add_queues(leaves, budget=Budget(Period.MONTH, {CPU: 32_000 * 80 * number}))
    _fill(scene, scene.add_nodes(2 * number), queues, per_node=4)
    template = scene.template("4", queues[0])
    pods = [scene.single(template, queue=queues[at % number]) for at in range(8 * number)]
    scene.questions += scene.arrive(pods)[-2:]


PARTS: dict[str, Callable[[Scene], None]] = {
    part.__name__.replace("_", "-"): part
    for part in (
        anti_affinity,
        questions,
        many_victims,
        preempting_gang,
        gathering_gang,
        outranked,
        priorities,
        fair_shares,
        pools,
        maintenance,
        reservations,
        huge_declarations,
        many_placeholders,
        slow_arrivals,
        preferring_gang,
        preferring_pods,
        packed_gpus,
        sliced_gang,
        pinned_pods,
        user_limits,
        distinct_sizes,
        forged_admission,
        scaling_owner,
        short_gangs,
        min_resources,
        devices,
        device_alternatives,
        device_search,
        device_shares,
        past_use,
        shortest_first,
        budgets,
    )
}


def scene_of(names: list[str], scale: float) -> Scene:
    scene = Scene(scale)
    for scene.part in names:
        PARTS[scene.part](scene)
    return scene
