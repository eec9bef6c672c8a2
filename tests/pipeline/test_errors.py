"""Errors come at their element, say where they arose, and leave the iterator usable."""

import logging
import threading
from pathlib import Path

import numpy as np
import pytest
from support.pipelines import (
    SPEC,
    events,
    failing_at,
    plain,
    record,
    slow,
    without_planner,
    write_shards,
)

import feedline as fl
from feedline import DataLossError, Dataset, ParseError
from feedline.io.records import RecordReader
from feedline.testing import assert_resumable


def ids(dataset):
    return dataset.parse_example(SPEC).map(lambda example: example["id"])


def raised_by(dataset):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        plain(dataset)
    return caught.value, " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])


def flip_a_bit(path, number):
    offset = sum(len(each) + 16 for each in list(fl.TFRecordDataset(path))[:number])
    data = bytearray(Path(path).read_bytes())
    data[offset + 14] ^= 4
    Path(path).write_bytes(data)
    return offset


@pytest.mark.parametrize("calls", [None, 3, fl.AUTOTUNE])
@pytest.mark.parametrize("prefetch", [0, 4])
def test_an_error_comes_at_its_element(calls, prefetch):
    ds = Dataset.range(8).map(lambda x: failing_at(2, 3, 7)(slow(x)), calls).prefetch(prefetch)
    assert events(ds) == [0, 1, KeyError, KeyError, 4, 5, 6, KeyError]
    assert events(ds.batch(3)) == [KeyError, KeyError, [0, 1, 4], KeyError, [5, 6]]


def test_a_function_is_called_once_for_each_element():
    seen = []
    ds = Dataset.range(50).map(lambda x: seen.append(int(x)) or failing_at(20)(x))
    events(ds.batch(16))
    assert seen == list(range(50))


def test_a_note_names_stage_file_and_record(tmp_path):
    def check(example):
        return failing_at(7)(example["id"])

    paths = write_shards(tmp_path, [5, 5])
    for records in (
        fl.TFRecordDataset(paths),
        Dataset.list_files(paths).flat_map(fl.TFRecordDataset),
    ):
        for ordered in records.shuffle(4).repeat(2), records:
            error, text = raised_by(ordered.parse_example(SPEC).map(check, 2).prefetch())
            assert type(error) is KeyError
            assert f"in stage map(check), at record 2 of {paths[1]}" in text


PARSES = {
    "each": lambda ds, spec: ds.parse_example(spec),
    "fused": lambda ds, spec: ds.parse_example(spec).shuffle(3).batch(4),
    "batches": lambda ds, spec: ds.batch(4).parse_example(spec),
    "mapped": lambda ds, spec: ds.batch(4).map(lambda x: fl.io.parse_example(x, spec), 2),
    "permuted": lambda ds, spec: ds.parse_example(spec).global_shuffle().batch(4),
    "distributed": lambda ds, spec: ds.parse_example(spec).distribute(4, 1, 2),
}


@pytest.mark.parametrize("parse", PARSES.values(), ids=PARSES)
@pytest.mark.parametrize(
    ("stored", "expected", "found"), [([1] * 5, "4", "5"), ([1.0] * 4, "int64", "float")]
)
def test_a_parse_error_names_key_expected_found_file_and_record(
    tmp_path, parse, stored, expected, found
):
    make = lambda n: fl.io.serialize_example({"key": stored if n == 7 else [1] * 4})  # noqa: E731
    paths = write_shards(tmp_path, [5, 5], make=make)
    ds = parse(fl.TFRecordDataset(paths), {"key": fl.io.FixedLenFeature([4], np.int64)})
    error, text = raised_by(ds)
    assert isinstance(error, ParseError)
    assert all(word in str(error) for word in ("key", expected, found))
    assert f"record 2 of {paths[1]}" in text


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("calls", [None, 4])
def test_a_bad_record_in_a_fused_batch_costs_only_itself(tmp_path, drop_remainder, calls):
    bad = {0, 700, 701, 2500, 2990}
    paths = write_shards(tmp_path, [3000], make=lambda n: b"\xff" if n in bad else record(n))
    ds = fl.TFRecordDataset(paths).parse_example(SPEC, calls).batch(499, drop_remainder)
    stream = events(ds)
    assert stream == events(without_planner(ds))
    assert [n for batch in stream if batch is not ParseError for n in batch["id"]] == [
        n for n in range(3000) if n not in bad
    ][: 2994 if drop_remainder else None]
    assert_resumable(lambda: ds.prefetch(2), allow_errors=True)


def test_skipped_records_are_never_parsed(tmp_path):
    paths = write_shards(tmp_path, [6], make=lambda n: record(n) if n in (3, 5) else b"\xff")
    ds = fl.TFRecordDataset(paths).parse_example(SPEC).skip(2).shard(2, 1)
    assert [example["id"] for example in ds] == [3, 5]


