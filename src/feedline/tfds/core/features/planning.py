"""Divides decoding between feedline's own stage and a traced function after it.

The stage does all that it can. It hands over as stored what a user's tf code decodes.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from feedline import decode
from feedline.features import Tensor
from feedline.tfds.core.dataset_utils import as_numpy
from feedline.tfds.core.decode import Decoder, SkipDecoding
from feedline.tfds.core.features.connector import is_own, with_connectors
from feedline.tfds.core.features.containers import (
    Dataset,
    FeaturesDict,
    Sequence,
    decoded,
    is_for_items,
    selected,
)
from feedline.tfds.core.features.tensor_info import or_default


class Plan(NamedTuple):
    decoders: Any = None
    """For the stage."""
    finish: Callable[[Any], Any] | None = None
    """What is left to do, on tensors."""


def for_tensors(feature: Any, decoders: Any) -> Plan:
    return _plan(feature, decoders, 0, False)


def for_numpy(feature: Any, decoders: Any) -> Any:
    """The stage's decoders for a data source, which calls a user's code on arrays, untraced."""
    return _plan(feature, decoders, 0, True).decoders


def _plan(whole: Any, given: Any, depth: int, in_numpy: bool) -> Plan:
    feature, decoders = selected(whole, given)
    plan = _plan_selected(feature, decoders, depth, in_numpy)
    if feature is whole:
        return plan
    return plan._replace(decoders=decode.PartialDecoding(with_connectors(feature), plan.decoders))


def _plan_selected(feature: Any, decoders: Any, depth: int, in_numpy: bool) -> Plan:
    is_skipped = type(decoders) is SkipDecoding
    is_replaced = isinstance(decoders, Decoder) and not is_for_items(feature)
    if not is_skipped and (is_replaced or is_own(feature)):
        return _by_user(feature, decoders, depth, in_numpy)
    if isinstance(feature, FeaturesDict) and not is_own(feature):
        given = dict.fromkeys(feature, decoders) if is_skipped else decoders or {}
        feature._inner._check_names(given, ())
        plans = {key: _plan(f, given.get(key), depth, in_numpy) for key, f in feature.items()}
        return _together(plans)
    inner = feature._inner
    if isinstance(inner, Tensor) and inner.optional and not depth and not in_numpy:
        return Plan(_Filled(is_skipped))
    if is_skipped:
        return Plan(decode.SkipDecoding())
    if not isinstance(feature, Sequence):
        return Plan()
    if not isinstance(feature, Dataset):
        return _plan(feature.feature, decoders, depth + 1, in_numpy)
    stage, finish = _plan(feature.feature, decoders, depth, in_numpy)
    if isinstance(stage, decode.Decoder):  # The stage would give it all the items at once.
        return _by_user(feature, decoders, depth, in_numpy)
    return Plan(stage, (lambda items: items.map(finish)) if finish else None)


def _by_user(feature: Any, decoders: Any, depth: int, in_numpy: bool) -> Plan:
    if in_numpy:
        return Plan(_OnArrays(feature, decoders))
    return Plan(decode.SkipDecoding(), lambda stored: decoded(feature, stored, decoders, depth))


def _together(plans: dict[str, Plan]) -> Plan:
    decoders = {key: plan.decoders for key, plan in plans.items() if plan.decoders is not None}
    steps = {key: plan.finish for key, plan in plans.items() if plan.finish}

    def finish(values: dict[str, Any]) -> dict[str, Any]:
        return {key: steps[key](each) if key in steps else each for key, each in values.items()}

    return Plan(decoders or None, finish if steps else None)


class _Filled(decode.Decoder):
    def __init__(self, is_skipped: bool) -> None:
        self.is_skipped = is_skipped

    def decode_example(self, serialized_example: Any) -> Any:
        if self.is_skipped:
            return or_default(serialized_example, self.feature.get_serialized_info())
        value = self.feature.decode_example(serialized_example)
        return or_default(value, self.feature.get_tensor_info())


class _OnArrays(decode.Decoder):
    def __init__(self, feature: Any, decoder: Any) -> None:
        if isinstance(decoder, dict):
            raise ValueError(f"a data source takes no decoders for the parts of {feature!r}")
        self.worker = feature if decoder is None else copy.copy(decoder)
        if decoder is not None:
            self.worker.setup(feature=feature)

    def decode_example(self, serialized_example: Any) -> Any:
        return as_numpy(self.worker.decode_example_np(serialized_example))
