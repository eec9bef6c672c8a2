"""The type of what a user's function returns, found by calling it on made-up elements.

One recipe that the function accepts is found first. Its sizes, numbers and strings are then
varied in turn, and its comparisons forced both ways. A dimension is fixed if it never changed.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import is_untyped
from feedline.values.elements import nbytes, normalize
from feedline.values.nest import Nest
from feedline.values.placeholders import MakeDataset, Recipe, Variant, placeholder
from feedline.values.probing import recipes
from feedline.values.probing.constants import Constants
from feedline.values.probing.forcing import Decision, Script
from feedline.values.probing.guard import Generators, Runaway, call_within, without_traces
from feedline.values.probing.isolation import Isolation
from feedline.values.specs import ArraySpec, TensorSpec, format_spec, merge_specs, spec_of

_FIRST_CALL_SECONDS = 30
_MAX_SINGLE_LEAF_CALLS = 400
_COSTLY_SWEEP_PATIENCES = 5
_MAX_FORCED_CALLS = 96
_CALLS_IF_RANDOM = 200
_FULL_SEARCHES_PER_FUNCTION = 3
_LARGEST_ORDINARY_NUMBER = 2**16


@dataclass
class _Session:
    """What the inferences under one outermost call have learnt, by the code of the function.

    A function inside `flat_map` is inferred again for each placeholder of the outer one. Only the
    first few times are thorough, or the cost would multiply with each level.
    """

    searches: Counter[Any] = field(default_factory=Counter)
    bases: dict[Any, Recipe] = field(default_factory=dict)
    isolation: Isolation = field(default_factory=Isolation)
    generators: Generators = field(default_factory=Generators)


_session: ContextVar[_Session | None] = ContextVar("feedline_inference", default=None)


_one_at_a_time = threading.RLock()
"""An inference changes users' classes and generators until it ends."""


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
    with ExitStack() as stack:
        session = _session.get()
        if session is None:
            session = _Session()
            stack.enter_context(_one_at_a_time)
            stack.callback(_session.reset, _session.set(session))
            stack.enter_context(without_traces(session.generators))
            stack.callback(session.isolation.close)
        session.generators.watch(function)
        private = session.isolation.of(function)
        return _Search(partial(run, private), input_spec, make_dataset, private).run(session)


@dataclass
class _Trial:
    """One call of the function."""

    variant: Variant
    spec: Nest = None
    untyped: frozenset[nest.Path] = frozenset()
    """The leaves that were empty lists, whose dtype says nothing."""
    error: BaseException | None = None
    seconds: float = 0
    size: int = 0


