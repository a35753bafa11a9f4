"""An operator's holds and boosts, in the ConfigMap beside the Lease."""
