"""A global shuffle of 100 kB records in an object store, against reading them in order.

The stores are on loopback, behind a link that adds 30 ms to each request. MinIO, which must be on
the path, spends more processor time on a small range than its client does, so S3 has a stand-in
in memory too, as Cloud Storage has.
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


def s3_in_memory():
    from support.stores import Store, ranged

    class S3InMemory(Store):
        root = "s3://bucket"

        def answer(self, request, path, query, body):
            if "list-type" in query:
                entry = "<Contents><Key>{}</Key><Size>{}</Size><ETag>1</ETag></Contents>"
                entries = "".join(
                    entry.format(name, len(data))
                    for name, data in sorted(self.objects.items())
                    if name.startswith(query.get("prefix", ""))
                )
                return "list", 200, {}, f"<ListBucketResult>{entries}</ListBucketResult>".encode()
            if data := self.objects.get(path.removeprefix("/bucket/")):
                return ranged(request, data, {"ETag": "1"})
            return "read", 404, {}, b""

    store = S3InMemory()
    store.settings = "s3", {"endpoint_url": store.endpoint, "key": "dummy", "secret": "dummy"}
    return store


def report(folder):
    sys.path.append(str(harness.ROOT / "tests"))
    from support.stores import S3, Gcs, minio
    from support.web_server import serving

    lines = []
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        real = S3(stack.enter_context(minio(scratch)))
        real.client().mkdir("bucket")
        stores = {"S3 stand-in": s3_in_memory(), "Cloud Storage stand-in": Gcs(), "MinIO": real}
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
