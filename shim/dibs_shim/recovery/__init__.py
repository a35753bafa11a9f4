"""Rebuilding the core after a fault, and setting aside what caused it."""
