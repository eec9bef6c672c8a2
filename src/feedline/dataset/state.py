"""An iterator's state as plain data, and the check that it belongs to a pipeline."""

import hashlib
import zlib
from collections.abc import Mapping
from functools import partial
from itertools import zip_longest
from operator import itemgetter
from typing import Any, NamedTuple

import msgpack

from feedline.dataset.concatenations import grouped_as
from feedline.dataset.packing import Packer, Unpacker, inflated
from feedline.dataset.recipe import Stage, fixed_description, follower_of, recipe_of, sampled_mark
from feedline.engine.block import Snapshot
from feedline.engine.epochs import Draws
from feedline.engine.node import Node
from feedline.engine.randomness import MASK
from feedline.engine.saved_rows import saved_number
from feedline.errors import CheckpointError
from feedline.io.files import stamps
from feedline.ops.distribute import Distribute
from feedline.ops.shares import suits_any_rank
from feedline.redaction import public_text

FORMAT = "feedline.iterator"
VERSION = 2

_LONGEST_DESCRIPTION = 240
_FILE_GROUPS = 64
"""Files are fingerprinted in at most this many groups, so that a state stays small."""
_DIGEST_BYTES = 6
_NO_FILES = b"\0"
"""By default, `torch.load` refuses a checkpoint that holds empty bytes."""


LaneKey = tuple[int, int]
"""Which `distribute` of the plan it belongs to, and its number there."""


class Fingerprint(NamedTuple):
    stages: list[str]
    files: bytes
    groups: list[tuple[str, str]]
    """The first and last name of each group of files. They are not saved, as files may move."""
    recipe: list[Stage]
    lanes: list[LaneKey] | None
    """Those of this rank, if a state may be joined with other ranks'."""
    counters: list[int]
    """Which of the seeds only count passes."""
    follower: tuple[int, int] | None
    """The rank and the world size, if an earlier rank runs the same stream at its own pace."""
    plan: Node
    is_final: bool
    """False if it would say more of remote files once more of them have been read."""


