"""The labels by which frameworks mark the pod that the rest of an application works for."""

from collections.abc import Mapping

_LABELS = (
    ("spark-role", "driver"),
    ("ray.io/node-type", "head"),
    ("component", "jobmanager"),
    ("dask.org/component", "scheduler"),
)


def is_driver(labels: Mapping[str, str]) -> bool:
    return not labels.items().isdisjoint(_LABELS)
