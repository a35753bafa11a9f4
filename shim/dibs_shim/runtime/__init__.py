"""The running scheduler: the replica, its loop, and what feeds that."""
