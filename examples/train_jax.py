"""Trains a linear digit classifier on all of JAX's devices, with checkpoints kept by Orbax.

    python examples/train_jax.py [mnist.tfrecord] --checkpoints run

The records are tf.Examples with 784 `image_floats` and an `image_class`; given none, the program
makes up some digits. Stop it at any moment and run it again: it ends with the same weights.
"""

import argparse
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import feedline as fl

SPEC = {
    "image_floats": fl.io.FixedLenFeature([784], np.float32),
    "image_class": fl.io.FixedLenFeature([], np.int64),
}


def made_up_digits():
    templates = np.random.default_rng(0).normal(0, 0.05, (10, 784))

    def draw(number, rng):
        image = rng.normal(templates[number % 10], 0.3).astype(np.float32)
        return {"image_floats": image, "image_class": number % 10}

    return fl.Dataset.range(1000).random_map(draw, seed=0)


@jax.jit
def update(weights, batch):
    def loss_of(weights):
        scores = jax.nn.log_softmax(batch["image_floats"] @ weights)
        return -jnp.mean(jnp.sum(scores * jax.nn.one_hot(batch["image_class"], 10), axis=1))

    loss, gradient = jax.value_and_grad(loss_of)(weights)
    return weights - 0.1 * gradient, loss


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("records", nargs="?", type=Path)
    parser.add_argument("--checkpoints", type=Path, default=Path("run"))
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()

    path = arguments.records
    ds = fl.TFRecordDataset(path).parse_example(SPEC) if path else made_up_digits()
    ds = ds.global_shuffle(seed=0).repeat().distribute(64).prefetch()
    mesh = Mesh(jax.devices(), "data")
    loader = fl.jax.Loader(ds, NamedSharding(mesh, PartitionSpec("data")))
    model = {"weights": jnp.zeros((784, 10), device=NamedSharding(mesh, PartitionSpec()))}

    options = ocp.CheckpointManagerOptions(save_interval_steps=25, max_to_keep=2)
    with ocp.CheckpointManager(arguments.checkpoints.resolve(), options=options) as manager:
        done = manager.latest_step() or 0
        if done:
            items = ocp.args.Composite(
                model=ocp.args.StandardRestore(model), input=fl.jax.CheckpointRestore(loader)
            )
            model = manager.restore(done, args=items).model
        for step, batch in zip(range(done + 1, arguments.steps + 1), loader, strict=False):
            model["weights"], loss = update(model["weights"], batch)
            items = ocp.args.Composite(
                model=ocp.args.StandardSave(model), input=fl.jax.CheckpointSave(loader)
            )
            if manager.save(step, args=items):
                print(f"step {step} loss {loss:.3f}")
    print(f"weights {zlib.crc32(np.asarray(model['weights'])):08x}")


if __name__ == "__main__":
    main()
