"""A real Kubernetes control plane on loopback, with simulated nodes."""


class SandboxError(Exception):
    """Something the sandbox cannot do, in words for the person who started it."""
