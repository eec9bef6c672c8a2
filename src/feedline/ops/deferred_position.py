"""A position that workers reached, for a reader that may have none."""

from typing import Any

from feedline.engine.block import Snapshot
from feedline.engine.running import open_node
from feedline.engine.traits import Demand, Level


class DeferredPosition:
    """Workers put off users' functions, so a bad element keeps its place in their stream, which
    it does not in another reader's. The turns after the mark are replayed as they took them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def __call__(self, node: Any = None, context: Any = None) -> Snapshot:
        if context is None or context.demand.defers == Level.BATCH:
            return self.snapshot
        driver = open_node(node, context.unmetered().asking(Demand(Level.BATCH, False)))
        try:
            driver.restore(self.snapshot)
            return driver.snapshot()
        finally:
            driver.close()
