import copy
import itertools
from collections import Counter

import numpy as np
import pytest
from support.pipelines import plain, slow

import feedline as fl
from feedline import Dataset
from feedline._native import shuffle as kernels
from feedline.ops.element_rng import with_rng


def shuffled(seed=0, **arguments):
    return Dataset.range(40).shuffle(40, seed, **arguments)


def test_the_native_hash_is_the_documented_one():
    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    for key, value in itertools.product([0, 1, 2**63, 2**64 - 1], repeat=2):
        assert kernels.fold(key, value) == mix(mix((key + 0x9E3779B97F4A7C15) % 2**64) ^ value)


@pytest.mark.parametrize("shuffle", [lambda ds: ds.shuffle(4, 0), lambda ds: ds.global_shuffle(0)])
def test_all_orders_are_equally_likely(shuffle):
    orders = Counter(map(tuple, plain(shuffle(Dataset.range(4)).repeat(4800).batch(4))))
    chi_square = sum((count - 200) ** 2 / 200 for count in orders.values())
    assert len(orders) == 24
    assert chi_square < 50


def test_a_buffer_reaches_exactly_its_size_ahead():
    order = np.array(plain(Dataset.range(2000).shuffle(7, seed=0)))
    assert (order - np.arange(2000)).max() == 6
    assert plain(Dataset.range(9).shuffle(1)) == list(range(9))


def test_each_iteration_and_each_pass_is_a_new_epoch():
    ds = shuffled()
    epochs = [plain(ds.batch(40))[0] for _ in range(3)]
    assert epochs == [plain(shuffled().iterator(epoch=n)) for n in range(3)]
    assert epochs == plain(shuffled().repeat().batch(40).take(3))
    assert len(set(map(tuple, epochs))) == 3
    twice = shuffled().repeat(2).batch(40)
    assert len({tuple(batch) for _ in range(3) for batch in plain(twice)}) == 6


def test_seed_and_epoch_are_not_added():
    assert plain(shuffled(1).iterator(epoch=1)) != plain(shuffled(2).iterator(epoch=0))


def test_seeds_may_be_numpy_or_negative():
    assert plain(shuffled(np.uint32(5))) == plain(shuffled(np.array(5))) == plain(shuffled(5))
    assert plain(shuffled(-5)) != plain(shuffled(5))


def test_no_seed_means_fresh_entropy_unless_one_is_set():
    def order():
        np.random.seed(0)
        return plain(shuffled(None))

    assert order() != order()
    try:
        fl.set_seed(3)
        first = [order(), order()]
        fl.set_seed(3)
        assert [order(), order()] == first != first[::-1]
    finally:
        fl.set_seed(None)


def test_a_fixed_shuffle_is_the_same_for_all_its_consumers():
    ds = shuffled(None, reshuffle_each_iteration=False)
    assert plain(ds.take(30)) + plain(ds.skip(30)) == plain(ds) == plain(ds.repeat(2))[40:]


def test_equally_seeded_branches_align_and_stages_in_a_row_do_not():
    pairs = plain(Dataset.zip(shuffled().map(abs), shuffled()))
    assert all(left == right for left, right in pairs)
    once = np.array(plain(shuffled()))
    assert plain(shuffled().shuffle(40, 0)) != once[once].tolist()


@pytest.mark.parametrize("seed", [None, 0])
def test_nested_datasets_draw_anew_for_each_element_and_epoch(seed):
    ds = Dataset.range(3).flat_map(lambda _: shuffled(seed).batch(40)).repeat(2)
    assert len({tuple(batch) for _ in range(2) for batch in plain(ds)}) == 12


def test_two_unseeded_shuffles_in_one_nested_dataset_differ():
    ds = Dataset.range(1).flat_map(lambda _: Dataset.zip(shuffled(None), shuffled(None)))
    assert any(left != right for left, right in ds)


def test_a_captured_fixed_shuffle_needs_a_seed():
    train = shuffled(4, reshuffle_each_iteration=False).take(30)
    assert plain(Dataset.range(2).flat_map(lambda _: train)) == plain(train) * 2
    train = shuffled(None, reshuffle_each_iteration=False).take(30)
    with pytest.raises(ValueError, match="give it a seed"):
        plain(Dataset.range(2).flat_map(lambda _: train))


@pytest.mark.parametrize("divide", [lambda ds: ds.shard(2, 0), lambda ds: ds.distribute(4, 0, 2)])
def test_unseeded_order_before_dividing_is_refused(divide):
    numbers = Dataset.range(9)
    noisy = numbers.random_map(lambda x, rng: x + rng.integers(2))
    mixture = Dataset.sample_from_datasets([numbers, numbers])
    for ds in numbers.shuffle(3).map(abs), numbers.global_shuffle(), mixture, noisy.filter(bool):
        with pytest.raises(ValueError, match="seed"):
            divide(ds)
    with pytest.raises(ValueError, match="seed"):
        plain(divide(numbers.flat_map(lambda _: numbers.shuffle(3))))
    assert plain(divide(noisy))
    assert plain(divide(numbers).shuffle(3))


