import json
import shutil

import numpy as np
import pytest
from support.command import facts, failure, feedline
from support.episodes import assert_same, build, loaded_steps

import feedline as fl
from feedline.episodes import lerobot_writing, rlds

av = pytest.importorskip("av")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

CAMERA = "observation.images.top"
steps = fl.episodes.steps


def write_video(path, count, shade):
    """With frames that are stored out of order. Returns them as a plain decoder gives them."""
    path.parent.mkdir(parents=True)
    with av.open(str(path), "w") as container:
        options = {"g": "6", "bf": "2", "b_strategy": "0", "sc_threshold": "0"}
        stream = container.add_stream("libx264", 10, options)
        stream.codec_context.height, stream.codec_context.width = 32, 48
        for at in range(count):
            image = np.full((32, 48, 3), shade, np.uint8)
            image[:, 2 * at : 2 * at + 6] = 255, 0, 90
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode(None))
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.fixture(scope="module")
def version_2(tmp_path_factory):
    """The folder and its frames. The second episode's steps skip every other frame."""
    folder, frames = tmp_path_factory.mktemp("lerobot"), []
    (folder / "meta").mkdir()
    for number, stride in enumerate([1, 2]):
        video = folder / f"videos/chunk-00{number}/{CAMERA}/{number:06}.mp4"
        frames += write_video(video, 14, 100 * number)[::stride]
        at = np.arange(14 // stride)
        columns = {"timestamp": np.float32(at * stride / 10), "frame_index": at}
        columns |= dict.fromkeys(["episode_index", "task_index"], 0 * at + number)
        columns["action"] = [[float(number), float(each)] for each in at]
        (folder / f"data/chunk-00{number}").mkdir(parents=True)
        pq.write_table(pa.table(columns), folder / f"data/chunk-00{number}/{number:06}.parquet")
    features = {key: {"dtype": "int64", "shape": [1]} for key in columns}
    features["timestamp"]["dtype"] = "float32"
    features["action"] = {"dtype": "float32", "shape": [2]}
    features[CAMERA] = {"dtype": "video", "shape": [32, 48, 3]}
    info = {
        "codebase_version": "v2.1",
        "fps": 10,
        "total_episodes": 2,
        "chunks_size": 1,
        "splits": {"train": "0:2"},
        "data_path": "data/chunk-{episode_chunk:03d}/{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/{episode_index:06d}.mp4",
        "features": features,
    }
    documents = {
        "info.json": [info],
        "tasks.jsonl": [{"task_index": 0, "task": "push"}, {"task_index": 1, "task": "pull"}],
        "episodes.jsonl": [{"episode_index": 0, "length": 14}, {"episode_index": 1, "length": 7}],
    }
    for name, rows in documents.items():
        (folder / "meta" / name).write_text("\n".join(map(json.dumps, rows)))
    return folder, frames


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return build(tmp_path_factory.mktemp("rlds") / "robot", [5, 1, 7])


def test_each_step_has_the_frame_at_its_timestamp(version_2):
    folder, frames = version_2
    ds = steps(folder)
    assert_same([ds[at][CAMERA] for at in range(21)], frames)
    assert_same([each[CAMERA] for each in ds], frames)
    last = steps(folder, windows={CAMERA: [-3, 0, 1]}, where=lambda e: e["task"] == b"pull")[-1]
    assert np.array_equal(last[CAMERA], [frames[17], frames[20], frames[20]])
    assert (last["task"], last["action"].tolist(), last["episode_index"]) == (b"pull", [1, 6], 1)
    assert len(steps(folder, "train[1:]")) == 7


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("info.json", "v2.1", "v1.6", "version is v1.6"),
        ("info.json", '"data/', '"../', "outside the folder"),
        ("info.json", '"shape": [2]', '"shape": [3]', "column 'action'"),
        ("info.json", "[32, 48, 3]", "[32, 32, 3]", "a frame has the shape"),
        ("episodes.jsonl", "14", "15", "frames 0 to 14"),
        ("tasks.jsonl", ": 1", ": 2", "task or column 1"),
    ],
)
def test_wrong_metadata(version_2, tmp_path, name, old, new, message):
    folder = shutil.copytree(version_2[0], tmp_path / "copy")
    (folder / "meta" / name).write_text((folder / "meta" / name).read_text().replace(old, new))
    with pytest.raises(fl.DataLossError, match=message):
        steps(folder)[0]


