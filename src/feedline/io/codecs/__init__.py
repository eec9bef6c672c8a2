"""Images, raw buffers and tensors, to and from strings."""

from feedline.io.codecs.buffers import decode_compressed, decode_raw
from feedline.io.codecs.headers import ImageInfo, extract_jpeg_shape, image_info
from feedline.io.codecs.images import (
    decode_and_crop_jpeg,
    decode_image,
    decode_images,
    decode_jpeg,
    decode_png,
)
from feedline.io.codecs.jpeg import encode_jpeg
from feedline.io.codecs.png import encode_png
from feedline.io.codecs.samples import convert_image_dtype as convert_image_dtype
from feedline.io.codecs.tensors import parse_tensor, serialize_tensor

__all__ = [
    "ImageInfo",
    "decode_and_crop_jpeg",
    "decode_compressed",
    "decode_image",
    "decode_images",
    "decode_jpeg",
    "decode_png",
    "decode_raw",
    "encode_jpeg",
    "encode_png",
    "extract_jpeg_shape",
    "image_info",
    "parse_tensor",
    "serialize_tensor",
]
