"""Grain, which leaves parsing to protobuf."""

import numpy as np

from benchmarks.others import WORKERS, resized_photo
from benchmarks.workloads import clicks as click_data
from benchmarks.workloads import photos as photo_data


def pipeline(paths, make_batches):
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    files = grain.MapDataset.source(paths).map(grain.experimental.TFRecordIterDataset)
    records = grain.experimental.InterleaveIterDataset(files, cycle_length=1)
    return make_batches(records).mp_prefetch(grain.MultiprocessingOptions(WORKERS)).__iter__


def features_of(records):
    from feedline.train import Example

    return [Example.FromString(record).features.feature for record in records]


def click_batch(records):
    rows = features_of(records)
    floats = {k: [row[k].float_list.value[0] for row in rows] for k in click_data.FLOATS}
    ids = {k: [row[k].int64_list.value[0] for row in rows] for k in ["label", *click_data.IDS]}
    return {k: np.array(floats[k], np.float32) for k in floats} | {k: np.array(ids[k]) for k in ids}


def photo_batch(records):
    rows = features_of(records)
    images = [resized_photo(row["image"].bytes_list.value[0]) for row in rows]
    return np.stack(images), np.array([row["label"].int64_list.value[0] for row in rows])


def clicks(folder):
    from grain.experimental import WindowShuffleIterDataset

    def make_batches(records):
        shuffled = WindowShuffleIterDataset(records, window_size=10_000, seed=0)
        return shuffled.batch(1024, batch_fn=click_batch)

    return pipeline(click_data.files(folder), make_batches)


def photos(folder):
    return pipeline(photo_data.files(folder), lambda ds: ds.batch(64, batch_fn=photo_batch))
