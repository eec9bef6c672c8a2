"""Tables in `torch.distributed.checkpoint`, which loads into tensors that have the saved size.

A table's size is not known before it is loaded. So each of its tensors, joined over all shards, is
a `Piece`, which takes the saved size when the planner asks for its own.
"""

import json
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.errors import CheckpointError
from feedline.tables.shards import Shards
from feedline.tables.snapshot import loading
from feedline.tables.table import EmbeddingTable
from feedline.torch.old_checkpoints import update_metadata

_PACKAGE = "torch.distributed.checkpoint"
_LENGTHS = "lengths"
"""A row for each shard, with the lengths of its tensors in order of their names."""

_OPTIONAL = {
    **{f"slots.{name}": np.float32 for name in ("accumulator", "linear", "mean", "variance")},
    "bloom.blocks": np.int64,
    "bloom.counters": np.uint8,
}
"""Always there, if empty, since only the tensors that a new table names are loaded."""


class Piece(torch.Tensor):
    """The rows from `start` on of a tensor of the size `whole`."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    start: int
    whole: torch.Size
    place: tuple[int, int]
    """This shard's rank, and the number of shards."""

    @classmethod
    def of(cls, rows: torch.Tensor, start: int, length: int, place: tuple[int, int]) -> "Piece":
        piece = rows.as_subclass(cls)
        piece.start, piece.whole, piece.place = start, torch.Size([length, *rows.shape[1:]]), place
        return piece

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        """The load planner asks for it before it compares any names with the saved ones."""
        is_lengths = self.ndim == 2 and self.dtype == torch.int64
        for frame in _checkpoint_callers() if is_lengths else ():
            if frame.f_code.co_name == "set_up_planner" and frame.f_locals.get("metadata"):
                update_metadata(frame.f_locals["metadata"], frame.f_locals["state_dict"])
                break
        return super().device

    def size(self, *dim: Any) -> Any:
        caller = sys._getframe(1)
        if caller.f_code.co_name != "create_default_local_load_plan":
            return super().size(*dim)
        self._make_room(caller.f_locals["fqn"], caller.f_locals["metadata"].state_dict_metadata)
        return self.whole

    def _make_room(self, name: str, saved: Mapping[str, Any]) -> None:
        """For the rows of those shards that held this one's keys, or else for all."""
        self.whole, chunks = saved[name].size, saved[name].chunks
        count = saved[f"{name.rpartition('.')[0]}.{_LENGTHS}"].size[0]
        bounds = [*sorted(chunk.offsets[0] for chunk in chunks), self.whole[0]]
        self.start, stop = 0, self.whole[0]
        if count and len(chunks) == count and not name.endswith(f".{_LENGTHS}"):
            shards = Shards()
            shards.rank, shards.count = self.place
            sources = shards.sources(count)
            self.start, stop = bounds[sources[0]], bounds[sources[-1] + 1]
        self.data = torch.empty(
            (stop - self.start, *self.whole[1:]), dtype=self.dtype, device="cpu"
        )

    def __create_chunk_list__(self) -> list[Any]:
        offsets = torch.Size([self.start] + [0] * (self.ndim - 1))
        chunk = sys.modules[f"{_PACKAGE}.metadata"].ChunkStorageMetadata(offsets, self.shape)
        return [chunk] if len(self) or not self.whole[0] else []

    def __create_write_items__(self, name: str, _: Any) -> list[Any]:
        metadata, planner = sys.modules[f"{_PACKAGE}.metadata"], sys.modules[f"{_PACKAGE}.planner"]
        properties = metadata.TensorProperties.create_from_tensor(self)
        return [
            planner.WriteItem(
                index=metadata.MetadataIndex(name, chunk.offsets),
                type=planner.WriteItemType.SHARD,
                tensor_data=planner.TensorWriteData(chunk, properties, self.whole),
            )
            for chunk in self.__create_chunk_list__()
        ]

    def __get_tensor_shard__(self, _: Any) -> torch.Tensor:
        return self.detach()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Piece":
        return Piece.of(self.clone(), self.start, self.whole[0], self.place)

    def new_empty(self, *size: Any, **options: Any) -> torch.Tensor:
        """`async_save` copies a tensor into one that it makes this way."""
        return super().new_empty(*size, **options).as_subclass(Piece)

    def __reduce_ex__(self, protocol: Any) -> Any:
        is_whole = self.shape == self.whole  # Then it is an ordinary tensor to `torch.load`.
        if is_whole:
            return self.detach().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]
        return Piece.of, (self.detach(), self.start, self.whole[0], self.place)


