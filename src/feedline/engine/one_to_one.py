"""The base of operators that turn each element into one other. They need no step of their own."""

from feedline.engine.block import Block
from feedline.engine.context import Context
from feedline.engine.node import Node
from feedline.engine.traits import Level, Traits
from feedline.engine.work import Work, Worker, with_work

LIBRARY_WORK = Traits(
    addresses="input's", takes="columns", work=Level.LIBRARY, reads_values=False, one_to_one=True
)
SHARED_WORK = LIBRARY_WORK._replace(work=Level.SHARED)
"""For a node that has a `work_key`."""
USER_WORK = LIBRARY_WORK._replace(takes="objects", work=Level.USER, runs_user_code=True)


class OneToOne(Node, Worker):
    traits = LIBRARY_WORK
    least_rows = 1
    """How many rows to leave pending at once, however few the reader asks for."""

    def deferred(self, context: Context, block: Block) -> Block:
        """Its input's block, with this node's work left pending."""
        key = self.work_key
        worker = self if key is None else context.run.notes.setdefault((type(self), key), self)
        return with_work(block, Work(worker))
