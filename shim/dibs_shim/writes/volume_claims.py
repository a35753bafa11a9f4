"""Gets a placed pod its volumes: asks for each, then waits until the watch shows them all bound."""

import asyncio

from dibs_core.records import Pod
from dibs_shim.api.client import MERGE_PATCH, Client, Reply
from dibs_shim.objects import names
from dibs_shim.rules.traits import traits_of
from dibs_shim.rules.volumes import Step, Volumes

TIME_LIMIT = 600


async def prepare_claims(
    api: Client, volumes: Volumes, pod: Pod, node: str, time_limit: float = TIME_LIMIT
) -> str | None:
    """None once the pod can be bound to the node, else why not. Safe to cancel: no write needs undoing."""
    traits = traits_of(pod.traits)
    if not traits.claims:
        return None
    changed = asyncio.Event()
    requests = _Requests(api)
    steps: list[Step] | str = []
    try:
        with volumes.watching(traits, changed.set):
            async with asyncio.timeout(time_limit):
                while steps := volumes.steps(traits, node):
                    if isinstance(steps, str):
                        return steps
                    changed.clear()
                    for step in steps:
                        if failure := await requests.advance(step):
                            return failure
                    await changed.wait()
    except TimeoutError:
        late = ", ".join(step.claim.name for step in steps if isinstance(step, Step))
        return f"No volume came for claim {late} on node {node} within {time_limit:g} s."
    return None


class _Requests:
    """The writes of one wait. Each is made on condition of the version that the watch has shown."""

    def __init__(self, api: Client) -> None:
        self._api = api
        self._tried: dict[str, str] = {}
        """By path, the version last written over. Until the watch shows another there is nothing to do."""
        self._landed: set[str] = set()

    async def advance(self, step: Step) -> str | None:
        claim, volume = step.claim, step.volume
        namespace = claim.key.partition("/")[0]
        if volume:
            path, version = f"/api/v1/persistentvolumes/{volume.name}", volume.version
        else:
            path, version = (
                f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim.name}",
                claim.version,
            )
        if step.asked:
            self._landed.add(path)
            return None
        if self._tried.get(path) == version:
            return None
        if path in self._landed:
            who = f"Volume {volume.name} was taken back from" if volume else "The provisioner gave up on"
            return f"{who} claim {claim.name} on node {step.node}."

        self._tried[path] = version
        reply = await self._write(path, version, namespace, step)
        if reply.ok:
            self._landed.add(path)
        elif reply.status != 409:
            return f"The server refused to bind claim {claim.name}: {reply.message}"
        return None

    async def _write(self, path: str, version: str, namespace: str, step: Step) -> Reply:
        annotations = {names.BOUND_BY_CONTROLLER: "yes"} if step.volume else {names.SELECTED_NODE: step.node}
        patch: dict[str, object] = {"metadata": {"resourceVersion": version, "annotations": annotations}}
        if step.volume:
            reference = {"namespace": namespace, "name": step.claim.name, "uid": step.claim.uid}
            patch["spec"] = {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **reference}}
        return await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH)
