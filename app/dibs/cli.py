"""The `dibs` command."""

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _dibs() -> None:
    """A batch scheduler for Kubernetes: every job gets all its pods or none, in order, within quotas."""


def main() -> None:
    app(prog_name="dibs")
