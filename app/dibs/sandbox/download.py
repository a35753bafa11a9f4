"""Fetches conda-forge packages, with a progress bar. The only module that needs the `sandbox` extra."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError
from rattler.install import InstallerReporter
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from dibs.sandbox import SandboxError


class _Bar(InstallerReporter):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.task = progress.add_task("", total=None)
        self._downloads = count()
        self._received: dict[int, int] = {}

    def on_download_start(self, cache_entry: int) -> int:
        return next(self._downloads)

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._progress.update(self.task, completed=sum(self._received.values()))


async def download(packages: Sequence[str], prefix: Path, cache: Path, console: Console) -> None:
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    wanted = ", ".join(packages)
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = _Bar(progress)  # type: ignore[abstract]  # the other callbacks are optional
        try:
            records = await rattler.solve(
                ["conda-forge"],
                packages,
                gateway=rattler.Gateway(cache_dir=cache / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            progress.update(bar.task, total=sum(record.size or 0 for record in records))
            await rattler.install(records, prefix, cache / "packages", show_progress=False, reporter=bar)
        except SolverError as error:
            raise SandboxError(f"conda-forge has no {wanted} for this machine: {error}") from error
        except (GatewayError, InstallerError) as error:
            raise SandboxError(
                f"Cannot download {wanted} from conda-forge. Check the network and try again. ({error})"
            ) from error
