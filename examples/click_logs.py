"""Trains a click model on Criteo-style logs, which are batched first and then parsed and hashed.

    python examples/click_logs.py [DATA]

DATA is a folder of `train*` and `test*` files, plain or gzipped. A line has 40 fields between tabs:
a click, 13 counts and 26 categories, of which any but the click may be empty. Without DATA, clicks
are made up.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import feedline as fl

COUNTS, CATEGORIES = 13, 26
BUCKETS = 2**22
COLUMNS = [np.float32] + [0.0] * COUNTS + [""] * CATEGORIES


def parse(lines):
    clicks, *columns = fl.io.decode_csv(lines, COLUMNS, field_delim="\t", use_quote_delim=False)
    counts = np.stack(columns[:COUNTS], axis=1)
    # The columns share the buckets, so a value is hashed together with its column's number.
    named = [fl.strings.join([str(n), column], ":") for n, column in enumerate(columns[COUNTS:])]
    return {
        "click": clicks,
        "counts": np.log1p(counts.clip(0)),
        "buckets": fl.strings.to_hash_bucket_fast(np.stack(named, axis=1), BUCKETS),
    }


def training_batches(data, batch_size, buffer_size=100_000, seed=0, rank=None, world_size=None):
    return (
        fl.Dataset.list_files(Path(data, "train*"), seed=seed)
        .interleave(fl.TextLineDataset)
        .shuffle(buffer_size, seed)
        .distribute(batch_size, rank, world_size, remainder="drop")
        .map(parse, fl.AUTOTUNE)
        .prefetch()
    )


def evaluation_batches(data, batch_size, rank=None, world_size=None):
    """Yields (batch, mask). A later `map` would be padded with empty lines; `collate` is not."""
    lines = fl.TextLineDataset(Path(data, "test*"))
    return lines.distribute(batch_size, rank, world_size, remainder="pad", collate=parse).prefetch()


class ClickModel:
    """Logistic regression, with a weight for each count and each bucket."""

    def __init__(self):
        self.count_weights = np.zeros(COUNTS, np.float32)
        self.bucket_weights = np.zeros(BUCKETS, np.float32)

    def predict(self, batch):
        from_buckets = self.bucket_weights[batch["buckets"]].sum(axis=1)
        return 1 / (1 + np.exp(-from_buckets - batch["counts"] @ self.count_weights))

    def learn(self, batch):
        errors = (self.predict(batch) - batch["click"]) / len(batch["click"])
        self.count_weights -= 0.02 * errors @ batch["counts"]
        np.subtract.at(self.bucket_weights, batch["buckets"], errors[:, None])


def make_up_logs(folder):
    """The first category decides how likely a click is. A tenth of the fields are empty."""
    rng = np.random.default_rng(0)
    for name in ["train_0", "train_1", "train_2", "test_0"]:
        counts = rng.geometric(0.2, (3001, COUNTS)) - 2
        categories = rng.integers(10, size=(3001, CATEGORIES))
        clicks = rng.random(3001) < np.where(categories[:, 0] < 3, 0.9, 0.05)
        fields = np.hstack([counts.astype(str), np.char.mod("%08x", categories * 0x1234567)])
        fields[rng.random(fields.shape) < 0.1] = ""
        np.savetxt(Path(folder, name), np.column_stack([clicks.astype(int), fields]), "%s", "\t")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=256)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or make_up_logs(scratch)
        training = training_batches(data, options.batch_size)
        model = ClickModel()
        for epoch in range(options.epochs):
            for batch in training:  # Each loop has a new order.
                model.learn(batch)
            loss = count = 0
            for batch, mask in evaluation_batches(data, options.batch_size):
                chance = model.predict(batch)
                loss -= np.log(np.where(batch["click"], chance, 1 - chance)[mask]).sum()
                count += mask.sum()
            print(f"epoch {epoch}: log loss {loss / count:.3f} over {count} lines")


if __name__ == "__main__":
    main()
