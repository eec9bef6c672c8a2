import random

import numpy as np
import pytest
import tensorflow as tf

import feedline as fl
from feedline.testing import assert_equal

NUMBERS = [" 1 ", "+1", "-0", "0x10", "1.0", "1e3", "1e", ".5", "5.", "inf", "-Infinity", "nan"]
NUMBERS += ["1e-50", "  ", "\t1", "1 2", "2147483648", "1_0", "--1", "+-1", "++1", "+ 1", "1f"]
NUMBERS += ["0x1p3", "0." + "1" * 40, '"1"', '""', "007", "9223372036854775808", "1e-45", "."]


def outcome(read):
    try:
        return read()
    except (tf.errors.InvalidArgumentError, fl.ParseError):
        return None


def compare(records, defaults, **options):
    theirs = outcome(lambda: [x.numpy() for x in tf.io.decode_csv(records, defaults, **options)])
    assert_equal(outcome(lambda: fl.io.decode_csv(records, defaults, **options)), theirs, records)
    return theirs is not None


@pytest.mark.parametrize("default", [7, 7.0, np.int64(7), np.float64(7), [], [""]])
def test_spellings_of_numbers(default):
    for text in NUMBERS:
        if text in ("1.0", "5.") and isinstance(default, int | np.integer):
            assert outcome(lambda text=text: tf.io.decode_csv(text, [default])) is None
            assert fl.io.decode_csv(text, [default]) == [float(text)]
        else:
            compare(text, [default])


def test_floats_round_to_the_same_bits():
    rng = np.random.default_rng(0)
    values = rng.normal(size=5000) * 10.0 ** rng.integers(-40, 37, 5000)
    records = [f"{value:.{n % 20}e},{value:.{n % 20}e}" for n, value in enumerate(values)]
    assert compare(records, [0.0, np.float64(0)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"na_value": "a"},
        {"use_quote_delim": False},
        {"field_delim": "a"},
    ],
)
def test_random_records_parse_or_fail_alike(options):
    rng = random.Random(0)
    # TensorFlow drops line breaks that start a field, where feedline refuses them.
    pieces = [*'aab,,""', "b\n"]
    records = ["".join(rng.choices(pieces, k=rng.randint(1, 8))) for _ in range(1500)]
    assert sum(compare(record, ["x", "y"], **options) for record in records) > 50


@pytest.mark.parametrize(
    ("name", "defaults", "options"),
    [
        ("csv-adult/adult_test.csv", [0, "?", 0], {"select_cols": [0, 1, 12]}),
        ("csv-penguins/penguins_processed.csv", [0, np.float64(0), 0.0], {"exclude_cols": [1, 3]}),
        ("csv-taxi/data.csv", [-1.0] * 13 + ["", "none"] + [-1.0] * 3, {}),
    ],
)
def test_real_tables(corpus, name, defaults, options):
    path = str(corpus / name)
    theirs = tf.data.experimental.CsvDataset(path, defaults, header=True, **options)
    ours = fl.experimental.CsvDataset(path, defaults, header=True, **options)
    assert_equal(list(ours.batch(1000)), list(theirs.batch(1000).as_numpy_iterator()))


def test_selected_columns():
    assert compare(['1,"x,y",3,more"', '4,"",'], [0, 0], select_cols=[0, 2])
    assert not compare("1,2", [0, 0], select_cols=[0, 2])


def test_files_that_tensorflow_reads_give_the_same_rows(tmp_path):
    rng, path, compared = random.Random(1), str(tmp_path / "t.csv"), 0
    cells = ["", "a", '""', '"a\nb"', '"\r\n"', '"a,""b"""', "NA", " "]
    for _ in range(220):
        width, header = rng.randint(1, 3), rng.random() < 0.5
        rows = [",".join(rng.choices(cells, k=width)) for _ in range(rng.randint(2, 5))]
        if any(row == rows[0] or set(row) == {","} for row in rows[1:]) or set(rows[0]) == {","}:
            continue  # feedline skips bare delimiters and repeats of the header.
        with open(path, "w", newline="") as file:
            file.write("".join(row + rng.choice(["\n", "\r\n", "\r"]) for row in rows))
        options = {"record_defaults": ["?"] * width, "header": header, "na_value": "NA"}
        theirs = tf.data.experimental.CsvDataset(path, **options)
        assert list(fl.CsvDataset(path, **options)) == list(theirs.as_numpy_iterator())
        compared += len(rows)
    assert compared > 400