def test_random_map_depends_on_seed_epoch_and_position_alone():
    def make(calls, seed=5):
        noise = lambda x, rng: (slow(x), rng.normal(), rng.epoch, rng.position)  # noqa: E731
        return plain(Dataset.range(20).random_map(noise, seed, calls).repeat(2))

    elements = make(None)
    assert elements == make(16) != make(None, seed=6)
    assert len({draw for _, draw, _, _ in elements}) == 40
    assert [element[2:] for element in elements] == list(itertools.product(range(2), range(20)))


def test_a_cache_freezes_the_first_epoch():
    ds = shuffled()
    cached = ds.cache()
    next(iter(cached))
    assert plain(cached) == plain(cached) == plain(ds.iterator(epoch=0))


def test_mixture_weights():
    constant = lambda n: Dataset.from_tensors(n).repeat()  # noqa: E731
    ds = Dataset.sample_from_datasets([constant(n) for n in range(3)], [1, 0, 3], seed=0)
    counts = Counter(plain(ds.take(4000)))
    assert counts[1] == 0
    assert 900 < counts[0] < 1100
    assert plain(ds.take(50)) == plain(ds.take(50))


@pytest.mark.parametrize("weights", [[1, 1], Dataset.from_tensors([1, 1]).repeat()])
def test_mixture_ends(weights):
    branches = [Dataset.range(3), Dataset.range(100, 130)]
    whole = plain(Dataset.sample_from_datasets(branches, weights, seed=0))
    assert sorted(whole) == [*range(3), *range(100, 130)]
    stopped = plain(Dataset.sample_from_datasets(branches, weights, 0, stop_on_empty_dataset=True))
    assert stopped == whole[: len(stopped)]
    assert 2 in stopped
    assert len(stopped) < 20


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_rejection_resample(initial):
    ds = Dataset.range(6000).rejection_resample(lambda x: int(x % 10 == 0), [0.5, 0.5], initial, 0)
    classes, values = np.array(plain(ds)).T
    assert (classes == (values % 10 == 0)).all()
    assert 0.45 < classes.mean() < 0.55
    assert classes.sum() > 550


def test_random_numbers():
    seeded, unseeded = Dataset.random(4).take(5), Dataset.random().take(5)
    assert plain(seeded) == plain(seeded) != plain(Dataset.random(5).take(5))
    assert plain(unseeded) != plain(unseeded)


@pytest.mark.parametrize("repeats", [2, 3, 5])
def test_each_iteration_is_a_new_epoch_under_many_endless_repeats(repeats):
    ds = Dataset.range(20).shuffle(20, seed=0)
    for _ in range(repeats):
        ds = ds.repeat()
    assert len({tuple(plain(ds.take(20))) for _ in range(3)}) == 3


def test_running_or_probing_a_pipeline_does_not_move_the_global_seed():
    def later_order(use):
        fl.set_seed(0)
        try:
            use(Dataset.range(4).interleave(lambda _: Dataset.range(3).shuffle(3), 2, 1, 2))
            return plain(Dataset.range(20).shuffle(20))
        finally:
            fl.set_seed(None)

    def restore(ds):
        first = iter(ds)
        next(first)
        iter(ds).load_state_dict(first.state_dict())

    for use in plain, restore, lambda ds: plain(ds.prefetch()), lambda ds: ds.element_spec:
        assert later_order(use) == later_order(repr)


def test_a_reused_generator_draws_as_a_new_one_of_its_key():
    def draws(rng):
        return rng.random(), rng.integers(9, dtype=np.uint32), rng.normal(size=3).tolist()

    for key in 0, 1, 2**32, 2**64 - 1, 0x123456789ABCDEF:
        found = with_rng(lambda _, rng: draws(rng), None, (key, 0, 0))
        assert found == draws(np.random.Generator(np.random.PCG64(key)))


def test_a_generator_that_the_function_keeps_stays_its_elements_own():
    kept = []
    list(Dataset.range(5).random_map(lambda x, rng: kept.append(rng) or x, seed=1).iterator(0))
    direct = Dataset.range(5).random_map(lambda _, rng: rng.random(), seed=1)
    assert [rng.random() for rng in kept] == list(direct.iterator(0))


@pytest.mark.parametrize("prepare", [lambda rng: rng, copy.copy, copy.deepcopy])
def test_what_a_generator_spawns_is_its_elements_own(prepare):
    def spawned(rng):
        seeds = prepare(rng)._bit_generator._seed_seq  # As SciPy reaches it.
        return np.random.default_rng(seeds.spawn(1)[0]).random()

    # NumPy 1 gives a copy fresh entropy.
    if prepare(np.random.default_rng(1))._bit_generator._seed_seq.entropy == 1:
        for key in range(4):
            found = with_rng(lambda _, rng: spawned(rng), None, (key, 0, 0))
            assert found == spawned(np.random.Generator(np.random.PCG64(key)))


def test_a_bit_generator_that_the_function_keeps_stays_its_elements_own():
    kept = [with_rng(lambda _, rng: rng.bit_generator, None, (key, 0, 0)) for key in range(4)]
    assert [bits.state for bits in kept] == [np.random.PCG64(key).state for key in range(4)]
