"""Whether a process's memory stays flat."""

import subprocess
import time
from statistics import median

_SLACK, _PER_APPLICATION, _REMEMBERED = 1.5, 0.009, 1000
"""In MiB. dibs remembers so many ended applications."""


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

    def check(self, applications):
        """So many have come in the second half."""
        tenths, most = self.tenths(), _SLACK + _PER_APPLICATION * min(applications, _REMEMBERED)
        growth = tenths[9] - tenths[4]
        print("Resident MiB by tenth of the run:", *(f"{size:.1f}" for size in tenths))
        print(f"Growth over the second half: {growth:.1f} MiB; the bound is {most:.1f}")
        assert growth <= most, "memory grows too fast"
