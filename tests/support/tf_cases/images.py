import importlib
import io

import numpy as np
from PIL import Image
from support.tf_ops import array, case, rows

import feedline.tf as ours

SEED = array(2, dtype="int32", high=1000)
BYTES = array(7, 9, 3, dtype="uint8", high=256)
FLOATS = array(7, 9, 3, low=0, high=1)
BATCH = array(2, 7, 9, 3, low=0, high=1)
UNEVEN = array(range(5, 8), 6, 1, dtype="uint8", high=256)
IMAGES = {"bytes": BYTES, "batch": BATCH, "uneven": UNEVEN}
COUNT = rows(np.int32(1), np.int32(0), np.int32(2))
METHODS = [
    "bilinear",
    "nearest",
    "bicubic",
    "area",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "mitchellcubic",
]


def files(format, *shape, **settings):
    def make(rng, row):
        file = io.BytesIO()
        pixels = array(*shape, dtype="uint8", high=256)(rng, row)
        Image.fromarray(pixels).save(file, format, **settings)
        return rows(file.getvalue())(rng, row)

    return make


def use(name, function, *inputs, by_block=True, **settings):
    """`function` takes tf.image."""
    return case(
        name, lambda tf, *args: function(tf.image, *args), *inputs, by_block=by_block, **settings
    )


def refused(name, function, *inputs):
    return use(name, function, *inputs, fails=True)


def warps(tf, images, noise):
    transforms = noise * [1, 1, 25, 1, 1, 25, 0.02, 0.02]
    given = {"images": images, "output_shape": [6, 10]}
    return [
        tf.raw_ops.ImageProjectiveTransformV2(
            **given, transforms=transforms[:1], interpolation="NEAREST"
        ),
        *[
            tf.raw_ops.ImageProjectiveTransformV3(
                **given, transforms=transforms, fill_value=3, interpolation=how, fill_mode=mode
            )
            for how in ("NEAREST", "BILINEAR")
            for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
        ],
    ]


def old_resizes(tf, x):
    image = importlib.import_module("feedline.tf.image.v1") if tf is ours else tf.compat.v1.image
    return [
        *[
            image.resize_images(x, size, method, aligned)
            for size in ([4, 13], [1, 5])
            for method in range(3)
            for aligned in (False, True)
        ],
        image.resize(x, [5, 20], "area"),
        image.resize(x, [5, 20], preserve_aspect_ratio=True),
        image.resize_bicubic([x], [9, 4]),
        image.resize_bilinear([x], [9, 4], half_pixel_centers=True),
    ]


