"""`dibs demo` and `dibs sandbox`."""

import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated

import typer

from dibs.sandbox import SandboxError

if TYPE_CHECKING:
    from dibs.sandbox.cluster import Sandbox
    from dibs.sandbox.processes import Child

_FIRST_PAUSE = 1
_LONGEST_PAUSE = 30


def demo() -> None:
    """Run two jobs that compete for four nodes, on a local Kubernetes control plane."""
    from rich.console import Console

    from dibs.demo.script import play

    console = Console(highlight=False, markup=False)
    console.soft_wrap = not console.is_interactive
    with _until_stopped(status=130):
        if not play(console):
            raise typer.Exit(1)


def sandbox(
    nodes: Annotated[
        int, typer.Option(min=0, max=5000, metavar="N", help="How many nodes, each with 4 cpus and 1Gi.")
    ] = 4,
    gpus: Annotated[
        int,
        typer.Option(min=0, max=128, metavar="N", help="How many GPUs each node offers to resource claims."),
    ] = 0,
) -> None:
    """Start a local cluster with dibs on it, until Ctrl-C."""
    from dibs.sandbox.cluster import open_sandbox
    from dibs.sandbox.heartbeats import period_for
    from dibs.sandbox.programs import program
    from dibs.sandbox.scheduler import SchedulerProcess

    with _until_stopped(status=0):
        kubectl = program("kubectl")
        typer.echo("Starting etcd, the Kubernetes API server, its controllers and dibs...", err=True)
        with open_sandbox(heartbeat=period_for(nodes)) as cluster:
            cluster.add_nodes(nodes, gpus)
            kubeconfig = cluster.control_plane.kubeconfig
            queues = files("dibs.sandbox").joinpath("queues.yaml").read_text(encoding="utf-8")
            # Where `dibs hold` and `dibs plan` look for its ConfigMaps.
            scheduler = SchedulerProcess(cluster.processes, cluster.control_plane.settle_in("dibs"), queues)
            scheduler.wait_until_ready()
            typer.echo(
                f"\nThe sandbox is up (nodes: {nodes}). To use it, in another terminal:\n\n"
                f"  export KUBECONFIG={shlex.quote(str(kubeconfig))}\n"
                f"  export DIBS_SERVER={scheduler.url}\n"
                f'  export PATH={shlex.quote(str(kubectl.parent))}:"$PATH"  # for kubectl\n\n'
                f"Dashboard: {scheduler.url}\n"
                f"Queues:    {scheduler.queue_file} (dibs follows your edits)\n"
                f"Log:       {scheduler.child.log_file}\n"
                f"Process:   {scheduler.child.process.pid} (dibs is started again if you kill it)\n\n"
                "Ctrl-C ends the sandbox and removes these files."
            )
            _supervise(cluster, scheduler.child)


def _supervise(cluster: "Sandbox", dibs: "Child") -> None:
    """Starts dibs again whenever it ends, as a kubelet would. The control plane's end is the sandbox's."""
    pause, started = _FIRST_PAUSE, time.monotonic()
    while True:
        for child in cluster.control_plane.children.values():
            child.check()
        status = dibs.process.poll()
        if status is not None:
            if time.monotonic() - started > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            typer.echo(f"dibs {how}, and starts again in {pause} s. Its log is {dibs.log_file}.")
            time.sleep(pause)
            cluster.processes.start_again(dibs)
            typer.echo(f"Process:   {dibs.process.pid}")
            pause, started = min(2 * pause, _LONGEST_PAUSE), time.monotonic()
        time.sleep(0.5)


@contextmanager
def _until_stopped(status: int) -> Iterator[None]:
    """Turns Ctrl-C and SIGTERM into this exit status, and the sandbox's errors into a message."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(status) from None
    except SandboxError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
