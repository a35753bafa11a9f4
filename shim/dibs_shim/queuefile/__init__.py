"""Reads queues.yaml, in YuniKorn's format."""

from dibs_shim.queuefile.loading import DEFAULT, Loaded, load, parse
from dibs_shim.queuefile.source import Note, QueueFileError

__all__ = ["DEFAULT", "Loaded", "Note", "QueueFileError", "load", "parse"]
