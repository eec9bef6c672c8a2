import pickle

import numpy as np
import pytest
from support.tables import keys_of, train

from feedline.errors import CheckpointError
from feedline.tables import Adam, EmbeddingTable, FrozenTable, frozen

KEY_TYPES = pytest.mark.parametrize("key_dtype", [np.int64, bytes])


def trained(key_dtype, steps=3, **options):
    table = EmbeddingTable(3, key_dtype=key_dtype, optimizer=Adam(0.1), **options)
    train(table, range(steps))
    return table


@KEY_TYPES
@pytest.mark.parametrize("steps", [0, 3])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_answers_as_the_table_does(tmp_path, monkeypatch, key_dtype, steps, dtype):
    monkeypatch.setattr(frozen, "_CHUNK_VALUES", 12)
    ids = keys_of(range(600), key_dtype).reshape(-1, 4)
    table = trained(key_dtype, steps, dtype=dtype, padding_idx=ids[0, 2])
    table.freeze(tmp_path / "frozen")
    served = pickle.loads(pickle.dumps(FrozenTable(tmp_path / "frozen", verify=True)))
    same = np.testing.assert_array_equal
    same(served.lookup(ids), table.lookup(ids, insert=False))
    same(served.lookup_pooled(ids), table.lookup_pooled(ids, insert=False))
    same(served.contains(ids), table.contains(ids))
    same(served.rows(), table.lookup(served.keys(), insert=False))
    assert (len(served), ids[0, 1] in served) == (len(table), bool(steps))
    assert b"slots" not in (tmp_path / "frozen").read_bytes()


def test_strings_that_share_a_hash_keep_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(frozen, "hashes_of", lambda keys: np.uint64([len(key) for key in keys]))
    table, ids = trained(bytes), keys_of(range(600), bytes)
    table.freeze(tmp_path / "frozen")
    found = FrozenTable(tmp_path / "frozen").lookup(ids)
    np.testing.assert_array_equal(found, table.lookup(ids, insert=False))


@KEY_TYPES
def test_parquet_has_each_key_and_its_row(tmp_path, key_dtype):
    parquet = pytest.importorskip("pyarrow.parquet")
    table = trained(key_dtype, dtype="bfloat16")
    table.freeze(tmp_path / "frozen.parquet")
    columns = parquet.read_table(tmp_path / "frozen.parquet").to_pydict()
    assert sorted(columns["key"]) == table.export().keys.tolist()
    assert columns["row"] == table.lookup(columns["key"]).tolist()


@KEY_TYPES
@pytest.mark.parametrize("steps", [0, 3])
def test_parquet_is_served_from_one_copy_of_its_latest_content(
    tmp_path, monkeypatch, key_dtype, steps
):
    pytest.importorskip("pyarrow")
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
    ids, path = keys_of(range(600), key_dtype).reshape(-1, 4), tmp_path / "frozen.parquet"
    for count in steps, 4:
        table = trained(key_dtype, count, dtype="float16", padding_idx=ids[0, 2])
        table.freeze(path)
        served = pickle.loads(pickle.dumps(FrozenTable(path, verify=True)))
        expected = table.lookup_pooled(ids, insert=False)
        np.testing.assert_array_equal(served.lookup_pooled(ids), expected)
    assert len(list((tmp_path / "tables").iterdir())) == 1
    content = bytearray(path.read_bytes())
    content[content.index(served.rows()[1].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(CheckpointError, match=r"frozen\.parquet.*checksum"):
        FrozenTable(path)


def test_the_format_is_told_by_content(tmp_path):
    pytest.importorskip("pyarrow")
    table = trained(np.int64)
    for written, moved in ("a.parquet", "a.pq"), ("b", "b.parquet"):
        table.freeze(tmp_path / written)
        served = FrozenTable((tmp_path / written).rename(tmp_path / moved))
        np.testing.assert_array_equal(served.rows(), table.export().rows)


def test_a_cache_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    trained(np.int64).freeze(tmp_path / "a.parquet")
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(CheckpointError, match=r"cannot be written to .*FEEDLINE_CACHE_DIR"):
        FrozenTable(tmp_path / "a.parquet")


def test_wrong_and_damaged_files_are_refused(tmp_path):
    table, path = trained(np.int64), tmp_path / "table"
    table.save(path)
    with pytest.raises(CheckpointError, match="call freeze"):
        FrozenTable(path)
    table.freeze(path)
    with pytest.raises(CheckpointError, match="FrozenTable"):
        EmbeddingTable.load(path)
    served, data = FrozenTable(path), path.read_bytes()
    EmbeddingTable(3).freeze(path)
    np.testing.assert_array_equal(served.rows(), table.export().rows)
    with pytest.raises(CheckpointError, match="another table"):
        pickle.loads(pickle.dumps(served))
    for damaged, cause in (
        (data[:-1], "cut short"),
        (data[:-40] + bytes(8) + data[-32:], "checksum"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(CheckpointError, match=cause):
            FrozenTable(path, verify=True)
