"""`tf.print`."""

import logging
import sys
from typing import Any

import numpy as np

from feedline.tf.core import structures
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.values.ragged import RaggedTensor

_PLACE = "\0tensor\0"


class _Place:
    def __repr__(self) -> str:
        return _PLACE


def _shown(array: Any, edge: int, depth: int = 0) -> str:
    """As TensorFlow prints a tensor, with at most `edge` entries at each end of a dimension."""
    if not array.ndim:
        item = array.item()
        if isinstance(item, bytes):
            text = item.decode(errors="backslashreplace")
            return f'"{text}"' if depth else text
        return (
            f"{item:.{17 if array.itemsize == 8 else 9}g}"
            if isinstance(item, float)
            else str(+item)
        )
    count = len(array)
    places = (
        [*range(edge), None, *range(count - edge, count)] if 0 <= 2 * edge < count else range(count)
    )
    gap = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * (depth + 1)
    parts = ["..." if i is None else _shown(array[i, ...], edge, depth + 1) for i in places]
    return f"[{gap.join(parts)}]"


def _text(data: Any, edge: int) -> str:
    if isinstance(data, RaggedTensor):
        return f"<tf.RaggedTensor {data.to_list()}>"
    return _shown(data, edge) if type(data) is np.ndarray else repr(data)


def _print(*tensors: Any, pieces: Any, edge: int, end: str, stream: str) -> tuple[()]:
    texts = [*[_text(each, edge) for each in tensors], ""]
    line = "".join(piece + text for piece, text in zip(pieces, texts, strict=True))
    if stream.startswith("file://"):
        with open(stream.removeprefix("file://"), "a", encoding="utf-8") as file:
            file.write(line + end)
    elif stream in ("stdout", "stderr"):
        getattr(sys, stream).write(line + end)
    else:
        getattr(logging.getLogger("feedline.tf"), stream)(line)
    return ()


_PRINT = Op("print", _print, spec=lambda *_, **__: (), effect="outside")


def _stream_name(stream: Any) -> str:
    if stream is None or stream in (sys.stderr, sys.__stderr__):
        return "stderr"
    if stream in (sys.stdout, sys.__stdout__):
        return "stdout"
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    if (name := getattr(stream, "__name__", None)) in ("info", "warning", "warn", "error"):
        return "warning" if name == "warn" else str(name)
    raise ValueError("output_stream must be sys.stdout, sys.stderr, a log function or file://path")


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> None:
    tensors = []

    def marked(value: Any) -> Any:
        """Tensors are gathered in the order in which the text has them."""
        if isinstance(value, Value):
            tensors.append(value)
            return _Place()
        if isinstance(value, dict):
            return {key: marked(child) for key, child in structures.entries(value)}
        return type(value)(map(marked, value)) if type(value) in (list, tuple) else value

    pieces = tuple(sep.join([str(marked(each)) for each in inputs]).split(_PLACE))
    edge = 3 if summarize is None else summarize
    _PRINT(*tensors, pieces=pieces, edge=edge, end=end, stream=_stream_name(output_stream))
