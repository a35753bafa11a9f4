"""`dibs plan`: what a queue file would do to a cluster as it is now."""
