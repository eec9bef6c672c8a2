import io
import itertools
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support.folders import NUMBERED, edit_info, ids, names_in, numbered
from support.pipelines import run_measured
from support.platforms import needs_system_malloc
from support.stopping import check_never_partial

import feedline as fl
from feedline.catalog import documents, publishing
from feedline.io import gfile


@pytest.fixture(params=["local", "url"])
def place(request, tmp_path):
    return str(tmp_path / "data") if request.param == "local" else f"memory://{tmp_path}/data"


def build(place, numbers, labels=None, **options):
    """With `labels`, which name a feature too, the folder has a file of them."""
    features = NUMBERED | ({labels: fl.features.ClassLabel(names=[labels])} if labels else {})
    examples = (example | ({labels: 0} if labels else {}) for example in numbered(numbers))
    return fl.build(place, features, {"train": examples}, **options)


def test_shards_keep_the_order_and_the_size(place):
    info = build(place, range(200, 1200), max_shard_bytes=2000)
    sizes = [sum(map(len, fl.TFRecordDataset(shard.path))) for shard in info.shards]
    assert len(sizes) > 5
    assert 1950 < min(sizes[:-1]) <= max(sizes) <= 2000
    assert info.splits["train"].num_bytes == sum(sizes)
    assert ids(fl.data_source(place, "train")) == list(range(200, 1200))
    names = ["dataset_info.json", "features.json", *info.splits["train"].filenames]
    assert gfile.listdir(place) == sorted(names)
    build(place, range(1000), max_shard_bytes=2000, disable_shuffling=True, overwrite=True)
    assert ids(fl.load(place, "train")) == list(range(1000))


@pytest.mark.parametrize(
    ("path", "options", "full_name"),
    [
        ("cats/2.1.0", {}, "cats/2.1.0"),
        ("My cats-2", {}, "my_cats_2/1.0.0"),
        ("2026", {}, "dataset_2026/1.0.0"),
        ("cats/big/1.0.0", {"name": "cats"}, "cats/big/1.0.0"),
        ("cats/big/1.0.0", {"config": "big"}, "cats/big/1.0.0"),
        ("x", {"name": "cats", "version": "3.0.0"}, "cats/3.0.0"),
    ],
)
def test_names(tmp_path, path, options, full_name):
    assert build(tmp_path / path, [1], **options).full_name == full_name


def test_descriptions_come_back(tmp_path):
    texts = {"description": "Zählen", "citation": "@misc{}", "homepage": "h", "license": "CC0"}
    build(tmp_path, [1], metadata={"mean": [0.5]}, **texts)
    info = fl.info(tmp_path)
    assert {name: getattr(info, name) for name in texts} == texts
    assert info.metadata == {"mean": [0.5]}


