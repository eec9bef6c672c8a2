"""Pipelines in TensorFlow's idioms. Each takes either library, and a folder with `write_data`'s."""

import collections

import numpy as np

import feedline as fl

FIXED, RANDOM = {}, {}
Point = collections.namedtuple("Point", "x y")


def fixed(function):
    FIXED[function.__name__] = function


def random(function):
    RANDOM[function.__name__] = function


def write_data(folder):
    for shard in range(3):
        with fl.io.TFRecordWriter(folder / f"records-{shard}") as writer:
            for n in range(shard * 10, shard * 10 + 10):
                frames = np.arange(n, n + 12, dtype=np.float32).tobytes()
                example = {"id": n, "tokens": np.arange(n % 5 + 1) + n, "frames": frames}
                writer.write(fl.io.serialize_example(example))
    (folder / "lines").write_text("".join(f"Word{n % 3} and {n}\n" for n in range(12)))
    (folder / "table").write_text("".join(f"{n},{n / 2},w{n}\n" for n in range(9)))


def parsed(tf, folder):
    features = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "tokens": tf.io.VarLenFeature(tf.int64),
        "frames": tf.io.FixedLenFeature([], tf.string),
    }
    files = tf.data.Dataset.list_files(f"{folder}/records-*", shuffle=False)
    records = files.interleave(tf.data.TFRecordDataset, 2, num_parallel_calls=tf.data.AUTOTUNE)
    return records.map(lambda record: tf.io.parse_single_example(record, features))


def tokens(tf, folder):
    return parsed(tf, folder).map(lambda x: tf.cast(tf.sparse.to_dense(x["tokens"]), tf.int32))


def trajectories(tf, folder):
    def frames(x):
        return {"state": tf.reshape(tf.io.decode_raw(x["frames"], tf.float32), [-1, 2])}

    return parsed(tf, folder).map(frames)


@fixed
def python_numbers(tf, folder):
    data = {"i": [1, 2, 3], "f": [0.5, 1, 2], "s": ["a", "b", "c"], "n": np.arange(3.0)}
    return tf.data.Dataset.from_tensor_slices(data).map(lambda x: {**x, "one": 1, "half": 0.5})


@fixed
def structures(tf, folder):
    pairs = tf.data.Dataset.range(7).map(lambda n: [n, Point(n + 1, {"k": [n, n]})])
    return pairs.map(lambda n, point: (point.y["k"] * n, point)).batch(3)


@fixed
def closures_are_read_when_traced(tf, folder):
    dataset = tf.data.Dataset.range(5)
    for factor in 2, 3:
        dataset = dataset.map(lambda n: n * factor)  # noqa: B023
    return dataset


@fixed
def sparse_batches(tf, folder):
    return parsed(tf, folder).filter(lambda x: x["id"] % 4 != 1).batch(4, drop_remainder=True)


@fixed
def padded(tf, folder):
    pairs = tokens(tf, folder).map(lambda x: {"in": tf.concat([[1], x[:3]], 0), "out": x})
    return pairs.padded_batch(4, {"in": [5], "out": tf.TensorShape([None])}, tf.constant(-1))


@fixed
def buckets(tf, folder):
    return tokens(tf, folder).bucket_by_sequence_length(lambda x: tf.shape(x)[0], [3], [2, 3])


@fixed
def ragged(tf, folder):
    return tokens(tf, folder).ragged_batch(4).map(lambda x: (x + 1, x.to_tensor()))


@fixed
def frames_of_trajectories(tf, folder):
    shifted = trajectories(tf, folder).map(lambda x: (x["state"][:-1], x["state"][1:]))
    return shifted.flat_map(lambda *pair: tf.data.Dataset.from_tensor_slices(pair)).batch(16)


@fixed
def nested_function_captures(tf, folder):
    def inner(n):
        scale = n * 10
        return (
            tf.data.Dataset.range(n).map(lambda m: m + scale).filter(lambda m: m != n).take(n - 1)
        )

    return tf.data.Dataset.range(1, 6).interleave(inner, cycle_length=2, block_length=2)


@fixed
def windows(tf, folder):
    pairs = tf.data.Dataset.range(9).map(lambda n: {"a": n, "b": -n}).window(3, 2, 1, True)
    return pairs.flat_map(lambda w: tf.data.Dataset.zip((w["a"].batch(3), w["b"].batch(3))))


@fixed
def reduce_in_a_map(tf, folder):
    def join(window):
        return window.reduce(tf.zeros([0], tf.int32), lambda all, x: tf.concat([all, x], 0))

    return tokens(tf, folder).window(4).map(join)


@fixed
def pipeline_in_a_map(tf, folder):
    def each_frame(x):
        frames = tf.data.Dataset.from_tensor_slices(x).map(lambda frame: frame["state"] * 2)
        return frames.batch(tf.cast(tf.shape(x["state"])[0], tf.int64)).get_single_element()

    return trajectories(tf, folder).take(5).map(each_frame)


@fixed
def groups(tf, folder):
    numbers = tf.data.Dataset.range(11)
    return numbers.group_by_window(lambda n: n % 3, lambda key, ds: ds.batch(key + 1), 3)


@fixed
def running_total(tf, folder):
    totals = tf.data.Dataset.range(9).scan(np.int64(0), lambda total, n: (total + n, total))
    return totals.take_while(lambda total: total < 20).enumerate(1)


