import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import counting_store
from support.episodes import assert_same, build, loaded_steps, step

import feedline as fl
from feedline.episodes import opening, rlds

steps = fl.episodes.steps
SKIP = fl.decode.SkipDecoding()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build(tmp_path_factory.mktemp("rlds") / "robot" / "1.0.0")


def places(dataset):
    return [(int(each["episode_index"]), int(each["frame_index"])) for each in dataset]


def test_values_and_types_are_those_of_load(folder):
    ds, expected = steps(folder), loaded_steps(folder)
    assert len(ds) == 22
    assert_same(ds, expected)
    assert_same([ds[9], ds[-1]], [expected[9], expected[-1]])
    spec = fl.load(folder, "train").element_spec["steps"].element_spec
    assert {key: ds.element_spec[key] for key in spec} == spec


@pytest.mark.parametrize("name", ["octo-bridge/bridge_dataset", "made-by-tfds/episodes"])
def test_real_folders(corpus, name):
    ds, expected = steps(corpus / name), loaded_steps(corpus / name)
    assert len(ds) == len(expected)
    chosen = range(0, len(ds), len(ds) // 40 + 1)
    assert_same([ds[at] for at in chosen], [expected[at] for at in chosen])


def test_a_format_without_byte_ranges(tmp_path):
    pytest.importorskip("pyarrow")
    folder = build(tmp_path / "robot", file_format="parquet")
    assert_same(steps(folder), loaded_steps(folder))


def test_splits(folder):
    assert places(steps(folder, "train[4:5]+train[1:2]")) == [(4, 0), (4, 1), (4, 2), (1, 0)]
    assert len(steps(folder, "train+val")) == 28


def test_windows_repeat_the_edges(folder):
    windows = {"observation": [-1, 0], "action": range(3), "language_instruction": [0, 1]}
    ds = steps(folder, keys=[], windows=windows)
    first, last = ds[6], ds[12]
    assert first["action"].tolist() == [[3, 0], [3, 1], [3, 2]]
    assert first["is_pad"]["observation"].tolist() == [True, False]
    assert last["action"].tolist() == [[3, 6]] * 3
    assert last["is_pad"]["action"].tolist() == [False, True, True]
    images = [step(3, t)["observation"]["image"] for t in (5, 6)]
    assert np.array_equal(last["observation"]["image"], images)
    batch = next(iter(ds.batch(4)))
    assert batch["language_instruction"].tolist() == [[b"task 0"] * 2] * 4
    for path, spec in fl.nest.flatten_with_paths(ds.element_spec):
        assert np.shape(dict(fl.nest.flatten_with_paths(last))[path]) == spec.shape


def test_decoders(folder):
    @fl.decode.make_decoder()
    def corner(stored, feature):
        return feature.decode_example(stored)[:2, :2]

    for decoder in SKIP, corner():
        decoders = {"steps": {"observation": {"image": decoder}}}
        assert_same(steps(folder, decoders=decoders), loaded_steps(folder, decoders=decoders))
    ds = steps(folder, decoders={"steps": SKIP}, windows={"observation/image": [0, 1]})
    assert ds[0]["observation"]["image"][1].startswith(b"\x89PNG")


def test_where_and_episode_keys(folder):
    ds = steps(
        folder, where=lambda e: e["about"]["success"] and e["length"] > 1, episode_keys="about"
    )
    assert {episode for episode, _ in places(ds)} == {3, 5}
    assert ds[0]["episode"] == {"about": {"success": True}}


def test_goals_are_later_steps_that_change_with_the_pass(folder):
    ds = steps(folder, "train[3:4]", keys=[], goal=["action"], goal_within=3, seed=0)
    seen = set()
    for each in ds.global_shuffle(seed=0).repeat(30):
        assert each["goal"]["action"].tolist() == [3, each["goal"]["frame_index"]]
        seen.add((int(each["frame_index"]), int(each["goal"]["frame_index"])))
    assert seen == {(t, min(t + ahead, 6)) for t in range(7) for ahead in (1, 2, 3)}


def mixture(folder):
    options = {"keys": [], "windows": {"action": [0, 1]}, "goal": "observation/image", "seed": 1}
    parts = [steps(folder, split, **options) for split in ("train", "val")]
    parts = [each.global_shuffle(seed=2).repeat() for each in parts]
    return fl.Dataset.sample_from_datasets(parts, [3, 1], seed=0)


def test_resumes(folder):
    fl.testing.assert_resumable(lambda: mixture(folder).batch(4).take(8))


@pytest.mark.parametrize("lanes", [0, 2])
def test_ranks_share_the_batches_of_one(folder, lanes):
    def batches(rank, world_size):
        ds = mixture(folder).lanes(lanes) if lanes else mixture(folder)
        return list(ds.distribute(4, rank=rank, world_size=world_size).take(12))

    halves = zip(batches(0, 2), batches(1, 2), strict=True)
    assert_same(
        [fl.nest.map_structure(lambda *a: np.concatenate(a), *h) for h in halves], batches(0, 1)
    )


def test_other_processes_and_caches(folder, tmp_path):
    ds = steps(folder, keys=["action"])
    assert_same(pickle.loads(pickle.dumps(ds)), ds)
    assert_same(ds.prefetch(workers=2), ds)
    for split in "train", "val":
        part = steps(folder, split, keys=["action"])
        assert_same(part.cache(tmp_path / "cache"), part)


def test_a_state_is_tied_to_the_data_and_not_to_its_place(folder, tmp_path):
    state = iter(steps(folder)).state_dict()
    iter(steps(shutil.copytree(folder, tmp_path / "copy"))).load_state_dict(state)
    for other in steps(folder, "train[1:]"), steps(folder, windows={"action": [0]}):
        with pytest.raises(fl.CheckpointError):
            iter(other).load_state_dict(state)


def drop_even(episode):
    episode["action"] = episode["action"] * 2
    episode["note"] = np.array(["kept"] * len(episode["action"]))
    return fl.nest.map_structure(lambda column: column[1::2], episode)


def test_a_transform_runs_once_and_keeps_the_images_of_its_steps(folder, monkeypatch):
    options = {"transform": drop_even, "windows": {"action": [0, 1]}}
    ds = steps(folder, "train[1:]", **options)
    assert places(ds) == [(3, 1), (3, 3), (3, 5), (4, 1), (5, 1), (5, 3), (5, 5)]
    assert (ds[1]["action"].tolist(), ds[1]["note"]) == ([[6, 6], [6, 10]], b"kept")
    assert np.array_equal(ds[1]["observation"]["image"], step(3, 3)["observation"]["image"])
    for factor in 2, 3:
        scaled = steps(folder, transform=lambda e, k=factor: {**e, "action": e["action"] * k})
        assert scaled[1]["action"].tolist() == [0, factor]
    monkeypatch.delattr(opening, "_fill")
    assert_same(steps(folder, "train[1:]", **options), ds)


def test_a_transform_runs_again_when_a_file_that_it_opened_has_changed(folder, tmp_path):
    def scaled(episode, stem=str(tmp_path / "factor")):
        return {**episode, "action": episode["action"] * int(Path(f"{stem}.txt").read_text())}

    for factor in 2, 3:
        (tmp_path / "factor.txt").write_text(str(factor))
        assert steps(folder, transform=scaled)[1]["action"].tolist() == [0, factor]
        found = fl.episodes.statistics(folder, ["action"], transform=scaled)
        assert found["action"]["max"][1] == 6 * factor


def test_where_sees_the_same_episode_index_as_the_steps_have(tmp_path):
    features = {"steps": fl.features.Dataset({"x": np.int64}), "episode_index": np.int64}
    episodes = [{"steps": [{"x": n}], "episode_index": 1 - n} for n in range(2)]
    fl.build(tmp_path / "robot", features, {"train": episodes}, shuffle=False)
    assert places(steps(tmp_path / "robot", where=lambda e: e["episode_index"])) == [(1, 0)]
    assert places(steps(tmp_path / "robot", where=lambda e: e["own_episode_index"])) == [(0, 0)]


def test_a_copy_opens_the_same_folder_from_another_directory(folder, monkeypatch):
    monkeypatch.chdir(Path(folder).parents[1])
    ds = steps("robot")
    monkeypatch.chdir(folder)
    assert places(pickle.loads(pickle.dumps(ds))) == places(ds)


def test_a_window_of_a_varying_shape_is_refused_by_name(folder):
    with pytest.raises(ValueError, match="'contacts' cannot be in windows"):
        list(steps(folder, windows={"contacts": [0, 1]}).ignore_errors())


def test_the_index_stays_small_beside_ten_step_episodes_of_tiny_images(corpus):
    path = corpus / "octo-bridge/bridge_dataset/1.0.0"
    size = sum(each.stat().st_size for each in path.glob("*train.tfrecord*"))
    assert os.path.getsize(opening.open_episodes(path, "train").index.path) < size * 0.015


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": ["act"]}, "keys names 'act'"),
        ({"windows": {"action": []}}, "no offsets"),
        ({"windows": {"observation": [0], "observation/image": [0]}}, "has both"),
        ({"where": lambda e: False}, "no episode"),
        ({"transform": lambda e: {"action": e["action"]}}, "frame_index"),
        ({"transform": lambda e: {**e, "action": e["action"][1:]}}, "same steps"),
        ({"transform": lambda e: {**e, "frame_index": e["frame_index"] + 1}}, "from 0 to 4"),
        ({"transform": lambda e: {**e, "x": np.eye(len(e["action"]))}}, "earlier episode"),
    ],
)
def test_bad_arguments(folder, options, message):
    with pytest.raises(ValueError, match=message):
        steps(folder, **options)


