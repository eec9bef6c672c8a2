"""The check that a pipeline resumes exactly."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import msgpack

from feedline.dataset.dataset import Dataset
from feedline.dataset.iterator import Iterator
from feedline.testing.equality import assert_equal

State = dict[str, Any]


class Raised(NamedTuple):
    """An error in the stream. It must come again at the same place."""

    type: str


class Unbroken(NamedTuple):
    states: list[State]
    """Before each event, after the last, and if the epoch ended, after its end."""
    events: list[Any]
    next_epoch: list[Any]


def assert_resumable(
    make_dataset: Callable[[], Dataset],
    max_elements: int = 100,
    positions: Iterable[int] | None = None,
    new_process: bool = False,
    allow_errors: bool = False,
) -> None:
    """Raises AssertionError unless a restore gives exactly the rest of the unbroken run.

    `make_dataset` must build the pipeline anew on each call. A state is saved at every position
    among the first `max_elements` (or at `positions`), and restored into a new pipeline; it is
    saved and restored once more one element later, and the next epoch is compared too.

    With `new_process` the restores run in another interpreter, which exposes functions that depend
    on such things as the order of a set. With `allow_errors`, an error counts as an element.
    """
    dataset = make_dataset()
    unbroken = _run_unbroken(dataset, max_elements, allow_errors)
    wanted = range(len(unbroken.states)) if positions is None else positions
    check = _Check(make_dataset, unbroken, max_elements, list(wanted), allow_errors)
    if new_process:
        _run_elsewhere(check)
    else:
        check()


def _events(iterator: Iterator, count: int, allow_errors: bool) -> list[Any]:
    events: list[Any] = []
    while len(events) < count:
        try:
            events.append(next(iterator))
        except StopIteration:
            break
        except Exception as error:
            if not allow_errors:
                raise
            events.append(Raised(type(error).__name__))
    return events


def _saved(iterator: Iterator) -> State:
    """The state after a trip through a format that holds only plain data."""
    state: State = msgpack.unpackb(msgpack.packb(iterator.state_dict(), strict_types=True))
    return state


def _run_unbroken(dataset: Dataset, count: int, allow_errors: bool) -> Unbroken:
    iterator = iter(dataset)
    states: list[State] = [_saved(iterator)]
    events: list[Any] = []
    while len(states) - 1 == len(events) < count:
        events += _events(iterator, 1, allow_errors)
        states.append(_saved(iterator))
    return Unbroken(states, events, _events(iter(dataset), count, allow_errors))


class _Check(NamedTuple):
    make_dataset: Callable[[], Dataset]
    unbroken: Unbroken
    limit: int
    positions: list[int]
    allow_errors: bool

    def __call__(self) -> None:
        for position in self.positions:
            if position < len(self.unbroken.states):
                self._resume_at(position)

    def _resume_at(self, position: int) -> None:
        state, rest = self.unbroken.states[position], self.unbroken.events[position:]
        count = max(self.limit - position, 0)
        after = f"after a restore at position {position}"

        dataset = self.make_dataset()
        first = iter(dataset)
        first.load_state_dict(state)
        if _saved(first) != state:
            raise AssertionError(f"{after}, saving gives another state")
        head = _events(first, min(count, 1), self.allow_errors)
        later = _saved(first)
        tail = _events(first, count - len(head), self.allow_errors)
        assert_equal(head + tail, rest, f"{after}, the rest")

        second = iter(self.make_dataset())
        _events(second, 1, self.allow_errors)
        second.load_state_dict(later)
        tail = _events(second, count - len(head), self.allow_errors)
        assert_equal(head + tail, rest, f"{after} and another one element later, the rest")

        if position in (self.positions[0], self.positions[-1]):
            following = _events(iter(dataset), self.limit, self.allow_errors)
            assert_equal(following, self.unbroken.next_epoch, f"{after}, the next epoch")


_CHILD = """
import pickle, sys
with open(sys.argv[1], "rb") as file:
    sys.path[:] = pickle.load(file)
    pickle.load(file)()
"""


def _run_elsewhere(check: _Check) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "check")
        path.write_bytes(pickle.dumps(sys.path) + _pickled(check))
        child = subprocess.run(
            [sys.executable, "-c", _CHILD, path],
            env={**os.environ, "PYTHONHASHSEED": "random"},
            capture_output=True,
            text=True,
            errors="replace",
        )
    if child.returncode:
        raise AssertionError(f"in a new process:\n{child.stderr}")


def _pickled(check: _Check) -> bytes:
    # A test module is often not importable by its name, so its code travels by value.
    module = sys.modules.get(getattr(check.make_dataset, "__module__", ""))
    by_value = module and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    if module and by_value and not module.__name__.startswith(("feedline", "functools")):
        cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(check))
        finally:
            cloudpickle.unregister_pickle_by_value(module)
    return bytes(cloudpickle.dumps(check))
