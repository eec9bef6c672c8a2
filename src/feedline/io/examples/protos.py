"""The schema of TensorFlow's Example, tensor and parser configuration messages."""

from typing import Any

from feedline.io.messages import Field, build_messages

# The dtypes that an Example can hold.
DATA_TYPES = {"DT_INVALID": 0, "DT_FLOAT": 1, "DT_STRING": 7, "DT_INT64": 9}

MESSAGES = {
    "BytesList": [Field("value", 1, "bytes", repeated=True)],
    "FloatList": [Field("value", 1, "float", repeated=True)],
    "Int64List": [Field("value", 1, "int64", repeated=True)],
    "Feature": [
        Field("bytes_list", 1, "BytesList", oneof="kind"),
        Field("float_list", 2, "FloatList", oneof="kind"),
        Field("int64_list", 3, "Int64List", oneof="kind"),
    ],
    "Features": [Field("feature", 1, "Feature", key="string")],
    "FeatureList": [Field("feature", 1, "Feature", repeated=True)],
    "FeatureLists": [Field("feature_list", 1, "FeatureList", key="string")],
    "Example": [Field("features", 1, "Features")],
    "SequenceExample": [Field("context", 1, "Features"), Field("feature_lists", 2, "FeatureLists")],
    "TensorShapeProto": [
        Field("dim", 2, "TensorShapeProto.Dim", repeated=True),
        Field("unknown_rank", 3, "bool"),
    ],
    "TensorShapeProto.Dim": [Field("size", 1, "int64"), Field("name", 2, "string")],
    "TensorProto": [
        Field("dtype", 1, "DataType"),
        Field("tensor_shape", 2, "TensorShapeProto"),
        Field("version_number", 3, "int32"),
        Field("tensor_content", 4, "bytes"),
        Field("float_val", 5, "float", repeated=True),
        Field("double_val", 6, "double", repeated=True),
        Field("int_val", 7, "int32", repeated=True),
        Field("string_val", 8, "bytes", repeated=True),
        Field("scomplex_val", 9, "float", repeated=True),
        Field("int64_val", 10, "int64", repeated=True),
        Field("bool_val", 11, "bool", repeated=True),
        Field("dcomplex_val", 12, "double", repeated=True),
        Field("half_val", 13, "int32", repeated=True),
        Field("uint32_val", 16, "uint32", repeated=True),
        Field("uint64_val", 17, "uint64", repeated=True),
    ],
    "FixedLenFeatureProto": [
        Field("dtype", 1, "DataType"),
        Field("shape", 2, "TensorShapeProto"),
        Field("default_value", 3, "TensorProto"),
        Field("values_output_tensor_name", 4, "string"),
    ],
    "VarLenFeatureProto": [
        Field("dtype", 1, "DataType"),
        Field("values_output_tensor_name", 2, "string"),
        Field("indices_output_tensor_name", 3, "string"),
        Field("shapes_output_tensor_name", 4, "string"),
    ],
    "FeatureConfiguration": [
        Field("fixed_len_feature", 1, "FixedLenFeatureProto", oneof="config"),
        Field("var_len_feature", 2, "VarLenFeatureProto", oneof="config"),
    ],
    "ExampleParserConfiguration": [Field("feature_map", 1, "FeatureConfiguration", key="string")],
}

_built: dict[str, dict[str, Any]] = {}


def message_classes() -> dict[str, Any]:
    """The classes by name. Threads that race to build them all end up with the same ones."""
    return _built.get("classes") or _built.setdefault(
        "classes",
        build_messages("tensorflow", MESSAGES, {"DataType": DATA_TYPES}, module="feedline.train"),
    )
