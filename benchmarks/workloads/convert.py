"""`feedline convert` from CSV to 8 shards, at 50,000 rows of clicks and at ten times as many."""

import csv
import json
import time
from contextlib import redirect_stdout
from io import StringIO

from benchmarks.harness import in_process, peak_megabytes
from benchmarks.workloads import clicks

SIZES = 50_000, 500_000
PIECE = 10_000


def table(folder, rows):
    return folder / f"clicks-{rows}.csv"


def prepare(folder):
    """As in click logs, the ids are hexadecimal text."""
    for rows in SIZES:
        with table(folder, rows).open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["label", *clicks.FLOATS, *clicks.IDS])
            for seed in range(rows // PIECE):
                columns = clicks.columns(PIECE, seed)
                floats = [map("{:.6f}".format, columns[name].tolist()) for name in clicks.FLOATS]
                ids = [map("{:08x}".format, columns[name].tolist()) for name in clicks.IDS]
                writer.writerows(zip(columns["label"].tolist(), *floats, *ids, strict=True))


def convert(folder, rows):
    """Seconds, which leave out the imports, and the peak memory of the process."""
    import feedline.cli.convert.tables  # noqa: F401
    from feedline.cli.app import app

    arguments = [str(table(folder, rows)), str(folder / "shards@8"), "--overwrite", "--json"]
    began = time.perf_counter()
    with redirect_stdout(StringIO()) as printed:
        app(["convert", *arguments], standalone_mode=False)
    seconds = time.perf_counter() - began
    if (written := json.loads(printed.getvalue())["rows"]) != rows:
        raise RuntimeError(f"{written} of {rows} rows were written")
    return seconds, peak_megabytes()


def report(folder):
    runs = [in_process("convert", "convert", str(folder), rows) for rows in SIZES]
    lines = [
        f"{rows:,} rows ({table(folder, rows).stat().st_size / 1e6:.0f} MB): "
        f"{rows / seconds:,.0f} rows/s in {megabytes:.0f} MB"
        for rows, (seconds, megabytes) in zip(SIZES, runs, strict=True)
    ]
    time_ratio, memory_ratio = (large / small for small, large in zip(*runs, strict=True))
    return [
        *lines,
        f"ten times the rows: {time_ratio:.1f}x the time, {memory_ratio:.2f}x the memory",
    ]
