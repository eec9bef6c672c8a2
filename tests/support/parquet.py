"""What the installed pyarrow can keep in a Parquet file."""

import pytest


def skip_unless_kept(array):
    """Older releases store no list view and no null among lists of a fixed size."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pa.BufferOutputStream()
    try:
        pq.write_table(pa.table({"a": array}), file)
        pq.read_table(file.getvalue())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        pytest.skip(f"pyarrow {pa.__version__} cannot keep {array.type} in Parquet: {error}")
