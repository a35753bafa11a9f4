"""Clocks that differ, or are set. The API server's is told by the proxy, and that of dibs is patched."""

import sys
import time
from datetime import datetime
from email.utils import formatdate

import pytest
from aiohttp import web

from tests.integration.chart import NAMESPACE
from tests.integration.manifests import pod

FOLLOWED = "clock differs from that of dibs, and is followed"


def with_clock_off_by(seconds):
    patch = f"import time; real = time.time; time.time = lambda: real() + {seconds}"
    return sys.executable, "-c", f"{patch}; import runpy; runpy.run_module('dibs', run_name='__main__')"


def stored_until(cluster):
    stored = cluster.get("ConfigMap", "dibs-usage", NAMESPACE)
    return datetime.fromisoformat(stored["data"]["through"]).timestamp() if stored else 0


def seconds_billed(dibs):
    return dibs.metric("dibs_usage_hours_total", resource="cpu") * 3600


@pytest.mark.parametrize("skew", [-7200, 7200])
def test_successor_with_another_clock_schedules_and_bills_by_the_servers(cluster, start, skew):
    began = time.time()
    cluster.add_nodes(1, cpu="2")
    first = start()
    cluster.create(pod("old", cpu="1"))
    cluster.wait_running("old")
    cluster.wait_for(lambda: stored_until(cluster))
    first.stop()

    second = start(program=with_clock_off_by(skew), env={"NOT_FORKED": "1"})
    cluster.create(pod("new", cpu="1"))
    cluster.wait_running("new")
    cluster.wait_for(lambda: seconds_billed(second))
    admitted = datetime.fromisoformat(cluster.pod("new")["metadata"]["annotations"]["dibs/admitted-at"])
    assert began - 1 < admitted.timestamp() < time.time() + 1
    assert seconds_billed(second) < 2 * (time.time() - began)
    assert FOLLOWED in second.log
    assert "usage is not being stored" not in second.log


def test_jump_of_the_servers_clock_bills_nothing_and_neither_does_the_way_back(cluster, start, proxy):
    began = time.time()
    cluster.add_nodes(1, cpu="2")
    dibs = start()
    cluster.create(pod("old", cpu="1"))
    cluster.wait_running("old")

    async def ahead(request, fault):
        return web.Response(headers={"Date": formatdate(time.time() + 7200, usegmt=True)})

    jump = proxy._add("^GET /version", ahead)
    cluster.wait_for(lambda: stored_until(cluster) > began + 7000)
    assert seconds_billed(dibs) < time.time() - began + 1

    jump.lift()
    cluster.wait_for(lambda: stored_until(cluster) < began + 7000)
    cluster.create(pod("new", cpu="1"))
    cluster.wait_running("new")
    billed = seconds_billed(dibs)
    cluster.wait_for(lambda: seconds_billed(dibs) > billed)
    assert billed < 2 * (time.time() - began)
    assert dibs.log.count(FOLLOWED) == 2