def fingerprint(plan: Node, samples: bool = False) -> Fingerprint:
    """Remote files are known by their listing, unless it is to take `samples` of all files."""
    stages = plan.walk()
    is_listed = not samples and any(node.has_remote_files() for node in stages)
    listed: list[stamps.Stamp] = []
    is_tied = not suits_any_rank(plan)  # Its position may then hold, or count, this rank's rows.
    descriptions, files, digests_of = [], [], {}
    for node in stages:
        own, text = [] if is_listed else node.file_digests(), node.describe()
        own_stamps = node.file_stamps(afresh=False) if is_listed else []
        files += own
        listed += own_stamps
        if text and is_tied and isinstance(node, Distribute):
            descriptions.append(_shortened(f"{text} as rank {node.rank} of {node.world_size}"))
        elif text:
            descriptions.append(_shortened(text))
        fixed = fixed_description(node) if node.adjustable else text or node.name
        mark = stamps.encode(own_stamps, is_brief=True) if own_stamps else sampled_mark(own)
        digests_of[node] = _digest(fixed.encode(errors="replace")), mark
    size = -(-len(files) // _FILE_GROUPS) or 1
    groups = [files[start : start + size] for start in range(0, len(files), size)]
    digests = b"".join(_digest(b"".join(digest for _, digest in group)) for group in groups)
    names = [(group[0][0], group[-1][0]) for group in groups]
    counters = [number for number, seed in enumerate(plan.seeds) if seed.kind == "passes"]
    recipe = recipe_of(plan, digests_of)
    is_final = not is_listed or stamps.is_complete(listed)
    digests = stamps.encode(listed) if is_listed else digests
    return Fingerprint(
        descriptions,
        digests,
        names,
        recipe,
        lane_keys(plan),
        counters,
        follower_of(plan),
        plan,
        is_final,
    )


def lane_keys(plan: Node) -> list[LaneKey] | None:
    dividers: list[Any] = [node for node in plan.walk() if node.traits.divides_lanes]
    if not (dividers and suits_any_rank(plan)):
        return None
    return [(order, lane) for order, node in enumerate(dividers) for lane in node.own_lanes]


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
    recipe: Any = None
    follower: tuple[int, int] | None = None


def encode_state(identity: Fingerprint, progress: Progress) -> dict[str, Any]:
    """The keys and the types of their values are the same in every state of a pipeline."""
    packer, (seeds, by_share) = Packer(identity.lanes is not None), progress.draws
    body = seeds, progress.snapshot, by_share, identity.recipe, identity.follower
    state = {
        "format": FORMAT,
        "version": VERSION,
        "plan": "\n".join(identity.stages),
        "files": identity.files or _NO_FILES,
        "delivered": progress.delivered,
        "position": zlib.compress(packer.pack(body), 1),
    }
    if packer.apart is None:
        return _sealed(state)
    lanes = {
        (order, lane): zlib.compress(Packer().pack(snapshot), 1)
        for order, own in enumerate(packer.apart)
        for lane, snapshot in own.snapshots().items()
    }
    epochs = [epoch for number, (_, epoch) in enumerate(seeds) if number not in identity.counters]
    return _with_lanes(state, _digest(Packer(True).pack((epochs, progress.snapshot))), lanes)


def _sealed(state: Mapping[str, Any]) -> dict[str, Any]:
    return {**state, "checksum": _checksum(state)}


def _checksum(state: Mapping[str, Any]) -> bytes:
    keys = "plan", "files", "delivered", "position", "lanes"
    fields = [state[key] for key in keys if key in state]
    return hashlib.sha256(msgpack.packb(fields, unicode_errors="surrogatepass")).digest()[:16]


def _with_lanes(state: Mapping[str, Any], step: Any, lanes: dict[LaneKey, bytes]) -> dict[str, Any]:
    return _sealed({**state, "lanes": msgpack.packb((step, sorted(lanes.items())))})


def _lanes_of(state: Mapping[str, Any]) -> tuple[bytes, dict[LaneKey, bytes]]:
    """What tells its step from others, and its lanes."""
    try:
        step, lanes = msgpack.unpackb(state["lanes"], use_list=False)
        return step, {(int(order), int(lane)): bytes(data) for (order, lane), data in lanes}
    except (ValueError, TypeError) as error:
        raise CheckpointError(f"the state's lanes cannot be read: {error}") from error


def state_of_each_lane(state: Mapping[str, Any], keys: list[Any]) -> list[dict[str, Any]]:
    """For a key that the state has no lane of, one with none."""
    step, lanes = _lanes_of(state)
    return [_with_lanes(state, step, {key: lanes[key]} if key in lanes else {}) for key in keys]


def joined(states: Any) -> Mapping[str, Any]:
    """One checked state, from one or from those of several ranks."""
    states = list(states) if isinstance(states, list | tuple) and states else [states]
    for state in states:
        check_state(state)
    states.sort(key=itemgetter("checksum"))  # All ranks then choose alike, whatever the order.
    first: Mapping[str, Any] = states[0]
    if len(states) == 1:
        return first
    if not all(
        state["plan"] == first["plan"] and stamps.agree(state["files"], first["files"])
        for state in states
    ):
        raise CheckpointError(
            "the states are of different pipelines, or each is tied to its rank: give each rank "
            "its own"
        )
    if not all("lanes" in state for state in states):
        if "distribute(" not in first["plan"]:
            raise CheckpointError("only the states of a pipeline with distribute can be joined")
        steps, parts = [state["delivered"] for state in states], []
    else:
        steps, parts = map(list, zip(*map(_lanes_of, states), strict=True))
    if len(set(steps)) > 1:
        raise CheckpointError("the states were not saved at the same step on all ranks")
    lanes = {key: data for part in parts for key, data in part.items()}
    return _with_lanes(first, steps[0], lanes) if parts else first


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
    if not isinstance(state.get("lanes", b""), bytes):
        raise CheckpointError("the state is damaged: 'lanes' is not bytes")
    if not 0 <= state["delivered"] < 2**63 or state["checksum"] != _checksum(state):
        raise CheckpointError("the state is damaged: its checksum does not match")


def fitted(state: Mapping[str, Any], identity: Fingerprint) -> Fingerprint:
    """That of the same pipeline, in the form in which it ran when the state was saved."""
    saved_plan, plan = _comparable(state, identity)
    if saved_plan == plan:
        return identity
    node = grouped_as(identity.plan, saved_plan.split("\n"))
    return identity if node is identity.plan else fingerprint(node)


def _comparable(state: Mapping[str, Any], identity: Fingerprint) -> tuple[str, str]:
    saved_plan, plan = state["plan"], "\n".join(identity.stages)
    if state["version"] != VERSION:
        saved_plan, plan = _version_1().comparable(saved_plan, plan)
    return saved_plan, plan


def check_fingerprint(state: Mapping[str, Any], identity: Fingerprint) -> None:
    saved_plan, plan = _comparable(state, identity)
    stages = zip_longest(saved_plan.split("\n"), plan.split("\n"))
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


def as_restored(identity: Fingerprint, state: Mapping[str, Any], progress: Progress) -> Fingerprint:
    """What the state says of remote files stands until some have been read."""
    if not stamps.is_encoded(identity.files):
        return identity
    recipe = progress.recipe or identity.recipe
    return identity._replace(files=state["files"], recipe=recipe, is_final=False)


def _other_files(saved: bytes, identity: Fingerprint) -> str | None:
    if stamps.is_encoded(saved):
        return identity.plan.changed_since(saved)
    if stamps.is_encoded(identity.files):  # The state is an older one, or of local copies.
        identity = fingerprint(identity.plan, samples=True)
    for number, (first, last) in enumerate(identity.groups):
        span = slice(number * _DIGEST_BYTES, (number + 1) * _DIGEST_BYTES)
        if saved[span] != identity.files[span]:
            return first if first == last else f"one of the files from {first} to {last}"
    return None


def decode_progress(state: Mapping[str, Any]) -> Progress:
    try:
        body = Unpacker(partial(_saved_lanes, state)).unpack(inflated(state["position"]))
        seeds: Any
        seeds, snapshot, by_share, recipe, follower = (
            body if state["version"] == VERSION else (*_version_1().body(state, body), None, None)
        )
        seeds = [(saved_number(value, MASK), saved_number(epoch, MASK)) for value, epoch in seeds]
        return Progress(
            Draws(seeds, bool(by_share)), state["delivered"], snapshot, recipe, follower
        )
    except (ValueError, TypeError, LookupError, zlib.error, RecursionError) as error:
        raise CheckpointError(f"the state cannot be read: {error}") from error


def _saved_lanes(state: Mapping[str, Any], order: int) -> dict[int, Snapshot]:
    lanes = _lanes_of(state)[1].items()
    return {lane: partial(_unpacked_lane, data) for (at, lane), data in lanes if at == order}


def _unpacked_lane(data: bytes, *_: Any) -> Snapshot:
    """A rank unpacks only its own."""
    return Unpacker().unpack(inflated(data))


def _version_1() -> Any:
    from feedline.dataset import version_1

    return version_1
