"""The cost of saving and restoring the robot example's shuffle buffer of steps."""

import time

from benchmarks.workloads.episodes import FOLDER

DATA = "episodes"
BUFFERS = 5_000, 100_000


def measure(folder, buffer_size):
    from examples.robot_episodes import make_dataset

    def start():
        return iter(make_dataset(folder / FOLDER, buffer_size).prefetch())

    batches, path = start(), folder / "state.ckpt"
    for _ in range(100):
        next(batches)
    begun = time.perf_counter()
    batches.save(path)
    pause = time.perf_counter() - begun
    expected = next(batches)
    batches.close()
    begun = time.perf_counter()
    resumed = start()
    resumed.restore(path)
    first = next(resumed)
    restoring = time.perf_counter() - begun
    if (first["history"] != expected["history"]).any():
        raise RuntimeError("the restored stream differs")
    return (
        f"{buffer_size:,} steps: {path.stat().st_size / 1e3:.0f} kB; saved in "
        f"{pause * 1e3:.0f} ms, restored in {restoring * 1e3:.0f} ms"
    )


def report(folder):
    return [measure(folder, buffer_size) for buffer_size in BUFFERS]
