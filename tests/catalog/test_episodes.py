import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.pipelines import run_measured, without_planner

import feedline as fl
from feedline.engine.handle import dataset_of
from feedline.io.records import RecordTable
from feedline.ops.worker_share import WorkerShare

EXAMPLE = Path(__file__).parents[2] / "examples" / "robot_episodes.py"


def frame(episode, step):
    return np.random.default_rng([episode, step]).integers(256, size=(32, 32, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    step = {"image": fl.features.Image(shape=(32, 32, 3)), "step": np.int32}
    episodes = (
        {"steps": [{"image": frame(episode, step), "step": step} for step in range(50)]}
        for episode in range(20)
    )
    features, path = {"steps": fl.features.Dataset(step)}, tmp_path_factory.mktemp("episodes")
    return fl.build(path, features, {"train": episodes}, max_shard_bytes=1 << 20).data_dir


def test_one_step_costs_one_record_and_one_image(folder, monkeypatch):
    read, decoded, real_read = [], [], RecordTable.read

    def counting_read(table, indices):
        read.extend(indices)
        return real_read(table, indices)

    @fl.decode.make_decoder()
    def counting_decode(encoded, feature):
        decoded.append(encoded)
        return feature.decode_example(encoded)

    monkeypatch.setattr(RecordTable, "read", counting_read)
    episodes = fl.load(folder, "train", decoders={"steps": {"image": counting_decode()}})
    assert np.array_equal(episodes[7]["steps"][3]["image"], frame(7, 3))
    assert (read, len(decoded)) == ([7], 1)
    assert np.array_equal(fl.load(folder, "train")[7]["steps"][3]["image"], frame(7, 3))


def test_steps_resume(folder):
    def make():
        episodes = fl.load(folder, "train[:6]", shuffle_files=True)
        steps = episodes.interleave(lambda episode: episode["steps"], 4, num_parallel_calls=2)
        return steps.shuffle(80, seed=0).batch(16).prefetch()

    fl.testing.assert_resumable(make, positions=[0, 1, 7, 12, 18])


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    f = fl.features
    step = {
        "text": f.Text(),
        "names": f.Tensor(shape=(2,), dtype=bytes),
        "inner": {"done": np.bool_, "exact": f.Tensor(shape=(2,), dtype=np.float64)},
        "scan": f.Tensor(shape=(40, 30), dtype=np.float32),
        "pose": f.Tensor(shape=(2, 2), dtype=np.float16),
        "depth": f.Tensor(shape=(None, None), dtype=np.uint16, encoding="zlib"),
    }

    def episode(length):
        steps = [
            {
                "text": b"%d\0" % n,
                "names": [b"a\0", b""],
                "inner": {"done": n == length - 1, "exact": [0.1, length]},
                "scan": np.full((40, 30), n, np.float32),
                "pose": np.array([[n, 1], [2, 0]], np.float16),
                "depth": np.full((2, 3), n, np.uint16),
            }
            for n in range(length)
        ]
        words = [{"words": [n] * n} for n in range(length)]
        return {"steps": steps, "numbers": list(range(length)), "ragged": words}

    features = {
        "steps": f.Dataset(step),
        "numbers": f.Dataset(np.int32),
        "ragged": f.Dataset({"words": f.Sequence(np.int32)}),
    }
    splits = {"train": map(episode, [3, 0, 7, 1, 40, 5])}
    return fl.build(tmp_path_factory.mktemp("varied"), features, splits).data_dir


@pytest.mark.parametrize(
    "flatten",
    [
        lambda ds: ds.interleave(lambda e: e["steps"], 2, 3, 2).shuffle(9, seed=0).batch(5),
        lambda ds: ds.flat_map(lambda e: e["steps"]).skip(2).shuffle(9, seed=0),
        lambda ds: ds.flat_map(lambda e: e["numbers"]).shuffle(9, seed=0).batch(4),
        lambda ds: ds.flat_map(lambda e: e["ragged"]).shuffle(9, seed=0),
        lambda ds: (
            ds.flat_map(lambda e: e["steps"].take(4) if len(e["steps"]) > 5 else e["steps"])
            .shuffle(9, seed=0)
            .batch(4)
        ),
        lambda ds: (
            ds.scan(0, lambda n, _: (n + 1, (n, np.zeros(999))))
            .flat_map(lambda n, _: ds[n]["steps"])
            .shuffle(9, seed=0)
        ),
    ],
)
def test_steps_that_are_decoded_late_are_the_same(varied, flatten):
    expected = list(without_planner(flatten(fl.load(varied, "train"))))
    fl.testing.assert_equal(list(flatten(fl.load(varied, "train"))), expected)
    fl.testing.assert_resumable(lambda: flatten(fl.load(varied, "train")), positions=[1, 3])


def real(*steps):
    assert all(type(step) is np.int32 for step in steps)
    return sum(steps)


def unaddressed(episode):
    items = list(episode["numbers"])
    return fl.Dataset.from_generator(lambda: items) if len(items) % 7 == 0 else episode["numbers"]


def as_worker(dataset):
    return dataset_of(WorkerShare(dataset._stage, 1, 2, lambda *_: None))


@pytest.mark.parametrize("calls", [None, 3])
@pytest.mark.parametrize(
    "pick",
    [
        lambda e: e["numbers"],
        lambda e: e["numbers"].shuffle(5, seed=1).repeat(2),
        lambda e: fl.Dataset.from_tensors(e).flat_map(lambda again: again["numbers"]),
        unaddressed,
    ],
)
@pytest.mark.parametrize(
    "rest",
    [
        lambda ds: ds.shuffle(9, seed=0).map(real).filter(lambda n: n != 2),
        lambda ds: fl.Dataset.zip(ds, ds.skip(1)).shuffle(9, seed=0).map(real),
        lambda ds: fl.Dataset.sample_from_datasets([ds, ds.take(9)], seed=0).shuffle(9, seed=0),
        lambda ds: ds.shuffle(9, seed=0).enumerate().prefetch(2).distribute(6, 1, 2),
        lambda ds: ds.map(real).distribute(6, 0, 2),
        lambda ds: as_worker(ds.enumerate().batch(4).shuffle(9, seed=0)),
    ],
)
def test_undecoded_steps_reach_no_function_consumer_or_state(varied, calls, pick, rest):
    def make():
        return rest(fl.load(varied, "train").interleave(pick, 3, num_parallel_calls=calls))

    fl.testing.assert_equal(list(make()), list(without_planner(make())))
    fl.testing.assert_resumable(make, max_elements=12, positions=[1, 4])


def test_a_bad_image_costs_only_its_step(tmp_path):
    images = [fl.io.encode_png(frame(0, step)) for step in range(6)]
    images[4] = images[4][:100]
    fl.build(tmp_path, {"steps": fl.features.Dataset(bytes)}, {"train": [{"steps": images}]})
    features = {"steps": fl.features.Dataset(fl.features.Image())}
    steps = fl.load(tmp_path, "train", features=features).flat_map(lambda e: e["steps"])
    assert len(list(steps.take(4))) == 4
    with pytest.raises(fl.ParseError) as caught:
        list(steps.batch(2))
    notes = " ".join(caught.value.__notes__)
    assert "item 4 of 'steps'" in notes
    assert "record 0 of" in notes
    assert [len(batch) for batch in steps.shuffle(6).batch(5).ignore_errors()] == [5]


def test_episodes_are_not_read_ahead_of_the_steps(folder):
    read = []
    info = fl.info(folder)
    records = fl.TFRecordDataset(info.splits["train"].filepaths).repeat()
    counted = records.map(lambda record: read.append(1) or record)
    episodes = iter(fl.features.decode_records(counted, info.features))
    for taken in range(1, 41):
        next(episodes)
        assert len(read) == taken


def test_mixing_stays_within_its_memory_budget(folder):
    program = """
        def steps(split):
            return fl.load(sys.argv[1], split).repeat().flat_map(lambda episode: episode["steps"])
        options = fl.Options()
        options.autotune.ram_budget = 100_000_000
        sets = [steps(split) for split in fl.even_splits("train", 3)]
        mixed = fl.Dataset.sample_from_datasets(sets, [3, 2, 1], seed=0).shuffle(2_000, seed=0)
        before = peak()
        batches = mixed.take(50_000).batch(100).prefetch().with_options(options)
        print(sum(len(batch["image"]) for batch in batches), peak() - before)
    """
    count, megabytes = map(float, run_measured(program, folder).split())
    assert count == 50_000
    assert megabytes < 100


@pytest.mark.parametrize("data", ["bridge", "made up"])
def test_the_example_is_killed_and_resumes_exactly(data, tmp_path, request):
    command = [sys.executable, EXAMPLE, "--batch-size=8", "--save-every=5"]
    if data == "bridge":
        command.append(request.getfixturevalue("corpus") / "octo-bridge/bridge_dataset/1.0.0")
    checkpoint = tmp_path / "input.ckpt"
    options = {"text": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}

    endless = [*command, "--steps=1000000", f"--checkpoint={checkpoint}"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, **options) as process:
        before = [process.stdout.readline() for _ in range(13)]
        process.kill()
        before = ("".join(before) + process.stdout.read()).splitlines()
    assert process.returncode == -signal.SIGKILL
    assert checkpoint.stat().st_size < 5_000

    command.append(f"--steps={len(before) + 20}")
    unbroken = subprocess.check_output(command, **options).splitlines()
    command.append(f"--checkpoint={checkpoint}")
    after = subprocess.check_output(command, **options).splitlines()
    assert len(set(unbroken)) == len(before) + 20
    assert unbroken[: len(before)] == before
    assert 20 <= len(after) <= 25
    assert unbroken[-len(after) :] == after
