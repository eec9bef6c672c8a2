"""`tf.audio`."""

from typing import Any, NamedTuple

import numpy as np

from feedline.audio import wav
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor, static
from feedline.tf.core.op import Op
from feedline.values.spec_types import TensorSpec

__all__ = ["decode_wav", "encode_wav"]


class DecodeWav(NamedTuple):
    audio: Any
    sample_rate: Any


def _decode(contents: Any, channels: int, samples: int) -> Any:
    if contents.ndim:
        raise ValueError(f"contents must be one string, but has the shape {contents.shape}")
    return wav.decode_wav(contents[()], channels, samples)


_DECODE = Op(
    "decode_wav",
    _decode,
    spec=lambda _, channels, samples: (TensorSpec((samples, channels)), TensorSpec((), np.int32)),
)
_ENCODE = Op("encode_wav", wav.encode_wav, shape=lambda *_: (), dtype=dtypes.string)


@api
def decode_wav(contents: Any, desired_channels: Any = -1, desired_samples: Any = -1) -> DecodeWav:
    channels, samples = static([desired_channels, desired_samples], "a desired size")
    contents = convert_to_tensor(contents, dtypes.string)
    return DecodeWav(*_DECODE(contents, channels=channels, samples=samples))


@api
def encode_wav(audio: Any, sample_rate: Any) -> Any:
    audio = convert_to_tensor(audio, dtypes.float32)
    return _ENCODE(audio, convert_to_tensor(sample_rate, dtypes.int32))
