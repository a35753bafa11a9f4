from fractions import Fraction

import pytest

from dibs_shim.objects.models.pods import PodObject
from dibs_shim.objects.quantity import amount, parse
from dibs_shim.objects.request import effective_request


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.5Gi", 1536 * 2**20),
        ("100m", Fraction(1, 10)),
        ("5n", Fraction(5, 10**9)),
        (".5", Fraction(1, 2)),
        ("5.", 5),
        ("+2k", 2000),
        ("1e3", 1000),
        ("1E-2", Fraction(1, 100)),
        ("1E", 10**18),
        ("1Ei", 2**60),
        (" 4 ", 4),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_quantities_are_exact(text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1K", "unknown unit 'K'"),
        ("1GB", "unknown unit 'GB'"),
        ("", "not a quantity"),
        ("1 Gi", "not a quantity"),
        ("1.2.3", "not a quantity"),
        ("٣", "not a quantity"),
        ("-1", "negative"),
        ("8Ei", "overflows"),
        ("1e999999999", "exponent"),
        ("9" * 10_000, "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_amount_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        amount("memory", text)


def test_amounts_round_up():
    assert (amount("cpu", "100n"), amount("cpu", "1.5"), amount("memory", "1100m")) == (1, 1500, 2)


def cpu(text, name="main", **fields):
    return {"name": name, "resources": {"requests": {"cpu": text}}, **fields}


def sidecar(text):
    return cpu(text, "sidecar", restartPolicy="Always")


def request(spec, status=None):
    pod = PodObject.from_data({"spec": spec, "status": status or {}})
    return effective_request(pod.spec, pod.status)


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [cpu("1"), cpu("2")]}, 3000),
        ({"containers": [cpu(0.5), cpu(2)]}, 2500),
        ({"containers": [cpu("400u"), cpu("400u")]}, 1),
        ({"containers": [cpu("1")], "initContainers": [cpu("3"), cpu("2")]}, 3000),
        ({"containers": [cpu("1")], "initContainers": [sidecar("1")]}, 2000),
        ({"containers": [cpu("1")], "initContainers": [sidecar("1"), cpu("3")]}, 4000),
        ({"containers": [cpu("1")], "initContainers": [cpu("3"), sidecar("1")]}, 3000),
        ({"containers": [cpu("1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [cpu("1")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "1"}}, 3000),
        ({"containers": [cpu("1")], "resources": {"requests": {"memory": "1Gi"}}}, 1000),
        ({"containers": [{"resources": {"limits": {"cpu": "2"}}}]}, 2000),
        ({"containers": [{"resources": {"limits": {"cpu": "2"}, "requests": {"cpu": "0"}}}]}, 0),
        ({"containers": [{}], "resources": {"limits": {"cpu": "2"}}}, 2000),
        ({"containers": [cpu("1")], "resources": {"limits": {"cpu": "2"}}}, 1000),
    ],
)
def test_effective_request(spec, millicores):
    size = request(spec)
    assert (size.get("cpu", 0), size["pods"]) == (millicores, 1)


@pytest.mark.parametrize(
    ("asked", "running", "allocated", "pending", "millicores"),
    [
        ("1", "2", "1", None, 2000),
        ("1", "1", "3", None, 3000),
        ("4", "1", "1", "Deferred", 4000),
        ("4", "1", "2", "Infeasible", 2000),
    ],
)
def test_a_resized_container_or_pod_counts_its_largest_possible_figure(
    asked, running, allocated, pending, millicores
):
    given = cpu(running, allocatedResources={"cpu": allocated})
    status = {"conditions": [{"type": "PodResizePending", "reason": pending}] if pending else []}
    assert request({"containers": [cpu(asked)]}, status | {"containerStatuses": [given]})["cpu"] == millicores

    pod_level = {"containers": [cpu("100m")], "resources": cpu(asked)["resources"]}
    assert request(pod_level, status | given)["cpu"] == millicores


@pytest.mark.parametrize("pod_level", [{}, {"resources": {"requests": {"memory": "1Gi"}}}])
def test_the_pods_status_counts_only_for_what_it_asks_at_pod_level(pod_level):
    assert request({"containers": [cpu("1")], **pod_level}, cpu("2"))["cpu"] == 1000


@pytest.mark.parametrize(("text", "cause"), [("-1", "cpu: '-1' is negative"), ("1e30", "cpu is too large")])
def test_a_bad_request_names_the_resource(text, cause):
    with pytest.raises(ValueError, match=cause):
        request({"containers": [cpu(text)]})
