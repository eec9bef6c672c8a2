import json
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.folders import edit_info, ids, with_shards
from support.pipelines import run_measured

import feedline as fl


def interleaved(sources, cycle, block):
    waiting, slots, order = list(sources), [None] * cycle, []
    while waiting or any(slot is not None for slot in slots):
        for place, slot in enumerate(slots):
            if slot is None and waiting:
                slot = waiting.pop(0)
            if slot is not None:
                order += slot[:block]
                slots[place] = slot[block:] if len(slot) >= block else None
    return order


@settings(max_examples=40)
@given(
    lengths=st.lists(st.integers(0, 13), min_size=1, max_size=7).filter(any),
    cycle=st.integers(1, 4),
    block=st.integers(1, 4),
    checked=st.booleans(),
    data=st.data(),
)
def test_every_way_of_reading_agrees(tmp_path_factory, lengths, cycle, block, checked, data):
    folder = with_shards(tmp_path_factory.mktemp("order"), train=lengths)
    start = data.draw(st.integers(0, sum(lengths) - 1))
    stop = data.draw(st.integers(start + 1, sum(lengths)))
    shards = np.split(np.arange(sum(lengths)), np.cumsum(lengths))
    parts = [[n for n in shard.tolist() if start <= n < stop] for shard in shards]
    expected = interleaved(filter(None, parts), cycle, block)
    config = fl.ReadConfig(interleave_cycle_length=cycle, interleave_block_length=block)
    config.assert_cardinality = checked

    def load(**options):
        return fl.load(folder, f"train[{start}:{stop}]", read_config=config, **options)

    assert len(load().take(1000)) == len(load()) == len(expected)
    assert ids(load()) == expected
    assert np.concatenate([batch["id"] for batch in load().batch(11)]).tolist() == expected
    assert ids(map(load().__getitem__, range(len(expected)))) == expected
    assert sorted(ids(load().global_shuffle(0))) == list(range(start, stop))
    assert ids(fl.data_source(folder, f"train[{start}:{stop}]")) == list(range(start, stop))
    shuffled = load(shuffle_files=True)
    assert ids(map(shuffled.__getitem__, range(len(expected)))) == ids(shuffled)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return with_shards(tmp_path_factory.mktemp("reading"), train=[20, 0, 16, 33, 31], test=[5])


@pytest.mark.parametrize("shuffle_files", [False, True])
@pytest.mark.parametrize(
    "then",
    [
        lambda ds: ds,
        lambda ds: ds.repeat(2).shuffle(30, seed=1).batch(4).prefetch(),
        lambda ds: ds.global_shuffle(2).shuffle(5, seed=1),
    ],
)
def test_resuming(folder, shuffle_files, then):
    config = fl.ReadConfig(add_tfds_id=True, interleave_cycle_length=3, shuffle_seed=5)
    options = {"split": "train[3:-4]+test", "shuffle_files": shuffle_files, "read_config": config}
    fl.testing.assert_resumable(
        lambda: then(fl.load(folder, **options)), 110, [0, 1, 16, 17, 32, 33, 48, 49]
    )


def test_a_state_is_tied_to_its_split(folder):
    state = iter(fl.load(folder, "train[:50]")).state_dict()
    with pytest.raises(fl.CheckpointError):
        iter(fl.load(folder, "train[:51]")).load_state_dict(state)


def test_shuffled_files(folder):
    def epochs(**settings):
        dataset = fl.load(folder, "all", shuffle_files=True, read_config=fl.ReadConfig(**settings))
        return [tuple(ids(dataset)) for _ in range(4)]

    assert epochs(shuffle_seed=1) == epochs(shuffle_seed=1) != epochs(shuffle_seed=2)
    assert len(set(epochs(shuffle_seed=1))) > 1
    assert len(set(epochs(shuffle_reshuffle_each_iteration=False))) == 1
    assert {tuple(sorted(epoch)) for epoch in epochs()} == {(*range(100), *range(1000, 1005))}


def test_ordered_folders(tmp_path):
    edit_info(with_shards(tmp_path, train=[20, 20]), disableShuffling=True)
    assert ids(fl.load(tmp_path, "train")) == list(range(40))
    with pytest.raises(ValueError, match="is ordered"):
        fl.load(tmp_path, "train", shuffle_files=True)
    config = fl.ReadConfig(enable_ordering_guard=False)
    assert len(ids(fl.load(tmp_path, "train", shuffle_files=True, read_config=config))) == 40


def test_four_ranks_share_an_epoch(folder):
    def by_files(rank):
        config = fl.ReadConfig(input_context=fl.InputContext(4, rank))
        return fl.load(folder, "train", shuffle_files=True, read_config=config)

    def by_splits(rank):
        return fl.load(folder, fl.even_splits("train", 4)[rank], shuffle_files=True)

    def by_batches(rank):
        return fl.load(folder, "train").shuffle(50, seed=0).distribute(8, rank, 4).unbatch()

    for share in by_files, by_splits, by_batches:
        assert sorted(n for rank in range(4) for n in ids(share(rank))) == list(range(100))
    with pytest.raises(ValueError, match="4 shards cannot be divided among 5"):
        fl.load(folder, "train", read_config=fl.ReadConfig(input_context=fl.InputContext(5, 0)))
    with pytest.raises(ValueError, match="seed"):
        list(fl.load(folder, "train", shuffle_files=True).shard(4, 0))


