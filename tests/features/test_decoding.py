import threading

import numpy as np
import pytest
from support.features import PNG, RGB, SKIP, Case, pixels
from support.pipelines import without_planner

import feedline as fl
from feedline import features as F
from feedline.decode import PartialDecoding, make_decoder
from feedline.io import codecs
from feedline.testing import assert_equal, assert_feature, assert_resumable

EPISODE = F.FeaturesDict(
    {
        "id": np.int32,
        "steps": F.Dataset(
            {
                "image": F.Image(shape=(4, 6, 3)),
                "action": F.Tensor(shape=(2,), dtype=np.float32),
                "time": np.float64,
                "touch": F.Sequence(np.int8),
            }
        ),
    }
)


def step(episode, number):
    image = pixels(4, 6, 3, seed=episode * 100 + number)
    return {"image": image, "action": [episode, number], "time": number / 10, "touch": [number]}


def episode(number, length):
    return {"id": number, "steps": [step(number, each) for each in range(length)]}


def decoded(feature, values, decoders=None):
    records = [feature.serialize_example(value) for value in values]
    return F.decode_records(fl.Dataset.from_tensor_slices(records), feature, decoders)


@pytest.fixture
def decoded_images(monkeypatch):
    """The number of images in each call of a decoder."""
    counts = []
    one, many = codecs.decode_png, codecs.decode_images
    monkeypatch.setattr(codecs, "decode_png", lambda *args: counts.append(1) or one(*args))
    monkeypatch.setattr(codecs, "decode_images", lambda *a: counts.append(len(a[0])) or many(*a))
    return counts


def test_one_step_of_one_episode_decodes_one_image(decoded_images):
    steps = decoded(EPISODE, [episode(number, 50) for number in range(20)])[7]["steps"]
    assert isinstance(steps, fl.Dataset)
    assert (len(steps), steps.element_spec["image"].shape, decoded_images) == (50, (4, 6, 3), [])
    assert_equal(steps[3]["image"], step(7, 3)["image"])
    assert decoded_images == [1]


def test_steps_decode_straight_into_a_batch(decoded_images):
    steps = decoded(EPISODE, [episode(0, 12)])[0]["steps"].skip(2).shuffle(8, seed=0).batch(5)
    batches = list(steps.iterator(epoch=0))
    assert decoded_images == [5, 5]
    assert_equal(batches, list(without_planner(steps).iterator(epoch=0)))


def test_steps_own_their_memory():
    steps = decoded(EPISODE, [episode(0, 40)])[0]["steps"]
    for each in steps:
        for array in (each["image"], each["action"], each["touch"]):
            assert array.base is None or np.asarray(array.base).nbytes == array.nbytes
            array[...] = 0
    assert_equal(steps[39]["action"], np.array([0, 39], np.float32))


def test_interleaved_steps_resume(tmp_path):
    with fl.io.TFRecordWriter(tmp_path / "episodes") as writer:
        writer.write_many(EPISODE.serialize_example(episode(n, n % 4 * 2)) for n in range(8))

    def make():
        episodes = F.decode_records(fl.TFRecordDataset(tmp_path / "episodes"), EPISODE)
        return episodes.interleave(lambda e: e["steps"], 3).shuffle(6, seed=1).batch(2)

    assert make().element_spec["image"] == fl.TensorSpec((None, 4, 6, 3), np.uint8)
    assert sum(len(batch["time"]) for batch in make()) == 24
    assert_resumable(make)


def test_a_state_belongs_to_what_is_decoded():
    state = iter(decoded(EPISODE, [episode(0, 1)])).state_dict()
    reordered = F.FeaturesDict(dict(reversed(list(EPISODE.items()))))
    iter(decoded(reordered, [episode(0, 1)])).load_state_dict(state)
    with pytest.raises(fl.CheckpointError, match="decode"):
        iter(decoded(EPISODE, [episode(0, 1)], {"steps": SKIP})).load_state_dict(state)


