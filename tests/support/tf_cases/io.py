import gzip

import numpy as np
from support.tf_ops import array, case, rows

import feedline as fl


def texts(*items):
    return np.array(items, object)


def example(count):
    ids = np.arange(count * 2)
    return fl.io.serialize_example(
        {"label": count, "pair": [0.5, count], "name": b"n\0" * count, "ids": ids}
        | {"lengths": [count, count], "places": ids[::-1]}
    )


def sequence(count):
    lists = {"steps": np.ones((count + 1, 2), np.float32), "words": [["a"] * count, ["b"]]}
    return fl.io.serialize_sequence_example({"label": count, "ids": np.arange(count + 1)}, lists)


def one_and_many(make):
    records = list(map(make, range(3)))
    return {"one": rows(*records), "many": rows(texts(*records), texts(*records[::-1]))}


def dense(tf):
    return {
        "pair": tf.io.FixedLenFeature(tf.TensorShape([2, 1]), tf.float32),
        "name": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "absent": tf.io.FixedLenFeature([2], tf.float32, tf.constant([1.0, 2.0])),
        "unnamed": tf.io.FixedLenFeature([], tf.string, default_value="none"),
    }


def varying(tf):
    return {
        "ids": tf.io.VarLenFeature(tf.int64),
        "places": tf.io.FixedLenSequenceFeature([2], tf.int64, True, default_value=-1),
        "a": tf.io.RaggedFeature(tf.string, value_key="name"),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }


def composite(tf):
    lengths = [tf.io.RaggedFeature.RowLengths("lengths")]
    return {
        "rows": tf.io.RaggedFeature(tf.int64, "ids", lengths, tf.int64),
        "sparse": tf.io.SparseFeature("places", "places", tf.int64, 9),
        "pair": tf.io.RaggedFeature(tf.float32),
    }


def parse_sequences(tf, x, kind):
    context = {"label": tf.io.FixedLenFeature([], tf.int64), "ids": tf.io.VarLenFeature(tf.int64)}
    lists = {"steps": tf.io.FixedLenSequenceFeature([2], tf.float32)}
    if kind:
        lists["words"] = getattr(tf.io, kind)(tf.string)
    parse = tf.io.parse_sequence_example if x.shape.rank else tf.io.parse_single_sequence_example
    return parse(x, context, lists)


def raw(tf, x):
    return [
        *[tf.io.decode_raw(x, dtype) for dtype in (tf.uint8, tf.int32, tf.float16, tf.bool)],
        tf.io.decode_raw(x, tf.int16, little_endian=False),
        tf.io.decode_raw(x, tf.int16, fixed_length=6),
    ]


def csv(tf, x):
    defaults = [0, [1.5], tf.constant([], tf.int64), "none", tf.constant(2, tf.float64)]
    some = tf.io.decode_csv(x, [[], [""]], select_cols=[2, 3], na_value="x")
    return tf.io.decode_csv(x, defaults), some


def base64(tf, x):
    encoded = [tf.io.encode_base64(x), tf.io.encode_base64(x, pad=True)]
    return encoded, list(map(tf.io.decode_base64, encoded))


def tensors(tf, x):
    serialized = tf.io.serialize_tensor(x)
    return serialized, tf.io.parse_tensor(serialized, x.dtype)


LINES = b'1,2.5,3,"a,""b",1e100', b",,-4,,", b"7,1e3,5000000000,x,0.1"
EXAMPLES = one_and_many(example)

CASES = [
    *[
        case(
            f"{features.__name__}-{name}",
            # The order of the keys is TensorFlow's too.
            lambda tf, x, features=features: list(tf.io.parse_example(x, features(tf)).values()),
            x,
            by_block=True,
        )
        for features in (dense, varying, composite)
        for name, x in EXAMPLES.items()
    ],
    case("single", lambda tf, x: tf.io.parse_single_example(x, varying(tf)), EXAMPLES["one"]),
    case(
        "single-of-many",
        lambda tf, x: tf.io.parse_single_example(x, dense(tf)),
        EXAMPLES["many"],
        fails=True,
    ),
    case("missing", lambda tf, x: tf.io.parse_example(x, dense(tf)), rows(b""), fails=True),
    *[
        case(f"sequence-{name}-{kind}", lambda tf, x, kind=kind: parse_sequences(tf, x, kind), x)
        for name, x in one_and_many(sequence).items()
        for kind in (None, "VarLenFeature", "RaggedFeature")
    ],
    case(
        "json",
        lambda tf, x: tf.io.parse_example(tf.io.decode_json_example(x), varying(tf)),
        rows(b'{"features": {"feature": {"label": {"int64List": {"value": ["7"]}}}}}'),
    ),
    case("not-json", lambda tf, x: tf.io.decode_json_example(x), rows(b"{"), fails=True),
    case("raw-alike", raw, rows(b"\1\0\0\1", b"\0\1\1\0"), by_block=True),
    case("raw-uneven", raw, rows(b"\1\0\0\1", b"", b"\0\1\1\0" * 2)),
    case("raw-empty", raw, rows(b"")),
    case("raw-vector", raw, rows(texts(b"\1\0\0\1", b"\0\1\1\0"))),
    case(
        "raw-traced-length",
        lambda tf, x, size: tf.io.decode_raw(x, tf.uint8, fixed_length=size),
        rows(b"abc", b""),
        array(dtype="int32", low=1),
    ),
    case("raw-cut", lambda tf, x: tf.io.decode_raw(x, tf.int16), rows(b"abc"), fails=True),
    case("csv-line", csv, rows(*LINES), by_block=True),
    case("csv-batch", csv, rows(texts(*LINES), texts(*LINES[::-1]))),
    case("csv-no-lines", csv, rows(texts())),
    case("csv-required", csv, rows(b",,,,"), fails=True),
    case("base64", base64, rows(texts(b"\xfb\xff\xbf", b"a"), texts(b"", b"ab")), by_block=True),
    *[
        case(f"not-base64-{text}", lambda tf, x: tf.io.decode_base64(x), rows(text), fails=True)
        for text in (b"YQ=", b"+/+/", b"Y")
    ],
    case(
        "compressed",
        lambda tf, x: tf.io.decode_compressed(x, "GZIP"),
        rows(gzip.compress(b"abc" * 9), gzip.compress(b"d")),
        by_block=True,
    ),
    *[
        case(f"tensor-{dtype}-{shape}", tensors, array(*shape, dtype=dtype))
        for dtype in ("float32", "int64", "bool", "string")
        for shape in [(), (2, 3), (range(3),)]
    ],
    case(
        "tensors-of-one-size",
        lambda tf, x: tf.io.parse_tensor(x, tf.float64),
        rows(*[fl.io.serialize_tensor(np.ones(shape)) for shape in [(2, 3), (3, 2)]]),
    ),
    case(
        "tensor-of-another-type",
        lambda tf, x: tf.io.parse_tensor(x, tf.int32),
        rows(fl.io.serialize_tensor(1.0)),
        fails=True,
    ),
]
