"""The `dibs` command."""

from importlib.metadata import version
from typing import Annotated

import typer

from dibs.commands.check import check
from dibs.commands.observe import apps, queues, why
from dibs.commands.run import run
from dibs.commands.sandbox import demo, sandbox
from dibs.commands.simulate import simulate

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(run)
app.command()(demo)
app.command()(sandbox)
app.command()(check)
app.command()(queues)
app.command()(apps)
app.command()(why)
app.command()(simulate)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dibs {version('dibs-scheduler')}")
        raise typer.Exit


@app.callback()
def _dibs(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A batch scheduler for Kubernetes: every job gets all its pods or none, in order, within quotas."""


def main() -> None:
    app(prog_name="dibs")
