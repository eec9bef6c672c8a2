"""Lets an op that only rearranges values take `PackedStrings`, by running it on their places."""

from collections.abc import Sequence
from typing import Any

from feedline.tf.core.blocks import BatchRule, Kernel, Shared, as_leaf
from feedline.values.columns import RaggedColumn
from feedline.values.packed_strings import PackedStrings


def kernel_by_places(kernel: Kernel) -> Kernel:
    def moved(x: Any, *others: Any, **attributes: Any) -> Any:
        if type(x) is not PackedStrings:
            return kernel(x, *others, **attributes)
        return _strings_at(x, kernel(x.places(), *others, **attributes))

    return moved


def rule_by_places(rule: BatchRule, kernel: Kernel) -> BatchRule:
    def moved(_: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        x, kind = inputs[0], type(inputs[0])
        if kind is list and PackedStrings in map(type, x):
            return None
        strings = x.data if kind is Shared else x.values if kind is RaggedColumn else x
        if type(strings) is not PackedStrings:
            return rule(kernel, count, inputs, attributes)
        places: Any = Shared(strings.places()) if kind is Shared else strings.places()
        if kind is RaggedColumn:
            places = RaggedColumn(places, x.starts, x.stops)
        found = rule(kernel, count, [places, *inputs[1:]], attributes)
        return None if found is None else _strings_at(strings, found)

    return moved


def _strings_at(strings: PackedStrings, places: Any) -> Any:
    """For a result in any form, or a sequence of them."""
    if type(places) is Shared:
        return Shared(_strings_at(strings, places.data))
    if type(places) is RaggedColumn:
        flat, splits = places.packed()
        return RaggedColumn.of_splits(_strings_at(strings, flat), splits)
    if isinstance(places, list | tuple):
        return [_strings_at(strings, each) for each in places]
    taken = strings.take(places)
    return taken if taken.shape else as_leaf(taken.__array__())
