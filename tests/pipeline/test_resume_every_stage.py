"""Every stage resumes at every position: alone, behind a buffer, and behind a thread."""

import numpy as np
import pytest
from support.pipelines import SPEC, failing_at, slow, write_shards

import feedline as fl
from feedline import Dataset
from feedline.testing import assert_resumable


def numbers(count=11):
    return Dataset.range(count)


def generated(count=11):
    return Dataset.from_generator(lambda: ({"x": np.full(2, n)} for n in range(count)))


def sequences():
    return numbers(12).map(lambda n: np.arange(n * 7 % 5 + 1) + 10 * n)


class Pairs(fl.Processor):
    def __init__(self):
        self.waiting = []

    def process(self, element):
        self.waiting.append(element)
        if len(self.waiting) == 2:
            yield np.array(self.waiting)
            yield np.array(self.waiting[::-1])
            self.waiting = []

    def flush(self):
        return [np.array(self.waiting * 2)] if self.waiting else []


def noisy(x, rng):
    return x + rng.random()


def bucketed(**arguments):
    return sequences().bucket_by_sequence_length(len, [3, 6], [2, 3, 2], **arguments)


def grouped(source, key, **arguments):
    return source.group_by_window(key, lambda _, xs: xs.batch(2), 3, **arguments)


