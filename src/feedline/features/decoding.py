"""A tree of features and decoders, compiled once into a tree of decodings."""

import copy
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from feedline.backports import add_note
from feedline.errors import ParseError
from feedline.features.columns import (
    UnequalItemsError,
    decode_ragged,
    dicts_of,
    rows_of,
)
from feedline.features.decoders import Decoder, PartialDecoding, SkipDecoding, calling, function_of
from feedline.features.places import Path, subject, unreadable
from feedline.features.tensor_info import Sizes, in_sequences, specs_of
from feedline.features.waiting import RowFormat
from feedline.ops.functions import infer
from feedline.values import nest
from feedline.values.arrays import dtype_name
from feedline.values.columns import Column, Columns, RaggedColumn, from_batch
from feedline.values.elements import normalize
from feedline.values.nest import Nest


class Decoding:
    """How one feature is decoded. `lengths` are those of the sequences around it."""

    path: Path
    stored: Nest
    """The infos of what it reads."""
    calls_user = False
    """Whether decoding runs a user's code, which may be neither pure nor thread-safe."""
    infers_spec = False
    is_lazy = False
    is_plain = False
    """Whether its results are about as large as what is stored, and about as quick to get."""

    def one(self, stored: Any) -> Any:
        raise NotImplementedError

    def each(self, columns: Nest, count: int) -> list[Any]:
        return [self.one(row) for row in rows_of(columns, count)]

    def rows(self, columns: Nest, count: int, as_objects: bool) -> Column:
        return self.each(columns, count) if as_objects else self.column(columns, count)

    def column(self, columns: Nest, count: int) -> Column:
        """The results of `each`, in the form that is quickest to batch."""
        return self.each(columns, count)

    @cached_property
    def row_format(self) -> RowFormat:
        return RowFormat(self.stored)

    def locate(self, number: int) -> str:
        return f"item {number} of {'/'.join(self.path)!r}"

    def spec(self) -> Nest:
        raise NotImplementedError

    def describe(self) -> str:
        """The same in every process, whatever the order of keys."""
        raise NotImplementedError


def compile_decoding(feature: Any, decoders: Any, lengths: Sizes = (), path: Path = ()) -> Decoding:
    while isinstance(decoders, PartialDecoding):
        feature, decoders = feature._selected(decoders.features, path), decoders.decoders
    if not isinstance(decoders, Decoder | dict | None):
        hint = ": call it to make one" if callable(decoders) else ""
        raise TypeError(f"{subject(path)}: {decoders!r} is not a decoder or a dict of them{hint}")
    if not decoders and not is_library_code(feature, "decode_example"):
        return Leaf(feature, lengths, path)
    decoding: Decoding = feature._decoding(decoders, lengths, path)
    return decoding


def leaf_decoding(feature: Any, decoder: Any, lengths: Sizes, path: Path) -> Decoding:
    if isinstance(decoder, dict) and decoder:
        raise ValueError(f"{subject(path)} is {feature!r}, which has no parts {list(decoder)}")
    if type(decoder) is SkipDecoding:
        return AsStored(feature, lengths, path)
    if isinstance(decoder, Decoder):
        return Replaced(feature, lengths, path, decoder)
    return Leaf(feature, lengths, path)


def is_library_code(feature: Any, method: str) -> bool:
    return str(getattr(type(feature), method).__module__).startswith("feedline.")


