"""Datasets of the formats in which text and media corpora come."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.dataset.dataset import Dataset
from feedline.dataset.readers import RecordDataset, column_names
from feedline.io.files import PathsArg
from feedline.io.files.patterns import with_braces_expanded
from feedline.io.records.encodings import checked_encoding
from feedline.io.records.json_rows import JsonFormat
from feedline.io.records.tar_samples import TarFormat
from feedline.ops.decoded import DecodedRows
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec


class JsonLinesDataset(RecordDataset):
    """The objects in files of JSON Lines, or of one JSON array, each as a dict.

    Text becomes `bytes`, numbers int64 or float64, and lists of one type arrays. Only `columns`
    are kept, if given. `defaults` has values for keys that are absent or null. With
    `output_signature`, a dict of specs, rows have just its keys and types. The other arguments
    are `TFRecordDataset`'s.
    """

    def __init__(
        self,
        filenames: PathsArg | Dataset,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        defaults: Mapping[str, Any] | None = None,
        output_signature: Mapping[str, Nest] | None = None,
        encoding: str = "utf-8",
    ) -> None:
        if columns is not None and output_signature is not None:
            raise TypeError("pass columns or output_signature, not both")
        signature = None if output_signature is None else dict(output_signature)
        format = JsonFormat(compression_type, checked_encoding(encoding))
        super().__init__(format, filenames, num_parallel_reads)
        names = column_names(columns if signature is None else list(signature))
        self._stage = DecodedRows(self._stage, format, names, defaults or {}, signature)


class WebDataset(RecordDataset):
    """The samples of WebDataset tar files, each a dict of `bytes`.

    `"__key__"` is the name that a sample's files share, and each file is under the rest of its
    name, such as `"jpg"`. `filenames` may have ranges, as in `"train-{0000..0127}.tar"`. The other
    arguments are `JsonLinesDataset`'s.
    """

    def __init__(
        self,
        filenames: PathsArg | Dataset,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        defaults: Mapping[str, bytes | None] | None = None,
    ) -> None:
        if not isinstance(filenames, Dataset):
            filenames = with_braces_expanded(filenames)
        format, names = TarFormat(compression_type), column_names(columns)
        super().__init__(format, filenames, num_parallel_reads)
        is_typed = names is not None and None not in (defaults or {}).values()
        signature = dict.fromkeys(names or (), TensorSpec((), bytes)) if is_typed else None
        self._stage = DecodedRows(self._stage, format, names, defaults or {}, signature)
