"""What a pod's containers would do if they ran, and the status that reports it."""

import math
import re
from datetime import UTC, datetime
from pathlib import PurePosixPath

from dibs.sandbox.api import Object
from dibs_core.durations import parse_duration

_SLEEP = re.compile(r"(?:exec +)?(?:/\S*/)?sleep +(\S+)")
_INTERVAL = re.compile(r"([0-9.]+)([smhd]?)")


def run_time(spec: Object) -> float:
    """Seconds until the pod succeeds; infinite unless every container is a `sleep`."""
    if spec.get("restartPolicy", "Always") == "Always":
        return math.inf
    inits = [_sleep(c) or 0 for c in spec.get("initContainers", []) if c.get("restartPolicy") != "Always"]
    return sum(inits) + max(math.inf if s is None else s for s in map(_sleep, spec["containers"]))


def stop_time(spec: Object, grace: float) -> float:
    """Seconds from the order to stop until the containers are gone: only a `preStop` sleep delays that."""
    hooks = [container.get("lifecycle", {}).get("preStop", {}) for container in spec["containers"]]
    return float(min(grace, max(hook.get("sleep", {}).get("seconds", 0) for hook in hooks)))


def _sleep(container: Object) -> float | None:
    match container.get("command", []) + container.get("args", []):
        case [shell, flags, script, *_] if PurePosixPath(shell).name.endswith("sh") and flags.endswith("c"):
            steps = [step.strip() for step in re.split(r"&&|[;\n]", script)]
        case words:
            steps = [" ".join(words)]
    if any(step.startswith(("while ", "until ", "for ")) for step in steps):
        return None
    intervals = [_interval(found[1]) for found in map(_SLEEP.fullmatch, steps) if found]
    return sum(intervals) if intervals else None


def _interval(argument: str) -> float:
    """`sleep` takes one number, with a unit or without. Anything else, such as `infinity`, never ends."""
    found = _INTERVAL.fullmatch(argument)
    seconds = parse_duration(found[1] + (found[2] or "s")) if found else None
    return math.inf if seconds is None else seconds


def running(pod: Object, started: float) -> Object:
    return _status(pod, "Running", started, started, {"running": {"startedAt": timestamp(started)}})


def ended(pod: Object, started: float, finished: float, exit_code: int) -> Object:
    terminated = {
        "exitCode": exit_code,
        "reason": "Error" if exit_code else "Completed",
        "startedAt": timestamp(started),
        "finishedAt": timestamp(finished),
    }
    return _status(pod, "Failed" if exit_code else "Succeeded", started, finished, {"terminated": terminated})


def _status(pod: Object, phase: str, started: float, changed: float, state: Object) -> Object:
    ready = phase == "Running"
    conditions = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
    return {
        "phase": phase,
        "startTime": timestamp(started),
        "conditions": [
            {"type": name, "status": str(holds), "lastTransitionTime": timestamp(changed)}
            for name, holds in conditions.items()
        ],
        "containerStatuses": [
            {"name": c["name"], "image": c["image"], "ready": ready, "started": ready, "state": state}
            for c in pod["spec"]["containers"]
        ],
    }


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
