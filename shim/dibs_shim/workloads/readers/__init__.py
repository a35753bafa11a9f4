"""One reader for each kind of workload: see `interface.py`."""