CASES = [
    *[
        use(
            f"decode-{name}",
            lambda i, x: [
                i.decode_png(x),
                i.decode_jpeg(x, 3),
                i.decode_image(x),
                i.decode_image(x, 1, "float32", expand_animations=False),
                i.decode_image(x, 3, "float64"),
                i.is_jpeg(x),
            ],
            file,
        )
        for name, file in {
            "grey-png": files("png", 5, 4),
            "uneven-png": files("png", range(2, 5), 4, 3),
            "jpeg": files("jpeg", 17, 20, 3),
        }.items()
    ],
    use(
        "jpeg-parts",
        lambda i, x, n: [
            i.extract_jpeg_shape(x),
            i.extract_jpeg_shape(x, "int64"),
            i.decode_jpeg(x, ratio=2, dct_method="INTEGER_ACCURATE"),
            i.decode_and_crop_jpeg(x, [1, 2, 8, 9], 3),
            i.decode_and_crop_jpeg(x, [n, 2, 8 + n, 9]),
        ],
        files("jpeg", 17, 20, 3, subsampling=0),
        COUNT,
        by_block=False,
    ),
    use(
        "gif", lambda i, x: (i.decode_gif(x), i.decode_image(x)), files("gif", 3, 4), by_block=False
    ),
    use("png-as-gif", lambda i, x: i.decode_gif(x), files("png", 3, 4), by_block=False),
    use("bmp", lambda i, x: i.decode_bmp(x), files("bmp", 3, 4, 3), by_block=False),
    use(
        "unknown-rank",
        lambda i, x, s: i.resize_with_pad(
            i.stateless_random_flip_left_right(i.decode_image(x), s), 6, 6
        ),
        files("png", 5, 4, 3),
        SEED,
        tolerance=1e-5,
    ),
    use(
        "encode",
        lambda i, x: [
            i.encode_jpeg(x, quality=70),
            i.decode_png(i.encode_png(x)),
            i.adjust_jpeg_quality(x, 40),
            i.stateless_random_jpeg_quality(x, 20, 90, [1, 2]),
        ],
        BYTES,
        by_block=False,
    ),
    *[
        use(
            f"convert-{dtype}",
            lambda i, x: [
                i.convert_image_dtype(x, each, saturate=True)
                for each in ("uint8", "int16", "uint16", "float32", "float64")
            ],
            array(range(3), 3, dtype=dtype, low=0, high=1 if "float" in dtype else 256),
        )
        for dtype in ("uint8", "int16", "float32")
    ],
    *[
        use(
            f"geometry-{name}",
            lambda i, x, n: [
                i.flip_left_right(x),
                i.flip_up_down(x),
                i.transpose(x),
                i.rot90(x, -1),
                i.rot90(x, n),
                i.rot90(i.resize_with_crop_or_pad(x, 7, 7), n),
                i.resize_with_crop_or_pad(x, 4, 11 + n),
                i.central_crop(x, 0.6),
                i.flip_left_right(i.crop_to_bounding_box(x, 1, 2, 3, 4)),
                i.crop_to_bounding_box(x, n, 2 - n, 3, 4),
                i.crop_to_bounding_box(x, 0, 0, 3, 1 + n),
                i.pad_to_bounding_box(x, 1, n, 9, 12),
            ],
            images,
            COUNT,
        )
        for name, images in IMAGES.items()
    ],
    *[
        use(
            f"resize-{name}",
            lambda i, x, n: [
                *[i.resize(x, [4, 13], m, antialias=a) for m in METHODS for a in (False, True)],
                i.resize(x, [3 + n, 5]),
                i.resize(x, (5, 20), i.ResizeMethod.BICUBIC, preserve_aspect_ratio=True),
                i.resize_with_pad(x, 12, 5),
                i.resize_with_pad(x, 4, 8 + n, "nearest"),
            ],
            images,
            COUNT,
            tolerance=1e-4,
        )
        for name, images in IMAGES.items()
    ],
    use(
        "crop-and-resize",
        lambda i, x, boxes, which: [
            i.crop_and_resize(x, boxes, which, [3, 4]),
            i.crop_and_resize(x, boxes, [1, 1, 0], (2, 1), "nearest", 7),
            i.crop_and_resize(x, boxes[:0], which[:0], (2, 2)),
        ],
        BATCH,
        array(3, 4, low=-0.2, high=1.2),
        array(3, dtype="int32", low=0, high=2),
        tolerance=1e-5,
    ),
    use(
        "patches",
        lambda i, x: [
            i.extract_patches(x, [1, 2, 3, 1], [1, 2, 3, 1], [1, 1, 1, 1], "VALID"),
            i.extract_patches(x, [1, 3, 2, 1], [1, 1, 4, 1], [1, 2, 3, 1], "SAME"),
            i.extract_patches(x, [1, 1, 2, 1], [1, 4, 5, 1], [1, 1, 1, 1], "SAME"),
        ],
        BATCH,
    ),
    use(
        "glimpses",
        lambda i, x, at: [
            i.extract_glimpse(x, [3, 4], at * (1 if is_share else 5), centered, is_share, "zero")
            for centered in (False, True)
            for is_share in (False, True)
        ],
        BATCH,
        array(2, 2, low=-1, high=1),
        by_block=False,
    ),
    *[
        use(
            f"colour-{name}",
            lambda i, x, amount: [
                i.adjust_brightness(x, amount),
                i.adjust_contrast(x, 1 + amount),
                i.adjust_saturation(x, 1 + amount),
                i.adjust_hue(x, amount),
                i.adjust_gamma(x, 0.8, 2),
                i.adjust_gamma(x, 1 + amount),
                i.grayscale_to_rgb(i.rgb_to_grayscale(x)),
                i.per_image_standardization(x),
            ],
            images,
            array(low=-0.5, high=0.5),
            tolerance=2e-6,
        )
        for name, images in {"bytes": BYTES, "batch": BATCH}.items()
    ],
    use(
        "colour-spaces",
        lambda i, x: [
            *[getattr(i, f"rgb_to_{space}")(x) for space in ("hsv", "yuv", "yiq")],
            *[getattr(i, f"{space}_to_rgb")(x) for space in ("hsv", "yuv", "yiq")],
            i.rgb_to_hsv(x // 0.5),
            i.rgb_to_hsv(x[0, 0]),
        ],
        FLOATS,
    ),
    *[
        use(
            f"random-{name}",
            lambda i, x, s: [
                i.stateless_random_flip_left_right(x, s),
                i.stateless_random_flip_left_right(x, s + 1),
                i.stateless_random_flip_up_down(x, s),
                i.stateless_random_brightness(x, 0.3, s),
                i.stateless_random_contrast(x, 0.5, 1.5, s),
                i.stateless_random_saturation(x, 0.5, 1.5, s),
                i.stateless_random_hue(x, 0.1, s),
            ],
            images,
            SEED,
        )
        for name, images in {"floats": FLOATS, "batch": BATCH}.items()
    ],
    *[
        use(
            f"random-crop-{name}",
            lambda i, x, s, n: [
                i.stateless_random_crop(x, [3, 4, 1], s),
                i.stateless_random_crop(x, [n, 4, 1], s),
            ],
            images,
            SEED,
            COUNT,
        )
        for name, images in {"bytes": BYTES, "uneven": UNEVEN}.items()
    ],
    use(
        "random-boxes",
        lambda i, size, s: [
            i.stateless_sample_distorted_bounding_box(size, [[[0.1, 0.2, 0.5, 0.9]]], s, 0.6),
            i.stateless_sample_distorted_bounding_box(
                size, np.zeros((1, 0, 4), "f"), s, 0, (3 / 4, 4 / 3), (0.08, 1), 10, True
            ).size,
        ],
        array(3, dtype="int32", low=100, high=500),
        SEED,
        by_block=False,
    ),
    use(
        "measures",
        lambda i, x, y: [
            i.image_gradients(x),
            i.total_variation(x),
            i.total_variation(x[0]),
            i.sobel_edges(x),
            i.psnr(x, y, 1),
            i.psnr(x[0], y, 2.0),
            i.psnr(*[i.convert_image_dtype(each, "uint8") for each in (x, y)], 255),
            i.ssim(x, y, 1.0, 4),
            i.ssim(x, y, 1.0, 3, return_index_map=True),
        ],
        BATCH,
        BATCH,
        tolerance=1e-5,
    ),
    use(
        "drawn-boxes",
        lambda i, x, boxes: [
            i.draw_bounding_boxes(x, boxes, None),
            i.draw_bounding_boxes(x[..., :1], boxes, None),
            i.draw_bounding_boxes(x, boxes, [[2, 3, 4, 5], [6, 7, 8, 9]]),
        ],
        BATCH,
        array(2, 12, 4, low=-0.4, high=1.4),
    ),
    use(
        "suppression",
        lambda i, boxes, scores, overlaps: [
            i.non_max_suppression(boxes, scores, 20, 0.2),
            i.non_max_suppression(boxes, scores // 0.3, 4, 0.1, 0.5),
            i.non_max_suppression(boxes[:0], scores[:0], 4),
            i.non_max_suppression_with_scores(boxes, scores, 9, 0.3, 0.2, 0.1),
            i.non_max_suppression_overlaps(overlaps, scores, 9, 0.7),
        ],
        array(20, 4),
        array(20, low=0, high=1),
        array(20, 20, low=0, high=1),
        by_block=False,
    ),
    case("old-resizes", old_resizes, BYTES, by_block=True, tolerance=1e-4),
    case("warps", warps, BATCH, array(2, 8, low=-1, high=1), by_block=True, tolerance=1e-5),
    refused("flat-image", lambda i, x: i.flip_left_right(x), array(3, 3)),
    refused("crop-outside", lambda i, x: i.crop_to_bounding_box(x, 5, 0, 3, 3), BYTES),
    refused("pad-too-small", lambda i, x: i.pad_to_bounding_box(x, 1, 0, 7, 9), BYTES),
    refused("crop-too-large", lambda i, x: i.random_crop(x, [8, 9, 3]), BYTES),
    refused("float-size", lambda i, x: i.resize(x, [2.5, 3.0]), BYTES),
    refused("zero-size", lambda i, x: i.resize(x, [0, 3]), BYTES),
    refused("unknown-method", lambda i, x: i.resize(x, [2, 3], "cubic"), BYTES),
    refused("grey-hue", lambda i, x: i.adjust_hue(x, 0.1), UNEVEN),
    refused("falling-bounds", lambda i, x: i.random_contrast(x, 2, 1), BYTES),
    refused("no-image", lambda i, x: i.decode_image(x), rows(b"text")),
    refused("no-bmp", lambda i, x: i.decode_bmp(x), files("png", 2, 2)),
]
