"""Small files and helpers for tests of pipelines."""

import itertools
import os
import subprocess
import sys
import textwrap
import time

import numpy as np

import feedline as fl

SPEC = {"id": fl.io.FixedLenFeature([], np.int64), "words": fl.io.VarLenFeature(bytes)}


def record(number):
    return fl.io.serialize_example({"id": number, "words": [b"w%d" % number] * (1 + number % 3)})


def write_shards(folder, lengths, compression=None, make=record):
    """Records numbered from 0 across the files."""
    numbers, paths = itertools.count(), []
    for index, length in enumerate(lengths):
        paths.append(str(folder / f"data-{index:05}-of-{len(lengths):05}"))
        with fl.io.TFRecordWriter(paths[-1], compression) as writer:
            writer.write_many([make(next(numbers)) for _ in range(length)])
    return paths


def plain(value):
    """An element, or a dataset of them, as Python lists and numbers."""
    if isinstance(value, fl.Dataset | fl.Iterator | list):
        return [plain(element) for element in value]
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, fl.RaggedTensor):
        return value.to_list()
    if isinstance(value, fl.SparseTensor):
        return value.to_dense().tolist()
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def events(dataset, limit=10_000):
    """The elements in plain form, with each error's type in its place."""
    iterator, found = iter(dataset), []
    while len(found) < limit:
        try:
            found.append(plain(next(iterator)))
        except StopIteration:
            break
        except Exception as error:
            found.append(type(error))
    return found


def failing_at(*bad):
    def check(x):
        if x in bad:
            raise KeyError(int(x))
        return x

    return check


def slow(x):
    """Costly enough for `AUTOTUNE` to use threads, and uneven, so that they finish out of order."""
    time.sleep(0.0002 * (1 + hash(str(x)) % 3))
    return x


def without_planner(dataset):
    options = fl.Options()
    options.planner = False
    return dataset.with_options(options)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def python_command(code, *args):
    prelude = "import sys, numpy as np, feedline as fl\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code), *map(os.fspath, args)]


def run_python(code, *args):
    done = subprocess.run(python_command(code, *args), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert not done.stderr
    return done.stdout


def run_measured(code, *args):
    """The last line that `run_python` prints. `peak()` there gives its peak memory in MB."""
    prelude = """
        import resource
        def peak():
            if sys.platform == "darwin":
                return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            # Linux's ru_maxrss starts at the size of the parent.
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e3
    """
    program = textwrap.dedent(prelude) + textwrap.dedent(code)
    return run_python(program, *map(str, args)).splitlines()[-1]


def is_running(pid):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listed.stdout.strip()[:1] not in ("", "Z")
