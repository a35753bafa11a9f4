"""API objects, and the records that they become."""
