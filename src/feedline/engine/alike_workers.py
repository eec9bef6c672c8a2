"""Workers that take turns at one stream must all see the same elements in it."""

from collections.abc import Iterator
from typing import Any

from feedline._native.shuffle import AddressList
from feedline.engine.block import Address, Block
from feedline.engine.context import Run
from feedline.engine.failures import fatal
from feedline.engine.node import Node
from feedline.engine.planner import survey
from feedline.engine.randomness import fold
from feedline.engine.saved_rows import Parent
from feedline.engine.traits import Demand
from feedline.values.columns import Columns
from feedline.values.digest import checksum
from feedline.values.generators import global_generators, reseed
from feedline.values.reach import generators_of

_FIRST_COMPARED = 8


def samples_of(block: Block, first: int) -> Iterator[tuple[int, int]]:
    """Checksums of a few elements, by position: the first ones, and those at powers of two."""
    stop = first + len(block)
    powers = (1 << n for n in range(max(first - 1, 1).bit_length(), (stop - 1).bit_length()))
    for position in {*range(first, min(stop, _FIRST_COMPARED)), *powers}:
        # A function may rightly add other noise in each worker to the same record.
        row = block[position - first : position - first + 1]
        address = row.addresses[0]
        yield position, checksum(row.rows()[0] if address is None else _plain(address))


def note_samples(run: Run, node: Node, block: Block, first: int) -> None:
    """For the input of a node that each worker reads whole, to give its lanes their shares."""
    samples = run.samples.setdefault(node, {})
    samples.update(samples_of(block, first))
    if not block:
        samples[-1] = first


def taken_samples(run: Run, plan: Node) -> dict[Any, int]:
    """What was noted since the last call, under keys that are the same in every process."""
    noted, run.samples = run.samples, {}
    nodes = enumerate(plan.walk() if noted else ())
    return {(n, at): each for n, node in nodes for at, each in noted.get(node, {}).items()}


def _plain(address: Address) -> Any:
    if isinstance(address, Parent):
        return address.position, _plain(address.address)
    is_sequence = isinstance(address, tuple | AddressList | Columns)
    return list(map(_plain, address)) if is_sequence else address


def unlike_workers(whose: str, advice: str = "") -> Exception:
    message = (
        f"{whose} workers take turns at elements that differ between them, so some would come "
        "twice and others never: a generator, filter or flat_map draws random numbers of its own. "
        f"Leave those to shuffle and random_map{advice}"
    )
    return fatal(RuntimeError(message))


def renew_generators(
    plan: Node, demand: Demand, own: int, common: int, epoch: int, has_lanes: bool = False
) -> None:
    """Each worker of each epoch starts from the same copy of the generators that functions hold.

    Those that decide which elements there are must stay alike in all workers, and get the seed
    `common`. Workers of lanes have in common only what comes before a cache.
    """

    def held_by(stages: list[Node]) -> list[Any]:
        names = ("function", "predicate", "key_function", "factory")
        return generators_of(getattr(stage, name, None) for stage in stages for name in names)

    reader = Node(plan)
    if has_lanes:
        stages = [each for node in plan.walk() if node.traits.keeps_all for each in node.walk()]
    else:
        planned = survey(plan, "all", demand, reader)
        stages = [e.node for e in planned if e.finisher is not reader or e.node.traits.nests]
    deciding = held_by(stages)
    seeded_already = global_generators()
    for number, generator in enumerate(held_by(plan.walk())):
        if generator not in seeded_already and (epoch or generator not in deciding):
            key = common if generator in deciding else own
            reseed(generator, fold(fold(key, epoch), number))
