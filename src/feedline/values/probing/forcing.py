"""Arrays whose comparisons come out as told, to reach branches that no guessed value reaches."""

import sys
from collections import Counter
from typing import Any

import numpy as np

from feedline.values import nest
from feedline.values.arrays import Array

Decision = tuple[Any, int, int]
"""A comparison: its code object, its place there, and how often it had run before."""

_TESTS = {
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.isnan, np.isinf, np.isfinite, np.isin, np.isclose, np.allclose, np.array_equal),
}
# Later turns of a loop are left alone, so that a forced condition cannot keep it going.
_FORCED_TURNS = 3


class Script:
    """The outcomes to force in one call, and the other comparisons that the call then met."""

    def __init__(self, forced: dict[Decision, bool]) -> None:
        self.forced = forced
        self.alternatives: list[tuple[Decision, bool]] = []
        self._turns: Counter[tuple[Any, int]] = Counter()

    def wrap(self, value: Any) -> Any:
        """`value` with its arrays and NumPy numbers as probes that follow this script."""
        if isinstance(value, np.ndarray | np.number | np.bool_):
            probe = np.asarray(value).view(Probe)
            probe.script = self
            return probe
        if isinstance(value, list | tuple):
            return _map_sequence(self.wrap, value)
        return value

    def decide(self, outcome: Any) -> Any:
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals is globals():
            caller = caller.f_back
        site = caller.f_code, caller.f_lasti
        decision = (*site, self._turns[site])
        self._turns[site] += 1
        if decision in self.forced:
            # Only what comes after the last forced outcome is news.
            self.alternatives.clear()
            return np.full(np.shape(outcome), self.forced[decision])
        if decision[2] < _FORCED_TURNS:
            for choice in (True, False):
                if np.any(outcome != choice):
                    self.alternatives.append((decision, choice))
        return outcome


class Probe(np.ndarray[Any, Any]):
    """An array whose results are probes too. A scalar is one with no dimensions."""

    script: Script

    def __array_finalize__(self, source: Any) -> None:
        self.script = getattr(source, "script", None) or Script({})

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(inputs), **_plain(options))
        return self._follow(ufunc, result)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        # NumPy's own comparisons are not forced, since it is given plain arrays.
        run = np.asarray(self).__array_function__
        return self._follow(function, run(function, (np.ndarray,), _plain(inputs), _plain(options)))

    def _follow(self, operation: Any, result: Any) -> Any:
        return self.script.wrap(self.script.decide(result) if operation in _TESTS else result)

    def __getitem__(self, key: Any) -> Any:
        item = np.asarray(self)[_plain(key)]
        return self.script.wrap(item)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(np.asarray(self)[()])


def _map_sequence(function: Any, items: Any) -> Any:
    mapped = [function(item) for item in items]
    return mapped if isinstance(items, list) else nest.rebuild(items, mapped)


def _plain(value: Any) -> Any:
    if isinstance(value, Probe):
        array: Array = np.asarray(value)
        return array
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return _map_sequence(_plain, value) if isinstance(value, list | tuple) else value
