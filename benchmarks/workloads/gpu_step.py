"""A convolutional network's training step on a GPU, on one resident batch and on the photos."""

import time
from itertools import islice, pairwise, repeat

import numpy as np

from benchmarks import harness
from benchmarks.workloads import photos

DATA = "photos"
BATCH, STEPS, WORKERS = 256, 100, 8
WIDTHS = (3, 128, 256, 512, 1024)
LAYERS = 4
"""Of each width."""


def dataset(folder, workers):
    import feedline as fl

    spec = {"image": fl.io.FixedLenFeature([], bytes), "label": fl.io.FixedLenFeature([], np.int64)}

    def load(example, rng):
        pixels = fl.io.decode_jpeg(example["image"], channels=3)
        return fl.image.inception_crop(pixels, (224, 224), rng).astype(np.uint8), example["label"]

    examples = fl.TFRecordDataset(photos.files(folder)).parse_example(spec).global_shuffle(0)
    images = examples.repeat().random_map(load, 0, fl.AUTOTUNE)
    return images.lanes(WORKERS).distribute(BATCH, 0, 1).prefetch(workers=workers)


def shapes():
    """Each layer's channels in and out, and its stride."""
    for before, width in pairwise(WIDTHS):
        yield before, width, 2
        yield from repeat((width, width, 1), LAYERS - 1)


def in_torch():
    import torch

    import feedline as fl

    layers = [torch.nn.Conv2d(before, width, 3, stride, 1) for before, width, stride in shapes()]
    layers = [each for layer in layers for each in (layer, torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)

    def step(images, labels):
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(images.permute(0, 3, 1, 2) / 255).mean((2, 3))
            loss = torch.nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return lambda batches: fl.torch.Loader(batches, "cuda"), step


def in_jax():
    import jax
    import jax.numpy as jnp

    import feedline as fl

    rng = np.random.default_rng(0)
    weights = [jnp.asarray(rng.normal(0, 0.01, (3, 3, a, b)), jnp.float32) for a, b, _ in shapes()]

    def loss_of(weights, images, labels):
        values, layout = images.astype(jnp.bfloat16) / 255, ("NHWC", "HWIO", "NHWC")
        for kernel, (_, _, stride) in zip(weights, shapes(), strict=True):
            kernel = kernel.astype(jnp.bfloat16)
            values = jax.nn.relu(
                jax.lax.conv_general_dilated(
                    values, kernel, (stride,) * 2, "SAME", None, None, layout
                )
            )
        return -jax.nn.log_softmax(values.mean((1, 2)))[jnp.arange(BATCH), labels].mean()

    @jax.jit
    def update(weights, images, labels):
        loss, gradients = jax.value_and_grad(loss_of)(weights, images, labels)
        return loss, [each - 1e-3 * slope for each, slope in zip(weights, gradients, strict=True)]

    def step(images, labels):
        loss, weights[:] = update(weights, images, labels)
        return loss

    return fl.jax.Loader, step


def step_seconds(folder, framework):
    make_loader, step = globals()[f"in_{framework}"]()

    def timed(batches):
        for count in (20, STEPS):  # The first compile, and start the workers.
            start = time.perf_counter()
            for batch in islice(batches, count):
                loss = step(*batch)
            loss.item()
        return (time.perf_counter() - start) / STEPS

    def fed(workers):
        loader = make_loader(dataset(folder, workers))
        seconds = timed(iter(loader))
        loader.close()
        return seconds

    resident = repeat(next(iter(make_loader(dataset(folder, 0).take(1)))))
    return np.median([[timed(resident), fed(0), fed(WORKERS)] for _ in "123"], axis=0).tolist()


def report(folder):
    import torch

    if not torch.cuda.is_available():
        return ["there is no GPU"]
    lines = []
    for framework in ("torch", "jax"):
        alone, threads, workers = harness.in_process(
            "gpu_step", "step_seconds", str(folder), framework
        )
        lines.append(
            f"{framework}: a step takes {alone * 1e3:.1f} ms without input, {threads * 1e3:.1f} ms "
            f"with threads and {workers * 1e3:.1f} ms with {WORKERS} workers"
        )
    return lines
