import pickle
import sys

import cloudpickle
import numpy as np
import pytest

import feedline.tf as tf
from feedline.tf.control.slots import Slots
from feedline.tf.core import blocks, tracing

Dataset = tf.data.Dataset


def results(function, values=(3, 0, 5, 1, 4)):
    found = Dataset.from_tensor_slices(list(values)).map(function).as_numpy_iterator()
    return [tf.nest.map_structure(lambda leaf: np.asarray(leaf).tolist(), each) for each in found]


def test_a_loop_widens_the_shapes_of_its_variables():
    def doubled(n):
        step = lambda i, x, y: (i + 1, tf.concat([x, x], 0), x)  # noqa: E731
        _, x, y = tf.while_loop(lambda i, *_: i < n, step, (0, tf.ones(1), tf.ones(1)))
        assert x.shape == y.shape == [None]
        return tf.size(x), tf.size(y)

    assert results(doubled) == [(8, 4), (1, 1), (32, 16), (2, 1), (16, 8)]


def test_a_loop_refuses_a_variable_that_changes_type():
    with pytest.raises(TypeError, match="loop's variables must have one type"):
        results(lambda n: tf.while_loop(lambda x: x < 3, lambda x: tf.cast(x, tf.float32), [n]))


def test_every_step_and_item_draws_anew_and_alike_by_row_and_by_block():
    def draws(_):
        step = lambda i, x: (i + 1, tf.concat([x, tf.random.uniform([1])], 0))  # noqa: E731
        _, looped = tf.while_loop(lambda i, _: i < 3, step, (0, tf.zeros([0])))
        mapped = tf.map_fn(lambda _: tf.random.uniform([]), looped)
        scanned = tf.scan(lambda *_: tf.random.uniform([]), tf.zeros(3), 0.0)
        chosen = tf.cond(looped[0] > 0.5, lambda: tf.random.uniform([1]), lambda: looped[:1] / 3)
        return tf.concat([looped, mapped, scanned, chosen], 0)

    spec = tf.TensorSpec([], tf.int32).inner
    program = tracing.trace(draws, [spec], lambda f, values: f(*values)).program
    keys, zeros = np.arange(6, dtype=np.uint64), np.zeros(6, np.int32)
    by_row = np.array([program.run([zeros[0, ...], np.asarray(key)])[0] for key in keys])
    (block,) = pickle.loads(pickle.dumps(program)).run_block(6, [zeros, keys])
    assert np.array_equal(by_row, blocks.as_stacked(block, 6))
    assert len(np.unique(by_row)) == by_row.size


def test_effects_run_once_for_each_element_even_if_all_inputs_are_constant():
    calls = []

    def note(n):
        tf.map_fn(
            lambda x: tf.py_function(lambda x: calls.append(int(x)) or x, [x], x.dtype), tf.range(2)
        )
        tf.cond(n > 2, lambda: tf.py_function(lambda: calls.append("big"), [], []), list)
        return n

    results(note, [3, 0])
    assert sorted(calls, key=str) == [0, 0, 1, 1, "big"]


