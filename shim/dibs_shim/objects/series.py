"""What a pod's workload shares with earlier runs of the same work, whose run times say most about its own."""

import re
from collections.abc import Mapping
from functools import lru_cache

from dibs_shim.objects.models.base import Owner

_JOBSET, _JOBSET_ROLE = "jobset.sigs.k8s.io/jobset-name", "jobset.sigs.k8s.io/replicatedjob-name"
_SPARK = "sparkoperator.k8s.io/app-name"
_ARGO_STEP = "workflows.argoproj.io/node-name"
_CRON_JOB = re.compile(r"(.+)-[0-9]{8,}")
# The five letters are those from which the API server completes a generateName.
_SERIAL = re.compile(r"(-[0-9]+|-[bcdfghjklmnpqrstvwxz24-9]{5})+$")
_LOOP_ITEM = re.compile(r"\(.*", re.DOTALL)


def series(controller: Owner | None, labels: Mapping[str, str], annotations: Mapping[str, str]) -> str:
    """As in `cronjob/nightly`, or `job/train` for the Jobs train-7 and train-x7k2p."""
    if name := labels.get(_SPARK):
        return _series("SparkApplication", name, "")
    if name := labels.get(_JOBSET):
        return _series("JobSet", name, labels.get(_JOBSET_ROLE, ""))
    if controller is None:
        return ""
    step = annotations.get(_ARGO_STEP, "").removeprefix(controller.name)[:100]
    return _series(controller.kind[:63], controller.name[:253], step and _LOOP_ITEM.sub("", step))


@lru_cache(maxsize=4096)
def _series(kind: str, name: str, part: str) -> str:
    if kind == "Job" and (scheduled := _CRON_JOB.fullmatch(name)):
        return f"cronjob/{scheduled[1]}"
    return f"{kind.lower()}/{_SERIAL.sub('', name)}/{part}".rstrip("/")
