"""The `dibs` command."""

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


@app.callback()
def _dibs() -> None:
    """A batch scheduler for Kubernetes: every job gets all its pods or none, in order, within quotas."""


def main() -> None:
    app(prog_name="dibs")
