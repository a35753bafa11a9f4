"""The process behind `dibs run`: its start, its signals and its exit status."""

import asyncio
import signal
import socket
import sys
from pathlib import Path

import structlog

from dibs.collector import kept_for_good
from dibs.process import CannotListen, address_of, configure_logs, listen_on
from dibs.web.server import serving
from dibs_shim.api.client import Client, wait_for
from dibs_shim.api.credentials import Credentials, KubeconfigError
from dibs_shim.api.lease import LeadershipLost, Lease
from dibs_shim.queuefile import QueueFileError
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Replica, Settings

log = structlog.get_logger()

_FIRST_CONTACT_SECONDS = 10
_FIRST_LISTS_SECONDS = 60


def run_daemon(
    kubeconfig: Path | None,
    queues: Path | None,
    listen: str,
    leader_elect: bool,
    auth: str | None,
    settings: Settings,
) -> int:
    configure_logs()
    status = 1
    try:
        queue_file = QueueFile(queues, settings.trust_user_annotation)
        with listen_on(listen) as listener:
            asyncio.run(_run(kubeconfig, queue_file, listener, leader_elect, auth, settings))
        status = 0
    except* (QueueFileError, KubeconfigError, CannotListen) as group:
        print(f"dibs: {_first(group)}", file=sys.stderr)
    except* LeadershipLost as group:
        log.error("no longer the leader", cause=str(_first(group)))
    except* Exception as group:
        log.critical("a bug in dibs; a restart rebuilds all state from the API", exc_info=_first(group))
    return status


async def _run(
    kubeconfig: Path | None,
    queue_file: QueueFile,
    listener: socket.socket,
    elect: bool,
    auth: str | None,
    settings: Settings,
) -> None:
    stop = asyncio.Event()
    # At once: a container's first process ignores a signal that it has no handler for.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    credentials = await Credentials.load(kubeconfig)
    async with Client(credentials) as api, Client(credentials) as lease_api:
        await _first_contact(api)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stop.set)
        address = address_of(listener)
        replica = Replica(api, Lease(lease_api, address) if elect else None, queue_file, settings)
        async with serving(replica, listener, auth):
            log.info("started", server=credentials.server, http=f"http://{address}")
            queue_file.log_warnings()
            await run_replica(replica, stop)


async def run_replica(replica: Replica, stop: asyncio.Event) -> None:
    async def spare_the_first_lists() -> None:
        # Attempts that fail do make garbage, and could go on for hours.
        with kept_for_good():
            await wait_for(replica.loop.feed.listed, _FIRST_LISTS_SECONDS)

    sparing = asyncio.create_task(spare_the_first_lists())
    try:
        await replica.run(stop)
    finally:
        sparing.cancel()


async def _first_contact(api: Client) -> None:
    """Wrong credentials or a wrong address end the start. A server that is merely unwell does not."""
    reply = await api.send("GET", "/api/v1/pods", params={"limit": "1"}, timeout=_FIRST_CONTACT_SECONDS)
    credentials = api.credentials
    # In a pod the address cannot be wrong, and exiting through an outage would earn minutes of backoff.
    if reply.status in (400, 401, 403, 404) or not (reply.sent or credentials.in_cluster):
        raise KubeconfigError(f"cannot use {credentials.source}: {credentials.server}: {reply.message}")


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
