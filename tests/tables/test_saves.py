import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.tables import FIXTURE_OPTIONS, check_fixture, contents, fill_fixture, keys_of, train

from feedline.errors import CheckpointError
from feedline.tables import (
    FTRL,
    SGD,
    Adagrad,
    Adam,
    BloomAdmission,
    CountAdmission,
    EmbeddingTable,
    container,
)

FIXTURES = Path(__file__).parent / "fixtures"
SETTINGS = pytest.mark.parametrize(
    "options",
    [
        {"optimizer": SGD(0.1)},
        {"optimizer": Adam(0.1), "admission": CountAdmission(2), "key_dtype": bytes},
        {"optimizer": FTRL(0.1, l1=0.1), "admission": BloomAdmission(3, 100), "seed": 2**64 - 1},
    ],
)


@pytest.fixture
def chain(tmp_path):
    """A full save and two incremental ones."""
    table, paths = EmbeddingTable(3), [tmp_path / name for name in "abc"]
    for step, path in enumerate(paths):
        train(table, [step])
        table.save(path, incremental=step > 0)
    return paths


@SETTINGS
def test_a_resumed_run_is_bit_identical_at_every_step(tmp_path, options):
    unbroken, saving = EmbeddingTable(3, **options), EmbeddingTable(3, **options)
    results, paths = train(unbroken, range(14)), []
    for step in range(12):
        paths.append(tmp_path / str(step))
        saving.save(paths[-1], incremental=step > 0)
        loaded, from_state = (
            EmbeddingTable.load(*paths),
            EmbeddingTable(3, key_dtype=saving.key_dtype),
        )
        from_state.load_state_dict(saving.state_dict())
        EmbeddingTable.load(*paths).save(tmp_path / "full")
        for table in (loaded, from_state, EmbeddingTable.load(tmp_path / "full")):
            assert train(table, range(step, 14)) == results[step:]
            assert contents(table) == contents(unbroken)
        if step % 3 == 0:
            saving = EmbeddingTable.load(*paths)
        train(saving, [step])


@pytest.mark.parametrize("key_dtype", [np.int64, bytes])
def test_an_increment_holds_only_changes_and_deletions(tmp_path, key_dtype):
    table = EmbeddingTable(2, key_dtype=key_dtype, optimizer=Adagrad())
    keys = keys_of(range(70_000), key_dtype)
    table.lookup(keys[:-2])
    table.save(tmp_path / "full")
    table.apply_gradients(keys[:1], [[1, 1]])
    table.assign(keys[1:2], [[2, 2]])
    table.lookup(keys[-2:])
    table.lookup(keys[9], insert=False)
    table.remove(keys[[2, 3, -1]])
    table.lookup(keys[3])
    table.save(tmp_path / "next", incremental=True)
    stored = pytest.importorskip("safetensors.numpy").load_file(tmp_path / "next")
    assert len(stored["rows"]) == 4
    assert len(stored["removed.key_lengths" if key_dtype is bytes else "removed.keys"]) == 2
    assert contents(EmbeddingTable.load(tmp_path / "full", tmp_path / "next")) == contents(table)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([1], "b: it is an incremental save"),
        ([0, 2], "c: it was not the next save after .*a: a save is missing"),
        ([0, 2, 1], "c: it was not the next"),
        ([0, 1, 1], "b: it was not the next"),
        ([0, 1, 0], "a: it is a full save"),
    ],
)
def test_missing_and_misordered_increments_are_refused(chain, order, message):
    with pytest.raises(CheckpointError, match=message):
        EmbeddingTable.load(*[chain[i] for i in order])


def test_an_increment_of_another_table_is_refused(chain):
    EmbeddingTable(3).save(chain[0])
    with pytest.raises(CheckpointError, match="another table"):
        EmbeddingTable.load(*chain)


def test_an_increment_needs_a_base_and_never_overwrites_it(chain):
    with pytest.raises(CheckpointError, match="full save first"):
        EmbeddingTable(3).save(chain[0], incremental=True)
    table = EmbeddingTable.load(*chain)
    for path in chain:
        with pytest.raises(CheckpointError, match="overwrite"):
            table.save(path, incremental=True)
    assert contents(EmbeddingTable.load(*chain)) == contents(table)


def test_a_failed_save_keeps_the_old_file_and_the_changes(chain, monkeypatch):
    def fill_the_disk(file, header, tensors):
        file.write(b"half")
        raise OSError("no space left")

    table, folder = EmbeddingTable.load(*chain), chain[0].parent
    train(table, [3])
    with monkeypatch.context() as patch:
        patch.setattr(container, "write", fill_the_disk)
        with pytest.raises(OSError, match="no space"):
            table.save(chain[0])
    with pytest.raises(CheckpointError, match="extra"):
        table.save(chain[0], extra=object())
    assert sorted(folder.iterdir()) == chain
    table.save(folder / "d", incremental=True)
    assert contents(EmbeddingTable.load(*chain, folder / "d")) == contents(table)


