"""A pod's size: Kubernetes' effective request, and its limits. The only place where they are worked out."""

from fractions import Fraction
from functools import lru_cache

from dibs_core.resources import CPU, MEMORY, PODS, Resources, is_extended
from dibs_shim.objects import quantity
from dibs_shim.objects.models.base import Quantities
from dibs_shim.objects.models.pods import Container, PodSpec, PodStatus, Requirements
from dibs_shim.rules.device_requests import Portion

_Texts = tuple[tuple[str, quantity.Quantity], ...]
_Figures = tuple[_Texts, ...]
"""One container's figures, or the pod's own, of which the largest counts."""
_Exact = dict[str, Fraction]


def effective_request(spec: PodSpec, status: PodStatus | None = None) -> Resources:
    """With `pods: 1`. As in the API server, limits stand in for absent requests. Raises ValueError."""
    resized = _resizes(status) if status else {}
    infeasible = bool(resized and status and _infeasible(status))

    def figures(container: Container, resizable: bool) -> _Figures:
        actual = resized.get(container.name, ()) if resizable else ()
        if (actual and infeasible) or not (asked := container.resources):
            return actual
        return (
            _texts({**asked.limits, **(asked.requests or {})} if asked.limits else asked.requests),
            *actual,
        )

    return _total(
        tuple([figures(container, True) for container in spec.containers]),
        tuple([(figures(init, is_sidecar(init)), is_sidecar(init)) for init in spec.init_containers]),
        _pod_level(spec.resources.requests, status) if spec.resources else (),
        _texts(spec.resources.limits) if spec.resources else (),
        _texts(spec.overhead),
    )


def effective_limits(spec: PodSpec) -> Resources | None:
    """As a ResourceQuota counts them. None if they are too large, which harms nothing else."""

    def figures(resources: Requirements | None) -> _Figures:
        return (_texts(resources.limits),) if resources else ()

    parts = (
        tuple([figures(container.resources) for container in spec.containers]),
        tuple([(figures(init.resources), is_sidecar(init)) for init in spec.init_containers]),
        figures(spec.resources),
    )
    try:
        limits = _total(*parts, (), ())
        overhead = tuple(pair for pair in _texts(spec.overhead) if pair[0] in limits)
        return _total(*parts, (), overhead) if overhead else limits
    except ValueError:
        return None


def portions(spec: PodSpec, size: Resources) -> tuple[Portion, ...]:
    """Of a pod that `effective_request` has read as `size`."""
    names = _extended(size)
    if not names:
        return ()
    containers = [(init, is_sidecar(init)) for init in spec.init_containers]
    found = []
    for container, lasting in containers + [(container, True) for container in spec.containers]:
        asked = container.resources or Requirements()
        texts = (asked.limits or {}) | (asked.requests or {})
        amounts = ((name, quantity.amount(name, texts[name])) for name in names if name in texts)
        found += [Portion(container.name, lasting, name, amount) for name, amount in amounts if amount]
    return tuple(found)


@lru_cache(maxsize=4096)
def _extended(size: Resources) -> tuple[str, ...]:
    return tuple(filter(is_extended, size))


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def _texts(quantities: Quantities | None) -> _Texts:
    return tuple(quantities.items()) if quantities else ()


def _pod_level(asked: Quantities | None, status: PodStatus | None) -> _Figures:
    if not (asked and status and status.resources):
        return (_texts(asked),)
    actual = tuple(
        tuple(pair for pair in _texts(given) if pair[0] in asked)
        for given in (status.resources.requests, status.allocated_resources)
    )
    return actual if _infeasible(status) else (_texts(asked), *actual)


def _resizes(status: PodStatus) -> dict[str, _Figures]:
    """What the kubelet has given each container."""
    return {
        container.name: (_texts(container.resources.requests), _texts(container.allocated_resources))
        for container in status.container_statuses + status.init_container_statuses
        if container.resources
    }


def _infeasible(status: PodStatus) -> bool:
    """Whether the kubelet has refused the spec for good."""
    return any(
        condition.type == "PodResizePending" and condition.reason == "Infeasible"
        for condition in status.conditions
    )


@lru_cache(maxsize=4096)
def _total(
    containers: tuple[_Figures, ...],
    inits: tuple[tuple[_Figures, bool], ...],
    pod_requests: _Figures,
    pod_limits: _Texts,
    overhead: _Texts,
) -> Resources:
    sidecars: _Exact = {}
    peak: _Exact = {}
    for figures, sidecar in inits:
        running = _sum(sidecars, _largest(*map(_exact, figures)))
        peak = _largest(peak, running)
        if sidecar:
            sidecars = running
    total = _largest(peak, _sum(sidecars, *(_largest(*map(_exact, figures)) for figures in containers)))

    for name, limit in _exact(pod_limits).items():
        if name.startswith("hugepages-") or (name in (CPU, MEMORY) and name not in total):
            total[name] = limit
    for name, request in _largest(*map(_exact, pod_requests)).items():
        if name.startswith("hugepages-") or name in (CPU, MEMORY):
            total[name] = request

    amounts = {name: quantity.round_up(name, value) for name, value in _sum(total, _exact(overhead)).items()}
    for name, amount in amounts.items():
        if amount > quantity.LARGEST:
            raise ValueError(f"the request for {name} is too large: it overflows 64 bits")
    return Resources({**amounts, PODS: 1})


def _exact(texts: _Texts) -> _Exact:
    values = {}
    for name, text in texts:
        try:
            values[name] = quantity.parse(text)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if values[name] < 0:
            raise ValueError(f"{name}: {str(text)!r} is negative")
    return values


def _sum(*parts: _Exact) -> _Exact:
    return {name: Fraction(sum(part.get(name, 0) for part in parts)) for name in set().union(*parts)}


def _largest(*parts: _Exact) -> _Exact:
    return {name: max(part.get(name, Fraction()) for part in parts) for name in set().union(*parts)}
