"""A live copy of all objects of one kind, kept by a thread that lists and watches."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import urllib3

from dibs.sandbox import SandboxError
from dibs.sandbox.api import Api, ApiError, Object

OnChanges = Callable[[list[Object], list[Object]], None]
"""Is given the objects that changed and those that went: one for a watch event, any number for a list."""


class Mirror:
    def __init__(self, api: Api, kind: str, on_changes: OnChanges = lambda changed, gone: None) -> None:
        self.objects: dict[str, Object] = {}
        """By uid."""
        self._api = api
        self._path = api.path(kind)
        self._on_changes = on_changes
        self._version = 0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._response: urllib3.BaseHTTPResponse | None = None

    def start(self) -> None:
        self._list()
        threading.Thread(target=self._follow, name=f"watch {self._path}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if response := self._response:
            with suppress(OSError, ValueError, RuntimeError):
                response.shutdown()

    def snapshot(self) -> list[Object]:
        with self._lock:
            return list(self.objects.values())

    def catch_up(self, timeout: float = 30) -> None:
        """Returns once the copy is no older than this call."""
        listed = self._api.call("GET", self._path)
        version, wanted = _version(listed), {_version(item) for item in listed["items"]}
        deadline = time.monotonic() + timeout
        while self._version < version and {_version(item) for item in self.snapshot()} != wanted:
            if time.monotonic() > deadline:
                raise SandboxError(f"The watch of {self._path} is still behind after {timeout:g} s")
            time.sleep(0.01)

    def _follow(self) -> None:
        expired = False
        while not self._stopped.is_set():
            try:
                if expired:
                    self._list()
                expired = self._watch()
            except (ApiError, urllib3.exceptions.HTTPError) as error:
                expired = expired or (isinstance(error, ApiError) and error.status in (410, 504))
                self._stopped.wait(0.2)

    def _list(self) -> None:
        listed = self._api.call("GET", self._path)
        present = {item["metadata"]["uid"]: item for item in listed["items"]}
        changed = [item for uid, item in present.items() if self.objects.get(uid) != item]
        gone = [item for uid, item in self.objects.items() if uid not in present]
        self._apply(sorted(changed, key=_version), gone, _version(listed))

    def _watch(self) -> bool:
        """Follows one watch to its end. True if the server cannot resume it."""
        query = f"watch=1&allowWatchBookmarks=1&timeoutSeconds=100&resourceVersion={self._version}"
        self._response = response = self._api.open("GET", f"{self._path}?{query}")
        with response:
            pending = b""
            for chunk in response.stream():
                if self._stopped.is_set():
                    # Once its socket is shut down, the stream is no longer decrypted.
                    return True
                *lines, pending = (pending + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        return True
                    item = event["object"]
                    changed = [item] if event["type"] in ("ADDED", "MODIFIED") else []
                    self._apply(changed, [item] if event["type"] == "DELETED" else [], _version(item))
        return False

    def _apply(self, changed: list[Object], gone: list[Object], version: int) -> None:
        with self._lock:
            for item in gone:
                self.objects.pop(item["metadata"]["uid"], None)
            self.objects.update((item["metadata"]["uid"], item) for item in changed)
            self._on_changes(changed, gone)
            self._version = version


def _version(item: Object) -> int:
    return int(item["metadata"]["resourceVersion"])