def test_a_bad_record_costs_only_itself():
    feature = F.FeaturesDict({"id": np.int64, "image": F.Image()})
    images = [PNG[:40] if number == 2 else PNG for number in range(7)]
    records = fl.io.serialize_examples({"id": np.arange(7), "image": images})
    batches = F.decode_records(fl.Dataset.from_tensor_slices(records), feature).batch(3)
    assert [batch["id"].tolist() for batch in batches.ignore_errors()] == [[0, 1, 3], [4, 5, 6]]


def test_images_of_different_sizes_do_not_batch():
    with pytest.raises(ValueError, match=r"cannot batch element\['x'\].*padded_batch"):
        list(decoded(F.FeaturesDict({"x": F.Image()}), [{"x": RGB}, {"x": RGB[:1]}]).batch(2))


def test_a_batch_keeps_missing_values_as_none():
    feature = F.FeaturesDict({"x": F.Scalar(np.int32, optional=True)})
    first, second = decoded(feature, [{"x": 1}, {"x": 2}, {"x": 3}, {}]).batch(2)
    assert_equal(first["x"], np.array([1, 2], np.int32))
    assert second["x"].tolist() == [3, None]


def test_ids():
    records = fl.io.serialize_examples({"x": np.arange(5)})
    pairs = fl.Dataset.from_tensor_slices((list("abcde"), records))
    dataset = F.decode_records(pairs, {"x": np.int64}, with_ids=True)
    assert dataset.element_spec["tfds_id"] == fl.TensorSpec((), bytes)
    assert list(dataset) == [{"x": x, "tfds_id": b"abcde"[x : x + 1]} for x in range(5)]
    assert next(iter(dataset.batch(2)))["tfds_id"].tolist() == [b"a", b"b"]


def test_deserialize_example_has_a_type_inside_a_map():
    dataset = fl.Dataset.from_tensors(b"").map(EPISODE.deserialize_example)
    assert dataset.element_spec == EPISODE.get_tensor_spec()


def test_skip_decoding_gives_a_dataset_as_arrays():
    value = {"id": 0, "steps": [{**step(0, 1), "image": PNG}]}
    steps = {
        "image": [PNG],
        "action": [[0, 1]],
        "time": [np.float64(0.1).tobytes()],
        "touch": [[1]],
    }
    assert_feature(EPISODE, [Case(value, {"id": 0, "steps": steps}, decoders={"steps": SKIP})])


@pytest.mark.parametrize(
    "decoders",
    [
        PartialDecoding({"steps": {"image"}, "id": True}, {"steps": {"image": SKIP}}),
        PartialDecoding(
            {"id": np.int32, "steps": {"image": F.Image(), "time": False}},
            {"steps": {"image": SKIP}},
        ),
        {"steps": PartialDecoding(["image"], {"image": SKIP})},
    ],
)
def test_partial_decoding_inside_a_dataset(decoders):
    value = {"id": 0, "steps": [{**step(0, 1), "image": PNG}]}
    assert_feature(EPISODE, [Case(value, {"id": 0, "steps": [{"image": PNG}]}, decoders=decoders)])


@pytest.mark.parametrize(
    ("decoders", "message"),
    [
        ({"steps": {"imag": SKIP}}, "no feature 'steps/imag'"),
        (PartialDecoding({"steps": {"imag"}}), "no feature 'steps/imag'"),
        (PartialDecoding({"id": np.int64}), "'id' is Tensor"),
        (PartialDecoding({"id": {"x"}}), "has no parts"),
        ({"id": {"x": SKIP}}, "has no parts"),
        ({"id": fl.decode.SkipDecoding}, "call it"),
    ],
)
def test_wrong_decoders_are_refused_at_once(decoders, message):
    with pytest.raises((TypeError, ValueError), match=message):
        F.decode_records(fl.Dataset.range(0), EPISODE, decoders)


@make_decoder(output_dtype=np.float32)
def corner(stored, feature, size):
    return feature.decode_example(stored)[:size, :size].astype(np.float32)


