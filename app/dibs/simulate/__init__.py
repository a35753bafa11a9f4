"""Replays a workload through the real core on a virtual clock."""
