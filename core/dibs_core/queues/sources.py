"""Which gang follows from what a pod and its workload say. The core and `dibs check` share this."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dibs_core.records import GangSpec, GroupSpec, Role, Source, Workload


def gang_of(
    own: GangSpec | None, workload: Workload | None, infer: bool, present: Collection[str | None] = ()
) -> GangSpec | None:
    """`own` is the gang of the pod that speaks for the application; `present`, the roles that have pods."""
    if own and workload and workload.topology:
        own = replace(own, topology=workload.topology)
    if own is None or own.source is Source.TASK_GROUPS:
        return own
    (like,) = own.groups
    roles = None if workload is None or workload.roles is None else at_once(workload.roles, present)
    total = sum(role.count for role in roles or ())
    source, count = own.source, like.count
    if source in (Source.MIN_MEMBER, Source.TOPOLOGY):
        if not count:
            return own
    elif workload is None:
        return None
    elif source is Source.ALL and roles is not None:
        count = total
    elif workload.min_member is not None:
        source, count = Source.POD_GROUP, workload.min_member
        # Such a total covers pods that are made only once the first one runs.
        if count == 1 and roles and not workload.min_resources.fits(like.shape.size):
            count = total
    elif infer and workload.inferable and roles is not None:
        source, count = Source.INFERRED, total
    else:
        return None
    if roles is not None and source is not Source.MIN_MEMBER:
        count = min(count, total)
    if not count:
        return None
    if roles and workload and len(workload.roles or ()) == 1:
        return replace(own, groups=(_group(roles[0], like, like.name, count),), source=source)
    if roles and count == total:
        groups = tuple(_group(role, like, role.name, role.count) for role in roles)
        return replace(own, groups=groups, source=source, by_role=True)
    return replace(own, groups=(replace(like, count=count),), source=source)


def _group(role: Role, like: GroupSpec, name: str, count: int) -> GroupSpec:
    return replace(role.template or like, name=name, count=count, templated=role.template is not None)


def at_once(roles: Iterable[Role], present: Collection[str | None]) -> list[Role]:
    """The roles that run together with those present. A role that has pods shows that others have ended."""
    by_name = {role.name: role for role in roles}
    ended: set[str] = set()
    todo = [name for name in present if name in by_name]
    while todo:
        earlier = set(by_name[todo.pop() or ""].after).intersection(by_name) - ended
        ended |= earlier
        todo += earlier
    return [
        role
        for role in by_name.values()
        if role.name not in ended and all(name in ended or name not in by_name for name in role.after)
    ]