@fixed
def branches(tf, folder):
    def collatz(n):
        if n % 2 == 0:
            return n // 2
        return 3 * n + 1

    return tf.data.Dataset.range(12).map(collatz).batch(5)


@fixed
def words(tf, folder):
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["word0", "word1", "and"], [1, 2, 3]), -1
    )
    lines = tf.data.TextLineDataset(f"{folder}/lines")
    return lines.map(lambda line: table.lookup(tf.strings.split(tf.strings.lower(line)))).batch(5)


@fixed
def csv(tf, folder):
    return tf.data.experimental.CsvDataset(f"{folder}/table", [0, tf.float32, [""]]).batch(4)


@fixed
def generator(tf, folder):
    def rows(count):
        return ((n, tf.fill([int(n)], "x")) for n in range(count))

    signature = tf.TensorSpec((), tf.int32), tf.TensorSpec([None], tf.string)
    make = tf.data.Dataset.from_generator
    return tf.data.Dataset.range(4).flat_map(
        lambda n: make(rows, args=[n], output_signature=signature)
    )


@fixed
def python_function(tf, folder):
    def square(n):
        return tf.ensure_shape(tf.numpy_function(lambda m: m * m, [n], tf.int64), ())

    return tf.data.Dataset.range(6).map(square).batch(4)


@fixed
def skipped_errors(tf, folder):
    return tf.data.Dataset.range(-4, 5).map(lambda n: 12 // n).ignore_errors().batch(3)


@fixed
def padded_evaluation(tf, folder):
    data = tf.data.Dataset.from_tensor_slices({"x": np.ones((3, 2), np.float32)})
    return data.apply(tf.data.experimental.pad_to_cardinality(5)).batch(2)


@fixed
def batched_features(tf, folder):
    features = {"id": tf.io.FixedLenFeature([], tf.int64), "tokens": tf.io.RaggedFeature(tf.int64)}
    make = tf.data.experimental.make_batched_features_dataset
    return make(f"{folder}/records-*", 4, features, label_key="id", num_epochs=2, shuffle=False)


@fixed
def seeded_numbers(tf, folder):
    plain = tf.data.Dataset.random(7)
    tf.random.set_seed(0)
    under_global_seed = tuple(map(tf.data.Dataset.random, (0, 2**40)))
    tf.random.set_seed(None)
    return tf.data.Dataset.zip((plain, *under_global_seed)).batch(3).take(4)


@fixed
def chosen(tf, folder):
    parts = [tf.data.Dataset.from_tensors(name).repeat() for name in "ab"]
    return tf.data.Dataset.choose_from_datasets(
        parts, tf.data.Dataset.range(6).map(lambda n: n % 2)
    )


@random
def noise(tf, folder):
    noisy = trajectories(tf, folder).map(lambda x: x["state"] + tf.random.normal([6, 2]))
    return noisy.repeat(2).shuffle(7).batch(8)


@random
def thinning(tf, folder):
    return tf.data.Dataset.range(40).filter(lambda n: tf.random.uniform([]) < 0.5).batch(3)


@random
def random_nested_datasets(tf, folder):
    def inner(n):
        count = tf.random.uniform([], 2, 6, tf.int64)
        return tf.data.Dataset.range(count).shuffle(9).map(lambda m: (n, m, tf.random.uniform([])))

    return tf.data.Dataset.range(6).interleave(inner, 2).shuffle(4)


@random
def shuffle_in_a_map(tf, folder):
    def order(n):
        return tf.data.Dataset.range(n + 8).shuffle(20).batch(20).get_single_element()

    return tf.data.Dataset.range(6).map(order)


@random
def random_walk(tf, folder):
    def step(place, n):
        return (place + tf.random.normal([]),) * 2

    return tf.data.Dataset.range(10).scan(0.0, step)


@fixed
def reduced_by_key(tf, folder):
    experimental = tf.data.experimental
    total = experimental.Reducer(lambda key: key * 100, lambda sum, n: sum + n, lambda sum: -sum)
    totals = tf.data.Dataset.from_tensor_slices(np.array([5, 1, 3, 8, 4, 0, 2]))
    return totals.apply(experimental.group_by_reducer(lambda n: n % 3, total))


@fixed
def tables_from_datasets(tf, folder):
    words = tf.data.Dataset.from_tensor_slices(["and", "Word1", "3"])
    numbers = tf.data.experimental.index_table_from_dataset(words, 2, vocab_size=2)
    names = tf.data.experimental.table_from_dataset(
        words.enumerate(), default_value="?", key_dtype=tf.int64
    )
    lines = tf.data.TextLineDataset(f"{folder}/lines")
    return lines.map(lambda line: numbers.lookup(tf.strings.split(line))).map(
        lambda found: (found, names.lookup(found))
    )


@fixed
def tables_that_are_filled(tf, folder):
    points = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0, -1.0])
    points.insert(["and", "3", "Word1", "and"], tf.reshape(tf.range(8.0), [4, 2]))
    points.remove(tf.constant(["3"]))
    numbers = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "", "$")
    numbers.insert_or_assign(["Word2"], [7])
    words = tf.data.TextLineDataset(f"{folder}/lines").map(tf.strings.split)
    return words.map(lambda each: (points.lookup(each), numbers[each], points.size()))
