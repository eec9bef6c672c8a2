from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
from support.values import assert_same

from feedline.values import nest
from feedline.values.elements import bytes_array, fresh, nbytes, normalize, owned, shared
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

Pair = namedtuple("Pair", "left right")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1, np.int64(1)),
        (2**63, np.uint64(2**63)),
        (2**70, 2**70),
        (0.5, np.float64(0.5)),
        (True, np.True_),
        (1j, np.complex128(1j)),
        ("é", "é".encode()),
        (np.str_("a"), b"a"),
        (np.bytes_(b"a"), b"a"),
        (np.array("a"), b"a"),
        (np.array(b"a\0", object), b"a\0"),
        (np.array([["é"]]), bytes_array(["é".encode()]).reshape(1, 1)),
        (np.array(["a"], "T" if np.__version__ >= "2" else "U"), bytes_array([b"a"])),
        (np.array(["a", b"b"], object), bytes_array([b"a", b"b"])),
        (["a\0", b"b\0"], bytes_array([b"a\0", b"b\0"])),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
        ([np.ones(1, np.float32)] * 2, np.ones((2, 1), np.float32)),
        ([np.array(["a"])], bytes_array([b"a"]).reshape(1, 1)),
        ([{"a": 1}], [{"a": 1}]),
        (None, None),
        (OrderedDict(b=Pair(1, ("a",))), OrderedDict(b=Pair(np.int64(1), (b"a",)))),
    ],
)
def test_normalize(value, expected):
    assert_same(normalize(value), expected)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1], [1, 2]], "RaggedTensor"),
        ([["a"], ["a", "b"]], "RaggedTensor"),
        ([np.ones(1), np.ones(2)], "RaggedTensor"),
        ([1, "a"], "mixes"),
        ([b"a", 1], "mixes"),
    ],
)
def test_a_list_that_is_no_array_is_refused(value, message):
    with pytest.raises(ValueError, match=message):
        normalize(value)


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="max_nesting"):
        normalize(loop)


def test_fresh_copies_containers_only():
    original = {"a": defaultdict(list, b=np.ones(1)), "c": ({},)}
    copy = fresh(original)
    assert copy["a"].pop("b") is original["a"]["b"]
    assert copy["a"].default_factory is list
    assert copy["c"][0] is not original["c"][0]


def test_shared_protects_the_source_and_owned_undoes_it():
    def arrays(element):
        dense, ragged, sparse = element["x"]
        parts = sparse.indices, sparse.values, sparse.dense_shape
        return dense, ragged.flat_values, *ragged.nested_row_splits, *parts

    source = {"x": (np.ones(2), RaggedTensor.constant([[[1]]]), SparseTensor([[0]], [1], [1]))}
    lent = shared(source)
    for original, view, copy in zip(arrays(source), arrays(lent), arrays(owned(lent)), strict=True):
        assert (original.flags.writeable, view.flags.writeable) == (True, False)
        assert copy.flags.writeable
        assert np.shares_memory(original, view)
        assert not np.shares_memory(original, copy)
    assert owned(source)["x"][0] is source["x"][0]


def test_nbytes_counts_what_strings_hold():
    strings = bytes_array([bytes(1000)] * 100)
    element = {"a": (strings, RaggedTensor.from_row_lengths(strings, [100])), "b": np.ones(1000)}
    assert nbytes(element) == pytest.approx(208_000, rel=0.05)
    assert nbytes(strings[:0]) == 0


def test_nests_flatten_in_key_order_whatever_the_keys():
    first, second = {"b": 1, 2: (2, 3), None: 4}, {None: 4, 2: (2, 3), "b": 1}
    assert nest.flatten(first) == nest.flatten(second)
    assert_same(nest.pack_sequence_as(first, nest.flatten(second)), first)
    assert nest.flatten(OrderedDict(b=1, a=[2])) == [[2], 1]
    with pytest.raises(ValueError, match=r"differ at element\['a'\]"):
        nest.assert_same_structure({"a": (1,)}, {"a": 1})
