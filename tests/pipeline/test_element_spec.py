import numpy as np
import pytest
from support.compositions import FEEDLINE, compose
from support.pipelines import SPEC, plain

import feedline as fl
from feedline import Dataset, DatasetSpec, TensorSpec
from feedline.values.specs import check_value


def ints(*shape):
    return TensorSpec(shape, np.int64)


@pytest.fixture
def records(tmp_path):
    return fl.TFRecordDataset(tmp_path / "absent")


@pytest.mark.parametrize("seed", range(60))
def test_random_compositions(seed):
    assert compose(FEEDLINE, seed, shuffled=True)[0].element_spec == ints()


def test_parsing_needs_no_data(records):
    expected = {"id": ints(4), "words": fl.SparseTensorSpec((4, None), bytes)}
    by_function = records.batch(4, True).map(lambda x: fl.io.parse_example(x, SPEC))
    assert records.parse_example(SPEC).shuffle(9).batch(4, True).element_spec == expected
    assert by_function.element_spec == expected


def test_files_opened_by_a_function_need_not_exist():
    ds = Dataset.from_tensor_slices(["a*", "b"]).interleave(
        lambda name: fl.TFRecordDataset(name).parse_example(SPEC).map(lambda e: e["id"])
    )
    assert ds.element_spec == ints()
    assert Dataset.from_tensors("x*").flat_map(Dataset.list_files).element_spec.dtype is bytes


def test_decoding_in_a_function(records):
    def load(record):
        image = fl.io.parse_single_example(record, {"image": fl.io.FixedLenFeature([], bytes)})
        pixels = fl.io.decode_jpeg(image["image"], channels=3)
        return pixels, fl.image.resize(pixels, (8, 9))

    assert records.map(load).element_spec == (
        TensorSpec((None, None, 3), np.uint8),
        TensorSpec((8, 9, 3), np.float32),
    )


def rows():
    return Dataset.range(1, 7).map(np.arange)


def grid():
    return Dataset.from_tensor_slices(np.ones((6, 3), np.int64))


CASES = {
    "mask": (lambda: grid().map(lambda x: x[x > 0]), ints(None)),
    "rare_mask": (lambda: grid().map(lambda x: x[x != 12345]), ints(None)),
    "random_crop": (lambda: grid().random_map(lambda x, r: x[: r.integers(1, 4)]), ints(None)),
    "random_noise": (lambda: grid().random_map(lambda x, r: x + r.integers(4)), ints(3)),
    "collate": (lambda: grid().batch(2, collate=np.concatenate), ints(None)),
    "whole_collate": (lambda: grid().batch(2, True, collate=np.concatenate), ints(6)),
    "ragged_collate": (lambda: rows().batch(2, True, collate=np.concatenate), ints(None)),
    "growing_scan": (
        lambda: Dataset.range(3).scan(np.arange(1), lambda s, x: (np.append(s, x), s)),
        ints(None),
    ),
    "window": (lambda: grid().window(2), DatasetSpec(ints(3))),
    "reduced_window": (
        lambda: grid().window(2).map(lambda w: w.reduce(np.zeros(3, np.int64), np.add)),
        ints(3),
    ),
    "groups": (
        lambda: grid().group_by_window(np.sum, lambda _, xs: xs.batch(2, True), 2),
        ints(2, 3),
    ),
    "batch_size_by_key": (
        lambda: grid().group_by_window(np.sum, lambda key, xs: xs.batch(key % 3 + 1, True), 2),
        ints(None, 3),
    ),
    "slices_in_flat_map": (lambda: grid().batch(4).flat_map(Dataset.from_tensor_slices), ints(3)),
    "datasets": (lambda: Dataset.from_tensor_slices([grid(), rows()]), DatasetSpec(ints(None))),
    "bucket": (lambda: rows().bucket_by_sequence_length(len, [3], [2, 2]), ints(None, None)),
    "resample": (lambda: grid().rejection_resample(lambda _: 0, [1]), (ints(), ints(3))),
    "distribute": (
        lambda: grid().distribute(4, 0, 2, "pad"),
        (ints(2, 3), TensorSpec([2], np.bool_)),
    ),
    "pack": (
        lambda: rows().pack(8),
        {
            "tokens": ints(8),
            **dict.fromkeys(["segment_ids", "positions"], TensorSpec([8], np.int32)),
        },
    ),
}


@pytest.mark.parametrize(("make", "expected"), CASES.values(), ids=CASES)
def test_spec_is_as_expected_and_true(make, expected):
    ds = make()
    assert ds.element_spec == expected
    for element in ds:
        check_value(expected, element)


def test_a_failed_inference_names_the_remedy_and_does_not_stop_a_run():
    table = {b"only this": 1}
    lookup = lambda key: table[key[::-1]]  # noqa: E731
    ds = Dataset.from_tensors(b"only this"[::-1])
    with pytest.raises(fl.SpecError, match="output_signature"):
        _ = ds.map(lookup).element_spec
    assert plain(ds.map(lookup)) == [1]
    assert ds.map(lookup, output_signature=ints()).batch(2).element_spec == ints(None)
    with pytest.raises(fl.SpecError):
        plain(ds.map(lookup, output_signature=ints(2)))


def test_functions_are_probed_only_when_asked_and_without_effects():
    seen, shuffled = [], Dataset.range(9).shuffle(9, seed=0)
    ds = Dataset.range(1).map(lambda x: seen.append(x) or shuffled.batch(9).get_single_element())
    ds = ds.ragged_batch(2).cache().repeat(1)
    repr(ds), len(ds)
    assert not seen
    assert ds.element_spec
    assert plain(ds) == [[plain(shuffled.iterator(epoch=0))]]


def test_the_parser_configuration_of_a_dataset(records):
    expected = fl.io.extract_example_parser_configuration(SPEC)
    by_function = records.map(lambda record: fl.io.parse_single_example(record, SPEC))
    for ds in records.parse_example(SPEC).batch(2), by_function.shuffle(2):
        assert ds.element_spec
        assert fl.io.extract_example_parser_configuration(ds) == expected


def test_a_parser_is_found_before_functions_that_cannot_be_probed():
    extract, spec = fl.io.extract_example_parser_configuration, {"id": fl.io.VarLenFeature(bytes)}
    records = Dataset.from_tensors(b"")
    parsed, declared = records.parse_example(spec), fl.TensorSpec((), bytes)
    for ds in parsed.map(open), parsed.map(open, output_signature=declared):
        assert extract(ds) == extract(spec)
    with pytest.raises(fl.SpecError, match="output_signature"):
        extract(records.map(lambda r: fl.io.parse_example(r, spec), output_signature=declared))


@pytest.mark.parametrize(
    "is_rare", [lambda rng: rng.random() < 1e-4, lambda rng: rng.uniform(0, 10) > 9.999]
)
def test_a_shape_that_rarely_changes_by_chance_is_not_fixed(is_rare):
    ds = Dataset.from_tensors(np.ones(8)).random_map(lambda x, rng: x[:4] if is_rare(rng) else x)
    assert ds.element_spec.shape == (None,)
