"""Language-model input in the style of SeqIO and MaxText: corpora mixed by rate, then packed.

    python examples/packed_text.py [DATA] --checkpoint run/input.ckpt

DATA holds a folder for each corpus, with `train*` and `validation*` TFRecord files of Examples that
have a `text`. Without it, text is made up. Run it again, and it goes on from the checkpoint.
"""

import argparse
import tempfile
import zlib
from pathlib import Path

import numpy as np

import feedline as fl
from feedline.io import gfile

START, END, PAD = 256, 257, 258  # The tokens below these are bytes.
LANES = 4  # The most ranks that the run will have. The batch size is a multiple of it.
TEMPERATURE = 2  # Above 1, a small corpus is drawn more often than its size would have it.


def read_corpora(data, split):
    spec = {"text": fl.io.FixedLenFeature([], bytes)}
    names = [name for name in gfile.listdir(data) if gfile.isdir(f"{data}/{name}")]
    if not names:
        raise FileNotFoundError(f"{data} must hold a folder for each corpus")
    return {n: fl.TFRecordDataset(f"{data}/{n}/{split}*").parse_example(spec) for n in names}


def tokenize(document):
    """Shifting before packing keeps a document from predicting the start of the next."""
    tokens = np.frombuffer(document["text"], np.uint8)  # Your tokenizer goes here.
    tokens = np.concatenate([[START], tokens, [END]], dtype=np.int32)
    return {"inputs": tokens[:-1], "targets": tokens[1:]}


def to_rows(documents, length):
    return documents.map(tokenize).pack(length, overlong="split", pad_value=PAD)


def training_batches(data, batch_size, length, seed=0, rank=None, world_size=None):
    corpora = read_corpora(data, "train")
    rates = {name: len(corpus) ** (1 / TEMPERATURE) for name, corpus in corpora.items()}
    streams = {name: corpus.global_shuffle(seed).repeat() for name, corpus in corpora.items()}
    mixture = fl.Dataset.sample_from_datasets(streams, rates, seed)
    # A rank tokenizes and packs only its own lanes, and its state holds only those.
    return to_rows(mixture, length).lanes(LANES).distribute(batch_size, rank, world_size)


def evaluation_batches(corpus, batch_size, length, rank=None, world_size=None):
    """Nobody knows the number of rows in advance, and still all ranks take the same steps."""
    return to_rows(corpus, length).distribute(batch_size, rank, world_size, remainder="pad")


def make_up_text(folder):
    rng = np.random.default_rng(0)
    corpora = {"code": ("if x : return 0 1 +", 100), "prose": ("the a cat sat on mat", 900)}
    for name, (words, size) in corpora.items():
        for split, count in {"train": size, "validation": size // 10}.items():
            lengths = rng.geometric(0.05, count)
            texts = [" ".join(rng.choice(words.split(), length)) for length in lengths]
            with fl.io.TFRecordWriter(Path(folder, name, f"{split}.tfrecord")) as writer:
                writer.write_many(fl.io.serialize_examples({"text": texts}))
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--checkpoint", type=Path, help="resumed from if it exists, and saved to")
    parser.add_argument("--steps", type=int, default=10, help="in this run")
    parser.add_argument("--batch-size", type=int, default=8, help="over all ranks")
    parser.add_argument("--length", type=int, default=256)
    options = parser.parse_args()
    sizes = options.batch_size, options.length
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or make_up_text(scratch)

        with iter(training_batches(data, *sizes).enumerate().prefetch()) as batches:
            if options.checkpoint and options.checkpoint.exists():
                batches.restore(options.checkpoint)
            for _ in range(options.steps):
                step, batch = next(batches)
                filled = np.mean(batch["targets"] != PAD)
                print(f"step {step}: {filled:.1%} full, CRC {zlib.crc32(batch['targets']):08x}")
            if options.checkpoint:
                batches.save(options.checkpoint)

        for name, corpus in read_corpora(data, "validation").items():
            # Padding rows are zeros, so segment 0 marks them as it marks the end of a row.
            batches = evaluation_batches(corpus, *sizes)
            count = sum(np.count_nonzero(batch["targets_segment_ids"]) for batch, _ in batches)
            print(f"evaluation of {name}: {count} targets")


if __name__ == "__main__":
    main()
