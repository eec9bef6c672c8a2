"""An argument given by position must mean what it does in TensorFlow."""

import inspect
import operator
from types import ModuleType

import pytest
import tensorflow as tf

import feedline.tf as ours
from feedline.tf.compat.v1 import tables

NAMESPACES = ["", *sorted(set(ours._NAMESPACES) - {"compat", "raw_ops", "errors", "train"})]
NEVER_CALLED = {"DType", "Dataset", "NumpyIterator"}
"""Only TensorFlow itself calls these classes, with objects of its own."""
BY_POSITION = inspect.Parameter.POSITIONAL_OR_KEYWORD


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [each.name for each in found if each.kind is BY_POSITION]


def shared_functions(real, own, namespace):
    if namespace:
        real, own = getattr(real, namespace), getattr(own, namespace)
    for name in dir(real):
        mine = None if name[0] == "_" else getattr(own, name, None)
        if callable(mine) and not isinstance(mine, ModuleType) and name not in NEVER_CALLED:
            yield f"{namespace}.{name}".lstrip("."), getattr(real, name), mine


def agree(mine, theirs):
    return mine[: len(theirs)] == theirs[: len(mine)]


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_version_2(namespace):
    assert [
        (name, parameters(theirs), parameters(mine))
        for name, theirs, mine in shared_functions(tf, ours, namespace)
        if not agree(parameters(mine), parameters(theirs))
    ] == []


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_version_1(namespace):
    wrong = []
    for name, theirs, mine in shared_functions(tf.compat.v1, ours.compat.v1, namespace):
        listed = tables.PARAMETERS.get(tables.MOVED.get(name, name))
        names = [each.strip("-").split(">")[0] for each in (listed or "").split()]
        if not agree(names or parameters(mine), parameters(theirs)):
            wrong.append((name, parameters(theirs), names or parameters(mine)))
    assert wrong == []


def test_every_name_in_the_tables_exists():
    for name in (*tables.MOVED, *tables.PARAMETERS):
        for library in tf, ours:
            assert callable(operator.attrgetter(name)(library.compat.v1))
