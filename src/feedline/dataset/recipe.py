"""What a state records of its plan, and how that is matched with a plan that has changed."""

import hashlib
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any, NamedTuple

from feedline.engine.node import Node
from feedline.engine.saved_rows import saved_number, written_nodes
from feedline.errors import CheckpointError
from feedline.io.files import stamps
from feedline.ops.distribute import Distribute
from feedline.ops.lane_batches import LaneBatches
from feedline.ops.mixture import Sample


class RecipeChange(NamedTuple):
    """The names of the mixtures' sources. Those of a list are their numbers."""

    kept: list[str]
    added: list[str]
    removed: list[str]


class Stage(NamedTuple):
    name: str
    digests: tuple[bytes, bytes]
    """Of its description without the settings, and of its files."""
    settings: dict[str, Any]
    """Those that may change."""
    arity: int
    seed: int | None
    """The number of its seed among the plan's."""
    salt: int | None


def fixed_description(node: Node) -> str:
    copy = node.with_inputs(*node.inputs)
    vars(copy).update(dict.fromkeys(node.adjustable, 0))
    return copy.describe() or node.name


def recipe_of(plan: Node, digests: dict[Node, tuple[bytes, bytes]]) -> list[Stage]:
    numbers = {seed: number for number, seed in enumerate(plan.seeds)}
    return [
        Stage(
            *(node.name, digests[node], {name: getattr(node, name) for name in node.adjustable}),
            *(len(node.inputs), node.seed and numbers[node.seed], node.seed and node.seed.salt),
        )
        for node in written_nodes(plan)
    ]


def follower_of(plan: Node) -> tuple[int, int] | None:
    """None also if no stage before `distribute` reads ahead, so that ranks' states are alike."""
    for node in plan.walk():
        if not (isinstance(node, Distribute) and node.rank):
            continue
        if isinstance(node, LaneBatches):
            is_shared = node.share(node.batch_size).start % node.rows_of_lane > 0
        else:
            traits = [each.traits for each in node.input.walk() if each.inputs]
            is_shared = any(
                t.reads_ahead or t.nests or not (t.passes_rows or t.work) for t in traits
            )
        if is_shared:
            return node.rank, node.world_size
    return None


def source_names(plan: Node) -> list[str]:
    return [name for node in plan.walk() if isinstance(node, Sample) for name in node.source_names]


class _Tree(NamedTuple):
    stage: Stage
    inputs: list["_Tree"]


def _tree(recipe: Any) -> _Tree:
    trees: list[_Tree] = []
    for stage in (Stage(*fields) for fields in recipe):
        start = len(trees) - saved_number(stage.arity, len(trees))
        trees[start:] = [_Tree(stage, trees[start:])]
    (tree,) = trees
    return tree


def _plain(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


class Match:
    """A stage of the new plan, and the one of the old plan that it continues."""

    is_same: bool
    has_lost_source: bool
    regroups: bool
    """Whether its elements are cut otherwise."""
    keeps_addresses: bool

    def __init__(
        self, node: Node, new: _Tree, old: _Tree, report: RecipeChange, where: str
    ) -> None:
        while node.traits.is_transparent:
            node = node.input
        self.node, self.old = node, old.stage
        if not _is_same_stage(node, new.stage, old.stage):
            raise CheckpointError(_difference(node, old.stage, where))
        self.changed = {
            name
            for name, value in new.stage.settings.items()
            if _plain(value) != _plain(old.stage.settings[name])
        }
        self.parents: dict[Any, bool] = {}
        """Those whose addresses were translated, and whether their source remains."""
        self.places = _places(node, old, report)
        """For each of its inputs, the number that this had, or None if it is new."""
        names = [f" of source {name!r}" for name in getattr(node, "source_names", ())]
        self.inputs = [
            None if place is None else Match(source, tree, old.inputs[place], report, name)
            for source, tree, place, name in zip(
                node.inputs, new.inputs, self.places, chain(names, repeat(where)), strict=False
            )
        ]
        kept = [each for each in self.inputs if each is not None]
        self.has_lost_source = len(kept) < len(old.inputs) or any(e.has_lost_source for e in kept)
        self.is_same = not self.changed and all(each.is_same for each in kept)
        regroups = bool(self.changed) and (node.traits.groups or node.name == "pack")
        self.regroups = regroups or any(each.regroups for each in kept)
        is_renumbered = self.places[: len(old.inputs)] != list(range(len(old.inputs)))
        self.keeps_addresses = not (regroups or is_renumbered) and all(
            e.keeps_addresses for e in kept
        )

    @property
    def input(self) -> "Match":
        return self.inputs[0]  # type: ignore[return-value]

    def walk(self) -> Iterator["Match"]:
        for each in filter(None, self.inputs):
            yield from each.walk()
        yield self


def sampled_mark(files: list[tuple[str, bytes]]) -> bytes:
    content = b"".join(dict(files).values())
    return content and hashlib.blake2b(content, digest_size=6).digest()


def _is_same_stage(node: Node, new: Stage, old: Stage) -> bool:
    (description, now), (old_description, before) = new.digests, old.digests
    if (new.name, description) != (old.name, old_description):
        return False
    if stamps.is_encoded(before):
        return stamps.first_difference(before, node.file_stamps(afresh=True)) is None
    return before == (sampled_mark(node.file_digests()) if stamps.is_encoded(now) else now)


def _difference(node: Node, old: Stage, where: str) -> str:
    found = f"was {old.name}" if old.name != node.name else "had other files or settings"
    return (
        f"{node.describe() or node.name}{where} {found} when the state was saved. A recipe may "
        "change weights, named sources, and the sizes of batch, pack, shuffle and take; a source "
        "that changes in another way needs a new name, and starts at its beginning"
    )


def _places(node: Node, old: _Tree, report: RecipeChange) -> list[int | None]:
    count = len(old.inputs)
    if not isinstance(node, Sample):
        return list(range(count))
    names, earlier = node.source_names, old.stage.settings["names"]
    branches = saved_number(old.stage.settings["count"], count)
    if earlier is None or node.names is None:
        if branches != node.count:
            raise CheckpointError(
                "sources can be added and removed only by name: give sample_from_datasets a dict, "
                "and save a state with the old sources first"
            )
        earlier = names
    if len(node.inputs) - node.count != count - branches:
        raise CheckpointError("weights cannot change between fixed ones and a dataset of them")
    report.kept.extend(name for name in names if name in earlier)
    report.added.extend(name for name in names if name not in earlier)
    report.removed.extend(name for name in earlier if name not in names)
    return [*(earlier.index(n) if n in earlier else None for n in names), *range(branches, count)]


def matched(plan: Node, new: list[Stage], old: Any) -> tuple[Match, RecipeChange]:
    report = RecipeChange([], [], [])
    return Match(plan, _tree(new), _tree(old), report, ""), report
