"""Python's garbage collector, set for the books of a large cluster."""

import gc


def tune_collector() -> None:
    """Young objects are looked at in small batches. A full run takes seconds, so it is very rare."""
    gc.set_threshold(20_000, 0, 500)
