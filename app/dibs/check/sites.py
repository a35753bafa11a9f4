"""The places where an object describes pods. Templates go by shape, so that any operator's are found."""

from collections.abc import Iterator
from dataclasses import dataclass

from dibs_shim.queuefile.source import Spot
from dibs_shim.workloads.readers.interface import Path


@dataclass(frozen=True, slots=True)
class Site:
    spot: Spot
    """Shaped like a Pod."""
    sized: bool = True
    """False where an operator works out the requests."""
    around: tuple[Spot, ...] = ()
    """All that it lies in, outermost first."""
    path: Path | None = None
    """From the object to the template, unless that is put together from several places."""
    step: str = ""
    """Its name, in a workflow."""
    declared_later: bool = False
    """Whether its operator will declare a gang, which the files cannot show."""


def walk(spot: Spot, around: tuple[Spot, ...] = (), path: Path = ()) -> Iterator[Site]:
    """Each mapping. It does not enter templates, nor what the server has added."""
    if isinstance(spot.value, dict):
        yield Site(spot, around=around, path=path)
    if isinstance(spot.value, dict | list) and not _is_template(spot):
        for step in spot.value if isinstance(spot.value, dict) else range(len(spot.value)):
            if step not in ("status", "managedFields"):
                yield from walk(spot.at(step), (*around, spot), (*path, step))


def templates(item: Spot) -> list[Site]:
    return [site for site in walk(item) if _is_template(site.spot)]


def _is_template(spot: Spot) -> bool:
    return isinstance(spot.at("spec", "containers").value, list)
