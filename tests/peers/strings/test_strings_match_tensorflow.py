import numpy as np
import pytest

from feedline import strings
from feedline.values.ragged import RaggedTensor

tf = pytest.importorskip("tensorflow")

TEXTS = [b"", b" ", b" a  B\tc\n", b"a,,b,", "Grüße, ÆON 😀".encode(), b"x\0", b"\x0b<>a<><>\x0c"]
TEXTS += [b"one two three "]
SHAPED = [*TEXTS, TEXTS, [TEXTS[:4], TEXTS[4:]], np.array(TEXTS, object).reshape(2, 2, 2)]


def described(value):
    if isinstance(value, RaggedTensor | tf.RaggedTensor):
        return "ragged", tuple(value.shape), value.to_list()
    value = value.numpy() if isinstance(value, tf.Tensor) else value
    return value if isinstance(value, bytes) else (value.dtype, value.shape, value.tolist())


def check(name, value, *args, **options):
    ragged = isinstance(value, RaggedTensor)
    theirs = tf.ragged.constant(value.to_list()) if ragged else value
    expected = getattr(tf.strings, name)(theirs, *args, **options)
    assert described(getattr(strings, name)(value, *args, **options)) == described(expected)


def test_hashes_of_every_length():
    rng = np.random.default_rng(0)
    texts = [rng.bytes(size) for size in [*range(300), 4096, 100_001] for _ in range(4)]
    for buckets in (1, 1000, 2**63 - 1):
        check("to_hash_bucket_fast", texts, buckets)
        check("to_hash_bucket_strong", texts, buckets, [3714561454027272724, 8800639020734831960])


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("split", ()),
        ("split", ("",)),
        ("split", (",",)),
        ("split", ("<>",)),
        ("split", (",", 0)),
        ("split", (",", 1)),
        ("bytes_split", ()),
        ("unicode_decode", ("UTF-8",)),
        ("length", ()),
        ("length", ("UTF8_CHAR",)),
        ("lower", ()),
        ("upper", ()),
        ("strip", ()),
        ("to_hash_bucket_fast", (97,)),
    ],
)
def test_every_shape(name, args):
    for value in [*SHAPED, RaggedTensor.constant([TEXTS[:3], [], TEXTS[3:]])]:
        check(name, value, *args)


def test_whitespace_with_maxsplit():
    check("split", [b" a  b c ", b"a b"], None, 1)


def test_unicode_case():
    check("lower", TEXTS[:5], "utf-8")
    check("upper", TEXTS[:5], "utf-8")


def test_joins():
    check("join", [TEXTS, b"-", TEXTS[::-1]], "+")
    check("join", [b"a", b"b"])
    for axis in (None, 0, -1, [0, 2], [2, 0], []):
        for keepdims in (False, True):
            check("reduce_join", SHAPED[-1], axis, keepdims, "|")
    for axis in (None, -1):
        check("reduce_join", strings.split(TEXTS), axis, separator="|")


def test_unicode():
    for errors in ("replace", "ignore"):
        check("unicode_decode", [b"a\xffb\xe2\x82"], "UTF-8", errors)
        for encoding in ("UTF-8", "UTF-16-BE", "UTF-32-BE"):
            check("unicode_encode", [[71, 0x1F600, 0], [0xD800, 0x110000, -1]], encoding, errors)
    check("unicode_encode", [71, 246], "UTF-8")
    check("unicode_encode", RaggedTensor.constant([[[71], []], [[246, 33]]]), "UTF-8")


def test_to_number():
    check("to_number", ["1.5", " -2e3 ", "inf", "1e99", "+.1"])
    check("to_number", [["7", "-9007199254740993"]], np.int64)
