"""`tf.autograph`: Python's `if`, `while` and `for` on traced tensors, as control-flow ops."""

from typing import Any

from feedline.tf.autograph import experimental

__all__ = ["experimental", "set_verbosity", "to_graph"]


def converted(function: Any) -> Any:
    """The callable with its control flow rewritten, and that of everything that it calls."""
    from feedline.tf.autograph.conversion import converted  # It imports the rewriting library.

    return converted(function)


def to_graph(
    entity: Any, recursive: bool = True, experimental_optional_features: Any = None
) -> Any:
    return converted(entity)


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Nothing is logged."""
