import numpy as np
from support.tf_ops import array, case, rows

import feedline as fl


def texts(*items):
    return np.array(items, object)


LINES = rows(b" The quick  Fox\tjumps ", b"", "Été, a b,,ß ".encode())
WORDS = array(range(4), dtype="string")
GRID = array(2, 3, dtype="string")
RAGGED = rows(*map(fl.RaggedTensor.constant, [[["a B", ""], [], ["é"]], [["x"]], [[], ["y z"]]]))
DAMAGED = rows(b"a\xe2\x82b\xed\xa0\x80\x01\xf0\x9f", "é\n😀".encode(), b"")
INPUTS = {"line": LINES, "words": WORDS, "grid": GRID, "ragged": RAGGED}


def each_string(tf, x):
    s = tf.strings
    return [
        s.lower(x),
        s.upper(s.regex_replace(x, r"\0", ""), "utf-8"),  # TensorFlow stops at a zero byte.
        s.strip(x),
        s.length(x),
        s.length(x, unit="UTF8_CHAR"),
        s.to_hash_bucket(x, 1000),
        s.to_hash_bucket_fast(x, 1000),
        s.to_hash_bucket_strong(x, 1000, [1, 2]),
        s.regex_full_match(x, r"\w+"),
        s.regex_replace(x, r"(\w) *", r"<\1>"),
        s.substr(x, 0, 2),
        s.substr(x, 0, 2, unit="UTF8_CHAR"),
        s.unicode_transcode(x, "UTF-8", "UTF-16-BE"),
    ]


def splits(tf, x):
    s = tf.strings
    return [
        s.split(x),
        s.split(x, maxsplit=1),
        s.split(x, " ", 2),
        s.split(x, sep=",,"),
        s.bytes_split(x),
        s.unicode_decode_with_offsets(x, "UTF-8"),
        s.unicode_split_with_offsets(x, "UTF-8"),
    ]


def damaged(tf, x):
    s = tf.strings
    return [
        s.unicode_decode_with_offsets(x, "utf8", replacement_char=63),
        s.unicode_decode_with_offsets(x, "UTF-8", "ignore", replace_control_characters=True),
        s.unicode_decode_with_offsets(x, "latin1"),
        s.unicode_decode(x, "US-ASCII"),
        s.unicode_split(x, "UTF-8"),
        s.unicode_transcode(x, "UTF-8", "UTF-32-BE", replace_control_characters=True),
        s.unicode_decode_with_offsets(s.unicode_transcode(x, "UTF-8", "UTF-16-BE"), "UTF-16-BE"),
        s.regex_replace(x, "[a-z]", "-"),
    ]


def reductions(tf, x):
    join = tf.strings.reduce_join
    return join(x), join(x, -1, separator="-"), join(x, -1, keepdims=True), join(x, keepdims=True)


def ngrams(tf, x):
    grams = tf.strings.ngrams
    return [
        grams(x, 2),
        grams(x, [1, 3], "|", ("<", ">")),
        grams(x, 6, pad_values="P", padding_width=1, preserve_short_sequences=True),
    ]


def floats_as_strings(tf, x):
    write = tf.strings.as_string
    return [
        write(x),
        write(x, precision=2, width=9, fill="0"),
        write(x, scientific=True, fill="+"),
        write(x, shortest=True, width=12, fill="-"),
    ]


