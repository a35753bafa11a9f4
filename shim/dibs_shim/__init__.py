"""Everything that knows Kubernetes."""
