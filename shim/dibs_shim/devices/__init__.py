"""Devices by resource claim (Dynamic Resource Allocation)."""