def test_a_remote_step_costs_only_its_own_bytes(folder):
    for path in Path(folder).iterdir():
        counting_store.put(path.read_bytes(), f"counting://steps/robot/1.0.0/{path.name}")
    url = "counting://steps/robot/1.0.0"
    assert_same(steps(url), loaded_steps(folder))
    assert_same(mixture(url).take(80), mixture(folder).take(80))
    ds = steps(url, keys=["observation/image", "action"], decoders={"steps": SKIP})
    counting_store.reads()
    batches = list(ds.global_shuffle(seed=0).distribute(8, rank=1, world_size=4).take(2))
    used = sum(len(image) for batch in batches for image in batch["observation"]["image"])
    assert used <= counting_store.bytes_read() <= 1.5 * used


def test_damage_is_found_while_indexing_and_after(tmp_path):
    folder = build(tmp_path / "robot")
    ds = steps(folder)
    image = steps(folder, decoders={"steps": SKIP})[2]["observation"]["image"]
    shard = min(Path(folder).glob("*train.tfrecord*"))
    content, status = bytearray(shard.read_bytes()), shard.stat()
    content[content.find(image) + 100] ^= 1
    shard.write_bytes(content)
    os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(fl.DataLossError, match=rf"{shard.name}.*checksum"):
        ds[2]
    assert len(list(ds.ignore_errors())) == 21
    with pytest.raises(fl.DataLossError, match="record 0"):
        steps(folder)


