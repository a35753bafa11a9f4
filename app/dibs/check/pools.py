"""The pools that a pod's node selector and affinity leave open to it, on any nodes there could be."""

from itertools import product
from math import prod

from dibs_core.config import Config
from dibs_core.records import Shape
from dibs_shim.rules.labels import Requirements, meets
from dibs_shim.rules.selectors import selector_of

_MOST_LABELLINGS = 2000
_ANY_OTHER = "\0"


def open_pools(config: Config, shape: Shape) -> list[str]:
    """In the file's order. The nodes that are in no pool count as one, named "", which comes first."""
    demands, names = selector_of(shape.selector).demands, ["", *(pool.name for pool in config.pools)]
    values: dict[str, set[str | None]] = {}
    for pool in config.pools:
        for key, value in pool.selector.items():
            values.setdefault(key, {None, _ANY_OTHER}).add(value)

    def telling(requirements: Requirements) -> Requirements:
        return tuple(
            each for each in requirements if each.key in values and each.operator not in ("Gt", "Lt")
        )

    # Of each list, one must be met.
    rules = [
        [telling(demands.labels)],
        *([telling(term.labels) for term in terms] for terms in demands.affinities),
    ]
    asked = [each for options in rules for option in options for each in option]
    for each in asked:
        values[each.key] |= each.values
    if not asked or prod(map(len, values.values())) > _MOST_LABELLINGS:
        return names
    found = set()
    for labelling in product(*values.values()):
        labels = {key: value for key, value in zip(values, labelling, strict=True) if value is not None}
        if all(any(meets(labels, option) for option in options) for options in rules):
            found.add(config.pool_of(labels))
    return [name for name in names if name in found] or names
