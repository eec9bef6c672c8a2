"""`tfds.decode`: ways to read a feature other than its own. They are written with tf ops."""

import enum
import functools
from collections.abc import Callable
from typing import Any

from feedline import tf
from feedline.tfds.core.decode.calling import called
from feedline.tfds.missing import refusing
from feedline.values import nest

__all__ = ["Decoder", "DeserializeMethod", "PartialDecoding", "SkipDecoding", "make_decoder"]


class DeserializeMethod(enum.Enum):
    DESERIALIZE_AND_DECODE = "deserialize_and_decode"
    DESERIALIZE_NO_DECODE = "deserialize_no_decode"
    RAW_BYTES = "raw_bytes"


class Decoder:
    """Subclass it and implement `decode_example`, which is traced as a map function is."""

    _feature: Any = None

    @property
    def feature(self) -> Any:
        return self._feature

    def setup(self, *, feature: Any) -> None:
        self._feature = feature

    @property
    def dtype(self) -> Any:
        return self.feature.dtype

    def decode_example(self, serialized_example: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must implement decode_example")

    def decode_example_np(self, serialized_example: Any) -> Any:
        return self.decode_example(serialized_example)

    def decode_batch_example(self, serialized_example: Any) -> Any:
        return tf.map_fn(self.decode_example, serialized_example, fn_output_signature=self.dtype)

    def decode_ragged_example(self, serialized_example: Any) -> Any:
        return tf.ragged.map_flat_values(self.decode_batch_example, serialized_example)


class SkipDecoding(Decoder):
    @property
    def dtype(self) -> Any:
        return nest.map_structure(lambda info: info.dtype, self.feature.get_serialized_info())

    def decode_example(self, serialized_example: Any) -> Any:
        return serialized_example


class DecoderFn(Decoder):
    def __init__(
        self, function: Callable[..., Any], output_dtype: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        self._function, self._output_dtype = function, output_dtype
        self._args, self._kwargs = args, kwargs

    @property
    def dtype(self) -> Any:
        return super().dtype if self._output_dtype is None else self._output_dtype

    def decode_example(self, serialized_example: Any) -> Any:
        return called(self._function, serialized_example, self.feature, *self._args, **self._kwargs)


def make_decoder(
    output_dtype: Any = None,
) -> Callable[[Callable[..., Any]], Callable[..., Decoder]]:
    """Decorates `function(stored, feature, *args)`. Call the result with `args` for a decoder."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Decoder]:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> Decoder:
            return DecoderFn(function, output_dtype, *args, **kwargs)

        return make

    return decorate


class PartialDecoding:
    """Reads only some features. The others are not even parsed."""

    def __init__(self, features: Any, decoders: Any = None) -> None:
        self.features, self.decoders = features, decoders

    def extract_features(self, features: Any) -> Any:
        return features._selected(self.features)


__getattr__ = refusing(__name__)
