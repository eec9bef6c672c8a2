import json
import sys

import numpy as np
import pytest

import feedline as fl
from feedline import features as F
from feedline.testing import assert_equal

TFDS = "tensorflow_datasets.core.features."
from_json, from_config = F.FeatureConnector.from_json, F.FeatureConnector.from_config


def test_every_real_features_file_opens_and_has_a_type(corpus):
    files = sorted(corpus.glob("**/features.json"))
    assert len(files) > 50
    for file in files:
        if file.parts[-3] == "bfloat16":
            continue
        feature = from_config(file.parent)
        assert "UnknownFeature" not in repr(feature)
        assert repr(from_json(feature.to_json())) == repr(feature)
        assert F.decode_records(fl.Dataset.range(0), feature).element_spec.keys() == set(feature)


def test_the_three_forms_of_json_agree():
    tensor = {"shape": {"dimensions": ["-1", "2"]}, "dtype": "float64", "encoding": "none"}
    content = {"feature": {"pythonClassName": f"{TFDS}tensor_feature.Tensor", "tensor": tensor}}
    content["length"] = "-1"
    name = f"{TFDS}dataset_feature.Dataset"
    current = {"pythonClassName": name, "sequence": content}
    old_tensor = {
        "type": f"{TFDS}feature.Tensor",
        "content": {"shape": [None, 2], "dtype": "float64"},
    }
    for form in [
        current,
        {"python_class_name": name, "sequence": {**content, "length": -1}},
        {"type": name, "content": content, "proto_cls": "tensorflow_datasets.Sequence"},
        {"type": name, "content": json.dumps(content), "proto_cls": "tensorflow_datasets.Sequence"},
        {"type": name, "content": {"feature": old_tensor, "length": None}},
    ]:
        assert from_json(form).to_json() == current


def test_documentation_and_labels_survive_at_a_url():
    doc = F.Documentation("What it is.", "0 or 1")
    label = F.ClassLabel(names=["é", "a\u2028b"], doc=doc)
    F.FeaturesDict({"a/b": F.Sequence({"c": label})}).save_config("memory://features-test")
    assert fl.io.gfile.listdir("memory://features-test") == ["a.b-c.labels.txt", "features.json"]
    loaded = from_config("memory://features-test")["a/b"]["c"]
    assert (loaded.names, loaded.doc) == (["é", "a\u2028b"], doc)
    assert (loaded.str2int("é"), loaded.int2str(0)) == (0, "é")


@pytest.mark.parametrize("names", [["a", ""], ["a\nb"], [" a"], ["a", "a"]])
def test_names_that_a_label_file_would_change_are_refused(names):
    with pytest.raises(ValueError, match="label name"):
        F.ClassLabel(names=names)


def label_with_file(folder, contents):
    F.FeaturesDict({"x": F.ClassLabel(num_classes=3)}).save_config(folder)
    (folder / "x.labels.txt").write_bytes(contents)
    return from_config(folder)["x"]


def test_label_files_as_people_save_them(tmp_path):
    assert label_with_file(tmp_path, b"\xef\xbb\xbfa\r\nb \r\nc\r\n\r\n").names == ["a", "b", "c"]
    assert label_with_file(tmp_path, b"a\n\nc\n").names == ["a", "", "c"]
    for contents, message in [(b"a\nb\n", "2 names for 3 classes"), (b"\xe9\nb\nc", "not UTF-8")]:
        label = label_with_file(tmp_path, contents)
        assert label.encode_example(2) == 2
        with pytest.raises(fl.DataLossError, match=f"x.labels.txt .*{message}"):
            label.int2str(0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"pythonClassName": ', "Expecting value"),
        ("[]", "expected a JSON object"),
        ("{}", "lacks 'pythonClassName'"),
        ("[" * 100_000, "(recursion|Stack overflow)"),
        (
            json.dumps({"type": f"{TFDS}text_feature.Text", "content": {"use_encoder": True}}),
            "token",
        ),
        (json.dumps(F.to_feature({"a": np.int8}).to_json()).replace("int8", "x"), "Feature 'a'"),
    ],
    ids=range(6),
)
def test_a_bad_features_file_is_named(tmp_path, text, message):
    (tmp_path / "features.json").write_text(text)
    with pytest.raises(fl.DataLossError, match=f"features.json .*{message}"):
        from_config(tmp_path)


def test_json_past_the_nesting_limit_is_refused():
    node = F.Text().to_json()
    for _ in range(100):
        node = {
            "pythonClassName": f"{TFDS}sequence_feature.Sequence",
            "sequence": {"feature": node},
        }
    with pytest.raises(fl.ParseError, match="max_nesting"):
        from_json(node)


class Scaled(F.Scalar):
    def __init__(self, by):
        super().__init__(np.int64)
        self.by = by

    def decode_example(self, stored):
        return stored * self.by

    def to_json_content(self):
        return {"by": self.by}

    @classmethod
    def from_json_content(cls, value):
        return cls(**value)


@pytest.fixture
def foreign(tmp_path, monkeypatch):
    """The JSON of features with a class that could be imported, and a record of them."""
    (tmp_path / "their_module.py").write_text("class Scaled: pass")
    monkeypatch.syspath_prepend(tmp_path)
    feature = F.FeaturesDict({"id": np.int64, "items": F.Sequence(Scaled(10))})
    text = json.dumps(feature.to_json()).replace(f"{__name__}.Scaled", "their_module.Scaled")
    yield json.loads(text), feature.serialize_example({"id": 1, "items": [2]})
    assert "their_module" not in sys.modules


def test_an_unknown_class_is_inert(foreign):
    node, record = foreign
    feature = from_json(node)
    assert "their_module.Scaled" in repr(feature)
    assert feature.to_json() == node
    with pytest.raises(
        fl.SpecError, match=r"'items' is a their_module.*connectors=.*PartialDecoding"
    ):
        feature.deserialize_example(record)
    assert feature.deserialize_example(record, fl.decode.PartialDecoding({"id"})) == {"id": 1}


@pytest.mark.parametrize(
    "connectors",
    [
        {"their_module.Scaled": Scaled},
        {"their_module.Scaled": Scaled(10)},
        {"items": Scaled},
        {"items": Scaled(10)},
        {"items": F.Sequence(Scaled(10))},
    ],
)
def test_a_connector_can_be_supplied(foreign, connectors):
    node, record = foreign
    assert_equal(from_json(node, connectors).deserialize_example(record)["items"], np.array([20]))
