"""A misspelt protection is stopped before it is in force, but a file that YuniKorn accepts still loads."""

import pytest

from dibs.webhook.queues import validate
from dibs_shim.queuefile import parse
from tests.app.test_webhook_input import config_map, request
from tests.queuefile.files import tree

TYPOS = [
    ("properties: {preemption.policy: disable}", "preemption.policy must be one of default, fence, disabled"),
    ("properties: {priority.policy: fenced}", "priority.policy must be one of default, fence, not 'fenced'"),
    ("parent: true, childtemplate: {properties: {preemption.policy: 'off'}}", "not 'off'"),
]


@pytest.mark.parametrize(("setting", "cause"), TYPOS)
def test_a_bad_policy_is_an_error_for_check_and_the_webhook_and_a_warning_for_run(check, setting, cause):
    text = tree(f"name: a, {setting}")

    status, (line, _) = check(queues=text)
    warnings = parse(text.encode(), "queues.yaml").warnings

    assert status == 1
    assert line.startswith("queues.yaml:4: error: ")
    assert cause in line
    assert cause in validate(request(config_map(text))).refusal
    assert any(cause in warning.text for warning in warnings)


def test_the_webhook_lets_a_stored_typo_be_left_or_mended():
    bad, good = (
        config_map(tree(f"name: a, properties: {{preemption.policy: {value}}}"))
        for value in ("disable", "' Disabled'")
    )

    assert not validate(request(bad, bad)).refusal
    assert not validate(request(good, bad)).refusal
    assert validate(request(bad, good)).refusal


def test_a_bad_value_of_another_property_stays_a_warning(check):
    status, (line, _) = check(queues=tree("name: a, properties: {application.sort.policy: fare}"))

    assert status == 0
    assert ": warning: application.sort.policy must be one of" in line
