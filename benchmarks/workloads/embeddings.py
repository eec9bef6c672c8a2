"""Lookups that insert into an empty table: 200 calls of 16,384 Zipf ids, 64 floats a row.

TensorFlow is handed its matrix ready made, holding feedline's first rows in order of first use.
So the outputs can be compared, and only feedline is timed allocating and filling rows.
"""

import numpy as np

from benchmarks import SCALE

UNIT, TARGET = "ids", 4
DIM = 64


def prepare(folder):
    import feedline as fl

    ids = np.random.default_rng(0).zipf(1.1, (200 * SCALE, 16_384))
    keys, first_use = np.unique(ids, return_index=True)
    np.save(folder / "ids.npy", ids)
    np.save(folder / "rows.npy", fl.tables.EmbeddingTable(DIM).lookup(keys[np.argsort(first_use)]))


def feedline(folder):
    import feedline as fl

    batches = np.load(folder / "ids.npy")
    return lambda: map(fl.tables.EmbeddingTable(DIM).lookup, batches)


def tensorflow(folder):
    import tensorflow as tf

    batches = np.load(folder / "ids.npy")
    matrix = tf.Variable(np.load(folder / "rows.npy"))
    index = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, -1, -2)
    keys, values = (np.array(buckets) for buckets in index.export())

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def lookup(ids):
        rows = tf.reshape(index.lookup(ids), [-1])
        missing = tf.where(rows < 0)
        new, places = tf.unique(tf.gather_nd(ids, missing), tf.int64)
        first = index.size()
        index.insert(new, first + tf.range(tf.size(new, tf.int64)))
        return tf.gather(matrix, tf.tensor_scatter_nd_update(rows, missing, first + places))

    def start():
        # The table takes over the buffers that it imports, so it is given copies.
        handle = index.resource_handle
        tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=keys.copy(), values=values.copy())
        return map(lookup, batches)

    return start


def count(rows):
    return len(rows)


def checksum(rows):
    return int(np.asarray(rows).view(np.uint32).sum(axis=1, dtype=np.int64) @ np.arange(len(rows)))
