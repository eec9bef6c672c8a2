import pickle

import pytest
from support.folders import ids, with_shards

import feedline as fl


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return with_shards(tmp_path_factory.mktemp("splits"), train=[2, 3, 3, 2], test=[3], big=[250])


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train", range(10)),
        (fl.Split.TEST, [1000, 1001, 1002]),
        ("train[3:7]", range(3, 7)),
        ("train[-3:]", range(7, 10)),
        ("train[:-8]", [0, 1]),
        ("train[5%:15%]", [0, 1]),
        ("train[25%:35%]", [2, 3]),
        ("train[12.5%:-20%]", range(1, 8)),
        ("train[20:50%]", [2, 3, 4]),
        ("train[1shard]", [2, 3, 4]),
        ("train[-1shard]", [8, 9]),
        ("train[1:3shard]", range(2, 8)),
        ("train[2:99shard]", range(5, 10)),
        ("test[:1] + train[:1]+test[:1]", [1000, 0, 1000]),
        ("big[1_00:1_02]", [2100, 2101]),
        (fl.ReadInstruction("train", to=2) + "test[2:]", [0, 1, 1002]),
        ("test[2:]" + fl.ReadInstruction("train", to=1), [1002, 0]),
        (fl.ReadInstruction("big", 1, 3, "%", "pct1_dropremainder"), range(2002, 2006)),
    ],
    ids=str,
)
def test_expressions(folder, split, expected):
    assert ids(fl.load(folder, split)) == list(expected)
    assert fl.info(folder).splits[split].num_examples == len(expected)


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("validation", r"no split 'validation', only \['train', 'test', 'big'\]"),
        ("train[:11]", "out of range: train has 10"),
        ("train[-11:]", "out of range"),
        ("train[:101%]", "between -100 and 100"),
        ("train[3]", "only a shard"),
        ("all[:5%]", "all cannot be sliced"),
        ("train[:1%]", "selects no examples"),
        ("train[4:3]", "selects no examples"),
        (fl.ReadInstruction("train", to=5, unit="%", rounding="pct1_dropremainder"), "needs 100"),
        *[
            (text, "cannot read the split")
            for text in ["", "train+", "train[:]", "train[1:5:2]", "train[1: 2]", "train[1.5:]"]
        ],
    ],
    ids=str,
)
def test_refused_expressions(folder, split, message):
    with pytest.raises(ValueError, match=message):
        fl.load(folder, split)


def test_all_follows_the_metadata(folder):
    assert ids(fl.load(folder, "all")) == ids(fl.load(folder, "train+test+big"))


def test_even_splits(folder):
    def shares(*arguments, **options):
        return [ids(fl.load(folder, each)) for each in fl.even_splits(*arguments, **options)]

    assert shares("train", 3) == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert shares("train", 3, drop_remainder=True) == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert shares("train[:3]+test", 2) == [[0, 1, 1000, 1001], [2, 1002]]
    assert shares(fl.even_splits("train", 2)[1], 2) == [[5, 6, 7], [8, 9]]
    share = fl.split_for_jax_process("train", process_index=1, process_count=3)
    assert pickle.loads(pickle.dumps(share)) == fl.even_splits("train", 3)[1]
    with pytest.raises(ValueError, match="at least 1"):
        fl.even_splits("train", 0)


def test_a_rank_may_get_nothing(folder):
    empty = fl.load(folder, fl.even_splits("test", 4)[3], shuffle_files=True)
    assert (len(empty), list(empty)) == (0, [])
    assert empty.element_spec == fl.load(folder, "test").element_spec


def test_split_info(folder):
    splits = fl.info(folder).splits
    assert ("train" in splits, "train[:2]" in splits, splits.get("nope")) == (True, False, None)
    assert (splits.total_num_examples, splits["train"].num_shards) == (263, 4)
    part = splits["train[3:6]"]
    assert [each[1:] for each in part.file_instructions] == [(1, 2, 3), (0, 1, 3)]
    assert part.filenames == [f"numbers-train.tfrecord-0000{n}-of-00004" for n in (1, 2)]
    with pytest.raises(KeyError, match="no split 'nope'"):
        splits["nope"]
