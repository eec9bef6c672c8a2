"""Targets that restore an iterator. Checksums are made right after the damage."""

import atexit
import functools
import hashlib
import tempfile
import traceback
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from support import stage_cases
from support.pipelines import SPEC, record, write_shards

import feedline as fl
from feedline import CheckpointError, Dataset, FeedlineError, federated
from feedline.dataset.state import decode_progress
from feedline.federated import protos
from feedline.ops import functions
from fuzz.harness import drain, pick, scratch_folder, target
from fuzz.mutation import pack, unpack


@functools.cache
def _data_folder():
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    root = Path(folder.name)
    for name, compression in ("plain", ""), ("packed", "GZIP"):
        write_shards(root / name, [4, 0, 6], compression)
    (root / "table.csv").write_text("a,b\n" + '1,"x\ny"\n' * 9)
    return root


def _records(name, **options):
    return fl.TFRecordDataset(_data_folder() / name / "data-*", **options)


def _refusing(number):
    if number % 4 == 3:
        raise fl.ParseError("refused", key="x")
    return number


# With threads a state depends on timing. The states of these are taken without, and fit both.
_THREADED = {
    "files": lambda _: _records("plain", num_parallel_reads=2).parse_example(SPEC).batch(2),
    "permuted_files": lambda _: _records("plain").global_shuffle(0).parse_example(SPEC),
    "packed_files": lambda _: _records("packed"),
    "csv": lambda _: fl.CsvDataset(_data_folder() / "table.csv", [0, ""], header=True),
    "threaded_map": lambda threads: Dataset.range(12).map(_refusing, threads).batch(2),
    "threaded_interleave": lambda threads: Dataset.range(6).interleave(
        Dataset.range, 3, 1, threads
    ),
    "ranks": lambda _: Dataset.range(15).shuffle(4, 0).distribute(4, 1, 2, "pad"),
    "skipping": lambda threads: Dataset.range(12).map(_refusing, threads).ignore_errors(),
}
# In an endless pipeline any count is a sound position, however long it takes to reach.
_LEFT_OUT = ("parallel", "autotuned", "random_map", "distribute", "ignore_errors", "endless")
_PIPELINES = _THREADED | {
    name: lambda _, make=make: make()
    for name, make in stage_cases.PIPELINES.items()
    if not name.startswith(_LEFT_OUT)
}
_NAMES = sorted(_PIPELINES)


def _pipeline(case, threads):
    fl.set_seed(0)
    dataset = pick(case // 2, [_PIPELINES[name] for name in _NAMES])(threads)
    dataset = dataset.shuffle(3) if case % 2 else dataset
    return dataset.prefetch(2) if threads else dataset


def position_of(state):
    table, body = unpack(zlib.decompress(state["position"]))
    return {"table": [unpack(entry) for entry in table], "body": unpack(body)}


def with_position(state, table, body):
    position = zlib.compress(pack([[pack(entry) for entry in table], pack(body)]), 0)
    fields = [state["plan"], state["files"], state["delivered"], position]
    return state | {"position": position, "checksum": hashlib.sha256(pack(fields)).digest()[:16]}


def state_after(dataset, count):
    with iter(dataset) as iterator:
        for _ in range(count):
            with suppress(fl.ParseError):
                next(iterator, None)
        return iterator.state_dict()


def _position_seeds():
    for case in range(2 * len(_NAMES)):
        position = position_of(state_after(_pipeline(case, None), 1 + case % 3))
        if case % 5 == 0:
            position["body"][1] = ["skip", 1, position["body"][1]]
        yield {**position, "case": case, "threads": case % 3}


def _read_on(iterator):
    """A state that loaded gives elements, or errors that feedline names."""
    for _ in range(16):
        try:
            next(iterator, None)
        except FeedlineError:
            pass
        except Exception as error:
            # It may be a sound state of other elements, which a function or a batch refuses.
            files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
            is_users = stage_cases.__file__ in files or files[-1] == functions.__file__
            if not is_users and not str(error).startswith("cannot batch"):
                raise
    with suppress(CheckpointError):
        decode_progress(iterator.state_dict())


@target(_position_seeds, runs=6000)
def iterator_positions(table, body, case, threads):
    dataset = _pipeline(case, 2 if threads % 3 == 2 else None)
    with iter(dataset) as iterator:
        state = with_position(iterator.state_dict(), table, body)
        with suppress(CheckpointError):
            iterator.load_state_dict(state)
        _read_on(iterator)


def _buffered():
    return Dataset.range(20).shuffle(4, seed=0)


def _checkpoint_seeds():
    state = state_after(_buffered(), 2)
    body = {"state": state, "pipeline": None, "python": "3.11"}
    yield from ({"trees": [body]}, {"trees": [body | {"pipeline": b"code"}]}, {"raw": pack(body)})


@target(_checkpoint_seeds, runs=2500)
def checkpoint_files(trees=(), raw=b""):
    body = raw + b"".join(map(pack, trees))
    with scratch_folder() as folder, iter(_buffered()) as iterator:
        path = folder / "input.ckpt"
        path.write_bytes(b"feedline checkpoint 1\n" + hashlib.sha256(body).digest() + body)
        with suppress(CheckpointError):
            iterator.restore(path)
        with suppress(CheckpointError):
            fl.restore(path)
        for tree in trees:
            with suppress(CheckpointError):
                iterator.load_state_dict(tree.get("state") if isinstance(tree, dict) else tree)
        _read_on(iterator)


class _Store(federated.ExampleStore):
    def collection(self, name, split):
        return Dataset.from_tensor_slices(np.array([record(n) for n in range(12)], object))


_WHERE = [("id", ">", 0), ("words", "not in", ["w3"])]
_SELECTOR = federated.make_selector("app:/x", split="train", limit=5, where=_WHERE)
_ROUND = federated.DataSpec(_SELECTOR, lambda records: records.shuffle(2, seed=0))


def _token_seeds():
    spec = _ROUND
    for count in 9, 2:  # A round that ends, and then one that stops.
        with spec.run(_Store()) as elements:
            for _ in range(count):
                next(elements, None)
            spec = spec.resumed(elements.resumption_token())
        yield {"selector": spec.example_selector_proto.SerializeToString()}
    stopped = protos.unpack(spec.example_selector_proto.resumption_token, protos.StoppedRound)
    yield {"selector": stopped.SerializeToString(), "states": [unpack(stopped.state)]}


@target(_token_seeds, runs=2500)
def resumption_tokens(selector, states=None):
    try:
        if states is None:
            message = federated.ExampleSelector.FromString(selector)
        else:
            stopped = protos.StoppedRound.FromString(selector)
            stopped.state = b"".join(map(pack, states))
            message = protos.with_token(_SELECTOR, protos.pack(stopped))
    except (DecodeError, UnicodeDecodeError):
        return
    spec = federated.DataSpec(
        message, _ROUND.preprocessing_fn, type_signature=_ROUND.type_signature
    )
    # A URI or criteria that cannot be used are a ValueError.
    with suppress(CheckpointError, ValueError):
        drain(spec.run(_Store()), fl.ParseError)
