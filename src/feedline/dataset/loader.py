"""What the frameworks' loaders share: epochs, reading ahead, and a state that suits many ranks."""

import base64
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgpack

from feedline.backports import Self
from feedline.dataset.dataset import Dataset
from feedline.dataset.draws import begin_epoch, draws_at, set_upcoming
from feedline.dataset.iterator import Iterator
from feedline.dataset.recipe import RecipeChange
from feedline.dataset.state import lane_keys, state_of_each_lane
from feedline.engine import arguments
from feedline.engine.epochs import MOST_LOOKS, Pass
from feedline.engine.handle import node_of
from feedline.engine.node import Node
from feedline.errors import CheckpointError
from feedline.ops.global_shuffle import known_length
from feedline.ops.shard import Shard
from feedline.ops.shares import suits_any_rank

VERSION = 1
SHARED_KEY = "all_ranks"
_LANE_KEY = "lane_"

States = Mapping[str, str] | Sequence[Mapping[str, str]]
"""One rank's state, or those of several, in a list or merged into one dict."""


class Position(NamedTuple):
    epoch: int
    state: Callable[[], Mapping[str, Any]]
    """Gives the iterator's."""

    @property
    def step(self) -> int:
        """How many elements of the epoch lie before it."""
        return int(self.state()["delivered"])


class Transfer:
    """How elements get to the consumer, and how long it has waited for them."""

    def __init__(
        self, send: Callable[[Any], Any], receive: Callable[[Any], Any], depth: int
    ) -> None:
        self.send, self.receive, self.depth = send, receive, depth
        self.waited_seconds = 0.0


class _Entry(NamedTuple):
    outcome: Any
    is_error: bool
    state: Callable[[], dict[str, Any]]


class Epoch:
    """One pass of a loader, with some elements on their way to a device."""

    def __init__(self, iterator: Iterator, number: int, transfer: Transfer) -> None:
        self.iterator, self._transfer = iterator, transfer
        self._restored: Mapping[str, Any] | None = None
        self.start(number)

    def start(self, number: int) -> None:
        """Begins at the iterator's position."""
        self.number = number
        self.state = self.iterator.bookmark()
        self.beginning = self.position
        self.use = Pass()
        self.is_unclaimed = True
        self.has_ended = False
        self.is_closed = False
        self._ahead: deque[_Entry] = deque()
        self._unsent: list[Any] = []
        """Keeps an element through a Ctrl-C that comes while it is being sent."""

    @property
    def position(self) -> Position:
        return Position(self.number, self.state)

    def _read_ahead(self, count: int) -> None:
        ahead, began = self._ahead, time.perf_counter()
        while len(ahead) < count and not (ahead and ahead[-1].is_error):
            try:
                self._unsent = self._unsent or [next(self.iterator)]
                outcome, is_error = self._transfer.send(self._unsent[0]), False
            except StopIteration:
                # A new one has no traceback, whose cycle would keep a dropped epoch's batches.
                outcome, is_error = StopIteration(), True
            except Exception as error:
                outcome, is_error = error, True
            ahead.append(_Entry(outcome, is_error, self.iterator.bookmark()))
            self._unsent = []
        self._transfer.waited_seconds += time.perf_counter() - began

    def ends_within(self, count: int) -> bool:
        """Whether at most that many elements are left, which it reads ahead to find out."""
        self._read_ahead(count + 1)
        last = self._ahead[min(count, len(self._ahead) - 1)]
        return last.is_error and isinstance(last.outcome, StopIteration)

    def receive(self) -> Any:
        self._read_ahead(1 + self._transfer.depth)
        ahead = self._ahead
        if self.is_closed:
            raise StopIteration  # The loop ends, but the state stays inside the epoch.
        self.is_unclaimed = False
        outcome = ahead[0].outcome
        outcome = outcome if ahead[0].is_error else self._transfer.receive(outcome)
        _, is_error, self.state = ahead.popleft()
        if not is_error:
            self.use.delivered += 1
            return outcome
        self.has_ended = self.use.has_ended = isinstance(outcome, StopIteration)
        try:
            raise outcome
        finally:
            del outcome, _  # Its traceback holds this frame.

    def restore(self, number: int, position: Any, strict: bool = True) -> Any:
        report = self.iterator.load_state_dict(position, strict)
        self._restored = position if strict else self.iterator.state_dict()
        self.start(number)
        return report

    def rewind(self) -> None:
        """Goes back to where it began, or was last restored."""
        if self._restored is None:
            self.iterator.reset()
        elif self.use.delivered or self.is_closed:
            self.iterator.load_state_dict(self._restored)
        else:
            return
        self.start(self.number)

    def close(self) -> None:
        self.is_closed = True
        self.iterator.close()
        self._ahead, self._unsent = deque(), []


