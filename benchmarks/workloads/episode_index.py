"""The step index of `episodes`' data: its cost, what one rank of 64 reads, and a restore."""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.workloads.episodes import FOLDER
from benchmarks.workloads.ranks import bytes_read

DATA = "episodes"


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def report(folder):
    import feedline as fl

    def start():
        windows = {"observation/image_0": [-1, 0], "action": range(8)}
        decoders = {"steps": fl.decode.SkipDecoding()}
        steps = fl.episodes.steps(folder / FOLDER, windows=windows, decoders=decoders)
        return iter(steps.global_shuffle(0).repeat().distribute(2048, rank=5, world_size=64))

    def restore():
        batches = start()
        batches.load_state_dict(state)
        return next(batches)

    with tempfile.TemporaryDirectory() as cache:
        os.environ["FEEDLINE_CACHE_DIR"] = cache
        building = timed(start)[1]
        size = sum(path.stat().st_size for path in Path(cache, "episodes").iterdir())
        first = timed(lambda: next(start()))[1]
        batches, before, used = start(), bytes_read(), 0
        for _ in range(200):
            used += sum(map(len, next(batches)["observation"]["image_0"].flat))
        read, state = bytes_read() - before, batches.state_dict()
        restoring = timed(restore)[1]
    data = fl.info(folder / FOLDER).splits["train"].num_bytes
    return [
        f"indexed {data / 1e6:.0f} MB in {building:.2f} s; the index is {size / data:.2%} of it",
        f"one rank of 64 reads {read / used:.3f} bytes of the shards for each that it uses",
        f"first batch in {first * 1e3:.0f} ms, restored in {restoring * 1e3:.0f} ms",
    ]
