import contextlib
import functools
import random
import statistics
import sys
import threading
import time
import tracemalloc
import warnings
import zlib
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import pytest

from feedline import strings
from feedline.errors import SpecError
from feedline.values.batching import stack
from feedline.values.dataset_value import DatasetValue
from feedline.values.inference import infer_output_spec
from feedline.values.placeholders import maker_of, placeholder, probing
from feedline.values.probing import watchdog
from feedline.values.specs import (
    DatasetSpec,
    RaggedTensorSpec,
    SparseTensorSpec,
    TensorSpec,
    check_value,
    format_spec,
)

INT = TensorSpec((), np.int64)
TEXT = TensorSpec((), bytes)
TEN = TensorSpec((10,), np.int64)
FLOATS = TensorSpec((10,), np.float32)
TOKENS = TensorSpec((None,), np.int64)
IMAGE = TensorSpec((None, None, 3), np.uint8)
RAGGED = RaggedTensorSpec((3, None), np.int64)
TABLE = np.zeros((3, 5), np.float32)
LABELS = {b"cat": 0, b"dog": 1}
PIECES = {b"w%d" % n: [1, 2] for n in range(500)} | {b"long": [1, 2, 3]}
RARE = 987_654


class Listed(DatasetValue):
    def __init__(self, elements, spec, function=None):
        self.elements, self.spec, self.function = elements, spec, function

    def infer_spec(self):
        return infer(self.function, self.spec) if self.function else self.spec

    def __iter__(self):
        return iter(self.elements)


def infer(function, spec):
    def call(function, element):
        return function(*element) if type(element) is tuple else function(element)

    return infer_output_spec(function, spec, Listed, call)


def parse(record):
    return maker_of(record).make({"label": INT, "tokens": TOKENS})


def pad_to(x, size):
    return np.pad(x, (0, max(0, size - len(x))))


def tile_up(x):
    while len(x) < 512:
        x = np.concatenate([x, x])
    return x[:512]


def count_down(n):
    while n != 0:
        n = n - 1
    return n


def three_conditions(a, b, c):
    if a * 3 + 1 == 3001 and b * 7 != 7 * b and c * c == 1369:
        return np.zeros(2)
    return np.zeros(1)


def csv_row(line):
    name, age, height = line.split(b",")
    return name, int(age), float(height)


def crop(image):
    top = np.random.randint(image.shape[0] - 224 + 1)
    left = np.random.randint(image.shape[1] - 224 + 1)
    return image[top : top + 224, left : left + 224]


@dataclass(slots=True)
class Padder:
    length: int

    def __call__(self, x):
        return self.pad(x)

    def pad(self, x):
        return pad_to(x, self.length)


class Limits:
    def __init__(self):
        vars(self).update({f"unused_{n}": 1000 + n for n in range(60)}, longest=400_000)


class LongPadder(Padder):
    def pad(self, x):
        return pad_to(x, 440_000)


LIMITS = Limits()

