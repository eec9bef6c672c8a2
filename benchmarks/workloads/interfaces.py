"""The loaders, and calls that are made outside a pipeline, beside the same job in TensorFlow."""

import shutil
from functools import partial

import numpy as np

from benchmarks import harness, pipelines, side_by_side
from benchmarks.workloads import clicks, photos
from benchmarks.workloads.operators import LABELS, slices

DATA = "clicks"
CASES = {}
run = partial(side_by_side.run, CASES)


def case(function):
    def forms(folder, name):
        return function(pipelines.library(name, folder, harness.AUTOTUNE))

    CASES[function.__name__] = forms
    return function


def lazily(function, *arguments):
    """A form whose work is all in one call."""
    return lambda: (function(*arguments) for _ in range(1))


def batches(lib):
    features = lib.click_features
    records = lib.data.TFRecordDataset(clicks.files(lib.folder)).batch(1024)
    return records.map(lambda batch: lib.io.parse_example(batch, features), lib.calls)


def converted(lib, convert):
    """How a program that trains with another library takes TensorFlow's batches."""
    dataset = batches(lib)

    def form(ahead):
        yield from map(convert, dataset.prefetch(ahead).as_numpy_iterator())

    return [partial(form, ahead) for ahead in harness.SETTINGS["ahead"]]


def for_torch(lib, make_loader):
    import torch

    if lib.name == "feedline":
        return [lambda: make_loader(lib.data.torch, batches(lib))]
    return converted(lib, lambda batch: {key: torch.from_numpy(batch[key]) for key in batch})


@case
def numpy_iterator(lib):
    return converted(lib, dict)


@case
def torch_loader(lib):
    return for_torch(lib, lambda module, dataset: module.Loader(dataset))


@case
def torch_loader_with_two_workers(lib):
    return for_torch(lib, lambda module, dataset: module.Loader(dataset.prefetch(workers=2)))


def data_loader(workers, module, dataset):
    from torch.utils.data import DataLoader

    return DataLoader(module.IterableDataset(dataset), batch_size=None, num_workers=workers)


@case
def torch_data_loader(lib):
    return for_torch(lib, partial(data_loader, 0))


@case
def torch_data_loader_with_two_workers(lib):
    return for_torch(lib, partial(data_loader, 2))


@case
def reduce(lib):
    return [lazily(slices(lib).reduce, np.int64(0), lambda total, row: total + row[1])]


@case
def short_epochs(lib):
    dataset = slices(lib, 64).shuffle(64).batch(16)
    return [lambda: (labels for _ in range(200) for _, labels in dataset)]


@case
def save(lib):
    def work(dataset, path=lib.folder.parent / f"saved by {lib.name}"):
        dataset.save(str(path))
        shutil.rmtree(path)
        return len(LABELS)

    return [lazily(work, slices(lib))]


@case
def parse_one_by_one(lib):
    records = list(lib.records("clicks-0").take(500).as_numpy_iterator())
    parse = partial(lib.io.parse_single_example, features=lib.click_features)
    return [lambda: map(parse, records)]


@case
def encode_jpeg(lib):
    return [partial(map, lib.io.encode_jpeg, [photos.picture(np.random.default_rng(0))] * 40)]


@case
def encode_png(lib):
    return [partial(map, lib.io.encode_png, [photos.picture(np.random.default_rng(0))] * 5)]


@case
def jax_loader(lib):
    """It comes last, since a process that has started JAX must not fork."""
    import jax

    if lib.name == "feedline":
        return [lambda: lib.data.jax.Loader(batches(lib))]
    return converted(lib, jax.device_put)


CASES["encode_png"].tolerance = 0.05  # The files hold the same pixels.


def report(folder):
    return side_by_side.compare(folder, "interfaces", "tensorflow")
