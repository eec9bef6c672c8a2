"""Targets for the kernels of strings and sound, each beside a plain twin where there is one."""

import random
import re
import struct
from contextlib import suppress

import numpy as np

import feedline as fl
from feedline import ParseError, strings
from feedline._native import strings as native
from feedline.strings.arrays import listed, texts_of
from fuzz.harness import on_both_paths, pick, target


def _string_seeds():
    texts = [b" -12 ", b"1.5e3", "één woord, 二".encode(), b"a,,b\t c,"]
    texts += [bytes(range(n)) for n in (3, 8, 17, 33, 65, 200)]
    return ({"text": text, "number": number} for number, text in enumerate(texts))


def _parts_of(text):
    return [text, text[1:], b"", text[: len(text) // 2]]


@target(_string_seeds, runs=1000)
def string_functions(text, number):
    _cut_and_join(text, number)
    _make_numbers(text, number)


def _cut_and_join(text, number):
    texts, most, separator = _parts_of(text), number % 5 - 1, text[-1 - number % 3 :][: number % 4]
    words = strings.split(texts, separator, most)
    rows = [each.split(separator or None, most) for each in texts]
    assert words.to_list() == rows
    assert strings.reduce_join(words, -1, separator="-").tolist() == list(map(b"-".join, rows))
    assert strings.join([texts, text], "-").tolist() == [each + b"-" + text for each in texts]
    assert strings.reduce_join(strings.bytes_split(texts), -1).tolist() == texts
    for name in "lower", "upper", "strip":
        assert getattr(strings, name)(texts).tolist() == [getattr(each, name)() for each in texts]
    strings.lower(texts, "utf-8")
    strings.ngrams(words, [1 + number % 4, 2], "", "P", 1 + number % 3, True)
    for unit in "BYTE", "UTF8_CHAR":
        strings.length(texts, unit)
        with suppress(ValueError):
            strings.substr(text, number // 8 - 4, number % 8 - 1, unit)
    with suppress(ParseError):
        points = strings.unicode_decode(texts, "UTF-8", "strict")
        assert points.to_list() == [list(map(ord, each.decode())) for each in texts]
        assert strings.unicode_encode(points, "UTF-8").tolist() == texts
    strings.unicode_split(texts, "UTF-8")
    strings.unicode_encode(np.frombuffer(text, "<i4", len(text) // 4) >> 11, "UTF-8", "ignore")


def _make_numbers(text, number):
    texts = _parts_of(text)
    strings.to_hash_bucket(texts, 1 + number)
    strings.to_hash_bucket_fast(texts, 2**63 - 1)
    strings.to_hash_bucket_strong(texts, 7, [1, 2])
    for dtype in np.int32, np.uint64, np.float32, np.float64:
        with suppress(ParseError):
            strings.to_number(text, dtype)
    known = list(dict.fromkeys(text.split()))
    found = strings.Vocabulary(np.array(known, object)).lookup(texts + known).tolist()
    assert found == [known.index(each) if each in known else -1 for each in texts + known]
    integers = np.frombuffer(text, "<i8", len(text) // 8)[:4]
    features = [strings.split([each[:99] for each in texts]), np.tile(integers, (len(texts), 1))]
    crossed = strings.cross(features).row_splits
    assert np.array_equal(strings.cross_hashed(features, number).row_splits, crossed)


def _step_seeds():
    return ({"steps": random.Random(seed).randbytes(60)} for seed in range(8))


@target(_step_seeds, runs=800)
def packed_strings(steps):
    """Each three bytes are numbers that no caller has checked."""
    plain = steps[:90].split(b"\0") * 2
    texts = texts_of(plain)
    for step, a, b in struct.iter_unpack("Bbb", steps[: min(len(steps), 90) // 3 * 3]):
        numbers = np.array([a // 32, b // 32, step // 64])
        with suppress(ValueError):
            assert listed(texts.take(numbers)) == [plain[each] for each in numbers]
        with suppress(ValueError):
            start, stop = step % 4, step // 64
            assert listed(texts.concat(texts.slice(start, stop))) == plain + plain[start:stop]
        with suppress(ValueError):
            native.join_rows(texts, numbers, b"")
        with suppress(ValueError):
            native.cross_hashes([(numbers, numbers), (numbers[:2], numbers)], step, 9)
        with suppress(ValueError):
            program = [(step % 6, a // 32, b // 32), (0, 0, 0), (step // 6 % 6, b // 32, a // 32)]
            native.Regex(program, [[(0, 200)]], 1).replace(texts, [(b"", step % 3)], True)


def _pattern_seeds():
    patterns = [
        r"(\w+) (\d*)",
        r"(a+)+b|[^\s,]{2,5}?$",
        r"(?im)^é\b.",
        r"[[:punct:]]|x*",
        "(a|ab)c",
    ]
    text = "aaaaaaaaab abc, 12\nÉa 二".encode()
    return ({"pattern": pattern.encode(), "text": text} for pattern in patterns)


@target(_pattern_seeds, runs=800)
def patterns(pattern, text):
    texts, pattern = _parts_of(text[:2000]), pattern[:40]
    # Counts in the hundreds are sound but slow, and so is the first reading of Unicode's classes.
    if re.search(rb"\d{3}|\\[pP]", pattern):
        return
    try:
        is_whole = strings.regex_full_match(texts, pattern)
    except ValueError:
        return
    assert strings.regex_replace(texts, pattern, r"\0").tolist() == texts
    marked = strings.regex_replace(texts, pattern, "<>", replace_global=False)
    assert all(b"<>" in each for each in marked[is_whole])
    with suppress(ValueError):
        strings.regex_replace(texts, pattern, r"\1\2")


def _sound_seeds():
    for n in range(6):
        audio = np.random.default_rng(n).uniform(-1, 1, (40 * n, 1 + n % 2))
        yield {"file": fl.audio.encode_wav(audio, 8000), "length": 11 * n, "step": n}


@target(_sound_seeds, runs=500)
def sound(file, length, step):
    try:
        signals = fl.audio.decode_wav(file).audio[:2000].T
    except ParseError:
        return
    sizes = length, 1 + step, pick(step, [None, 2, 16, 64]), length % 3 == 0
    found = on_both_paths(lambda: fl.audio.stft(signals, *sizes))
    np.testing.assert_allclose(found, fl.audio.stft(signals.astype("f8"), *sizes), atol=1e-4)
