import asyncio

import pytest

from dibs_shim.api.call_limits import CallLimits


def calls(namespace, name="a"):
    pods = f"/api/v1/namespaces/{namespace}/pods"
    return {
        "create": ("POST", pods),
        "bind": ("POST", f"{pods}/{name}/binding"),
        "evict": ("POST", f"{pods}/{name}/eviction"),
        "delete": ("DELETE", f"{pods}/{name}"),
        "get": ("GET", f"{pods}/{name}"),
        "status": ("PATCH", f"{pods}/{name}/status"),
        "claim": ("PATCH", f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"),
        "event": ("POST", f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"),
    }


def started(wanted, ending=0):
    """Which of these calls get a turn, if only the first `ending` ever end."""
    limits, running = CallLimits(per_namespace=2), []

    async def call(method, path):
        async with limits.turn(method, path):
            running.append((method, path))
            await asyncio.Event().wait()

    async def run():
        tasks = [asyncio.create_task(call(*one)) for one in wanted]
        await asyncio.sleep(0)
        for task in tasks[:ending]:
            task.cancel()
        for _ in wanted:
            await asyncio.sleep(0)
        return list(running)

    return asyncio.run(run())


@pytest.mark.parametrize("kind", calls("any"))
def test_slow_calls_hold_up_no_other_kind_and_no_other_namespace(kind):
    slow = [calls("slow", f"pod-{n}")[kind] for n in range(10)]
    others = [*(call for name, call in calls("slow").items() if name != kind), *calls("other").values()]
    assert started(slow + others) == slow[:2] + others


def test_a_kind_is_limited_over_all_namespaces():
    creates = [calls(f"slow-{n}")["create"] for n in range(10)]
    assert started([*creates, calls("other")["bind"]]) == [*creates[:4], calls("other")["bind"]]


def test_a_newcomer_gets_the_next_turn_before_the_backlogs_of_others():
    backlogs = [calls(namespace)["create"] for namespace in ("one", "two") for _ in range(10)]
    assert started([*backlogs, calls("new")["create"]], ending=1)[4:] == [calls("new")["create"]]