def _checkpoint_callers() -> list[FrameType]:
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(_PACKAGE):
            frames.append(frame)
        frame = frame.f_back
    return frames


def for_checkpoint(tables: Mapping[str, EmbeddingTable]) -> dict[str, Any] | None:
    """None, unless `torch.distributed.checkpoint` is asking, which it does on every rank."""
    # An older planner would take a piece for a whole tensor, and keep that of one rank alone.
    if torch.__version__ < "2.6" or not (callers := _checkpoint_callers()):
        return None
    shards = next(iter(tables.values()))._shards
    own = {place: _arrays(table) for place, table in tables.items()}
    options = [frame.f_locals.get("info") for frame in callers]
    if any(getattr(each, "full_state_dict", False) for each in options):
        ranks = shards.gather(own)
        return {
            place: {
                name: torch.from_numpy(np.concatenate([rank[place][name] for rank in ranks]))
                for name in arrays
            }
            for place, arrays in own.items()
        }
    lengths = shards.gather({(p, n): len(array) for p in own for n, array in own[p].items()})
    state: dict[str, Any] = {place: {} for place in own}
    for place, name in lengths[0]:
        sizes, rows = [rank[place, name] for rank in lengths], torch.from_numpy(own[place][name])
        start = sum(sizes[: shards.rank])
        state[place][name] = Piece.of(rows, start, sum(sizes), (shards.rank, shards.count))
    return state


def _arrays(table: EmbeddingTable) -> dict[str, NDArray[Any]]:
    arrays = {name: np.empty(0, dtype) for name, dtype in _OPTIONAL.items()} | table.state_dict()
    arrays = {name.replace(".", "/"): array for name, array in arrays.items()}
    return arrays | {_LENGTHS: np.array([[len(arrays[name]) for name in sorted(arrays)]])}


def _refuse_lost_shards(header: torch.Tensor) -> None:
    if (count := json.loads(header.numpy(force=True).tobytes())["shard"][1]) > 1:
        raise CheckpointError(
            f"it has only parts of a table of {count} shards, since release 0.1.0 gave their "
            "tensors the same names on all ranks: load what the table's own save wrote"
        )


def states_in(pieces: Mapping[str, torch.Tensor], table: EmbeddingTable) -> list[dict[str, Any]]:
    """The states of the saved shards that held this one's keys."""
    with loading("the table's state"):
        names, lengths = sorted(set(pieces) - {_LENGTHS}), pieces[_LENGTHS]
        sizes = lengths.numpy(force=True)
        if not len(sizes):  # Release 0.1.0 saved no lengths.
            _refuse_lost_shards(pieces["header"])
        if not len(sizes) or (isinstance(lengths, Piece) and lengths.shape != lengths.whole):
            # A single state, or as `for_checkpoint` gave it: this shard's own.
            return [{name.replace("/", "."): pieces[name].numpy(force=True) for name in names}]
        stops = sizes.cumsum(0)
        states: list[dict[str, Any]] = []
        for rank in table._shards.sources(len(sizes)):
            states.append(state := {})
            for name, stop, size in zip(names, stops[rank], sizes[rank], strict=True):
                stop -= getattr(pieces[name], "start", 0)
                rows = pieces[name].numpy(force=True)[max(stop - size, 0) : max(stop, 0)]
                if len(rows) != size:
                    raise ValueError(f"{name!r} lacks rows of shard {rank}")
                state[name.replace("/", ".")] = rows
        return states
