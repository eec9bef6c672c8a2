"""Makes and drops iterators over mixed RLDS pipelines, and watches what the process holds."""

import faulthandler
import gc
import os
import random
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.pipelines import eventually

import feedline as fl

IMAGE = (32, 32, 3)
ENCODED = {"steps": fl.decode.SkipDecoding()}
# From the middle third of a run to the last. The allocators keep some of what is freed.
ALLOWED_GROWTH = {"megabytes": 20, "python blocks": 2_000, "threads": 0, "files": 0, "children": 0}


def write_episodes(folder, count, seed):
    rng = np.random.default_rng(seed)
    step = {
        "image": fl.features.Image(shape=IMAGE, encoding_format=["jpeg", "png"][seed % 2]),
        "action": fl.features.Tensor(shape=(7,), dtype=np.float32),
        "instruction": fl.features.Text(),
    }

    def episode():
        actions = rng.normal(size=(rng.integers(5, 30), 7)).astype(np.float32)
        images = rng.integers(0, 256, (len(actions), *IMAGE), np.uint8)
        pairs = zip(images, actions, strict=True)
        return {"steps": [{"image": i, "action": a, "instruction": "push"} for i, a in pairs]}

    splits = {"train": (episode() for _ in range(count))}
    fl.build(folder, {"steps": fl.features.Dataset(step)}, splits, max_shard_bytes=200_000)
    return folder


def episodes(folder, seed, **options):
    config = fl.ReadConfig(shuffle_seed=seed)
    return fl.load(folder, "train", shuffle_files=True, read_config=config, **options)


def steps_of(episode):
    return episode["steps"]


def augment(step, rng):
    image = fl.io.decode_image(step["image"], channels=3)
    return fl.image.inception_crop(image, (16, 16), rng)


def mixture(folders, seed):
    parts = [episodes(folder, seed).repeat().flat_map(steps_of) for folder in folders]
    return fl.Dataset.sample_from_datasets(parts, [3, 1], seed).shuffle(200, seed).batch(16)


def encoded_mixture(folders, seed):
    parts = [episodes(folder, seed, decoders=ENCODED).map(steps_of).unbatch() for folder in folders]
    mixed = fl.Dataset.sample_from_datasets(parts, seed=seed).shuffle(100, seed)
    return mixed.random_map(augment, seed, 4).batch(8)


def windows(folders, seed):
    def histories(episode):
        frames = episode["steps"].map(lambda step: step["image"])
        return frames.window(3, 1, drop_remainder=True).flat_map(lambda window: window.batch(3))

    return episodes(folders[0], seed).interleave(histories, 4, 2, 4).batch(8)


def globally_shuffled(folders, seed):
    shuffled = fl.load(folders[1], "train").global_shuffle(seed).flat_map(steps_of)
    return shuffled.distribute(16, rank=seed % 2, world_size=2)


def cached(folders, seed):
    """Is dropped before its cache is whole."""
    name = "" if seed % 2 else f"{folders[0]}-cache"
    return episodes(folders[0], 0).flat_map(steps_of).cache(name)


def failing(folders, seed):
    def check(step):
        if step["action"][0] > 1:
            raise ArithmeticError("an outlier")
        return step

    checked = mixture(folders, seed).unbatch().map(check, 2)
    return (checked.ignore_errors() if seed % 2 else checked).batch(4)


def in_processes(folders, seed):
    steps = episodes(folders[0], seed).flat_map(steps_of)
    return steps.map(lambda step: step["image"].mean(), 2, executor="process")


def advance(iterator, rng):
    for _ in range(rng.randrange(12)):
        with suppress(ArithmeticError):
            next(iterator, None)
    return iterator


def dropped(dataset, rng):
    advance(iter(dataset), rng)


def closed(dataset, rng):
    with iter(dataset) as iterator:
        advance(iterator, rng).stats()


def restored(dataset, rng):
    state, again = advance(iter(dataset), rng).state_dict(), advance(iter(dataset), rng)
    again.load_state_dict(state)
    advance(again, rng).reset()
    advance(again, rng)


def dropped_in_a_cycle(dataset, rng):
    cycle = [advance(iter(dataset), rng)]
    cycle.append(cycle)


def dropped_by_a_thread(dataset, rng):
    held = [advance(iter(dataset), rng)]
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()


PIPELINES = [mixture, encoded_mixture, windows, globally_shuffled, cached, failing]
ENDINGS = [dropped, closed, restored, dropped_in_a_cycle, dropped_by_a_thread]


def usage():
    """Taken at rest, so a thread or file that is still there is one that stays."""
    gc.collect()
    eventually(lambda: threading.active_count() == 1)
    gc.collect()
    sys._clear_type_cache()
    tasks = list(Path("/proc/self/task").iterdir())
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    children = 0
    for task in tasks:
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has just ended.
            children += len((task / "children").read_text().split())
    return {
        "megabytes": round(pages * os.sysconf("SC_PAGESIZE") / 1e6, 1),
        "python blocks": sys.getallocatedblocks(),
        "threads": len(tasks),
        "files": len(os.listdir("/proc/self/fd")),
        "children": children,
    }


def soak(folder, seconds, seed):
    """Needs a process to itself. One iterator is read from start to end, beside all the others."""
    rng, end = random.Random(seed), time.monotonic() + seconds
    folders = [write_episodes(f"{folder}/{n}", 30, n) for n in range(2)]
    lasting = iter(mixture(folders, seed).prefetch(2))
    samples, made = [], 0
    faulthandler.register(signal.SIGALRM, chain=True)
    while len(samples) < 3 * len(ENDINGS) or time.monotonic() < end:
        signal.alarm(300)  # A lap that hangs ends the run, with the stack of each thread.
        for pipeline in PIPELINES + [in_processes] * (len(samples) % 6 == 0):  # It is slow.
            dataset = pipeline(folders, rng.randrange(2**32))
            ending, made = ENDINGS[len(samples) % len(ENDINGS)], made + 1
            ending(dataset.prefetch(rng.choice([0, 2, 8])), rng)
            next(lasting)
        lasting.state_dict()
        del dataset
        for meter in lasting._measured[1].meters.values():
            meter.spans.clear()  # The profiler's ring is bounded, but takes minutes to fill.
        samples.append(" ".join(map(str, [len(sys.modules), *usage().values()])))
    print(f"soak: {made} pipelines; the lowest of each third of the run:")
    modules, *columns = np.loadtxt(samples).T
    series = dict(zip(ALLOWED_GROWTH, columns, strict=True))
    # A lap's sample is itself one block, and a module that is imported on first use is no leak.
    steps = np.where(np.diff(modules), 0, np.diff(series["python blocks"]) - 1)
    series["python blocks"] = np.cumsum([series["python blocks"][0], *steps])
    grown = []
    for name, allowed in ALLOWED_GROWTH.items():
        # A leak lifts the floor. What the lasting iterator holds just then only adds spikes.
        thirds = [min(third) for third in np.array_split(series[name], 3)]
        print(f"  {name}: {', '.join(f'{value:g}' for value in thirds)}")
        grown += [name] * bool(thirds[2] - thirds[1] > allowed)
    assert not grown, f"these grew: {grown}"
