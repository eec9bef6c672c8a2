import pytest
from support.pipelines import run_measured
from support.platforms import needs_system_malloc

from feedline.io.heap import malloc_trim

PROGRAM = """
import collections, concurrent.futures, feedline.io.heap
feedline.io.heap._REST_FACTOR = 0  # So that the result does not depend on speed.
feature = fl.features.Sequence(bytes)
episode = feature.serialize_example([bytes(10_000)] * 100)
with fl.io.TFRecordWriter(sys.argv[1]) as writer:
    writer.write_many([bytes(10_000)] * 100)
records = fl.TFRecordDataset(sys.argv[1]).repeat().batch(100)
batches = iter(records)
buffer, stragglers = collections.deque(maxlen=50), []

def fill():
    for _ in range(buffer.maxlen):
        buffer.append({megabyte})
    stragglers.append(buffer[-1][-1])

before = peak()
for thread in [concurrent.futures.ThreadPoolExecutor(1) for _ in range(6)]:
    thread.submit(fill).result()
print(peak() - before)
"""


@pytest.mark.skipif(malloc_trim() is None, reason="only glibc's heaps are trimmed")
@pytest.mark.parametrize(
    "megabyte", ["feature.deserialize_example(episode)", "next(batches)", "records[0]"]
)
@needs_system_malloc
def test_a_buffer_that_threads_fill_in_turn_is_paid_for_once(megabyte, tmp_path):
    assert 45 < float(run_measured(PROGRAM.format(megabyte=megabyte), tmp_path / "records")) < 150
