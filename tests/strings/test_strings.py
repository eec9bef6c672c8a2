import functools

import numpy as np
import pytest

from feedline import strings
from feedline.errors import ParseError
from feedline.values.placeholders import placeholder
from feedline.values.specs import RaggedTensorSpec, TensorSpec, merge_specs, spec_of


def test_the_example_in_tensorflows_documentation():
    assert strings.to_hash_bucket_fast(["Hello", "TensorFlow", "2.x"], 3).tolist() == [0, 2, 2]


def test_the_example_in_the_siphash_paper():
    key = [0x0706050403020100, 0x0F0E0D0C0B0A0908]
    bucket = strings.to_hash_bucket_strong(bytes(range(15)), 2**63 - 1, key)
    assert bucket == 0xA129CA6149BE45E5 % (2**63 - 1)


def test_every_spelling_of_a_string_hashes_alike():
    spellings = [["é"], np.array(["é"]), np.array(["é".encode()]), np.array(["é"], object)]
    expected = [strings.to_hash_bucket_fast("é".encode(), 2**40)]
    for spelling in spellings:
        assert strings.to_hash_bucket_fast(spelling, 2**40).tolist() == expected
    assert len(set(strings.to_hash_bucket_fast([b"a", b"a\0"], 2**40))) == 2


def test_split_and_join_undo_each_other():
    assert strings.split(" a  b ").tolist() == [b"a", b"b"]
    lines = [b"a,,b\0", b"", b"c"]
    parts = strings.split(lines, ",")
    assert parts.to_list() == [[b"a", b"", b"b\0"], [b""], [b"c"]]
    assert strings.reduce_join(parts, -1, separator=",").tolist() == lines
    assert strings.reduce_join(strings.bytes_split(lines), 1).tolist() == lines
    points = strings.unicode_decode(lines, "UTF-8")
    assert strings.unicode_encode(points, "UTF-8").tolist() == lines


def test_no_strings():
    assert strings.split([]).to_list() == []
    assert strings.split(np.empty((2, 0), object)).to_list() == [[], []]
    assert strings.length([]).dtype == np.int32
    assert strings.to_hash_bucket_fast([], 5).shape == (0,)
    assert strings.reduce_join(np.empty((2, 0), object), 1).tolist() == [b"", b""]


@pytest.mark.parametrize("text", [b"", b"x", b"1_0", b"1.5", b"3000000000"])
def test_to_number_names_the_string(text):
    with pytest.raises(ParseError, match="as int32") as caught:
        strings.to_number([b"1", text], np.int32)
    assert caught.value.index == 1


def test_bad_arguments():
    for function in (strings.split, strings.length, lambda x: strings.to_hash_bucket_fast(x, 5)):
        with pytest.raises(TypeError, match="Expected strings, not int"):
            function(np.arange(3))
    with pytest.raises(ValueError, match="num_buckets"):
        strings.to_hash_bucket_fast(b"a", 0)
    with pytest.raises(ParseError, match="String 1"):
        strings.unicode_decode([b"a", b"\xff"], "UTF-8", "strict")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: strings.split(strings.lower(x)), TensorSpec([None], bytes)),
        (lambda x: strings.split(strings.join([b"<s>", x])), TensorSpec([None], bytes)),
        (lambda x: strings.split([x, x]), RaggedTensorSpec([2, None], bytes)),
        (lambda x: strings.to_number(strings.split(x), "i8"), TensorSpec([None], np.int64)),
        (lambda x: strings.unicode_decode(x, "UTF-8"), TensorSpec([None], np.int32)),
        (lambda x: strings.to_hash_bucket_fast(strings.split(x), 9), TensorSpec([None], np.int64)),
    ],
)
def test_placeholders_give_the_output_type(function, expected):
    texts = [placeholder(TensorSpec([], bytes), variant) for variant in range(4)]
    assert functools.reduce(merge_specs, [spec_of(function(text)) for text in texts]) == expected
