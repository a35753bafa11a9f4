"""Maintenance windows on the pages, in the routes and in `dibs nodes`."""

import json

import pytest
from pydantic import TypeAdapter

from dibs.observe.tables import node_table
from dibs.web.pace import Pace
from dibs.web.views.records import NodeView
from dibs_core.records import Window
from tests.app.test_views import P, look
from tests.core.builders import pods
from tests.core.cluster import Cluster

HOUR = 3600


@pytest.mark.parametrize(
    ("later", "state", "label", "overruns"),
    [
        (0, "Ready", "14:46 to 16:47 UTC", 2),
        (HOUR, "Maintenance", "until 16:47 UTC", 2),
        (3 * HOUR, "Ready", "", 0),
    ],
)
def test_window_shows_until_it_is_over_with_the_work_that_overruns(
    monkeypatch, later, state, label, overruns
):
    cluster = Cluster()
    (node,) = cluster.add_nodes(1, cpu=3)
    for kind in ({"runs_at_most": 60}, {"runs_at_most": 2 * HOUR}, {"finite": False}):
        cluster.submit(pods(cpu=1).having(**kind))
    cluster.change_node(node, window=Window(cluster.now + HOUR, cluster.now + 3 * HOUR))
    cluster.change_node(cluster.add_nodes(2, cpu=1)[0], mistake="<b>tonight</b>")
    cluster.advance(later)

    paths = "/ws/v1/dibs/nodes", f"{P}/node/{node}", "/?view=nodes&windows=1", f"/?node={node}"
    own, yunikorn, tiles, page = (text for _, _, text in look(monkeypatch, cluster, paths, Pace()))
    views = TypeAdapter(list[NodeView]).validate_json(own)
    table = "\n".join(node_table(views))
    assert views[0].states == [state]
    assert json.loads(yunikorn)["schedulable"] is (state == "Ready")
    assert tiles.count('<a class="tile') == 1 + bool(label)
    assert "&lt;b&gt;tonight" in tiles and f"{views[1].name}: <b>tonight</b>" in table
    if label:
        assert [work.bounded for work in views[0].maintenance.overruns] == [False, True]
        assert label in tiles and f"{overruns} overruns" in tiles
        for text in (page, table):
            assert label in text and "no known end" in text and "by 15:47 UTC" in text
    else:
        assert views[0].maintenance is None and "maintenance" not in (page + table).lower()


@pytest.mark.parametrize("queue", ["", "root.ml"])
@pytest.mark.parametrize("deadline", [None, 120])
def test_only_deadlines_give_an_all_clear(monkeypatch, queue, deadline):
    cluster = Cluster()
    (node,) = cluster.add_nodes(1, cpu=1)
    earlier = cluster.submit(pods(cpu=1))
    cluster.advance(60)
    cluster.finish(earlier)
    cluster.submit(pods(cpu=1).having(runs_at_most=deadline))
    window = Window(cluster.now + 300, cluster.now + HOUR, queue)
    cluster.change_node(node, **({"reservations": (window,)} if queue else {"window": window}))

    own, page = (
        text for _, _, text in look(monkeypatch, cluster, ["/ws/v1/dibs/nodes", f"/?node={node}"], Pace())
    )
    (view,) = TypeAdapter(list[NodeView]).validate_json(own)
    shown, guessed = view.reservations[0] if queue else view.maintenance, deadline is None
    assert (shown.overruns, len(shown.may_overrun), view.free_at_bounded) == ([], guessed, not guessed)
    assert ("only a guess" in page, "has a deadline before then" in page) == (guessed, not (guessed or queue))
    assert ("0-1" in "\n".join(node_table([view]))) is guessed
