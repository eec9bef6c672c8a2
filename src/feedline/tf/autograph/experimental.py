"""`tf.autograph.experimental`."""

import functools
from typing import Any

from feedline.tf.control.functions import is_in_function
from feedline.tf.core.graph import current_graph
from feedline.tf.errors import OperatorNotAllowedInGraphError

__all__ = ["do_not_convert", "set_loop_options"]


def set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """Conversion takes this call out of its loop. Until then, no limit may go unheeded."""
    if maximum_iterations is not None and (current_graph() is not None or is_in_function()):
        raise OperatorNotAllowedInGraphError("maximum_iterations needs a loop that is converted")


def do_not_convert(func: Any = None) -> Any:
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)  # Conversion stops at feedline's own code.

    return call
