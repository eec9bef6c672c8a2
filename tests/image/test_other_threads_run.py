import sys
import threading
import time
import zlib

import pytest
from support.images import photo, saved

from feedline import image, strings
from feedline.io import codecs
from feedline.values.batching import stack

PHOTO = photo(512, 512)
JPEG, PNG = saved(PHOTO, "JPEG"), saved(PHOTO, "PNG", compress_level=1)
STREAM = zlib.compress(PHOTO, 1)
CALLS = {
    "decode_jpeg": lambda: codecs.decode_jpeg(JPEG),
    "decode_png": lambda: codecs.decode_png(PNG),
    "decode_images": lambda: codecs.decode_images([JPEG], (512, 512, 3)),
    "decode_compressed": lambda: codecs.decode_compressed(STREAM, "ZLIB"),
    "encode_jpeg": lambda: codecs.encode_jpeg(PHOTO),
    "encode_png": lambda: codecs.encode_png(PHOTO, 1),
    "resize": lambda: image.resize(PHOTO, (800, 800)),
    "crop_and_resize": lambda: image.crop_and_resize(PHOTO[None], [[0, 0, 1, 1]], [0], (800, 800)),
    "decode_and_resize": lambda: image.decode_and_resize(JPEG, (224, 224)),
    "normalize": lambda: image.normalize(PHOTO, 128, 64),
    "pad_to_bounding_box": lambda: image.pad_to_bounding_box(PHOTO, 4, 4, 520, 520),
    "adjust_hue": lambda: image.adjust_hue(PHOTO, 0.1),
    "stack": lambda: stack([PHOTO] * 8),
    "to_hash_bucket_fast": lambda: strings.to_hash_bucket_fast([PNG] * 50, 9),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_gil_is_released(name):
    CALLS[name]()
    gate, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(gate.wait()))
    interval = sys.getswitchinterval()
    # With no forced switches, the other thread runs only if the call lets go.
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        deadline = time.monotonic() + 10
        while not ran and time.monotonic() < deadline:
            CALLS[name]()
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()
