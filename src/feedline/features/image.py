"""`Image`: pixels, stored as an image file."""

import io
import math
import sys
from typing import Any, ClassVar

import numpy as np

from feedline.errors import ParseError
from feedline.features.columns import UnequalItemsError
from feedline.features.connector import Doc, FeatureConnector
from feedline.features.json_form import Json
from feedline.features.media import file_contents
from feedline.features.tensor_info import TensorInfo, checked_array, refuse_masked
from feedline.io import codecs
from feedline.values.arrays import Array
from feedline.values.nest import Nest
from feedline.values.placeholders import maker_of
from feedline.values.spec_types import fits

_CHANNELS = {None: (None, 1, 2, 3, 4), "png": (None, 1, 2, 3, 4), "jpeg": (None, 1, 3)}
_PILLOW_MODES = {
    "png": ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B"),
    "jpeg": ("1", "L", "RGB", "CMYK"),
}

# Small images are decoded several to a call, since passing the GIL costs more than copying them.
_SMALL_IMAGE = 1 << 18
_AT_ONCE = 32


class Image(FeatureConnector, tfds_module="image_feature"):
    """Takes an array, a Pillow image, or a file as bytes, a path or an open file.

    It gives `[height, width, channels]` of uint8, uint16, or float32 with one channel. A file is
    stored as it is. Pixels are stored as PNG, or with `encoding_format="jpeg"`, which loses
    detail, as JPEG. `use_colormap` is a hint for viewers.
    """

    _content_key: ClassVar[str | None] = "image"

    def __init__(
        self,
        *,
        shape: Any = None,
        dtype: Any = None,
        encoding_format: str | None = None,
        use_colormap: bool = False,
        doc: Doc = None,
    ) -> None:
        super().__init__(doc=doc)
        shape = (None, None, 3) if shape is None else shape
        self._info = info = TensorInfo(shape, np.uint8 if dtype is None else dtype)
        self.encoding_format, self.use_colormap = encoding_format, bool(use_colormap)
        if encoding_format not in _CHANNELS:
            raise ValueError(f"encoding_format must be 'png' or 'jpeg', not {encoding_format!r}")
        if len(info.shape) != 3:
            raise ValueError(f"an image's shape is (height, width, channels), not {info.shape}")
        dtypes = ["uint8"] if encoding_format == "jpeg" else ["uint8", "uint16", "float32"]
        if info.np_dtype.name not in dtypes:
            raise ValueError(f"the image's dtype must be one of {dtypes}, not {info.np_dtype}")
        self._is_float = info.dtype == np.float32
        channels = (1,) if self._is_float else _CHANNELS[encoding_format]
        if info.shape[2] not in channels:
            raise ValueError(f"the image's channels must be one of {channels}, not {info.shape[2]}")
        # The four bytes of a float are the four channels of a PNG.
        self._file_shape = (*info.shape[:2], 4) if self._is_float else info.shape
        self._file_dtype = np.dtype(np.uint8) if self._is_float else info.dtype

    def get_tensor_info(self) -> Nest:
        return self._info

    def get_serialized_info(self) -> Nest:
        return TensorInfo((), bytes)

    def encode_example(self, example_data: Any, /) -> Any:
        pillow = sys.modules.get("PIL.Image")
        if pillow and isinstance(example_data, pillow.Image):
            return self._encode_pillow(example_data)
        contents = file_contents(example_data)
        if contents is not None:
            return self._encode_file(contents)
        if hasattr(example_data, "__array__"):
            refuse_masked(example_data)
            example_data = np.asarray(example_data)
            if example_data.dtype.name != self._info.dtype.name:
                found = example_data.dtype
                raise ValueError(f"expected dtype {self._info.dtype}, but the image has {found}")
        return self._encode_pixels(checked_array(example_data, self._info.shape, self._info.dtype))

    def _encode_pixels(self, pixels: Array) -> Any:
        if self._is_float:
            pixels = np.ascontiguousarray(pixels).view(np.uint8)
        encode = codecs.encode_jpeg if self.encoding_format == "jpeg" else codecs.encode_png
        return encode(pixels)

    def _encode_pillow(self, image: Any) -> Any:
        if self._info.shape[2] == 1 and image.mode in ("P", "F"):
            return Image.encode_example(self, np.asarray(image)[..., None])
        if image.mode not in _PILLOW_MODES[self.encoding_format or "png"]:
            if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits.
                raise ValueError(f"a Pillow image of mode {image.mode} does not fit: pass an array")
            image = image.convert("RGB")
        file = io.BytesIO()
        image.save(file, self.encoding_format or "png", quality=95)
        return self._encode_file(file.getvalue())

    def _encode_file(self, contents: bytes) -> Any:
        found = codecs.image_info(contents)
        if not fits((found.height, found.width), self._info.shape[:2]):
            raise self._misshapen((found.height, found.width, found.channels))
        if self._is_float and (found.format, found.channels, found.bit_depth) != ("png", 4, 8):
            raise ValueError("a float32 image takes an array, not an ordinary image file")
        if found.bit_depth > 8 * self._file_dtype.itemsize:
            raise ValueError(f"the file has {found.bit_depth} bits a sample: use dtype=np.uint16")
        if found.format in ("gif", "webp"):  # TFDS cannot decode these.
            return codecs.encode_png(codecs.decode_png(contents))
        return contents

    def _misshapen(self, found: tuple[int, ...]) -> ParseError:
        return ParseError(f"expected shape {self._info.shape}, but the image has shape {found}")

    def decode_example(self, stored: Any, /) -> Any:
        if type(stored) is not bytes and (maker := maker_of(stored)):
            return maker.make(self.get_tensor_spec())
        # It reads any format, and refuses an animation.
        pixels = codecs.decode_png(stored, self._file_shape[2] or 0, self._file_dtype)
        if not fits(pixels.shape, self._file_shape):
            raise self._misshapen(pixels.shape)
        return pixels.view(np.float32) if self._is_float else pixels

    def _decode_column(self, column: Array) -> Any:
        try:
            pixels = codecs.decode_images(column, self._file_shape, self._file_dtype)
        except ParseError as error:
            Image.decode_example(self, column[error.index or 0])  # Raises if the file is at fault.
            if error.index:
                raise UnequalItemsError from error
            raise
        return pixels.view(np.float32) if self._is_float else pixels

    def _decode_each(self, column: Array) -> list[Any]:
        if math.prod(size or math.inf for size in self._file_shape) > _SMALL_IMAGE:
            return super()._decode_each(column)
        parts = (column[start : start + _AT_ONCE] for start in range(0, len(column), _AT_ONCE))
        return [image.copy() for part in parts for image in self._decode_column(part)]

    def to_json_content(self) -> Json:
        return {
            "shape": list(self._info.shape),
            "dtype": self._info.dtype.name,
            "encoding_format": self.encoding_format,
            "use_colormap": self.use_colormap,
        }

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(use_colormap=value.get("use_colormap", False), **image_arguments(value))


def image_arguments(content: Json) -> Json:
    return {name: content.get(name) or None for name in ("shape", "dtype", "encoding_format")}