class Loop:
    """What a `for` loop holds, so that the loader can tell when one was dropped unread."""

    def __init__(self, epoch: Epoch) -> None:
        self.epoch = epoch
        epoch.is_unclaimed, epoch.use = False, Pass(self)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self.epoch.receive()

    def close(self) -> None:
        self.epoch.close()


class BaseLoader:
    """Each `for` loop over a loader is the next epoch, or the rest of one that was restored.

    A look at a single element, as by `next(iter(loader))`, changes nothing.
    """

    def __init__(
        self,
        dataset: Dataset,
        send: Callable[[Any], Any],
        receive: Callable[[Any], Any],
        prefetch: int,
        workers: int,
    ) -> None:
        """`send` starts an element's transfer; `receive` hands what it returned to the consumer."""
        node_of(dataset, "dataset")
        self.dataset = dataset.prefetch(workers=workers) if workers else dataset
        self._stage = self.dataset._stage
        depth = arguments.integer("prefetch", prefetch, at_least=0)
        self._transfer = Transfer(send, receive, depth)
        self._latest: Epoch | None = None
        self._looped: Epoch | None = None
        self._looks = 0

    def _ranks(self) -> tuple[int, int]:
        raise NotImplementedError

    def _begin_epoch(self, number: int | None = None) -> Epoch:
        if number is None:
            number = 0 if self._latest is None else self._latest.number + 1
        # The loader tells looks itself, as its iterator reads ahead of what was received.
        iterator = Iterator(self._stage, begin_epoch(self._stage, Pass()))
        self._latest = Epoch(iterator, number, self._transfer)
        return self._latest

    def _current(self) -> Epoch:
        latest = self._latest
        return self._begin_epoch() if latest is None or latest.has_ended else latest

    def __iter__(self) -> Loop:
        return Loop(self._epoch_to_loop())

    def _epoch_to_loop(self) -> Epoch:
        epoch = self._latest
        if epoch is None or not epoch.is_unclaimed:
            self._looks = self._looks + 1 if epoch is not None and epoch.use.is_look else 0
            if epoch is not None and 0 < self._looks <= MOST_LOOKS:
                epoch.rewind()
            else:
                epoch = self._begin_epoch()
        if epoch.is_closed:
            epoch.restore(epoch.number, epoch.state())
        self._looped = epoch
        return epoch

    def _position_for_copy(self) -> Position | None:
        """That of its state, but without a look. None if the loader is as new."""
        if self._latest is None:
            return None
        return self._latest.beginning if self._latest.use.is_look else self._current().position

    def _replan(self, stage: Node) -> None:
        """Goes on with the same plan as another rank."""
        position = self._position_for_copy()
        self.close()
        self._stage, self._latest, self._looped = stage, None, None
        if position is not None:
            self._restore(position.epoch, position.state())

    def _restore(self, number: int, position: Any, strict: bool = True) -> Any:
        return (self._latest or self._begin_epoch()).restore(number, position, strict)

    def __len__(self) -> int:
        return known_length(self._stage)

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The number, from 0, of the epoch under way, or after its end that of the next one."""
        return 0 if self._latest is None else self._latest.number + self._latest.has_ended

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop this epoch. A position that was restored inside it is kept."""
        epoch, latest = arguments.integer("epoch", epoch, at_least=0), self._latest
        if latest is not None and latest.number == epoch:
            if latest.use.is_look:
                latest.rewind()
            if latest.is_unclaimed:
                return
        set_upcoming(self._stage, draws_at(self._stage, epoch))
        self._begin_epoch(epoch)

    @property
    def waited_seconds(self) -> float:
        """How long all loops so far have waited for elements."""
        return self._transfer.waited_seconds

    def stats(self) -> Any:
        """`Iterator.stats` for the latest loop."""
        return (self._looped or self._current()).iterator.stats()

    def close(self) -> None:
        """Stops the work of the epoch under way. Its state can still be saved."""
        if self._latest is not None:
            self._latest.close()

    def _shards(self) -> list[Shard]:
        stages = self._stage.walk()
        return [node for node in stages if isinstance(node, Shard) and node.num_shards > 1]

    def _key(self) -> str:
        """Distributed checkpoints keep one value a key, from whichever rank they choose."""
        if not suits_any_rank(self._stage):
            return f"rank_{self._ranks()[0]}"
        return SHARED_KEY + "".join(f"_of_shard_{shard.index}" for shard in self._shards())

    def state_dict(self) -> dict[str, str]:
        """The position after the last element received; after an epoch's end, the next's start.

        Its values are strings, under keys that ranks share only if any one's value suits all.
        """
        return self._state_at(self._current().position)

    def _state_at(self, position: Position) -> dict[str, str]:
        states = {self._key(): position.state()}
        if (keys := lane_keys(self._stage)) is not None:
            names = [f"{_LANE_KEY}{lane}" + f"_of_{order}" * bool(order) for order, lane in keys]
            parts = state_of_each_lane(position.state(), [None, *keys])
            states = dict(zip([self._key(), *names], parts, strict=True))
        head = VERSION, position.epoch, *self._ranks()
        return {key: _packed([*head, state]) for key, state in states.items()}

    def load_state_dict(self, state: States, strict: bool = True) -> RecipeChange:
        """Makes the next loop, or the one under way, continue from a state.

        Given the states of several ranks, in a list or merged into one dict, it takes its own.
        `strict` and the result are those of `Iterator.load_state_dict`.
        """
        number, saver, positions = _unpacked(state, self._key())
        # A position names its shard itself, and is refused by another.
        if not (suits_any_rank(self._stage) or self._shards() or saver == self._ranks()):
            raise CheckpointError(
                "the state is that of rank {} of {}, and this is rank {} of {}: only a pipeline "
                "that ends in distribute can move between ranks".format(*saver, *self._ranks())
            )
        report: RecipeChange = self._restore(number, positions, strict)
        return report


