"""Python's garbage collector, set for the books of a large cluster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def tune_collector() -> None:
    """Young objects are looked at in small batches. A full run takes seconds, so it is very rare."""
    gc.set_threshold(20_000, 0, 500)


@contextmanager
def kept_for_good() -> Iterator[None]:
    """For work that builds what lasts as long as the process, and makes no garbage worth looking for."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
