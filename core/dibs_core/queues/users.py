"""Whose a pod is, among the pods of one application."""

from dibs_core.records import Pod, User


def same_owner(pod: Pod, other: Pod) -> bool:
    if pod.controller is None:
        return False
    return pod.controller == other.controller or (bool(pod.origin) and pod.origin == other.origin)


def user_of(pod: Pod, first: Pod, maker: Pod | None = None) -> User:
    """Its own, unless a program made it for the user of `first`. `maker` is the pod that controls it."""
    if pod.runs_as:
        return first.user if pod.user.name == first.runs_as else pod.user
    if pod.revision and first.revision and pod.revision != first.revision:
        # Another template may name another user.
        return pod.user
    if maker:
        return user_of(maker, first)
    # An operator may fill a task group with a Job of its own, as KubeRay does. A person's Job has a sender.
    fills_a_group = pod.role is not None and pod.group is not None
    return first.user if fills_a_group or same_owner(pod, first) else pod.user
