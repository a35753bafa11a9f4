"""`dibs run`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dibs.collector import kept_for_good

PAUSE_IMAGE = "registry.k8s.io/pause:3.10"

_SCHEDULER_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


class Auth(StrEnum):
    KEY = "key"
    NONE = "none"


def run(
    kubeconfig: Annotated[
        Path | None,
        typer.Option(
            envvar="DIBS_KUBECONFIG",
            metavar="FILE",
            readable=False,
            help="Default: in-cluster credentials, else the usual kubeconfig.",
        ),
    ] = None,
    queues: Annotated[
        Path | None,
        typer.Option(
            envvar="DIBS_QUEUES",
            metavar="FILE",
            readable=False,
            help="The queue file, reloaded when it changes. Default: one queue per namespace.",
        ),
    ] = None,
    listen: Annotated[
        str,
        typer.Option(
            envvar="DIBS_LISTEN", metavar="HOST:PORT", help="Where to serve HTTP. :PORT is every address."
        ),
    ] = "127.0.0.1:9080",
    auth: Annotated[
        Auth | None,
        typer.Option(
            envvar="DIBS_AUTH",
            help="Whether the pages and the REST API need a login. Default: key, unless on loopback.",
        ),
    ] = None,
    scheduler_name: Annotated[
        list[str] | None,
        typer.Option(
            envvar="DIBS_SCHEDULER_NAME",
            metavar="NAME",
            help="Schedule pods with this schedulerName. Can be repeated. Default: dibs.",
        ),
    ] = None,
    leader_elect: Annotated[
        bool,
        typer.Option(
            "--leader-elect", envvar="DIBS_LEADER_ELECT", help="Schedule only while holding a Lease."
        ),
    ] = False,
    placeholder_image: Annotated[
        str, typer.Option(envvar="DIBS_PLACEHOLDER_IMAGE", metavar="IMAGE", help="The image of placeholders.")
    ] = PAUSE_IMAGE,
    trust_user_annotation: Annotated[
        bool,
        typer.Option(
            "--trust-user-annotation",
            envvar="DIBS_TRUST_USER_ANNOTATION",
            help="Take a pod's user from its user.info annotation. Only safe if admission control sets that.",
        ),
    ] = False,
) -> None:
    """Run the scheduler."""
    names = scheduler_names(scheduler_name)
    if len(placeholder_image.split()) != 1:
        raise typer.BadParameter(f"{placeholder_image!r} is not an image", param_hint="--placeholder-image")

    # Imports are much of the time to the first bind.
    with kept_for_good():
        from dibs.daemon import run_daemon
        from dibs_shim.runtime.replica import Settings

    settings = Settings(names, placeholder_image.strip(), trust_user_annotation)
    raise typer.Exit(run_daemon(kubeconfig, queues, listen, leader_elect, auth, settings))


def scheduler_names(options: list[str] | None) -> tuple[str, ...]:
    names = tuple(name for given in options or ["dibs"] for name in given.replace(",", " ").split())
    for name in names or ("",):
        check_scheduler_name(name)
    return names


def check_scheduler_name(name: str) -> None:
    if not _SCHEDULER_NAME.fullmatch(name):
        raise typer.BadParameter(
            f"no pod can have the schedulerName {name!r}: use a-z, 0-9, - and .",
            param_hint="--scheduler-name",
        )
