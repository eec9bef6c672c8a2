"""The cost of saving and restoring a shuffle buffer of 5,000 photos."""

import time

DATA = "photos"


def report(folder):
    import feedline as fl

    def start():
        return iter(fl.TFRecordDataset(folder / "photos-*").repeat().shuffle(5_000).batch(64))

    batches, path = start(), folder / "state.ckpt"
    for _ in range(10):
        next(batches)
    begun = time.perf_counter()
    batches.save(path)
    saved = time.perf_counter()
    resumed = start()
    resumed.restore(path)
    restored = time.perf_counter()
    if next(resumed).tolist() != next(batches).tolist():
        raise RuntimeError("the restored stream differs")
    return [
        f"{path.stat().st_size / 1e3:.0f} kB (target 200 kB); saved in "
        f"{(saved - begun) * 1e3:.0f} ms, restored in {(restored - saved) * 1e3:.0f} ms"
    ]