FIXED = [
    (lambda x: x * 2, TEN, "int64[10]"),
    (lambda x: x[:4], TEN, "int64[4]"),
    (lambda x: np.where(x > 0, x, 0), TEN, "int64[10]"),
    (lambda x: x / x.sum(), FLOATS, "float32[10]"),
    (lambda x: np.median(x), FLOATS, "float32"),
    (lambda x: x.mean(), TOKENS, "float64"),
    (lambda x: x.max(), TOKENS, "int64"),
    (lambda x: len(x), TOKENS, "int64"),
    (lambda x: pad_to(x[:512], 512), TOKENS, "int64[512]"),
    (lambda x: x.reshape(-1, 3), TOKENS, "int64[?,3]"),
    (lambda x: x.reshape(-1, 784), TOKENS, "int64[?,784]"),
    (lambda x: x.reshape(28, 28), TOKENS, "int64[28,28]"),
    (lambda n: TABLE[n], INT, "float32[5]"),
    (lambda n: np.eye(10)[n], INT, "float64[10]"),
    (lambda n: int(n) ** 3, INT, "int64"),
    (lambda n: n if n > 0 else -n, INT, "int64"),
    (lambda n: np.zeros(1 if isinstance(n, np.ndarray) else 2), INT, "float64[2]"),
    (lambda s: int(s), TEXT, "int64"),
    (lambda s: LABELS[s], TEXT, "int64"),
    (lambda s: s.decode().upper(), TEXT, "str"),
    (lambda s: np.frombuffer(s, np.float32).reshape(28, 28), TEXT, "float32[28,28]"),
    (lambda s: np.frombuffer(s, np.uint8)[1:].reshape(3, 32, 32), TEXT, "uint8[3,32,32]"),
    (lambda s: parse(s)["label"], TEXT, "int64"),
    (lambda x: x.astype(np.float32) / 255, IMAGE, "float32[?,?,3]"),
    (lambda x: x.mean(axis=(0, 1)), IMAGE, "float64[3]"),
    (lambda r: r.to_tensor(shape=(3, 8)), RAGGED, "int64[3,8]"),
    (lambda r: r.row_lengths(), RAGGED, "int64[3]"),
    (lambda s: s.to_dense(), SparseTensorSpec((7,), np.int32), "int32[7]"),
    (lambda x: x.sum(), TensorSpec(None, np.float32), "float32"),
    (
        lambda a, b: OrderedDict(y=a + b, x=(1.5, "a")),
        (TOKENS, TOKENS),
        "<y=int64[?],x=<float64,str>>",
    ),
    (lambda: 1, (), "int64"),
    (lambda x: None, INT, "object"),
    (csv_row, TEXT, "<str,int64,float64>"),
    (crop, IMAGE, "uint8[224,224,3]"),
    (tile_up, TOKENS, "int64[512]"),
    (count_down, INT, "int64"),
]

