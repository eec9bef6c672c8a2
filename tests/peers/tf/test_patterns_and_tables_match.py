import random

import pytest
import tensorflow as real

import feedline.tf as ours

PIECES = [
    *"abAK é.^$|()()*+?-][{",
    *["(?:", "(?i)", "(?s)", "(?m)", "(?U)", "(?i:", "(?-i)", "[^", "[a-c]", "[^a]", "*?"],
    *[r"\w", r"\W", r"\d", r"\s", r"\S", r"\b", r"\B", r"\A", r"\z", r"\pL", r"\P{Lu}"],
    *["[[:alpha:]]", "[[:^punct:]]", "{2}", "{1,}", "{0,2}", "{,2}"],
    *[r"\Q.*\E", r"\x41", r"\n", r"\.", r"\1", r"\141"],
]


def matches(tf, texts, pattern):
    found = tf.strings.regex_full_match(texts, pattern)
    replaced = [tf.strings.regex_replace(texts, pattern, r"<\0>", every) for every in (True, False)]
    return [each.numpy().tolist() for each in (found, *replaced)]


def test_a_pattern_gives_tensorflows_result_or_is_refused():
    rng, agreed = random.Random(0), 0
    texts = ["".join(rng.choices("aabAK\u212a éÉ.\n1_-\v{", k=n % 7)) for n in range(40)]
    for _ in range(300):
        pattern = "".join(rng.choices(PIECES, k=rng.randrange(1, 6)))
        try:
            found = matches(ours, texts, pattern)
        except ours.errors.InvalidArgumentError:
            continue
        assert found == matches(real, texts, pattern), pattern
        agreed += 1
    assert agreed > 120


def entries(tf, path, key, value, settings):
    fields = tf.as_dtype(key[0]), key[1], tf.as_dtype(value[0]), value[1]
    initializer = tf.lookup.TextFileInitializer(str(path), *fields, **settings)
    table = tf.lookup.StaticHashTable(initializer, "" if value[0] == "string" else -1)
    keys, values = (each.numpy().tolist() for each in table.export())
    return dict(zip(keys, values, strict=True)), int(table.size())


@pytest.mark.parametrize(
    ("key", "value", "settings"),
    [
        (("string", -2), ("int64", -1), {"value_index_offset": 5}),
        (("string", 0), ("float32", 1), {"vocab_size": 2}),
        (("int64", -1), ("string", 0), {"delimiter": " ", "value_index_offset": 1}),
        (("int64", 1), ("string", -2), {}),
    ],
)
def test_tables_from_text_files(tmp_path, key, value, settings):
    (path := tmp_path / "words.txt").write_bytes(b"a\t1\nb\r\t2\r\nc c\t3")
    assert entries(ours, path, key, value, settings) == entries(real, path, key, value, settings)


@pytest.mark.parametrize("tf", [ours, real])
@pytest.mark.parametrize("text", [b"a\t1\n\nb\t2\n", b"a\t1\n", b"a\t1\nb\n", b"a\t1\nb\tx\n"])
def test_bad_text_files(tmp_path, tf, text):
    (path := tmp_path / "words.txt").write_bytes(text)
    with pytest.raises(tf.errors.InvalidArgumentError):
        entries(tf, path, ("string", 0), ("int64", 1), {"vocab_size": 2})
