import io
import pickle
import tracemalloc
import wave
import zlib

import numpy as np
import pytest
from PIL import Image
from support.features import BEYOND_TFDS, CUBE, PNG, READ_BY_TFDS, RGB, Case, refused
from support.images import saved

import feedline as fl
from feedline import features as F
from feedline.testing import assert_equal, assert_feature

TABLE = READ_BY_TFDS | BEYOND_TFDS


@pytest.mark.parametrize("name", TABLE)
def test_cases(name):
    assert_feature(*TABLE[name])


def test_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    value = np.array([1.5, -3e38], bfloat16)
    assert_feature(F.Tensor(shape=(2,), dtype=bfloat16), [Case(value)], dtype=bfloat16)


def test_bound_methods_pickle_after_use():
    feature = F.FeaturesDict({"x": F.Sequence(F.ClassLabel(names=["a", "b"]))})
    feature.deserialize_example(feature.serialize_example({"x": ["a"]}))
    write, read = pickle.loads(
        pickle.dumps((feature.serialize_example, feature.deserialize_example))
    )
    assert_equal(read(write({"x": ["b"]})), {"x": np.array([1])})


def test_errors_have_the_path_and_keep_their_type(tmp_path):
    feature = F.FeaturesDict({"steps": F.Dataset({"view": {"image": F.Image()}})})
    steps = [{"view": {"image": RGB}}, {"view": {"image": RGB[0]}}]
    with pytest.raises(ValueError, match=r"^Feature 'steps/view/image', item 1: expected shape"):
        feature.serialize_example({"steps": steps})
    with pytest.raises(FileNotFoundError) as caught:
        feature.serialize_example({"steps": [{"view": {"image": tmp_path / "no.png"}}]})
    assert caught.value.__notes__ == ["Feature 'steps/view/image', item 0"]


def test_image_from_a_path_and_steps_from_a_generator(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    assert_feature(F.Image(), [Case(tmp_path / "a.png", RGB), Case(str(tmp_path / "a.png"), RGB)])
    feature = F.Dataset({"x": np.int64})
    record = feature.serialize_example({"x": x} for x in range(3))
    assert feature.serialize_example(feature.deserialize_example(record)) == record
    assert [step["x"] for step in feature.deserialize_example(record)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"a/b": np.int32, "a": {"b": np.int32}}, "both be stored under the key 'a/b'"),
        ({"a": F.Dataset(F.Tensor(shape=(None,), dtype=np.int32))}, "'a'.*encoding='bytes'"),
        ({"a": F.Tensor(shape=(), dtype=np.complex64, encoding="none")}, "encoding='bytes'"),
    ],
)
def test_features_that_could_not_be_read_are_not_written(feature, message):
    with pytest.raises(fl.SpecError, match=message):
        F.to_feature(feature).serialize_example({})


@pytest.mark.parametrize(
    ("feature", "stored", "message"),
    [
        (np.uint8, {"x": 300}, "300 does not fit in uint8"),
        (np.int64, {}, "no such key"),
        (np.float64, {"x": bytes(16)}, "2 values do not make shape"),
        (F.Tensor(shape=(None, 2), dtype=np.int64), {"x": [1, 2, 3]}, "3 values"),
        (F.Image(shape=(2, 2, 3)), {"x": PNG}, r"the image has shape \(4, 6, 3\)"),
        (F.Image(), {"x": PNG[:50]}, "Cannot decode this PNG"),
        (F.Sequence(F.Image()), {"x": [PNG, PNG[:50]]}, "Cannot decode this PNG"),
        (F.Sequence(F.Image()), {"x": [PNG, fl.io.encode_png(RGB[:1])]}, "decode to one shape"),
        (F.Dataset({"a": np.int64, "b": np.int64}), {"x/a": [1], "x/b": [1, 2]}, "same number"),
        (
            F.Sequence(F.Sequence(np.int64)),
            {"x/ragged_flat_values": [1], "x/ragged_row_lengths_0": [2]},
            "ragged_row_lengths_0",
        ),
        (
            F.Tensor(shape=(None, None, 3), dtype=np.int16),
            {"x/shape": [-1, 2, 3], "x/value": CUBE.tobytes()},
            "stored as",
        ),
    ],
)
def test_bad_records_name_the_feature(feature, stored, message):
    features, record = F.FeaturesDict({"x": feature}), fl.io.serialize_example(stored)
    dataset = F.decode_records(fl.Dataset.from_tensors(record).repeat(2), features)
    for read in (lambda: features.deserialize_example(record), lambda: list(dataset.batch(2))):
        with pytest.raises(fl.ParseError, match=f"Feature 'x.*{message}"):
            read()


