"""Every stage resumes at every position: alone, behind a buffer, and behind a thread."""

import pytest
from support.pipelines import SPEC, failing_at, slow, write_shards
from support.stage_cases import PIPELINES, grouped, numbers, sequences

import feedline as fl
from feedline import Dataset
from feedline.testing import assert_resumable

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


def test_generators_random_maps_and_buffers_in_a_new_process():
    def make():
        ds = Dataset.from_generator(lambda: range(100)).map(lambda x: 2 * x).shuffle(5)
        return ds.random_map(lambda x, rng: x + rng.random(), seed=0, num_parallel_calls=4)

    assert_resumable(make, positions=[4, 12, 37], new_process=True)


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
