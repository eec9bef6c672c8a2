"""Connectors with their cases, shared by the plain tests and those against TFDS."""

import io

import numpy as np
from PIL import Image as PillowImage

import feedline as fl
from feedline import features as F
from feedline.testing import FeatureCase as Case

SKIP = fl.decode.SkipDecoding()
DTYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]


def pixels(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def image_file(array, format):
    file = io.BytesIO()
    PillowImage.fromarray(array).save(file, format, lossless=True)
    return file.getvalue()


def extremes(dtype):
    if dtype == "bool":
        return np.array([[True, False], [False, True]])
    if "int" in dtype:
        return np.array([[np.iinfo(dtype).min, 0], [1, np.iinfo(dtype).max]], dtype)
    return np.array([[np.finfo(dtype).max, 0.1], [np.nan, -np.inf]], dtype)


def refused(value, message, kind=ValueError):
    return Case(value, raise_cls=kind, raise_msg=message)


RGB, OTHER_RGB, GREY = pixels(4, 6, 3), pixels(4, 6, 3, seed=1), pixels(4, 6, 1)
PNG = fl.io.encode_png(RGB)
FLAT = np.full((8, 8, 3), 100, np.uint8)
DEPTH = np.array([[[0.1], [np.inf]], [[-3e38], [1e-40]]], np.float32)
CUBE = np.arange(12, dtype=np.int16).reshape(2, 2, 3)
STEP = {"image": F.Image(shape=(4, 6, 3)), "reward": np.float64, "touch": F.Sequence(np.int32)}
STEPS = [
    {"image": RGB, "reward": 0.1, "touch": [1, 2]},
    {"image": OTHER_RGB, "reward": 1e300, "touch": []},
]

READ_BY_TFDS = {
    **{
        f"{dtype}_{encoding}": (
            F.Tensor(shape=(2, 2), dtype=dtype, encoding=encoding),
            [Case(extremes(dtype), dtype=dtype, shape=(2, 2))],
        )
        for dtype in DTYPES
        for encoding in (None, "bytes", "zlib")
        if dtype != "uint32" or encoding is None
    },
    "int8": (
        F.Tensor(shape=(2,), dtype=np.int8),
        [
            Case([1, -128], expected_serialized=[1, -128]),
            refused([1, 128], "128 would change"),
            refused([1.5, 2], "1.5 would change"),
            refused([1, 2, 3], r"expected shape \(2,\), but the value has shape \(3,\)"),
            refused(np.array([1, 2]), "expected dtype int8, but the array has dtype int64"),
            refused(["1", "2"], "cannot be converted"),
            refused(None, "only an optional feature"),
        ],
    ),
    "float64": (
        F.Tensor(shape=(None,), dtype=np.float64),
        [Case([0.1, 1e300, 2**24 + 1]), Case([], shape=(0,))],
    ),
    "float64_rounded": (
        F.Tensor(shape=(), dtype=np.float64, encoding="none"),
        [Case(0.1, np.float32(0.1), dtype=np.float64), refused(1e300, "range of float32")],
    ),
    "complex": (F.Tensor(shape=(2,), dtype=np.complex64), [Case([1 + 2j, -0.1j])]),
    "strings": (
        F.Tensor(shape=(None, 2), dtype=bytes),
        [
            Case([[bytes(4096), b"end\0"], [b"\xff\xfe", "é"]]),
            Case([], shape=(0, 2)),
            refused([[1, 2]], "cannot be converted"),
        ],
    ),
    "inner_unknown": (
        F.Tensor(shape=(2, None, 3), dtype=np.int16),
        [Case(CUBE), Case(CUBE[:, :0])],
    ),
    "several_unknown": (
        F.Tensor(shape=(None, None, 3), dtype=np.int16),
        [
            Case(CUBE, expected_serialized={"shape": (2, 2, 3), "value": CUBE.tobytes()}),
            Case(CUBE, {"shape": [2, 2, 3], "value": CUBE.tobytes()}, decoders=SKIP),
            Case(CUBE[::-1, :1]),
            Case(CUBE[:0]),
        ],
    ),
    "bounded": (
        F.Tensor(shape=(), dtype=np.float32, minimum=-1, maximum=1),
        [Case(-1), refused(1.5, "above the maximum"), refused(-2, "below the minimum")],
    ),
    "scalar_float64": (F.Scalar(np.float64), [Case(0.1), Case(1e300)]),
    "scalar_uint64": (F.Scalar(np.uint64), [Case(2**64 - 1), refused(-1, "would change")]),
    "scalar_bool": (F.Scalar(bool), [Case(True), refused("False", "bytes"), refused(2, "2")]),
    "text": (
        F.Text(doc="A sentence."),
        [Case("héllo", expected_serialized="héllo".encode()), Case(b""), refused(3, "int64")],
    ),
    "class_label": (
        F.ClassLabel(names=["cat", "big dog"]),
        [
            Case("big dog", 1, expected_serialized=1),
            Case(b"cat", 0, dtype=np.int64),
            Case(-1),
            refused(2, "out of range for 2 classes"),
            refused(0.5, "would change"),
            refused("cow", "unknown label 'cow': the labels are 'cat', 'big dog'"),
        ],
    ),
    "unnamed_classes": (F.ClassLabel(num_classes=3), [Case("2", 2), refused("3", "no names")]),
    "image": (
        F.Image(),
        [
            Case(RGB, shape=(None, None, 3), dtype=np.uint8),
            Case(PNG, RGB, expected_serialized=PNG),
            Case(io.BytesIO(PNG), RGB),
            Case(PillowImage.fromarray(RGB), RGB),
            Case(image_file(RGB, "bmp"), RGB),
            Case(image_file(RGB, "webp"), RGB),
            Case(fl.io.encode_png(GREY), GREY.repeat(3, axis=2)),
            Case(PNG, PNG, decoders=SKIP, shape=(), dtype=bytes),
            refused(GREY, "expected shape"),
            refused(RGB / 255, "expected dtype uint8"),
            refused(b"<html>", "Expected a JPEG, PNG"),
            refused(fl.io.encode_png(pixels(2, 2, 3, dtype=np.uint16)), "16 bits"),
        ],
    ),
    "sized_image": (F.Image(shape=(2, 2, 3)), [Case(RGB[:2, :2]), refused(PNG, r"\(4, 6, 3\)")]),
    "any_channels": (F.Image(shape=(None, None, None)), [Case(GREY), Case(pixels(2, 2, 4))]),
    "jpeg": (F.Image(shape=(8, 8, 3), encoding_format="jpeg"), [Case(FLAT, atol=1)]),
    "image16": (
        F.Image(shape=(None, None, 3), dtype=np.uint16),
        [Case(pixels(3, 2, 3, dtype=np.uint16))],
    ),
    "depth": (
        F.Image(shape=(None, None, 1), dtype=np.float32),
        [Case(DEPTH), Case(DEPTH[:, ::-1]), refused(PNG, "takes an array")],
    ),
    "labeled_image": (
        F.LabeledImage(labels=["sky", "road"]),
        [Case(GREY % 2), refused(GREY, "2 classes"), refused(fl.io.encode_png(GREY), "2 classes")],
    ),
    "audio": (
        F.Audio(sample_rate=8000),
        [Case(np.array([1, -2], np.int16), dtype=np.int64), refused([0.5], "would change")],
    ),
    "stereo": (F.Audio(shape=(None, 2), dtype=np.float64), [Case([[0.1, 0.2], [0.3, 0.4]])]),
    "video": (
        F.Video((None, 4, 6, 3)),
        [
            Case(np.stack([RGB, OTHER_RGB])),
            Case([PNG], RGB[None]),
            Case([], shape=(0, 4, 6, 3)),
            Case([PNG], [PNG], decoders=SKIP),
            refused([RGB, GREY], "item 1: expected shape"),
        ],
    ),
    "box": (
        F.BBoxFeature(),
        [
            Case(F.BBox(0, 0.1, 0.5, 1), [0, 0.1, 0.5, 1], dtype=np.float32),
            refused(F.BBox(0, 0, 2, 1), "between 0 and 1"),
            refused(F.BBox(0.6, 0, 0.5, 1), "min <= max"),
        ],
    ),
    "box_xywh": (F.BBoxFeature(bbox_format="XYWH"), [Case([30, 40, 5, 6])]),
    "sequence": (
        F.Sequence(np.int32),
        [
            Case(np.arange(3), dtype=np.int32),
            Case(range(2), [0, 1]),
            Case([]),
            refused([1, 2**40], "item 1: .* would change"),
            refused("12", "expected a list", TypeError),
        ],
    ),
    "fixed_sequence": (
        F.Sequence(F.Tensor(shape=(None,), dtype=np.int64), length=2),
        [Case([[1, 2], [3, 4]]), refused([[1]], "length 2, not 1"), refused([[1], []], "differ")],
    ),
    "sequence_of_dicts": (
        F.Sequence({"box": F.BBoxFeature(), "inner": {"label": F.ClassLabel(names=["a", "b"])}}),
        [
            Case({"box": [[0, 0, 1, 1]], "inner": {"label": [1]}}),
            Case(
                [{"box": [0, 0, 1, 1], "inner": {"label": "b"}}],
                {"box": [[0, 0, 1, 1]], "inner": {"label": [1]}},
            ),
            Case([], {"box": np.empty((0, 4)), "inner": {"label": []}}),
            refused({"box": [], "inner": {"label": [1]}}, "equally long"),
        ],
    ),
    "sequence_of_shapes": (
        F.Sequence(F.Tensor(shape=(None, None, 3), dtype=np.int16, encoding="zlib")),
        [Case([CUBE, -CUBE])],
    ),
    "ragged": (
        F.Sequence(F.Sequence(F.Tensor(shape=(2,), dtype=np.uint8))),
        [Case([[[1, 2], [3, 4]], [], [[5, 6]]], shape=(3, None, 2)), Case([]), Case([[]])],
    ),
    "ragged_deep": (
        F.Sequence(F.Sequence(F.Sequence(F.Text()))),
        [Case([[["a"], []], [], [["b", "c"]]])],
    ),
    "ragged_float64": (F.Sequence(F.Sequence(np.float64)), [Case([[0.1], [], [1e300, 2]])]),
    "ragged_images": (
        F.Sequence(F.Sequence(F.Image(shape=(4, 6, 3)))),
        [Case([[RGB], [], [OTHER_RGB, RGB]]), Case([[PNG], []], [[PNG], []], decoders=SKIP)],
    ),
    "dataset": (
        F.Dataset(STEP),
        [
            Case(STEPS),
            Case([]),
            Case(STEPS[:1], [{**STEPS[0], "image": PNG}], decoders={"image": SKIP}),
            Case(
                STEPS,
                [{"reward": 0.1}, {"reward": 1e300}],
                decoders=fl.decode.PartialDecoding({"reward"}),
            ),
            refused([STEPS[0], {**STEPS[0], "touch": [0, 0.5]}], "touch', item 1, 1: float64"),
        ],
    ),
    "dataset_of_sizes": (F.Dataset(F.Image()), [Case([RGB, RGB[:1]])]),
    "dataset_of_datasets": (
        F.Dataset({"inner": F.Dataset({"x": np.int32})}),
        [Case([{"inner": [{"x": 1}, {"x": 2}]}, {"inner": []}])],
    ),
    "sequence_of_datasets": (F.Sequence(F.Dataset(np.int32)), [Case([[1, 2], [], [3]])]),
    "dict": (
        F.FeaturesDict({"a/b": np.int32, "c": {"d": F.Text()}}),
        [
            Case({"a/b": 1, "c": {"d": "x"}}, dtype={"a/b": np.int32, "c": {"d": bytes}}),
            refused({"a/b": 1, "c": {}}, "c/d': the example lacks it"),
            refused({"a/b": 1, "c": {"d": "x", "e": 1}}, r"c': the keys \['e'\]"),
            refused([1], "expected a dict", TypeError),
        ],
    ),
    "translation": (
        F.Translation(["en", "de"]),
        [Case({"en": "cat", "de": "Katze"}), refused({"en": "cat"}, "de'")],
    ),
    "variable_languages": (
        F.TranslationVariableLanguages(["en", "fr"]),
        [
            Case(
                {"fr": ["le chat", "la chatte"], "en": "cat"},
                {"language": ["en", "fr", "fr"], "translation": ["cat", "la chatte", "le chat"]},
            ),
            Case({}, {"language": [], "translation": []}),
            refused({"de": "Katze"}, r"\['de'\] are not among"),
        ],
    ),
    "optional_present": (F.Scalar(np.int32, optional=True), [Case(-(2**31))]),
    "optional_text_present": (F.Text(optional=True), [Case(b"")]),
}

BEYOND_TFDS = {
    "uint32_bytes": (
        F.Tensor(shape=(2, 2), dtype=np.uint32, encoding="bytes"),
        [Case(extremes("uint32"))],
    ),
    "optional": (F.Tensor(shape=(2,), dtype=np.int8, optional=True), [Case(None), Case([0, 0])]),
    "optional_text": (F.Text(optional=True), [Case(None)]),
    "optional_float64": (F.Scalar(np.float64, optional=True), [Case(None), Case(0.1)]),
    "optional_vector": (
        F.Tensor(shape=(None,), dtype=np.float32, optional=True),
        [Case(None), Case([]), Case([1])],
    ),
    "optional_shapes": (
        F.Tensor(shape=(None, None, 3), dtype=np.int16, optional=True),
        [Case(None), Case(CUBE)],
    ),
    "optional_items": (
        F.Sequence(F.Scalar(np.int32, optional=True)),
        [Case([1]), refused([1, None], "item 1: a value in a sequence cannot be missing")],
    ),
    "empty_dimension": (F.Tensor(shape=(0, 2), dtype=np.int32), [Case(np.empty((0, 2), np.int32))]),
    "fixed_inner_length": (F.Dataset(F.Sequence(np.int32, length=2)), [Case([[1, 2], [3, 4]])]),
    "no_shapes": (
        F.Sequence(F.Tensor(shape=(None, None, 3), dtype=np.int16)),
        [Case([], shape=(0, 0, 0, 3))],
    ),
    "grey_and_alpha": (F.Image(shape=(None, None, 2)), [Case(pixels(2, 2, 2))]),
    "empty_dict": (F.FeaturesDict({"none": {}}), [Case({"none": {}})]),
}