def merged(states: States) -> dict[str, str]:
    """Ranks share a key only where any one's value serves them all."""
    parts = [states] if isinstance(states, Mapping) else states
    return {key: text for state in reversed(parts) for key, text in state.items()}


def _packed(fields: list[Any]) -> str:
    return base64.b64encode(msgpack.packb(fields, unicode_errors="surrogatepass")).decode()


def _fields(text: str) -> list[Any]:
    packed = base64.b64decode(text, validate=True)
    version, *fields = msgpack.unpackb(packed, unicode_errors="surrogatepass")
    if version != VERSION:
        raise CheckpointError(
            f"the loader's state has format version {version!r}, and this release reads "
            f"version {VERSION}"
        )
    return fields  # type: ignore[no-any-return]


def _unpacked(states: States, key: str) -> tuple[int, tuple[int, int], list[dict[str, Any]]]:
    """The epoch, the rank that saved, and the iterator's state followed by those of any lanes."""
    try:
        texts = merged(states)
        if not texts:
            raise ValueError("it is empty")
        # Another rank's will be refused, by a message that says what differs.
        number, rank, world_size, position = _fields(texts.get(key, next(iter(texts.values()))))
        lanes = [_fields(text)[3] for name, text in texts.items() if name.startswith(_LANE_KEY)]
        return arguments.integer("epoch", number, 0), (rank, world_size), [position, *lanes]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise CheckpointError(f"this is not a loader's state, or is damaged: {error}") from error
