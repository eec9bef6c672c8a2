"""The type of what a user's function returns, found by calling it on made-up elements.

One recipe that the function accepts is found first. Its sizes, numbers and strings are then
varied in turn, and its comparisons forced both ways. A dimension is fixed if it never changed.
"""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import is_untyped
from feedline.values.elements import nbytes, normalize
from feedline.values.nest import Nest
from feedline.values.placeholders import MakeDataset, Maker, Recipe, current_inference, probing
from feedline.values.probing import effects, trials
from feedline.values.probing.constants import Constants, functions_of
from feedline.values.probing.forcing import Script
from feedline.values.probing.isolation import Copier
from feedline.values.probing.watchdog import TimedOut, Watchdog
from feedline.values.specs import TensorSpec, format_spec, merge_specs, spec_of

_FULL_SEARCHES_PER_FUNCTION = 3
_MAX_SINGLE_LEAF_CALLS = 400
_MAX_FORCED_CALLS = 96
_CALLS_IF_RANDOM = 200

_one_at_a_time = threading.RLock()  # Users' classes and generators differ until an inference ends.


def infer_output_spec(
    function: Callable[..., Any],
    input_spec: Nest,
    make_dataset: MakeDataset | None,
    run: Callable[[Callable[..., Any], Nest], Any] = lambda function, element: function(element),
) -> Nest:
    """The nest of specs that covers `run(function, element)` for elements of type `input_spec`."""
    with ExitStack() as cleanup:
        if not probing():
            cleanup.enter_context(_one_at_a_time)
            cleanup.callback(
                current_inference.reset,
                current_inference.set((Copier(cleanup), Watchdog(cleanup), {})),
            )
            effects.silence_warnings(cleanup)
            effects.protect_files(probing)
        copier, watchdog, searches = current_inference.get()
        name = getattr(function, "__qualname__", type(function).__name__)
        private = copier.copy(function)
        has_drawn = effects.restore_generators(private, cleanup)
        call = partial(watchdog.call, partial(run, private))
        search = _Search(name, call, input_spec, make_dataset)
        same = searches.setdefault((name, *[each.__code__ for each in functions_of(private)]), [])
        # An inner function comes again for each outer placeholder, which would multiply the calls.
        if len(same) < _FULL_SEARCHES_PER_FUNCTION:
            same.append(search)
            search.find_base(trials.starting_points(constants := Constants(private)))
            search.vary(constants, has_drawn())
        else:
            search.find_base([*[each.base for each in same], Recipe(), *trials.nearby(Recipe())])
            for recipe in trials.nearby(search.base):
                search.attempt(Maker(recipe))
        return search.spec