def test_extra_is_committed_with_the_table(tmp_path):
    table = EmbeddingTable(2)
    table.save(tmp_path / "a", extra={"input": {"at": b"\0"}, "dense": (np.eye(2),)})
    table.save(tmp_path / "b", incremental=True, extra=7)
    extra = EmbeddingTable.load(tmp_path / "a").extra
    assert (extra["input"], extra["dense"][0].tolist()) == ({"at": b"\0"}, [[1, 0], [0, 1]])
    assert EmbeddingTable.load(tmp_path / "a", tmp_path / "b").extra == 7


def test_saves_to_a_url():
    table = EmbeddingTable(3)
    train(table, range(2))
    table.save("memory://tables/saved")
    assert contents(EmbeddingTable.load("memory://tables/saved")) == contents(table)


def test_the_safetensors_library_reads_a_save(tmp_path):
    table, path = EmbeddingTable(3, optimizer=Adam()), tmp_path / "saved"
    train(table, range(3))
    table.save(path)
    stored, exported = pytest.importorskip("safetensors.numpy").load_file(path), table.export()
    order = np.argsort(stored["keys"])
    np.testing.assert_array_equal(stored["keys"][order], exported.keys)
    np.testing.assert_array_equal(stored["rows"][order], exported.rows)
    np.testing.assert_array_equal(stored["slots.mean"][order], exported.slots["mean"])
    np.testing.assert_array_equal(stored["counts"][order], exported.counts)
    assert stored["sha256"].tobytes() == hashlib.sha256(path.read_bytes()[:-32]).digest()
    with pytest.importorskip("safetensors").safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["feedline.table"])["version"] == 1


def test_every_cut_and_every_flipped_byte_is_noticed(tmp_path):
    table, path = EmbeddingTable(1, key_dtype=bytes), tmp_path / "saved"
    table.lookup(["a", "bc"])
    table.save(path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(data)
            with pytest.raises(CheckpointError, match="saved: "):
                EmbeddingTable.load(path)


def resigned(data, old, new):
    body = data[:-32].replace(old, new, 1)
    return body + hashlib.sha256(body).digest()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "too long"),
        (lambda data: data[:-50] + bytes(50), "checksum"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "not a saved table"),
        (
            lambda data: pytest.importorskip("safetensors.numpy").save({"rows": np.ones(2)}),
            "not a saved table",
        ),
        (lambda data: resigned(data, b'version\\": 1', b'version\\": 2'), "format version 2"),
        (lambda data: resigned(data, b'dim\\": 3', b'dim\\": 4'), "'rows' is float32 of shape"),
        (lambda data: resigned(data, b'"counts"', b'"mounts"'), "'counts' is missing"),
    ],
)
def test_errors_name_the_file_and_the_cause(chain, damage, message):
    chain[0].write_bytes(damage(chain[0].read_bytes()))
    with pytest.raises(CheckpointError, match=f"cannot load {chain[0]}: .*{message}"):
        EmbeddingTable.load(chain[0])


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(CheckpointError, match=r"absent: .*No such file"):
        EmbeddingTable.load(tmp_path / "absent")
    with pytest.raises(CheckpointError, match="directory"):
        EmbeddingTable.load(tmp_path)


def test_a_wrong_state_changes_nothing():
    table = EmbeddingTable(3)
    train(table, [0])
    before, state = contents(table), table.state_dict()
    for wrong, message in [
        (EmbeddingTable(4).state_dict(), "dim 4"),
        (EmbeddingTable(3, key_dtype=bytes).state_dict(), "bytes keys"),
        (state | {"rows": state["rows"].astype(np.float16)}, "float16"),
        (state | {"counts": state["counts"][1:]}, "counts"),
        ({}, "header"),
    ]:
        with pytest.raises(CheckpointError, match=message):
            table.load_state_dict(wrong)
    assert contents(table) == before


@pytest.mark.parametrize("name", FIXTURE_OPTIONS)
def test_version_1_files_still_load(name):
    """Never rewrite these: a new format version adds its own.

    The next test makes the integer table's files, and peers/torch/test_sharded.py the string
    table's, on two ranks. Run them with `--basetemp` to keep what they write.
    """
    check_fixture(name, FIXTURES)


def test_the_stored_fixture_can_be_made_anew(tmp_path):
    fill_fixture("v1-int64", folder=tmp_path)
    check_fixture("v1-int64", tmp_path)


MEMORY_SCRIPT = """
import gc, sys
import numpy as np
from feedline.tables import EmbeddingTable

gc.disable()  # A dropped table must not wait for a collection.

def peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

start, table = peak(), EmbeddingTable(8)
for first in range(0, 4_000_000, 20_000):
    table.lookup(np.arange(first, first + 20_000))
grown = peak()
table.save(sys.argv[1])
del table
table = EmbeddingTable.load(sys.argv[1])
print((grown - start) / len(table) - 32, peak() - grown)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_growing_saving_and_loading_do_not_double_memory(tmp_path):
    command = [sys.executable, "-c", MEMORY_SCRIPT, tmp_path / "saved"]
    bytes_per_key, more_to_save_and_load = map(float, subprocess.check_output(command).split())
    assert bytes_per_key < 40
    assert more_to_save_and_load < 32 * 2**20