PIPELINES = {
    "range": lambda: Dataset.range(3, 20, 2),
    "counter": Dataset.counter,
    "random": Dataset.random,
    "from_tensors": lambda: Dataset.from_tensors({"a": [1, 2], "b": "x"}).repeat(3),
    "from_tensor_slices": lambda: Dataset.from_tensor_slices((np.eye(6), list("abcdef"))),
    "from_generator": generated,
    "generator_map": lambda: generated().map(lambda e: e["x"] * 2),
    "map": lambda: numbers().map(lambda x: x * x),
    "parallel_map": lambda: numbers().map(slow, num_parallel_calls=3),
    "autotuned_map": lambda: numbers().map(slow, num_parallel_calls=fl.AUTOTUNE),
    "random_map": lambda: numbers(5).random_map(noisy, seed=1, num_parallel_calls=2).repeat(2),
    "unseeded_random_map": lambda: numbers().random_map(noisy),
    "filter": lambda: numbers(20).filter(lambda x: x % 3 > 0),
    "take_while": lambda: numbers().take_while(lambda x: x < 7),
    "unique": lambda: numbers(20).map(lambda x: x * x % 13).unique(),
    "take_skip_shard": lambda: numbers(40).skip(3).shard(3, 1).take(9),
    "enumerate": lambda: numbers().enumerate(5),
    "repeat": lambda: numbers(4).shuffle(3).repeat(3),
    "shuffle": lambda: numbers().shuffle(4),
    "fixed_shuffle": lambda: numbers(5).shuffle(9, reshuffle_each_iteration=False).repeat(2),
    "global_shuffle": lambda: numbers(6).random_map(noisy).global_shuffle().repeat(2),
    "batch": lambda: numbers(17).batch(2).batch(2, drop_remainder=True),
    "parallel_batch": lambda: numbers().batch(2, num_parallel_calls=2),
    "sliced_batch": lambda: Dataset.from_tensor_slices(np.eye(9)).shuffle(4).batch(2),
    "collate": lambda: sequences().batch(2, collate=np.concatenate),
    "padded_batch": lambda: sequences().padded_batch(2),
    "ragged_batch": lambda: sequences().ragged_batch(2),
    "sparse_batch": lambda: sequences().sparse_batch(2, [6]),
    "unbatch": lambda: sequences().take(4).unbatch(),
    "generator_unbatch": lambda: generated(5).unbatch(),
    "rebatch": lambda: sequences().rebatch([4, 3]),
    "pack": lambda: sequences().pack(6, open_rows=2),
    "pack_split": lambda: sequences().pack(4, overlong="split"),
    "pack_concatenate": lambda: sequences().map(lambda x: {"a": x, "b": -x}).pack(4, "concatenate"),
    "generator_pack": lambda: generated().pack(5),
    "bucket": bucketed,
    "bucket_to_boundary": lambda: bucketed(pad_to_bucket_boundary=True, drop_remainder=True),
    "window": lambda: numbers().enumerate().window(3, 2, 2),
    "window_with_gaps": lambda: generated(14).window(2, 3).flat_map(lambda w: w["x"]),
    "group_by_window": lambda: grouped(numbers(17), lambda x: x % 3),
    "capped_groups": lambda: grouped(numbers(15), lambda x: x * x % 5, max_open_groups=2),
    "generator_groups": lambda: grouped(generated(), lambda e: e["x"][0] % 2),
    "flat_map": lambda: numbers(5).flat_map(lambda n: Dataset.range(n).shuffle(3)),
    "interleave": lambda: numbers(6).interleave(Dataset.range, 3, 2),
    "parallel_interleave": lambda: numbers(6).interleave(Dataset.range, 3, 1, fl.AUTOTUNE),
    "endless_interleave": lambda: numbers(3).interleave(
        lambda n: Dataset.range(10 * n, 10 * n + 4).shuffle(3).repeat(), num_parallel_calls=2
    ),
    "doubly_nested": lambda: numbers(4).interleave(
        lambda n: Dataset.range(n + 1).shuffle(2).flat_map(lambda m: numbers(m).random_map(noisy)),
        2,
    ),
    "generator_interleave": lambda: generated(5).interleave(Dataset.from_tensor_slices, 2),
    "interleaved_generators": lambda: numbers(5).interleave(lambda n: generated(n), 2),
    "datasets_as_elements": lambda: Dataset.from_tensor_slices(
        [numbers(5).shuffle(3), numbers(4).shuffle(2).repeat(2)]
    ).interleave(lambda dataset: dataset),
    "zip": lambda: Dataset.zip({"a": numbers().shuffle(3), "b": (generated(), Dataset.random())}),
    "concatenate": lambda: numbers(3).concatenate(numbers(0)).concatenate(numbers(5).shuffle(3)),
    "choose": lambda: Dataset.choose_from_datasets(
        [numbers(3), numbers(9).shuffle(3)], numbers(2).repeat(), stop_on_empty_dataset=False
    ),
    "sample": lambda: Dataset.sample_from_datasets([numbers(4), numbers(8).shuffle(3)], [1, 2]),
    "sample_with_generator": lambda: Dataset.sample_from_datasets(
        [generated(4), numbers(6).map(lambda n: {"x": np.full(2, -n)})], seed=3
    ),
    "sample_by_stream": lambda: Dataset.sample_from_datasets(
        [numbers(4), numbers(8)], Dataset.from_tensors([0.5, 0.5]).repeat()
    ),
    "rejection_resample": lambda: numbers(20).rejection_resample(lambda x: x % 2, [0.2, 0.8]),
    "scan": lambda: numbers().scan(np.zeros(2), lambda state, x: (state + x, state)),
    "process": lambda: numbers().process(Pairs),
    "cache": lambda: numbers(5).shuffle(4).cache().repeat(3),
    "distribute": lambda: numbers(15).shuffle(4, 0).map(slow, 2).distribute(4, 1, 2, "pad"),
    "assert_cardinality": lambda: numbers().filter(lambda x: x < 9).assert_cardinality(9),
    "ignore_errors": lambda: numbers().map(failing_at(0, 4, 5), 2).ignore_errors(),
}

