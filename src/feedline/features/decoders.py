"""Replacements for a feature's own decoding."""

import contextlib
import copy
import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

from feedline.errors import SpecError
from feedline.features.columns import decode_rows
from feedline.features.tensor_info import TensorInfo, specs_of
from feedline.ops.functions import infer
from feedline.values import nest
from feedline.values.nest import Nest


class Decoder:
    """Subclass it and implement `decode_example`. `self.feature` is the connector it replaces."""

    feature: Any = None
    shape: Any = None
    """The shape of one result. If it is set, an empty sequence takes it and `dtype` as they are."""

    def setup(self, *, feature: Any) -> None:
        """Called once, on a copy of the decoder, for each feature that it is given for."""
        self.feature = feature

    @property
    def dtype(self) -> Nest:
        """The dtype of the results, for an empty sequence whose type is not inferred."""
        return self.feature.dtype

    def decode_example(self, serialized_example: Any) -> Any:
        """Decodes one stored value, or in a `Sequence` one item."""
        raise NotImplementedError

    def decode_batch_example(self, serialized_example: Any) -> Any:
        """Decodes all the items of a `Sequence`."""
        return decode_rows(self.decode_example, serialized_example, lambda: self._item_infos)

    @functools.cached_property
    def _item_infos(self) -> Nest:
        """For an empty sequence, which has no item to show what the decoder returns."""
        if self.shape is not None:
            return nest.map_with_paths(self._declared_info, self.dtype)
        stored = specs_of(self.feature.get_serialized_info())

        def decode(function: Any, item: Nest) -> Any:
            return calling(self, function).decode_example(item)

        with contextlib.suppress(SpecError, ValueError, AttributeError):
            found = infer("decode", function_of(self), decode, stored)
            return nest.map_structure(lambda spec: TensorInfo(spec.shape, spec.dtype), found)
        infos = self.feature.get_tensor_info()
        if nest.is_nested(infos) or nest.is_nested(self.dtype):
            return infos
        return dataclasses.replace(infos, dtype=self.dtype)

    def _declared_info(self, path: tuple[Any, ...], dtype: Any) -> TensorInfo:
        return TensorInfo(functools.reduce(operator.getitem, path, self.shape), dtype)


class SkipDecoding(Decoder):
    """Gives a feature as it is stored: an image as `bytes`, a `Dataset` as a dict of arrays."""

    @property
    def dtype(self) -> Nest:
        return nest.map_structure(lambda info: info.dtype, self.feature.get_serialized_info())

    def decode_example(self, serialized_example: Any) -> Any:
        return serialized_example


class FunctionDecoder(Decoder):
    def __init__(
        self, function: Callable[..., Any], output_dtype: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        self.function, self.output_dtype = function, output_dtype
        self.args, self.kwargs = args, kwargs

    @property
    def dtype(self) -> Nest:
        return super().dtype if self.output_dtype is None else self.output_dtype

    def decode_example(self, serialized_example: Any) -> Any:
        return self.function(serialized_example, self.feature, *self.args, **self.kwargs)


def make_decoder(
    output_dtype: Any = None, output_shape: Any = None
) -> Callable[[Callable[..., Any]], Callable[..., Decoder]]:
    """Decorates `function(stored, feature, *args)`; calling the result with `args` makes a decoder.

    An empty sequence has no item to show what the function returns, so it is tried on made-up
    items, unless `output_shape` is given. `output_dtype` is by default the feature's.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Decoder]:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> Decoder:
            decoder = FunctionDecoder(function, output_dtype, *args, **kwargs)
            decoder.shape = output_shape
            return decoder

        return make

    return decorate


class PartialDecoding:
    """Reads only some features. The others are not even parsed.

    `features` is a set or list of names, or a dict from names to True, False, a further selection,
    or the connector that is expected there. `decoders` apply to what is selected.
    """

    def __init__(self, features: Any, decoders: Any = None) -> None:
        self.features = features
        self.decoders = decoders

    def extract_features(self, features: Any) -> Any:
        """The selected part of a connector."""
        return features._selected(self.features, ())


def function_of(decoder: Decoder) -> Any:
    """The user's code in a decoder."""
    return getattr(decoder, "function", decoder.decode_example)


def calling(decoder: Decoder, function: Any) -> Decoder:
    """The decoder with type inference's private copy of that code."""
    private = copy.copy(decoder)
    setattr(private, "function" if hasattr(decoder, "function") else "decode_example", function)
    return private
