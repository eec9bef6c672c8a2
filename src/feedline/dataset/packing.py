"""Snapshots as bytes."""

import zlib
from collections.abc import Callable
from typing import Any

import msgpack

from feedline import limits
from feedline._native.shuffle import AddressList
from feedline.engine.block import Snapshot
from feedline.engine.handle import DatasetHandle, dataset_of, node_of
from feedline.engine.saved_rows import Parent, Stored, saved_number, value_of
from feedline.errors import CheckpointError
from feedline.ops.deferred_position import DeferredPosition
from feedline.ops.elements import Elements
from feedline.ops.lane_batches import OwnLanes
from feedline.ops.slices import Slices
from feedline.values.codec import decode_value, encode_value
from feedline.values.columns import Columns

_PARENT, _STORED, _LANES, _DEFERRED = 1, 2, 3, 4


class Packer:
    """Writes each `Parent` once, in a table, and its number wherever it is used."""

    def __init__(self, keeps_lanes_apart: bool = False) -> None:
        self.apart: list[OwnLanes] | None = [] if keeps_lanes_apart else None
        """Those that it has left out."""
        self.numbers: dict[Parent, int] = {}
        self.table: list[bytes] = []

    def pack(self, tree: Any) -> bytes:
        body = self._packed(tree)
        packed: bytes = msgpack.packb((self.table, body))
        return packed

    def _packed(self, tree: Any) -> bytes:
        packed: bytes = msgpack.packb(tree, default=self._extension, unicode_errors="surrogatepass")
        return packed

    def _extension(self, item: Any) -> Any:
        if isinstance(item, AddressList | Columns):
            return tuple(item)
        if isinstance(item, DeferredPosition):
            return msgpack.ExtType(_DEFERRED, self._packed(item.snapshot))
        if callable(item):
            return item()  # It has come from a worker.
        if isinstance(item, OwnLanes):
            if self.apart is None:
                return msgpack.ExtType(_LANES, self._packed(list(item.snapshots().items())))
            self.apart.append(item)
            return msgpack.ExtType(_LANES, self._packed(len(self.apart) - 1))
        if isinstance(item, Parent):
            if item not in self.numbers:
                fields = item.position, item.address, item.stored, item.checked_digest()
                self.table.append(self._packed(fields))
                self.numbers[item] = len(self.table) - 1
            return msgpack.ExtType(_PARENT, self.numbers[item].to_bytes(4, "big"))
        try:
            if not isinstance(item, Stored):
                raise TypeError(f"{item!r} is out of range")
            return msgpack.ExtType(_STORED, encode_value(value_of(item), _dataset_as_data))
        except (TypeError, ValueError) as error:
            raise CheckpointError(
                f"the pipeline holds a value that must be saved itself, having come from a "
                f"generator or a stateful stage, but {error}"
            ) from error


def _dataset_as_data(value: Any) -> Any:
    node = node_of(value, "it") if isinstance(value, DatasetHandle) else None
    if type(node) is Elements:
        return "elements", node.values
    if type(node) is Slices:
        return "slices", node.columns
    if node is not None:
        raise TypeError(
            f"a nested dataset that ends in {node.label} cannot be stored as data: flatten it "
            "before the stateful stage, or yield its elements or arrays in its place"
        )
    raise TypeError(f"a {type(value).__name__} cannot be stored as data")


def _dataset_from_data(data: Any) -> Any:
    kind, content = data
    return dataset_of({"elements": Elements, "slices": Slices}[kind](content))


class Unpacker:
    def __init__(self, lanes_at: Callable[[int], dict[int, Snapshot]] = lambda _: {}) -> None:
        """`lanes_at` gives the lanes that were left out, by the order in which they were."""
        self.lanes_at = lanes_at
        self.table: list[Parent] = []

    def unpack(self, data: bytes) -> Any:
        table, body = msgpack.unpackb(data)
        for entry in table:
            position, *rest = self._unpacked(entry)
            self.table.append(Parent(saved_number(position), *rest))
        return self._unpacked(body)

    def _unpacked(self, data: bytes) -> Any:
        return msgpack.unpackb(
            data, use_list=False, ext_hook=self._extension, unicode_errors="surrogatepass"
        )

    def _extension(self, code: int, data: bytes) -> Any:
        if code == _PARENT:
            return self.table[int.from_bytes(data, "big")]
        if code == _DEFERRED:
            return DeferredPosition(self._unpacked(data))
        if code == _LANES:
            content = self._unpacked(data)
            return OwnLanes.of(self.lanes_at(content) if type(content) is int else dict(content))
        if code != _STORED:
            raise ValueError(f"extension {code} is unknown")
        return Stored(decode_value(data, _dataset_from_data))


def inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    data = inflater.decompress(data, limits.max_inflated_bytes)
    if not inflater.eof:
        raise ValueError("it is cut short, or larger than limits.max_inflated_bytes")
    return data
