"""What a watch makes of objects that do not fit their model."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from dibs_shim.api import nesting
from dibs_shim.api.client import Reply
from dibs_shim.api.watch import Watch
from dibs_shim.objects.models.base import Misfit
from dibs_shim.objects.models.devices import SliceObject
from dibs_shim.objects.models.pods import PodObject

DEEP = "[" * 5000 + "]" * 5000


def pod(name, spec="{}"):
    return f'{{"metadata": {{"uid": "{name}", "name": "{name}", "resourceVersion": "1"}}, "spec": {spec}}}'


def seen_by_a_watch(listed, added):
    """For each pod its node, or why it is unreadable."""
    seen, done = {}, asyncio.Event()

    async def lines():
        for text in added:
            yield f'{{"type": "ADDED", "object": {text}}}\n'.encode()
        done.set()
        await asyncio.Future()

    @asynccontextmanager
    async def stream(*_):
        yield SimpleNamespace(status=200, content=SimpleNamespace(iter_any=lines))

    async def note(*_):
        return Reply(
            200, f'{{"metadata": {{"resourceVersion": "1"}}, "items": [{",".join(listed)}]}}'.encode()
        )

    reader = SimpleNamespace(
        model=PodObject,
        changed=lambda item: seen.update({item.metadata.name: item.spec.node_name}),
        unreadable=lambda item: seen.update({item.metadata.name: item.cause}),
    )

    async def follow():
        watch = Watch(SimpleNamespace(stream=stream, note=note), "/api/v1/pods", reader, lambda: None)
        tasks = [asyncio.create_task(watch.run()), asyncio.create_task(done.wait())]
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finished.pop().result()

    asyncio.run(follow())
    return seen


@pytest.mark.parametrize("in_a_list", [True, False])
@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        ('{"containers": [{"name": 7}]}', "spec.containers[0].name: Expected `str`, got `int`"),
        (f'{{"unread": {DEEP}, "nodeName": "[n\\"]"}}', '[n"]'),
        (f'{{"tolerations": {DEEP}, "nodeName": "n"}}', "n"),
        ('{"tolerations": [1e999, "\\ud800"], "nodeName": "n"}', "n"),
    ],
    ids=["a wrong type", "deep where nothing is read", "deep where anything is read", "odd JSON"],
)
def test_one_odd_object_hides_no_other(spec, outcome, in_a_list):
    pods = [pod("before"), pod("odd", spec), pod("after")]
    seen = seen_by_a_watch(pods, []) if in_a_list else seen_by_a_watch([], pods)
    assert seen == {"before": "", "odd": outcome, "after": ""}


def test_text_that_is_cut_off_deep_inside_is_no_json():
    with pytest.raises(ValueError, match="Expecting"):
        nesting.load(b"[" * 5000)


def test_a_selector_inside_an_object_is_checked_and_can_be_written_again():
    terms = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In"}]}]}
    read = SliceObject.from_json(json.dumps({"spec": {"nodeSelector": terms}}))
    assert SliceObject.from_data(read.as_data()) == read
    with pytest.raises(Misfit, match=r"^spec\.nodeSelector: "):
        SliceObject.from_data({"spec": {"nodeSelector": {"nodeSelectorTerms": 1}}})
