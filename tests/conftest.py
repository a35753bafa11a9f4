import pkgutil
from dataclasses import FrozenInstanceError
from importlib import import_module

import pytest
import structlog

import dibs_core

# These tests compile Go programs, so they run only when they are named, as by `make operators`.
collect_ignore = ["operators", "karpenter", "kubelet"]


def pytest_configure():
    """`@record` freezes a class for the type checker alone. In the tests it is frozen at run time too."""
    for module in pkgutil.walk_packages(dibs_core.__path__, "dibs_core."):
        for record in filter(_is_record, vars(import_module(module.name)).values()):
            record.__setattr__, record.__delattr__ = _set_once, _refuse


@pytest.fixture(autouse=True)
def _default_logs():
    """A command that a test runs in this process points the log at a stream that is closed afterwards."""
    yield
    structlog.reset_defaults()


def _is_record(value):
    options = getattr(value, "__dataclass_params__", None)
    return isinstance(value, type) and options is not None and options.unsafe_hash and not options.frozen


def _set_once(record, name, value):
    """A slot is empty until `__init__` fills it."""
    if hasattr(record, name):
        _refuse(record, name)
    object.__setattr__(record, name, value)


def _refuse(record, name):
    raise FrozenInstanceError(f"cannot change {type(record).__name__}.{name}")