def test_sizes_past_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(fl.limits, "max_inflated_bytes", 1000)
    monkeypatch.setattr(fl.limits, "max_image_pixels", 10)
    monkeypatch.setattr(fl.limits, "max_nesting", 2)
    with pytest.raises(fl.ParseError, match="max_inflated_bytes"):
        F.Tensor(shape=(None,), dtype=np.uint8, encoding="zlib").decode_example(
            zlib.compress(bytes(2000))
        )
    with pytest.raises(fl.ParseError, match="max_image_pixels"):
        F.Image().decode_example(PNG)
    with pytest.raises(ValueError, match="max_nesting"):
        F.to_feature({"a": {"b": {"c": np.int32}}})


class Fraction(F.FeatureConnector):
    def __init__(self, scale=1):
        self.scale = scale

    def get_tensor_info(self):
        return F.TensorInfo((), np.float64)

    def get_serialized_info(self):
        return {"top": F.TensorInfo((), np.int32), "bottom": F.TensorInfo((), np.int32)}

    def encode_example(self, pair):
        return {"top": pair[0], "bottom": pair[1]}

    def decode_example(self, stored):
        return stored["top"] / stored["bottom"] * self.scale

    def to_json_content(self):
        return {"scale": self.scale}


class Inverted(F.Image):
    def decode_example(self, stored):
        return ~super().decode_example(stored)


class Doubled(F.FeaturesDict):
    def decode_example(self, stored):
        return {"x": super().decode_example(stored)["x"] * 2}


def test_connectors_of_ones_own():
    cases = [Case((1, 4), 0.5, {"top": 1, "bottom": 4}), refused((2**40, 1), "'top'.*change")]
    assert_feature(Fraction(2), cases, shape=(), dtype=np.float64)
    assert_feature(F.Sequence(F.Sequence(Fraction())), [Case([[(1, 2)], []], [[0.5], []])])
    assert_feature(F.Sequence(Inverted()), [Case([RGB], [~RGB]), Case([])])
    assert_feature(F.Dataset(Doubled({"x": np.int64})), [Case([{"x": 2}], [{"x": 4}])])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"value": [1, 2], "expected": [1, 3]}, "holds 2, not 3"),
        ({"value": [1, 2], "expected": [1.5, 2]}, "holds 1, not 1.5"),
        ({"value": [1, 2], "expected": [[1, 2]]}, "has shape"),
        ({"value": [1, 2], "expected_serialized": [0, 2]}, "the encoded value"),
        ({"value": [1, 2], "dtype": np.int64}, "the dtype is int32"),
        ({"value": [1, 2], "shape": (3,)}, "the decoded shape"),
        ({"value": [1, 2], "raise_cls": ValueError}, "was accepted"),
        ({"value": [0.5], "raise_cls": ValueError, "raise_msg": "other"}, "does not match"),
        ({"value": [0.5], "raise_cls": KeyError}, "ValueError"),
    ],
)
def test_assert_feature_fails_on_a_wrong_case(case, message):
    with pytest.raises(AssertionError, match=f"{message}.*in case 1"):
        assert_feature(F.Tensor(shape=(None,), dtype=np.int32), [{"value": []}, case])


def test_assert_feature_finds_faults_in_a_connector():
    class Forgetful(Fraction):
        def to_json_content(self):
            return {}

    class Mistyped(Fraction):
        def get_tensor_info(self):
            return F.TensorInfo((), np.float32)

    with pytest.raises(AssertionError, match="reloaded"):
        assert_feature(Forgetful(2), [Case((1, 2), 1.0)])
    with pytest.raises(AssertionError, match="float32"):
        assert_feature(Mistyped(), [Case((1, 2), 0.5)])


