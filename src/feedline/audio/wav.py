"""WAV files of 16-bit samples."""

import struct
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import ParseError
from feedline.values.arrays import Array

_FORMAT = struct.Struct("<HHIIHH")
_PCM, _EXTENSIBLE = 1, 0xFFFE


class DecodedWav(NamedTuple):
    """What `decode_wav` gives."""

    audio: Array
    sample_rate: np.int32


def _refusal(cause: str) -> ParseError:
    return ParseError(f"Cannot decode this WAV file: {cause}")


def _chunks(contents: bytes) -> tuple[memoryview, memoryview]:
    """The format and the samples."""
    if contents[:4] != b"RIFF" or contents[8:12] != b"WAVE":
        raise _refusal("it does not start as one")
    place, form = 12, None
    while place + 8 <= len(contents):
        name, size = struct.unpack_from("<4sI", contents, place)
        chunk = memoryview(contents)[place + 8 : place + 8 + size]
        if len(chunk) < size:
            raise _refusal("it is cut short")
        if name == b"fmt " and size >= _FORMAT.size:
            form = chunk
        elif name == b"data" and form is not None:
            return form, chunk
        place += 8 + size + size % 2
    raise _refusal("it lacks its format or its samples")


def decode_wav(
    contents: bytes, desired_channels: int = -1, desired_samples: int = -1
) -> DecodedWav:
    """The float32 `[samples, channels]` from -1 to 1 in a 16-bit PCM file, and their rate.

    Missing channels repeat the last, and missing samples are zeros. Any beyond those desired are
    dropped.
    """
    if min(desired_channels, desired_samples) < -1:
        raise ValueError("desired_channels and desired_samples must be -1 or more")
    form, data = _chunks(contents)
    kind, channels, rate, _, frame_bytes, bits = _FORMAT.unpack_from(form)
    if kind == _EXTENSIBLE:
        kind = int.from_bytes(form[24:26], "little")
    if (kind, bits) != (_PCM, 16):
        raise _refusal(f"it has {bits}-bit samples of format {kind}, and not 16-bit PCM")
    if not channels or frame_bytes != 2 * channels or rate >= 2**31:
        raise _refusal("its header is damaged")
    count = len(data) // frame_bytes
    samples = np.frombuffer(data, "<i2", count * channels).reshape(count, channels)
    if desired_channels not in (-1, channels):
        samples = samples[:, np.minimum(np.arange(desired_channels), channels - 1)]
    audio = np.zeros((count if desired_samples < 0 else desired_samples, samples.shape[1]), "f4")
    np.multiply(samples[: len(audio)], np.float32(2**-15), out=audio[:count])
    return DecodedWav(audio, np.int32(rate))


def encode_wav(audio: Any, sample_rate: int) -> bytes:
    """A 16-bit PCM file of `[samples, channels]`, which are clipped to the range from -1 to 1."""
    audio, rate = np.asarray(audio, np.float32), int(sample_rate)
    if audio.ndim != 2 or not 0 < audio.shape[1] < 2**15:
        raise ValueError(f"audio must have the shape [samples, channels], not {audio.shape}")
    channels = audio.shape[1]
    if not 0 < rate * channels * 2 < 2**32 or audio.size * 2 + 44 >= 2**32:
        raise ValueError(f"a WAV file cannot hold {audio.size} samples at a rate of {rate}")
    scaled = np.nan_to_num(audio.astype(np.float64) * 2**15)
    rounded = np.trunc(scaled + np.copysign(0.5, scaled))  # Halves go away from zero.
    data = np.clip(rounded, -(2**15), 2**15 - 1).astype("<i2").tobytes()
    form = _FORMAT.pack(_PCM, channels, rate, rate * channels * 2, channels * 2, 16)
    start = struct.pack("<4sI8sI", b"RIFF", 36 + len(data), b"WAVEfmt ", len(form))
    return b"".join([start, form, struct.pack("<4sI", b"data", len(data)), data])
