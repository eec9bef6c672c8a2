"""Checks a feature connector against a table of cases."""

import dataclasses
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from feedline import features
from feedline.dataset.dataset import Dataset
from feedline.features.tensor_info import feature_dtype, feature_shape
from feedline.testing.equality import assert_equal
from feedline.values import nest
from feedline.values.arrays import as_bytes
from feedline.values.batching import stack
from feedline.values.ragged import RaggedTensor
from feedline.values.spec_types import fits
from feedline.values.specs import DatasetSpec, check_value, spec_of

_UNSET: Any = object()


@dataclasses.dataclass(frozen=True)
class FeatureCase:
    """One value for `assert_feature`, and what should become of it."""

    value: Any
    expected: Any = _UNSET
    """The decoded value, by default `value`. Lists stand for arrays, ragged values and datasets."""
    expected_serialized: Any = _UNSET
    """What `encode_example` returns."""
    decoders: Any = None
    shape: Any = None
    """The shape of the decoded value must be compatible with this one."""
    dtype: Any = None
    raise_cls: type[Exception] | None = None
    """The error with which the value is refused."""
    raise_msg: str | None = None
    """A regular expression to find in that error."""
    atol: float = 0
    """How far a decoded number may be from the expected one, for formats that lose detail."""


def assert_feature(
    feature: Any,
    cases: Iterable[FeatureCase | Mapping[str, Any]],
    *,
    shape: Any = None,
    dtype: Any = None,
) -> None:
    """Raises AssertionError, naming the case, unless the connector treats each case as it says.

    A case is a `FeatureCase` or a dict of its fields. Each value is encoded, serialized and read
    back: alone, in a pipeline and in a batch. That is done with the connector as given, after
    pickling its bound methods, and after saving and loading its features.json. `shape` and `dtype`
    are what the connector should declare.
    """
    feature = features.to_feature(feature)
    table = [case if isinstance(case, FeatureCase) else FeatureCase(**case) for case in cases]
    if not table:
        raise ValueError("assert_feature needs at least one case")
    if shape is not None:
        _require(feature.shape == _map_dict(feature_shape, shape), f"the shape is {feature.shape}")
    if dtype is not None:
        _check_dtypes(feature.dtype, dtype)
    forms = {"as given": feature, "pickled": _pickled(feature), "reloaded": _reloaded(feature)}
    for number, case in enumerate(table):
        for form, connector in forms.items():
            with _noting(f"in case {number}, with the connector {form}"):
                if case.raise_cls is None and case.raise_msg is None:
                    _check_case(connector, case)
                else:
                    _check_refusal(connector, case)


