"""A case for each kind of fault that fuzzing has found, and a check of the targets themselves."""

import functools
import itertools
import json
import operator

import numpy as np
import pytest
from support import folders, images, records
from support.pipelines import events, write_shards
from support.platforms import needs_simplejpeg
from support.portable import portable_kernels
from support.stage_cases import PIPELINES

import feedline as fl
from feedline import features as F
from fuzz import mutation
from fuzz.loaders import with_checksum
from fuzz.states import position_of, state_after, with_position
from fuzz.targets import TARGETS, low_limits


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_and_some_damage(name):
    target = TARGETS[name]
    if name == "jpeg":
        pytest.importorskip("simplejpeg")
    seeds = [mutation.pack(arguments) for arguments in target.seeds()]
    damaged = list(itertools.islice(mutation.seeded_inputs(seeds), 20))
    assert set(damaged) - set(seeds)
    with low_limits():
        for data in seeds + damaged:
            target.run(**mutation.unpack(data))


def edited_state(dataset, path, value):
    """The state after one element, with `value` at `path` in its body and a right checksum."""
    state = state_after(dataset, 1)
    position = position_of(state)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split("/")]
    functools.reduce(operator.getitem, parents, position["body"])[last] = value
    return with_position(state, **position)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("range", "1/position", "x"),
        ("range", "1/position", -1),
        ("range", "1", ["skip", 0.5, {"stage": "range", "position": 0}]),
        ("random", "0/0/0", None),
        ("random", "0/0/1", -6),
        ("shuffle", "1/buffer", [[0, 99], None]),
        ("shuffle", "1/buffer", [[None], None]),
        ("interleave", "1/turn", 3),
        ("interleave", "1/taken", 2),
        ("interleave", "1/slots/0/0", -1),
        ("repeat", "1/passes", 4),
        ("zip", "1/owed", [3]),
        ("sample", "1/ended", 1),
        ("scan", "1/state", "x"),
        ("cache", "1/input/position", -1),
        ("rejection_resample", "1/shares", [1.0]),
    ],
)
def test_a_state_with_a_right_checksum_and_a_wrong_field_is_refused(name, path, value):
    state = edited_state(PIPELINES[name](), path, value)
    with pytest.raises(fl.CheckpointError, match=r"damaged|does not fit"):
        iter(PIPELINES[name]()).load_state_dict(state)


def test_an_open_row_of_pack_must_fit():
    def packed(size):
        elements = fl.Dataset.range(11).map(lambda _: {"a": np.ones(2), "b": np.ones(size)})
        return elements.pack({"a": 14, "b": 7})

    with pytest.raises(fl.CheckpointError, match="do not fit"):
        iter(packed(2)).load_state_dict(state_after(packed(1), 1))


@pytest.mark.parametrize("address", [-1, "x", 10])
def test_a_record_number_in_a_buffer_is_checked(tmp_path, address):
    dataset = fl.TFRecordDataset(write_shards(tmp_path, [10])).global_shuffle(0).shuffle(2, 0)
    state = edited_state(dataset, "1/buffer/0/0", address)

    def resume():
        iterator = iter(dataset)
        iterator.load_state_dict(state)
        list(iterator)

    with pytest.raises(fl.CheckpointError, match=r"does not fit: .*number"):
        resume()


def with_manifest(folder, **changes):
    (path,) = folder.glob("*.json")
    manifest = json.loads(path.read_text())
    manifest["shards"][0] |= changes.pop("shard", {})
    path.write_text(json.dumps(with_checksum(manifest | changes)))


@pytest.mark.parametrize(
    "changes",
    [{"shard": {"length": length}} for length in ("3", -1, None, 2**63)]
    + [{"shard": {"suffix": suffix}} for suffix in ("\0", "a" * 300, "../a")]
    + [{"spec": b"FLV\1\7".hex()}],
)
def test_a_damaged_manifest_is_named(tmp_path, changes):
    fl.Dataset.range(3).save(tmp_path)
    with_manifest(tmp_path, **changes)
    with pytest.raises(fl.DataLossError, match=r"json is not a manifest") as caught:
        fl.Dataset.load(tmp_path)
    assert "checksum" not in str(caught.value)


