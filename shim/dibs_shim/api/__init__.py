"""Talking to the API server: credentials, calls, watches and the lease."""
