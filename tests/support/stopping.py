"""Looks at files at each moment at which a kill could leave them."""

import os

import pytest

import feedline as fl


def check_never_partial(write, patterns):
    """While `write` runs, each pattern gives its old records, its new ones, or an error."""

    def read(pattern):
        try:
            return tuple(iter(fl.TFRecordDataset(pattern)))  # An index would be a write too.
        except (fl.DataLossError, FileNotFoundError) as error:
            return type(error)

    seen = {pattern: [read(pattern)] for pattern in patterns}

    def watched(change):
        def run(*arguments, **options):
            change(*arguments, **options)
            for pattern in patterns:
                seen[pattern].append(read(pattern))

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in "replace", "link", "remove", "unlink":
            patch.setattr(os, name, watched(getattr(os, name)))
        write()
    for pattern, states in seen.items():
        assert set(states) <= {states[0], read(pattern), fl.DataLossError}, pattern
    assert fl.DataLossError in seen[patterns[0]]
