"""What owners and PodGroups say about applications. Nothing here does I/O."""
