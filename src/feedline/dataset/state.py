"""An iterator's state as plain data, and the check that it belongs to a pipeline."""

import hashlib
import zlib
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import msgpack

from feedline import limits
from feedline._native.shuffle import AddressList
from feedline.engine.block import Snapshot
from feedline.engine.epochs import Draws
from feedline.engine.handle import DatasetHandle, dataset_of, node_of
from feedline.engine.node import Node
from feedline.engine.randomness import MASK
from feedline.engine.saved_rows import Parent, Stored, saved_number, value_of
from feedline.errors import CheckpointError
from feedline.io.files import stamps
from feedline.ops.distribute import Distribute
from feedline.ops.elements import Elements
from feedline.ops.shares import suits_any_rank
from feedline.ops.slices import Slices
from feedline.redaction import public_text
from feedline.values.codec import decode_value, encode_value
from feedline.values.columns import Columns

FORMAT = "feedline.iterator"
VERSION = 2

_PARENT, _STORED = 1, 2
_LONGEST_DESCRIPTION = 240
_FILE_GROUPS = 64
"""Files are fingerprinted in at most this many groups, so that a state stays small."""
_DIGEST_BYTES = 6
_NO_FILES = b"\0"
"""By default, `torch.load` refuses a checkpoint that holds empty bytes."""


class Fingerprint(NamedTuple):
    stages: list[str]
    files: bytes
    groups: list[tuple[str, str]]
    """The first and last name of each group of files. They are not saved, as files may move."""
    plan: Node
    is_final: bool = True
    """False if it would say more of remote files once more of them have been read."""


def fingerprint(plan: Node) -> Fingerprint:
    stages = plan.walk()
    is_tied = not suits_any_rank(plan)  # Its position may then hold, or count, this rank's rows.
    descriptions = []
    for node in stages:
        if text := node.describe():
            if is_tied and isinstance(node, Distribute):
                text += f" as rank {node.rank} of {node.world_size}"
            descriptions.append(_shortened(text))
    if any(node.has_remote_files() for node in stages):
        found = plan.all_stamps()
        return Fingerprint(descriptions, stamps.encode(found), [], plan, stamps.is_complete(found))
    return _sampled(plan, descriptions)


