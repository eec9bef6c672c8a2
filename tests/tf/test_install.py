import subprocess
import sys

import pytest

import feedline.tf as tf

SCRIPT = """
import multiprocessing
import sys
import tensorflow as tf
import tensorflow.compat.v1 as v1
import tensorflow.compat.v2 as v2
import tensorflow_datasets.public_api as tfds
from tensorflow.io import gfile
import feedline.tf
import beside

def main():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(beside.double, [1]) == [2]
    try:
        import tensorflow.python.framework
    except ModuleNotFoundError as error:
        print(error)
    numbers = tf.data.Dataset.range(int(sys.argv[1])).map(beside.doubled).prefetch(workers=1)
    print(sum(numbers.as_numpy_iterator()))

assert tf is v2 is feedline.tf and v1.Tensor is tf.Tensor and gfile is tf.io.gfile
assert tfds.load
if __name__ == "__main__":
    main()
"""
BESIDE = """
import tensorflow as tf

def double(n):
    return 2 * n

def doubled(n):
    return tf.py_function(double, [n], tf.int64)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_a_script_runs_unedited_and_so_do_its_workers(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "beside.py").write_text(BESIDE)
    done = python("-m", "feedline.tf", tmp_path / "train.py", "4")
    assert done.stdout.splitlines() == [
        "feedline stands in for TensorFlow, and has no tensorflow.python",
        "12",
    ], done.stderr


def test_it_refuses_once_the_real_one_is_loaded(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", object())
    with pytest.raises(RuntimeError, match="tensorflow is already imported"):
        tf.install()


def test_missing_names_say_why():
    with pytest.raises(AttributeError, match=r"tf\.keras is out of feedline's scope"):
        _ = tf.keras
    with pytest.raises(AttributeError, match=r"does not have tf\.data\.experimental\.service"):
        _ = tf.data.experimental.service
    with pytest.raises(AttributeError, match=r"v1\.image\.extract_glimpse, which differs"):
        _ = tf.compat.v1.image.extract_glimpse
