"""No edit of one element reaches another, and ordinary containers batch field by field."""

import collections
import dataclasses
import types

import numpy as np
import pytest
from support.pipelines import plain

import feedline as fl
from feedline import Dataset
from feedline.values.elements import nbytes


class Box:
    def __init__(self, content):
        self.content = content


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    ids: np.ndarray
    name: str


def reusing(wrap):
    buffer = np.zeros(2)

    def fill(n, *_):
        buffer[:] = n
        return wrap(buffer)

    return fill


WRAPS = {
    "array": lambda a: a,
    "view": lambda a: a[:1],
    "read-only view": lambda a: np.broadcast_to(a, (2,)),
    "foreign memory": lambda a: np.frombuffer(memoryview(a)),
    "nest": lambda a: {"x": (a,)},
    "ragged": lambda a: fl.RaggedTensor(a, np.array([0, 2])),
    "dataclass": lambda a: Pair(a, ""),
    "object": Box,
    "list": lambda a: [Box(a)],
}


def first_number(value):
    while not isinstance(value, np.generic):
        if isinstance(value, Box):
            value = value.content
        else:
            value = fl.nest.flatten(value)[0] if fl.nest.is_nested(value) else value[0]
    return value


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_a_function_may_reuse_its_buffer(wrap):
    numbers, fill = Dataset.range(4), reusing(wrap)
    for dataset in (
        numbers.map(fill),
        numbers.random_map(fill),
        numbers.scan(0, lambda state, n: (state, fill(n))),
        numbers.batch(1, collate=lambda group: fill(group[0])),
        numbers.flat_map(lambda n: Dataset.from_tensors(fill(n))),
        Dataset.from_generator(lambda: map(fill, range(4))),
    ):
        assert sorted(map(first_number, list(dataset.shuffle(4)))) == [0, 1, 2, 3]


def test_edits_reach_no_later_epoch():
    rows = [{"x": np.ones(2), "boxes": [Box([1])]} for _ in range(2)]
    for dataset in (
        Dataset.range(2).map(rows.__getitem__),
        Dataset.range(2).map(rows.__getitem__).cache(),
        Dataset.from_tensor_slices(rows),
        Dataset.from_tensors(rows[0]).repeat(2),
    ):
        for row in (row for _ in range(3) for row in dataset):
            assert (row["x"].tolist(), [box.content for box in row["boxes"]]) == ([1, 1], [[1]])
            row["x"] *= 2
            row["boxes"][0].content.append(2)
            row["boxes"].append(None)


def test_an_input_that_is_returned_twice_becomes_two_arrays():
    def brighten(first, second):
        first += 1
        return first, second

    pairs = Dataset.range(1).map(lambda _: np.zeros(1)).map(lambda x: (x, x[:])).map(brighten)
    assert plain(pairs) == [([1], [0])]


def test_new_arrays_and_inputs_are_not_copied():
    def make(_):
        new = np.zeros((2, 3)).reshape(-1)
        return {"x": new, "at": new.ctypes.data}

    element = next(iter(Dataset.range(1).map(make).map(lambda e: {**e, "x": e["x"][:3]})))
    assert element["x"].ctypes.data == element["at"]


def test_a_resized_image_is_not_copied():
    addresses = []

    def resize(_):
        image = fl.image.resize(np.zeros((4, 4, 3), np.uint8), (224, 224))
        addresses.append(image.ctypes.data)
        return image

    assert [image.ctypes.data for image in fl.Dataset.range(1).map(resize)] == addresses


def test_later_edits_of_a_source_do_not_reach_the_dataset():
    source = np.arange(3)
    datasets = Dataset.from_tensor_slices(source), Dataset.from_tensors(source).unbatch()
    source[:] = 0
    assert [plain(dataset) for dataset in datasets] == [[0, 1, 2]] * 2


def test_a_length_function_cannot_edit_what_is_batched():
    rows = Dataset.range(1, 3).map(np.arange)
    with pytest.raises(ValueError, match="read-only"):
        plain(rows.bucket_by_sequence_length(lambda x: np.copyto(x, 0) or 1, [5], [2, 2]))


@pytest.mark.parametrize("kind", [Pair, collections.UserDict])
def test_records_are_nests(kind, tmp_path):
    def make():
        return Dataset.from_generator(lambda: (kind(ids=[n, n], name="a") for n in range(4)))

    make().save(tmp_path)
    columns = kind(ids=[[n, n] for n in range(4)], name=["a"] * 4)
    for dataset in make(), Dataset.load(tmp_path), Dataset.from_tensor_slices(columns):
        for batches in dataset.batch(2), dataset.padded_batch(4).unbatch().ragged_batch(2):
            batch = next(iter(batches))
            assert type(batch) is kind
            assert plain(fl.nest.flatten(batch)) == [[[0, 0], [1, 1]], [b"a", b"a"]]
    spec = Dataset.range(2).map(lambda n: kind(ids=[n], name="a")).batch(2, True).element_spec
    assert fl.nest.flatten(spec) == [fl.TensorSpec((2, 1), np.int64), fl.TensorSpec((2,), bytes)]
    fl.testing.assert_resumable(lambda: make().shuffle(3, seed=0))


def test_any_other_mapping_becomes_a_dict():
    proxies = Dataset.range(2).map(lambda n: types.MappingProxyType({"n": n}))
    assert plain(proxies.batch(2)) == [{"n": [0, 1]}]


def test_attrs_instances_are_nests():
    attrs = pytest.importorskip("attrs")
    point = attrs.make_class("Point", ["x"], frozen=True, slots=True)
    assert next(iter(Dataset.range(2).map(point).batch(2))).x.tolist() == [0, 1]


def test_rows_of_a_ragged_value_batch_as_ragged(tmp_path):
    rows = [[1], [2], [3, 4], []]
    ragged = fl.RaggedTensor.constant(rows)
    for dataset in (
        Dataset.from_tensor_slices({"r": ragged}),
        Dataset.from_tensors({"r": ragged}).unbatch().cache(tmp_path),
    ):
        assert type(next(iter(dataset))["r"]) is np.ndarray
        for _ in range(2):
            assert [batch["r"].to_list() for batch in dataset.batch(2)] == [rows[:2], rows[2:]]
        assert dataset.batch(2).element_spec == {"r": fl.RaggedTensorSpec((None, None), np.int64)}
        assert plain(dataset.padded_batch(2))[1] == {"r": [[3, 4], [0, 0]]}
        assert plain(dataset.map(lambda e: e["r"].sum())) == [1, 2, 7, 0]


def test_buffers_weigh_all_that_an_element_keeps_alive():
    def large():
        return np.empty((100, 1000), np.uint8)

    for element in (
        large()[:2, :2],
        Box(large()),
        [Box({"x": large()})],
        Pair(large(), ""),
        Dataset.from_tensor_slices(large()),
    ):
        assert 100_000 <= nbytes(element) < 102_000


def test_regrouping_an_endless_dataset_is_endless():
    endless = Dataset.range(1, 5).map(np.arange).repeat()
    for dataset in (
        endless.bucket_by_sequence_length(len, [2], [2, 2]),
        endless.group_by_window(len, lambda _, window: window.batch(2), 2),
        endless.pack(4),
        endless.rebatch(3),
    ):
        assert dataset.cardinality() == fl.INFINITE_CARDINALITY