def _sampled(plan: Node, descriptions: list[str]) -> Fingerprint:
    files = [pair for node in plan.walk() for pair in node.file_digests()]
    size = -(-len(files) // _FILE_GROUPS) or 1
    groups = [files[start : start + size] for start in range(0, len(files), size)]
    digests = b"".join(_digest(b"".join(digest for _, digest in group)) for group in groups)
    return Fingerprint(
        descriptions, digests, [(group[0][0], group[-1][0]) for group in groups], plan
    )


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_DESCRIPTION:
        return text
    return f"{text[:_LONGEST_DESCRIPTION]}...#{_digest(text.encode(errors='replace')).hex()})"


class Progress(NamedTuple):
    draws: Draws
    delivered: int
    snapshot: Snapshot


def encode_state(identity: Fingerprint, progress: Progress) -> dict[str, Any]:
    """The keys and the types of their values are the same in every state."""
    body = progress.draws.seeds, progress.snapshot, progress.draws.by_share
    state = {
        "format": FORMAT,
        "version": VERSION,
        "plan": "\n".join(identity.stages),
        "files": identity.files or _NO_FILES,
        "delivered": progress.delivered,
        "position": zlib.compress(_Packer().pack(body), 1),
    }
    return {**state, "checksum": _checksum(state)}


def _checksum(state: Mapping[str, Any]) -> bytes:
    fields = [state[key] for key in ("plan", "files", "delivered", "position")]
    return hashlib.sha256(msgpack.packb(fields, unicode_errors="surrogatepass")).digest()[:16]


def check_state(state: Any) -> None:
    """Raises unless this is a whole state of a version that can be read."""
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise CheckpointError("this is not the state of a feedline iterator")
    if state.get("version") not in (1, VERSION):
        raise CheckpointError(
            f"the state has format version {state.get('version')!r}, and this release reads "
            f"versions 1 and {VERSION}"
        )
    types = {"plan": str, "files": bytes, "delivered": int, "position": bytes, "checksum": bytes}
    for key, kind in types.items():
        if not isinstance(state.get(key), kind):
            raise CheckpointError(
                f"the state is damaged: {key!r} is missing or not {kind.__name__}"
            )
    if not 0 <= state["delivered"] < 2**63 or state["checksum"] != _checksum(state):
        raise CheckpointError("the state is damaged: its checksum does not match")


def check_fingerprint(state: Mapping[str, Any], identity: Fingerprint) -> None:
    saved_stages = (
        state["plan"].split("\n") if state["version"] == VERSION else _version_1().stages(state)
    )
    stages = zip_longest(saved_stages, "\n".join(identity.stages).split("\n"))
    for number, (saved, current) in enumerate(stages, 1):
        if saved != current:
            raise CheckpointError(
                f"the state is of another pipeline: stage {number} was {saved or 'absent'}, and "
                f"is now {current or 'absent'}"
            )
    try:
        names = _other_files(state["files"], identity)
    except FileNotFoundError as error:
        raise CheckpointError(f"the state needs a file that is missing: {error}") from error
    if names:
        raise CheckpointError(
            f"the state is of other data: {public_text(names)} is not the file it was"
        )


def as_restored(identity: Fingerprint, state: Mapping[str, Any]) -> Fingerprint:
    """What the state says of remote files stands until some have been read."""
    is_sampled = not stamps.is_encoded(identity.files)
    return identity if is_sampled else identity._replace(files=state["files"], is_final=False)


def _other_files(saved: bytes, identity: Fingerprint) -> str | None:
    if stamps.is_encoded(saved):
        return identity.plan.changed_since(saved)
    if stamps.is_encoded(identity.files):  # The state is an older one, or of local copies.
        identity = _sampled(identity.plan, identity.stages)
    for number, (first, last) in enumerate(identity.groups):
        span = slice(number * _DIGEST_BYTES, (number + 1) * _DIGEST_BYTES)
        if saved[span] != identity.files[span]:
            return first if first == last else f"one of the files from {first} to {last}"
    return None


def decode_progress(state: Mapping[str, Any]) -> Progress:
    try:
        inflater = zlib.decompressobj()
        data = inflater.decompress(state["position"], limits.max_inflated_bytes)
        if not inflater.eof:
            raise ValueError("it is cut short, or larger than limits.max_inflated_bytes")
        body = _Unpacker().unpack(data)
        seeds, snapshot, by_share = (
            body if state["version"] == VERSION else _version_1().body(state, body)
        )
        seeds = [(saved_number(value, MASK), saved_number(epoch, MASK)) for value, epoch in seeds]
        return Progress(Draws(seeds, bool(by_share)), state["delivered"], snapshot)
    except (ValueError, TypeError, LookupError, zlib.error, RecursionError) as error:
        raise CheckpointError(f"the state cannot be read: {error}") from error


def _version_1() -> Any:
    from feedline.dataset import version_1

    return version_1


class _Packer:
    """Writes each `Parent` once, in a table, and its number wherever it is used."""

    def __init__(self) -> None:
        self.numbers: dict[Parent, int] = {}
        self.table: list[bytes] = []

    def pack(self, tree: Any) -> bytes:
        body = self._packed(tree)
        packed: bytes = msgpack.packb((self.table, body))
        return packed

    def _packed(self, tree: Any) -> bytes:
        packed: bytes = msgpack.packb(tree, default=self._extension, unicode_errors="surrogatepass")
        return packed

    def _extension(self, item: Any) -> Any:
        if isinstance(item, AddressList | Columns):
            return tuple(item)
        if isinstance(item, Parent):
            if item not in self.numbers:
                if item.digest is None and item.origin is not None:
                    item.digest = item.origin.files_mark()
                self.table.append(
                    self._packed((item.position, item.address, item.stored, item.digest))
                )
                self.numbers[item] = len(self.table) - 1
            return msgpack.ExtType(_PARENT, self.numbers[item].to_bytes(4, "big"))
        try:
            if not isinstance(item, Stored):
                raise TypeError(f"{item!r} is out of range")
            return msgpack.ExtType(_STORED, encode_value(value_of(item), _dataset_as_data))
        except (TypeError, ValueError) as error:
            raise CheckpointError(
                f"the pipeline holds a value that must be saved itself, having come from a "
                f"generator or a stateful stage, but {error}"
            ) from error


def _dataset_as_data(value: Any) -> Any:
    node = node_of(value, "it") if isinstance(value, DatasetHandle) else None
    if type(node) is Elements:
        return "elements", node.values
    if type(node) is Slices:
        return "slices", node.columns
    if node is not None:
        raise TypeError(
            f"a nested dataset that ends in {node.label} cannot be stored as data: flatten it "
            "before the stateful stage, or yield its elements or arrays in its place"
        )
    raise TypeError(f"a {type(value).__name__} cannot be stored as data")


def _dataset_from_data(data: Any) -> Any:
    kind, content = data
    return dataset_of({"elements": Elements, "slices": Slices}[kind](content))


class _Unpacker:
    def __init__(self) -> None:
        self.table: list[Parent] = []

    def unpack(self, data: bytes) -> Any:
        table, body = msgpack.unpackb(data)
        for entry in table:
            position, *rest = self._unpacked(entry)
            self.table.append(Parent(saved_number(position), *rest))
        return self._unpacked(body)

    def _unpacked(self, data: bytes) -> Any:
        return msgpack.unpackb(
            data, use_list=False, ext_hook=self._extension, unicode_errors="surrogatepass"
        )

    def _extension(self, code: int, data: bytes) -> Any:
        if code == _PARENT:
            return self.table[int.from_bytes(data, "big")]
        if code != _STORED:
            raise ValueError(f"extension {code} is unknown")
        return Stored(decode_value(data, _dataset_from_data))
