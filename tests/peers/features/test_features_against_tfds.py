import numpy as np
import pytest
from support.features import READ_BY_TFDS

import feedline as fl
from feedline import features as F
from feedline.testing import assert_equal

tf = pytest.importorskip("tensorflow")
tfds = pytest.importorskip("tensorflow_datasets")

FOLDERS = [
    *(
        f"made-by-tfds/{name}"
        for name in [
            "audio_and_video",
            "bfloat16",
            "encoded_tensors",
            "episodes",
            "image_files",
            "images",
            "nested_datasets",
            "ordered",
            "ragged",
            "scalars",
            "sequences",
            "tensors",
            "text_and_labels/small",
            "translations",
        ]
    ),
    "octo-bridge/bridge_dataset",
]


def plain(value):
    """A value of either library, with datasets as lists."""
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, tf.data.Dataset | fl.Dataset):
        return [plain(item) for item in value]
    if isinstance(value, tf.RaggedTensor):
        return fl.RaggedTensor(plain(value.values), value.row_splits.numpy())
    return value.numpy() if isinstance(value, tf.Tensor) else value


def our_spec(spec):
    if isinstance(spec, dict):
        return {key: our_spec(child) for key, child in spec.items()}
    if isinstance(spec, tf.data.DatasetSpec):
        return fl.DatasetSpec(our_spec(spec.element_spec))
    if isinstance(spec, tf.RaggedTensorSpec) and spec.ragged_rank:
        return fl.RaggedTensorSpec(spec.shape.as_list(), spec.dtype, spec.ragged_rank)
    return fl.TensorSpec(spec.shape.as_list(), spec.dtype)


def read_both(folder, records, our_decoders=None, their_decoders=None):
    theirs = tfds.features.FeatureConnector.from_config(str(folder))
    their_dataset = tf.data.Dataset.from_tensor_slices(records).map(
        tf.autograph.experimental.do_not_convert(
            lambda record: theirs.deserialize_example(record, decoders=their_decoders)
        )
    )
    ours = F.FeatureConnector.from_config(folder)
    dataset = F.decode_records(fl.Dataset.from_tensor_slices(records), ours, our_decoders)
    assert_equal(plain(dataset), plain(their_dataset))
    return dataset.element_spec, our_spec(their_dataset.element_spec)


def records_in(folder):
    return list(fl.TFRecordDataset(f"{folder}/*.tfrecord-*"))


@pytest.mark.parametrize("name", FOLDERS)
def test_real_folders_decode_as_in_tfds(corpus, name):
    folder = corpus / name / "1.0.0"
    ours, theirs = read_both(folder, records_in(folder))
    assert ours == theirs


@pytest.mark.parametrize("name", ["encoded_tensors", "episodes", "ragged", "sequences"])
def test_skipped_decoding_is_as_in_tfds(corpus, name):
    folder = corpus / "made-by-tfds" / name / "1.0.0"

    def skips(feature, skip):
        if type(feature) is F.Sequence:
            return skips(feature.feature, skip)
        if type(feature) is F.FeaturesDict:
            return {key: skips(child, skip) for key, child in feature.items()}
        return skip()

    feature = F.FeatureConnector.from_config(folder)
    decoders = [skips(feature, library.decode.SkipDecoding) for library in (fl, tfds)]
    ours, theirs = read_both(folder, records_in(folder), *decoders)
    assert ours == theirs


def test_missing_values_are_none_where_tfds_makes_one_up(corpus):
    folder = corpus / "made-by-tfds/optionals/1.0.0"
    ours, theirs = (lib.features.FeatureConnector.from_config(str(folder)) for lib in (fl, tfds))
    missing = 0
    for record in records_in(folder):
        stored, made_up = fl.io.decode_example(record), plain(theirs.deserialize_example(record))
        for key, value in ours.deserialize_example(record).items():
            assert_equal(value, made_up[key] if key in stored else None)
            missing += value is None
    assert missing


@pytest.mark.parametrize("name", READ_BY_TFDS)
def test_tfds_reads_what_each_connector_writes(tmp_path, name):
    connector, cases = READ_BY_TFDS[name]
    feature = F.FeaturesDict({"x": connector})
    feature.save_config(tmp_path)
    values = [
        case.value for case in cases if not case.raise_cls and not hasattr(case.value, "read")
    ]
    read_both(tmp_path, [feature.serialize_example({"x": value}) for value in values])


def test_tfds_reads_label_names_and_documentation(tmp_path):
    label = F.ClassLabel(names=["a", "é b"], doc=F.Documentation("Kind.", "two"))
    feature = {"a/b": F.Sequence({"c": label}), "mask": F.LabeledImage(labels=["x", "y"])}
    F.FeaturesDict(feature | {"x": np.float64}).save_config(tmp_path)
    theirs = tfds.features.FeatureConnector.from_config(str(tmp_path))
    assert (theirs["a/b"]["c"].names, theirs["mask"].names) == (["a", "é b"], ["x", "y"])
    assert theirs["a/b"]["c"].doc == tfds.features.Documentation("Kind.", "two")
