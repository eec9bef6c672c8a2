"""The key of a file cache: a fingerprint of the plan before it, and of all that the plan names."""

from contextlib import suppress
from typing import Any

from feedline.engine.handle import DatasetHandle
from feedline.engine.node import Node
from feedline.engine.randomness import Seed
from feedline.fingerprints import own_changes
from feedline.fingerprints.code import CodeDigests, Variable
from feedline.fingerprints.reads import Reads
from feedline.fingerprints.values import UnknownValueError, combined
from feedline.io.files import as_path, file_digests
from feedline.ops.elements import FileNames
from feedline.ops.files import Files
from feedline.redaction import public_name
from feedline.values.padding import Padding

_NO_SETTINGS = {
    *("inputs", "seeds", "depth", "reads_files", "is_for_child", "store"),
    *("parallel", "parallel_calls", "remote", "title", "log_warning"),
    *(
        "spans",
        "id_start",
        "first_path",
        "follows_framework",
        "bucket_paddings",
        "advice_if_missing",
    ),
}
"""Every other attribute of a stage is part of the key, so a new one cannot be forgotten."""
_SEED_PROGRESS = ("value", "counts", "serial", "by_share")


class PlanDigests(CodeDigests):
    def __init__(self, is_lenient: bool) -> None:
        super().__init__(is_lenient)
        self.planned: list[str] = []
        """The files that stages stand for. A reader may have opened them before the pass."""

    def compute(self, value: Any) -> bytes:
        if isinstance(value, DatasetHandle):
            return self.of_plan(value._stage)
        if isinstance(value, Padding):
            return combined(repr(value))
        if isinstance(value, Seed):
            names = [name for name in Seed.__slots__ if name not in _SEED_PROGRESS]
            return self.of_all(getattr(value, name, None) for name in names)
        return self._of_stage(value) if isinstance(value, Node) else super().compute(value)

    def of_plan(self, plan: Node) -> bytes:
        for node in plan.walk():  # Inputs first, so that a long plan needs no deep stack.
            self.of(node)
        return self.of(plan)

    def _of_stage(self, node: Node) -> bytes:
        if node.traits.is_transparent:
            return self.of(node.input)
        key = getattr(getattr(node, "store", None), "key", None)
        parts = [self.of_all((type(node), key, *node.inputs))]
        for name, value in sorted(node.__getstate__().items()):
            if name not in _NO_SETTINGS:
                try:
                    parts.append(combined(name, self.of(value)))
                except UnknownValueError as error:
                    error.trail.append(node.label)
                    raise
        if isinstance(node, Files):
            paths = [span.path for span in node.spans]
            ids = [public_name(path)[node.id_start :] for path in paths if node.with_ids]
            parts.append(combined(repr([span[1:] for span in node.spans]), *ids))
            self.named += paths
            self.planned += paths
        elif node.reads_files and not node.inputs and not isinstance(node, FileNames):
            self.planned += [path for path, _ in node.file_digests()]
        return combined(*parts)


class Key:
    def __init__(self, source: Node, given: Any, shares: list[int]) -> None:
        digests = PlanDigests(is_lenient=given is not None)
        self.is_given = given is not None
        try:
            own = PlanDigests(is_lenient=False).of(given)
            plan = combined(digests.of_plan(source), own, digests.of(shares))
        except (UnknownValueError, RecursionError) as error:
            raise TypeError(_refusal(error)) from None
        self.named, self.inherited = digests.named, digests.inherited
        self.name = combined(plan, *_samples(digests.planned)).hex()[:32]
        written = digests.written()
        self._written = [each for each in digests.variables if each.name in written]
        self._fixed = [
            (each, each.read()) for each in digests.variables if _is_fixed(each, written)
        ]
        self.unseen = [*digests.planned, *map(as_path, sorted(digests.mentioned))]
        """The files that a pass may read without opening them in Python."""

    def is_edited(self) -> bool:
        """Whether something other than the functions has since assigned one of their settings."""
        return any(_differs(each.read(), value) for each, value in self._fixed)

    def remember_own_changes(self, reads: Reads) -> None:
        """For the end of a pass, whole or not."""
        skipped = {*self.unseen, *reads.by_readers, *reads.own}
        loaded = {path: v for path, v in reads.versions.copy().items() if path not in skipped}
        for each in self._written:
            # Another thread may still be editing it. The key then changes, which is safe.
            with suppress(UnknownValueError, RuntimeError):
                after = PlanDigests(self.is_given).of_used(each.read(), each.chains)
                if after != each.digest:
                    own_changes.remember(each.holder, each.name, each.digest, after, loaded)


_SETTINGS = (bool, int, float, str, bytes)


def _is_fixed(variable: Variable, written: set[str]) -> bool:
    return variable.name not in written and type(variable.read()) in _SETTINGS


def _differs(now: Any, before: Any) -> bool:
    return now is not before and (type(now) is not type(before) or now != before)


def _samples(paths: list[str]) -> list[bytes]:
    """These tell two pipelines' files apart, wherever they lie. The manifest checks the rest."""
    try:
        return file_digests(paths)
    except OSError:  # The pass will meet this at its element.
        return [combined(public_name(path)) for path in paths]


def _refusal(error: Exception) -> str:
    what = "values that are nested too deeply"
    if isinstance(error, UnknownValueError):
        what = f"{error}, reached through {' -> '.join(reversed(error.trail)) or 'key'}"
    return (
        f"cache cannot tell whether its files are of this pipeline, since it cannot fingerprint "
        f"{what}: pass key= with a text that you change whenever that would give other elements"
    )
