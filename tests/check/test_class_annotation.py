import pytest

from tests.integration.manifests import job


@pytest.mark.parametrize(
    ("annotations", "status", "said"),
    [
        ({"dibs/class": "service"}, 0, "ok"),
        ({"dibs/class": "notebook"}, 1, "must be batch or service, not 'notebook'"),
        ({"dibs/clas": "service"}, 0, "did you mean 'dibs/class'?"),
    ],
)
def test_class_is_checked(check, annotations, status, said):
    code, lines = check(w=[job("j", 1, annotations=annotations)])
    assert (code, said in lines[0]) == (status, True)
