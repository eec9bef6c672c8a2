"""`fl.jax.Loader`. JAX fixes its devices when it starts, so tests of several run elsewhere."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jax
import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
import pytest
from support.pipelines import plain, python_command

import feedline as fl

IS_OLD = jax.__version_info__ < (0, 4, 29)
FOUR_DEVICES = {
    **os.environ,
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=4",
}


def batches():
    return fl.Dataset.range(32).shuffle(32, seed=0).distribute(4).prefetch()


def lists(loader):
    return [batch.tolist() for batch in loader]


def output_of(command):
    done = subprocess.run(command, env=FOUR_DEVICES, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_numbers_go_to_the_device_and_the_rest_stays():
    numbers = [np.ones(2, kind) for kind in (bool, np.uint16, ml_dtypes.bfloat16, ">f4", np.int64)]
    others = np.array([b"a\0"], object), fl.RaggedTensor([1], [0, 1]), np.timedelta64(1, "s")
    (element,) = fl.jax.Loader(fl.Dataset.from_tensors((tuple(numbers), others)))
    assert all(isinstance(array, jax.Array) for array in element[0])
    assert [array.dtype.name for array in element[0]] == [
        *("bool", "uint16", "bfloat16", "float32", "int32")
    ]
    assert plain(element[1]) == plain(others)


def test_recycled_pixels_are_not_overwritten_on_their_way():
    def picture(number):
        return fl.image.resize(np.full((4, 4, 3), number, np.uint8), (512, 512))

    pictures = list(fl.jax.Loader(fl.Dataset.range(24).map(picture).prefetch(2)))
    assert [np.unique(each).tolist() for each in pictures] == [[number] for number in range(24)]


def test_integers_are_never_wrapped():
    ids = fl.Dataset.from_tensors({"id": np.array([1, 2**40])})
    with pytest.raises(ValueError, match=rf"(?s){2**40} does not fit in int32.*element\['id'\]"):
        list(fl.jax.Loader(ids))
    with (jax.experimental if IS_OLD else jax).enable_x64():
        assert next(iter(fl.jax.Loader(ids)))["id"].tolist() == [1, 2**40]


def test_batches_are_laid_out_by_a_sharding_or_a_nest_of_them():
    code = """
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        mesh = Mesh(jax.devices(), "data")
        rows, everywhere = NamedSharding(mesh, P("data")), NamedSharding(mesh, P())
        ds = fl.Dataset.range(10).map(lambda x: {"x": x}).distribute(8, remainder="pad")
        parts = lambda array: [shard.data.tolist() for shard in array.addressable_shards]
        _, (batch, mask) = fl.jax.Loader(ds, rows)
        print(parts(batch["x"]), sum(map(sum, parts(mask))))
        _, (batch, mask) = fl.jax.Loader(ds, (everywhere, jax.devices()[2]))
        print(batch["x"].sharding == everywhere, mask.devices().pop().id, "orbax" in sys.modules)
        (made_by_jax,) = fl.jax.Loader(fl.Dataset.range(4).batch(4).map(jax.numpy.asarray), rows)
        print(parts(made_by_jax))
    """
    assert output_of(python_command(code)) == [
        *("[[8, 9], [0, 0], [0, 0], [0, 0]] 2", "True 2 False", "[[0], [1], [2], [3]]")
    ]


@pytest.mark.skipif(IS_OLD, reason="this JAX joins no processes on the CPU")
@pytest.mark.parametrize("calls", ["older", "newer"])
def test_processes_find_their_ranks_and_form_global_arrays(calls):
    code = """
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        jax.config.update("jax_cpu_collectives_implementation", None)
        if sys.argv[3] == "older":
            del jax.make_array_from_process_local_data
        address, rank = sys.argv[1], int(sys.argv[2])
        jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
        assert fl.Dataset.range(2).distribute(2).get_single_element().tolist() == [rank]
        assert not jax._src.xla_bridge._backends
        rows = NamedSharding(Mesh(jax.devices(), "data"), P("data"))
        import pytest
        odd = fl.Dataset.range(11)
        for uneven in odd.distribute(8), odd.filter(bool).distribute(8), odd.repeat().distribute(7):
            with pytest.raises(ValueError, match="slices of one size"):
                fl.jax.Loader(uneven, rows)
        for even in odd.distribute(8, remainder="drop"), odd.repeat().distribute(8):
            assert next(iter(fl.jax.Loader(even, rows))).shape == (8,)
        ds = fl.Dataset.range(8).distribute(8)
        assert next(iter(fl.jax.Loader(ds.map(jax.numpy.asarray), rows))).shape == (8,)
        (batch,) = fl.jax.Loader(ds, rows)
        print(batch.shape, [(s.index[0].start, s.data.item()) for s in batch.addressable_shards])
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    commands = [python_command(code, address, str(rank), calls) for rank in range(2)]
    with ThreadPoolExecutor(2) as threads:
        outputs = list(threads.map(output_of, commands))
    assert outputs == [[f"(8,) {[(row, row) for row in range(n, n + 4)]}"] for n in (0, 4)]


def test_building_a_pipeline_starts_no_backend():
    code = """
        import jax
        fl.Dataset.range(8).distribute(4), fl.split_for_jax_process("train")
        print(bool(jax._src.xla_bridge._backends))
    """
    assert output_of(python_command(code)) == ["False"]


def test_orbax_saves_the_last_batch_received_while_training_goes_on(tmp_path):
    loader, resumed = fl.jax.Loader(batches(), prefetch=3), fl.jax.Loader(batches())
    lists(loader)
    running = iter(loader)
    next(running)
    state = loader.state_dict()
    with closing(ocp.CheckpointManager(tmp_path, item_names=["input"])) as manager:
        manager.save(1, args=ocp.args.Composite(input=fl.jax.CheckpointSave(loader)))
        expected = [lists(running), lists(loader)]
    with closing(ocp.CheckpointManager(tmp_path, item_names=["input"])) as manager:
        manager.restore(1, args=ocp.args.Composite(input=fl.jax.CheckpointRestore(resumed)))
        undistributed = fl.jax.CheckpointRestore(fl.jax.Loader(fl.Dataset.range(3)))
        with pytest.raises(fl.CheckpointError, match=r"states all_ranks, but .* needs rank_0"):
            manager.restore(1, args=ocp.args.Composite(input=undistributed))
    assert resumed.state_dict() == json.loads(json.dumps(state))
    assert (resumed.epoch, len(expected[0])) == (1, 7)
    assert [lists(resumed), lists(resumed)] == expected


@pytest.mark.skipif(IS_OLD, reason="it is written for a later JAX")
def test_the_example_resumes(tmp_path, pytestconfig):
    def train(name, steps):
        program = pytestconfig.rootpath / "examples" / "train_jax.py"
        options = f"--checkpoints={tmp_path / name}", f"--steps={steps}"
        return output_of([sys.executable, program, *options])

    unbroken = train("unbroken", 50)
    assert train("broken", 37)[:-1] == unbroken[:-2]
    assert train("broken", 50) == unbroken[-2:]
    assert float(unbroken[-2].split()[-1]) < 2
