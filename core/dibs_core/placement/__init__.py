"""Nodes, and finding room on them."""
