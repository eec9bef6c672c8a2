"""What a plain stage between `parse_example` and `batch` costs, against the form without it."""

import time

import numpy as np

from benchmarks.workloads import clicks

DATA, TARGET = "clicks", 2.5


def pipelines(folder):
    import feedline as fl

    spec, files = clicks.features(fl.io, np.int64, np.float32), clicks.files(folder)[:4]

    def parsed(paths=files):
        return fl.TFRecordDataset(paths).parse_example(spec)

    names = fl.Dataset.from_tensor_slices(files)
    return {
        "direct": parsed,
        "ignore_errors": lambda: parsed().ignore_errors(),
        "prefetch": lambda: parsed().prefetch(),
        "enumerate": lambda: parsed().enumerate(),
        "concatenate": lambda: parsed(files[:2]).concatenate(parsed(files[2:])),
        "zip": lambda: fl.Dataset.zip(parsed(), fl.Dataset.counter()),
        "sample_from_datasets": lambda: fl.Dataset.sample_from_datasets(
            list(map(parsed, files)), seed=0
        ),
        "interleave": lambda: names.interleave(parsed, 4),
        "unbatch": lambda: parsed().batch(500).unbatch(),
        "cache": lambda: parsed().cache(),
        "shuffle": lambda: parsed().shuffle(10_000, seed=0),
        "batched filter": lambda: parsed().filter(lambda x: x["label"] >= 0, batched=True),
        "batched map": lambda: parsed().map(lambda x: {**x, "label": 1 - x["label"]}, batched=True),
    }


def seconds(make):
    batches, start = make().batch(1024), time.perf_counter()
    for _ in batches:
        pass
    return time.perf_counter() - start


def report(folder):
    makers = pipelines(folder)
    rounds = [{name: seconds(make) for name, make in makers.items()} for _ in range(7)]
    best = {name: min(each[name] for each in rounds) for name in makers}
    direct = best.pop("direct")
    costs = ", ".join(f"{name} {each / direct:.2f}" for name, each in best.items())
    return [f"times the direct form (target at most {TARGET}): {costs}"]
