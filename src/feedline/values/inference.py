"""The type of what a user's function returns, found by calling it on made-up elements.

One recipe that the function accepts is found first. Its sizes, numbers and strings are then
varied in turn, and its comparisons forced both ways. A dimension is fixed if it never changed.
"""

import pickle
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import is_untyped
from feedline.values.elements import nbytes, normalize
from feedline.values.generators import global_generators, set_state, state_of
from feedline.values.nest import Nest
from feedline.values.placeholders import MakeDataset, Maker, Recipe
from feedline.values.probing import trials
from feedline.values.probing.constants import Constants
from feedline.values.probing.effects import protect_files, without_warnings
from feedline.values.probing.forcing import Decision, Script
from feedline.values.probing.isolation import Copier
from feedline.values.probing.watchdog import TimedOut, Watchdog
from feedline.values.reach import generators_of
from feedline.values.specs import TensorSpec, format_spec, merge_specs, spec_of

_FIRST_CALL_SECONDS = 30
_MAX_SINGLE_LEAF_CALLS = 400
_MAX_FORCED_CALLS = 96
_CALLS_IF_RANDOM = 200
_FULL_SEARCHES_PER_FUNCTION = 3
_LARGEST_ORDINARY_NUMBER = 2**16


class _Session:
    """What an inference shares with those inside it, as of a `map` inside a `flat_map`."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup, self.copier, self.watchdog = cleanup, Copier(cleanup), Watchdog(cleanup)
        self.searches: Counter[Any] = Counter()
        self.bases: dict[Any, Recipe] = {}


_session: ContextVar[_Session | None] = ContextVar("feedline_inference", default=None)
_one_at_a_time = threading.RLock()  # Users' classes and generators differ until an inference ends.


def probing() -> bool:
    """Whether this code is being called by type inference, on made-up elements."""
    return _session.get() is not None


def infer_output_spec(
    function: Callable[..., Any],
    input_spec: Nest,
    make_dataset: MakeDataset | None,
    run: Callable[[Callable[..., Any], Nest], Any] = lambda function, element: function(element),
) -> Nest:
    """The nest of specs that covers `run(function, element)` for elements of type `input_spec`."""
    with ExitStack() as cleanup:
        if (session := _session.get()) is None:
            cleanup.enter_context(_one_at_a_time)
            session = _Session(cleanup)
            cleanup.callback(_session.reset, _session.set(session))
            cleanup.enter_context(without_warnings())
            protect_files(probing)
        private = session.copier.copy(function)
        return _Search(session, private, partial(run, private), input_spec, make_dataset).run()


class _Outcome(NamedTuple):
    error: BaseException | None
    seconds: float
    size: int = 0


class _Search:
    def __init__(
        self, session: _Session, function: Any, call: Any, input_spec: Nest, make_dataset: Any
    ) -> None:
        self.session, self.function, self.call = session, function, call
        self.input_spec, self.make_dataset = input_spec, make_dataset
        self.name = getattr(function, "__qualname__", type(function).__name__)
        self.time_limit: float = _FIRST_CALL_SECONDS
        self.base, self.usual = Recipe(), _Outcome(None, 0)
        self.extra_seconds = 0.0  # What calls took beyond the usual.
        self.spec: Nest = None
        self.untyped: set[nest.Path] = set()  # Leaves that were always `[]`, which has no dtype.
        self.accepted: list[Recipe] = []
        self.last_error: BaseException | None = None

    def run(self) -> Nest:
        session, constants = self.session, Constants(self.function)
        key = constants.codes or self.name
        session.searches[key] += 1
        # An inner function comes again for each outer placeholder, which would multiply the calls.
        if session.searches[key] > _FULL_SEARCHES_PER_FUNCTION:
            known = session.bases.get(key, Recipe())
            self.find_base([known, *islice(trials.starting_points(constants), 8)])
            for recipe in trials.nearby(self.base):
                self.attempt(Maker(recipe))
            return self.spec
        generators = global_generators() + generators_of([self.function])
        for each in generators:
            session.cleanup.callback(set_state, each, state_of(each))
        leaves = self.find_base(trials.starting_points(constants))
        base = session.bases[key] = self.base
        draws = _states_of(generators)
        # The first call may have paid for imports and caches.
        self.usual = min(self.usual, self.attempt(Maker(base)), key=lambda each: each.seconds)
        self.time_limit = 0.1 + 10 * self.usual.seconds
        for _ in range(_CALLS_IF_RANDOM if _states_of(generators) != draws else 0):
            self.attempt(Maker(base))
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
        self.force_comparisons()
        return self.spec

    def find_base(self, candidates: Iterable[Recipe]) -> list[Any]:
        """Takes the first recipe that the function accepts, and returns the leaves made from it."""
        errors: list[BaseException] = []
        for recipe in candidates:
            outcome = self.attempt(maker := Maker(recipe))
            if outcome.error is None:
                self.base, self.usual = recipe, outcome
                self.time_limit = 0.1 + 10 * outcome.seconds
                return maker.leaves
            errors.append(outcome.error)
            # Each SpecError may stand for a whole search that failed further in.
            if isinstance(outcome.error, TimedOut) or sum(type(e) is SpecError for e in errors) > 8:
                break
        if isinstance(errors[0], TimedOut):
            raise self.failure("it did not return on a made-up element") from None
        raise self.failure(f"on made-up elements it raises {errors[0]!r}") from errors[0]

    def try_series(self, recipes: list[Recipe], affected: list[int]) -> None:
        """Tries recipes on all leaves at once, then those left over on one leaf at a time.

        A value that one leaf cannot have, such as a label past its table, may suit another.
        """
        refused, not_reached = self.try_until_costly(recipes, None)
        most = max(_MAX_SINGLE_LEAF_CALLS // len(affected), 1)
        budget = self.extra_seconds + 5 * self.time_limit
        for at in affected[:_MAX_SINGLE_LEAF_CALLS] if len(affected) > 1 else ():
            left = refused + not_reached if self.extra_seconds < budget else refused
            self.try_until_costly(left[:most], at)

    def try_until_costly(self, recipes: list[Recipe], only: int | None) -> tuple[list[Recipe], ...]:
        """Returns the recipes that were refused, and those that were not reached."""
        refused = []
        for step, recipe in enumerate(recipes, 1):
            # A number may be a size in several dimensions, so its next step can cost far more.
            seconds, size = (0.05, 2**26) if recipe.number == self.base.number else (0.002, 2**20)
            seconds, size = seconds + 3 * self.usual.seconds, size + 4 * self.usual.size
            for _ in range(2):  # An import or a garbage collection may slow one call.
                maker = Maker(recipe) if only is None else Maker(self.base, {only: recipe})
                outcome = self.attempt(maker)
                self.extra_seconds += outcome.seconds - self.usual.seconds
                if outcome.seconds <= seconds:
                    break
            if outcome.error is not None:
                refused.append(recipe)
            is_stuck = isinstance(outcome.error, TimedOut) and trials.is_small(recipe, self.base)
            if (outcome.seconds > seconds or outcome.size > size) and not is_stuck:
                return refused, recipes[step:]
        return refused, []

    def force_comparisons(self) -> None:
        """Explores the function's paths breadth first, one more forced comparison at a time."""
        queue: deque[dict[Decision, bool]] = deque([{}])
        for _ in range(_MAX_FORCED_CALLS):
            if not queue:
                return
            script, known = Script(queue.popleft()), self.spec
            self.attempt(Maker(self.base, wrap=script.wrap), is_forced=True)
            if not script.forced and self.spec != known:
                # The function treats these arrays unlike real ones, so their results mean nothing.
                self.spec = known
                return
            queue.extend({**script.forced, at: choice} for at, choice in script.alternatives)

    def attempt(self, maker: Maker, is_forced: bool = False) -> _Outcome:
        """Calls the function once, and widens the spec to cover its result."""
        try:
            element = maker.make(self.input_spec, self.make_dataset)
        except SpecError as error:
            raise self.failure(str(error)) from None
        started = time.thread_time()
        try:
            result = normalize(self.session.watchdog.call(self.time_limit, self.call, element))
            size, spec = nbytes(result), spec_of(result)
        except (Exception, TimedOut) as error:
            self.last_error = error
            return _Outcome(error, time.thread_time() - started)
        outcome = _Outcome(None, time.thread_time() - started, size)
        recipe = next(iter(maker.exceptions.values()), maker.recipe)
        try:
            self.widen(spec, result)
            self.accepted.append(recipe)
        except SpecError as error:
            # Forced outcomes may contradict each other, and extreme numbers outgrow every dtype.
            if not is_forced and abs(recipe.number) <= _LARGEST_ORDINARY_NUMBER:
                raise self.failure(f"what it returns depends on its input: {error}") from None
        return outcome

    def widen(self, spec: Nest, result: Nest) -> None:
        leaves = dict(nest.flatten_with_paths(result))
        empty = {at for at, v in leaves.items() if isinstance(v, np.ndarray) and is_untyped(v)}
        if not self.accepted:
            self.spec, self.untyped = spec, empty
        elif spec != self.spec:
            known = _with_dtypes_of(spec, self.spec, self.untyped)
            self.spec = merge_specs(known, _with_dtypes_of(known, spec, empty))
        self.untyped &= empty

    def failure(self, reason: str) -> SpecError:
        return SpecError(
            f"cannot infer what {self.name} returns for {format_spec(self.input_spec)}: {reason}. "
            "Declare the type with output_signature="
        )


def _states_of(generators: list[Any]) -> list[bytes]:
    states = map(state_of, generators)
    return [pickle.dumps(each.numpy() if hasattr(each, "numpy") else each) for each in states]


def _with_dtypes_of(source: Nest, spec: Nest, paths: set[nest.Path]) -> Nest:
    """`spec`, with the dtypes of `source` at `paths`."""
    sources = {at: leaf for at, leaf in nest.flatten_with_paths(source) if at in paths}

    def retype(path: nest.Path, leaf: Any) -> Any:
        other = sources.get(path)
        return TensorSpec(leaf.shape, other.dtype) if isinstance(other, TensorSpec) else leaf

    return nest.map_with_paths(retype, spec) if paths else spec
