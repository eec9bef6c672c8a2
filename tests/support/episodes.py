"""A small RLDS folder with every kind of stored value, and what its steps should be."""

import numpy as np

import feedline as fl

LENGTHS = [5, 1, 0, 7, 3, 6]


def step(episode, frame):
    rng = np.random.default_rng([episode, frame])
    return {
        "observation": {
            "image": rng.integers(256, size=(32, 32, 3), dtype=np.uint8),
            "state": rng.normal(size=3),
            "cloud": rng.normal(size=(40, 3)).astype(np.float32),
            "counts": rng.integers(-(2**40), 2**40, size=50) >> rng.integers(41, size=50),
        },
        "action": np.array([episode, frame], np.float32),
        "embedding": np.full(128, episode, np.float32),
        "contacts": list(range(frame % 3)),
        "language_instruction": f"task {episode % 2}",
    }


def build(folder, lengths=LENGTHS, **options):
    f = fl.features
    observation = {
        "image": f.Image(shape=(32, 32, 3)),
        "state": f.Tensor(shape=(3,), dtype=np.float64),
        "cloud": f.Tensor(shape=(40, 3), dtype=np.float32),
        "counts": f.Tensor(shape=(50,), dtype=np.int64),
    }
    item = {
        "observation": observation,
        "action": f.Tensor(shape=(2,), dtype=np.float32),
        "embedding": f.Tensor(shape=(128,), dtype=np.float32),
        "contacts": f.Sequence(np.int32),
        "language_instruction": f.Text(),
    }
    episodes = [
        {"steps": [step(n, t) for t in range(length)], "about": {"success": n % 2 == 1}}
        for n, length in enumerate(lengths)
    ]
    features = {"steps": f.Dataset(item), "about": {"success": np.bool_}}
    splits = {"train": episodes, "val": episodes[:2]}
    return fl.build(folder, features, splits, max_shard_bytes=30_000, **options).data_dir


def loaded_steps(folder, split="train", **options):
    return [
        {**each, "episode_index": np.int64(n), "frame_index": np.int64(t), "is_pad": {}}
        for n, episode in enumerate(fl.data_source(folder, split, **options))
        for t, each in enumerate(episode["steps"])
    ]


def assert_same(found, expected):
    found, expected = (dict(fl.nest.flatten_with_paths(tuple(each))) for each in (found, expected))
    assert found.keys() == expected.keys()
    for path, value in expected.items():
        assert type(found[path]) is type(value), path
        np.testing.assert_array_equal(found[path], value, str(path), strict=True)
