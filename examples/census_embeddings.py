"""Predicts income from census records, with a table that has never been told the vocabulary.

    python examples/census_embeddings.py [adult.tfrecord] --checkpoint run.safetensors

The records are tf.Examples of the UCI Adult data; given none, the program makes some up. Kill it
at any moment and run it again: it ends with the same fingerprint as a run that was never stopped.
"""

import argparse
import hashlib
import itertools
import tempfile
from pathlib import Path

import numpy as np
import torch

import feedline as fl

WORDS = ["workclass", "education", "marital_status", "occupation", "relationship"]
BUCKET_WIDTHS = {"age": 5, "hours_per_week": 10, "capital_gain": 1000, "capital_loss": 200}
SPEC = {
    "income": fl.io.FixedLenFeature([], bytes),
    **{name: fl.io.FixedLenFeature([], bytes, default_value=b"") for name in WORDS},
    **{name: fl.io.FixedLenFeature([], np.int64) for name in BUCKET_WIDTHS},
}
HELD_OUT = 2000
DIM = 8


def make_up_records(path):
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(10, size=8000) for name in [*WORDS, *BUCKET_WIDTHS]}
    score = sum(rng.normal(size=10)[code] for code in codes.values()) + rng.normal(size=8000)
    columns = {name: [b"kind %d" % code for code in codes[name]] for name in WORDS}
    columns |= {name: codes[name] * width for name, width in BUCKET_WIDTHS.items()}
    columns["income"] = [b">50K" if high else b"<=50K" for high in score > np.quantile(score, 0.75)]
    with fl.io.TFRecordWriter(path) as writer:
        writer.write_many(fl.io.serialize_examples(columns))


def to_keys(batch):
    """A string key for each field of each record and for one crossed pair, and the labels."""
    fields = [[b"%s=%s" % (name.encode(), word) for word in batch[name]] for name in WORDS]
    for name, width in BUCKET_WIDTHS.items():
        fields.append([b"%s=%d" % (name.encode(), bucket) for bucket in batch[name] // width])
    fields.append([b"%s&%s" % pair for pair in zip(fields[1], fields[3], strict=True)])
    labels = np.array([income.startswith(b">") for income in batch["income"]], np.float32)
    return np.array(fields, object).T, labels


def make_model(table):
    torch.manual_seed(0)
    return torch.nn.Sequential(
        fl.torch.EmbeddingBag(table, "sum"), torch.nn.Tanh(), torch.nn.Linear(DIM, 1)
    )


def train(records, checkpoint, epochs, save_every):
    ds = records.shuffle(2000, seed=0).repeat(epochs).parse_example(SPEC).batch(64).map(to_keys)
    batches = iter(ds.prefetch())
    if checkpoint.exists():
        table = fl.tables.EmbeddingTable.load(checkpoint)
    else:
        optimizer, admission = fl.tables.Adagrad(0.05), fl.tables.CountAdmission(3)
        table = fl.tables.EmbeddingTable(
            DIM, key_dtype=bytes, optimizer=optimizer, admission=admission
        )
    model, done = make_model(table), 0
    head = model[-1]
    if saved := table.extra:
        batches.load_state_dict(saved["input"])
        head.load_state_dict({name: torch.from_numpy(a) for name, a in saved["head"].items()})
        done = saved["step"]
        print(f"resumed at step {done}")

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, (keys, labels) in zip(itertools.count(done + 1), batches):
        optimizer.zero_grad()
        logits = model(keys)[:, 0]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor(labels))
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            table.evict(max_age=80)
        if step % save_every == 0:
            # One file holds the input's place, the dense weights and the table: all or nothing.
            dense = {name: value.numpy() for name, value in head.state_dict().items()}
            state = {"step": step, "input": batches.state_dict(), "head": dense}
            table.save(checkpoint, extra=state)
            print(f"step {step}: loss {loss.item():.3f}, {len(table)} keys, saved", flush=True)
    return model


def report(model, records):
    keys, labels = next(iter(records.parse_example(SPEC).batch(HELD_OUT).map(to_keys)))
    with torch.no_grad():
        accuracy = np.mean((model(keys)[:, 0] > 0).numpy() == labels)
    print(f"accuracy {accuracy:.4f}, majority baseline {max(labels.mean(), 1 - labels.mean()):.4f}")
    table = model[0].table.export()
    arrays = [table.rows, table.counts, table.last_seen, *table.slots.values()]
    arrays += [value.numpy() for value in model[-1].state_dict().values()]
    print("fingerprint", hashlib.sha256(b"".join([*table.keys, *arrays])).hexdigest())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="a TFRecord file of census Examples")
    parser.add_argument("--checkpoint", type=Path, help="where to save, and to resume from")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--save-every", type=int, default=50, metavar="STEPS")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.data is None:
            args.data = Path(folder, "census.tfrecord")
            make_up_records(args.data)
        records = fl.TFRecordDataset(args.data)
        checkpoint = args.checkpoint or Path(folder, "run.safetensors")
        model = train(records.skip(HELD_OUT), checkpoint, args.epochs, args.save_every)
        report(model, records.take(HELD_OUT))


if __name__ == "__main__":
    main()