class _Search:
    def __init__(
        self,
        call: Callable[[Nest], Any],
        input_spec: Nest,
        make_dataset: MakeDataset | None,
        function: Any,
    ) -> None:
        self.call, self.input_spec, self.make_dataset = call, input_spec, make_dataset
        self.name = getattr(function, "__qualname__", type(function).__name__)
        self.constants = Constants(function)
        self.calls = 0
        self.patience: float = _FIRST_CALL_SECONDS
        self.usual_seconds = 0.0
        self.extra_seconds = 0.0
        """What calls took beyond the usual, which is the cost of the values that were tried."""
        self.base = Recipe()
        self.spec: Nest = None
        self.untyped: frozenset[nest.Path] = frozenset()
        self.accepted: list[Recipe] = []
        self.last_error: BaseException | None = None

    def run(self, session: _Session) -> Nest:
        key = frozenset(self.constants.codes) or self.name
        session.searches[key] += 1
        thorough = session.searches[key] <= _FULL_SEARCHES_PER_FUNCTION
        candidates: Iterable[Recipe] = recipes.starting_points(self.constants)
        if not thorough:
            candidates = [session.bases.get(key, self.base), *islice(candidates, 8)]
        first = self.find_base(candidates)
        session.bases[key] = self.base
        self.spec, self.untyped = first.spec, first.untyped
        if thorough:
            self.vary_everything(first, session.generators)
        else:
            self.patience = 0.1 + 10 * first.seconds
            for recipe in recipes.few(self.base):
                self.record(self.attempt(recipe))
        return self.spec

    def find_base(self, candidates: Iterable[Recipe]) -> _Trial:
        errors: list[BaseException] = []
        for recipe in candidates:
            trial = self.attempt(recipe)
            if trial.error is None:
                self.base = recipe
                return trial
            errors.append(trial.error)
            # Each SpecError may stand for a whole search that failed further in.
            if isinstance(trial.error, Runaway) or sum(type(e) is SpecError for e in errors) > 8:
                break
        if isinstance(errors[0], Runaway):
            raise self.failure("it did not return on a made-up element") from None
        raise self.failure(f"on made-up elements it raises {errors[0]!r}") from errors[0]

    def vary_everything(self, first: _Trial, generators: Generators) -> None:
        base, constants, leaves = self.base, self.constants, first.variant.made
        # The first call may have paid for imports and caches.
        states = generators.mark()
        usual = self.record(self.attempt(base))
        is_random = generators.mark() != states
        seconds = self.usual_seconds = min(first.seconds, usual.seconds)
        self.patience = 0.1 + 10 * seconds

        def grew(trial: _Trial) -> bool:
            return trial.seconds > 0.002 + 3 * seconds or trial.size > 2**20 + 4 * first.size

        def is_large(trial: _Trial) -> bool:
            return trial.seconds > 0.05 + 3 * seconds or trial.size > 2**26 + 4 * first.size

        arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, ArraySpec)}
        textual = [at for at, leaf in arrays.items() if leaf.dtype is bytes]
        numeric = [at for at in arrays if at not in textual]
        unknown = {at: _unknown_sizes(leaf, base) for at, leaf in enumerate(leaves)}
        sized = [at for at, count in unknown.items() if count]
        if any(leaf.shape is None for leaf in arrays.values()):
            self.sweep(recipes.ranks(base), sized, is_large)
        if sized:
            self.sweep(recipes.sizes(base, constants, max(unknown.values())), sized, is_large)
            if max(unknown.values()) > 1:
                self.sweep(recipes.oblong_sizes(base, constants), sized, is_large)
        for sign in (1, -1):
            self.sweep(recipes.numbers(base, constants, sign), numeric, grew)
        self.sweep(recipes.texts(base, constants), textual, is_large)
        if len(leaves) > 1:
            for at in range(min(len(leaves), _MAX_SINGLE_LEAF_CALLS // 2)):
                for recipe in recipes.single_leaf_changes(base):
                    self.record(self.attempt(recipe, at))
        for _ in range(_CALLS_IF_RANDOM if is_random else 0):
            self.record(self.attempt(base))
        if numeric and all(recipe.number == base.number for recipe in self.accepted):
            raise self.failure("it accepts too few made-up numbers") from self.last_error
        if textual and all(recipe.text == base.text for recipe in self.accepted):
            raise self.failure("it accepts too few made-up strings") from self.last_error
        self.force_comparisons()

    def sweep(
        self, ascending: list[Recipe], leaves: list[int], too_costly: Callable[[_Trial], bool]
    ) -> None:
        """Tries recipes until they get too costly, then those left over on one leaf at a time.

        A value that one leaf cannot have (a label past its table) may tell about another.
        """
        refused, unreached = self.climb(ascending, None, too_costly) if leaves else ([], [])
        if len(leaves) > 1:
            most = max(_MAX_SINGLE_LEAF_CALLS // len(leaves), 1)
            budget = self.extra_seconds + _COSTLY_SWEEP_PATIENCES * self.patience
            for at in leaves[:_MAX_SINGLE_LEAF_CALLS]:
                costly = unreached if self.extra_seconds < budget else []
                self.climb((refused + costly)[:most], at, too_costly)

    def climb(
        self, ascending: list[Recipe], only: int | None, too_costly: Callable[[_Trial], bool]
    ) -> tuple[list[Recipe], list[Recipe]]:
        """Returns the recipes that were refused, and those that were not reached."""
        refused = []
        for step, recipe in enumerate(ascending, 1):
            trial = self.record(self.attempt(recipe, only))
            if too_costly(trial):
                # An import or a garbage collection may have been to blame.
                trial = self.record(self.attempt(recipe, only))
            if trial.error is not None:
                refused.append(recipe)
            # A loop may spin on zero or on nothing, and yet end on what comes after.
            spun = isinstance(trial.error, Runaway) and recipes.is_slight(recipe, self.base)
            if trial.variant.clipped or (too_costly(trial) and not spun):
                return refused, ascending[step:]
        return refused, []

    def force_comparisons(self) -> None:
        """Explores the function's paths breadth first, one more forced comparison at a time."""
        queue: deque[dict[Decision, bool]] = deque([{}])
        for _ in range(_MAX_FORCED_CALLS):
            if not queue:
                return
            script = Script(queue.popleft())
            trial = self.attempt(self.base, script=script)
            known = self.spec
            # Forced outcomes may contradict each other, and lead where no value can.
            self.record(trial, lenient=True)
            if not script.forced and self.spec != known:
                # The function tells probes from real values, so they say nothing about it.
                self.spec = known
                return
            queue.extend({**script.forced, at: choice} for at, choice in script.alternatives)

    def attempt(
        self, recipe: Recipe, only: int | None = None, script: Script | None = None
    ) -> _Trial:
        self.calls += 1
        wrap = script.wrap if script else None
        trial = _Trial(Variant(self.calls, recipe, only, self.base, wrap))
        try:
            element = placeholder(self.input_spec, trial.variant, self.make_dataset)
        except SpecError as error:
            raise self.failure(str(error)) from None
        started = time.thread_time()
        try:
            result = call_within(self.patience, self.constants.codes, self.call, element)
            result = normalize(result)
            trial.size, trial.spec = nbytes(result), spec_of(result)
        except (Exception, Runaway) as error:
            trial.error = self.last_error = error
            return trial
        finally:
            trial.seconds = time.thread_time() - started
            self.extra_seconds += trial.seconds - self.usual_seconds
        trial.untyped = frozenset(
            path
            for path, leaf in nest.flatten_with_paths(result)
            if isinstance(leaf, np.ndarray) and is_untyped(leaf)
        )
        return trial

    def record(self, trial: _Trial, lenient: bool = False) -> _Trial:
        """Widens the spec to cover a call's result."""
        if trial.error is not None:
            return trial
        recipe = trial.variant.recipe
        try:
            known = _borrow_dtypes(self.spec, self.untyped, trial.spec)
            self.spec = merge_specs(known, _borrow_dtypes(trial.spec, trial.untyped, known))
        except SpecError as error:
            # Python arithmetic on extreme numbers can outgrow every dtype.
            if lenient or not abs(recipe.number) <= _LARGEST_ORDINARY_NUMBER:
                return trial
            raise self.failure(f"what it returns depends on its input: {error}") from None
        self.untyped &= trial.untyped
        self.accepted.append(recipe)
        return trial

    def failure(self, reason: str) -> SpecError:
        return SpecError(
            f"cannot infer what {self.name} returns for {format_spec(self.input_spec)}: {reason}. "
            "Declare the type with output_signature="
        )


def _unknown_sizes(leaf: Any, base: Recipe) -> int:
    """How many sizes a placeholder chooses. A dataset's length and a sparse count are one."""
    if not isinstance(leaf, ArraySpec):
        return 1
    count = max(base.rank, 1) if leaf.shape is None else leaf.shape.count(None)
    return count if isinstance(leaf, TensorSpec) else max(count, 1)


def _borrow_dtypes(spec: Nest, paths: frozenset[nest.Path], other: Nest) -> Nest:
    if not paths:
        return spec
    others = dict(nest.flatten_with_paths(other))

    def borrow(path: nest.Path, leaf: Any) -> Any:
        lender = others.get(path) if path in paths else None
        return TensorSpec(leaf.shape, lender.dtype) if isinstance(lender, TensorSpec) else leaf

    return nest.map_with_paths(borrow, spec)
