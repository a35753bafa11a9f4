"""`dibs hold`, `dibs boost` and `dibs release`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from dibs.commands.observe import Server, read_subject

_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def _namespace(name: str | None) -> str | None:
    if name is not None and not _LABEL.fullmatch(name):
        raise typer.BadParameter(f"{name!r} is not a namespace's name.")
    return name


Work = Annotated[str, typer.Argument(metavar="TARGET", help="app/ID, job/NAME or a pod's name.")]
Target = Annotated[
    str, typer.Argument(metavar="TARGET", help="app/ID, job/NAME, a pod's name or queue/PATH.")
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", callback=_namespace, help="Default: your kubeconfig context's."
    ),
]
Why = Annotated[str, typer.Option(metavar="TEXT", help="Shown to everyone who asks about the work.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", readable=False, help="Default: the usual kubeconfig.")
]
Home = Annotated[str, typer.Option(metavar="NAME", callback=_namespace, help="Where dibs is installed.")]


def hold(
    target: Target,
    namespace: Namespace = None,
    reason: Why = "",
    kubeconfig: Kubeconfig = None,
    dibs_namespace: Home = "dibs",
    server: Server = None,
) -> None:
    """Keep an application, or all in a queue, from starting. It keeps its place, and what runs goes on."""
    _order("hold", target, namespace, reason, kubeconfig, dibs_namespace, server)


def boost(
    target: Work,
    namespace: Namespace = None,
    reason: Why = "",
    kubeconfig: Kubeconfig = None,
    dibs_namespace: Home = "dibs",
) -> None:
    """Put an application first in line, within its quotas. It gains no right to evict."""
    _order("boost", target, namespace, reason, kubeconfig, dibs_namespace)


def release(
    target: Target,
    namespace: Namespace = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Not kept: the entry is removed.")] = "",
    kubeconfig: Kubeconfig = None,
    dibs_namespace: Home = "dibs",
) -> None:
    """Take a hold or a boost back."""
    _order(None, target, namespace, reason, kubeconfig, dibs_namespace)


def _order(
    verb: str | None,
    target: str,
    namespace: str | None,
    reason: str,
    kubeconfig: Path | None,
    dibs_namespace: str,
    server: str | None = None,
) -> None:
    from dibs.control.orders import Order, carry_out
    from dibs_core.controls import Action
    from dibs_shim.controls.stored import LONGEST_REASON

    word, slash, path = target.strip().partition("/")
    of_queue = slash and word.lower() in ("queue", "queues")
    kind, name = ("queue", path) if of_queue else read_subject(target, "TARGET")
    if of_queue and verb == "boost":
        raise typer.BadParameter("A queue cannot be boosted. Give it a priority.offset.", param_hint="TARGET")
    reason = " ".join(reason.encode(errors="replace").decode().split())
    if len(reason) > LONGEST_REASON:
        raise typer.BadParameter(f"It may have {LONGEST_REASON} characters.", param_hint="--reason")
    order = Order(Action(verb) if verb else None, kind, name, namespace, reason, dibs_namespace, server)
    raise typer.Exit(carry_out(order, kubeconfig))
