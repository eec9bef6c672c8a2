from collections import OrderedDict, namedtuple
from itertools import product

import federated_language as tff
import numpy as np

from feedline.values.specs import DatasetSpec, TensorSpec, format_spec, is_assignable

Point = namedtuple("Point", "x y")

TENSORS = [
    TensorSpec(shape, dtype)
    for shape, dtype in product([None, (), (None,), (1,), (None, 28), (2, 28)], [np.int64, bytes])
] + [TensorSpec((), bool), TensorSpec((1,), np.int32)]
LOOSE, EXACT = TensorSpec((None,), np.float32), TensorSpec((1,), np.float32)
NESTS = [
    *((), (EXACT,), (EXACT, EXACT), (LOOSE, EXACT), Point(LOOSE, LOOSE), {"x": (EXACT,)}),
    *(OrderedDict(x=EXACT, y=EXACT), OrderedDict(y=EXACT, x=EXACT), {"y": LOOSE, "x": LOOSE}),
]
SPECS = TENSORS + NESTS + [DatasetSpec(spec) for spec in [LOOSE, EXACT, *NESTS]]


def to_tff(spec):
    if isinstance(spec, TensorSpec):
        return tff.TensorType(np.str_ if spec.dtype is bytes else spec.dtype, spec.shape)
    if isinstance(spec, DatasetSpec):
        return tff.SequenceType(to_tff(spec.element_spec))
    if isinstance(spec, dict):
        return tff.to_type(type(spec)((key, to_tff(child)) for key, child in spec.items()))
    children = tuple(map(to_tff, spec))
    return tff.to_type(Point(*children) if isinstance(spec, Point) else children)


def test_notation():
    assert [format_spec(spec) for spec in SPECS] == [str(to_tff(spec)) for spec in SPECS]


def test_assignability():
    for target, source in product(SPECS, repeat=2):
        expected = to_tff(target).is_assignable_from(to_tff(source))
        assert is_assignable(target, source) == expected, (target, source)
