"""The `dibs` command."""

import gc
from typing import Annotated

import typer

from dibs.collector import tune_collector
from dibs.commands.check import check
from dibs.commands.controls import boost, hold, release
from dibs.commands.dashboard import dashboard
from dibs.commands.observe import apps, nodes, queues, usage, why
from dibs.commands.plan import plan
from dibs.commands.reserve import reserve
from dibs.commands.run import run
from dibs.commands.sandbox import demo, sandbox
from dibs.commands.simulate import simulate
from dibs.commands.webhook import webhook

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_SERVING, _ASKING = (run, webhook, demo, sandbox), (check, queues, apps, nodes, usage, why, dashboard)
for _command in (*_SERVING, *_ASKING, hold, boost, release, reserve, plan, simulate):
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"dibs {version('dibs-scheduler')}")
        raise typer.Exit


@app.callback()
def _dibs(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A batch scheduler for Kubernetes: every job gets all its pods or none, in order, within quotas."""


def main() -> None:
    tune_collector()
    try:
        app(prog_name="dibs")
    finally:
        # Python would search all objects for garbage on its way out.
        gc.freeze()