VARYING = [
    (lambda x: x[x > 0], TEN),
    (lambda x: x[x != 12345], TEN),
    (lambda x: x[x == 7], TEN),
    (lambda x: x[x * 3 + 1 != 3001], TEN),
    (lambda x: x[np.asarray(x) != RARE], TEN),
    (lambda x: x[np.isin(x * 11, [407, 451])], TEN),
    (lambda x: x[~np.isnan(x)], FLOATS),
    (lambda x: x[np.isfinite(np.asarray(x))], FLOATS),
    (lambda x: [v for v in x if v * 5 != 185], TEN),
    (lambda x: [v for v in x.tolist() if v != 50256], TEN),
    (lambda x: np.unique(x), TEN),
    (lambda x: np.unique(x // 100_000), TEN),
    (lambda x: np.nonzero(x)[0], TEN),
    (lambda x: np.trim_zeros(x), TEN),
    (lambda x: np.bincount(x), TEN),
    (lambda x: np.repeat(x, x), TEN),
    (lambda x: x[: np.argmax(x)], TEN),
    (lambda x: x[:2] if x.sum() == 1234 else x, TEN),
    (lambda x: x[:2] if random.random() < 0.1 else x, TEN),
    (lambda x: x[: np.random.randint(9, 11)], TEN),
    (lambda x, n: x[:n], (TEN, INT)),
    (lambda a, b: np.unique([a, b]), (INT, INT)),
    (lambda a, b: np.zeros(len(a) - len(b)), (TOKENS, TOKENS)),
    (lambda label, n: np.zeros(len(TABLE[label]) + int(n) // 1000), (INT, INT)),
    (lambda name, n: np.zeros(LABELS[name] * 0 + n), (TEXT, INT)),
    (three_conditions, (INT, INT, INT)),
    (lambda n: np.arange(n), INT),
    (lambda n: np.zeros(int(n) // 10**6), INT),
    (lambda n: np.zeros(2 if int(n) % 1000 == 777 else 1), INT),
    (lambda n: np.zeros(2 if n < -50 else 1), INT),
    (lambda b: np.zeros(2 if b else 1), TensorSpec((), bool)),
    (lambda s: np.zeros(len(s)), TEXT),
    (lambda s: np.zeros(int(s)), TEXT),
    (lambda s: s.split(), TEXT),
    (lambda s: s.split(b"<sep>"), TEXT),
    (lambda s: s.decode().split("|"), TEXT),
    (lambda s: np.zeros(2 if s == b"special" else 1), TEXT),
    (lambda s: np.frombuffer(s, np.float32), TEXT),
    (lambda s: PIECES[s], TEXT),
    (lambda s: s[s != b"<pad>"], TensorSpec((4,), bytes)),
    (lambda s: np.zeros(parse(s)["label"]), TEXT),
    (lambda s: pad_to(parse(s)["tokens"], 300_000), TEXT),
    (lambda s: np.zeros(1 + int(parse(s)["label"] * 3 == 3003)), TEXT),
    (lambda x: x[:512], TOKENS),
    (lambda x: x[:1], TOKENS),
    (lambda x: x[5000:], TOKENS),
    (lambda x: pad_to(x, 512), TOKENS),
    (lambda x: np.pad(x, (0, -len(x) % 128)), TOKENS),
    (lambda x: np.zeros(2 if len(x) == 77 else 1), TOKENS),
    (functools.partial(pad_to, size=1_000_000), TOKENS),
    (Padder(1_000_000), TOKENS),
    (LongPadder(1), TOKENS),
    (lambda x: pad_to(x, LIMITS.longest), TOKENS),
    (lambda x: np.zeros(2 if x.shape[0] > x.shape[1] else 1), IMAGE),
    (lambda r: r.flat_values, RAGGED),
    (lambda r: np.unique(r.row_lengths()), RAGGED),
    (lambda s: s.values, SparseTensorSpec((7,), np.int32)),
    (lambda window: stack(list(window)), DatasetSpec(INT)),
]


@pytest.mark.parametrize(("function", "spec", "expected"), FIXED)
def test_what_cannot_vary_is_fixed(function, spec, expected):
    assert format_spec(infer(function, spec)) == expected


@pytest.mark.parametrize(("function", "spec"), VARYING)
def test_a_size_that_depends_on_the_input_is_unknown(function, spec):
    assert infer(function, spec).shape == (None,)


def test_an_empty_list_takes_the_dtype_of_the_others():
    assert infer(lambda s: s.split(), TEXT) == TensorSpec((None,), bytes)
    assert infer(lambda s: s.split()[1:], TEXT) == TensorSpec((None,), bytes)


def test_a_rank_that_varies_is_unknown():
    assert infer(lambda x: x + x, TensorSpec(None, np.int32)) == TensorSpec(None, np.int32)
    assert infer(np.squeeze, TOKENS).shape is None


@pytest.mark.parametrize(
    ("function", "spec", "cause"),
    [
        (lambda x: x["missing"], {"x": INT}, "KeyError"),
        (lambda n: n if n > 1 else 0.5, INT, "int64"),
        (lambda n: (n, n) if n else n, INT, "structures differ"),
        (lambda s: {b"only": 1}[s], TEXT, "too few"),
        (lambda x: x, TensorSpec((), object), "Python object"),
        (lambda n: Listed([], INT, lambda m: m.missing), INT, "missing"),
    ],
)
def test_failure_names_the_cause_and_the_remedy(function, spec, cause):
    with pytest.raises(SpecError, match=f"{cause}.*output_signature="):
        infer(function, spec)
    assert not probing()


def test_dataset_results_are_merged_across_placeholders():
    found = infer(lambda n: Listed([], INT, lambda _: np.zeros((n, 2))), INT)
    assert found == DatasetSpec(TensorSpec((None, 2), np.float64))


def test_nested_functions_do_not_multiply_the_calls():
    calls = []

    def innermost(n):
        calls.append(None)
        return n

    found = infer(lambda a: Listed([], INT, lambda b: Listed([], INT, innermost)), INT)
    assert found == DatasetSpec(DatasetSpec(INT))
    assert len(calls) < 10_000


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda n: np.arange(n), INT),
        (lambda n: np.ones((n, n)).sum(), INT),
        (lambda n: np.ones((n, n, n)), INT),
        (lambda x: np.outer(x, x), TOKENS),
        (lambda x: x + 1, TensorSpec((None,) * 8, np.float64)),
        (lambda x: x + 1, TensorSpec((None, 224, 224, 3), np.uint8)),
    ],
)
def test_memory_stays_bounded(function, spec):
    tracemalloc.start()
    try:
        infer(function, spec)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400e6


def spin_in_a_library(x):
    while not len(x):
        statistics.fmean(range(1, 1000))
    return x[:1]


def spin_and_catch(x):
    while not len(x):
        with contextlib.suppress(Exception):
            x = np.tile(x, 2)
    return x[:1]


@pytest.mark.parametrize("spin", [spin_in_a_library, spin_and_catch])
def test_an_endless_loop_is_ended_without_a_tracer_or_a_lasting_thread(spin, monkeypatch):
    monkeypatch.delattr(sys, "settrace")
    monkeypatch.delattr(sys, "setprofile")
    assert infer(spin, TOKENS) == TensorSpec((1,), np.int64)
    assert "feedline-inference" not in [thread.name for thread in threading.enumerate()]


def test_an_endless_loop_in_a_nested_function_is_ended():
    found = infer(lambda: Listed([], TOKENS, tile_up), ())
    assert found == DatasetSpec(TensorSpec((512,), np.int64))


def test_a_timeout_never_lands_after_its_call(monkeypatch):
    monkeypatch.setattr(watchdog, "_POLL_SECONDS", 0)
    interval = sys.getswitchinterval()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(sys.setswitchinterval, interval)
        sys.setswitchinterval(1e-6)
        watcher = watchdog.Watchdog(cleanup)
        for length in range(2000):
            with contextlib.suppress(watchdog.TimedOut):
                watcher.call(count_down, length, 0)
            assert count_down(100) == 0


def test_inference_leaves_no_traces():
    def noisy(x):
        assert probing()
        return np.log(x).mean() + np.random.rand() + random.random()

    np.random.seed(1)
    random.seed(1)
    expected = np.random.rand(), random.random()
    np.random.seed(1)
    random.seed(1)
    tracer = sys.gettrace()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        infer(noisy, TOKENS)
        assert warnings.filters == filters
    assert not caught
    assert (np.random.rand(), random.random()) == expected
    assert sys.gettrace() is tracer
    assert not probing()


@pytest.mark.parametrize("variant", range(5))
def test_placeholders_have_their_type(variant):
    spec = {
        "dense": (INT, TEXT, IMAGE, TensorSpec(None, bool), TensorSpec((0, None), bytes)),
        "ragged": (RAGGED, RaggedTensorSpec((None, 2, None, 3), bytes, 2, np.int32)),
        "sparse": SparseTensorSpec((None, 5), np.float16),
        "dataset": DatasetSpec(TOKENS),
    }
    element = placeholder(spec, variant, Listed)
    check_value(spec, element)
    element["sparse"].validate()
    strings = placeholder(TensorSpec((None, 2), bytes), variant)
    for value in (element["dense"][1], strings, list(strings[0]), element["ragged"][1].flat_values):
        assert maker_of(value)


@pytest.mark.parametrize("value", [b"", [], [b"a"], np.array([b"a"], object), np.zeros(0), 3, "a"])
def test_real_data_is_no_placeholder(value):
    assert not maker_of(value)


def test_a_batch_of_strings_does_not_leap_to_the_length_of_a_constant():
    largest = 0

    def buckets(words):
        nonlocal largest
        largest = max(largest, sum(map(len, words)))
        assert largest < 2**32
        return [zlib.crc32(word) % 4_000_000 for word in words]

    assert infer(buckets, TensorSpec((8192,), bytes)) == TensorSpec((8192,), np.int64)
    assert largest < 2**32


def test_costly_strings_are_not_tried_on_every_column_of_a_table(monkeypatch):
    # A library's object is shared with inference's copy of the function, as a list would not be.
    clock = threading.local()
    clock.long_calls = 0
    monkeypatch.setattr(time, "thread_time", lambda: clock.long_calls / 10)

    def widths(*columns):
        clock.long_calls += max(map(len, columns)) > 1024
        return np.array([len(column) % 4_000_000 for column in columns])

    assert infer(widths, (TEXT,) * 40) == TensorSpec((40,), np.int64)
    assert 0 < clock.long_calls < 20


def test_a_slow_function_has_large_numbers_tried_on_its_last_column(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: clock[0])

    def rows(*columns):
        clock[0] += 0.02
        first, last = abs(int(columns[0])), abs(int(columns[-1]))
        return np.zeros(first, np.int8), np.zeros(1 + last // 10**7 % 3, np.int8)

    spec = infer(rows, (TensorSpec((), np.int64),) * 20)
    assert spec == (TensorSpec((None,), np.int8),) * 2


def test_made_up_strings_are_hashed_as_real_ones_are():
    made_up = placeholder(TensorSpec((7, 300), bytes), 1)
    real = np.array([bytes(each) for each in made_up.flat], object).reshape(made_up.shape)
    buckets, expected = (strings.to_hash_bucket_fast(each, 1000) for each in (made_up, real))
    assert (buckets.shape, set(buckets.flat)) == (expected.shape, set(expected.flat))
