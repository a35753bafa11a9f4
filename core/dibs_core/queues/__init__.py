"""The queue tree: its configuration, quotas, order and routing."""
