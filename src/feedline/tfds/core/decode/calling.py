"""Calls a user's decoding code from within a trace."""

from typing import Any

from feedline import tf
from feedline.tf.core.graph import current_graph
from feedline.tf.errors import OperatorNotAllowedInGraphError


def called(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """AutoGraph skips feedline's functions, so what they call is converted here."""
    if (graph := current_graph()) is None:
        return function(*args, **kwargs)
    before = len(graph.calls)
    try:
        return function(*args, **kwargs)
    except OperatorNotAllowedInGraphError:
        del graph.calls[before:]  # Else an op with an effect would run twice.
    return tf.autograph.converted(function)(*args, **kwargs)
