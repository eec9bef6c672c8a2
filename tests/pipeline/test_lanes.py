"""`lanes`: what each lane gets, and what a rank does."""

import gzip
from collections import Counter

import numpy as np
import pytest
from support.lanes import flat, global_batches, numbers_in_files
from support.pipelines import events, failing_at

import feedline as fl
from feedline import Dataset

COUNT = 203


def parquet(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number, part in enumerate(np.array_split(np.arange(COUNT), 3)):
        pq.write_table(pa.table({"n": part}), folder / f"{number}.parquet", row_group_size=16)
    return fl.ParquetDataset(str(folder / "*.parquet")).map(lambda row: row["n"])


def lines(folder, files=3, opener=open, header=""):
    for number, part in enumerate(np.array_split(np.arange(COUNT), files)):
        with opener(folder / f"{number:02}.txt", "wt") as file:
            file.write(header + "".join(f"{n}\n" for n in part))
    return str(folder / "*.txt")


def tfds_split(folder, **options):
    features = fl.features.FeaturesDict({"n": np.int64})
    examples = {"train": [(n, {"n": n}) for n in range(COUNT)]}
    fl.build(folder / "numbers", features, examples, max_shard_bytes=1000)
    return fl.load(folder / "numbers", "train", **options).map(lambda row: row["n"])


SOURCES = {
    "range": lambda _: Dataset.range(COUNT),
    "arrays": lambda _: Dataset.from_tensor_slices(np.arange(COUNT)),
    "records": lambda folder: numbers_in_files(folder, COUNT),
    "records in turn": lambda folder: numbers_in_files(folder, COUNT, num_parallel_reads=3),
    "global shuffle": lambda folder: numbers_in_files(folder, COUNT).global_shuffle(0),
    "text": lambda folder: fl.TextLineDataset(lines(folder)).map(int),
    "3 gzip files": lambda folder: fl.TextLineDataset(lines(folder, 3, gzip.open)).map(int),
    "20 gzip files": lambda folder: fl.TextLineDataset(lines(folder, 20, gzip.open)).map(int),
    "csv": lambda folder: fl.CsvDataset(lines(folder, header="n\n"), [0], header=True).map(int),
    "parquet": parquet,
    "tfds": lambda folder: tfds_split(
        folder, shuffle_files=True, read_config=fl.ReadConfig(shuffle_seed=1)
    ),
    "3 names": lambda folder: (
        Dataset.list_files(lines(folder), seed=0).interleave(fl.TextLineDataset).map(int)
    ),
    "20 names": lambda folder: (
        Dataset.list_files(lines(folder, 20), seed=0).interleave(fl.TextLineDataset).map(int)
    ),
    "cache": lambda _: Dataset.range(2 * COUNT).filter(lambda n: n < COUNT).cache(),
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_example_comes_once_a_pass_and_resumes(source, tmp_path):
    dataset = SOURCES[source](tmp_path)
    for count in (1, 8, 256):
        assert sorted(dataset.lanes(count)) == list(range(COUNT))
    assert Counter(flat(dataset.repeat(3).lanes(8))) == dict.fromkeys(range(COUNT), 3)
    shuffled = dataset.shuffle(40, seed=1).repeat(2).lanes(8)
    expected, iterator = flat(shuffled.iterator(0)), shuffled.iterator(0)
    for stop in range(0, len(expected), 67):
        resumed = shuffled.iterator(0)
        resumed.load_state_dict(iterator.state_dict())
        assert flat(resumed) == expected[stop:]
        [next(iterator, None) for _ in range(67)]


@pytest.mark.parametrize("source", SOURCES)
def test_the_first_batch_of_an_endless_pipeline_repeats_nothing(source, tmp_path):
    batch = next(iter(SOURCES[source](tmp_path).repeat().lanes(16).distribute(64, 0, 1)))
    assert len(set(batch.tolist())) == 64


def test_lanes_have_stretches_and_are_read_in_turn():
    assert flat(Dataset.range(7).lanes(3)) == [0, 3, 5, 1, 4, 6, 2]
    assert flat(Dataset.counter().lanes(3).take(5)) == [0, 1, 2, 3, 4]
    batches = Dataset.range(12).lanes(3).distribute(6, 0, 1)
    assert [batch.tolist() for batch in batches] == [[0, 1, 4, 5, 8, 9], [2, 3, 6, 7, 10, 11]]


STAGES = {
    "take": lambda ds: ds.take(50),
    "skip": lambda ds: ds.skip(50),
    "slice": lambda ds: ds.skip(7).map(lambda n: n + 1).take(90).skip(3),
    "shard": lambda ds: ds.shard(3, 1),
    "enumerate": lambda ds: ds.enumerate(5).map(lambda at, n: at * 1000 + n),
    "zip": lambda ds: Dataset.zip(ds, ds.skip(1), Dataset.counter()).map(
        lambda a, b, c: a * 10**6 + b * 1000 + c
    ),
    "concatenate": lambda ds: ds.concatenate(ds.take(5)),
    "filter": lambda ds: ds.filter(lambda n: n % 3),
    "flat_map": lambda ds: ds.flat_map(lambda n: Dataset.range(n % 3).map(lambda k: k + n)),
    "unbatch": lambda ds: ds.batch(4).unbatch(),
    "mixture": lambda ds: Dataset.sample_from_datasets([ds, ds.map(lambda n: -n)], seed=0),
    "ignore_errors": lambda ds: ds.map(failing_at(3, 4, 100)).ignore_errors(),
    "prefetch": lambda ds: ds.prefetch(2).map(abs, 2),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("source", ["arrays", "records", "records in turn", "tfds"])
def test_the_elements_are_those_without_lanes(source, stage, tmp_path):
    dataset = STAGES[stage](SOURCES[source](tmp_path))
    for count in (3, 64):
        laned = dataset.lanes(count)
        assert sorted(laned.iterator(0)) == sorted(dataset.iterator(0))
        assert laned.cardinality() in (fl.UNKNOWN_CARDINALITY, len(flat(dataset)))


def test_sizes_are_totals():
    assert len(flat(Dataset.range(1000).shuffle(100, seed=0).take(77).lanes(8))) == 77
    assert len(flat(Dataset.range(3).repeat().take(1000).lanes(64))) == 1000
    iterator = iter(Dataset.range(10_000).shuffle(800, seed=0).lanes(8))
    next(iterator)
    assert next(each for each in iterator.stats() if each.name == "shuffle").buffer_size == 800
    numbered = Dataset.range(100).filter(lambda n: n % 2).enumerate().lanes(7)
    assert len({int(at) for at, _ in numbered}) == 50


def test_equally_seeded_branches_of_a_zip_stay_aligned(tmp_path):
    first = numbers_in_files(tmp_path, COUNT, num_parallel_reads=3)
    second = Dataset.from_tensor_slices(np.array(flat(first)))
    pairs = list(Dataset.zip(first.shuffle(50, 1), second.shuffle(50, 1)).lanes(4))
    assert len(pairs) == COUNT
    assert all(a == b for a, b in pairs)


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("unique", Dataset.unique),
        ("scan", lambda ds: ds.scan(0, lambda total, n: (total + n, total))),
        ("take_while", lambda ds: ds.take_while(lambda n: n < 5)),
        ("from_generator", lambda ds: ds.concatenate(Dataset.from_generator(lambda: [1]))),
        ("skip", lambda ds: ds.filter(bool).skip(2)),
        ("zip", lambda ds: Dataset.zip(ds.filter(bool), ds)),
        ("lanes", lambda ds: ds.lanes(2)),
        ("distribute", lambda ds: ds.distribute(2)),
        ("choose", lambda ds: Dataset.choose_from_datasets([ds, ds], Dataset.range(2))),
    ],
)
def test_a_stage_that_needs_the_whole_stream_is_refused_by_name(name, stage):
    with pytest.raises(ValueError, match=f"{name}.* cannot run by lane"):
        stage(Dataset.range(10)).lanes(4)


@pytest.mark.parametrize("size", [1, 3, 4])
def test_a_tiny_source_keeps_its_weight(size):
    tiny, large = Dataset.range(-size, 0).repeat(), Dataset.range(10_000).repeat()
    mixture = Dataset.sample_from_datasets({"tiny": tiny, "large": large}, [0.3, 0.7], seed=0)
    iterator = iter(mixture.lanes(64).distribute(512, 0, 1).take(12))
    counts = Counter(np.minimum(np.concatenate(list(iterator)), 0).tolist())
    assert [counts[n] / 6144 for n in range(-size, 0)] == pytest.approx(
        [0.3 / size] * size, abs=0.02
    )
    first, second = iterator.stats().sources
    assert (first.name, first.share) == ("tiny", pytest.approx(0.3, abs=0.02))
    assert first.passes > 100
    assert second.passes == 0
    assert "source tiny: " in str(iterator.stats())


def test_a_filter_that_empties_most_shares_ends_no_lane():
    rare = Dataset.range(64).filter(lambda n: n == 40).repeat()
    assert next(iter(rare.lanes(16).distribute(32, 1, 2))).tolist() == [40] * 16
    nothing = Dataset.range(64).filter(lambda n: n < 0).repeat().lanes(4)
    assert list(nothing) == []
    with pytest.raises(ValueError, match="a lane of this endless pipeline has ended"):
        next(iter(nothing.distribute(8, 0, 2)))


def test_a_source_of_nothing_but_errors_does_not_look_empty():
    broken = Dataset.range(3).map(failing_at(0, 1, 2)).ignore_errors()
    for dataset in (broken, Dataset.sample_from_datasets([broken.repeat(), Dataset.counter()])):
        with pytest.raises(KeyError, match="nothing but errors"):
            list(dataset.lanes(4).take(100))


def test_lanes_draw_apart():
    draws = Dataset.range(64).random_map(lambda _, rng: rng.integers(2**60), seed=0).lanes(8)
    assert len(set(flat(draws))) == 64
    order = np.array(flat(Dataset.range(400).shuffle(400, seed=0).lanes(4))).reshape(-1, 4) % 100
    assert len({tuple(lane) for lane in order.T}) == 4


def test_a_shuffled_epoch_gives_the_lanes_other_shares():
    dataset = Dataset.range(40).shuffle(8, seed=0).lanes(4).distribute(8, 0, 4)
    assert [set(flat(dataset)) for _ in range(2)] == [set(range(10)), set(range(10, 20))]


def text(folder):
    words = numbers_in_files(folder, COUNT).shuffle(20, seed=3).repeat()
    mixture = Dataset.sample_from_datasets([words, Dataset.range(5).repeat()], [3, 1], seed=0)
    documents = mixture.filter(lambda n: n % 7).map(lambda n: np.full(n % 11 + 1, n))
    return documents.shuffle(64, seed=1).pack(16).map(lambda row: row["tokens"]).lanes(16)


@pytest.mark.parametrize("ranks", [2, 3, 5, 16, 48, 70])
def test_global_batches_are_the_same_for_every_world_size(ranks, tmp_path):
    build = lambda rank, size: text(tmp_path).distribute(64, rank, size).take(4)  # noqa: E731
    assert global_batches(build, ranks) == global_batches(build, 1)


@pytest.mark.parametrize("remainder", ["short", "pad", "drop"])
@pytest.mark.parametrize("collate", [None, np.stack])
@pytest.mark.parametrize("count", [3, 61, 64])
def test_ranks_end_together_where_the_plan_tells_the_length(count, collate, remainder):
    def build(rank, size):
        dataset = Dataset.range(1, count + 1).shuffle(9, seed=0).repeat(3).lanes(8)
        batches = dataset.distribute(24, rank, size, remainder, collate=collate)
        # What `collate` gets as padding are repeats of a rank's own rows.
        is_filled = collate and remainder == "pad"
        return batches.map(lambda rows, mask: (rows * mask, mask)) if is_filled else batches

    whole = global_batches(build, 1)
    steps = 3 * count // 24 if remainder == "drop" else -(-3 * count // 24)
    assert len(whole) == len(build(1, 2)) == steps
    for ranks in (3, 5, 30):
        assert global_batches(build, ranks) == whole
    if remainder != "drop":
        rows = [batch[mask] for batch, mask in build(0, 1)] if remainder == "pad" else build(0, 1)
        assert Counter(flat(rows)) == dict.fromkeys(range(1, count + 1), 3)


def test_a_rank_computes_only_its_lanes(tmp_path):
    seen = []
    dataset = numbers_in_files(tmp_path, 640).filter(lambda n: not seen.append(int(n))).repeat()
    list(dataset.lanes(16).map(abs).prefetch(0).distribute(32, 3, 8).take(5))
    assert set(seen) <= set(range(240, 320))


def test_what_distribute_refuses():
    with pytest.raises(ValueError, match="multiple of 8"):
        Dataset.range(64).lanes(8).distribute(12)
    with pytest.raises(ValueError, match="shuffle has no seed"):
        Dataset.range(64).shuffle(8).lanes(8).distribute(16)
    with pytest.raises(ValueError, match=r"unknown after filter.*process group"):
        list(Dataset.range(64).filter(bool).lanes(8).distribute(16, 0, 2))


def test_a_bad_element_costs_its_rank_one_step_and_no_other_rank_anything():
    def build(rank, bad):
        dataset = Dataset.range(32).map(failing_at(*bad)).filter(lambda _: True).repeat()
        return events(iter(dataset.lanes(4).distribute(8, rank, 2).take(3)))

    assert build(1, [2]) == build(1, [])
    spoiled, whole = build(0, [2]), build(0, [])
    assert (spoiled[0], spoiled[2]) == (whole[0], whole[2])
    assert spoiled[1] != whole[1]


@pytest.mark.parametrize("ranks", [1, 3, 5, 48])
@pytest.mark.parametrize("later", [lambda ds: ds, lambda ds: ds.map(abs, 2).enumerate().prefetch()])
def test_a_run_saved_on_8_ranks_continues_on_any_number(ranks, later, tmp_path):
    def build(rank, size):
        return later(text(tmp_path).distribute(64, rank, size).take(9))

    states = []
    for rank in range(8):
        with iter(build(rank, 8)) as iterator:
            [next(iterator) for _ in range(4)]
            states.append(iterator.bookmark()())
    for rank in range(0, ranks, 2):
        resumed = iter(build(rank, ranks))
        resumed.load_state_dict(states)
        assert events(resumed) == events(iter(build(rank, ranks)))[4:]


def test_states_that_do_not_make_one_step_are_refused(tmp_path):
    def state(rank, steps):
        iterator = iter(text(tmp_path).distribute(32, rank, 2))
        [next(iterator) for _ in range(steps)]
        return iterator.state_dict()

    iterator = iter(text(tmp_path).distribute(32, 0, 1))
    with pytest.raises(fl.CheckpointError, match="runs lane 8, which the state lacks"):
        iterator.load_state_dict(state(0, 2))
    with pytest.raises(fl.CheckpointError, match="not saved at the same step"):
        iterator.load_state_dict([state(0, 2), state(1, 3)])
    iterator.load_state_dict([state(1, 0), state(0, 0)])
    assert np.array_equal(next(iterator), next(iter(text(tmp_path).distribute(32, 0, 1))))


def test_what_would_change_its_meaning_in_silence_is_refused():
    numbers = Dataset.range(40)
    with pytest.raises(ValueError, match="cut at different places"):
        Dataset.zip(numbers.batch(8).unbatch().shuffle(8, 1), numbers.shuffle(8, 1)).lanes(4)
    with pytest.raises(ValueError, match="a fixed shuffle holds out"):
        numbers.shuffle(40, 0, reshuffle_each_iteration=False).take(8).lanes(4)
    with pytest.raises(ValueError, match="batch gives nothing for any lane's share"):
        next(iter(numbers.batch(10, drop_remainder=True).repeat().lanes(16)))
    with_error = Dataset.range(12).map(failing_at(4)).batch(2).lanes(2).distribute(2, 0, 2)
    assert events(with_error, 4)[2:] == [KeyError, RuntimeError]


def test_every_pass_takes_the_same_rows():
    few = Dataset.range(1000).filter(lambda n: n % 2).take(10).repeat(20).lanes(4)
    assert set(Counter(flat(few)).values()) == {20}


def test_a_few_endless_datasets_that_a_function_makes_fill_every_lane():
    streams = Dataset.range(3).interleave(
        lambda n: Dataset.range(100 * n, 100 * n + 80).repeat(), 3
    )
    batch = next(iter(streams.lanes(8).distribute(48, 0, 1, "drop")))
    assert Counter((np.unique(batch) // 100).tolist()) == {0: 16, 1: 16, 2: 16}
