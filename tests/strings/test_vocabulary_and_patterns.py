import pickle
import random
import re

import numpy as np
import pytest

import feedline as fl
from feedline import strings
from feedline.values.placeholders import placeholder
from feedline.values.specs import TensorSpec, spec_of


def test_a_vocabulary_takes_every_form_of_words():
    vocabulary = pickle.loads(pickle.dumps(strings.Vocabulary(["a", b"b\0", "é"], -7)))
    assert vocabulary.lookup("é") == 2
    assert vocabulary.lookup(np.array([["a", b"b\0"], [b"b", "x"]], object)).tolist() == [
        [0, 1],
        [-7, -7],
    ]
    assert vocabulary.lookup(strings.split(["a x", ""])).to_list() == [[0, -7], []]
    assert vocabulary.lookup(fl.SparseTensor.from_dense(["", "é"])).values.tolist() == [2]
    assert vocabulary.lookup([]).dtype == np.int64
    assert spec_of(vocabulary.lookup(placeholder(TensorSpec([2], bytes), 0))).dtype == np.int64


def test_unknown_words_go_to_buckets_after_the_known():
    bucket = strings.to_hash_bucket_fast("12", 50)
    for words, asked in (["a"], ["a", "12"]), ([5], [5, 12]):
        vocabulary = strings.Vocabulary(words, num_oov_buckets=50)
        assert vocabulary.lookup(asked).tolist() == [0, 1 + bucket]
        assert len(vocabulary) == 51


@pytest.mark.parametrize("sep", [None, " ", "a", "ab"])
def test_lookup_split_is_a_lookup_of_a_split(sep):
    rng, vocabulary = random.Random(0), strings.Vocabulary(["a", "", "b", "ab"], num_oov_buckets=99)
    for count in range(30):
        lines = ["".join(rng.choices("aab  \t\v\x1c\0é", k=rng.randrange(6))) for _ in range(count)]
        expected = vocabulary.lookup(strings.split(lines, sep))
        assert vocabulary.lookup_split(lines, sep).to_list() == expected.to_list()


def test_a_vocabulary_refuses_mistakes():
    with pytest.raises(ValueError, match="b'a' more than once"):
        strings.Vocabulary(["a", "b", "a"])
    for words, asked in (["a"], [1]), (["a"], np.array([None])), ([1], ["a"]):
        with pytest.raises(TypeError):
            strings.Vocabulary(words).lookup(asked)


def test_a_vocabularys_text_tells_its_words():
    assert repr(strings.Vocabulary(["a"])) == repr(strings.Vocabulary([b"a"]))
    assert repr(strings.Vocabulary(["a"])) != repr(strings.Vocabulary(["b"]))


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"\w+", "été", "é-é"),
        (r"\s", "a\v b", "a\v-b"),
        ("a$", "a\n", "a\n"),
        ("(?m)a$", "a\nab", "-\nab"),
        ("x*", "axb", "-a-b-"),
        ("[[:punct:]]", "a,b", "a-b"),
        ("a{,2}", "aa{,2}", "a-"),
        ("a(?i)k", "aKAk", "-Ak"),
        (r"\Q.*\E", "a.*", "a-"),
    ],
)
def test_patterns_mean_what_they_do_in_re2(pattern, text, expected):
    assert strings.regex_replace(text, pattern, "-") == expected.encode()


@pytest.mark.parametrize(
    "pattern", [r"\p{Greek}", r"\C", "(a*)*", r"\B", "(?=a)", r"(a)\1", "a++", "(", ")", "[a"]
)
def test_patterns_that_would_differ_are_refused(pattern):
    with pytest.raises(ValueError, match="RE2 pattern"):
        strings.regex_full_match("a", pattern)


@pytest.mark.parametrize("rewrite", [r"\2", r"\n", "\\"])
def test_bad_rewrites(rewrite):
    with pytest.raises(ValueError, match="rewrite"):
        strings.regex_replace("a", "(a)", rewrite)


def test_words_past_int64_are_refused_and_not_wrapped():
    with pytest.raises(ValueError, match="int64"):
        fl.strings.Vocabulary(np.array([1, 2**64 - 1], np.uint64))
    assert fl.strings.Vocabulary(np.array([1, 7], np.uint64)).lookup(7) == 1


def test_groups_nest_up_to_the_limit():
    assert fl.strings.regex_full_match("a", "(" * 64 + "a" + ")" * 64)
    with pytest.raises(ValueError, match="max_nesting"):
        fl.strings.regex_full_match("a", "(" * 400 + "a" + ")" * 400)


def test_no_match_is_passed_over_by_its_first_two_bytes():
    rng, atoms = random.Random(0), ["a", "b", "é", ".", "[ab]", "a?", "b*", "(a|éb)", "[^a]", "^"]
    for _ in range(300):
        pattern = "".join(rng.choices(atoms, k=rng.randint(0, 2))) + rng.choice(atoms[:5])
        texts = ["".join(rng.choices("abé x", k=rng.randint(0, 14))) for _ in range(20)]
        expected = [re.sub(pattern, "-", text).encode() for text in texts]
        assert strings.regex_replace(texts, pattern, "-").tolist() == expected, pattern
