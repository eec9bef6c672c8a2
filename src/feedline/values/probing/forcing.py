"""Arrays whose comparisons come out as told, to reach branches that no guessed value reaches."""

import sys
from collections import Counter
from typing import Any

import numpy as np

from feedline.values import nest

_COMPARISONS = {
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.isnan, np.isinf, np.isfinite, np.isin, np.isclose, np.allclose, np.array_equal),
}
_FORCED_TURNS = 3  # Later turns of a loop are left alone, or it would use up all the calls.


class Script:
    """The outcomes to force in one call, by the comparison's place in the code and its turn."""

    def __init__(self, forced: dict[Any, bool]) -> None:
        self.forced = forced
        self.sequels: list[Script] = []  # Each forces one more comparison that the call met.
        self._turns: Counter[Any] = Counter()

    def wrap(self, value: Any) -> Any:
        """`value` with arrays that follow this script. A number becomes one with no dimensions."""
        if not isinstance(value, np.ndarray | np.number | np.bool_):
            return _map_items(self.wrap, value)
        array = np.asarray(value).view(_ScriptedArray)
        array.script = self
        return array

    def decide(self, operation: Any, outcome: Any) -> Any:
        if operation in _COMPARISONS:
            place = sys._getframe(2).f_code, sys._getframe(2).f_lasti
            self._turns[place] += 1
            if (key := (place, self._turns[place])) in self.forced:
                self.sequels.clear()  # An earlier call has reported those met so far.
                outcome = np.full(np.shape(outcome), self.forced[key])
            elif self._turns[place] <= _FORCED_TURNS:
                others = [each for each in (True, False) if np.any(outcome != each)]
                self.sequels += [Script({**self.forced, key: each}) for each in others]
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
