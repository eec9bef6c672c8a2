"""A global shuffle of 100 kB records in an object store, against reading them in order.

S3 is MinIO, which must be on the path, and Cloud Storage a stand-in. Both are on loopback, behind
a link that adds 30 ms to each request.
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks import harness

FILES, RECORDS_IN_FILE, RECORD_BYTES = 8, 500, 100_000
DELAY_SECONDS, LINKS = 0.03, {"1 Gbit/s": 125e6, "no limit": None}


def prepare(folder):
    import feedline as fl

    for number in range(FILES):
        with fl.io.TFRecordWriter(folder / f"part-{number}") as writer:
            writer.write_many([os.urandom(RECORD_BYTES) for _ in range(RECORDS_IN_FILE)])


def passes(folder, root, settings):
    """Records a second and processor seconds a record, for the best of three in each order."""
    import fsspec

    import feedline as fl

    os.environ["FEEDLINE_CACHE_DIR"] = str(folder)
    fsspec.config.conf.update([settings])
    records = fl.TFRecordDataset(f"{root}/part-*")

    def timed(dataset):
        begun, used = time.perf_counter(), time.process_time()
        count = sum(map(len, dataset.batch(32).prefetch()))
        return count / (time.perf_counter() - begun), (time.process_time() - used) / count

    shuffled = records.global_shuffle(seed=0)
    len(shuffled)  # The index is built once for a job.
    return [max(timed(dataset) for _ in range(3)) for dataset in (records, shuffled)]


def report(folder):
    sys.path.append(str(harness.ROOT / "tests"))
    from support.stores import S3, Gcs, minio
    from support.web_server import serving

    lines = []
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        stores = {"S3": S3(stack.enter_context(minio(scratch))), "Cloud Storage": Gcs()}
        stores["S3"].client().mkdir("bucket")
        for name, store in stores.items():
            stack.enter_context(serving(store))
            for path in folder.glob("part-*"):
                store.put(path.name, path.read_bytes())
            for link, speed in LINKS.items():
                store.delay, store.bytes_a_second = DELAY_SECONDS, speed
                (in_order, _), (shuffled, seconds) = harness.in_process(
                    "remote_shuffle", "passes", scratch, store.root, store.settings
                )
                lines.append(
                    f"{name}, {link}: in order {in_order:,.0f} records/s, shuffled "
                    f"{shuffled:,.0f}: {shuffled / in_order:.0%}, at {seconds * 1e3:.2f} ms of "
                    "processor time for each"
                )
    return lines
