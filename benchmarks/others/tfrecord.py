"""The `tfrecord` package, read through PyTorch's DataLoader."""

from itertools import chain

import numpy as np

from benchmarks.others import WORKERS, resized_photo
from benchmarks.workloads import clicks as click_data
from benchmarks.workloads import photos as photo_data
from benchmarks.workloads import write as write_data

CLICK_KINDS = dict.fromkeys(click_data.FLOATS, "float")
CLICK_KINDS |= dict.fromkeys(["label", *click_data.IDS], "int")


def loader(paths, kinds, prepare, batch_size, collate):
    import tfrecord
    from torch.utils import data

    class Examples(data.IterableDataset):
        def __iter__(self):
            own = paths[data.get_worker_info().id :: WORKERS]
            return prepare(chain(*[tfrecord.tfrecord_loader(path, None, kinds) for path in own]))

    batches = data.DataLoader(Examples(), batch_size, num_workers=WORKERS, collate_fn=collate)
    return batches.__iter__


def clicks(folder):
    from tfrecord import shuffle_iterator

    def collate(rows):
        return {name: np.concatenate([row[name] for row in rows]) for name in CLICK_KINDS}

    def shuffled(rows):
        return shuffle_iterator(rows, 10_000)

    return loader(click_data.files(folder), CLICK_KINDS, shuffled, 1024, collate)


def photos(folder):
    def decoded(rows):
        return ((resized_photo(row["image"]), row["label"][0]) for row in rows)

    return loader(photo_data.files(folder), {"image": "byte", "label": "int"}, decoded, 64, None)


def write(folder):
    import tfrecord

    columns = click_data.columns(write_data.RECORDS, 0)

    def write_all():
        lists = {name: column.tolist() for name, column in columns.items()}
        writer = tfrecord.TFRecordWriter(str(folder / "tfrecord"))
        for row in range(write_data.RECORDS):
            writer.write({name: (lists[name][row], kind) for name, kind in CLICK_KINDS.items()})
        writer.close()
        return [folder / "tfrecord"]

    return write_all
