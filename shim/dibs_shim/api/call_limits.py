"""Limits on calls in flight, kept apart so that slow calls hold up only their like.

What makes a call slow is mostly an admission webhook, which covers some kinds of call in some namespaces.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

_RESOURCE = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/[^/]+)?(.*)")


class CallLimits:
    """A kind of call is a method on a resource or subresource. One namespace gets half of a kind's limit."""

    def __init__(self, per_namespace: int) -> None:
        self._per_namespace = per_namespace
        self._limits: WeakValueDictionary[tuple[str, ...], asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, method: str, path: str) -> AsyncIterator[None]:
        found = _RESOURCE.match(path)
        namespace, resource, subresource = found.groups("") if found else ("", path, "")
        kind = (method, resource, subresource)
        # In this order, a namespace's backlog waits by itself, and a newcomer does not queue behind it.
        async with self._limit((*kind, namespace), 1), self._limit(kind, 2):
            yield

    def _limit(self, key: tuple[str, ...], shares: int) -> asyncio.Semaphore:
        return self._limits.get(key) or self._limits.setdefault(
            key, asyncio.Semaphore(shares * self._per_namespace)
        )