def table(tf, keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def lookups(tf, x):
    with tf.init_scope():
        numbers = table(tf, ["a", "x", "", "a"], [3, 1, 2, 3], -1)
        names = table(tf, np.array([3, -1]), ["three", "none"], "?")
        words = tf.lookup.KeyValueTensorInitializer(["a", "y z"], np.array([1, 0]))
        vocabulary = tf.lookup.StaticVocabularyTable(words, 5)
        buckets = tf.lookup.StaticVocabularyTable(None, 7)
    found = names.lookup(tf.cast(numbers[x], tf.int64))
    return numbers[x], found, vocabulary[x], buckets[x], numbers.size(), vocabulary.size()


def integer_vocabulary(tf, x):
    with tf.init_scope():
        ids = tf.lookup.KeyValueTensorInitializer([4, -2], [0, 1], tf.int64, tf.int64)
        vocabulary = tf.lookup.StaticVocabularyTable(ids, 3, tf.int32)
    return vocabulary.lookup(x)


def tokens(tf, line):
    with tf.init_scope():
        weights = table(tf, ["the", "fox", "a"], [0.5, 1.5, 2.5], 0.0)
        words = tf.lookup.KeyValueTensorInitializer(["a", ""], np.array([1, 0]))
        vocabulary = tf.lookup.StaticVocabularyTable(words, 50)
    splits = [tf.strings.split(tf.strings.lower(line), sep) for sep in (None, " ", ",,")]
    return [(weights.lookup(each), vocabulary.lookup(each)) for each in splits]


FLOATS = np.array([1 / 3, -1e-7, 123456789, np.inf, np.nan, -0.0])

CASES = [
    *[
        case(f"{function.__name__}-{name}", function, x, by_block=name != "ragged")
        for function in (each_string, splits, lookups)
        for name, x in INPUTS.items()
    ],
    *[
        case(f"{function.__name__}-{name}", function, INPUTS[name])
        for function in (reductions, ngrams)
        for name in ("words", "grid", "ragged")
    ],
    *[
        case(f"join-{name}", lambda tf, x, y: tf.strings.join([x, y, "s", x], "/"), x, LINES)
        for name, x in INPUTS.items()
    ],
    case("join-unlike", lambda tf, x: tf.strings.join([x, x[:1]]), GRID, fails=True),
    case("join-axes", lambda tf, x: [tf.strings.reduce_join(x, a) for a in (0, [0, 1], [])], GRID),
    case(
        "segment-join",
        lambda tf, x, ids: tf.strings.unsorted_segment_join(x, ids, 3, "-"),
        array(5, 2, dtype="string"),
        array(5, dtype="int32", low=0, high=3),
    ),
    case("damaged", damaged, DAMAGED, by_block=True),
    case(
        "strict",
        lambda tf, x: tf.strings.unicode_decode(x, "UTF-8", "strict"),
        DAMAGED,
        fails=True,
    ),
    *[
        case(
            f"encode-{name}",
            lambda tf, x: [
                tf.strings.unicode_encode(x * 6912, "UTF-8"),
                tf.strings.unicode_encode(x * 6912, "UTF-16-BE", "ignore"),
                tf.strings.unicode_encode(x, "UTF-32-BE", replacement_char=63),
            ],
            x,
        )
        for name, x in {
            "vector": array(range(3, 6), dtype="int32", high=12),
            "matrix": array(2, 5, dtype="int32", high=12),
            "ragged": rows(fl.RaggedTensor.constant([[[8, 1], []], [[-1]]], np.int32)),
        }.items()
    ],
    case(
        "traced-arguments",
        lambda tf, x, mark, at: [
            tf.strings.split(x, mark),
            tf.strings.regex_replace(x, mark, mark + mark, replace_global=False),
            tf.strings.substr(x, at, at + 1),
            tf.strings.substr(x, [at, -1], [2, 5], "UTF8_CHAR"),
        ],
        rows(b"a,b c,d", "é ü,".encode(), b"abc"),
        rows(b",", b" ", b"b"),
        array(dtype="int32", low=-3, high=3),
    ),
    case("substr-outside", lambda tf, x: tf.strings.substr(x, 4, 1), rows(b"abc"), fails=True),
    case("not-strings", lambda tf, x: tf.strings.lower(x), array(2), fails=True),
    *[
        case(
            f"to-number-{dtype}",
            lambda tf, x, dtype=dtype: tf.strings.to_number(x, getattr(tf, dtype)),
            rows(texts(b"+1", b" 20 "), texts(), texts(b"-3.5e2" if "f" in dtype else b"007")),
            by_block=True,
        )
        for dtype in ("float32", "float64", "int32", "int64", "uint64")
    ],
    *[
        case(f"no-number-{x}", lambda tf, x: tf.strings.to_number(x, tf.int32), rows(x), fails=True)
        for x in (b"1.5", b"", b"1_0", b"3000000000")
    ],
    *[
        case(f"as-string-{dtype}", floats_as_strings, rows(FLOATS.astype(dtype)), by_block=True)
        for dtype in ("float32", "float64", "complex64")
    ],
    *[
        case(
            f"as-string-{dtype}",
            lambda tf, x: [tf.as_string(x), tf.strings.as_string(x, width=4, fill="0")],
            array(range(3), dtype=dtype),
        )
        for dtype in ("int32", "uint8", "bool", "string", "float16")
    ],
    case(
        "format-scalars",
        lambda tf, *x: tf.strings.format("100% {} {} {} {}", x),
        rows(b"a'\"\n\\\x01", b"", "é".encode()),
        array(),
        array(dtype="int64"),
        array(dtype="bool"),
        by_block=True,
    ),
    case(
        "format-arrays",
        lambda tf, x, y: [
            tf.strings.format("<> and <>", [x, y], "<>", summarize) for summarize in (0, 1, 3, -1)
        ],
        array(range(3), 3, 7, dtype="int32"),
        rows(FLOATS),
    ),
    case("integer-vocabulary", integer_vocabulary, array(6, dtype="int32"), by_block=True),
    case("tokens-line", tokens, LINES, by_block=True),
    case("tokens-words", tokens, WORDS),
    case(
        "sparse-keys",
        lambda tf, x: lookups(tf, x)[:4],
        rows(fl.SparseTensor.from_dense([["a", ""], ["q", "x"]])),
    ),
    case("wrong-keys", lambda tf, x: table(tf, ["a"], [1], 0)[x], array(2), fails=True),
]
