"""Sends Ctrl-C into every kind of call that blocks, and times the return and the exit.

Each case prepares a call, which is repeated until the signal comes. `scale` sizes its data.
"""

import itertools
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import redirect_stdout
from functools import partial

import numpy as np
from support.pipelines import record

import feedline as fl
from drills import children

SECONDS_ALLOWED = 1
FULL_SCALE = 100
PATIENCE = 120
ENDLESS = fl.Dataset.range(2**60)


def stuck(*_):
    while True:  # Python misses a signal that comes just before one long sleep.
        time.sleep(0.1)


def records_file(folder, scale):
    with fl.io.TFRecordWriter(folder / "records.tfrecord") as writer:
        for _ in range(scale):
            writer.write_many([record(1), record(2)] * 25_000)
    return writer.path


def large_table(scale):
    table = fl.tables.EmbeddingTable(32)
    for first in range(0, 40_000 * scale, 40_000):
        table.lookup(np.arange(first, first + 40_000))
    return table


def stalled_url():
    """The server listens and never answers."""
    stalled_url.server = socket.create_server(("127.0.0.1", 0))
    return f"http://127.0.0.1:{stalled_url.server.getsockname()[1]}/data.tfrecord"


def reading(make):
    def case(folder, scale):
        dataset = make(folder, scale)

        def read():
            with iter(dataset) as iterator:
                for _ in iterator:
                    pass

        return read

    return case


def unindexed(folder, scale):
    path = records_file(folder, scale)
    (folder / "cache").touch()  # With no cache folder, each use builds the index.
    return fl.TFRecordDataset([path] * 64)


def index(folder, scale):
    records = unindexed(folder, scale)
    return lambda: len(records)


def index_behind_prefetch(folder, scale):
    return iter(unindexed(folder, scale).global_shuffle(0).repeat().prefetch()).__next__


def full_buffer(folder, scale):
    records = fl.TFRecordDataset(records_file(folder, scale))
    iterator = iter(records.shuffle(10_000 * scale, seed=0))
    next(iterator)
    return iterator


def save(folder, scale):
    return partial(full_buffer(folder, scale).save, folder / "state")


def restore(folder, scale):
    iterator = full_buffer(folder, scale)
    iterator.save(folder / "state")
    return partial(iterator.restore, folder / "state")


def close(folder, scale):
    iterator = iter(ENDLESS.map(lambda n: n and stuck(), 2).prefetch(1))
    next(iterator)
    return lambda: (iterator.close(), stuck())


def build(folder, scale):
    examples = ({"image": np.zeros((256, 256, 3), np.uint8)} for _ in itertools.count())
    return partial(fl.build, folder / "data", {"image": fl.features.Image()}, {"train": examples})


def build_from_stuck_dataset(folder, scale):
    splits = {"train": ENDLESS.map(stuck, 2).prefetch()}
    return partial(fl.build, folder / "data", {"id": np.int64}, splits)


def table_load(folder, scale):
    large_table(scale).save(folder / "table")
    return partial(fl.tables.EmbeddingTable.load, folder / "table")


def resize(produce, prefetch):
    def case(folder, scale):
        generator = fl.tables.TensorGenerator(produce, prefetch)
        return partial(fl.tables.TensibleVariable(generator, (1, 4), np.float32).resize, 10**8)

    return case


def resize_async(folder, scale):
    variable = fl.tables.TensibleVariable(fl.tables.TensorGenerator(stuck), (1, 4), np.float32)
    return variable.resize_async(1).result


def command(name, *arguments, source=records_file):
    def case(folder, scale):
        from typer import Abort

        from feedline.cli.app import app

        line = [name, source(folder, scale), *(each.format(folder=folder) for each in arguments)]

        def call():
            shutil.rmtree(folder / "cache", ignore_errors=True)
            with open("/dev/null", "w") as nowhere, redirect_stdout(nowhere):
                try:
                    status = app(line, standalone_mode=False)
                except Abort as error:  # An older Typer's form of Ctrl-C, amid the arguments.
                    raise error.__cause__ from None
            if status == 130:
                raise KeyboardInterrupt
            assert not status

        return call

    return case


