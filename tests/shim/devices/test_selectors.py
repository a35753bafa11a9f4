import subprocess
import sys
import time

import pytest

from dibs.sandbox.gpus import A100, H100, gpu_slice
from dibs_shim.devices import cel
from dibs_shim.objects.devices import read_slice
from dibs_shim.objects.models.devices import SliceObject
from tests.differential.expressions import ALWAYS
from tests.integration.devices import ATTRIBUTES as A
from tests.integration.devices import CAPACITY as C

NEW, OLD, SECOND_NEW = read_slice(SliceObject.from_data(gpu_slice("a", H100, A100, H100))).devices


@pytest.mark.parametrize(
    "expression",
    [
        f"{A}.architecture == 'Hopper'",
        f"{A}.productName.lowerAscii().matches('h100')",
        f"{A}['architecture'] in ['Hopper', 'Blackwell']",
        f"{C}.memory.compareTo(quantity('41Gi')) >= 0",
        f"{C}.memory.isGreaterThan(quantity('43G'))",
        f"{C}.memory == quantity('81920Mi')",
        f"sign({C}.memory.sub(quantity('40Gi'))) == 1",
        f"{C}.memory.add(1).asInteger() == 85899345921",
        f"{C}.memory.isInteger() && {C}.memory.asApproximateFloat() > 5e10",
        f"cel.bind(size, {C}.memory.asApproximateFloat(), size > 50000000000 && 1 < size)",
        f"{A}.cudaComputeCapability.major() == 9",
        f"{A}.cudaComputeCapability.major() >= 8.5 && sets.contains([1], [1])",
        f"{A}.cudaComputeCapability == semver('9.0.0+build')",
        f"{A}.cudaComputeCapability.isGreaterThan(semver('9.0.0-rc.1'))",
        f"!{A}.cudaComputeCapability.isLessThan(semver('v8.06', true))",
        f"cel.bind(gpu, {A}, gpu.type == 'gpu' && gpu.architecture == 'Hopper')",
        f"{A}.?profile.orValue({A}.architecture) == 'Hopper'",
        f"has(device.attributes['other.io'].model) || {A}.architecture == 'Hopper'",
        f"'other.io' in device.attributes ? device.attributes['other.io'].ok : {A}.architecture == 'Hopper'",
        f"{A}.exists(name, {A}[name] == 'Hopper')",
        f"sets.intersects([{A}.architecture], ['Hopper'])",
    ],
)
def test_selectors_that_tell_an_h100_from_an_a100(expression):
    verdict = cel.Expression(expression).verdict
    assert [verdict(NEW), verdict(OLD), verdict(SECOND_NEW)] == [True, False, True]


@pytest.mark.parametrize(
    "expression",
    [
        "semver('1.0.0-2').isLessThan(semver('1.0.0-10'))",
        "semver('1.0.0-9').isLessThan(semver('1.0.0-a'))",
        "semver('1.0.0-a').isLessThan(semver('1.0.0-a.1'))",
        "semver('1.10.0').compareTo(semver('1.9.0')) == 1",
        "isSemver('1.2.3') && !isSemver('v1.2') && isSemver('v1.2', true) && !isSemver('1.02.3')",
        "isQuantity('1.5Gi') && !isQuantity('1.5GB') && !quantity('500m').isInteger()",
        "device.attributes['resource.kubernetes.io'].pcieRoot.startsWith('pci')",
        "matches('ab', '^a') && 'ab' . matches // it's\n ('b$') && !'ab'.matches('c')",
        """size('.matches(') + size(r'\\d') + size("'matches(") + size('''a'matches(''') == 30""",
        "{'matches': true}.matches",
        "[1, 2].includes(2) && 'a'.includes('a') && !'ab'.includes('a') && !device.allowMultipleAllocations",
        "cel.bind(a, device.attributes, [{'b': 1}].all(a, a.b == 1 && !has(a.c)))",
        *ALWAYS,
    ],
)
def test_what_holds_for_any_gpu(expression):
    assert cel.Expression(expression).verdict(NEW) is True


@pytest.mark.parametrize(
    ("expression", "words", "unsupported"),
    [
        (f"{A}.profile == '1g.5gb'", 'fails: Key not found in map : "profile"', False),
        (f"{A}.brand.matches('(')", "'(' is not a regular expression", False),
        (f"{A}.brand", "gives a value of type string, not a bool", False),
        (f"{C}.memory.isLessThan(quantity('80GB'))", "unknown unit 'GB'", False),
        (f"{C}.memory.isLessThan(semver('1.0.0'))", "a quantity was expected", False),
        (f"{A}.uuid.find('(') != ''", "'(' is not a regular expression", False),
        ("cel.bind(a, {'b': {'c': 1}}, a['d'].size() == 0)", "Key not found", False),
        ("ip('a').family() == 4", "'a' does not appear to be", False),
        (f"{A}.uuid.later() != ''", "lacks: undeclared reference to 'later'", True),
        ("(" * 500 + "true" + ")" * 500, "brackets within each other", True),
        ("{0}.all(a, {0}.all(b, {0}.all(c, true)))".format(list(range(30))), "too costly", True),
    ],
)
def test_a_selector_without_a_verdict_says_why(expression, words, unsupported):
    fault = cel.Expression(expression).verdict(NEW)
    assert words in fault.message and fault.unsupported == unsupported


def test_devices_share_a_run_only_if_they_agree_in_all_that_the_selector_reads():
    uuid = next(value.value for field, value in NEW.values.items() if field.name == "uuid")
    for expression in (f"{A}.uuid == '{uuid}'", f"{A}['uu' + 'id'] == '{uuid}'"):
        verdict = cel.Expression(expression).verdict
        assert [verdict(NEW), verdict(SECOND_NEW)] == [True, False]
    by_model = cel.Expression(f"{A}.architecture == 'Hopper'")
    by_model.verdict(NEW)
    first = by_model.steps
    by_model.verdict(SECOND_NEW)
    assert by_model.steps - first < first / 10


def test_a_selector_that_is_always_slow_is_given_up(monkeypatch):
    monkeypatch.setattr(cel, "_SLOW_SECONDS", -1)
    verdict = cel.Expression(f"{A}.size() > 0").verdict
    verdicts = [verdict(NEW) for _ in range(12)]
    assert verdicts[:8] == [True] * 8 and "too costly" in verdicts[-1].message


@pytest.mark.parametrize("call", ["q.compareTo(q) == 0", r"!'1'.matches('\\pL{20}')"])
def test_a_selector_that_would_stall_the_scheduler_is_given_up_at_its_first_device(call):
    loops = f"cel.bind(l, {list(range(90))}, l.all(a, l.all(b, {' && '.join([call] * 20)})))"
    expression, began = cel.Expression(f"cel.bind(q, quantity('1'), {loops})"), time.thread_time()
    assert "too costly" in expression.verdict(NEW).message
    assert time.thread_time() - began < 5


def test_the_library_is_not_loaded_with_the_scheduler():
    code = "import sys, dibs.daemon; sys.exit(any(name.startswith('cel_') for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