def test_the_index_is_kept_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    folder = build(tmp_path / "robot")
    expected = list(steps(folder))
    (index,) = (tmp_path / "cache" / "episodes").iterdir()
    with monkeypatch.context() as patch:
        patch.setattr(rlds._Indexer, "fill", None)
        assert len(steps(folder, "train[3:]")) == 16
    content = bytearray(index.read_bytes())
    content[100] ^= 1
    index.write_bytes(content)
    with pytest.raises(fl.DataLossError, match="damaged"):
        list(steps(folder, episode_keys="about"))
    assert_same(steps(folder), expected)
    assert len(steps(build(folder, [2, 2], overwrite=True))) == 4


def test_statistics(folder, monkeypatch):
    monkeypatch.setattr(fl.episodes.normalizing, "_MOST_BYTES", 400)
    states = np.array([each["observation"]["state"] for each in loaded_steps(folder)])
    found = fl.episodes.statistics(folder, ["observation/state"])["observation/state"]
    assert found.pop("count") == 22
    expected = [states.mean(0), states.std(0), states.min(0), states.max(0)]
    np.testing.assert_allclose(
        list(found.values()), [*expected, *np.quantile(states, [0.01, 0.99], 0)]
    )
    changed = fl.episodes.statistics(folder, ["action"], transform=drop_even)
    assert changed["action"]["max"].tolist() == [10, 10]
    with pytest.raises(ValueError, match="no statistics"):
        fl.episodes.statistics(folder, ["observation/image"])


@pytest.mark.parametrize("method", ["mean_std", "quantiles"])
def test_normalizing(folder, method):
    figures = fl.episodes.statistics(folder, ["action"])
    normalize = fl.episodes.Normalizer(figures, method, mask={"action": [True, False]})
    ds = steps(folder, keys=[], windows={"action": [0]})
    before = ds.batch(22).get_single_element()["action"]
    after = ds.map(normalize, batched=True).batch(22).get_single_element()["action"]
    assert np.array_equal(after[..., 1], before[..., 1])
    first = after[..., 0]
    if method == "mean_std":
        np.testing.assert_allclose([first.mean(), first.std()], [0, 1], atol=1e-6)
    else:
        assert (first.min(), first.max()) == (-1, 1)
    np.testing.assert_allclose(normalize.undo("action", after), before, atol=1e-6)
    with pytest.raises(ValueError, match="lacks"):
        normalize({"reward": 1})
    with pytest.raises(ValueError, match=r"shape \(4, 1\), but its statistics have \(2,\)"):
        normalize({"action": np.ones((4, 1))})


def test_normalizing_keeps_apart_numbers_that_are_far_from_zero():
    normalize = fl.episodes.Normalizer({"time": {"mean": 1.7e9, "std": 2.0}})
    assert normalize({"time": 1.7e9 + np.arange(3)})["time"].tolist() == [0, 0.5, 1]