CALLS = {
    "next": reading(lambda *_: ENDLESS.filter(lambda _: False)),
    "next-stuck": reading(lambda *_: ENDLESS.map(stuck)),
    "next-stuck-threads": reading(lambda *_: ENDLESS.map(stuck, 2).prefetch()),
    "next-interleave": reading(
        lambda *_: ENDLESS.interleave(lambda _: ENDLESS.map(stuck), 2, 1, 2)
    ),
    "next-processes": reading(lambda *_: ENDLESS.map(stuck, 2, executor="process")),
    "next-skip": reading(lambda *_: ENDLESS.shuffle(1000, seed=0).skip(2**50).prefetch()),
    "cache": reading(lambda folder, _: ENDLESS.cache(folder / "filling").prefetch()),
    "index": index,
    "index-prefetch": index_behind_prefetch,
    "save": save,
    "restore": restore,
    "close": close,
    "reduce": lambda *_: partial(ENDLESS.prefetch().reduce, 0, max),
    "dataset-save": lambda folder, _: partial(ENDLESS.prefetch().save, folder / "saved"),
    "build": build,
    "build-stuck": build_from_stuck_dataset,
    "table-save": lambda folder, scale: partial(large_table(scale).save, folder / "table"),
    "table-load": table_load,
    "table-evict": lambda _, scale: partial(large_table(scale).evict, max_age=10**9),
    "resize": resize(lambda: time.sleep(1e-4) or np.zeros((1, 4), np.float32), 0),
    "resize-stuck": resize(stuck, 2),
    "resize-async": resize_async,
    "cli-inspect": command("inspect", "--all"),
    "cli-head": command("head", "--at", ":"),
    "cli-view": command("view", "--all", "-o", "{folder}/report.html"),
    "cli-verify": command("verify"),
    "cli-index": command("index"),
    "cli-convert": command("convert", "{folder}/out@4", "--compression", "gzip", "--overwrite"),
    "http-next": reading(lambda *_: fl.TFRecordDataset(stalled_url())),
    "http-prefetch": reading(lambda *_: fl.TFRecordDataset(stalled_url()).prefetch()),
    "http-len": lambda *_: partial(len, fl.TFRecordDataset([stalled_url()] * 2)),
    "http-restore": lambda *_: partial(iter(ENDLESS).restore, stalled_url()),
    "http-table": lambda *_: partial(fl.tables.EmbeddingTable.load, stalled_url()),
    "http-cli": command("checkpoint", source=lambda *_: stalled_url()),
}


def interrupt_outside_imports(number, frame):
    """An interrupted import may turn into any error, or none, in Python and other libraries."""
    if not any("importlib" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt
    os.write(1, b"again\n")


def announce_request():
    announce_request.connection, _ = stalled_url.server.accept()
    announce_request.connection.recv(1)
    os.write(1, b"ready\n")


def block(folder, name, scale):
    def report(unraisable):
        """Python drops an exception that is raised in a finalizer."""
        is_ctrl_c = unraisable.exc_type is KeyboardInterrupt
        print("again" if is_ctrl_c else repr(unraisable.exc_value), file=sys.__stdout__)

    sys.unraisablehook = report
    signal.signal(signal.SIGINT, interrupt_outside_imports)
    call = CALLS[name](folder, scale)
    try:
        if name.startswith("http"):
            threading.Thread(target=announce_request, daemon=True).start()
        else:
            print("ready")
        while True:
            call()
    except KeyboardInterrupt:
        print("returned")
        raise


def interrupt(folder, name, scale, delay):
    """The seconds from the signal until the call has returned, and until the process has ended."""
    with children.started(block, folder, name, scale, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline() == "ready\n", child.stderr.read()
        answer = "again\n"
        while answer == "again\n":
            time.sleep(delay)
            start = time.monotonic()
            child.send_signal(signal.SIGINT)
            assert select.select([child.stdout], [], [], PATIENCE)[0], "the call did not return"
            answer = child.stdout.readline()
        returned = time.monotonic() - start
        errors = child.communicate(timeout=PATIENCE)[1]
        ended = time.monotonic() - start
    assert answer == "returned\n", errors
    # Python's status is 1 if another thread calls `eval` meanwhile, as many an import does.
    assert child.returncode in (-signal.SIGINT, 1), errors
    assert errors.endswith("KeyboardInterrupt\n"), errors
    shutil.rmtree(folder)
    return returned, ended


def interrupt_drill(folder, name, signals, seed):
    rng = random.Random(f"{seed} {name}")
    times = [interrupt(folder / "run", name, FULL_SCALE, 2 * rng.random()) for _ in range(signals)]
    returned, ended = np.max(times, axis=0)
    print(f"ctrl-c {name}: returned within {returned:.3f} s, and exited within {ended:.3f} s")
    assert ended < SECONDS_ALLOWED
