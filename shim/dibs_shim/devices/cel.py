"""Device selectors, run by the CEL library. Import this only where needed: the library takes 15 MB."""

import re
import time
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from dibs_shim.devices.cel_library import LIBRARY
from dibs_shim.devices.cel_text import rewritten
from dibs_shim.devices.cel_types import FUNCTIONS, Deadline, as_cel
from dibs_shim.rules.device_records import Device, Fault, Field

_SLOW_SECONDS = 0.001
_SLOW_RUNS = 8
"""A selector is given up when so many runs, and one in twenty besides, have been slow."""
_LONGEST_SECONDS = 0.02
"""Or at once, when it takes this long twice for one device. Once may be the machine's fault."""
_STEPS_PER_RUN = 40
_STEPS_PER_OVERRUN = 20_000
_MOST_VERDICTS = 256

_DOMAIN = r"""device\s*\.\s*(attributes|capacity)\s*\[\s*['"]([\w.-]+)['"]\s*\]"""
_FIELD = re.compile(
    rf"\b(?:{_DOMAIN}\s*\.\??\s*(\w+)\b(?!\s*\()|device\s*\.\s*(?:driver|allowMultipleAllocations)\b)"
)
_MIXED_NUMBERS = re.compile(r"overload for '_[<>]=?_' applied to '\((?:u?int|double), (?:u?int|double)\)")

_ENVIRONMENT = cel.NewEnv(
    variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
    extensions=[
        ext_strings.ExtStrings(),
        ext_bindings.ExtBindings(),
        ext_optional.ExtOptional(),
        ext_lists.ExtLists(),
    ],
    functions=FUNCTIONS + LIBRARY,
)


class Expression:
    def __init__(self, text: str) -> None:
        self.steps = 0
        """The work that it has done so far."""
        self._text = text
        self._runs = self._slow_runs = 0
        self._verdicts: dict[Hashable, bool | Fault] = {}
        self._fields = None
        """All that it reads, if its text shows that. Devices that agree in these share one run."""
        if "device" not in _FIELD.sub("", text):
            self._fields = [Field(*found) for found in dict.fromkeys(_FIELD.findall(text)) if found[0]]
        self._program: cel.Expression | Fault
        try:
            self._program = _compile(rewritten(text))
        except (RuntimeError, ValueError) as error:
            self._program = self._fault(f"uses CEL that dibs lacks: {_cause(str(error))}", unsupported=True)

    def verdict(self, device: Device) -> bool | Fault:
        self.steps += 2
        if self._fields is None:
            return self._run(device)
        key = (device.id[0], device.shared, *map(device.values.get, self._fields))
        if (verdict := self._verdicts.get(key)) is None:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts.clear()
            verdict = self._verdicts[key] = self._run(device)
        return verdict

    def _run(self, device: Device) -> bool | Fault:
        if isinstance(self._program, Fault):
            return self._program
        data: dict[str, Any] = {"driver": device.id[0], "attributes": {}, "capacity": {}}
        data["allowMultipleAllocations"] = device.shared
        for (section, domain, name), value in device.values.items():
            data[section].setdefault(domain, {})[name] = as_cel(value)
        try:
            result = self._evaluate(self._program, data)
        except RuntimeError as error:
            self._program = self._fault(f"is too costly for dibs: {_cause(str(error))}", unsupported=True)
            return self._program
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() == cel.Type.ERROR:
            return self._fault(f"fails: {_cause(result.value())}")
        return self._fault(f"gives a value of type {result.type().name().lower()}, not a bool")

    def _evaluate(self, program: cel.Expression, data: dict[str, Any]) -> cel.Value:
        for _ in range(2):
            began = time.thread_time()
            Deadline.at = began + _LONGEST_SECONDS
            result = program.eval(data={"device": data})
            if (ended := time.thread_time()) <= Deadline.at:
                self._note_run(ended - began)
                return result
            self.steps += _STEPS_PER_OVERRUN
        raise RuntimeError(f"it takes more than {_LONGEST_SECONDS * 1000:g} ms for one device")

    def _note_run(self, seconds: float) -> None:
        self.steps += _STEPS_PER_RUN
        self._runs += 1
        self._slow_runs += seconds > _SLOW_SECONDS
        if self._slow_runs > _SLOW_RUNS + self._runs / 20:
            cause = f"it takes more than {_SLOW_SECONDS * 1000:g} ms for one device"
            self._program = self._fault(f"is too costly for dibs: {cause}", unsupported=True)

    def _fault(self, what: str, unsupported: bool = False) -> Fault:
        text = " ".join(self._text.split())
        return Fault(f"`{text if len(text) <= 200 else text[:200] + '...'}` {what}", unsupported)


compiled = lru_cache(maxsize=256)(Expression)


def _compile(text: str) -> cel.Expression:
    try:
        return _ENVIRONMENT.compile(text)
    except RuntimeError as error:
        if not all(map(_MIXED_NUMBERS.search, re.findall(r"ERROR: <input>.*", str(error)) or [""])):
            raise
    # Like Kubernetes, the library can compare an int with a double. Only its type checker cannot.
    return _ENVIRONMENT.compile(text, disable_check=True)


def _cause(error: str) -> str:
    """The first line, without the library's codes."""
    line = error.partition("\n")[0]
    return re.sub(r"^(?:[A-Z_]+: )*(?:<input>:\S+ )?| \(in container ''\)| \[[A-Z_]+\]$", "", line)[:200]
