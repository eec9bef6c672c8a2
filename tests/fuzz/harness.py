"""The table of targets, and what they share."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from support.portable import portable_kernels

from feedline import limits
from feedline.tables import store
from feedline.values.codec import encode_value

# Low enough that an allocation which no limit governs stands out.
_LIMITS = {
    "max_record_bytes": 2**22,
    "max_inflated_bytes": 2**22,
    "max_padded_bytes": 2**24,
    "max_image_pixels": 2**18,
}


class Target(NamedTuple):
    run: Callable[..., None]
    """Raises if the outcome is neither a result nor a documented error."""
    seeds: Callable[[], Iterable[dict]]
    """Sound arguments for `run`, the same in every process."""
    runs: int
    """How many damaged inputs the short run tries."""


TARGETS: dict[str, Target] = {}


def target(seeds, runs):
    def register(run):
        TARGETS[run.__name__] = Target(run, seeds, runs)
        return run

    return register


@contextmanager
def low_limits():
    # AddressSanitizer takes time over each byte of a table's segments, used or not.
    with mock.patch.multiple(limits, **_LIMITS), mock.patch.object(store, "_SEGMENT_BYTES", 2**22):
        yield


def pick(number, options):
    return options[number % len(options)]


@contextmanager
def scratch_folder():
    """An empty folder, which also holds the indexes that are made meanwhile."""
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDLINE_CACHE_DIR", name)
        yield Path(name)


def outcome(call, *errors):
    """What `call` returns, or the message of one of `errors`."""
    try:
        return call()
    except errors as error:
        return str(error)


def on_both_paths(call, *errors):
    """The outcome, which must be the same bits from the fast and the portable kernels."""
    fast = outcome(call, *errors)
    with portable_kernels():
        portable = outcome(call, *errors)
    assert encode_value(fast) == encode_value(portable), "the portable kernels disagree"
    return fast


def drain(elements, *errors):
    """Reads on past `errors`, as an iterator's consumer may."""
    with iter(elements) as iterator:
        return [outcome(lambda: next(iterator, None), *errors) for _ in range(24)]