def wav_file(samples, rate=8000):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((samples.shape[1], samples.itemsize, rate, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return file.getvalue()


@pytest.mark.parametrize("lazy", [False, True])
def test_sound_files(lazy):
    pytest.importorskip("soundfile")
    stereo = np.array([[1, 2], [-32768, -32767], [100, 300]], np.int16)
    mono = [
        Case(wav_file(stereo[:, :1].copy()), stereo[:, 0]),
        Case(wav_file(stereo), [1, -32768, 200]),
        Case(wav_file(np.array([[0], [255]], np.uint8)), [-128, 127]),
        Case(wav_file(np.array([[2**31 - 1]], np.int32)), [2**31 - 1]),
        refused(wav_file(stereo, 44100), "44100 samples a second"),
        refused(b"not a sound", "cannot decode this sound file"),
    ]
    assert_feature(F.Audio(sample_rate=8000, lazy_decode=lazy), mono)
    both = F.Audio(shape=(None, 2), dtype=np.int16, lazy_decode=lazy)
    assert_feature(both, [Case(wav_file(stereo), stereo)])


def test_video_files():
    av = pytest.importorskip("av")
    frames = np.stack([np.tile(RGB, (4, 4, 1)) + np.uint8(shift) for shift in range(3)])
    file = io.BytesIO()
    with av.open(file, "w", format="avi") as container:
        stream = container.add_stream("png", rate=10, width=24, height=16, pix_fmt="rgb24")
        for frame in [*(av.VideoFrame.from_ndarray(each) for each in frames), None]:
            container.mux(stream.encode(frame))
    movie = file.getvalue()
    assert_feature(F.Video(), [Case(movie, frames), refused(b"no video", "cannot decode")])
    cropped = F.Video((3, 4, 6, 3), ffmpeg_extra_args=["-vf", "crop=6:4:0:0,vflip"])
    assert_feature(cropped, [Case(movie, frames[:, 3::-1, :6])])
    assert_feature(F.Video(ffmpeg_extra_args=["-ss", "1"]), [refused(movie, "can only be '-vf'")])


@pytest.mark.parametrize(
    ("shape", "sizes", "message"),
    [
        ((7,), None, "the 28 bytes of its shape"),
        ((None, None), [2, 3], "the 24 bytes of its shape"),
        ((None, None), [2**20, 2**20], "max_inflated_bytes"),
    ],
)
def test_a_zlib_tensor_inflates_no_further_than_its_shape(shape, sizes, message):
    feature = F.Tensor(shape=shape, dtype=np.float32, encoding="zlib")
    stored = zlib.compress(bytes(20_000_000), 1)
    tracemalloc.start()
    try:
        with pytest.raises(fl.ParseError, match=message):
            feature.decode_example({"shape": sizes, "value": stored} if sizes else stored)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_sound_past_the_limit_is_refused(monkeypatch):
    soundfile, file = pytest.importorskip("soundfile"), io.BytesIO()
    soundfile.write(file, np.zeros(200_000, np.int16), 8000, format="FLAC")
    feature = F.Audio(lazy_decode=True)
    monkeypatch.setattr(fl.limits, "max_inflated_bytes", 400_000)
    assert len(feature.decode_example(file.getvalue())) == 200_000
    monkeypatch.setattr(fl.limits, "max_inflated_bytes", 399_999)
    with pytest.raises(fl.ParseError, match="max_inflated_bytes"):
        feature.decode_example(file.getvalue())


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP"])
def test_the_labels_of_a_mask_file_are_not_its_colours(format):
    labels = np.array([[0, 1, 2], [2, 2, 1]], np.uint8)

    def with_palette(*colours):
        image, file = Image.fromarray(labels), io.BytesIO()
        image.putpalette(colours)
        image.save(file, format)
        return file.getvalue()

    cases = [
        Case(with_palette(0, 0, 0, 128, 0, 0, 0, 128, 0), labels[..., None]),
        Case(with_palette(0, 0, 0, 9, 9, 9, 18, 18, 18), 9 * labels[..., None]),
        Case(saved(np.dstack([labels] * 3), "PNG"), labels[..., None]),
        Case(PNG, raise_cls=ValueError, raise_msg="colours, not labels"),
    ]
    assert_feature(F.LabeledImage(labels=None), cases)


def test_masked_values_do_not_pass_for_real_ones():
    vector, gappy = (
        F.Tensor(shape=(2,), dtype=np.float32),
        np.ma.masked_equal(np.float32([1, 2]), 2),
    )
    for feature, value in [
        (vector, gappy),
        (F.Sequence(vector), [gappy]),
        (F.Sequence(np.float32), gappy),
        (F.Image(), np.ma.masked_equal(RGB, RGB[0, 0, 0])),
    ]:
        assert_feature(feature, [Case(value, raise_cls=ValueError, raise_msg="masked values")])
    assert_feature(vector, [Case(np.ma.masked_equal(np.float32([1, 2]), 3), [1, 2])])


@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_pillow_images_of_any_mode(format):
    red = Image.new("RGB", (3, 2), "red")
    modes = "CMYK", "HSV", "P", "RGBA", "YCbCr"
    cases = [Case(red.convert(mode), np.asarray(red), atol=2) for mode in modes]
    cases.append(Case(red.convert("I"), raise_cls=ValueError, raise_msg="mode I does not fit"))
    assert_feature(F.Image(encoding_format=format), cases)
