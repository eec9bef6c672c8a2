"""Sources that need an optional package."""

import pytest
from support.command import facts, failure, feedline, printed_ids, tfds_folder
from support.records import flipped
from support.web_server import WebServer, serving

import feedline as fl


def test_a_tfds_folder_and_a_signed_file_on_a_web_server(tmp_path):
    folder = tfds_folder(tmp_path)
    with serving(WebServer()) as server:
        urls = [server.add(f"d/1.0.0/{path.name}", path.read_bytes()) for path in folder.iterdir()]
        url = urls[0].rpartition("/")[0]
        assert facts("inspect", url)["splits"] == {"train": 30, "test": 5}
        assert facts("verify", url)["intact_records"] == 35
        assert facts("index", url)["records"] == 35
        signed = next(each for each in urls if "-test." in each) + "?signature=a/secret"
        assert printed_ids(signed, "-n", 1) == [100]
        assert "secret" not in feedline("view", signed, "-o", "-").stdout


@pytest.mark.parametrize("format", ["array_record", "parquet"])
def test_a_damaged_container_is_salvaged_as_tfrecord(tmp_path, format):
    folder = tfds_folder(tmp_path, file_format=format)
    assert facts("inspect", folder)["formats"] == [format]
    assert "index of its own" in feedline("index", folder).stdout
    first, *rest = sorted(folder.glob("*train*"))
    first.write_bytes(flipped(first.read_bytes(), 0)[:-40])
    found = facts("verify", folder, "--salvage", tmp_path / "out", status=1)
    assert {each["path"] for each in found["problems"]} == {str(first)}
    loaded = sorted(int(each["id"]) for each in fl.load(tmp_path / "out", split="train"))
    assert loaded == printed_ids(*rest, "--at", ":")


def test_a_parquet_table_is_not_taken_for_records(tmp_path):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"a": [1], "b": [2]}), tmp_path / "table")
    assert "this is a table" in failure("inspect", tmp_path / "table")


def test_a_notebook_does_not_open_parquet_files(tmp_path):
    assert "element_spec" in fl.ParquetDataset(tmp_path / "absent").batch(2)._repr_html_()


def test_tfds_reads_a_salvaged_folder(tmp_path):
    import tensorflow_datasets as tfds

    folder = tfds_folder(tmp_path)
    first, *rest = sorted(folder.glob("*train*"))
    first.unlink()
    feedline("verify", folder, "--salvage", tmp_path / "out", status=1)
    dataset = tfds.builder_from_directory(tmp_path / "out").as_dataset(split="train")
    assert sorted(int(each["id"]) for each in dataset) == printed_ids(*rest, "--at", ":")
