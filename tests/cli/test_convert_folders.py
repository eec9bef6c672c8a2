import json

import numpy as np
import pytest
from support.command import facts, failure
from support.conversion import json_lines, saved

import feedline as fl

pq = pytest.importorskip("pyarrow.parquet")


def picture(shade):
    return fl.io.encode_png(np.full((2, 3, 3), shade, np.uint8))


@pytest.fixture
def photos(tmp_path):
    for n in range(12):
        split = "test" if n == 11 else "train"
        saved(tmp_path, f"photos/{split}/{'cat' if n < 6 else 'dog'}/{n}.PNG", picture(n))
    saved(tmp_path, "photos/train/cat/._0.PNG", b"hidden")
    saved(tmp_path, "photos/train/cat/notes.txt", b"no image")
    return tmp_path / "photos"


def test_images_become_mixed_records_with_their_bytes(tmp_path, photos):
    assert "choose one with --split" in failure("convert", photos, tmp_path / "x@1")
    report = facts("convert", photos / "train", tmp_path / "train.tfrecord")
    assert "notes.txt" in report["notes"][0]
    rows = [fl.io.decode_example(each) for each in fl.TFRecordDataset(report["files"])]
    labels = [row["label"][0] for row in rows]
    assert labels != sorted(labels) == [0] * 6 + [1] * 5
    for row in rows:
        name = row["file"][0].decode()
        assert row["image"][0] == (photos / "train" / name).read_bytes()
        assert name[:3].encode() == row["label_name"][0] == [b"cat", b"dog"][row["label"][0]]


def test_images_become_a_folder_whose_splits_share_their_labels(tmp_path, photos):
    facts("convert", photos, tmp_path / "pets", "--to", "tfds")
    info = fl.info(tmp_path / "pets")
    assert (info.features["label"].names, info.splits["train"].num_examples) == (["cat", "dog"], 11)
    ((image, label),) = fl.load(tmp_path / "pets", split="test", as_supervised=True)
    assert (image.shape, image.max(), label) == ((2, 3, 3), 11, 1)
    assert "--overwrite" in failure("convert", photos, tmp_path / "pets", "--to", "tfds")
    facts("convert", photos, tmp_path / "pets", "--to", "tfds", "--overwrite", "--split", "test")
    assert list(fl.info(tmp_path / "pets").splits) == ["test"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("train/cat/bad.jpg", "bad.jpg: Expected a JPEG"),
        ("train/loose.png", "in no class's folder"),
    ],
)
def test_a_bad_image_is_named(tmp_path, photos, name, message):
    saved(photos, name, b"not an image")
    assert message in failure("convert", photos, tmp_path / "pets", "--to", "tfds")
    assert not (tmp_path / "pets").exists()


def test_a_table_with_gaps_becomes_a_folder_that_batches_and_comes_back(tmp_path):
    rows = [
        {"n": 2**62, "price": 0.1, "city": "Köln", "ok": True, "tags": ["a", "b"]},
        {"n": None, "price": None, "city": None, "ok": False, "tags": []},
    ]
    path = saved(tmp_path, "t.jsonl", "\n".join(map(json.dumps, rows)))
    assert ".present" in facts("convert", path, tmp_path / "table", "--to", "tfds")["notes"][0]
    (batch,) = fl.load(tmp_path / "table", split="train").ragged_batch(2)
    assert (batch["price"][0], batch["price.present"].tolist()) == (0.1, [True, False])
    facts("convert", tmp_path / "table", tmp_path / "back.jsonl")
    assert json_lines(tmp_path / "back.jsonl") == rows


def test_nested_values_become_features(tmp_path):
    row = {"boxes": [{"size": 0.1, "at": [1, None]}, {"size": 0.2, "at": []}]}
    facts("convert", saved(tmp_path, "t.jsonl", json.dumps(row)), tmp_path / "t", "--to", "tfds")
    facts("convert", tmp_path / "t", tmp_path / "back.jsonl")
    boxes = {"size": [0.1, 0.2], "at": [[1, 0], []], "at.present2": [[True, False], []]}
    assert json_lines(tmp_path / "back.jsonl") == [{"boxes": boxes}]


def test_a_folder_of_episodes_keeps_shapes_types_and_encoded_images(tmp_path):
    pose = np.array([[0.1, 0.2]])
    step = {
        "pose": fl.features.Tensor(shape=(1, 2), dtype=np.float64, encoding="zlib"),
        "view": fl.features.Image(),
        "say": fl.features.Text(),
    }
    episode = {"steps": [{"pose": pose, "view": picture(1), "say": "go"}] * 2}
    splits = {"train": [episode], "test": [episode] * 2}
    fl.build(tmp_path / "robot", features={"steps": fl.features.Dataset(step)}, splits=splits)
    assert "choose one with --split" in failure("convert", tmp_path / "robot", tmp_path / "x@1")
    facts("convert", tmp_path / "robot", tmp_path / "t.parquet", "--split", "test")
    steps = {"pose": [pose.tolist()] * 2, "view": [picture(1)] * 2, "say": ["go"] * 2}
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == [{"steps": steps}] * 2
    assert facts("convert", tmp_path / "robot", tmp_path / "x@2", "--split", "test")["rows"] == 2


def test_folders_that_tfds_wrote(corpus, tmp_path):
    pytest.importorskip("array_record")
    folders = [path.parent for path in (corpus / "made-by-tfds").rglob("dataset_info.json")]
    assert len(folders) > 10
    for number, folder in enumerate(folders):
        name, split = next(iter(fl.info(folder).splits.items()))
        report = facts("convert", folder, tmp_path / f"{number}.parquet", "--split", name)
        assert not report["notes"], folder
        assert len(pq.read_table(tmp_path / f"{number}.parquet")) == split.num_examples
