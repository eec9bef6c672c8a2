"""A step of 26 tables on bags of 4 Zipf ids, beside FBGEMM and `EmbeddingBag(sparse=True)`.

A step is forward, backward and the update. The peers are handed tables of a fixed size, and ids
that are already row numbers, in the layout that each wants. Unless the case is "growing", the
first, untimed pass adds feedline's keys. FBGEMM needs
`pip install --no-deps fbgemm-gpu-cpu==1.8.0`.
"""

import importlib.util
import math
import time

import numpy as np

from benchmarks import harness

TABLES, BAG, DIM, ROWS, RATE = 26, 4, 64, 100_000, 0.05
CASES = [
    *((rule, 2048, "int64") for rule in ("Adagrad", "RowWiseAdagrad", "SGD", "Adam")),
    *(("Adagrad", 2048, keys) for keys in ("strings", "growing")),
    *((rule, 64, "int64") for rule in ("Adagrad", "SGD")),
]


def prepare(folder):
    ids = np.random.default_rng(0).zipf(1.1, (TABLES, 8 * 2048, BAG)) % ROWS
    np.save(folder / "ids.npy", ids)


def feedline(torch, batches, rule, keys):
    import feedline as fl

    options = {"key_dtype": bytes if keys == "strings" else np.int64, "init_scale": 0}
    options["optimizer"] = getattr(fl.tables, rule)(RATE)
    tables = {str(n): fl.tables.EmbeddingTable(DIM, **options) for n in range(TABLES)}
    module = fl.torch.EmbeddingBagCollection(tables)
    given = [b.astype("S").astype(object) if keys == "strings" else b for b in batches]
    inputs = [dict(zip(tables, batch, strict=True)) for batch in given]
    return inputs, lambda ids: module(ids, concat=True), torch.optim.SGD(module.parameters())


def fbgemm(torch, batches, rule, keys):
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops

    kinds = {"SGD": "SGD", "Adagrad": "ADAGRAD", "RowWiseAdagrad": "ROWWISE_ADAGRAD"}
    module = ops.SplitTableBatchedEmbeddingBagsCodegen(
        [(ROWS, DIM, ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU)] * TABLES,
        optimizer=ops.OptimType[f"EXACT_{kinds[rule]}"],
        learning_rate=RATE,
        eps=1e-10,
    )
    module.init_embedding_weights_uniform(0, 0)
    offsets = torch.arange(0, batches[0].size + 1, BAG, dtype=torch.int32)
    inputs = [torch.from_numpy(batch.ravel()).int() for batch in batches]
    return inputs, lambda ids: module(ids, offsets), None


def pytorch(torch, batches, rule, keys):
    make = torch.nn.EmbeddingBag.from_pretrained
    bags = [make(torch.zeros(ROWS, DIM), False, mode="sum", sparse=True) for _ in range(TABLES)]
    kind = torch.optim.SparseAdam if rule == "Adam" else getattr(torch.optim, rule)

    def forward(ids):
        return torch.cat([bag(each) for bag, each in zip(bags, ids, strict=True)], 1)

    inputs = [list(torch.from_numpy(batch)) for batch in batches]
    return inputs, forward, kind([bag.weight for bag in bags], lr=RATE)


def timed(folder, side, cases):
    import torch

    results, ids = [], np.load(folder / "ids.npy")
    for rule, size, keys in cases:
        batches = [
            ids[:, at * size : (at + 1) * size].copy() for at in range(8 if size > 64 else 32)
        ]
        gradient = torch.linspace(-1, 2, size * TABLES * DIM).reshape(size, -1)
        times = []
        for repeat in range(4):
            if not repeat or keys == "growing":
                inputs, forward, optimizer = globals()[side](torch, batches, rule, keys)
            start = time.perf_counter()
            for each in inputs:
                pooled = forward(each)
                pooled.backward(gradient)
                if optimizer:
                    optimizer.step()
                    optimizer.zero_grad()
            times.append(time.perf_counter() - start)
        rate = len(batches) * batches[0].size / min(times[1:])
        results.append((rate, pooled.detach().abs().mean().item()))
    return results


def report(folder):
    def run(side, lacks=None):
        cases = [case for case in CASES if case[0] != lacks]
        if side != "feedline":  # Keys make no difference to a peer.
            cases = [case for case in cases if case[2] == "int64"]
        results = harness.in_process("embedding_collection", "timed", str(folder), side, cases)
        return dict(zip(cases, results, strict=True))

    peers = {"PyTorch": run("pytorch", lacks="RowWiseAdagrad")}
    if importlib.util.find_spec("fbgemm_gpu"):
        peers["FBGEMM"] = run("fbgemm", lacks="Adam")
    lines = []
    for (rule, size, keys), (rate, checksum) in run("feedline").items():
        line = f"{rule}, {size} bags, {keys}: feedline {rate / 1e6:.2f}M ids/s"
        for name, results in peers.items():
            if found := results.get((rule, size, "int64")):
                if keys != "growing" and not math.isclose(checksum, found[1], rel_tol=1e-3):
                    raise RuntimeError(f"{line}: its rows average {checksum}, {name}'s {found[1]}")
                line += f"; {name} {found[0] / 1e6:.2f}M, {rate / found[0]:.2f}x"
        lines.append(line)
    return lines