def test_a_saved_element_that_cannot_be_decoded_is_data_loss(tmp_path):
    fl.Dataset.range(2).save(tmp_path)
    (shard,) = tmp_path.glob("*.tfrecord")
    shard.write_bytes(records.framed([b"junk", b"FLV\1\7"]))
    assert events(fl.Dataset.load(tmp_path)) == [fl.DataLossError, 7]


def test_a_cache_with_too_few_elements_cannot_be_indexed_past_them(tmp_path):
    cached = fl.Dataset.range(3).cache(tmp_path)
    list(cached)
    with_manifest(tmp_path, shards=[])
    with pytest.raises(fl.DataLossError, match="only 0 elements"):
        cached[2]


@pytest.mark.parametrize("counter", ["clock", "updates"])
def test_a_tables_counters_must_have_room_to_go_on(counter):
    table = fl.tables.EmbeddingTable(2)
    state = table.state_dict()
    header = json.loads(state["header"].tobytes()) | {counter: 2**63 - 1}
    state["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with pytest.raises(fl.CheckpointError, match=counter):
        table.load_state_dict(state)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"3"', "1e300"), ('"3"', "Infinity"), ('"5"', str(2**64)), ('"key"', r'"\ud800"')],
)
def test_impossible_features_are_refused_when_their_file_is_read(tmp_path, old, new):
    features = F.FeaturesDict({"key": F.Sequence(F.Tensor(shape=(3,), dtype=np.int8), length=5)})
    (tmp_path / "features.json").write_text(json.dumps(features.to_json()).replace(old, new))
    with pytest.raises(fl.DataLossError, match="does not describe features"):
        F.FeatureConnector.from_config(tmp_path)


@pytest.mark.parametrize("name", ["\ud800", "a" * 300], ids=["surrogate", "long"])
def test_metadata_that_gives_shards_impossible_names_is_refused(tmp_path, name):
    folders.edit_info(folders.with_shards(tmp_path, train=[1]), name=name)
    with pytest.raises(fl.DataLossError, match="is not TFDS metadata"):
        fl.info(tmp_path)


@pytest.mark.parametrize("name", ["\0", "é" * 130], ids=["nul", "long"])
def test_a_feature_whose_name_fits_no_file_has_no_label_file(tmp_path, name):
    F.FeaturesDict({name: F.ClassLabel(num_classes=2)}).save_config(tmp_path)
    assert F.FeatureConnector.from_config(tmp_path)[name].names == ["0", "1"]


def test_features_that_the_parser_refuses_are_a_spec_error():
    rows = F.Sequence(F.Sequence(F.Tensor(shape=(2**31,), dtype=np.uint8)))
    with pytest.raises(fl.SpecError, match=r"no Example can hold.*'x'.*2147483648"):
        F.FeaturesDict({"x": rows}).deserialize_example(b"")


@pytest.mark.parametrize("shapes", [[], [1, 1, 1, 1]])
def test_the_stored_parts_of_a_sequence_must_be_equally_long(shapes):
    features = F.FeaturesDict({"x": F.Sequence(F.Tensor(shape=(None, None), dtype=np.int8))})
    record = fl.io.serialize_example({"x/shape": np.array(shapes, np.int64), "x/value": [b"a"]})
    with pytest.raises(fl.ParseError, match="equally long"):
        features.deserialize_example(record)


@pytest.mark.parametrize("stray", [b"\xff\xd8", b"\xff\xdb\0\0"])
@needs_simplejpeg
def test_a_jpeg_header_that_libjpeg_refuses_is_refused_on_every_processor(stray):
    file = images.saved(images.photo(), "jpeg")
    for portable in False, True:
        with portable_kernels(portable), pytest.raises(fl.ParseError):
            fl.io.decode_jpeg(file[:2] + stray + file[2:])
