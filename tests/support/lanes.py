"""Data and checks for pipelines with lanes or workers."""

import numpy as np

import feedline as fl


def numbers_in_files(folder, count, start=0, name="part", **options):
    for number, part in enumerate(np.array_split(np.arange(start, start + count), 3)):
        if not (path := folder / f"{name}-{number}.tfrecord").exists():
            with fl.io.TFRecordWriter(path) as writer:
                writer.write_many(fl.io.serialize_examples({"n": part}))
    records = fl.TFRecordDataset(str(folder / f"{name}-*.tfrecord"), **options)
    return records.parse_example({"n": fl.io.FixedLenFeature([], np.int64)}).map(lambda r: r["n"])


def flat(elements):
    return [n for element in elements for n in np.ravel(element).tolist()]


def global_batches(build, ranks):
    """Fails unless all ranks take the same number of steps."""
    steps = zip(*[list(build(rank, ranks)) for rank in range(ranks)], strict=True)
    join = lambda *slices: np.concatenate(slices).tolist()  # noqa: E731
    return [fl.nest.map_structure(join, *step) for step in steps]
