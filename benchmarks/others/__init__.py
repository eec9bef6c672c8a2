"""Other libraries that read TFRecord files without TensorFlow, one a module.

A module has a function named after each workload that it can do. Neither library checks CRCs when
it reads, or decodes images, so both get a worker process for each core, and OpenCV.
"""

import os

import numpy as np

WORKERS = os.cpu_count()
PIXEL_TOLERANCE = 1e-2
"""OpenCV decodes with the accurate DCT. The fast one, TensorFlow's default, is a little darker."""


def resized_photo(jpeg):
    import cv2

    cv2.setNumThreads(0)
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    return cv2.resize(pixels, (224, 224)).astype(np.float32)
