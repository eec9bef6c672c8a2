"""Arrays whose comparisons come out as told, to reach branches that no guessed value reaches."""

import sys
from collections import Counter
from typing import Any

import numpy as np

from feedline.values import nest

Decision = tuple[Any, int, int]  # A comparison's code object, place there, and earlier runs.

_COMPARISONS = {
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.isnan, np.isinf, np.isfinite, np.isin, np.isclose, np.allclose, np.array_equal),
}
_FORCED_TURNS = 3  # Later turns of a loop are left alone, or it would use up all the calls.


class Script:
    """The outcomes to force in one call, and the other comparisons that the call then met."""

    def __init__(self, forced: dict[Decision, bool]) -> None:
        self.forced = forced
        self.alternatives: list[tuple[Decision, bool]] = []
        self._turns: Counter[tuple[Any, int]] = Counter()

    def wrap(self, value: Any) -> Any:
        """`value` with arrays that follow this script. A number becomes one with no dimensions."""
        if not isinstance(value, np.ndarray | np.number | np.bool_):
            return _map_items(self.wrap, value)
        array = np.asarray(value).view(_ScriptedArray)
        array.script = self
        return array

    def decide(self, operation: Any, outcome: Any) -> Any:
        if operation not in _COMPARISONS:
            return self.wrap(outcome)
        caller = sys._getframe(2)
        site = caller.f_code, caller.f_lasti
        decision = (*site, self._turns[site])
        self._turns[site] += 1
        if decision in self.forced:
            self.alternatives.clear()  # An earlier call has reported those met so far.
            outcome = np.full(np.shape(outcome), self.forced[decision])
        elif decision[2] < _FORCED_TURNS:
            self.alternatives += [(decision, c) for c in (True, False) if np.any(outcome != c)]
        return self.wrap(outcome)


class _ScriptedArray(np.ndarray[Any, Any]):
    """NumPy itself is given plain arrays, so that its own comparisons are not forced."""

    def __array_finalize__(self, source: Any) -> None:
        self.script: Script = getattr(source, "script", None) or Script({})

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(inputs), **_plain(options))
        return self.script.decide(ufunc, result)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        run = np.asarray(self).__array_function__
        result = run(function, (np.ndarray,), _plain(inputs), _plain(options))
        return self.script.decide(function, result)

    def __getitem__(self, key: Any) -> Any:
        return self.script.wrap(np.asarray(self)[_plain(key)])

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(np.asarray(self)[()])


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _ScriptedArray) else _map_items(_plain, value)


def _map_items(function: Any, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return nest.rebuild(value, list(map(function, value)))
    return list(map(function, value)) if isinstance(value, list) else value