def test_the_rest_of_read_config(folder):
    config = fl.ReadConfig(skip_prefetch=True, try_autocache=False, repeat_filenames=True)
    config.options.autotune.ram_budget = 1 << 20
    repeated = fl.load(folder, "test[:2]", read_config=config)
    assert ids(repeated.take(5)) == [1000, 1001, 1000, 1001, 1000]
    assert repeated.options().autotune.ram_budget == 1 << 20
    backwards = fl.ReadConfig().replace(experimental_interleave_sort_fn=lambda parts: parts[::-1])
    assert ids(fl.load(folder, "train[19:21]", read_config=backwards)) == [20, 19]
    with pytest.raises(AttributeError):
        config.shufle_seed = 1


def test_ids(folder, tmp_path):
    config = fl.ReadConfig(add_tfds_id=True)
    dataset = fl.load(folder, "train[22:]", read_config=config)
    assert dataset[0] == {"id": 22, "tfds_id": b"numbers-train.tfrecord-00002-of-00005__2"}
    assert next(iter(dataset)) == dataset[0]
    with_shards(tmp_path, template="{SPLIT}/part-{SHARD_INDEX}", train=[1], test=[1])
    found = [example["tfds_id"] for example in fl.load(tmp_path, "all", read_config=config)]
    assert found == [b"train/part-00000__0", b"test/part-00000__0"]


def test_structures_of_splits(folder):
    assert {name: len(each) for name, each in fl.load(folder).items()} == {"train": 100, "test": 5}
    assert list(map(len, fl.load(folder, ["train[:7]", "test"]))) == [7, 5]
    builder = fl.builder(folder)
    builder.download_and_prepare()
    assert len(fl.as_numpy(builder.as_dataset({"few": "test[:2]"}))["few"]) == 2


def test_batches_and_supervised_keys(folder, tmp_path):
    features = {"words": fl.features.Sequence(np.int32), "about": {"label": np.int64}}
    examples = [{"words": [7] * n, "about": {"label": n}} for n in (1, 3, 2)]
    keys = ({"x": "words"}, "about/label")
    fl.build(tmp_path, features, {"train": examples}, supervised_keys=keys)
    inputs, labels = fl.load(tmp_path, "train", batch_size=-1, as_supervised=True)
    assert (inputs["x"].tolist(), labels.tolist()) == ([[7, 0, 0], [7, 7, 7], [7, 7, 0]], [1, 3, 2])
    batches = fl.load(tmp_path, "train", batch_size=2, as_supervised=True)
    assert [labels.tolist() for _, labels in batches] == [[1, 3], [2]]
    assert batches.element_spec[1] == fl.TensorSpec((None,), np.int64)
    with pytest.raises(ValueError, match="no supervised keys"):
        fl.load(folder, "train", as_supervised=True)


@pytest.mark.parametrize("way", ["in order", "in a slice", "by index"])
@pytest.mark.parametrize("damage", ["missing", "short", "cut", "empty", "long"])
def test_a_bad_shard_is_named(tmp_path, damage, way):
    path = fl.info(with_shards(tmp_path, train=[4, 4, 4])).shards[1].path
    records = list(fl.TFRecordDataset(path))
    if damage == "missing":
        os.remove(path)
    elif damage == "cut":
        os.truncate(path, os.path.getsize(path) // 2 + 5)
    else:
        with fl.io.TFRecordWriter(path) as writer:
            writer.write_many({"short": records[:2], "empty": [], "long": records * 2}[damage])
    dataset = fl.load(tmp_path, "train[7:]" if way == "in a slice" else "train")
    with pytest.raises((FileNotFoundError, fl.DataLossError), match="00001-of-00003"):
        dataset[7] if way == "by index" else list(dataset)
    assert ids(fl.load(tmp_path, "train[2shard]")) == [8, 9, 10, 11]


def test_lengths_can_go_unchecked(tmp_path):
    splits = [{"name": "train", "shardLengths": [9, 2]}]
    edit_info(with_shards(tmp_path, train=[4, 4]), splits=splits)
    config = fl.ReadConfig(assert_cardinality=False)
    assert ids(fl.load(tmp_path, "train", read_config=config)) == list(range(8))


def test_no_tensorflow_is_imported(tmp_path):
    program = """
        fl.build(sys.argv[1], {"id": np.int64}, {"train": ({"id": n} for n in range(10))})
        found = [int(example["id"]) for example in fl.load(sys.argv[1], "train")]
        print([found, [name for name in sys.modules if name.startswith("tensorflow")]])
    """
    assert json.loads(run_measured(program, tmp_path)) == [list(range(10)), []]


@pytest.mark.parametrize(
    "kind",
    [
        fl.features.Sequence(np.int64),
        fl.features.Dataset(np.int64),
        fl.features.Sequence(fl.features.Sequence(np.int64)),
        fl.features.Tensor(shape=(None,), dtype=np.int64),
    ],
)
def test_a_misspelt_sequence_does_not_pass_for_an_empty_one(tmp_path, kind):
    fl.build(tmp_path, {"words": kind}, {"train": [{"words": []}] * 2})
    assert [len(e["words"]) for e in fl.load(tmp_path, "train", features={"words": kind})] == [0, 0]
    with pytest.raises(fl.ParseError, match=r"lacks the key 'wrods.*It has \['words"):
        list(fl.load(tmp_path, "train", features={"wrods": kind}))
