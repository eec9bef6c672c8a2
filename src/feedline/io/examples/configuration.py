"""Between a parsing spec and TensorFlow's ExampleParserConfiguration message."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline import limits
from feedline.errors import ParseError, SpecError
from feedline.io.examples.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
)
from feedline.io.examples.parser import ExampleParser, parsers_in_use
from feedline.io.examples.protos import DATA_TYPES, message_classes
from feedline.values.arrays import Array, bytes_array, filled, storage_dtype
from feedline.values.dataset_value import DatasetValue
from feedline.values.placeholders import placeholder
from feedline.values.spec_types import TensorSpec

_DATA_TYPE_OF: dict[type, int] = {
    np.float32: DATA_TYPES["DT_FLOAT"],
    np.int64: DATA_TYPES["DT_INT64"],
    bytes: DATA_TYPES["DT_STRING"],
}
_DTYPE_OF = {number: dtype for dtype, number in _DATA_TYPE_OF.items()}
_FIELD_OF: dict[type, str] = {np.float32: "float_val", np.int64: "int64_val", bytes: "string_val"}
_OUTPUT = "ParseExample/ParseExample:{}"
_VARIANTS = 4


def extract_example_parser_configuration(fn_or_dataset_or_spec: Any) -> Any:
    """How a function, a dataset or a spec parses, as an `ExampleParserConfiguration` message.

    No data is read: functions are called on placeholder records. The message has no form for a
    `RaggedFeature`, a `SparseFeature` or a SequenceExample, and these raise `SpecError`.
    """
    features = _parser_of(fn_or_dataset_or_spec).features
    for key, feature in features.items():
        if not isinstance(feature, FixedLenFeature | FixedLenSequenceFeature | VarLenFeature):
            raise SpecError(
                f"Feature {key!r} is a {type(feature).__name__}, which an "
                "ExampleParserConfiguration cannot express. Use VarLenFeature for its keys."
            )
    # TensorFlow's op returns all the indices, values and shapes of the sparse keys, then the dense.
    sparse = sorted(key for key in features if isinstance(features[key], VarLenFeature))
    dense = sorted(features.keys() - set(sparse))
    configuration = message_classes()["ExampleParserConfiguration"]()
    for number, key in enumerate(sparse):
        entry = configuration.feature_map[key].var_len_feature
        entry.dtype = _DATA_TYPE_OF[features[key].dtype]
        entry.indices_output_tensor_name = _OUTPUT.format(number)
        entry.values_output_tensor_name = _OUTPUT.format(len(sparse) + number)
        entry.shapes_output_tensor_name = _OUTPUT.format(2 * len(sparse) + number)
    for number, key in enumerate(dense, 3 * len(sparse)):
        entry = configuration.feature_map[key].fixed_len_feature
        _write_dense(entry, features[key])
        entry.values_output_tensor_name = _OUTPUT.format(number)
    return configuration


def features_from_configuration(configuration: Any) -> dict[str, Feature]:
    """The spec that an `ExampleParserConfiguration` describes.

    It may be a message, of feedline's class or TensorFlow's, its bytes, or its text form.
    """
    entries = _as_message(configuration).feature_map
    features = {}
    for key in sorted(entries):
        try:
            features[key] = _read_feature(entries[key])
        except ValueError as error:
            raise ParseError(f"Feature {key!r} of the configuration: {error}.", key=key) from None
    if not features:
        raise ParseError("The ExampleParserConfiguration has no features.")
    return features


def _parser_of(source: Any) -> ExampleParser:
    if isinstance(source, Mapping):
        return ExampleParser(source)
    with parsers_in_use() as parsers:
        if isinstance(source, DatasetValue):
            try:
                source.infer_spec()
            except SpecError:
                if not parsers:  # Otherwise it arose after the parsing.
                    raise
        elif callable(source):
            _call_on_placeholders(source)
        else:
            found = type(source).__name__
            raise TypeError(f"Expected a function, a dataset or a dict of features, not {found}.")
    if not all(isinstance(parser, ExampleParser) for parser in parsers):
        raise SpecError("An ExampleParserConfiguration cannot express a SequenceExample's parsing.")
    distinct: dict[str, ExampleParser] = {parser.describe(): parser for parser in parsers}
    if not distinct:
        raise SpecError(
            "No Example is parsed with feedline.io, or only in a stage with output_signature=, "
            "whose function is not called. Pass that function or the dict of features instead."
        )
    if len(distinct) > 1:
        raise SpecError(
            f"An ExampleParserConfiguration holds one spec, but {len(distinct)} are in use: "
            f"{' and '.join(distinct)}. Pass the one that you mean."
        )
    return distinct.popitem()[1]


def _call_on_placeholders(function: Callable[[Any], Any]) -> None:
    """It may take a record or a batch, and may fail on some made-up values, but not on all."""
    failures = []
    for shape in [(), (None,)]:
        for variant in range(_VARIANTS):
            try:
                with np.errstate(all="ignore"):
                    function(placeholder(TensorSpec(shape, bytes), variant))
            except Exception as error:
                failures.append(error)
        if len(failures) < _VARIANTS * (len(shape) + 1):
            return
    raise SpecError(
        f"The function failed on placeholder records ({failures[0]!r}), so what it parses is "
        "not known. Pass its dict of features instead."
    ) from failures[0]


def _write_dense(entry: Any, feature: Any) -> None:
    dtype, shape, default = feature.dtype, feature.shape, feature.default_value
    if isinstance(feature, FixedLenSequenceFeature):
        shape = (-1, *shape)
        default = filled((), storage_dtype(dtype)) if default is None else default
    elif default is None:
        default = np.empty(0, storage_dtype(dtype))
    tensor = entry.default_value
    entry.dtype = tensor.dtype = _DATA_TYPE_OF[dtype]
    for message, sizes in [(entry.shape, shape), (tensor.tensor_shape, default.shape)]:
        message.SetInParent()
        for size in sizes:
            message.dim.add(size=size)
    if default.size > 1 and dtype is not bytes:
        tensor.tensor_content = default.tobytes()
    else:
        getattr(tensor, _FIELD_OF[dtype]).extend(default.ravel().tolist())


def _as_message(configuration: Any) -> Any:
    from google.protobuf import message, text_format

    parsed = message_classes()["ExampleParserConfiguration"]()
    name = parsed.DESCRIPTOR.full_name
    if isinstance(configuration, message.Message) and configuration.DESCRIPTOR.full_name == name:
        configuration = configuration.SerializeToString()
    if not isinstance(configuration, str | bytes):
        found = type(configuration).__name__
        raise TypeError(f"Expected an ExampleParserConfiguration, its bytes or text, not {found}.")
    try:
        if isinstance(configuration, str):
            return text_format.Parse(configuration, parsed)
        return parsed.FromString(configuration)
    except (message.DecodeError, UnicodeDecodeError, text_format.ParseError) as error:
        form = "text form" if isinstance(configuration, str) else "wire form (pass text as str)"
        raise ParseError(f"Not an ExampleParserConfiguration in {form}: {error}") from None


def _read_feature(entry: Any) -> Feature:
    which = entry.WhichOneof("config")
    if which is None:
        raise ValueError("it is neither a fixed_len_feature nor a var_len_feature")
    entry = getattr(entry, which)
    if entry.dtype not in _DTYPE_OF:
        raise ValueError(f"dtype {entry.dtype} is not DT_FLOAT, DT_INT64 or DT_STRING")
    dtype = _DTYPE_OF[entry.dtype]
    if which == "var_len_feature":
        return VarLenFeature(dtype)
    shape = [dim.size for dim in entry.shape.dim]
    is_sequence = shape[:1] == [-1]
    if entry.shape.unknown_rank or min(shape[is_sequence:], default=1) < 1:
        raise ValueError("its shape is unknown or empty")
    default = None
    if entry.HasField("default_value"):
        default = _read_default(entry.default_value, dtype, [] if is_sequence else shape)
    if is_sequence:
        return FixedLenSequenceFeature(shape[1:], dtype, True, default)
    return FixedLenFeature(shape, dtype, default)


def _read_default(tensor: Any, dtype: type, shape: list[int]) -> Any:
    """The default as nested lists, so that specs compare with `==`."""
    size = math.prod(dim.size for dim in tensor.tensor_shape.dim)
    if size == 0:
        return None
    if tensor.dtype != _DATA_TYPE_OF[dtype] or size != math.prod(shape):
        raise ValueError("its default_value has another dtype or size than it has")
    if size * 8 > limits.max_padded_bytes:
        raise ValueError("its default_value is larger than limits.max_padded_bytes")
    listed = list(getattr(tensor, _FIELD_OF[dtype]))
    values: Array = bytes_array(listed) if dtype is bytes else np.array(listed, dtype)
    if tensor.tensor_content:
        values = np.frombuffer(tensor.tensor_content, storage_dtype(dtype))
    if len(values) > size or (tensor.tensor_content and len(values) < size):
        raise ValueError(f"its default_value has {len(values)} values, not {size}")
    # A TensorProto may leave out the repeats of its last value.
    default = filled([size], values.dtype, values[-1] if len(values) else None)
    default[: len(values)] = values
    return default.reshape(shape).tolist()
