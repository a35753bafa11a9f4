import pytest

from dibs_shim.runtime.gatekeepers import Gatekeeper, Gatekeepers


@pytest.mark.parametrize(
    ("group", "operation", "resource", "covers"),
    [
        ("", "CREATE", "pods/binding", True),
        ("*", "*", "*/*", True),
        ("", "CREATE", "pods/*", True),
        ("", "CREATE", "*/binding", True),
        ("*", "*", "*", False),
        ("", "CREATE", "pods", False),
        ("", "UPDATE", "pods/binding", False),
        ("apps", "CREATE", "*/*", False),
    ],
)
@pytest.mark.parametrize(
    "around",
    [
        lambda rule: {"webhooks": [{}, {"rules": [rule]}]},
        lambda rule: {"spec": {"matchConstraints": {"resourceRules": [rule]}}},
    ],
    ids=["webhook", "policy"],
)
def test_binds_are_rehearsed_only_while_a_rule_covers_them(around, group, operation, resource, covers):
    told = []
    keepers = Gatekeepers(told.append)
    rule = {"apiGroups": [group], "operations": [operation], "resources": [resource]}

    keepers.changed(Gatekeeper.from_data({"metadata": {"uid": "1"}, **around(rule)}))
    keepers.gone("1")

    assert told == [covers, False]
