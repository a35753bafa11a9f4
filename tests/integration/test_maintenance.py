"""Maintenance windows on nodes."""

import time

from dibs_shim.api.times import timestamp
from tests.integration.manifests import pod


def annotate(cluster, node, text):
    cluster.patch("Node", node, {"metadata": {"annotations": {"dibs/maintenance": text}}})


def test_only_short_work_starts_before_a_window_and_a_mistake_gets_an_event(cluster):
    cluster.add_node("old")
    annotate(cluster, "old", f"{timestamp(time.time() + 3600)}/{timestamp(time.time() + 7200)}")
    cluster.start_dibs()
    cluster.create(pod("long", activeDeadlineSeconds=4000), pod("short", activeDeadlineSeconds=600))
    cluster.wait_running("short")
    cluster.wait_reason("long", "Unschedulable", "when the maintenance of old ends")

    annotate(cluster, "old", "tonight")
    cluster.wait_running("long")
    cluster.wait_for(lambda: "InvalidMaintenance" in cluster.kubectl("describe", "node", "old"))