def test_a_python_function_keeps_its_errors_and_its_results_are_checked():
    with pytest.raises(ZeroDivisionError):
        results(lambda n: tf.numpy_function(lambda n: 1 // int(n), [n], tf.int64))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Tout"):
        results(lambda n: tf.numpy_function(lambda n: 1.5, [n], tf.float32))


def test_slots_are_values_and_a_chain_of_writes_copies_nothing():
    versions = [Slots(0)]
    for index in range(50):
        versions.append(versions[-1].written(index, np.array(index)))
    assert versions[-1]._table is versions[1]._table
    other = versions[10].written(3, np.array(-1))
    assert (other.get(3), other.get(10), versions[10].get(3), versions[10].get(10)) == (
        -1,
        None,
        3,
        None,
    )
    assert pickle.loads(pickle.dumps(versions[2])).values() == {0: 0, 1: 1}
    for _ in range(500):
        other = other.written(0, np.array(7))
    assert other._version < 30


def test_print_writes_each_element(capsys):
    def shown(n):
        tf.print("n:", {"n": tf.range(n)}, tf.constant([[0.5], [2.0]]), output_stream=sys.stdout)
        return n

    results(shown, [8])
    assert capsys.readouterr().out == "n: {'n': [0 1 2 ... 5 6 7]} [[0.5]\n [2]]\n"


def test_function_works_on_methods_and_init_scope_runs_at_once():
    class Scale:
        @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
        def __call__(self, n):
            with tf.init_scope():
                assert tf.executing_eagerly()
                factor = int(tf.numpy_function(lambda: 2, [], tf.int64))
            return n * factor

    assert Scale()(4).numpy() == 8
    assert results(Scale(), [1, 2]) == [2, 4]
    with pytest.raises(TypeError, match="input_signature"):
        Scale()([1, 2])


def test_a_variable_cannot_change_once_it_is_traced():
    step = tf.Variable(1)
    step.assign_add(2)
    assert results(lambda n: n * step, [1, 2]) == [3, 6]
    with pytest.raises(NotImplementedError, match="cannot change"):
        step.assign(0)


def test_loops_over_datasets():
    def sums(n):
        total, seen = 0, tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        numbers = Dataset.from_tensor_slices(tf.range(n + 1))
        for value in numbers:
            total += value
            seen = seen.write(seen.size(), total)
        for i, value in enumerate(numbers.repeat()):
            if i == 3:
                break
            total += value
        return total, seen.stack()

    assert results(sums, [1, 3]) == [(2, [0, 1]), (9, [0, 1, 3, 6])]


def test_enumerate_and_zip_go_over_traced_lengths():
    def weighted(n):
        total = 0
        for i, (a, b) in enumerate(zip(tf.range(n), tf.range(1, 4), strict=False), 1):
            total += i * a * b
        return total

    assert results(weighted, [0, 2, 9]) == [0, 4, 22]


def test_a_branch_that_changes_a_dict_leaves_the_other_its_own():
    def bump(features):
        features["n"] += 100
        return features

    def choose(n):
        features = {"n": n}
        if n > 2:  # noqa: SIM108
            features = bump(features)
        else:
            features = bump(bump(features))
        return features["n"]

    assert results(choose, [3, 0]) == [103, 200]


def test_converted_code_keeps_the_meaning_of_other_syntax():
    calls = 0

    def varied(n: tf.Tensor, *rest: int, scale: float = 2, **named: int) -> dict[str, tf.Tensor]:
        """A docstring."""
        nonlocal calls
        import math

        calls += 1
        first, *others = [k * scale for k in range(3) if k != 1]
        result: dict = {f"{key!s:>2}": n for key in ("a", "b")}
        try:
            del result["c"]
        except KeyError:
            first += math.floor(1.5)
        finally:
            first += len(locals()) > 0
        for key in result:
            with tf.name_scope(key):
                if n > 2:
                    result[key] = result[key][...] + first + sum(each for each in others)
        assert not rest + tuple(named), "no more arguments"
        return {**result, "c": (lambda m=1: n if n > m else -n)()}

    assert results(varied, [3, 1]) == [{" a": 9, " b": 9, "c": 3}, {" a": 1, " b": 1, "c": -1}]
    assert calls == 2


def unset(n):
    if n > 2:
        value = n
    return value


def no_return(n):  # noqa: RET503
    if n > 2:
        return n


def never_set(n):
    for i in tf.range(n):
        last = i
    return last


def python_break(n):
    for i in range(3):
        if i > n:
            break
    return n


def generator(n):
    return next(each for each in [n] if each > 0)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (unset, UnboundLocalError, "only one branch"),
        (no_return, ValueError, "no_return must return a value on every path"),
        (never_set, ValueError, "at least once, to set last"),
        (python_break, NotImplementedError, "needs a loop over a tensor"),
        (generator, TypeError, "Python bool"),
        (tf.autograph.experimental.do_not_convert(unset), TypeError, "Python bool"),
        (eval("lambda n: n if n > 0 else -n"), TypeError, "source code is not available"),
    ],
)
def test_what_cannot_be_converted_says_so(function, error, message):
    with pytest.raises(error, match=message):
        results(function)


def test_a_python_function_defined_in_converted_code_can_go_to_another_process():
    def outer(n):
        def inner(n):
            return abs(n) if n < 0 else n + 1

        return tf.py_function(inner, [n], tf.int32) if n != 0 else n

    spec = tf.TensorSpec([], tf.int32).inner
    program = tracing.trace(outer, [spec], lambda f, values: f(*values)).program
    assert pickle.loads(cloudpickle.dumps(program)).run([np.array(-2, np.int32)]) == [2]
