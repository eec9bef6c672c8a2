"""Stops Accelerate from dividing an `IterableDataset` that has already been divided."""

from feedline.engine.node import Node
from feedline.errors import FeedlineError
from feedline.ops.shares import require_same_order_on_all_ranks
from feedline.torch.trainers.callers import Callers


def refuse_second_division(plan: Node) -> None:
    """Call it from `set_epoch`, the one method that Accelerate calls on every rank."""
    callers = Callers()
    if (sharder := callers.find("accelerate.IterableDatasetShard")) is not None:
        setting, ranks = "dispatch_batches=False", sharder.num_processes
        require_same_order_on_all_ranks(plan, f"Accelerate's {setting}")
    elif (dispatcher := callers.find("accelerate.DataLoaderDispatcher")) is not None:
        setting, ranks = "dispatch_batches", dispatcher.state.num_processes
    else:
        return
    if ranks > 1 and any(node.portion and node.portion.parts > 1 for node in plan.walk()):
        raise FeedlineError(
            f"the pipeline is divided among ranks, and Accelerate's {setting} would divide it "
            "again and lose the rest: pass fl.torch.Loader(dataset) in place of the "
            "IterableDataset and its DataLoader"
        )
