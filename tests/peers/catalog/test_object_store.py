import fsspec
import pytest
from moto.server import create_backend_app
from support.folders import NUMBERED, ids, numbered
from support.web_server import serving
from werkzeug.serving import make_server

import feedline as fl
from feedline.io import gfile


@pytest.fixture
def bucket(monkeypatch):
    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
    endpoint = f"http://127.0.0.1:{server.server_port}"
    settings = {"endpoint_url": endpoint, "client_kwargs": {"region_name": "eu-west-1"}}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    with serving(server):
        fsspec.filesystem("s3").mkdir("folders")
        yield "s3://folders"


def test_building_replacing_and_reading_on_s3(bucket):
    folder = f"{bucket}/numbers/1.0.0"

    def watched(numbers, expected):
        yield from numbered(numbers)
        assert gfile.exists(f"{folder}/dataset_info.json") == bool(expected)
        assert not expected or ids(fl.load(folder, "train")) == expected

    def build(examples, **options):
        return fl.build(folder, NUMBERED, {"train": examples}, max_shard_bytes=150, **options)

    with pytest.raises((TypeError, ValueError)):
        build(numbered([*range(30), "x"]))
    assert gfile.listdir(bucket) == []
    build(watched(range(30), None))
    with pytest.raises(FileExistsError):
        build([])
    info = build(watched(range(50, 70), list(range(30))), overwrite=True)
    names = ["dataset_info.json", "features.json", *info.splits["train"].filenames]
    assert gfile.listdir(folder) == names

    def load():
        return fl.load("numbers", "train", data_dir=bucket)

    assert (ids(load()), load()[11]) == (list(range(50, 70)), {"id": 61})
    fl.testing.assert_resumable(lambda: load().shuffle(5, seed=0), positions=[8])