def test_damage_names_file_record_offset_and_cause(tmp_path):
    paths = write_shards(tmp_path, [2, 7, 2])
    offset = flip_a_bit(paths[1], 5)
    ds = ids(fl.TFRecordDataset(paths))
    assert events(ds) == [*range(7), DataLossError, 8, 9, 10]
    error, text = raised_by(ds)
    assert (error.path, error.record, error.offset) == (paths[1], 5, offset)
    assert "data" in text
    permuted = events(ids(fl.TFRecordDataset(paths).global_shuffle()).batch(3))
    assert permuted.count(DataLossError) == 1
    assert sorted(n for batch in permuted if batch is not DataLossError for n in batch) == [
        *range(7),
        *range(8, 11),
    ]


@pytest.mark.parametrize("reads", [None, 3])
@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_ignore_errors_skips_a_cut_counts_it_and_resumes(tmp_path, compression, reads, caplog):
    paths = write_shards(tmp_path, [3, 40, 3], compression)
    Path(paths[1]).write_bytes(Path(paths[1]).read_bytes()[:-60])
    make = lambda: ids(fl.TFRecordDataset(paths, num_parallel_reads=reads)).ignore_errors(True)  # noqa: E731
    iterator = iter(make())
    with caplog.at_level(logging.WARNING):
        found = sorted(plain(iterator))
    assert 10 < len(found) < 46
    assert found == [*range(len(found) - 3), 43, 44, 45]
    assert iterator.skipped_errors == iterator.stats().skipped_errors == 1
    assert paths[1] in caplog.text
    assert_resumable(lambda: make().shuffle(4))


def test_repeating_nothing_but_damage_ends(tmp_path):
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert events(fl.TFRecordDataset(tmp_path / "pointer").repeat().ignore_errors()) == [
        fl.DataLossError
    ]


def test_missing_files(tmp_path):
    paths = write_shards(tmp_path, [2])
    for build in fl.TFRecordDataset, Dataset.list_files:
        with pytest.raises(FileNotFoundError, match="nothing"):
            build(tmp_path / "nothing-*")
    names = [*paths, str(tmp_path / "absent")]
    for given in names, np.array(names), set(names), iter(names), names[1]:
        with pytest.raises(FileNotFoundError, match="absent"):
            Dataset.list_files(given)
    (tmp_path / "half-00000-of-00002").touch()
    with pytest.raises(FileNotFoundError, match="half-00001-of-00002"):
        Dataset.list_files(tmp_path / "half@2")
    ds = ids(fl.TFRecordDataset([tmp_path / "absent", *paths])).ignore_errors()
    assert events(ds) == [FileNotFoundError, 0, 1]


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_failed_read_is_neither_skipped_nor_lost(tmp_path, monkeypatch, prefetch):
    paths = write_shards(tmp_path, [2, 2])
    read_block, failures = RecordReader.read_block, [ConnectionResetError()] * 2

    def flaky(reader):
        if reader.path == paths[1] and failures:
            raise failures.pop()
        return read_block(reader)

    monkeypatch.setattr(RecordReader, "read_block", flaky)
    ds = ids(fl.TFRecordDataset(paths)).enumerate().ignore_errors().prefetch(prefetch)
    assert events(ds) == [(0, 0), (1, 1), *[ConnectionResetError] * 2, (2, 2), (3, 3)]


def test_a_failed_element_keeps_its_number_and_its_partner():
    failing = Dataset.range(4).map(failing_at(1))
    assert events(failing.enumerate()) == [(0, 0), KeyError, (2, 2), (3, 3)]
    zipped = Dataset.zip(Dataset.range(4), failing, Dataset.range(4)).ignore_errors()
    assert plain(zipped.batch(9)) == [([0, 2, 3],) * 3]


def test_stop_iteration_in_a_function_does_not_end_the_data():
    ds = Dataset.range(3).map(lambda x: next(iter([x] if x != 1 else [])))
    assert events(ds) == [0, RuntimeError, 2]


def test_a_generator_error_comes_after_its_elements():
    def generate():
        yield from (1, 2)
        raise ValueError("spent")

    assert events(Dataset.from_generator(generate).prefetch()) == [1, 2, ValueError]


def test_elements_of_unequal_shape_name_the_remedy():
    _, text = raised_by(Dataset.range(1, 3).map(np.arange).batch(2))
    assert "padded_batch" in text


def test_a_function_that_returns_no_dataset():
    error, text = raised_by(Dataset.range(1).flat_map(lambda x: [x]))
    assert type(error) is TypeError
    assert "must be a Dataset, not list" in text


def test_unlike_branches_are_named():
    branches = [Dataset.from_tensors({key: 1}).repeat() for key in "aab"]
    mixture = Dataset.sample_from_datasets(branches, seed=0)
    error, text = raised_by(mixture.take(100))
    assert isinstance(error, fl.SpecError)
    assert "dataset 2" in text
    with pytest.raises(fl.SpecError, match="dataset 2"):
        _ = mixture.element_spec


@pytest.mark.parametrize(("declared", "stream"), [(2, [0, 1]), (4, [0, 1, 2])])
def test_assert_cardinality(declared, stream):
    ds = Dataset.range(3).filter(lambda _: True).assert_cardinality(declared)
    assert ds.cardinality() == declared
    assert events(ds) == [*stream, DataLossError]


