"""What a node says of itself, and what its reader asks of it. The planner reads nothing else."""

from enum import IntEnum
from typing import Literal, NamedTuple


class Level(IntEnum):
    """Kinds of work that may be left for later. Each level includes those before it."""

    NONE = 0
    SHARED = 1
    """The library's work that is the same in other branches, such as parsing by one spec."""
    LIBRARY = 2
    USER = 3
    BATCH = 4
    """The making of batches too."""


class Traits(NamedTuple):
    """The defaults are the safe ones: such a node gets finished objects, and gives no address."""

    addresses: Literal["none", "input's", "own"] = "none"
    """With "own", the node has its own `fetch` and `locate`."""
    takes: Literal["objects", "columns", "any"] = "objects"
    """The form in which it is quickest to give it rows. "any" leaves that to its reader."""
    picks_entries: bool = False
    """Whether it takes objects, but makes them itself, of only the columns that it uses."""
    gives_records: bool = False
    """Whether it is a source of encoded records."""
    takes_records: bool = False
    """Whether it works on `PackedRecords` as its rows."""
    takes_record_batches: bool = False
    """Whether it works on them as an element that is a batch of records."""
    work: Level = Level.NONE
    """The kind of work that it can leave pending on its rows."""
    copies_large_rows: bool = False
    """Whether that work is best left to the thread that uses each row next."""
    runs_user_code: bool = False
    reads_values: bool = True
    """Whether which elements come out, or in what order, depends on what they hold."""
    passes_rows: bool = False
    """Whether it only moves or labels rows, so that their work may be left for later."""
    one_to_one: bool = False
    """Whether its n-th element comes of its input's n-th."""
    by_position: bool = False
    """Whether it yields some of the rows of one input, as they are."""
    keeps_order: bool = False
    """Whether all rows and errors leave it as they came, though it picks, buffers or merges."""
    looks_up: bool = False
    """Whether its work is to compute its input's elements from their addresses."""
    keeps_few: bool = False
    """Whether it keeps few rows, or keeps them long, which would keep their blocks alive."""
    keeps_all: bool = False
    """Whether it keeps its whole input, which every rank and worker therefore computes."""
    buffers: bool = False
    """Whether it holds rows from one read to the next."""
    merges: bool = False
    """Whether rows of several datasets follow each other in its output."""
    pairs: bool = False
    """Whether each element has one of every input."""
    nests: bool = False
    """Whether its rows come from datasets that it makes as it runs."""
    groups: bool = False
    """Whether each element is made of `batch_size` consecutive ones."""
    is_plain_batch: bool = False
    """Whether it stacks all of those as they are."""
    splits: bool = False
    """Whether it turns an element into several, so that a rank's step is no longer one."""
    divides: Level = Level.NONE
    """The work that it lets its input leave undone, since it keeps only a share of the rows."""
    divides_lanes: bool = False
    """Whether it runs only this rank's lanes, whose states other ranks may have to join."""
    keeps_endless: bool = False
    """Whether its output is endless if its input is, though no other length follows."""
    may_wait: bool = False
    """Whether an element may not exist until the reader has had the one before."""
    needs_whole: bool = False
    """Whether it means something else on a share of its input than on all of it."""
    wants_exact_marks: bool = False
    """Whether a state must tell where it stands without running it again."""
    reads_ahead: bool = False
    is_transparent: bool = False
    """Whether it has no bearing on the elements, and so no place in a state."""

    @property
    def wants_objects(self) -> bool:
        return self.takes == "objects" and not self.picks_entries

    @property
    def runs_by_lane(self) -> bool:
        return self.addresses != "none" and not (self.needs_whole or self.may_wait)

    @property
    def moves_errors(self) -> bool:
        """Whether it matters to the stream if a bad row fails before it or after it."""
        picks = self.by_position and not self.one_to_one
        moves = picks or self.buffers or self.merges or self.pairs
        return moves and not (self.keeps_order or self.divides)

    @property
    def has_effects(self) -> bool:
        """Whether a user could see it run on rows that nobody asked for."""
        return self.runs_user_code and self.takes != "columns"


PASSING = Traits(addresses="input's", takes="any", reads_values=False, passes_rows=True)
BY_POSITION = PASSING._replace(by_position=True)
SOURCE = Traits(addresses="own", takes="any", reads_values=False)


class Demand(NamedTuple):
    """What a reader asks of a node. Apart from `defers` and `keeps_errors`, these are hints."""

    defers: Level = Level.NONE
    wants_objects: bool = True
    unit: int = 0
    """The size of the batches that the rows will go into."""
    is_stacked: bool = False
    """Whether they go there at once, so that a read's limit is what a batch still lacks."""
    wants_packed: bool = False
    """Whether rows may come as `PackedRecords`."""
    wants_packed_batches: bool = False
    """Whether a batch of records may."""
    is_thinned: bool = False
    """Whether raw rows pass a node that `keeps_few`, before their work is done."""
    keeps_errors: bool = False
    """Whether bad rows must fail where they do for a reader that puts off no function."""


PLAIN = Demand()
"""For finished objects, as the consumer asks."""


class Portion(NamedTuple):
    """One of `parts` shares of a source's examples, of the elements, or of each batch."""

    of: Literal["source", "elements", "steps", "rows"]
    parts: int
    number: int