class Leaf(Decoding):
    """A feature that decodes itself."""

    def __init__(self, feature: Any, lengths: Sizes, path: Path) -> None:
        self.feature = self.worker = feature
        self.lengths, self.path = lengths, path
        self.stored = in_sequences(feature.get_serialized_info(), lengths)
        methods = ("decode_example", "decode_batch_example")
        self.calls_user = not all(is_library_code(feature, method) for method in methods)

    @cached_property
    def is_plain(self) -> bool:  # type: ignore[override]
        if self.calls_user:
            return False
        stored, given = (nest.flatten(each) for each in (self.stored, self.spec()))
        is_text = all(spec.dtype is bytes for spec in given)
        return is_text or not any(info.dtype is bytes for info in stored)

    def one(self, stored: Any) -> Any:
        try:
            if not self.lengths:
                value = self.worker.decode_example(stored)
            else:
                depth = len(self.lengths) - 1
                value = decode_ragged(self.worker.decode_batch_example, stored, depth)
        except (ParseError, UnequalItemsError) as error:
            raise unreadable(self.path, error) from None
        except Exception as error:
            add_note(error, subject(self.path))
            raise
        return normalize(value) if self.calls_user else value

    def _takes_whole(self, columns: Nest) -> bool:
        return type(columns) is np.ndarray and not self.lengths and not self.calls_user

    def each(self, columns: Nest, count: int) -> list[Any]:
        items = self._items_of_all(columns)
        return self._each_record(columns, count) if items is None else rows_of(items, count)

    def _each_record(self, columns: Nest, count: int) -> list[Any]:
        if not self._takes_whole(columns):
            return super().each(columns, count)
        try:
            values: list[Any] = self.feature._decode_each(columns)
        except ParseError as error:
            raise unreadable(self.path, error) from None
        return values

    def column(self, columns: Nest, count: int) -> Column:
        if self._takes_whole(columns) and self._has_one_shape:
            # Going one by one tells which value is bad.
            with suppress(ParseError, UnequalItemsError):
                return from_batch(self.feature.decode_batch_example(columns), count)
        items = self._items_of_all(columns)
        return self._each_record(columns, count) if items is None else items

    def _items_of_all(self, sequences: Nest) -> RaggedColumn | None:
        """Decodes those of many records in one call, where each is about as large as it was."""
        if type(sequences) is RaggedColumn and len(self.lengths) == 1 and self.is_plain:
            with suppress(ParseError, UnequalItemsError):
                items = self.feature.decode_batch_example(sequences.values)
                if type(items) is np.ndarray and self._has_items_of_one_shape:
                    return RaggedColumn(items, sequences.starts, sequences.stops)
        return None

    @cached_property
    def _has_items_of_one_shape(self) -> bool:
        return None not in self.spec().shape[1:]

    @cached_property
    def _has_one_shape(self) -> bool:
        shapes = [getattr(leaf, "shape", None) for leaf in nest.flatten(self.spec())]
        return all(shape is not None and None not in shape for shape in shapes)

    def spec(self) -> Nest:
        if not self.lengths:
            return self.feature.get_tensor_spec()
        return specs_of(in_sequences(self.feature.get_tensor_info(), self.lengths))

    def describe(self) -> str:
        return _describe_infos(in_sequences(self.feature.get_tensor_info(), self.lengths))


class AsStored(Leaf):
    def __init__(self, feature: Any, lengths: Sizes, path: Path) -> None:
        super().__init__(feature, lengths, path)
        self.calls_user = False

    def one(self, stored: Any) -> Any:
        return stored

    def each(self, columns: Nest, count: int) -> list[Any]:
        return rows_of(columns, count)

    def column(self, columns: Nest, count: int) -> Column:
        return columns if type(columns) in (np.ndarray, RaggedColumn) else rows_of(columns, count)

    def spec(self) -> Nest:
        return specs_of(self.stored)

    def describe(self) -> str:
        return _describe_infos(self.stored)


class Replaced(Leaf):
    infers_spec = True

    def __init__(self, feature: Any, lengths: Sizes, path: Path, decoder: Decoder) -> None:
        super().__init__(feature, lengths, path)
        self.worker = copy.copy(decoder)
        self.worker.setup(feature=feature)
        self.calls_user = True

    def spec(self) -> Nest:
        def run(function: Any, stored: Nest) -> Any:
            private = copy.copy(self)
            private.worker = calling(self.worker, function)
            return private.one(stored)

        name = f"decode({'/'.join(self.path)})"
        return infer(name, function_of(self.worker), run, specs_of(self.stored))

    def describe(self) -> str:
        return f"decoder({_describe_infos(self.stored)})"


class Group(Decoding):
    def __init__(self, children: dict[str, Decoding], path: Path) -> None:
        self.children, self.path = children, path
        self.stored = {key: child.stored for key, child in children.items()}
        self.calls_user = any(child.calls_user for child in children.values())
        self.is_lazy = any(child.is_lazy for child in children.values())
        self.infers_spec = any(child.infers_spec for child in children.values())

    @cached_property
    def is_plain(self) -> bool:  # type: ignore[override]
        return all(child.is_plain for child in self.children.values())

    def one(self, stored: Any) -> Any:
        return {key: child.one(stored[key]) for key, child in self.children.items()}

    def each(self, columns: Nest, count: int) -> list[Any]:
        lists = {key: child.each(columns[key], count) for key, child in self.children.items()}
        return dicts_of(lists, count)

    def column(self, columns: Nest, count: int) -> Column:
        parts = [child.column(columns[key], count) for key, child in self.children.items()]
        return Columns(dict.fromkeys(self.children), parts, count)

    def spec(self) -> Nest:
        return {key: child.spec() for key, child in self.children.items()}

    def describe(self) -> str:
        parts = [f"{key}: {self.children[key].describe()}" for key in sorted(self.children)]
        return f"{{{', '.join(parts)}}}"


def _describe_infos(infos: Nest) -> str:
    return " ".join(
        f"{'/'.join(path)}{'=' * bool(path)}{dtype_name(info.dtype)}{list(info.shape)}"
        for path, info in nest.flatten_with_paths(infos)
    )
