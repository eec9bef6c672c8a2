"""Files that TensorFlow and the webdataset package wrote, and what those read back."""

import collections
import json

import numpy as np
import pytest
import tensorflow as tf
import webdataset
from support.command import feedline, printed_records

import feedline as fl
from feedline.testing import assert_resumable

Pair = collections.namedtuple("Pair", "x y")


def element(n):
    return {
        "text": (tf.strings.as_string(tf.range(n)), Pair(tf.cast(n, tf.float16), n > 2)),
        "ragged": tf.RaggedTensor.from_row_lengths(tf.range(n + 1), [1, n]),
        "sparse": tf.sparse.from_dense([n, 0, 2]),
        "id": n,
        "nothing": None,
    }


@pytest.mark.filterwarnings("ignore:Encoding a StructuredValue")
@pytest.mark.parametrize(("compression", "shards"), [(None, 1), ("GZIP", 3), ("SNAPPY", 2)])
def test_a_folder_that_tf_data_saved(tmp_path, compression, shards):
    folder = str(tmp_path / "saved")
    tf.data.Dataset.range(7).map(element).save(folder, compression, lambda e: e["id"] % shards)
    loaded = fl.Dataset.load(folder)
    for n, found in zip(range(7), loaded, strict=True):
        words, pair = found["text"]
        assert (found["id"], words.tolist()) == (n, [b"%d" % each for each in range(n)])
        assert (pair.x, pair.x.dtype, pair.y, found["nothing"]) == (n, np.float16, n > 2, None)
        assert found["ragged"].to_list() == [[0], list(range(1, n + 1))]
        assert found["sparse"].to_dense().tolist() == [n, 0, 2]
    assert loaded.element_spec["ragged"] == fl.RaggedTensorSpec((2, None), np.int64, 1)
    assert_resumable(lambda: fl.Dataset.load(folder).shuffle(3, seed=0))
    assert sorted(each["id"] for each in loaded.lanes(2)) == list(range(7))
    joined = fl.Dataset.load(folder, reader_func=lambda each: each.flat_map(lambda shard: shard))
    in_order = sorted(range(7), key=lambda n: n % shards)
    assert [each["id"] for each in joined] == in_order
    assert [each["id"] for each in printed_records(folder)] == in_order
    feedline("convert", folder, out := tmp_path / "out.jsonl")
    assert json.loads(out.read_text().splitlines()[1])["ragged"] == [
        [0],
        list(range(1, shards + 1)),
    ]
    if compression is None:
        assert loaded[5]["id"] == 5


def test_damage_to_a_saved_folder(tmp_path):
    tf.data.Dataset.range(5).map(lambda n: (n, n, n)).save(str(tmp_path))
    (path,) = tmp_path.rglob("*.snapshot")
    data = path.read_bytes()
    frame = len(data) // 15
    path.write_bytes(data[: 4 * frame + 20] + b"!" + data[4 * frame + 21 :])
    assert list(fl.Dataset.load(tmp_path).ignore_errors()) == [(n, n, n) for n in (0, 2, 3, 4)]
    for frames, cause in (14, "cut short"), (12, "should hold 5 records"):
        path.write_bytes(data[: frames * frame])
        with pytest.raises(fl.DataLossError, match=cause):
            list(iter(fl.Dataset.load(tmp_path)))
    (tmp_path / "dataset_spec.pb").write_bytes(b"\xff")
    with pytest.raises(fl.DataLossError, match=r"dataset_spec\.pb"):
        fl.Dataset.load(tmp_path)


def test_records_in_tensorflows_snappy(tmp_path):
    records = [b"%d" % n * 100 for n in range(5000)]
    tf.data.Dataset.from_tensor_slices(records).save(str(tmp_path), "SNAPPY")
    assert list(fl.Dataset.load(tmp_path)) == records


@pytest.mark.parametrize("ending", ["tar", "tar.gz"])
def test_shards_that_webdataset_wrote(tmp_path, ending):
    with webdataset.ShardWriter(f"{tmp_path}/part-%03d.{ending}", maxcount=4, verbose=0) as writer:
        for n in range(10):
            writer.write({"__key__": f"a/{n:04}", "cls": n, "meta.json": {"n": n}, "bin": bytes(n)})
    pattern = f"{tmp_path}/part-{{000..002}}.{ending}"
    expected = [
        {"__key__": each["__key__"].encode(), **{k: v for k, v in each.items() if k[0] != "_"}}
        for each in webdataset.WebDataset(pattern, shardshuffle=False)
    ]
    assert len(expected) == 10
    assert list(fl.WebDataset(pattern)) == expected


@pytest.mark.parametrize("name", ["csv-penguins/penguins_processed.csv", "csv-taxi/data.csv"])
def test_make_csv_dataset(corpus, name):
    options = {"batch_size": 64, "num_epochs": 1, "shuffle": False, "num_rows_for_inference": None}
    ours = fl.experimental.make_csv_dataset(corpus / name, **options)
    theirs = tf.data.experimental.make_csv_dataset(str(corpus / name), **options)
    for found, expected in zip(ours, theirs.as_numpy_iterator(), strict=True):
        assert sorted(found) == sorted(expected)
        for key, values in expected.items():
            assert (found[key].dtype, found[key].tolist()) == (values.dtype, values.tolist()), key