def test_a_lone_split_has_all_episodes_whatever_its_span(version_2, tmp_path):
    folder = shutil.copytree(version_2[0], tmp_path / "copy")
    info = json.loads((folder / "meta/info.json").read_text())
    (folder / "meta/info.json").write_text(json.dumps(info | {"splits": {"train": "0:1"}}))
    assert len(steps(folder)) == 21


def test_a_video_that_is_too_short_or_damaged(version_2, tmp_path):
    folder = shutil.copytree(version_2[0], tmp_path / "copy")
    video = min(folder.rglob("*.mp4"))
    shutil.rmtree(video.parent)
    write_video(video, 12, 0)
    with pytest.raises(fl.DataLossError, match=r"no frame at 1\.2"):
        steps(folder)
    video.write_bytes(video.read_bytes()[:500])
    with pytest.raises(fl.DataLossError, match=video.name):
        steps(folder)


def test_to_lerobot_and_back(records, tmp_path):
    to_lerobot = "convert", records, tmp_path / "lerobot", "--to=lerobot"
    assert "--fps" in failure(*to_lerobot)
    assert "--split" in failure(*to_lerobot, "--fps=5")
    assert "contacts" in feedline(*to_lerobot, "--fps=5", "--split=train").stderr
    assert "--overwrite" in failure(*to_lerobot, "--fps=5", "--split=train")
    feedline("convert", tmp_path / "lerobot", tmp_path / "back", "--to=rlds")
    for old, new in zip(loaded_steps(records), loaded_steps(tmp_path / "back"), strict=True):
        new["observation"] |= new["observation"].pop("images")
        del old["contacts"]
        assert_same([{key: new[key] for key in old}], [old])
        assert new["about"]["success"] == old["episode_index"] % 2


@pytest.mark.parametrize("megabytes", [0, 100])
def test_videos_to_rlds_and_back(version_2, tmp_path, monkeypatch, megabytes):
    folder, frames = version_2
    monkeypatch.setattr(lerobot_writing, "_FILE_MEGABYTES", megabytes)
    feedline("convert", folder, tmp_path / "rlds", "--to=rlds")
    found = loaded_steps(tmp_path / "rlds")
    assert_same([each["observation"]["images"]["top"] for each in found], frames)
    feedline("convert", tmp_path / "rlds", tmp_path / "new", "--to=lerobot", "--fps=30", "--video")
    assert len(list((tmp_path / "new").rglob("*.mp4"))) == (1 if megabytes else 2)
    for at, each in enumerate(steps(tmp_path / "new")):
        assert np.abs(np.array(frames, int) - each[CAMERA]).sum((1, 2, 3)).argmin() == at
        assert each["task"] == found[at]["language_instruction"]


def test_inspect_and_view(version_2, records):
    for folder, lengths, most in (version_2[0], [7, 14], 13), (records, [1, 7], 6):
        found = facts("inspect", folder)["episodes"]
        assert found["lengths"] == lengths
        assert found["step"]["action"] == {"shape": [2], "dtype": "float32", "range": [0, most]}
        assert f"{lengths[0]} to {lengths[1]} steps" in feedline("inspect", folder).stdout
        page = feedline("view", folder, "-o", "-").stdout
        assert page.index('class="strip"') < page.index('class="signals"')


def test_the_metadata_never_passes_for_the_data(version_2, records, tmp_path):
    version_3, out = tmp_path / "sets/new", tmp_path / "steps.jsonl"
    feedline("convert", records, version_3, "--to=lerobot", "--fps=5", "--split=train")
    for folder in version_2[0], version_3, version_3.parent:
        for command in ["verify", folder], ["head", folder], ["convert", folder, out]:
            assert "is a LeRobot folder" in failure(*command)
    assert facts("convert", version_3 / "data", out)["rows"] == 13


def test_an_index_beside_the_data_serves_another_machine(records, tmp_path, monkeypatch):
    folder = shutil.copytree(records, tmp_path / "copy")
    assert facts("index", folder, "--beside")["steps"] == 19
    expected = loaded_steps(folder)
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "another"))
    monkeypatch.setattr(rlds._Indexer, "fill", None)
    assert_same(steps(folder.rename(tmp_path / "moved")), expected)
