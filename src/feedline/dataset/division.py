"""Fits a plan to the data-parallel ranks that a mesh or a trainer has."""

import math
import sys

from feedline.engine.node import Node
from feedline.machine.ranks import Ranks
from feedline.ops.distribute import Distribute
from feedline.ops.shard import Shard
from feedline.ops.shares import require_same_order_on_all_ranks

_DIVIDING_MODULES = ("accelerate.data_loader", "torch.utils.data.distributed")


def is_divided(plan: Node) -> bool:
    """Whether it says which share is this rank's, if only that the share is everything."""
    return any(node.portion or isinstance(node, Shard) for node in plan.walk())


def require_division(plan: Node, ranks: Ranks, origin: str) -> None:
    if ranks[1] > 1 and not is_divided(plan):
        raise ValueError(
            f"{origin} has {ranks[1]} data-parallel ranks, and each would get every example: end "
            "the pipeline with distribute(global_batch_size) in place of batch. If this rank "
            "already reads only its own data, say so with shard(1, 0)"
        )


def fitted(plan: Node, ranks: Ranks, processes: int, origin: str, allows_whole: bool) -> Node:
    """The plan, in which each `distribute` that was given no rank has these.

    `processes` counts model-parallel peers too, which must get the same rows. `allows_whole`
    accepts `distribute(n, rank=0, world_size=1)` on any number of ranks.
    """
    if processes > ranks[1]:
        require_same_order_on_all_ranks(plan, origin, for_copies=True)
    if processes > 1 and not any(isinstance(node, Distribute) for node in plan.walk()):
        _check_shares(plan, ranks, processes > ranks[1], origin)
    copies: dict[Node, Node] = {}
    for node in dict.fromkeys(plan.walk()):
        inputs = tuple(copies[source] for source in node.inputs)
        copy = node
        if inputs != node.inputs:
            copy = node.with_inputs(*inputs)
            copy.refresh()
        if isinstance(copy, Distribute):
            own = copy.rank, copy.world_size
            if copy.follows_framework:
                copy = copy.as_rank(*ranks)
            elif own != ranks and not (allows_whole and own == (0, 1)):
                raise _mismatch("distribute", own, ranks, origin)
        copies[node] = copy
    return copies[plan]


def _check_shares(plan: Node, ranks: Ranks, has_peers: bool, origin: str) -> None:
    """Ranks may take their shares in any order, unless peers have to take the same one."""
    shares = {(each.number, each.parts) for node in plan.walk() if (each := node.portion)}
    counts = [parts for _, parts in shares]
    fits = ranks in shares if has_peers else ranks[1] in (*counts, math.prod(counts))
    if shares and not fits:
        raise _mismatch("the pipeline", min(shares), ranks, origin)


def _mismatch(what: str, own: Ranks, ranks: Ranks, origin: str) -> ValueError:
    return ValueError(
        f"{what} takes share {own[0]} of {own[1]}, but {origin} makes this process data-parallel "
        f"rank {ranks[0]} of {ranks[1]}: divide with a distribute that has no rank= or world_size="
    )


def leaves_ranks_open(plan: Node) -> bool:
    """Whether it ends up divided only by `distribute`s that were given no rank."""
    dividers = [node for node in plan.walk() if node.portion]
    return bool(dividers) and all(getattr(node, "follows_framework", False) for node in dividers)


def refuse_division_by_sampler(plan: Node) -> None:
    """Samplers ask for the length first, and would take a rank's share for the whole dataset."""
    if not any(node.portion and node.portion.parts > 1 for node in plan.walk()):
        return
    import traceback

    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__"))
        if module in _DIVIDING_MODULES:
            raise ValueError(
                f"{module} would divide among the ranks a dataset that is already this rank's "
                "share: pass fl.torch.Loader(dataset) in place of the dataset or its DataLoader"
            )
        if not module.startswith(("feedline.", "torch.")):
            return
