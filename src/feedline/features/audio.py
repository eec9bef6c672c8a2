"""`Audio`: samples of sound."""

import io
from typing import Any

import numpy as np

from feedline import limits
from feedline.errors import ParseError
from feedline.features.columns import decode_rows
from feedline.features.connector import Doc, FeatureConnector
from feedline.features.json_form import Json
from feedline.features.media import file_contents
from feedline.features.tensor import Encoding, Tensor
from feedline.features.tensor_info import TensorInfo, checked_array, stored_dtype_name
from feedline.values.arrays import Array
from feedline.values.nest import Nest
from feedline.values.placeholders import maker_of


class Audio(Tensor, tfds_module="audio_feature"):
    """Takes samples of shape `(length,)` or `(length, channels)`, or a sound file.

    Files need the package soundfile, and are never resampled. With `lazy_decode` the file itself
    is stored, and decoded when it is read.
    """

    _content_key = "audio"

    def __init__(
        self,
        *,
        file_format: str | None = None,
        shape: Any = (None,),
        dtype: Any = np.int64,
        sample_rate: int | None = None,
        encoding: str | Encoding | None = None,
        doc: Doc = None,
        lazy_decode: bool = False,
    ) -> None:
        if lazy_decode and encoding is None:
            encoding = Encoding.NONE
        super().__init__(shape=shape, dtype=dtype, encoding=encoding, doc=doc)
        self.file_format, self.lazy_decode = file_format, bool(lazy_decode)
        self.sample_rate = None if sample_rate is None else int(sample_rate)
        if len(self.shape) not in (1, 2):
            raise ValueError(f"the shape of Audio is (length,) or (length, channels), not {shape}")
        if lazy_decode and self._is_packed:
            raise ValueError("Audio with lazy_decode stores the file, and takes no encoding")

    def get_serialized_info(self) -> Nest:
        return TensorInfo((), bytes) if self.lazy_decode else super().get_serialized_info()

    def encode_example(self, example_data: Any, /) -> Any:
        contents = file_contents(example_data)
        if contents is None and self.lazy_decode:
            raise TypeError("Audio with lazy_decode takes a sound file, not samples")
        if contents is not None:
            example_data, rate = self._read(contents)
            if self.sample_rate not in (None, rate):
                raise ValueError(
                    f"the file has {rate} samples a second, but sample_rate is {self.sample_rate}"
                )
        samples = checked_array(example_data, self._info.shape, self._info.dtype)
        return contents if self.lazy_decode else super().encode_example(samples)

    def decode_example(self, stored: Any, /) -> Any:
        if not self.lazy_decode:
            return super().decode_example(stored)
        if maker := maker_of(stored):
            return maker.make(self.get_tensor_spec())
        try:
            return checked_array(self._read(stored)[0], self._info.shape, self._info.dtype)
        except ValueError as error:
            raise ParseError(str(error)) from None

    def _decode_column(self, column: Array) -> Any:
        if self.lazy_decode:
            return decode_rows(self.decode_example, column, self.get_tensor_info)
        return super()._decode_column(column)

    def _read(self, contents: bytes) -> tuple[Array, int]:
        samples, rate = _read_sound(contents, keeps_floats=self._info.dtype.kind == "f")
        wanted = self._info.shape[1] if len(self._info.shape) == 2 else 1
        if wanted == 1 and samples.shape[1] > 1:
            mean = samples.mean(axis=1, keepdims=True)
            samples = mean if samples.dtype.kind == "f" else np.floor(mean).astype(samples.dtype)
        elif wanted and samples.shape[1] == 1:
            samples = samples.repeat(wanted, axis=1)
        return (samples if len(self._info.shape) == 2 else samples[:, 0]), rate

    def to_json_content(self) -> Json:
        return {
            "shape": list(self._info.shape),
            "dtype": stored_dtype_name(self._info.dtype),
            "file_format": self.file_format,
            "sample_rate": self.sample_rate,
            "encoding": self.encoding.name,
            "lazy_decode": self.lazy_decode,
        }

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(
            file_format=value.get("file_format") or None,
            shape=value["shape"],
            dtype=value["dtype"],
            sample_rate=value.get("sample_rate") or None,
            encoding=value.get("encoding") or Encoding.NONE,
            lazy_decode=value.get("lazy_decode", False),
        )


def _read_sound(contents: bytes, keeps_floats: bool) -> tuple[Array, int]:
    """`[length, channels]` and the rate. As in TFDS, integers have 8, 16 or 32 bits, unscaled."""
    try:
        import soundfile
    except ImportError:
        raise ImportError("sound files need soundfile: pip install 'feedline[audio]'") from None
    try:
        with soundfile.SoundFile(io.BytesIO(contents)) as file:
            subtype, rate = file.subtype, file.samplerate
            is_float = subtype in ("FLOAT", "DOUBLE")
            dtype = "int32" if subtype in ("PCM_24", "PCM_32") else "int16"
            # In blocks, since the length in a header may be false.
            blocks = [file.read(1 << 16, "float64" if is_float else dtype, always_2d=True)]
            room = limits.max_inflated_bytes
            while len(blocks[-1]):
                room -= blocks[-1].nbytes
                if room < 0:
                    raise ParseError("the sound grows past feedline.limits.max_inflated_bytes")
                blocks.append(file.read(1 << 16, blocks[0].dtype.name, always_2d=True))
    except soundfile.LibsndfileError as error:
        raise ParseError(f"cannot decode this sound file: {error.error_string}") from None
    samples = np.concatenate(blocks)
    if is_float and not keeps_floats:
        samples = (samples * 2**31).round().clip(-(2**31), 2**31 - 1).astype(np.int32)
    return (samples >> 8 if subtype in ("PCM_U8", "PCM_S8") else samples), rate
