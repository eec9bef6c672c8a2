"""What operators yield, where there is no tf.data to compare with or the comparison is slow."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from support.pipelines import SPEC, events, failing_at, plain, without_planner, write_shards

import feedline as fl
from feedline import Dataset, TensorSpec
from feedline.testing import assert_equal

Pair = namedtuple("Pair", "left right")


def sequences(*lists):
    return Dataset.from_generator(lambda: (np.array(each, np.int32) for each in lists))


def test_containers_are_kept_and_only_plain_tuples_unpack():
    ds = Dataset.from_tensor_slices(OrderedDict(z=Pair([1, 2], [3.0, 4.0]), a=(["x", "y"],)))
    (batch,) = ds.map(lambda e: e).batch(2)
    expected = OrderedDict(
        z=Pair(np.array([1, 2]), np.array([3.0, 4.0])), a=(np.array([b"x", b"y"], object),)
    )
    assert_equal(batch, expected)
    assert list(batch) == ["z", "a"]
    assert plain(ds.map(lambda e: e["z"]).map(lambda pair: (pair.left, 1)).map(min)) == [1, 1]


def test_slices_of_ragged_and_sparse_values():
    rows = [[1, 2], [], [3]]
    ragged = fl.RaggedTensor.from_row_lengths([1, 2, 3], [2, 0, 1])
    ds = Dataset.from_tensor_slices((ragged, fl.SparseTensor.from_dense(np.eye(3))))
    assert plain(ds) == list(zip(rows, np.eye(3).tolist(), strict=True))
    for batched in ds.batch(3), ds.skip(2).batch(1):
        assert events(batched) == events(without_planner(batched))


def test_other_objects_pass_untouched():
    thing = object()
    ds = Dataset.range(2).map(lambda n: {"n": n, "thing": thing}).shuffle(2).batch(2).unbatch()
    assert [element["thing"] for element in ds] == [thing, thing]


def test_bytes_keep_their_nuls(tmp_path):
    awkward = [b"\0" * 4096, b"ends in nul\0", b"\xff\xfe", b""]
    make = lambda n: fl.io.serialize_example({"text": awkward[n]})  # noqa: E731
    records = fl.TFRecordDataset(write_shards(tmp_path, [4], make=make))
    parsed = records.parse_example({"text": fl.io.FixedLenFeature([], bytes)})
    for ds in parsed.map(lambda e: e["text"], 2), Dataset.from_tensor_slices(awkward):
        assert list(ds.batch(3).unbatch().padded_batch(2).rebatch(3).unbatch().cache()) == awkward


def edit(element):
    values = element.pop("x")
    if values.flags.writeable:
        values += 100
    return {"x": values}


SHARING = {
    "slices": lambda source: Dataset.from_tensor_slices({"x": source}),
    "tensors": lambda source: Dataset.from_tensors({"x": source}).repeat(2),
    "cache": lambda source: Dataset.range(3).map(lambda n: {"x": source[n].copy()}).cache(),
    "window": lambda source: (
        Dataset.from_tensor_slices(source)
        .window(2, 1)
        .flat_map(lambda w: w.map(lambda x: {"x": x}))
    ),
    "generator": lambda source: Dataset.from_generator(lambda: ({"x": x} for x in source)),
}


@pytest.mark.parametrize("make", SHARING.values(), ids=SHARING)
def test_edits_reach_no_source_cache_or_other_element(make):
    source = np.arange(6).reshape(3, 2)
    ds = make(source)
    plain(ds.map(edit))
    for element in [*ds, *ds.batch(2), *ds.batch(2).cache().repeat(2)]:
        element["x"] += 100
    assert max(element["x"].max() for element in ds) == source.max() == 5
    assert source.flags.writeable


def test_a_generator_may_reuse_its_array():
    def generate():
        buffer = np.zeros(1, np.int64)
        for buffer[0] in range(3):
            yield buffer

    assert plain(Dataset.from_generator(generate).batch(3)) == [[[0], [1], [2]]]


def test_a_generator_is_converted_to_its_declared_type():
    make = lambda n: (([1] * i, "a") for i in range(n))  # noqa: E731
    ds = Dataset.from_generator(make, (np.float32, bytes), ([None], []), args=[2])
    assert ds.element_spec == (TensorSpec([None], np.float32), TensorSpec([], bytes))
    assert_equal(list(ds), [(np.float32([]), b"a"), (np.float32([1]), b"a")])
    wrong = Dataset.from_generator(lambda: [[1], 2], output_signature=TensorSpec([], np.int32))
    assert events(wrong) == [fl.SpecError, 2]


@pytest.mark.parametrize(
    "feature",
    [
        fl.io.VarLenFeature(bytes),
        fl.io.RaggedFeature(bytes, partitions=[fl.io.RaggedFeature.UniformRowLength(1)]),
        fl.io.FixedLenSequenceFeature([], bytes, allow_missing=True),
    ],
)
def test_a_fused_parse_equals_a_plain_one(tmp_path, feature):
    records = fl.TFRecordDataset(write_shards(tmp_path, [30]))
    parsed = records.parse_example({**SPEC, "words": feature})
    for ds in parsed.shard(3, 1).shuffle(4, 0).batch(4), parsed.shuffle(9, 0).batch(4):
        assert events(ds.iterator(epoch=0)) == events(without_planner(ds).iterator(epoch=0))


def test_pack_first_fit():
    rows = plain(sequences([0, 1, 2], [3, 4, 5], [], [6], [7, 8]).pack(5, pad_value=-1))
    assert rows == [
        {"tokens": [3, 4, 5, 7, 8], "segment_ids": [1, 1, 1, 2, 2], "positions": [0, 1, 2, 0, 1]},
        {"tokens": [0, 1, 2, 6, -1], "segment_ids": [1, 1, 1, 2, 0], "positions": [0, 1, 2, 0, 0]},
    ]


@pytest.mark.parametrize(("given", "padding"), [({}, b""), ({"pad_value": "<pad>"}, b"<pad>")])
def test_pack_pads_strings_with_strings(given, padding):
    row = Dataset.from_tensors(["a"]).pack(2, **given).get_single_element()
    assert row["tokens"].tolist() == [b"a", padding]


def test_pack_concatenate():
    ds = sequences([1, 2], [3, 4, 5, 6, 7], [8])
    assert [tuple(row.values()) for row in plain(ds.pack(3, "concatenate"))] == [
        ([1, 2, 3], [1, 1, 2], [0, 1, 0]),
        ([4, 5, 6], [1, 1, 1], [0, 1, 2]),
        ([7, 8, 0], [1, 2, 0], [0, 0, 0]),
    ]
    assert len(plain(ds.pack(3, "concatenate", drop_remainder=True))) == 2


def test_pack_features_of_their_own_lengths():
    ds = Dataset.zip({"inputs": sequences([1], [2], [3]), "targets": sequences([4], [5, 6], [7])})
    first, second = plain(ds.pack({"inputs": 3, "targets": 2}))
    assert (first["inputs"], first["targets"]) == ([1, 3, 0], [4, 7])
    assert (second["inputs_segment_ids"], second["targets_positions"]) == ([1, 0, 0], [0, 1])


def test_pack_loses_tokens_only_when_told_to():
    ds = sequences([1, 2, 3, 4, 5], [6])
    tokens = lambda rows: [row["tokens"] for row in plain(rows)]  # noqa: E731
    assert events(ds.pack(3))[0] is ValueError
    assert tokens(ds.pack(3, overlong="split")) == [[1, 2, 3], [4, 5, 6]]
    assert tokens(ds.pack(3, overlong="truncate")) == [[1, 2, 3], [6, 0, 0]]


@pytest.mark.parametrize("method", ["first_fit", "concatenate"])
def test_pack_keeps_every_token(method):
    lengths = np.random.default_rng(0).integers(0, 40, 300)
    ds = sequences(*np.split(np.arange(lengths.sum()), lengths.cumsum()[:-1]))
    rows = ds.pack(32, method, overlong="split", open_rows=4)
    kept = np.concatenate([row["tokens"][row["segment_ids"] > 0] for row in rows])
    assert sorted(kept) == list(range(lengths.sum()))


def test_a_cap_on_open_groups_flushes_the_oldest():
    ds = Dataset.from_tensor_slices([0, 1, 10, 2, 11, 21, 20])
    grouped = ds.group_by_window(lambda x: x % 10, lambda _, xs: xs.batch(3), 3, max_open_groups=2)
    assert plain(grouped) == [[0, 10], [1, 11, 21], [20], [2]]


def test_pad_to_bucket_boundary_without_a_declared_type():
    ds = sequences([1], [2, 3], [4, 5, 6, 7]).map(lambda x: (x, x.sum()))
    bucketed = ds.bucket_by_sequence_length(lambda x, _: len(x), [4], [2, 2], None, None, True)
    assert events(bucketed) == [([[1, 0, 0], [2, 3, 0]], [1, 5]), ValueError]


def test_collate():
    ds = sequences([1], [2, 3], [4]).batch(2, collate=lambda rows: {"all": np.concatenate(rows)})
    assert plain(ds) == [{"all": [1, 2, 3]}, {"all": [4]}]


def test_a_processor():
    class Budget(fl.Processor):
        def __init__(self):
            self.held = []

        def process(self, element):
            if sum(self.held) + element > 5:
                yield from self.flush()
            self.held.append(element)

        def flush(self):
            held, self.held = self.held, []
            return [held]

    assert plain(Dataset.range(1, 6).process(Budget)) == [[1, 2], [3], [4], [5]]


def test_reduce_and_get_single_element():
    total = Dataset.range(5).reduce((0, np.zeros(2)), lambda state, x: (state[0] + x, state[1] + 1))
    assert plain(total) == (10, [5, 5])
    assert Dataset.range(7, 8).get_single_element() == 7
    for count, word in (0, "no"), (2, "more than one"):
        with pytest.raises(ValueError, match=word):
            Dataset.range(count).get_single_element()


def test_cardinality_reads_nothing(tmp_path):
    files = fl.TFRecordDataset(tmp_path / "absent")
    assert files.cardinality() == files.batch(2).cardinality() == fl.UNKNOWN_CARDINALITY
    assert Dataset.range(3).repeat().batch(2).cardinality() == fl.INFINITE_CARDINALITY
    assert Dataset.counter().take(7).batch(2).cardinality() == 4
    assert files


def test_skipping_far_is_quick():
    assert plain(Dataset.range(10**15).skip(10**15 - 1)) == [10**15 - 1]


def test_a_long_chain_of_concatenations():
    ds = Dataset.range(0)
    for n in range(2000):
        ds = ds.concatenate(Dataset.range(n, n + 1))
    assert plain(ds) == list(range(2000))


def test_options_merge_and_change_no_element():
    first, second = fl.Options(), fl.Options()
    first.autotune.ram_budget, first.deterministic = 1 << 30, False
    first.experimental_optimization.inject_prefetch = False
    second.threading.private_threadpool_size, second.deterministic = 1, True
    ds = Dataset.range(5).with_options(first).map(failing_at(), 8).with_options(second)
    merged = ds.options()
    assert (merged.autotune.ram_budget, merged.deterministic) == (1 << 30, True)
    iterator = iter(ds)
    assert plain(iterator) == list(range(5))
    assert {stage.parallelism for stage in iterator.stats()} == {1}
    with pytest.raises(AttributeError):
        first.determinstic = True


def test_a_subclass_keeps_its_methods(tmp_path):
    class Trajectories(Dataset):
        def doubled(self):
            return self.map(lambda x: 2 * x)

    records = Trajectories(fl.TextLineDataset(tmp_path / "lines"))
    (tmp_path / "lines").write_text("a\nb\n")
    assert list(records.take(1).doubled().doubled()) == [b"aaaa"]


def test_grouping_reads_few_elements_ahead_if_a_state_must_hold_their_values():
    rows = np.random.default_rng(0).integers(0, 256, (4000, 100), np.uint8)
    ds = Dataset.from_generator(lambda: rows).bucket_by_sequence_length(len, [50], [8, 8])
    iterator, sizes = iter(ds), []
    for number, _ in enumerate(iterator):
        if number % 16 == 0:
            sizes.append(len(iterator.state_dict()["position"]))
    assert 100 * 100 < max(sizes) < 400 * 100
