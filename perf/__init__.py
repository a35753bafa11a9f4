"""The benchmarks behind `make perf`. docs/develop/performance.md describes the method."""

Sample = dict[str, float]
"""The figures of one run, by name."""


class Invalid(Exception):
    """What was timed did not happen as it should, so the run has no figure."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Invalid(otherwise)


def scaled(count: int, scale: float, least: int = 1) -> int:
    return max(least, round(count * scale))
