"""A function's large results go straight into their batch, and nothing can tell but the speed."""

import weakref

import numpy as np
import pytest

import feedline as fl
import feedline.tf as tf
from feedline.values import batch_memory

SIDE = 120  # A float32 image of this side is large.
PIXELS = np.random.default_rng(0).integers(0, 256, (23, 40, 40, 3), np.uint8)
CONSTANT = np.ones((SIDE, SIDE, 3), np.float32)


def resized(number):
    return fl.image.resize(PIXELS[number], (SIDE, SIDE))


def with_a_view(number):
    image = resized(number)
    return image[::-1], image, image[0, 0]


def swapped(number):
    first, second = resized(number), resized(22 - number)
    return {"b": second, "a": first, "number": number}


FUNCTIONS = {
    "native": resized,
    "numpy": lambda number: resized(number) / 2,
    "chain": lambda number: fl.image.normalize(fl.image.flip_left_right(resized(number)), 1, 2),
    "reversed": lambda number: resized(number)[:, ::-1],
    "transposed": lambda number: resized(number).transpose(1, 0, 2),
    "channels first": lambda number: resized(number).transpose(2, 0, 1),
    "bits": lambda number: resized(number).view(np.int32),
    "views": with_a_view,
    "swapped": swapped,
    "constant": lambda number: (CONSTANT, number),
}
ENDINGS = {
    "batch": lambda ds: ds.batch(5),
    "prefetch": lambda ds: ds.batch(5).prefetch(),
    "distribute": lambda ds: ds.distribute(5, rank=0, world_size=1),
    "ignore_errors": lambda ds: ds.ignore_errors().batch(5),
    "parallel batch": lambda ds: ds.batch(5, num_parallel_calls=2),
}


def assert_batches(found, rows):
    assert len(found) == -(-len(rows) // 5)
    for number, batch in enumerate(found):
        wanted = fl.nest.map_structure(lambda *x: np.stack(x), *rows[5 * number : 5 * number + 5])
        fl.nest.map_structure(np.testing.assert_array_equal, batch, wanted)


@pytest.mark.parametrize("calls", [None, 3])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_batches_hold_what_the_function_returned(name, ending, calls):
    found = list(ENDINGS[ending](fl.Dataset.range(23).map(FUNCTIONS[name], calls)))
    assert_batches(found, [FUNCTIONS[name](np.int64(number)) for number in range(23)])
    leaves = fl.nest.flatten(tuple(found))
    assert all(leaf.flags.writeable and leaf.flags.c_contiguous for leaf in leaves)
    assert not any(np.shares_memory(a, b) for n, a in enumerate(leaves) for b in leaves[:n])


@pytest.fixture
def copied_batches(monkeypatch):
    sizes, copy = [], batch_memory.recycled_empty
    note = lambda shape, dtype: sizes.append(shape[0]) or copy(shape, dtype)  # noqa: E731
    monkeypatch.setattr(batch_memory, "recycled_empty", note)
    return sizes


@pytest.mark.parametrize("calls", [None, 3])
@pytest.mark.parametrize("ending", ["batch", "prefetch", "distribute", "ignore_errors"])
@pytest.mark.parametrize("name", ["native", "numpy", "chain", "reversed"])
def test_whole_batches_are_not_copied(name, ending, calls, copied_batches):
    assert len(list(ENDINGS[ending](fl.Dataset.range(20).map(FUNCTIONS[name], calls)))) == 4
    assert not copied_batches


def test_traced_functions_write_into_the_batch_too(copied_batches):
    def flipped(pixels):
        image = tf.image.resize(pixels, (256, 256))
        return image[::-1], image

    slices = tf.data.Dataset.from_tensor_slices(PIXELS[:20])
    rows = [fl.image.resize(pixels, (256, 256)) for pixels in PIXELS[:20]]
    assert_batches(list(slices.map(lambda x: flipped(x)[1]).batch(5).as_numpy_iterator()), rows)
    assert not copied_batches
    both = list(slices.map(flipped).batch(5).as_numpy_iterator())
    assert_batches(both, [(row[::-1], row) for row in rows])


@pytest.mark.parametrize("calls", [None, 3])
def test_what_the_function_keeps_is_not_in_a_batch(calls):
    kept = {}

    def remember(number):
        kept[int(number)] = resized(number)
        return kept[int(number)] if number % 2 else kept[int(number)] + 0

    for batch in fl.Dataset.range(20).map(remember, calls).batch(5):
        batch[...] = -1
    for number, image in kept.items():
        np.testing.assert_array_equal(image, resized(number))


@pytest.mark.parametrize("calls", [None, 3])
def test_skipped_rows_leave_no_gap(calls):
    def load(number):
        image = resized(number)
        if number % 7 == 3:
            raise fl.ParseError("bad")
        return image

    found = list(fl.Dataset.range(23).map(load, calls).ignore_errors().batch(5))
    assert_batches(found, [resized(number) for number in range(23) if number % 7 != 3])


def test_a_row_of_another_shape_is_still_an_error():
    ds = fl.Dataset.range(5).map(lambda n: fl.image.resize(PIXELS[0], (SIDE + (n == 3), SIDE)))
    with pytest.raises(ValueError, match="padded_batch"):
        list(ds.batch(5))


def test_a_batch_of_everything_reserves_no_memory():
    assert_batches(list(fl.Dataset.range(3).map(resized).batch(10**12)), [*map(resized, range(3))])


@pytest.mark.parametrize("calls", [None, 3])
def test_large_slices_are_the_functions_to_edit(calls):
    images = np.stack([*map(resized, range(7))])

    def edit(image, number):
        image += number
        return image

    slices = fl.Dataset.from_tensor_slices((images, np.arange(7, dtype=np.float32)))
    found = list(slices.repeat(2).map(edit, calls).batch(5))
    assert_batches(found, [images[number] + np.float32(number) for number in range(7)] * 2)
    fl.testing.assert_resumable(lambda: slices.shuffle(3, seed=0).map(edit, calls).batch(3))


def test_a_batch_goes_on_in_the_next_pass(copied_batches):
    found = list(fl.Dataset.range(3).map(resized).repeat(5).batch(5))
    assert_batches(found, [*map(resized, range(3))] * 5)
    assert not copied_batches


def test_a_stage_that_is_read_twice_gives_each_reader_its_own_rows():
    batches = fl.Dataset.range(20).map(resized, 2).batch(5).prefetch()
    for first, second in fl.Dataset.zip(batches, batches):
        np.testing.assert_array_equal(first, second)
        assert not np.shares_memory(first, second)


def test_the_batches_of_nested_datasets_are_let_go():
    def batches(_):
        return fl.Dataset.range(2).map(resized).distribute(2, rank=0, world_size=1)

    memories = []
    for batch in fl.Dataset.range(6).flat_map(batches):
        memories.append(weakref.ref(batch.base))
        assert all(earlier() is None for earlier in memories[:-2])


def test_workers_give_the_same_batches():
    dataset = fl.Dataset.range(23).map(swapped).batch(4)
    fl.testing.assert_equal(list(dataset.prefetch(workers=2)), list(dataset))
