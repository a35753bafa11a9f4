"""What dibs serves over HTTP. All of it is read-only."""
