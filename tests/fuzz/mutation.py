"""Inputs, and ways to damage them.

An input is a dict of a target's arguments, packed with msgpack. An argument that is bytes or an
integer stays one. Any other is a tree, in which anything may become anything.
"""

import itertools
import random

import msgpack

_LARGEST_INPUT = 1 << 16
_INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 255, 2**20, 2**31, 2**32, 2**40, 2**62]
_INTEGERS += [2**63 - 1, 2**63, 2**64 - 1]
_TEXTS = ["", "x", "..", "a/b", "\0", "\ud800", "{", "*", "-1", "0", "9" * 12, "9" * 30, "a" * 300]
_OTHERS = [None, True, False, 0.5, 1e300, float("inf"), float("nan"), b"", b"\xff", [], [[]], {}]
_MARKS = [b"\0", b"\xff", b"\x80", b"\x7f", b"\xff\xff", b"\xff" * 8, b"\0" * 4, b'"', b"\n", b"\r"]


def pack(tree):
    return msgpack.packb(tree, unicode_errors="surrogatepass")


def unpack(data):
    return msgpack.unpackb(data, unicode_errors="surrogatepass", strict_map_key=False)


def damage_bytes(rng, data):
    # Half of the changes go to the start, where the headers are.
    at = rng.randint(0, rng.choice([len(data), min(len(data), 64)]))
    head, rest, size = data[:at], data[at:], rng.choice([1, 1, 2, 4, 40])
    mark = rng.choice([*_MARKS, rng.randbytes(size), data[rng.randint(0, len(data)) :][:size]])
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in rest[:1]) + rest[1:]
    changes = [flipped, mark + rest[len(mark) :], mark + rest, rest[size:], b""]
    return head + rng.choices(changes, [6, 6, 2, 2, 1])[0]


def mutated(rng, data, change_bytes=damage_bytes):
    """A packed input with one change."""
    arguments = unpack(data)
    weights = [1 if isinstance(value, int) else 8 for value in arguments.values()]
    (name,) = rng.choices(list(arguments), weights)
    value = arguments[name]
    if isinstance(value, int):
        arguments[name] = rng.randrange(256)
    elif isinstance(value, bytes):
        arguments[name] = change_bytes(rng, value)
    else:
        _damage_tree(rng, value, change_bytes)
    changed = pack(arguments)
    return changed if len(changed) <= _LARGEST_INPUT else data


def seeded_inputs(seeds):
    """Endless damaged inputs, the same in every run."""
    rng = random.Random(0)
    for data in itertools.cycle(seeds):
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            data = mutated(rng, data)
        yield data


def _places(tree, depth=0):
    """Each container in the tree, with each of its keys."""
    if isinstance(tree, dict | list) and depth < 40:
        for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key], depth + 1)


def _damage_tree(rng, tree, change_bytes):
    places = list(_places(tree))
    if not places:
        return
    (parent, key), (other, other_key) = rng.choices(places, k=2)
    node, stranger = parent[key], unpack(pack(other[other_key]))
    match rng.randrange(12):
        case 0:
            del parent[key]
        case 1 if isinstance(parent, list):
            parent.insert(key, node)
        case 1:
            parent[other_key if isinstance(other_key, str) else rng.choice(_TEXTS)] = node
        case 2:
            parent[key] = stranger
        case 3 | 4:
            parent[key] = rng.choice(rng.choice([_INTEGERS, _TEXTS, _OTHERS]))
        case 5 if len(places) < 300:
            for _ in range(rng.choice([1, 1, 1, 80])):
                parent[key] = [parent[key]]
        case _:
            parent[key] = _of_the_same_type(rng, node, change_bytes)


def _of_the_same_type(rng, node, change_bytes):
    match node:
        case bool():
            return not node
        case int():
            near = min(max(node + rng.randint(-9, 9), -(2**63)), 2**64 - 1)
            return rng.choice([near, rng.choice(_INTEGERS)])
        case bytes():
            return change_bytes(rng, node)
        case str():
            changed = change_bytes(rng, node.encode(errors="replace")).decode("latin-1")
            return rng.choice([changed, rng.choice(_TEXTS)])
        case msgpack.ExtType():
            return msgpack.ExtType(node.code, change_bytes(rng, node.data))
        case list():
            return node[: rng.randint(0, len(node))]
    return rng.choice(_OTHERS)