@contextmanager
def _noting(note: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{error} ({note})") from error
    except Exception as error:
        raise AssertionError(f"{type(error).__name__}: {error} ({note})") from error


def _pickled(feature: Any) -> Any:
    import cloudpickle

    methods = ("encode_example", "decode_example", "serialize_example", "deserialize_example")
    with _noting("when pickling the connector"):
        pickled = cloudpickle.dumps([getattr(feature, method) for method in methods])
        return cloudpickle.loads(pickled)[0].__self__


def _reloaded(feature: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder, _noting("when saving and loading features.json"):
        features.FeaturesDict({"feature": feature}).save_config(folder)
        loaded: Any = features.FeatureConnector.from_config(folder, _classes_in(feature))
        before, after = feature.to_json(), loaded["feature"].to_json()
        _require(before == after, f"the JSON changed from {before} to {after}")
    return loaded["feature"]


def _classes_in(feature: Any) -> dict[str, Any]:
    """By name, since those that a test function defines cannot be found otherwise."""
    parts = list(feature.values()) if isinstance(feature, features.FeaturesDict) else []
    if isinstance(feature, features.Sequence):
        parts = [feature.feature]
    classes = {name: kind for part in parts for name, kind in _classes_in(part).items()}
    return {**classes, feature._class_name: type(feature)}


def _value_of(case: FeatureCase) -> Any:
    if hasattr(case.value, "seek"):  # An open file is read once for each check.
        case.value.seek(0)
    return case.value


def _check_refusal(feature: Any, case: FeatureCase) -> None:
    kind = case.raise_cls or Exception
    try:
        feature.serialize_example(_value_of(case))
    except kind as error:
        text = "\n".join([str(error), *getattr(error, "__notes__", ())])
        found = re.search(case.raise_msg or "", text) is not None
        _require(found, f"the error {text!r} does not match {case.raise_msg!r}")
    else:
        raise AssertionError(f"the value was accepted, with no {kind.__name__}")


def _check_case(feature: Any, case: FeatureCase) -> None:
    if case.expected_serialized is not _UNSET:
        encoded = feature.encode_example(_value_of(case))
        _check_matches(encoded, case.expected_serialized, 0, "the encoded value")
    record = feature.serialize_example(_value_of(case))
    decoded = feature.deserialize_example(record, decoders=case.decoders)
    expected = case.value if case.expected is _UNSET else case.expected
    _check_matches(decoded, expected, case.atol, "the decoded value")

    records = Dataset.from_tensors(record).repeat(4)
    dataset = features.decode_records(records, feature, case.decoders)
    _check_type(dataset.element_spec, decoded)
    declared = _item_specs(dataset.element_spec)
    if case.dtype is not None:
        _check_dtypes(nest.map_structure(lambda spec: spec.dtype, declared), case.dtype)
    if case.shape is not None:
        found = _item_specs(spec_of(decoded))
        nest.map_structure(_check_shape, found, _map_dict(_Boxed, case.shape))
    assert_equal(list(dataset), [decoded] * 4, "the elements of a pipeline")
    if all(leaf is not None for leaf in nest.flatten(decoded)):
        assert_equal(list(dataset.batch(4)), [stack([decoded] * 4)], "the batches of a pipeline")


@dataclasses.dataclass
class _Boxed:
    """A shape, which as a tuple would count as a nest."""

    shape: Any


def _check_shape(spec: Any, wanted: _Boxed) -> None:
    matches = fits(spec.shape, feature_shape(wanted.shape))
    _require(matches, f"the decoded shape is {spec.shape}, not {wanted.shape}")


def _check_dtypes(found: Any, wanted: Any) -> None:
    def names(dtypes: Any) -> Any:
        return _map_dict(lambda dtype: str(feature_dtype(dtype)), dtypes)

    _require(names(found) == names(wanted), f"the dtype is {found}, not {wanted}")


def _map_dict(function: Any, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_dict(function, child) for key, child in value.items()}
    return function(value)


def _item_specs(spec: Any) -> Any:
    if isinstance(spec, DatasetSpec):
        return _item_specs(spec.element_spec)
    return nest.map_structure(_item_specs, spec) if nest.is_nested(spec) else spec


def _check_type(spec: Any, value: Any) -> None:
    if nest.is_nested(spec):
        nest.map_structure(_check_type, spec, value)
    elif isinstance(spec, DatasetSpec):
        for item in value:
            _check_type(spec.element_spec, item)
    elif value is not None:
        check_value(spec, value)


def _check_matches(actual: Any, expected: Any, atol: float, where: str) -> None:
    """Compares values and shapes. Python numbers are first rounded as the array's dtype would."""
    if isinstance(actual, Mapping) or isinstance(expected, Mapping):
        keys = [set(each) if isinstance(each, Mapping) else None for each in (actual, expected)]
        _require(keys[0] == keys[1], f"{where} has the keys {keys[0]}, not {keys[1]}")
        for key in actual:
            _check_matches(actual[key], expected[key], atol, f"{where}[{key!r}]")
    elif actual is None or expected is None or isinstance(actual, bytes | str):
        if isinstance(expected, np.ndarray) and not expected.ndim:
            expected = expected.item()
        assert_equal(as_bytes(actual), as_bytes(expected), where)
    elif _holds_rows(actual):
        _require(not isinstance(expected, str | bytes), f"{where} is no single string")
        rows, expected_rows = list(actual), list(expected)
        _require(len(rows) == len(expected_rows), f"{where} has {len(rows)} items")
        for index, pair in enumerate(zip(rows, expected_rows, strict=True)):
            _check_matches(*pair, atol, f"{where}[{index}]")
    else:
        _check_numbers(np.asarray(actual), expected, atol, where)


def _holds_rows(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype == object)
    return isinstance(value, list | tuple | RaggedTensor | Dataset)


def _check_numbers(actual: Any, expected: Any, atol: float, where: str) -> None:
    is_rounded = actual.dtype.kind not in "biu" and not hasattr(expected, "dtype")
    wanted = np.asarray(expected, actual.dtype if is_rounded else None)
    if wanted.shape == (0,) == actual.shape[:1]:
        return
    _require(actual.shape == wanted.shape, f"{where} has shape {actual.shape}, not {wanted.shape}")
    if atol:
        gap = np.abs(actual.astype(np.complex128) - wanted).max(initial=0)
        _require(gap <= atol, f"{where} is off by up to {gap}, more than {atol}")
    elif actual.dtype == wanted.dtype:
        assert_equal(actual, wanted, where)
    else:  # As Python numbers, which compare exactly across dtypes.
        exact = np.array(expected, object) if actual.dtype.kind in "iu" else wanted
        pairs = zip(actual.ravel().tolist(), exact.ravel().tolist(), strict=True)
        for found, other in pairs:
            _require(
                found == other or (found != found and other != other),
                f"{where} holds {found}, not {other}",
            )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