def test_make_decoder():
    crop, image = RGB[:2, :2], F.Image(shape=(4, 6, 3))
    assert_feature(image, [Case(RGB, crop, decoders=corner(2), dtype=np.float32)])
    assert_feature(F.Sequence(image), [Case([RGB], [crop], decoders=corner(size=2))])
    assert_feature(
        F.Sequence(F.Sequence(image)), [Case([[], [RGB]], [[], [crop]], decoders=corner(2))]
    )
    steps = F.Dataset({"image": image})
    assert_feature(
        steps, [Case([{"image": RGB}], [{"image": crop}], decoders={"image": corner(2)})]
    )
    videos = decoded(F.Sequence(image), [[]], corner(2))
    assert videos.element_spec == fl.TensorSpec((None, 2, 2, 3), np.float32)
    assert (videos[0].shape, videos[0].dtype) == ((0, 2, 2, 3), np.float32)


def test_a_decoder_with_a_declared_shape_sees_only_real_items():
    calls = []

    @make_decoder({"sum": np.float32, "ends": np.int8}, {"sum": (), "ends": (2,)})
    def summary(stored, feature):
        calls.append(stored.tolist())
        return {"sum": stored.sum(dtype=np.float32), "ends": stored[[0, -1]]}

    feature = F.Sequence(F.Tensor(shape=(3,), dtype=np.int8))
    empty, full = list(decoded(feature, [[], [[1, 2, 3]]], summary()))
    assert calls == [[1, 2, 3]]
    assert_equal(empty, {key: column[:0] for key, column in full.items()})


def test_one_decoder_serves_several_features():
    channels = make_decoder()(lambda stored, feature: feature.shape[2])()
    feature = F.FeaturesDict({"a": F.Image(), "b": F.Image(shape=(4, 6, 1))})
    dataset = decoded(feature, [{"a": PNG, "b": PNG}], {"a": channels, "b": channels})
    assert list(dataset) == [{"a": 3, "b": 1}]


def test_a_users_decoder_runs_in_place_once_for_each_record():
    calls = []

    @make_decoder()
    def noted(stored, feature):
        calls.append((int(stored), threading.current_thread()))
        if stored == 20:
            raise KeyError("twenty")
        return stored

    dataset = decoded(F.Scalar(np.int64), range(50), noted()).ignore_errors()
    assert sum(map(len, dataset.shuffle(50, seed=0).batch(8))) == 49
    assert calls == [(number, threading.current_thread()) for number in range(50)]


@pytest.mark.parametrize("calls", [None, 2])
def test_interleaved_steps_decode_after_the_shuffle(decoded_images, calls):
    episodes = decoded(EPISODE, [episode(number, 6) for number in range(4)])
    steps = episodes.interleave(lambda e: e["steps"].skip(1), 3, num_parallel_calls=calls)
    batches = steps.shuffle(8, seed=0).take(10).batch(5)
    found = list(batches.iterator(epoch=0))
    assert decoded_images == [5, 5]
    assert_equal(found, list(without_planner(batches).iterator(epoch=0)))
    assert_resumable(lambda: steps.shuffle(8, seed=0).batch(5))


@pytest.mark.parametrize("skips", [False, True])
def test_sequences_of_many_records_decode_as_those_of_one(tmp_path, skips):
    item = {"box": F.BBoxFeature(), "label": F.ClassLabel(num_classes=9), "name": F.Text()}
    features = F.FeaturesDict(
        {
            "items": F.Sequence(item),
            "pairs": F.Tensor(shape=(None, 2), dtype=np.int16),
            "flags": F.Sequence(np.bool_),
        }
    )
    examples = [
        {
            "items": [{"box": F.BBox(0, 0, 0.5, n / 40), "label": n % 9, "name": f"n{n}"}]
            * (n % 4),
            "pairs": np.full((n % 3, 2), n, np.int16),
            "flags": [True, False] * (n % 2),
        }
        for n in range(40)
    ]
    fl.build(tmp_path / "data" / "1.0.0", features, {"train": examples})
    decoders = {"items": fl.decode.SkipDecoding()} if skips else None
    dataset = fl.builder_from_directory(tmp_path / "data" / "1.0.0").as_dataset(
        "train", decoders=decoders
    )
    singly = [dataset[number] for number in range(40)]
    fl.testing.assert_equal(list(dataset), singly)
    alone = fl.Dataset.range(40).map(singly.__getitem__)
    fl.testing.assert_equal(list(dataset.padded_batch(16)), list(alone.padded_batch(16)))
