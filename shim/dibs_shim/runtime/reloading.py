"""The queue file in force, kept in step with the file on disk."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog

from dibs_core.facts import ConfigReplaced
from dibs_shim.metrics import Metrics
from dibs_shim.queuefile import DEFAULT, Loaded, QueueFileError, parse
from dibs_shim.queuefile.document import read_bytes

log = structlog.get_logger()

_POLL_SECONDS = 0.4


class QueueFile:
    def __init__(self, path: Path | None, trust_user_annotation: bool) -> None:
        """Raises QueueFileError."""
        self.path = path
        self.error: str | None = None
        """Why the file on disk is not the one in force."""
        self._trusting = trust_user_annotation
        self._content: bytes | str = b""
        self.loaded: Loaded = DEFAULT
        if path:
            self._content = read_bytes(path)
            self.loaded = parse(self._content, str(path))

    @property
    def warnings(self) -> list[str]:
        """About the file in force."""
        loaded = self.loaded
        return list(map(str, (*loaded.warnings, *(() if self._trusting else loaded.people_warnings))))

    def log_warnings(self) -> None:
        for warning in self.warnings:
            log.warning("queue file", warning=warning)

    async def follow(self, metrics: Metrics, tell: Callable[[ConfigReplaced], None]) -> None:
        """Reads by path and compares content, since a mounted ConfigMap changes by a swap of symlinks."""
        before = self._content
        while self.path:
            await asyncio.sleep(_POLL_SECONDS)
            content = await asyncio.to_thread(_read, self.path)
            # Two equal readings, so as not to catch an editor in the middle of its write.
            if content == before and content != self._content:
                self._content = content
                self.error = content if isinstance(content, str) else await self._reload(content, tell)
                metrics.reloads.labels("refused" if self.error else "applied").inc()
                if self.error:
                    log.error("the queue file was refused, and the last good one stays", error=self.error)
            before = content

    async def _reload(self, content: bytes, tell: Callable[[ConfigReplaced], None]) -> str | None:
        previous = self.loaded
        try:
            self.loaded = await asyncio.to_thread(
                parse, content, str(self.path), reload=True, previous=previous
            )
        except QueueFileError as error:
            return str(error)
        except Exception as error:
            # Exiting would not help: the next start would meet the same file.
            log.exception("a bug in the queue file's reader")
            return f"{self.path}: {error!r}"
        if self.loaded.config != previous.config:
            tell(ConfigReplaced(self.loaded.config))
        log.info("reloaded the queue file", checksum=self.loaded.checksum)
        self.log_warnings()
        return None


def _read(path: Path) -> bytes | str:
    """The content, or why there is none."""
    try:
        return read_bytes(path)
    except QueueFileError as error:
        return str(error)