ENDINGS = {
    "alone": lambda dataset: dataset,
    "buffered": lambda dataset: dataset.shuffle(4, seed=7),
    "prefetched": lambda dataset: dataset.prefetch(3),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("name", PIPELINES)
def test_stage_resumes(name, ending):
    assert_resumable(lambda: ENDINGS[ending](PIPELINES[name]()), max_elements=16)


FILE_PIPELINES = {
    "records": lambda paths: fl.TFRecordDataset(paths),
    "parallel_reads": lambda paths: fl.TFRecordDataset(paths, num_parallel_reads=2),
    "main_job": lambda paths: fl.TFRecordDataset(paths).parse_example(SPEC).shuffle(5).batch(2),
    "listed": lambda paths: Dataset.list_files(paths).interleave(fl.TFRecordDataset, 2).repeat(2),
    "names": lambda paths: fl.TFRecordDataset(Dataset.list_files(paths), num_parallel_reads=2),
    "generated_names": lambda paths: Dataset.from_generator(lambda: paths).flat_map(
        fl.TFRecordDataset
    ),
}


@pytest.mark.parametrize("compression", [None, "GZIP"])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("name", FILE_PIPELINES)
def test_files_resume(tmp_path, name, ending, compression):
    paths = write_shards(tmp_path, [4, 0, 6, 1], compression)
    assert_resumable(lambda: ENDINGS[ending](FILE_PIPELINES[name](paths)), max_elements=16)


FAILING = {
    "map": lambda: numbers().map(failing_at(0, 3, 4, 10)),
    "parallel_map": lambda: numbers().map(slow, 2).map(failing_at(2, 3), 3),
    "batch": lambda: numbers().map(failing_at(1, 6)).batch(3),
    "filter": lambda: numbers().filter(lambda x: failing_at(2, 5)(x) != 3),
    "zip": lambda: Dataset.zip(numbers(), numbers().map(failing_at(2)), numbers()),
    "interleave": lambda: (
        numbers(5)
        .map(failing_at(1))
        .interleave(lambda n: numbers(failing_at(3)(n)).map(failing_at(1)), 3, 1, 2)
    ),
    "groups": lambda: grouped(numbers().map(failing_at(7)), lambda x: failing_at(2)(x) % 2),
    "cache": lambda: numbers(5).map(failing_at(2, 4)).cache().repeat(2),
    "sample": lambda: Dataset.sample_from_datasets([numbers(5).map(failing_at(2)), numbers(5)]),
    "scan": lambda: numbers().scan(0, lambda state, x: (state + failing_at(3)(x), state)),
    "window": lambda: numbers().map(failing_at(4)).window(3, 2),
    "rebatch": lambda: numbers().batch(2).map(lambda x: x + failing_at(4)(x[0])).rebatch(3),
    "pack": lambda: sequences().pack(4),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("name", FAILING)
def test_errors_resume_like_elements(name, ending):
    assert_resumable(lambda: ENDINGS[ending](FAILING[name]()), 20, allow_errors=True)


@pytest.mark.parametrize("ending", ENDINGS)
def test_file_cache_resumes_while_filling_and_when_whole(tmp_path, ending):
    def make():
        return ENDINGS[ending](numbers(6).shuffle(3, seed=1).cache(tmp_path / "c").repeat(2))

    assert_resumable(make, max_elements=4)
    assert not list(tmp_path.glob("*.json")) or ending != "alone"
    assert_resumable(make)
    assert len(list(tmp_path.glob("*.json"))) == 1


def test_new_process(tmp_path):
    paths = write_shards(tmp_path, [9, 7])
    spec = dict(SPEC)

    def make():
        return fl.TFRecordDataset(paths).parse_example(spec).shuffle(5).batch(2).prefetch()

    assert_resumable(make, new_process=True)


def test_the_check_catches_a_function_with_hidden_state():
    def make():
        calls = iter(range(1000))
        return numbers().map(lambda x: next(calls))

    with pytest.raises(AssertionError, match="after a restore at position"):
        assert_resumable(make)


def test_the_check_catches_the_order_of_a_set():
    def make():
        return Dataset.range(2).map(lambda _: list({f"camera{n}" for n in range(20)}))

    with pytest.raises(AssertionError, match="in a new process"):
        assert_resumable(make, new_process=True)
