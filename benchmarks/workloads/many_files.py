"""The clicks pipeline over 1,000 and 10,000 files of 40 records, and its state half way."""

import time
from itertools import islice

from benchmarks import harness
from benchmarks.workloads import clicks

COUNTS, RECORDS_IN_FILE = (1_000, 10_000), 40


def prepare(folder):
    for count in COUNTS:
        clicks.write_files(folder / str(count), count, RECORDS_IN_FILE)


def resume(folder):
    start_pass, path = clicks.feedline(folder), folder / "state.ckpt"
    batches = iter(start_pass())
    for _ in islice(batches, int(folder.name) * RECORDS_IN_FILE // 2048):
        pass
    begun = time.perf_counter()
    batches.save(path)
    saved = time.perf_counter()
    iter(start_pass()).restore(path)
    return path.stat().st_size, saved - begun, time.perf_counter() - saved


def report(folder):
    lines = []
    for count in COUNTS:
        data = str(folder / str(count))
        found = harness.in_process("clicks", "measure", data, "feedline", 3, {})
        size, saving, restoring = harness.in_process("many_files", "resume", data)
        lines.append(
            f"{count:,} files: {found['rate']:,.0f} records/s in {found['mb']:.0f} MB; a state of "
            f"{size / 1e3:.0f} kB, first saved in {saving:.2f} s, restored in {restoring:.2f} s"
        )
    return lines
