"""Two processes of four devices each, on meshes whose batch axis spans them or does not."""

import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support.launching import free_port, loopback_variables, run_python

import feedline as fl

TOKENS = np.arange(16 * 4).reshape(16, 4)


def rows():
    return fl.Dataset.from_tensor_slices(TOKENS)


def assert_holds(array, expected):
    assert array.shape == expected.shape
    for shard in array.addressable_shards:
        assert shard.data.tolist() == expected[shard.index].tolist()


def as_process(address, process):
    jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
    devices = np.array(jax.devices())

    def sharding(grid, *axes):
        return NamedSharding(Mesh(grid, ("data", "model")), P(*axes))

    across, within = devices.reshape(2, 4), devices.reshape(2, 4).T
    for layout, computed in [
        (sharding(across, "data"), 8),
        (sharding(across[::-1], "data", "model"), 8),
        (sharding(across, ("data", "model")), 8),
        (sharding(within, "data"), 16),
        (sharding(within, "data", "model"), 16),
        (sharding(across, None, "data"), 16),
        (sharding(across), 16),
    ]:
        made = []
        loader = fl.jax.Loader(
            rows().map(lambda x, to=made: to.append(0) or x).distribute(8), layout
        )
        for batch, expected in zip(loader, np.split(TOKENS, 2), strict=True):
            assert_holds(batch, expected)
        assert len(made) == computed

    split, copied = sharding(across, "data"), sharding(within, "data")
    saving, loading = (fl.jax.Loader(rows().distribute(8), each) for each in (split, copied))
    next(iter(saving))
    loading.load_state_dict(saving.state_dict())
    assert_holds(next(iter(loading)), TOKENS[8:])

    interleaved = sharding(within, ("data", "model"))
    (batch, _) = fl.jax.Loader(rows().distribute(8), interleaved)
    held = [row for shard in batch.addressable_shards for row in shard.data.tolist()]
    assert sorted(held) == TOKENS[4 * process :][:4].tolist()

    numbered = rows().distribute(8).map(abs).enumerate(7)
    (number, _), _ = fl.jax.Loader(numbered, (sharding(across), split))
    assert_holds(number, np.array(7))
    with_sum = rows().distribute(8).map(lambda x: (x, x.sum()))
    (batch,) = fl.jax.Loader(rows().shard(2, process).batch(8), split)
    assert_holds(batch, np.concatenate([TOKENS[::2], TOKENS[1::2]]))

    uneven = sharding(devices[[0, 1, 2, 4, 3, 5, 6, 7]].reshape(4, 2), "data")
    for ds, layout, message in [
        (rows().distribute(8, process, 2), copied, f"takes share {process} of 2"),
        (rows().distribute(8, 0, 1), split, "takes share 0 of 1"),
        (rows().shard(2, process).batch(4), copied, f"takes share {process} of 2"),
        (rows().shuffle(4).batch(4), copied, "shuffle has no seed"),
        (rows().batch(4), sharding(across, None, "data"), "an axis other than the first"),
        (rows().distribute(8, remainder="pad"), (split, copied), "first axis of every array"),
        (with_sum, (split, sharding(across)), "a single number that a function made"),
        (rows().batch(4), split, "each would get every example"),
        (rows().distribute(8), uneven, "overlap in part"),
    ]:
        with pytest.raises(ValueError, match=message):
            list(fl.jax.Loader(ds, layout))
    print("checked")


@pytest.mark.skipif(jax.__version_info__ < (0, 4, 29), reason="it joins no processes on the CPU")
def test_the_sharding_decides_which_rows_a_process_reads():
    devices = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    address, variables = f"127.0.0.1:{free_port()}", loopback_variables() | devices
    with ThreadPoolExecutor(2) as threads:
        outputs = list(threads.map(lambda n: run_python([__file__, address, n], variables), (0, 1)))
    assert outputs == [["checked"]] * 2


def test_arrays_that_a_function_returns_are_batched():
    ds = fl.Dataset.range(1, 3).map(lambda n: jax.numpy.ones(n)).padded_batch(2)
    assert [batch.tolist() for batch in fl.jax.Loader(ds)] == [[[1, 0], [1, 1]]]


if __name__ == "__main__":
    jax.config.update("jax_cpu_collectives_implementation", None)
    as_process(sys.argv[1], int(sys.argv[2]))