class _Search:
    def __init__(self, name: str, call: Any, input_spec: Nest, make_dataset: Any) -> None:
        self.call, self.input_spec, self.make_dataset = call, input_spec, make_dataset
        self.name, self.base = name, Recipe()
        self.usual_seconds = 3.0  # Until a call has succeeded.
        self.spec: Nest = None
        self.untyped: set[nest.Path] = set()  # Leaves that were always `[]`, which has no dtype.
        self.accepted: list[Recipe] = []
        self.last_error: BaseException | None = None

    def find_base(self, candidates: Iterable[Recipe]) -> None:
        """Takes the first recipe that the function accepts."""
        errors = []
        for recipe in candidates:
            error, seconds, size = self.attempt(maker := Maker(recipe))
            if error is None:
                self.base, self.leaves = recipe, maker.leaves
                self.usual_seconds, self.usual_size = seconds, size
                return
            errors.append(error)
            # Each SpecError may stand for a whole search that failed further in.
            if type(error) is TimedOut or sum(type(each) is SpecError for each in errors) > 8:
                break
        raise self.failure(f"on made-up elements it raises {errors[0]!r}") from errors[0]

    def vary(self, constants: Constants, is_random: bool) -> None:
        base, leaves = self.base, self.leaves
        for _ in range(_CALLS_IF_RANDOM if is_random else 1):
            # The first call may have paid for imports and caches.
            self.usual_seconds = min(self.usual_seconds, self.attempt(Maker(base))[1])
        for recipes, affected in trials.series(base, constants, leaves):
            if affected:
                self.try_series(recipes, affected)
        for at in range(min(len(leaves), _MAX_SINGLE_LEAF_CALLS // 2)) if leaves[1:] else ():
            for recipe in trials.nearby(base)[:2]:
                self.attempt(Maker(base, {at: recipe}))
        are_text = {leaf.dtype is bytes for leaf in leaves if hasattr(leaf, "dtype")}
        if False in are_text and all(each.number == base.number for each in self.accepted):
            raise self.failure("it accepts too few made-up numbers") from self.last_error
        if True in are_text and all(each.text == base.text for each in self.accepted):
            raise self.failure("it accepts too few made-up strings") from self.last_error
        scripts = [Script({})]  # It grows meanwhile, so paths are explored breadth first.
        for script in islice(scripts, _MAX_FORCED_CALLS):
            known = self.spec
            self.attempt(Maker(base, wrap=script.wrap), is_forced=True)
            if not script.forced and self.spec != known:
                # The function treats these arrays unlike real ones, so their results mean nothing.
                self.spec = known
                break
            scripts += script.sequels

    def try_series(self, recipes: list[Recipe], affected: list[int]) -> None:
        """Tries recipes on all leaves at once, then those left over on one leaf at a time.

        A value that one leaf cannot have, such as a label past its table, may suit another.
        """
        refused, not_reached = self.try_until_costly(recipes, None)
        most = max(_MAX_SINGLE_LEAF_CALLS // len(affected), 1)
        budget = 0.5 + 50 * self.usual_seconds  # For what calls take beyond the usual.
        for at in affected[:_MAX_SINGLE_LEAF_CALLS] if affected[1:] else ():
            left = (refused + not_reached if budget > 0 else refused)[:most]
            started = time.thread_time()
            self.try_until_costly(left, at)
            budget -= max(time.thread_time() - started - len(left) * self.usual_seconds, 0)

    def try_until_costly(self, recipes: list[Recipe], only: int | None) -> tuple[list[Recipe], ...]:
        """Returns the recipes that were refused, and those that were not reached."""
        refused = []
        for step, recipe in enumerate(recipes, 1):
            # A number may be a size in several dimensions, so its next step can cost far more.
            slack, room = (0.05, 2**26) if recipe.number == self.base.number else (0.002, 2**20)
            for _ in range(2):  # An import or a garbage collection may slow one call.
                maker = Maker(recipe) if only is None else Maker(self.base, {only: recipe})
                error, seconds, size = self.attempt(maker)
                if not (is_slow := seconds > slack + 3 * self.usual_seconds):
                    break
            if error is not None:
                refused.append(recipe)
            is_stuck = type(error) is TimedOut and trials.is_small(recipe, self.base)
            if (is_slow or size > room + 4 * self.usual_size) and not is_stuck:
                return refused, recipes[step:]
        return refused, []

    def attempt(self, maker: Maker, is_forced: bool = False) -> tuple[Any, float, int]:
        """One call, whose result widens the spec. Returns its error, its seconds and its size."""
        try:
            element = maker.make(self.input_spec, self.make_dataset)
        except SpecError as error:
            raise self.failure(str(error)) from None
        started = time.thread_time()
        try:
            result = normalize(self.call(element, 0.1 + 10 * self.usual_seconds))
            size, spec = nbytes(result), spec_of(result)
        except effects.SideEffect as error:
            raise self.failure(str(error)) from error
        except (Exception, TimedOut) as error:
            self.last_error = error
            return error, time.thread_time() - started, 0
        seconds = time.thread_time() - started
        recipe = next(iter(maker.exceptions.values()), maker.recipe)
        try:
            self.widen(spec, result)
            self.accepted.append(recipe)
        except (SpecError, ValueError) as error:
            # Forced outcomes may contradict each other, and extreme numbers outgrow every dtype.
            if not is_forced and abs(recipe.number) <= 2**16:
                raise self.failure(f"what it returns depends on its input: {error}") from None
        return None, seconds, size

    def widen(self, spec: Nest, result: Nest) -> None:
        leaves = nest.flatten_with_paths(result)
        empty = {at for at, leaf in leaves if isinstance(leaf, np.ndarray) and is_untyped(leaf)}

        def merge(at: nest.Path, known: Any, new: Any) -> Any:
            if type(known) is type(new) is TensorSpec and (at in empty or at in self.untyped):
                dtype = known.dtype if at in empty else new.dtype
                known, new = TensorSpec(known.shape, dtype), TensorSpec(new.shape, dtype)
            return merge_specs(known, new, at)

        if not self.accepted:
            self.spec, self.untyped = spec, empty
        elif spec != self.spec:
            self.spec = nest.map_with_paths(merge, self.spec, spec)
        self.untyped &= empty

    def failure(self, reason: str) -> SpecError:
        return SpecError(
            f"cannot infer what {self.name} returns for {format_spec(self.input_spec)}: {reason}. "
            "Declare the type with output_signature="
        )
