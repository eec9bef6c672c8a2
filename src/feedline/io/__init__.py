"""Record files, Example parsing and writing, and decoders. None of it needs a `Dataset`."""

from typing import TYPE_CHECKING

from feedline import lazy
from feedline.io import settings as settings
from feedline.io.examples import *  # noqa: F403
from feedline.io.files import read_file as read_file
from feedline.io.records import TFRecordOptions as TFRecordOptions
from feedline.io.records import TFRecordWriter as TFRecordWriter

_CODECS = [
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

if TYPE_CHECKING:
    from feedline.io import gfile as gfile
    from feedline.io.codecs import *  # noqa: F403
    from feedline.io.tabular.csv_parser import decode_csv as decode_csv
else:
    __getattr__, __dir__ = lazy.attributes(
        __name__,
        {
            "gfile": f"{__name__}.gfile",
            "decode_csv": f"{__name__}.tabular.csv_parser",
            **dict.fromkeys(_CODECS, f"{__name__}.codecs"),
        },
    )
