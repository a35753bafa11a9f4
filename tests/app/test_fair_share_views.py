"""Fair shares in the routes, in `dibs queues` and on a queue's page."""

import pytest
from pydantic import TypeAdapter

from dibs.observe.tables import queue_table
from dibs.web.pace import Pace
from dibs.web.views.records import QueueView
from tests.app.test_views import look
from tests.core.cluster import Cluster
from tests.core.test_fair_shares import GPU, share, submit, team


@pytest.mark.parametrize(("weight", "shares"), [(3, [{}, {GPU: 48}, {GPU: 16}]), (None, [{}, {}, {}])])
def test_shares_show_where_siblings_have_them(monkeypatch, weight, shares):
    cluster = Cluster()
    share(cluster, team("a", weight=weight), team("b"), properties={})
    for leaf in "ab":
        submit(cluster, leaf, 8, gpus=8)
    paths = "/ws/v1/dibs/queues", "/?queue=root.b"
    listed, page = (text for _, _, text in look(monkeypatch, cluster, paths, Pace()))
    views = TypeAdapter(list[QueueView]).validate_json(listed)
    assert [view.fair_share for view in views] == shares
    assert ("fair share 16" in "\n".join(queue_table(views))) is bool(weight)
    assert ("Fair share</dt><dd>16" in page or f"Fair share</dt><dd>{GPU} 16" in page) is bool(weight)
