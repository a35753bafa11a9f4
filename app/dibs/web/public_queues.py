"""Which queues a caller without a login may read of: not those that a rule has named after users."""

from collections.abc import Callable, Iterator
from functools import cache

from dibs_core.config import Config, PlacementRule
from dibs_core.queues.routing import ROOT, is_full_path


def public_path(config: Config) -> Callable[[str], str]:
    """Gives a queue's own path, or that of the queue above it under which it counts."""
    homes = tuple(f"{home}." for rule in config.rules for home in _homes_of_users(rule))

    @cache
    def shown(path: str) -> str:
        while path.startswith(homes) and path not in config.queues:
            path = path.rpartition(".")[0]
        return path

    return shown


def _homes_of_users(rule: PlacementRule) -> Iterator[str]:
    """The queues below which the rule can put a user's name."""
    parent = rule.parent
    if parent:
        yield from _homes_of_users(parent)
    if rule.name != "user":
        return
    if parent and parent.name == "fixed" and is_full_path(parent.value):
        yield parent.value.lower()
    elif parent and parent.name == "fixed" and not parent.parent and parent.value.lower() != ROOT:
        yield f"{ROOT}.{parent.value.lower()}"
    else:
        yield ROOT
