"""The process behind `dibs run`: its logs, its port, its signals and its exit status."""

import asyncio
import logging
import os
import signal
import socket
import sys
from pathlib import Path

import structlog

from dibs.web.server import serving
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials, KubeconfigError
from dibs_shim.api.lease import LeadershipLost, Lease
from dibs_shim.queuefile import QueueFileError
from dibs_shim.reloading import QueueFile
from dibs_shim.replica import Replica, Settings

log = structlog.get_logger()

_FIRST_CONTACT_SECONDS = 10


class _CannotListen(Exception):
    pass


def run_daemon(
    kubeconfig: Path | None, queues: Path | None, listen: str, leader_elect: bool, settings: Settings
) -> int:
    _configure_logs()
    status = 1
    try:
        queue_file = QueueFile(queues, settings.trust_user_annotation)
        with _listen(listen) as listener:
            asyncio.run(_run(kubeconfig, queue_file, listener, leader_elect, settings))
        status = 0
    except* (QueueFileError, KubeconfigError, _CannotListen) as group:
        print(f"dibs: {_first(group)}", file=sys.stderr)
    except* LeadershipLost as group:
        log.error("no longer the leader", cause=str(_first(group)))
    except* Exception as group:
        log.critical("a bug in dibs; a restart rebuilds all state from the API", exc_info=_first(group))
    return status


async def _run(
    kubeconfig: Path | None, queue_file: QueueFile, listener: socket.socket, elect: bool, settings: Settings
) -> None:
    stop = asyncio.Event()
    # At once: a container's first process ignores a signal that it has no handler for.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    credentials = await Credentials.load(kubeconfig)
    async with Client(credentials) as api, Client(credentials) as lease_api:
        await _first_contact(api)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stop.set)
        address = _address(listener)
        replica = Replica(api, Lease(lease_api, address) if elect else None, queue_file, settings)
        async with serving(replica, listener):
            log.info("started", server=credentials.server, http=f"http://{address}")
            queue_file.log_warnings()
            await replica.run(stop)


async def _first_contact(api: Client) -> None:
    """Wrong credentials or a wrong address end the start. A server that is merely unwell does not."""
    reply = await api.send("GET", "/api/v1/pods", params={"limit": "1"}, timeout=_FIRST_CONTACT_SECONDS)
    credentials = api.credentials
    # In a pod the address cannot be wrong, and exiting through an outage would earn minutes of backoff.
    if reply.status in (400, 401, 403, 404) or not (reply.sent or credentials.in_cluster):
        raise KubeconfigError(f"cannot use {credentials.source}: {credentials.server}: {reply.message}")


def _listen(text: str) -> socket.socket:
    host, colon, port = text.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise _CannotListen(f"cannot listen on {text!r}: it is not HOST:PORT, such as 127.0.0.1:9080")
    host = host.strip("[]")
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, int(port)), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise _CannotListen(f"cannot listen on {text}: {str(error.strerror).partition(' (')[0]}") from None


def _address(listener: socket.socket) -> str:
    """Where another replica reaches this one."""
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = os.environ.get("POD_IP") or socket.gethostname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _configure_logs() -> None:
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    renderer: structlog.typing.Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback, repr_native_str=True)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure([*stamps, renderer], logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=stamps))
    logging.basicConfig(handlers=[libraries], level=logging.WARNING)
