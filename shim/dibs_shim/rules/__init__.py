"""The node rules of Kubernetes, one to a file. None of them does I/O."""
