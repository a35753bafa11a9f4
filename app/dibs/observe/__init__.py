"""The commands that ask a running dibs what it is doing."""