@pytest.mark.parametrize(
    ("build", "kind", "word"),
    [
        (lambda ds: ds.batch(0), ValueError, "batch_size"),
        (lambda ds: ds.batch(2.5), TypeError, "batch_size"),
        (lambda ds: ds.shuffle(0), ValueError, "buffer_size"),
        (lambda ds: ds.shard(2, 2), ValueError, "index"),
        (lambda ds: ds.map("f"), TypeError, "callable"),
        (lambda ds: ds.map(abs, 0), ValueError, "num_parallel_calls"),
        (lambda ds: ds.window(2, 0), ValueError, "shift"),
        (lambda ds: ds.group_by_window(abs, abs), ValueError, "window_size"),
        (lambda ds: ds.bucket_by_sequence_length(len, [2], [1]), ValueError, "one more"),
        (lambda ds: ds.pack(4, "best"), ValueError, "first_fit"),
        (lambda ds: ds.concatenate([1]), TypeError, "Dataset"),
        (lambda ds: Dataset.zip([ds, ds]), TypeError, "list"),
        (lambda ds: Dataset.sample_from_datasets([ds], [-1]), ValueError, "negative"),
        (lambda ds: Dataset.sample_from_datasets([ds], [1, 1]), ValueError, "weights"),
        (lambda ds: Dataset.from_tensor_slices(([1], [1, 2])), ValueError, "same number of rows"),
        (lambda ds: Dataset.range(300, output_type=np.uint8), ValueError, "uint8"),
        (lambda ds: ds.repeat().global_shuffle(), TypeError, "endless"),
    ],
)
def test_bad_arguments_are_refused_when_building(build, kind, word):
    with pytest.raises(kind, match=word):
        build(Dataset.range(3))


@pytest.mark.parametrize("count", [None, 3])
def test_repeating_a_generator_that_is_used_up_ends(count):
    once = iter(range(3))
    ds = Dataset.from_generator(lambda: once).shuffle(2).repeat(count).batch(2)
    assert sorted(x for batch in plain(ds) for x in batch) == [0, 1, 2]


def test_empty_passes_do_not_cut_a_repeat_short():
    def only_in(*epochs):
        ds = Dataset.range(1).random_map(lambda _, rng: rng.epoch, seed=0)
        return ds.filter(lambda epoch: epoch in epochs)

    assert plain(only_in(1500).repeat(1501)) == [1500]
    assert plain(only_in(0, 900, 1800, 2900).repeat()) == [0, 900, 1800]


def test_faults_of_the_plan_are_not_skipped_as_bad_data():
    fixed = Dataset.range(5).shuffle(5, reshuffle_each_iteration=False)
    for ds, word in [
        (Dataset.range(3).flat_map(lambda _: Dataset.range(5).shuffle(5)).shard(2, 0), "no seed"),
        (Dataset.range(3).flat_map(lambda _: fixed), "no seed"),
        (Dataset.sample_from_datasets([Dataset.range(9), Dataset.range(9).map(float)]), "unlike"),
    ]:
        with pytest.raises((ValueError, fl.SpecError), match=word):
            plain(ds.ignore_errors())


@pytest.mark.parametrize(
    "extend",
    [lambda ds: ds.map(abs), lambda ds: ds.batch(1, True).unbatch(), lambda ds: ds.shuffle(1)],
)
def test_a_chain_runs_or_is_refused_when_building(extend):
    chains = [Dataset.range(3)]
    with pytest.raises(ValueError, match="setrecursionlimit"):
        chains.extend(extend(chains[-1]) for _ in range(1000))
    assert len(chains) > 50
    assert plain(chains[-1]) == [0, 1, 2]
    assert_resumable(lambda: chains[-1])


def test_a_state_that_cannot_be_copied_fails_only_a_save():
    class Locked(fl.Processor):
        def __init__(self):
            self.lock, self.numbers = threading.Lock(), iter(range(3))

        def process(self, element):
            return [element]

        def __iter__(self):
            return self

        def __next__(self):
            return next(self.numbers)

    for ds in Dataset.range(3).process(Locked), Dataset.from_generator(Locked):
        assert plain(ds.map(abs, 2).prefetch()) == [0, 1, 2]
        iterator = iter(ds)
        next(iterator)
        with pytest.raises(fl.CheckpointError, match=r"\(Locked\) cannot be saved"):
            iterator.state_dict()
        assert plain(iterator) == [1, 2]


def test_take_while_goes_on_after_its_predicate_fails():
    fails = failing_at(3, 4)
    dataset = Dataset.range(1000).take_while(lambda x: fails(x) < 7)
    assert events(dataset.prefetch()) == [0, 1, 2, KeyError, KeyError, 5, 6]
    assert events(dataset.ignore_errors(errors=KeyError).batch(100)) == [[0, 1, 2, 5, 6]]


def test_take_while_asks_a_function_for_nothing_past_its_end():
    seen = []
    dataset = Dataset.range(1000).map(lambda x: seen.append(x) or x).take_while(lambda x: x < 7)
    assert events(dataset.batch(100)) == [list(range(7))]
    assert seen == list(range(8))
