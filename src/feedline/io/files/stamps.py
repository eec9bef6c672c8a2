"""Fingerprints remote files by what is known of them already, so that a save makes no request."""

import zlib
from collections.abc import Mapping, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import msgpack

from feedline.io.files.cache_folder import cache_key
from feedline.io.files.contents import as_seen, file_digests, open_file, remote_class
from feedline.io.files.remote import Sighting, Witness
from feedline.io.files.threads import concurrently

_MARK = b"listed\n"
_GROUPS = 64
_WITNESSES = 16
_ABSENT = -1
_SIZED_DIGEST_BYTES = 16


class Stamp(NamedTuple):
    name: str
    size: int | None
    tag: str
    """Differs if the content does. Empty if it is unknown."""
    scope: str
    """Tags can be compared only where this is the same: a kind of checksum, or else the URL."""
    sighting: Sighting | None = None


def of_digest(name: str, digest: bytes) -> Stamp:
    size = int.from_bytes(digest[:8], "little") if len(digest) == _SIZED_DIGEST_BYTES else None
    return Stamp(name, size, digest.hex(), "")


def of_paths(paths: list[str], sightings: Mapping[str, Sighting]) -> list[Stamp]:
    """Local files, which have no sighting, are sampled."""
    local = [path for path in paths if path not in sightings]
    digests = dict(zip(local, file_digests(local), strict=True))
    return [
        of_digest(path, digests[path]) if path in digests else _of_sighting(path, sightings[path])
        for path in paths
    ]


def _of_sighting(url: str, sighting: Sighting) -> Stamp:
    status = sighting.status
    if status is None:
        return Stamp(url, _ABSENT if sighting.is_absent else None, "", url, sighting)
    if status.checksum:
        return Stamp(url, status.size, status.checksum, remote_class(url).__name__, sighting)
    return Stamp(url, status.size, status.version, url, sighting)


def is_encoded(data: bytes) -> bool:
    """Whether `encode` made it. Other fingerprints are digests of sampled content."""
    return data.startswith(_MARK)


def is_complete(stamps: Sequence[Stamp]) -> bool:
    """Whether reading on could add nothing that `encode` needs."""
    has_witness = any(stamp.sighting and stamp.sighting.witness for stamp in stamps)
    return has_witness and all(stamp.tag for stamp in stamps)


def encode(stamps: Sequence[Stamp], is_brief: bool = False) -> bytes:
    """A brief one has a single group, and so cannot say where among the files a change is."""
    groups, most = (1, 2) if is_brief else (_GROUPS, _WITNESSES)
    seen = [(n, s.sighting.witness) for n, s in enumerate(stamps) if s.sighting]
    witnesses = [(number, *witness) for number, witness in seen if witness]
    # Spread over all that were read, and always with the last.
    witnesses = witnesses[:: -(len(witnesses) // most + 1)]
    fields: list[Any] = [list(map(_summary, _groups(stamps, groups))), witnesses]
    if 0 < len(known := [each for each in stamps if each.size is not None]) < len(stamps):
        # With no listing, only the files that were read are known, and a group may have others.
        flags = zlib.compress(bytes(each.size is not None for each in stamps))
        fields.append([flags, list(map(_summary, _groups(known, groups)))])
    packed: bytes = msgpack.packb(fields)
    return _MARK + packed


def agree(first: bytes, second: bytes) -> bool:
    """Whether two ranks' fingerprints can be of the same files, of which each has read others."""
    if not (is_encoded(first) and is_encoded(second)):
        return first == second
    try:
        ours, theirs = (chain(*msgpack.unpackb(each[len(_MARK) :])[0]) for each in (first, second))
        return all(a == b or not (a and b) for a, b in zip(ours, theirs, strict=True))
    except (ValueError, TypeError, LookupError):
        return False


def first_difference(saved: bytes, stamps: Sequence[Stamp]) -> str | None:
    """Names the file that is not the one it was, or the group that holds it.

    Where tags cannot tell, as after a move, the sizes must agree and so must the witnesses.
    """
    try:
        summaries, witnesses, *partly = msgpack.unpackb(saved[len(_MARK) :])
        witnessed = {number: Witness(*map(int, rest)) for number, *rest in witnesses[:_WITNESSES]}
        known: list[tuple[Sequence[Stamp], _Summary]] = []
        for flags, of_known in partly:
            chosen = compress(stamps, zlib.decompressobj().decompress(flags, len(stamps)))
            known = _paired(list(chosen), of_known)
        pairs = _paired(stamps, summaries)
    except (ValueError, TypeError, zlib.error):
        return "one of the files"
    return _changed(known, {}) or _changed(pairs, witnessed)


def _paired(stamps: Sequence[Stamp], summaries: Any) -> list[tuple[Sequence[Stamp], "_Summary"]]:
    groups = _groups(stamps, _GROUPS if len(summaries) > 1 else 1)
    return list(zip(groups, [_Summary(*each) for each in summaries], strict=True))


def _asked(stamp: Stamp) -> Stamp:
    """For a file that no listing covers. Its sighting keeps the answer."""
    if stamp.sighting is None or stamp.size is not None:
        return stamp
    if stamp.sighting.status is None:
        try:
            stamp.sighting.status = remote_class(stamp.name)(stamp.name).status()
        except FileNotFoundError:
            return stamp._replace(size=_ABSENT)
    return _of_sighting(stamp.name, stamp.sighting)


def _changed(
    pairs: list[tuple[Sequence[Stamp], "_Summary"]], witnessed: dict[int, Witness]
) -> str | None:
    wanted = [each for group, before in pairs if before.sizes for each in group]
    concurrently(_asked, [each for each in wanted if each.size is None])
    first = 0
    for group, before in pairs:
        now = _summary(list(map(_asked, group)) if before.sizes else group)
        has_tags = before.tags and now.tags and before.scopes == now.scopes
        if (before.sizes and now.sizes and before.sizes != now.sizes) or (
            has_tags and before.tags != now.tags
        ):
            names = group[0].name, group[-1].name
            return names[0] if len(group) == 1 else "one of the files from {} to {}".format(*names)
        for number, stamp in enumerate(() if has_tags else group, first):
            if number in witnessed and not _bears_out(stamp, witnessed[number]):
                return stamp.name
        first += len(group)
    return None


class _Summary(NamedTuple):
    """Each is empty unless it is known of every file in the group."""

    sizes: bytes
    tags: bytes
    scopes: bytes


def _groups(stamps: Sequence[Stamp], most: int) -> list[Sequence[Stamp]]:
    size = -(-len(stamps) // most) or 1
    return [stamps[start : start + size] for start in range(0, len(stamps), size)]


def _summary(group: Sequence[Stamp]) -> _Summary:
    def digest(values: Sequence[Any]) -> bytes:
        return b"" if None in values else cache_key(*map(str, values), size=6)

    _, sizes, tags, scopes, _ = zip(*group, strict=True)
    return _Summary(digest(sizes), digest([tag or None for tag in tags]), digest(scopes))


def _bears_out(stamp: Stamp, witness: Witness) -> bool:
    with as_seen({stamp.name: stamp.sighting} if stamp.sighting else {}):
        file = open_file(stamp.name)
    try:
        data = file.read(max(witness.offset, 0), min(witness.length, 1 << 16))
        return file.size == witness.size and zlib.crc32(data) == witness.checksum
    except FileNotFoundError:
        return False
