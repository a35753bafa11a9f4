"""What dibs believes is in use, as its metrics show it."""

from collections import defaultdict


def books(dibs):
    """The amounts charged to each queue, by path, and to all nodes together, under `nodes`. Without zeros."""
    samples = dibs.metrics()
    # A renamed metric must not pass for empty books.
    assert any(sample.name == "dibs_nodes_allocated" for sample in samples)
    charged = defaultdict(dict)
    for sample in samples:
        if sample.name in ("dibs_queue_used", "dibs_nodes_allocated") and sample.value:
            charged[sample.labels.get("queue", "nodes")][sample.labels["resource"]] = sample.value
    return dict(charged)


def wait_for_empty_books(cluster, dibs):
    cluster.wait_placeholders(0)
    cluster.wait_for(lambda: books(dibs) == {} and dibs.metric("dibs_queue_pending") == 0)
