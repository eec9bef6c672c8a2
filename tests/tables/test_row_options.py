import os
import threading

import numpy as np
import pytest
from support.portable import portable_kernels
from support.tables import contents, keys_of, train

from feedline.tables import SGD, Adam, EmbeddingTable, RowWiseAdagrad, passes
from feedline.values.sparse import SparseTensor


@pytest.mark.parametrize("ids", [[0, 5, 6], [b"\0", b"", b"a"]])
def test_padding_is_no_key(ids):
    none, a, b = ids
    table = EmbeddingTable(1, key_dtype=type(none), padding_idx=none, optimizer=SGD(1))
    table.assign(ids, [[0], [2], [4]])
    with pytest.raises(ValueError, match="always zeros"):
        table.assign([none], [[1]])
    bags = [[a, none, b], [none] * 3]
    assert table.lookup_pooled(bags).tolist() == [[3], [0]]
    assert table.lookup_pooled(bags, "mean", [[3, 9, 1], [1, 1, 1]]).tolist() == [[2.5], [0]]
    sparse = SparseTensor(
        [[1, 0], [0, 0], [0, 1]], np.array(ids[::-1], object if a == b"" else int), [2, 2]
    )
    assert table.lookup_pooled(sparse, "sum", [1, 3, 9]).tolist() == [[6], [4]]
    table.apply_pooled_gradients(bags, [[2], [2]])
    table.apply_gradients([none, b], [[7], [1]])
    assert table.lookup(ids).tolist() == [[0], [1], [2]]
    assert (len(table), none in table) == (2, False)


def test_row_wise_adagrad_keeps_one_value_for_a_row():
    table = EmbeddingTable(11, init_scale=0, optimizer=RowWiseAdagrad(0.5, 0.25))
    table.lookup(3)
    row, total = 0, 0.25
    for gradients in np.random.default_rng(0).normal(size=(4, 2, 11)):
        table.apply_gradients([3, 3], gradients)
        total += np.mean(gradients.sum(0) ** 2)
        row -= 0.5 * gradients.sum(0) / np.sqrt(total)
    np.testing.assert_allclose(table.lookup(3), row, atol=1e-6)
    np.testing.assert_allclose(table.export().slots["accumulator"], [[total]], rtol=1e-6)


def test_float16_rounds_as_numpy_does():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32).view(np.uint32)
    near = halves[:, None] + np.uint32([0, 1, 0xFFF, 0x1000, 0x1001, 0x2000, 0x2001, 0x400000])
    values = np.append(near, np.random.default_rng(0).integers(2**32, size=2**16, dtype=np.uint32))
    values = values.view(np.float32).reshape(-1, 64)
    table = EmbeddingTable(64, dtype=np.float16)
    table.assign(np.arange(len(values)), values)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(table.export().rows, values.astype(np.float16))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_steps_below_the_last_bit_add_up(dtype):
    table, ids = EmbeddingTable(64, dtype=dtype, optimizer=SGD(1e-4)), np.arange(50)
    table.assign(ids, np.ones((50, 64)))
    table.apply_gradients(ids, np.zeros((50, 64)))
    assert (table.lookup(ids) == 1).all()
    for _ in range(200):
        table.apply_gradients(ids, np.ones((50, 64)))
    assert table.lookup(ids).mean() == pytest.approx(0.98, abs=1e-3)
    assert table._store.rows.slice_size == 128


@pytest.mark.parametrize(("dtype", "key_dtype"), [("float16", np.int64), ("bfloat16", bytes)])
def test_the_options_survive_a_save(tmp_path, dtype, key_dtype):
    padding = keys_of([1], key_dtype)[0]
    options = {"dtype": dtype, "key_dtype": key_dtype, "padding_idx": padding}
    table = EmbeddingTable(3, optimizer=RowWiseAdagrad(0.1), **options)
    train(table, range(3))
    table.save(tmp_path / "saved")
    loaded = EmbeddingTable.load(tmp_path / "saved")
    assert (loaded.dtype, loaded.padding_idx) == (dtype, padding)
    assert train(loaded, range(3, 6)) == train(table, range(3, 6))


@pytest.mark.parametrize("option", [{"dtype": np.int8}, {"padding_idx": "a"}, {"padding_idx": [1]}])
def test_bad_options_are_refused(option):
    with pytest.raises(TypeError):
        EmbeddingTable(1, **option)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_threads_and_vectors_change_no_bit(monkeypatch, dtype):
    def trained(threads):
        monkeypatch.setattr(passes, "_threads", lambda _: (threads, []))
        table = EmbeddingTable(19, dtype=dtype, optimizer=Adam())
        ids = np.random.default_rng(0).integers(4000, size=(3000, 2))
        table.apply_pooled_gradients(ids, table.lookup_pooled(ids))
        return contents(table)

    with portable_kernels():
        expected = trained(1)
    assert trained(4) == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_the_call_under_way():
    table, is_held, is_forking = EmbeddingTable(1), threading.Event(), threading.Event()
    os.register_at_fork(before=is_forking.set)

    def work():
        with table._lock:
            is_held.set()
            is_forking.wait()
            table.lookup([1])

    thread = threading.Thread(target=work)
    thread.start()
    is_held.wait()
    if not (child := os.fork()):
        os._exit(not (table._lock.acquire(blocking=False) and 1 in table))
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
