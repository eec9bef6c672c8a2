"""At which step the ranks end, when each has seen only its own lanes."""

import logging
import math
import time
import zlib
from typing import Any

from feedline.engine.context import Context
from feedline.engine.failures import fatal
from feedline.engine.node import ALL, INFINITE_CARDINALITY, Node
from feedline.engine.pool import Cancelled
from feedline.engine.randomness import Seed
from feedline.machine.board import Board, board_of_group

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
_WARNING_SECONDS = 60
_CONTRADICTION = (
    "a pipeline like this one ended at another step in the same epoch: if they filter otherwise, "
    "give them different epochs, or their filters different names"
)

_counts: dict[str, Any] = {}
"""By the description of a plan, the count of its passes."""
_told: dict[str, tuple[int, bool]] = {}
"""By pass, what this process has told the others."""


def passes_counted_with_equals(node: Node) -> Seed:
    """Its epoch names a pass among the ranks, also if the pipeline is built anew for each."""
    seed = Seed("passes", 0)
    seed.counts = _counts.setdefault(_name_of(node), {})
    return seed


def _name_of(node: Node) -> str:
    return " ".join(each.label for each in node.walk() if not each.traits.is_transparent)


class Ending:
    """For a lone rank. `dealt` is the number of turns that each lane had before a step."""

    def __init__(self, node: Any) -> None:
        self.node = node

    def has_step(self, dealt: int, filled: int, places: int) -> bool:
        """Given how many of its places this rank can fill."""
        return filled == places if self.node.drop_remainder else filled > 0


class _Never(Ending):
    def has_step(self, dealt: int, filled: int, places: int) -> bool:
        if filled < places:
            message = (
                "a lane of this endless pipeline has ended, and the other ranks cannot know: its "
                "dataset is empty, or a filter keeps nothing of it"
            )
            raise fatal(ValueError(message))
        return True


class _Counted(Ending):
    def __init__(self, node: Any, lengths: list[int]) -> None:
        super().__init__(node)
        self.turns = min(lengths) - node.rows_of_lane + 1 if node.drop_remainder else max(lengths)

    def has_step(self, dealt: int, filled: int, places: int) -> bool:
        if dealt >= self.turns and filled and not self.node.drop_remainder:
            message = (
                "rows are left after the last step, as an error has taken the place of one: write "
                "ignore_errors before lanes"
            )
            raise fatal(RuntimeError(message))
        return dealt < self.turns


class _Agreed(Ending):
    """Each rank posts how far it has rows. Only one that has none must wait for the others.

    No collective is used, so this may run on a prefetch's thread while the model's are under way.
    """

    def __init__(self, node: Any, context: Context, board: Board) -> None:
        super().__init__(node)
        self.run, self.board = context.run, board
        plan = [each.describe() for each in node.walk() if not each.traits.is_transparent]
        name = zlib.crc32(
            repr([_name_of(node), plan, node.world_size, node.files_digest()]).encode()
        )
        epochs = "-".join(str(context.seeds[seed][1]) for seed in node.seeds)
        self.key = f"feedline/end/{name}/{epochs}/{context.epoch_shift}/{context.scope}"
        self.known: dict[int, tuple[int, bool]] = {}

    def has_step(self, dealt: int, filled: int, places: int) -> bool:
        has_own, needs_all = super().has_step(dealt, filled, places), self.node.drop_remainder
        self._tell(dealt + has_own, is_last=not has_own)
        if has_own != needs_all:
            return has_own
        others = (rank for rank in range(self.node.world_size) if rank != self.node.rank)
        return (all if needs_all else any)(self._has_rows(rank, dealt) for rank in others)

    def _tell(self, reached: int, is_last: bool) -> None:
        """It has rows in every step that starts before `reached`, and if `is_last` in no other."""
        key = f"{self.key}/{self.node.rank}"
        told, was_last = _told.get(key, (0, False))
        if reached > told if was_last and not is_last else is_last and reached < told:
            self.board.post(key, _CONTRADICTION)  # Or the others would wait for this rank.
            raise fatal(RuntimeError(_CONTRADICTION))
        if not was_last and (is_last or reached > told):
            _told[key] = reached, is_last
            self.board.post(key, f"{reached} {is_last:d}")

    def _has_rows(self, rank: int, dealt: int) -> bool:
        pause, began = _SHORTEST_PAUSE, time.monotonic()
        while True:
            reached, is_last = self.known.get(rank, (0, False))
            if reached > dealt or is_last:
                return reached > dealt
            if text := self.board.look(f"{self.key}/{rank}"):
                if text == _CONTRADICTION:
                    raise fatal(RuntimeError(f"on rank {rank}, {text}"))
                self.known[rank] = int(text.split()[0]), text.endswith(" 1")
                if self.known[rank] != (reached, is_last):
                    continue
            if self.run.cancelled:
                raise Cancelled
            if time.monotonic() > began + _WARNING_SECONDS:
                began = math.inf
                logging.getLogger("feedline").warning(
                    "distribute is waiting to hear whether rank %d has more rows. Every rank must "
                    "make each pass over a finite pipeline with lanes",
                    rank,
                )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def ending_of(node: Any, context: Context, is_counted: bool) -> Ending:
    if node.cardinality() == INFINITE_CARDINALITY:
        return _Never(node)
    if node.world_size == 1:
        return Ending(node)
    if is_counted and min(lengths := node.lanes.lengths(ALL)) >= 0:
        return _Counted(node, lengths)
    if (board := board_of_group(node.world_size)) is None:
        stages = node.lanes.input.walk()
        cause = next((each.label for each in stages if not each.keeps_count), "its source")
        raise ValueError(
            f"the length is unknown after {cause}, so {node.world_size} ranks need a process group "
            "to agree where their lanes end: start torch.distributed or jax.distributed, repeat "
            "the data for ever, or leave out lanes"
        )
    return _Agreed(node, context, board)
