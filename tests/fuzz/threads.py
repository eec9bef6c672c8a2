"""Shares each kernel that releases the GIL between threads, for ThreadSanitizer to watch."""

import functools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support import images
from support.pipelines import SPEC, record, write_shards

import feedline as fl
from feedline import io, tables
from feedline.io.records import RecordTable, TFRecordFormat
from feedline.io.records.table import read_packed
from feedline.values.batching import stack
from feedline.values.codec import encode_value
from fuzz.harness import scratch_folder

_THREADS = 3
_ROUNDS = 4


def _pure_calls(folder):
    """Each is large enough to release the GIL, and gives the same result every time."""
    records = [record(n) for n in range(6000)]
    steps = [io.serialize_sequence_example({}, {"x": np.ones((9000, 4), np.int64)})] * 4
    walks = io.SequenceExampleParser({}, {"x": io.FixedLenSequenceFeature([4], np.int64)})
    paths = write_shards(folder, [6000, 6000])
    table = RecordTable(TFRecordFormat(), paths)
    dataset = fl.TFRecordDataset(paths, num_parallel_reads=2).shuffle(100, seed=0).batch(3000)
    parser = io.ExampleParser(SPEC)
    dataset = dataset.map(parser, num_parallel_calls=2).prefetch(2)
    packed = fl.TFRecordDataset(paths, num_parallel_reads=2).repeat(2).shuffle(900, seed=0)
    columns = {f"column {n}": np.arange(6000) << n for n in range(20)}
    rows = io.serialize_examples(columns)
    scalars = io.ExampleParser(dict.fromkeys(columns, io.FixedLenFeature([], np.int64)))
    vocabulary = fl.strings.Vocabulary(records[:50], num_oov_buckets=9)
    photo = images.photo(240, 320)
    jpeg, png = images.saved(photo, "jpeg"), io.encode_png(photo)
    return [
        lambda: parser(records),
        lambda: [io.parse_single_example(each, SPEC) for each in records[:200]],
        lambda: walks.parse_batch(steps),
        lambda: io.serialize_examples({"x": np.arange(200_000).reshape(100, -1)}),
        lambda: io.serialize_examples(columns),
        lambda: scalars(rows),
        lambda: list(packed.prefetch().parse_example(SPEC, 2).batch(6000).iterator(epoch=0)),
        lambda: table.read(np.arange(12_000)[::-1]),
        lambda: read_packed(table, np.arange(12_000)[::-1]).to_list(),
        lambda: list(dataset.iterator(epoch=0)),
        lambda: io.decode_csv([b'1,0x1p3,"a ""b"""'] * 6000, [0, 0.5, ""]),
        lambda: fl.strings.to_hash_bucket_fast(records, 1000),
        lambda: vocabulary.lookup_split(fl.strings.regex_replace(records, "[0-9]+", " ")),
        lambda: fl.audio.stft(photo[:8].reshape(2, -1), 400, 160),
        lambda: io.decode_images([jpeg] * 4, photo.shape),
        lambda: io.decode_and_crop_jpeg(jpeg, [9, 9, 200, 200]),
        lambda: io.decode_png(png),
        lambda: io.encode_png(photo),
        lambda: fl.image.resize(photo, (224, 224)),
        lambda: fl.image.resize(photo, (99, 99), "lanczos3", antialias=True),
        lambda: fl.image.rotate(photo, 0.3, "bilinear"),
        lambda: fl.image.adjust_hue(photo, 0.1),
        lambda: stack([photo] * 8),
        _step_on_threads,
    ]


def _train(table, path, thread):
    ids = np.random.default_rng(thread).integers(60_000, size=20_000)
    ids = ids.astype("S").astype(object) if table.key_dtype is bytes else ids
    table.apply_gradients(ids, table.lookup(ids))
    table.lookup_pooled(ids.reshape(-1, 4))
    table.evict(max_size=15_000)
    table.save(f"{path}-{thread}")
    assert len(tables.EmbeddingTable.load(f"{path}-{thread}")) > 0


def _step_on_threads():
    """Large enough that the kernels start threads of their own."""
    table, ids = tables.EmbeddingTable(64, dtype="float16"), np.arange(20_000) % 5000
    table.apply_gradients(ids, table.lookup(ids))
    return table.lookup(ids[:100])


def _grow_or_read(variable, thread):
    for _ in range(20):
        if thread == 0:
            variable.resize(variable.size + 5000)
        else:
            assert variable.gather(np.arange(variable.size)).all()


def _shared_changes(folder):
    variable = tables.TensibleVariable(
        tables.TensorGenerator(lambda: np.ones((500, 4), np.float32), 2), (500, 4), np.float32
    )
    variable.resize(20_000)
    yield functools.partial(_grow_or_read, variable)
    for key_dtype, admission in (np.int64, tables.BloomAdmission(1, 10**5)), (bytes, None):
        options = {"key_dtype": key_dtype, "optimizer": tables.Adam(), "admission": admission}
        yield functools.partial(_train, tables.EmbeddingTable(16, **options), folder / "table")


def race(seconds):
    barrier, runs, end = threading.Barrier(_THREADS), 0, time.monotonic() + seconds

    def together(work):
        def start(thread):
            barrier.wait()
            return work(thread)

        return list(pool.map(start, range(_THREADS)))

    with scratch_folder() as folder, ThreadPoolExecutor(_THREADS) as pool:
        calls, rounds = _pure_calls(folder), 0
        for call in calls:
            call()  # The sanitizer does not see how a dict hands a cached parser to another thread.
        while rounds < _ROUNDS or time.monotonic() < end:
            for call in calls:
                results = together(lambda _, call=call: call())
                assert len(set(map(encode_value, results))) == 1, "the threads disagree"
                runs += _THREADS
            for change in _shared_changes(folder):
                runs += len(together(change))
            rounds += 1
    print(f"number_of_executed_units: {runs}", file=sys.stderr)
