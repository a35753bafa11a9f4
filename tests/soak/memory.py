"""Whether a process's memory stays flat."""

import subprocess
import time
from statistics import median

MOST_GROWTH = 4.0
"""MiB, over the second half of the run."""


class Memory:
    def __init__(self, pid):
        self._pid = pid
        self._samples = []

    def sample(self):
        if not self._samples or time.monotonic() - self._samples[-1][0] >= 1:
            kib = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self._pid)]))
            self._samples.append((time.monotonic(), kib / 1024))

    def tenths(self):
        """The median resident MiB in each tenth of the samples."""
        sizes = [size for _, size in self._samples]
        return [median(sizes[len(sizes) * n // 10 : len(sizes) * (n + 1) // 10]) for n in range(10)]

    def check(self):
        tenths = self.tenths()
        growth = tenths[9] - tenths[4]
        print("Resident MiB by tenth of the run:", *(f"{size:.1f}" for size in tenths))
        print(f"Growth over the second half: {growth:.1f} MiB; the bound is {MOST_GROWTH:g}")
        assert growth <= MOST_GROWTH, "memory is not flat"