def test_kinds_of_splits(tmp_path):
    splits = {
        "keyed": ((f"key {n}", {"id": n}) for n in (3, 1, 2)),
        "dataset": fl.Dataset.from_tensor_slices({"id": [3, 1, 2]}),
    }
    fl.build(tmp_path, NUMBERED, splits, shuffle=False)
    assert [ids(each) for each in fl.load(tmp_path).values()] == [[3, 1, 2]] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": {}}, "at least one split"),
        ({"splits": {"all": []}}, "not 'all'"),
        ({"splits": {"a/b": []}}, "not 'a/b'"),
        ({"splits": {"train": numbered}}, "call it"),
        ({"splits": {"train": {"id": [1]}}}, "iterable of examples"),
        ({"splits": {"train": fl.Dataset.counter()}}, "never ends"),
        ({"splits": {"train": [{"id": 1}], "test": []}}, "'test' has no examples"),
        ({"name": "my-data"}, "a name like"),
        ({"version": "1"}, "a version like"),
        ({"config": ".."}, "a config like"),
        ({"file_format": "riegeli"}, "file_format must be"),
        ({"supervised_keys": ("id", "label")}, "'label' is not among"),
        ({"metadata": {"x": object()}}, "JSON"),
        ({"shuffle": 1000}, "True, False or None"),
        ({"shuffle": True, "disable_shuffling": True}, "contradict"),
        ({"splits": {"train": [{"id": 1}, (0, {"id": 2})]}}, "some have none"),
        ({"splits": {"train": [(0, {"id": 2}), {"id": 1}]}}, "some have none"),
        ({"splits": {"train": [(0.5, {"id": 2})]}, "disable_shuffling": True}, "key 0.5"),
        ({"beam_options": []}, "no split is a Beam"),
    ],
)
def test_refused_arguments_leave_nothing(tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fl.build(tmp_path / "a/b", NUMBERED, **{"splits": {"train": [{"id": 1}]}} | options)
    assert names_in(tmp_path) == []


def test_a_bad_example_is_named(place):
    with pytest.raises((TypeError, ValueError), match="'id'") as caught:
        build(place, [*range(300), "x", 5], max_shard_bytes=500)
    assert "in example 300 of the split 'train'" in caught.value.__notes__
    assert not gfile.exists(place) or gfile.listdir(place) == []


def test_a_generator_may_reuse_what_it_yields(tmp_path):
    def examples():
        example = {"pixels": np.zeros((200, 200, 1), np.uint8)}
        for number in range(30):
            example["id"] = number
            example["pixels"][:] = number
            example["steps"] = ({"id": example["id"]} for _ in range(2))
            with io.BytesIO(fl.io.encode_png(example["pixels"])) as example["file"]:
                yield example

    def with_paths():
        for example in examples():
            example["rewritten"] = tmp_path / "frame.png"
            example["rewritten"].write_bytes(fl.io.encode_png(example["pixels"]))
            yield example

    image = fl.features.Image(shape=(200, 200, 1))
    features = NUMBERED | dict.fromkeys(["pixels", "file", "rewritten"], image)
    features["steps"] = fl.features.Dataset(NUMBERED)
    fl.build(tmp_path / "data", features, {"train": with_paths()})
    for number, example in enumerate(fl.load(tmp_path / "data", "train")):
        images = [example[name].max() for name in ("pixels", "file", "rewritten")]
        assert [example["id"], *images, *ids(example["steps"])] == [number] * 6


@pytest.mark.skipif(fl.machine.cores.cores() < 2, reason="needs two cores")
def test_encoding_is_parallel_but_the_generator_stays_on_its_thread(tmp_path):
    encoders, producers = set(), set()

    class Slow(fl.features.Tensor):
        def encode_example(self, value):
            encoders.add(threading.current_thread())
            threading.Event().wait(0.002)
            return super().encode_example(value)

    def examples():
        for number in range(40):
            producers.add(threading.current_thread())
            yield {"id": number}

    fl.build(tmp_path, {"id": Slow(shape=(), dtype=np.int64)}, {"train": examples()})
    assert producers == {threading.current_thread()}
    assert len(encoders) > 1
    assert ids(fl.load(tmp_path, "train", features=NUMBERED)) == list(range(40))


def test_nothing_is_overwritten_unasked(place):
    gfile.makedirs(place)
    with gfile.GFile(f"{place}/LICENSE", "w") as file:
        file.write("mine")
    untouched = iter([1])
    with pytest.raises(FileExistsError, match=r"overwrite=True.*LICENSE"):
        build(place, untouched, license="CC0")
    build(place, [2])
    with pytest.raises(FileExistsError, match="already holds a dataset"):
        build(place, untouched)
    assert (list(untouched), ids(fl.load(place, "train"))) == ([1], [2])
    assert fl.io.read_file(f"{place}/LICENSE") == b"mine"


def test_overwriting_removes_only_the_old_dataset(place):
    build(place, range(50), "old", max_shard_bytes=100, metadata={"a": 1})
    mine = ["LICENSE", "data-train.tfrecord-00000-of-00099", "notes.labels.txt"]
    for name in mine:
        gfile.copy(f"{place}/features.json", f"{place}/{name}")
    with pytest.raises((TypeError, ValueError)):
        build(place, [1, "x"], overwrite=True)
    halved = fl.data_source(place, "train[:50%]").map(lambda example: example["id"])
    build(place, halved, "new", overwrite=True)
    new = ["data-train.tfrecord-00000-of-00001", "features.json", "new.labels.txt"]
    assert gfile.listdir(place) == sorted([*mine, *new, "dataset_info.json"])
    assert ids(fl.load(place, "train")) == list(range(25))


def test_overwriting_spares_what_a_link_leads_to(tmp_path):
    build(tmp_path / "shared", [1], name="data")
    build(tmp_path / "data", [2])
    (tmp_path / "data/link").symlink_to(tmp_path / "shared")
    template = "link/{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
    splits = [{"name": "train", "shardLengths": [1], "filepathTemplate": template}]
    edit_info(tmp_path / "data", splits=splits)
    build(tmp_path / "data", [3], overwrite=True)
    assert ids(fl.load(tmp_path / "shared", "train")) == [1]


def test_overwriting_damaged_metadata_and_without_hard_links(tmp_path, monkeypatch):
    def no_links(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", no_links)
    (tmp_path / "dataset_info.json").write_text("{")
    build(tmp_path, [1], overwrite=True)
    assert ids(fl.load(tmp_path, "train")) == [1]


def test_a_second_build_is_refused_while_one_runs(tmp_path):
    def numbers():
        yield 1
        with pytest.raises(OSError, match="Another build"):
            build(tmp_path, [3], overwrite=True)
        yield 2

    build(tmp_path, numbers())
    assert ids(fl.load(tmp_path, "train")) == [1, 2]


class Stopped(BaseException):
    pass


def stop_publishing(patch, after, for_good):
    """Fails a change to the folder; `for_good` fails the clean-up too, as a kill would."""
    changes = itertools.count()

    def guarded(action):
        def run(*arguments):
            number = next(changes)
            if number == after or (for_good and number > after):
                raise Stopped
            return action(*arguments)

        return run

    for name in "_move", "_duplicate", "write_json":
        patch.setattr(publishing, name, guarded(getattr(publishing, name)))
    for name in "remove", "rmtree":
        patch.setattr(gfile, name, guarded(getattr(gfile, name)))


def content(place):
    if not gfile.exists(f"{place}/dataset_info.json"):
        return None
    dataset, info = fl.load(place, "train", with_info=True)
    (label,) = set(info.features.keys()) - {"id"}
    return info.features[label].names, ids(dataset)


@pytest.mark.parametrize("for_good", [False, True])
@pytest.mark.parametrize("replacing", [False, True])
def test_stopping_at_any_point_leaves_the_old_or_the_new(place, replacing, for_good):
    old, new = (["old"], [1, 2]) if replacing else None, (["new"], [3, 4])
    seen = []
    for after in itertools.count():
        folder = f"{place}/{after}"
        if replacing:
            build(folder, [1, 2], "old", name="data", max_shard_bytes=1)
        try:
            with pytest.MonkeyPatch.context() as patch:
                stop_publishing(patch, after, for_good)
                build(folder, [3, 4], "new", name="data", max_shard_bytes=1, overwrite=replacing)
            break
        except Stopped:
            seen.append(content(folder))
        build(folder, [5], name="data", overwrite=seen[-1] is not None)
        files = ["data-train.tfrecord-00000-of-00001", "dataset_info.json", "features.json"]
        assert gfile.listdir(folder) == files
    assert [state for state, _ in itertools.groupby(seen)] == [old, new]


@pytest.mark.parametrize("old", [[], [1, 2], [1, 2, 3, 4]])
def test_no_pattern_reads_a_part_of_the_shards_as_all(tmp_path, old):
    if old:
        build(tmp_path, old, max_shard_bytes=1)
    check_never_partial(
        lambda: build(tmp_path, [5, 6], max_shard_bytes=1, overwrite=True),
        [tmp_path / "*.tfrecord-*"],
    )


def test_undoing_a_build_leaves_no_part_of_the_shards_either(tmp_path, monkeypatch):
    def write_json(path, document):
        if path.endswith("dataset_info.json"):
            raise Stopped
        documents.write_json(path, document)

    def fail_and_retry():
        with pytest.raises(Stopped):
            build(tmp_path, [5, 6], max_shard_bytes=1)
        monkeypatch.setattr(publishing, "write_json", documents.write_json)
        build(tmp_path, [5, 6], max_shard_bytes=1)

    monkeypatch.setattr(publishing, "write_json", write_json)
    check_never_partial(fail_and_retry, [tmp_path / "*.tfrecord-*"])


def test_a_killed_build_is_no_dataset_and_is_cleared_away(tmp_path):
    program = """if True:
        import os, sys, numpy as np, feedline as fl
        def examples():
            yield from ({"id": n} for n in range(20_000))
            os.kill(os.getpid(), 9)
        fl.build(sys.argv[1], {"id": np.int64}, {"train": examples()}, max_shard_bytes=50_000)
    """
    folder = tmp_path / "data"
    assert subprocess.run([sys.executable, "-c", program, folder]).returncode == -signal.SIGKILL
    assert len(names_in(folder)) > 3
    with pytest.raises(FileNotFoundError, match="unfinished"):
        fl.load(folder)
    build(folder, [1])
    assert len(names_in(folder)) == 3


@needs_system_malloc
def test_a_gigabyte_of_episodes_is_written_in_little_memory(tmp_path):
    program = """
        fl.engine.context.cores = lambda: 2
        steps = fl.features.Dataset({"blob": fl.features.Tensor(shape=(), dtype=bytes)})
        def episodes(count):
            for number in range(count):
                yield {"steps": [{"blob": bytes([number]) * 100_000} for _ in range(50)]}
        fl.build(sys.argv[1] + "/warm", {"steps": steps}, {"train": [{"steps": []}]})
        before = peak()
        info = fl.build(sys.argv[1] + "/data", {"steps": steps}, {"train": episodes(200)})
        print(info.splits["train"].num_examples, info.dataset_size, peak() - before)
    """
    count, size, megabytes = map(float, run_measured(program, tmp_path).split())
    gfile.rmtree(tmp_path / "data")
    assert (count, size > 1e9) == (200, True)
    assert megabytes < 100
