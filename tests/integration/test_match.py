"""A member must request its group's minResource; `dibs.gang.mismatch` says what happens otherwise."""

import pytest

from tests.integration.books import books, wait_for_empty_books
from tests.integration.manifests import container, group, pod, queue, queue_file

MI = 2**20


def start_gang(cluster, setting, node_memory="2Gi"):
    """A driver that takes no memory, and placeholders for two workers of 512Mi."""
    cluster.add_node(memory=node_memory)
    dibs = cluster.start_dibs(queues=queue_file(queue("default"), properties={"dibs.gang.mismatch": setting}))
    cluster.create(
        pod(
            "driver",
            app="a",
            group="driver",
            groups=[group("driver", 1), group("workers", 2, memory="512Mi")],
        )
    )
    cluster.wait_running("driver")
    cluster.wait_placeholders(2)
    return dibs


def charged(dibs):
    """Mebibytes in the books of the queue and of the nodes."""
    amounts = books(dibs)
    return [amounts.get(holder, {}).get("memory", 0) / MI for holder in ("root.default", "nodes")]


def wait_charged(cluster, dibs, mebibytes):
    """A placeholder's room is freed when dibs sees it gone, which may be after the test does."""
    cluster.wait_for(lambda: charged(dibs) == [mebibytes, mebibytes])


def test_sizes_are_compared_by_value(cluster):
    cluster.add_node(memory="2Gi")
    cluster.start_dibs()
    groups = [group("workers", 2, cpu="0.5", memory="1024Mi")]
    cluster.create(pod("a", cpu="500m", memory="1Gi", app="x", group="workers", groups=groups))
    cluster.wait_placeholders(1)
    cluster.create(pod("b", cpu="5e-1", memory="1073741824", app="x", group="workers"))
    cluster.wait_running("a", "b")
    assert cluster.placeholders() == cluster.events(reason="PlaceholderMismatch") == []


@pytest.mark.parametrize("setting", ["reject", "adjust", "release"])
def test_each_setting_with_a_smaller_and_a_larger_pod(cluster, setting):
    dibs = start_gang(cluster, setting)
    in_books, placeholders = 1024, 2
    for name, size in (("smaller", 256), ("larger", 768)):
        cluster.create(pod(name, memory=f"{size}Mi", app="a", group="workers"))
        if setting == "reject":
            cluster.wait_reason(name, "PlaceholderMismatch")
        else:
            cluster.wait_running(name)
            in_books, placeholders = in_books - 512 + size, placeholders - 1
        cluster.wait_placeholders(placeholders)
        wait_charged(cluster, dibs, in_books)

        event = cluster.wait_event(name, "PlaceholderMismatch")
        for words in (f"{size}Mi", "512Mi", f'{{"memory": "{size}Mi"}}', "dibs.gang.mismatch"):
            assert words in event["message"]

    assert len(cluster.history.binds()) == (1 if setting == "reject" else 3)
    cluster.delete("Pod", "smaller", "larger", "driver")
    wait_for_empty_books(cluster, dibs)


@pytest.mark.parametrize(("setting", "kept", "after"), [("adjust", 1024, 1536), ("release", 512, 1280)])
def test_a_larger_pod_with_no_room_keeps_its_slot_only_under_adjust(cluster, setting, kept, after):
    dibs = start_gang(cluster, setting, node_memory="1Gi")
    cluster.create(pod("larger", memory="768Mi", app="a", group="workers"))
    cluster.wait_reason("larger", "Unschedulable")
    wait_charged(cluster, dibs, kept)

    roomy = cluster.add_node(memory="1Gi")
    assert cluster.wait_bound("larger") == roomy
    cluster.wait_placeholders(1)
    wait_charged(cluster, dibs, after)
    cluster.delete("Pod", "larger", "driver")
    wait_for_empty_books(cluster, dibs)


def test_an_init_container_is_charged_in_queue_node_and_match(cluster):
    cluster.add_nodes(2, memory="1Gi")
    dibs = cluster.start_dibs(queues=queue_file(queue("default"), queue("tight", max={"memory": "512Mi"})))
    heavy = {"memory": "256Mi", "initContainers": [container("init", memory="1Gi")]}
    cluster.create(
        pod("over-quota", queue="root.tight", **heavy),
        pod("understated", group="w", groups=[group("w", 2, memory="256Mi")], **heavy),
        pod("matching", group="w", groups=[group("w", 1, memory="1Gi")], **heavy),
        pod("plain", **heavy),
    )
    cluster.wait_running("matching", "plain")
    assert "1Gi" in cluster.wait_reason("over-quota", "QuotaExceeded")
    assert "1Gi" in cluster.wait_reason("understated", "PlaceholderMismatch")
    assert cluster.history.placeholders() == []

    cluster.create(pod("beside", memory="256Mi"))
    cluster.wait_reason("beside", "Unschedulable")
    assert charged(dibs) == [2048, 2048]
