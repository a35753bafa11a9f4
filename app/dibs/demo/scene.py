"""What the demo's cluster looks like at one moment, from the pods that the API server shows."""

from collections.abc import Iterable
from dataclasses import dataclass

from dibs.sandbox.api import Object

NODES = 4
MEMBERS = 3
JOBS = ("first", "second")


@dataclass(frozen=True)
class Pod:
    name: str
    job: str
    placeholder: bool = False
    node: str | None = None
    phase: str = "Pending"
    why: str = ""
    """What dibs says about a pod that waits."""

    @property
    def holds_room(self) -> bool:
        return self.node is not None and self.phase in ("Pending", "Running")

    @staticmethod
    def of(pod: Object) -> "Pod":
        metadata, status = pod["metadata"], pod["status"]
        # A member is owned by its Job, and a placeholder by a member, whose name starts with the Job's.
        job = metadata["ownerReferences"][0]["name"].partition("-")[0]
        messages = [c.get("message", "") for c in status.get("conditions", []) if c["type"] == "PodScheduled"]
        placeholder = "dibs/placeholder" in metadata.get("labels", {})
        node = pod["spec"].get("nodeName")
        return Pod(metadata["name"], job, placeholder, node, status["phase"], "".join(messages))


class Scene:
    def __init__(self, pods: Iterable[Pod]) -> None:
        self.pods = tuple(pods)

    def members(self, job: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.job == job and not pod.placeholder]

    def placeholders(self, job: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.job == job and pod.placeholder and pod.holds_room]

    def held(self, job: str) -> int:
        return sum(pod.holds_room for pod in self.pods if pod.job == job)

    def count(self, job: str, phase: str) -> int:
        return sum(pod.phase == phase for pod in self.members(job))

    def why(self, job: str) -> str:
        return next((pod.why for pod in self.members(job) if pod.why), "")
