"""Checks through a PyTorch process group that the ranks are dividing the same epoch.

A rank may read on its own, so nothing here waits for another. Two ranks that are at the same step
after the same number of collectives are training together, and leave their draws under one key of
the group's store.
"""

import sys
import weakref
import zlib
from contextlib import suppress
from typing import Any

from feedline.engine.epochs import Draws
from feedline.engine.node import Node
from feedline.machine.ranks import torch_ranks

FIRST_CHECKED_STEP = 2
"""One element is a look, which the other ranks need not take."""

_used_keys: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()
"""By group. Between two collectives ranks run freely, so only their first passes correspond."""


class Agreement:
    def __init__(self, plan: Node, draws: Draws, divider: Node) -> None:
        self._torch = sys.modules["torch.distributed"]
        self._group = self._torch.group.WORLD
        stages = [node.label for node in divider.walk()]
        self._name = zlib.crc32(repr([stages, divider.inputs[0].cardinality()]).encode())
        in_use = dict(zip(plan.seeds, draws.seeds, strict=True))
        agreed = [
            seed for seed in divider.seeds if seed.given is not None and seed.kind != "passes"
        ]
        self._seeds = " ".join(str(in_use[seed][0]) for seed in agreed)
        self._epoch = max((in_use[seed][1] for seed in agreed if seed.reshuffles), default=0)
        self._takes_equal_steps = divider.name == "distribute"
        self._began = self._collectives()

    def _collectives(self) -> int | None:
        with suppress(RuntimeError):  # The backend does not count them.
            return int(self._group._get_sequence_number_for_group())
        return None

    def check(self, step: int) -> None:
        if self._began is None or self._torch.group.WORLD is not self._group:
            return
        clock, used = self._collectives(), _used_keys.setdefault(self._group, set())
        key = f"feedline/{self._name}/{clock}/{step}"
        if key in used or (clock == self._began and step > FIRST_CHECKED_STEP):
            return
        used.add(key)
        own = f"{self._group.rank()}/{self._epoch}/{self._seeds}"
        store = self._torch.distributed_c10d._get_default_store()
        rank, epoch, seeds = store.compare_set(key, "", own).decode().split("/")
        if seeds != self._seeds:
            raise RuntimeError(
                f"rank {rank} shuffles with other seeds than rank {self._group.rank()}, so their "
                "shares overlap: pass the same seed= on all ranks"
            )
        # Shards of unequal length rightly move on to later epochs at different steps.
        must_match = self._takes_equal_steps or 0 in (int(epoch), self._epoch)
        if must_match and int(epoch) != self._epoch:
            raise RuntimeError(
                f"rank {rank} is in epoch {epoch} and rank {self._group.rank()} in epoch "
                f"{self._epoch}, so their shares overlap. One of them made a pass on its own: "
                "make it with dataset.iterator(epoch=0), which uses up no epoch"
            )


def agreement_for(plan: Node, draws: Draws) -> Agreement | None:
    """None unless the plan divides random elements among the ranks of the process group."""
    torch = sys.modules.get("torch.distributed")
    if not (plan.is_portioned and torch and torch.is_available() and torch.is_initialized()):
        return None
    data = sys.modules.get("torch.utils.data")
    rank, size = torch_ranks()
    if size == 1 or (data and data.get_worker_info()):  # A worker cannot use its parent's group.
        return None
    for node in plan.walk():
        if node.inputs and node.seeds and node.portion and node.portion[1:] == (size, rank):
            return Agreement(plan, draws, node)
    return None
